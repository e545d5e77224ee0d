"""Transforms of a sequence of tokens or ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, listed, object_column, whole
from feedline.compat._sequences import padded_ngrams
from feedline.compat.mindspore.dataset._operation import ArrayStep, StackStep, TensorOperation
from feedline.compat.mindspore.dataset.text.utils import checked_texts

__all__ = ["AddToken", "Ngram", "SlidingWindow", "Truncate", "TruncateSequencePair"]


def _require_axes(transform: object, shape: tuple[int, ...], most: int = 1) -> None:
    if not 1 <= len(shape) <= most:
        wanted = "a vector" if most == 1 else "a vector or a matrix"
        raise ValueError(f"{type(transform).__name__} takes {wanted}; got the shape {shape}")


class AddToken(TensorOperation):
    """Adds a token at the start or the end of the last axis."""

    def __init__(self, token: str, begin: bool = True) -> None:
        (self._token,), self._begin = checked_texts([token]), begin
        self._steps = [StackStep(self._add)]

    def _add(self, rows: Array) -> Array:
        _require_axes(self, rows.shape[1:], 2)
        checked_texts(rows.flat)
        added = np.full((*rows.shape[:-1], 1), self._token, object)
        return np.concatenate([added, rows] if self._begin else [rows, added], -1)


class Truncate(TensorOperation):
    """Keeps the start of the last axis."""

    def __init__(self, max_seq_len: int) -> None:
        self._length = whole("max_seq_len", max_seq_len, 1)
        self._steps = [StackStep(self._cut)]

    def _cut(self, rows: Array) -> Array:
        _require_axes(self, rows.shape[1:], 2)
        return np.ascontiguousarray(rows[..., : self._length])


class TruncateSequencePair(TensorOperation):
    """Shortens the longer of two vectors, or the second on a tie, until together they fit."""

    def __init__(self, max_length: int) -> None:
        self._length = whole("max_length", max_length)

    def _apply(self, *values: Any) -> tuple[Array, Array]:
        first, second = map(np.asarray, values)
        for vector in first, second:
            _require_axes(self, vector.shape)
        first = first[: max(self._length - len(second), (self._length + 1) // 2)]
        return first, second[: self._length - len(first)]


class SlidingWindow(TensorOperation):
    """Every run of `width` neighbours in a vector. A shorter vector gives an empty one."""

    def __init__(self, width: int, axis: int = 0) -> None:
        if whole("axis", axis, None) not in (0, -1):
            raise ValueError(f"SlidingWindow takes vectors, so axis must be 0 or -1; got {axis}")
        self._width = whole("width", width, 1)
        self._steps = [StackStep(self._windows)]

    def _windows(self, rows: Array) -> Array:
        _require_axes(self, rows.shape[1:])
        if rows.shape[1] < self._width:
            return rows[:, :0]
        return np.lib.stride_tricks.sliding_window_view(rows, self._width, 1).copy()


class Ngram(TensorOperation):
    """The n-grams of a vector of tokens, for each n in turn. An n that is too large gives one empty string."""

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        self._sizes = [whole("n", size, 1) for size in listed(n)]
        self._left, self._right = (
            checked_texts([token]) * whole("a pad's width", width) for token, width in (left_pad, right_pad)
        )
        self._separator = separator
        self._steps = [ArrayStep(self._grams)]

    def _grams(self, tokens: Array) -> Array:
        _require_axes(self, tokens.shape)
        words, grams = checked_texts(tokens.tolist()), []
        for size in self._sizes:
            grams += list(padded_ngrams(words, size, self._separator, self._left, self._right)) or [""]
        return object_column(grams)
