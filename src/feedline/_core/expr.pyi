"""Results are 1-D. A function that takes a list does all its columns with the GIL released once."""

from typing import TypeAlias

from feedline._columns.column import Array

_Keys: TypeAlias = tuple[Array, Array] | Array
"""The data and the spans of text; or integers, which count as their decimal digits."""

class KeyTable:
    """Numbers keys in the order in which it first sees them. While one thread adds, no other may use it."""

    def add(self, keys: _Keys, /) -> None: ...
    def frequent(self, least: int, /) -> tuple[Array, Array]:
        """The keys that have been added at least so many times, as bytes objects, and their counts."""

def find(columns: list[tuple[_Keys, KeyTable]], first: int, unknown: int, /) -> list[Array]:
    """The number of each key, counted from `first`, or `unknown`."""

def hash_buckets(columns: list[tuple[_Keys, int]], /) -> list[Array]:
    """FarmHash's Fingerprint64 of each key, modulo that many buckets."""

def log1p(arrays: list[Array], /) -> list[Array]:
    """float32 for float32, and otherwise float64."""

def compare(data: Array, spans: Array, other_data: Array, other_spans: Array, /) -> Array:
    """-1, 0 or 1 for each pair of values, in the order of their bytes."""

def sizes_of_code_points(data: Array, spans: Array, counts: Array, /) -> Array:
    """How many bytes the first so many code points of each value take."""
