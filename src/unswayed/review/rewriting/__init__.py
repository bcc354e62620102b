"""Copies of tables and folders in which only the decided labels and rows differ.

Files are edited, not written anew from their values, so spellings, types and formatting survive.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edits:
    """Rows are positions among the filled rows below the header."""

    column: str
    copied: dict[int, int]
    """For each row whose label changes, a row whose cell it takes."""
    dropped: set[int]

    @property
    def rows(self) -> set[int]:
        return {*self.copied, *self.copied.values(), *self.dropped}


def spliced(data: bytes, changes: list[tuple[int, int, bytes]]) -> bytes:
    """`data` with each (start, end) replaced."""
    parts, done = [], 0
    for start, end, new in sorted(changes):
        parts += [data[done:start], new]
        done = end
    return b"".join([*parts, data[done:]])
