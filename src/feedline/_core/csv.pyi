from feedline._columns.column import Array

BAD_QUOTES: int

def find_rows(data: Array, separator: str, quoting: bool, last: bool, most: int, /) -> tuple[Array, Array]:
    """The offsets and the lines of the complete rows that are not blank, each followed by where to go on.

    `separator` is the delimiter. With a space after it, a quote that follows both opens a cell too.
    """

def join_rows(
    data: Array, starts: Array, sizes: Array, separator: str, quoting: bool, width: int, /
) -> tuple[Array, Array]:
    """The text of those rows that have `width` cells, and the number of cells in every row."""
