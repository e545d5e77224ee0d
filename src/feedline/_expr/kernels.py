"""The kernels that expressions share with the TensorFlow layer, on plain arrays."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from feedline._columns.column import Array
from feedline._columns.text import Text
from feedline._core import expr as native
from feedline._core import text as native_text

Keys: TypeAlias = tuple[Array, Array] | Array
"""The data and the spans of text; or integers, which count as their decimal digits."""


def as_keys(values: Array | Text) -> Keys:
    """Of text, of an array of bytes objects, or of integers."""
    if isinstance(values, Text):
        return values.data, values.spans if isinstance(values.spans, np.ndarray) else values.flat
    if not values.dtype.hasobject:
        return values
    if (found := native_text.from_objects(values)) is None:
        raise TypeError("keys must be all bytes or all str")
    return found[0]


def hash_buckets(values: Array | Text, *, buckets: int) -> Array:
    """The bucket of each value, as TensorFlow's `to_hash_bucket_fast` gives it."""
    found = native.hash_buckets([(as_keys(values), buckets)])[0]
    return np.asarray(values.shaped(found)) if isinstance(values, Text) else found.reshape(values.shape)


def log1p_of_each(arrays: list[Array]) -> list[Array]:
    """Flat results, with the same bits on every machine. Floats keep their type, and others become float64."""
    results = native.log1p(arrays)
    return [each.astype(np.float16) if given.dtype.char == "e" else each for given, each in zip(arrays, results)]


class KeyIndex:
    """Where each of some distinct keys stands among them. Any number of threads may use it at once."""

    def __init__(self, keys: Array) -> None:
        self.keys, self.table = keys, native.KeyTable()
        self.table.add(as_keys(keys))

    def find(self, values: Array) -> Array:
        """-1 for a value that is not a key."""
        return native.find([(as_keys(values), self.table)], 0, -1)[0].reshape(values.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyIndex, (self.keys,)


def from_front(positions: Array | int, lengths: Array) -> Array:
    """Positions in sequences of these lengths, where a negative one counts from the end."""
    return np.where(positions < 0, positions + lengths, positions)


def slice_spans(start: Array | int, stop: Array | int | None, lengths: Array) -> tuple[Array, Array]:
    """Where `[start:stop]` begins in each sequence, and how many entries it keeps."""
    first = np.minimum(np.maximum(from_front(start, lengths), 0), lengths)
    last = lengths if stop is None else np.minimum(np.maximum(from_front(stop, lengths), first), lengths)
    return first, last - first
