from feedline._columns.column import Array
from feedline._formats.csv.scanner import Dialect

BAD_QUOTES: int

def find_rows(data: Array, dialect: Dialect, last: bool, most: int, /) -> tuple[Array, Array]:
    """The offsets and the lines of the complete rows that are not blank, each followed by where to go on."""

def join_rows(data: Array, starts: Array, sizes: Array, dialect: Dialect, width: int, /) -> tuple[Array, Array]:
    """The text of those rows that have `width` cells, and the number of cells in every row."""
