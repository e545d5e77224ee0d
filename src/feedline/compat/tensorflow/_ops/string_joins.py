"""Joining strings: across tensors, along axes, and into n-grams."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, object_column
from feedline.compat._sequences import padded_ngrams
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import aligned, convert, op
from feedline.compat.tensorflow._graph.shapes import Dims, merged
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, uneven_rows
from feedline.compat.tensorflow._ops.array_utils import as_axes, as_axis, normalize_axis, reduced
from feedline.compat.tensorflow._ops.files import as_bytes
from feedline.compat.tensorflow._ops.list_ops import as_strings, flatten_groups, known_rank
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.row_partitions import length_of


def _joint_dims(shapes: Iterable[Dims]) -> Dims:
    """Scalars go with any shape. The others must agree."""
    return functools.reduce(merged, [shape for shape in shapes if shape != ()] or [()])


def _side_by_side(parts: Iterable[Array], separator: bytes) -> Array:
    parts = np.broadcast_arrays(*parts)
    return object_column(map(separator.join, zip(*(part.ravel().tolist() for part in parts)))).reshape(parts[0].shape)


def _join_rule(*parts: Array | Rows, separator: bytes) -> Rows:
    _joint_dims(part.shape for part in parts)
    return Rows(_side_by_side(aligned(*parts), separator))


@op(lambda *parts, separator: Static(dtypes.string, _joint_dims(part.dims for part in parts)), _join_rule)
def _string_join(*parts: Array, separator: bytes) -> Array | bytes:
    _joint_dims(part.shape for part in parts)
    return _side_by_side(parts, separator) if parts else b""


def join(inputs: Any, separator: Any = "", name: str | None = None) -> Any:
    parts = [as_strings(part) for part in inputs]
    ragged = [part for part in parts if isinstance(part, RaggedTensor)]
    if not ragged:
        return _string_join(*parts, separator=as_bytes(separator))
    # Addition broadcasts ragged tensors, and checks that their rows agree.
    result = parts[0]
    for part in parts[1:]:
        result = result + convert(separator) + part
    return result


def _joined_axes(rank: int, axes: tuple[int, ...] | None) -> list[int]:
    """The first of them varies fastest in the result."""
    joined_axes = list(reversed(range(rank))) if axes is None else [normalize_axis(axis, rank) for axis in axes]
    if len(set(joined_axes)) < len(joined_axes):
        raise ValueError(f"an axis is named twice in {axes}")
    return joined_axes


def _infer_reduce(texts: Static, *, axes: tuple[int, ...] | None, keepdims: bool, separator: bytes) -> Static:
    if texts.dims is None:
        return Static(dtypes.string, () if axes is None and not keepdims else None)
    return Static(dtypes.string, reduced(texts.dims, _joined_axes(len(texts.dims), axes), keepdims))


def _runs(values: Array, offsets: Array) -> Iterator[list[Any]]:
    return map(values.tolist().__getitem__, itertools.starmap(slice, itertools.pairwise(offsets.tolist())))


def _reduce_rule(texts: Value, *, axes: tuple[int, ...] | None, keepdims: bool, separator: bytes) -> Rows | None:
    if isinstance(texts, Rows):
        joined_axes = tuple(axis + 1 for axis in _joined_axes(len(texts.shape), axes))
        return Rows(_reduce_join.kernel(texts.data, axes=joined_axes, keepdims=keepdims, separator=separator))
    rows = uneven_rows(texts)
    if rows is None or rows.values.ndim != 1 or not _joined_axes(1, axes):
        return None
    joined = _join_runs.kernel(rows.flat, rows.offsets - rows.offsets[0], separator=separator)
    return Rows(joined[:, None] if keepdims else joined)


@op(_infer_reduce, _reduce_rule, any_form=True)
def _reduce_join(texts: Array, *, axes: tuple[int, ...] | None, keepdims: bool, separator: bytes) -> Array:
    joined_axes = _joined_axes(texts.ndim, axes)
    shape = reduced(texts.shape, joined_axes, keepdims)
    moved = np.moveaxis(texts, joined_axes, range(-1, -len(joined_axes) - 1, -1))
    groups = moved.reshape(math.prod(shape), math.prod(texts.shape[axis] for axis in joined_axes))
    return object_column(map(separator.join, groups.tolist())).reshape(shape)


@op(lambda texts, offsets, *, separator: Static(dtypes.string, (length_of(offsets, -1),)))
def _join_runs(texts: Array, offsets: Array, *, separator: bytes) -> Array:
    return object_column(map(separator.join, _runs(texts, offsets)))


def _join_last_axis(texts: Any, keepdims: bool, separator: bytes) -> Any:
    if not isinstance(texts, RaggedTensor):
        return _reduce_join(texts, axes=(-1,), keepdims=keepdims, separator=separator)
    if texts.shape.rank != 2:
        return texts.with_values(_join_last_axis(texts.values, keepdims, separator))
    joined = _join_runs(texts.values, texts.row_splits, separator=separator)
    return joined[:, None] if keepdims else joined


def reduce_join(
    inputs: Any, axis: Any = None, keepdims: bool = False, separator: Any = "", name: str | None = None
) -> Any:
    texts, separator = as_strings(inputs), as_bytes(separator)
    if not isinstance(texts, RaggedTensor):
        axes = None if axis is None else as_axes(axis)
        return _reduce_join(texts, axes=axes, keepdims=bool(keepdims), separator=separator)
    rank = len(texts.shape)
    if axis is None:
        whole = reduce_join(texts.flat_values, separator=separator)
        return whole[(None,) * rank] if keepdims else whole
    if normalize_axis(as_axis(axis), rank) != rank - 1:
        raise Unsupported("tf.strings.reduce_join of a ragged tensor supports only its last axis, or axis=None")
    return _join_last_axis(texts, bool(keepdims), separator)


@dataclass(frozen=True)
class _Ngrams:
    widths: tuple[int, ...]
    separator: bytes
    left: tuple[bytes, ...]
    right: tuple[bytes, ...]
    keep_short: bool

    def of(self, words: list[bytes]) -> list[bytes]:
        grams: list[bytes] = []
        for width in self.widths:
            grams += padded_ngrams(words, width, self.separator, self.left, self.right)
        if self.keep_short and words and not grams:
            return [self.separator.join([*self.left, *words, *self.right])]
        return grams


def _infer_ngrams(words: Static, *, grams: _Ngrams) -> Static:
    return Static(dtypes.string, None if words.dims is None else (*words.dims[:-1], None))


def _ngrams_rule(words: Value, *, grams: _Ngrams) -> Value | None:
    if isinstance(words, Rows):
        return Rows(_ngrams.kernel(words.data, grams=grams))
    if (rows := uneven_rows(words)) is None or rows.values.ndim != 1:
        return None
    return Uneven(Ragged.from_lengths(*flatten_groups(grams.of(row.tolist()) for row in rows)))


@op(_infer_ngrams, _ngrams_rule, any_form=True)
def _ngrams(words: Array, *, grams: _Ngrams) -> Array:
    *outer, size = words.shape
    found, _ = flatten_groups(map(grams.of, words.reshape(math.prod(outer), size).tolist()))
    return found.reshape(*outer, len(grams.of([b""] * size)))


@op(lambda words, offsets, *, grams: (Static(dtypes.string, (None,)), Static(dtypes.int64, (length_of(offsets, -1),))))
def _ngrams_of_runs(words: Array, offsets: Array, *, grams: _Ngrams) -> tuple[Array, Array]:
    return flatten_groups(map(grams.of, _runs(words, offsets)))


def _along_last_axis(words: Any, grams: _Ngrams) -> Any:
    if not isinstance(words, RaggedTensor):
        if not known_rank(words):
            raise ValueError("ngrams takes a sequence of strings, not one string; split it first")
        return _ngrams(words, grams=grams)
    if words.shape.rank != 2:
        return words.with_values(_along_last_axis(words.values, grams))
    found, counts = _ngrams_of_runs(words.values, words.row_splits, grams=grams)
    return RaggedTensor.from_row_lengths(found, counts, validate=False)


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: Any = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    widths = tuple(ngram_width) if isinstance(ngram_width, list | tuple) else (ngram_width,)
    if min(widths, default=0) < 1 or (padding_width is not None and padding_width < 1):
        raise ValueError(f"ngram_width and padding_width must be at least 1; got {ngram_width} and {padding_width}")
    if padding_width is not None and pad_values is None:
        raise ValueError("padding_width needs pad_values")
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    padding = 0 if pad_values is None else padding_width or max(widths) - 1
    pads = (as_bytes(left),) * padding, (as_bytes(right),) * padding
    grams = _Ngrams(widths, as_bytes(separator), *pads, preserve_short_sequences)
    return _along_last_axis(as_strings(data), grams)
