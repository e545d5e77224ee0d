"""Large results that are written only once their place is known: in a joined or padded tensor, or in the batch.

On large rows, `concat([cast(x) * a - b, zeros])` is bound by memory. So its arithmetic is done in that place, on
pieces that stay in the cache. Unlike a `Deferred`, such a value is never seen by an operation's rule.
"""

from __future__ import annotations

import abc
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, new_array
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.op_registry import LARGE_BYTES, Node
from feedline.compat.tensorflow._graph.values import Rows, Uneven

_PIECE_BYTES = 512 << 10
# Rows are joined one at a time, which is worth Python's cost from this size of part on.
LARGE_PART_BYTES = 16 << 10

MEASURES = ("shape_of", "size_of")
_RESHAPES = ("reshaped", "expanded", "squeezed", "ensure")
_SELECTIONS = (*_RESHAPES, "sliced", "subscript")

_Step = Callable[[Array, Array], object]
"""Writes a function of its first array to its second, which may be the same."""


class Unwritten(abc.ABC):
    """Rows of numbers that differ at most in their first axis."""

    lengths: Array
    inner: tuple[int, ...]
    """The shape of a row after its first axis."""
    dtype: np.dtype[Any]

    @abc.abstractmethod
    def write_row(self, row: int, out: Array) -> None: ...

    def write_all(self, out: Array | Ragged) -> None:
        for row, room in enumerate(out):
            self.write_row(row, room)

    @property
    def nbytes(self) -> int:
        return int(self.lengths.sum()) * math.prod(self.inner) * self.dtype.itemsize

    def written(self) -> Rows | Uneven:
        out: Array | Ragged
        if (self.lengths == self.lengths[0]).all():
            out = new_array((len(self.lengths), int(self.lengths[0]), *self.inner), self.dtype)
        else:
            out = Ragged.from_lengths(new_array((int(self.lengths.sum()), *self.inner), self.dtype), self.lengths)
        try:
            self.write_all(out)
        except ValueError as error:
            raise as_op_error(error)  # noqa: B904
        return Uneven(out) if isinstance(out, Ragged) else Rows(out)


class _Calculated(Unwritten):
    """Rows that are at hand, after any number of elementwise steps."""

    def __init__(
        self, source: Array | Ragged, dtype: np.dtype[Any], steps: tuple[_Step, ...] = (), operand_rank: int = 0
    ) -> None:
        self.source, self.dtype, self.steps, self.operand_rank = source, dtype, steps, operand_rank
        if isinstance(source, Ragged):
            self.lengths, self.inner = source.lengths, source.values.shape[1:]
        else:
            self.lengths, self.inner = np.full(len(source), source.shape[1]), source.shape[2:]

    def write_row(self, row: int, out: Array) -> None:
        source = self.source
        own = (
            source.values[source.offsets[row] : source.offsets[row + 1]] if isinstance(source, Ragged) else source[row]
        )
        if self.steps:
            self._calculate(own, out)
        else:
            out[...] = own

    def write_all(self, out: Array | Ragged) -> None:
        source = self.source.flat if isinstance(self.source, Ragged) else self.source
        self._calculate(source, out.values if isinstance(out, Ragged) else out.reshape(source.shape))

    def _calculate(self, source: Array, out: Array) -> None:
        count = _PIECE_BYTES // max(out[:1].nbytes, 1)
        if not count and out.ndim > self.operand_rank + 1:
            for pair in zip(source, out):
                self._calculate(*pair)
            return
        for start in range(0, len(out), count := max(count, 1)):
            piece, room = source[start : start + count], out[start : start + count]
            # NumPy's arithmetic is several times slower on an array with gaps.
            scratch = room if room.flags.c_contiguous else new_array(room.shape, room.dtype)
            for step in self.steps:
                step(piece, piece := scratch)
            if scratch is not room:
                room[...] = scratch


class _Joined(Unwritten):
    def __init__(self, parts: Sequence[Unwritten], axis: int) -> None:
        self._parts, self._before, self.dtype = parts, (slice(None),) * axis, parts[0].dtype
        sizes = [np.full(len(part.lengths), part.inner[axis - 1]) if axis else part.lengths for part in parts]
        ends = np.cumsum(sizes, axis=0)
        self._ends, self.lengths, self.inner = ends.T.tolist(), parts[0].lengths if axis else ends[-1], parts[0].inner
        if axis:
            self.inner = (*self.inner[: axis - 1], int(ends[-1, 0]), *self.inner[axis:])

    def write_row(self, row: int, out: Array) -> None:
        for part, bounds in zip(self._parts, itertools.pairwise([0, *self._ends[row]])):
            part.write_row(row, out[(*self._before, slice(*bounds))])


class _Stacked(Unwritten):
    def __init__(self, parts: Sequence[Unwritten]) -> None:
        self._parts, self.dtype, self.lengths = parts, parts[0].dtype, np.full_like(parts[0].lengths, len(parts))
        self.inner = (int(parts[0].lengths[0]), *parts[0].inner)

    def write_row(self, row: int, out: Array) -> None:
        for part, room in zip(self._parts, out):
            part.write_row(row, room)


class _Padded(Unwritten):
    def __init__(self, part: Unwritten, widths: Array, filler: Array) -> None:
        """`widths` has a pair for each axis of each row."""
        self._part, self._widths, self._filler, self.dtype = part, widths, filler, part.dtype
        added = widths.sum(axis=2)
        self.lengths, self.inner = part.lengths + added[:, 0], tuple((added[0, 1:] + part.inner).astype(int).tolist())

    def write_row(self, row: int, out: Array) -> None:
        for axis, (before, after) in enumerate(self._widths[row].tolist()):
            along = out.swapaxes(0, axis)
            along[:before] = along[len(along) - after :] = self._filler
            out = along[before : len(along) - after].swapaxes(0, axis)
        self._part.write_row(row, out)


def _part(value: object, count: int) -> Unwritten | None:
    """Any value in this form, if it has one."""
    if isinstance(value, Unwritten):
        return value
    if isinstance(value, np.ndarray):
        value = Rows(np.broadcast_to(value, (count, *value.shape)))
    if isinstance(value, Rows) and value.shape:
        found = _Calculated(value.data, value.data.dtype)
    elif isinstance(value, Uneven) and isinstance(value.column, Ragged):
        found = _Calculated(value.column, value.column.values.dtype)
    else:
        return None
    return found if found.dtype.kind in "biuf" else None


def _held_bytes(value: object) -> int:
    if isinstance(value, Rows):
        return value.data.nbytes
    return value.column.nbytes if isinstance(value, Uneven) else value.nbytes if isinstance(value, Unwritten) else 0


def _cast(node: Node, values: Sequence[Any], count: int) -> Unwritten | None:
    dtype = node.attributes["dtype"].numpy
    if isinstance(values[0], Unwritten) or dtype.kind not in "biuf" or _held_bytes(values[0]) * 4 < LARGE_BYTES:
        return None
    part = _part(values[0], count)
    step: _Step = lambda x, out: np.copyto(out, x, "unsafe")  # noqa: E731
    return _Calculated(part.source, dtype, (step,)) if isinstance(part, _Calculated) else None


def _arithmetic(node: Node, values: Sequence[Any], count: int) -> Unwritten | None:
    """For one operand that differs between rows, and any other that broadcasts along its later axes."""
    own = [place for place, value in enumerate(values) if not isinstance(value, np.ndarray)]
    if len(own) != 1 or (not isinstance(value := values[own[0]], Unwritten) and _held_bytes(value) < LARGE_BYTES):
        return None
    if not isinstance(part := _part(value, count), _Calculated):
        return None
    before, after, into = values[: own[0]], values[own[0] + 1 :], node.op.into
    shapes = [each.shape for each in (*before, *after)]
    if any(shape and shape != part.inner[-len(shape) :] for shape in shapes):
        return None
    if into is None or {node.outputs[0].dtype.numpy, *(each.dtype for each in (*before, *after))} != {part.dtype}:
        return None
    steps = (*part.steps, lambda x, out: into(*before, x, *after, out=out))
    return _Calculated(part.source, part.dtype, steps, max([part.operand_rank, *map(len, shapes)]))


def _on_source(node: Node, values: Sequence[Any], count: int) -> Any:
    """Elementwise steps give the same whether they come before or after these operations."""
    first, op = values[0], node.op
    if not isinstance(first, _Calculated) or any(isinstance(each, Unwritten) for each in values[1:]):
        return None
    source = Uneven(first.source) if isinstance(first.source, Ragged) else Rows(first.source)
    takes_it = op.any_form or (isinstance(source, Rows) and all(isinstance(each, np.ndarray) for each in values[1:]))
    if op.rule is None or not takes_it or (first.operand_rank and op.name not in MEASURES):
        return None
    try:
        result = op.rule(source, *values[1:], **node.attributes)
    except Exception as error:
        raise as_op_error(error)  # noqa: B904
    if op.name in MEASURES:
        return result
    part = _part(result, count)
    return _Calculated(part.source, first.dtype, first.steps) if isinstance(part, _Calculated) else None


def _large_parts(values: Sequence[Any], count: int) -> list[Unwritten]:
    """Empty unless they all have this form."""
    if sum(map(_held_bytes, values)) <= LARGE_PART_BYTES * count * len(values):
        return []
    parts = [part for value in values if (part := _part(value, count)) is not None]
    return parts if len(parts) == len(values) else []


def _join(node: Node, values: Sequence[Any], count: int) -> Unwritten | None:
    if not (parts := _large_parts(values, count)):
        return None
    rank, axis = len(parts[0].inner) + 1, node.attributes["axis"]
    if not -rank <= axis < rank or any(len(part.inner) + 1 != rank for part in parts):
        return None
    axis %= rank
    others = {tuple(size for own, size in enumerate(part.inner, 1) if own != axis) for part in parts}
    if len(others) > 1 or (axis and any((part.lengths != parts[0].lengths).any() for part in parts)):
        return None
    return _Joined(parts, axis)


def _stack(node: Node, values: Sequence[Any], count: int) -> Unwritten | None:
    parts = _large_parts(values, count)
    shapes = {(length, *part.inner) for part in parts for length in part.lengths.tolist()}
    return _Stacked(parts) if len(shapes) == 1 else None


def _pad(node: Node, values: Sequence[Any], count: int) -> Unwritten | None:
    _, widths, filler = values
    if node.attributes["mode"] != "constant" or not isinstance(filler, np.ndarray) or filler.ndim:
        return None
    if not isinstance(widths, np.ndarray | Rows) or not (parts := _large_parts(values[:1], count)):
        return None
    if widths.shape != (len(parts[0].inner) + 1, 2):
        return None
    widths = widths.data if isinstance(widths, Rows) else np.broadcast_to(widths, (count, *widths.shape))
    if widths.dtype.kind != "i" or widths.min() < 0 or (widths[:, 1:] != widths[0, 1:]).any():
        return None
    return _Padded(parts[0], widths, filler)


_STARTS = {"cast": _cast, "concatenated": _join, "pack_items": _stack, "padded": _pad}


def starts_unwritten(node: Node) -> bool:
    return node.op.into is not None or node.op.name in _STARTS


def rule_of(node: Node) -> Callable[[Sequence[Any], int], Any] | None:
    """From the node's inputs and the number of rows to its result, or to None if the inputs must be written first."""
    if starts_unwritten(node):
        return partial(_STARTS.get(node.op.name, _arithmetic), node)
    return partial(_on_source, node) if node.op.name in (*MEASURES, *_SELECTIONS) else None
