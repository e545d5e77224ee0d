"""The most that readers take, and so the most that writers make. docs/limits.md explains each."""

from __future__ import annotations

import os

from feedline.errors import FeedlineError, Hint, NoFilesError

LARGEST_RECORD = 1 << 30
LONGEST_LINE = 256 << 20
"""A line, or a row of CSV, with its ending."""
LARGEST_LISTING = 256 << 20
"""A file that describes data and is parsed whole: a schema, a vocabulary, the names of classes."""
LONGEST_QUOTED_CELL = 64 << 20
"""Of CSV. The reader has it as kLongestQuote in cpp/csv.h."""
MOST_CSV_COLUMNS = 250_000
DEEPEST_JSON = 256
LARGEST_INFLATED_IDX = 2 << 30
"""A gzipped MNIST file, which is held in memory."""
MOST_FAULTS_KEPT = 100_000
"""Later ones are only counted, so that endless damage cannot fill the memory."""


def amount(size: int) -> str:
    """A limit in bytes, as people say it."""
    return f"{size >> 30} GiB" if size >> 30 else f"{size >> 20} MiB"


def check_size(path: str, size: int, most: int, *hints: Hint | str) -> None:
    if size > most:
        raise FeedlineError(f"{path} has {size} bytes, and the limit is {amount(most)}", *hints)


def read_whole(path: str, most: int, *hints: Hint | str) -> bytes:
    """The content of a local file, which is refused unread if it is too large."""
    try:
        with open(path, "rb", buffering=0) as file:
            check_size(path, os.fstat(file.fileno()).st_size, most, *hints)
            return file.read()
    except FileNotFoundError:
        raise NoFilesError(f"{path} does not exist") from None
