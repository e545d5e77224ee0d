"""Reading records by position. cpp/positions.h and cpp/gather.h have the details. All numbers are int64."""

from feedline._columns.column import Array

class Descriptors:
    """Keeps open those of so many files that `gather` has opened, until it is dropped."""

    def __init__(self, files: int, /) -> None: ...

def consecutive(file_id: int, part: int, first: int, count: int, /) -> Array:
    """The row ids of records that follow each other."""

def locate(
    entries: Array, pages: Array, page_numbers: int, body: Array, columns: list[int], /
) -> tuple[Array, Array, Array, list[tuple[Array, Array]]]:
    """The page, the part and the row id of each entry, and their offsets and sizes by each of `columns`."""

def odd_lines(data: Array, starts: Array, sizes: Array, leads: Array, /) -> list[int]:
    """The ranges whose first LF is not their last byte, or that have a lead byte before them that is no LF."""

def trim(starts: Array, sizes: Array, head: int, tail: int, /) -> tuple[Array, Array]:
    """The same ranges, less so many bytes at either end."""

def gather(
    names: bytes,
    name_starts: Array,
    signatures: Array,
    held: Descriptors | None,
    files: Array,
    offsets: Array,
    sizes: Array,
    /,
) -> tuple[Array, Array, int, int]:
    """A buffer and where each range starts in it. Then an error's code, which is 0 for none, and its file."""
