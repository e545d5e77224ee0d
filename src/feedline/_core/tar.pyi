"""The samples of tar archives. cpp/tar.h says what each does."""

from feedline._columns.column import Array

BLOCK: int
LONGEST_HEADERS: int
NEEDS_MORE: int
ZERO_BLOCK: int
BAD_HEADER: int

class Walker:
    def __init__(self, position: int, /) -> None: ...
    @property
    def position(self) -> int: ...
    @property
    def needed(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def key(self) -> bytes: ...
    def walk(self, data: bytes | memoryview | Array, limit: int, /) -> tuple[Array, int]:
        """(the start and the stop of each whole sample in turn, why it stopped)."""

def find_header(data: bytes | memoryview | Array, /) -> int: ...
def list_members(data: Array, starts: Array, sizes: Array, /) -> tuple[Array, list[bytes], Array, Array, int]:
    """(table, suffixes, keys, key_sizes, misplaced)."""
