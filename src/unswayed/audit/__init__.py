"""Which labels are wrong: pure functions of arrays."""
