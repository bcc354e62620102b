"""A person's decisions on labels: their file, and what follows from them."""
