"""The header of a table: which row it is, and which column a name means."""

from collections.abc import Collection, Iterable, Sequence
from statistics import median

from unswayed.data.cells import cell_text, name_key
from unswayed.data.limits import MAX_CELLS, MAX_COLUMNS
from unswayed.errors import InputError

TOP_ROWS = 50  # The header is looked for among this many rows.


def count_expected(row: Iterable[object], expected: Collection[str]) -> int:
    return len({name_key(str(cell)) for cell in row if cell is not None}.intersection(map(name_key, expected)))


def count_filled(row: Iterable[object]) -> int:
    return sum(cell is not None and not (isinstance(cell, str) and not cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[object]], expected: Collection[str]) -> int:
    """The first row with the most expected names. A title is told from a header by its few cells."""
    filled = [count_filled(row) for row in rows]
    usual = median([count for count in filled if count] or [0])
    return max(range(len(rows)), key=lambda at: (count_expected(rows[at], expected), 2 * filled[at] > usual))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Remove some.")


def check_cells(rows: int, columns: int) -> None:
    """For formats that leave empty cells out, where a small file can stand for a vast table."""
    check_width(columns)
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has over {MAX_CELLS:,} cells in its {columns:,} columns, which is the limit for such a file. "
            "Remove stray columns, or save it as Parquet."
        )


def column_names(header: Sequence[object]) -> list[str]:
    """Trimmed and distinct names, made up as pandas does: `Unnamed: 0`, and `size.1` for a second `size`."""
    check_width(len(header))
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        typed = name = cell_text(cell).strip() or f"Unnamed: {position}"
        if name in names:
            name = next(free for copy in range(1, len(header) + 1) if (free := f"{typed}.{copy}") not in names)
        names[name] = None
    return list(names)


def match_columns(wanted: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column for each wanted name that has one: the exact name, else another spelling of it."""
    present = set(columns)
    names = list(wanted)
    exact = present.intersection(names)
    spellings = {name_key(column): column for column in reversed(columns) if column not in exact}
    found = {name: name if name in exact else spellings.pop(name_key(name), None) for name in names}
    return {name: column for name, column in found.items() if column is not None}
