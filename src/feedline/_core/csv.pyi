from feedline._columns.column import Array

BAD_QUOTES: int

def find_rows(data: Array, delimiter: str, quoting: bool, last: bool, most: int, /) -> tuple[Array, Array]:
    """The offsets and the lines of the complete rows that are not blank, each followed by where to go on."""

def join_rows(
    data: Array, starts: Array, sizes: Array, delimiter: str, quoting: bool, width: int, /
) -> tuple[Array, Array]:
    """The text of those rows that have `width` cells, and the number of cells in every row."""
