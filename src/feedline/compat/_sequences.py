"""Functions of a vector that both frameworks have."""

from collections.abc import Iterator, Sequence
from typing import Any, AnyStr

import numpy as np

from feedline._internal import Array


def unique_in_order(values: Array, dtype: Any) -> tuple[Array, Array, Array]:
    """The distinct values as they first appear, then as `dtype` each value's index among them, and their counts."""
    _, firsts, indices, counts = np.unique(values, True, True, True, equal_nan=False)
    order = firsts.argsort()
    return values[firsts[order]], order.argsort()[indices].astype(dtype), counts[order].astype(dtype)


def padded_ngrams(
    words: Sequence[AnyStr], width: int, separator: AnyStr, left: Sequence[AnyStr], right: Sequence[AnyStr]
) -> Iterator[AnyStr]:
    """At most `width - 1` pads are used on each side."""
    padded = [*left[: width - 1], *words, *right[: width - 1]]
    return map(separator.join, zip(*(padded[start:] for start in range(width))))
