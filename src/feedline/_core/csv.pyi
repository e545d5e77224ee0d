from feedline._columns.column import Array
from feedline._formats.csv.scanner import Dialect

BAD_QUOTES: int

def find_rows(data: Array, dialect: Dialect, last: bool, most: int, /) -> tuple[Array, Array]:
    """The offsets and the lines of the complete rows that are not blank, each followed by where to go on."""

def split_row(data: Array, dialect: Dialect, most: int, /) -> Array | None:
    """The cells of one row, as bytes objects. There are none if its quotes are bad. None if it has more than `most`."""

def read_columns(
    data: Array,
    starts: Array,
    sizes: Array,
    dialect: Dialect,
    width: int,
    cells: list[int],
    types: str,
    notation: tuple[str, bool, list[str]],
    /,
) -> tuple[Array, list[tuple[Array, Array | None] | None]]:
    """The number of cells in every row, and some columns of the rows that have `width`. See cpp/csv_values.h.

    A column is its values and its marks, or None if it was refused.
    """
