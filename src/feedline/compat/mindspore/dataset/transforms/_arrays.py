"""Transforms of arrays of any meaning."""

from __future__ import annotations

import enum
import operator as operators
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array, Column, Ragged, padded, whole, within
from feedline.compat._sequences import unique_in_order
from feedline.compat.mindspore.common import dtype as mstype
from feedline.compat.mindspore.common.dtype import _numpy_type
from feedline.compat.mindspore.dataset._operation import StackStep, TensorOperation

__all__ = ["Concatenate", "Duplicate", "Fill", "Mask", "OneHot", "PadEnd", "Relational", "Slice", "TypeCast", "Unique"]


def _constant(name: str, value: Any) -> Any:
    if not isinstance(value, str | bytes | int | float | np.number | np.bool_):
        raise TypeError(f"{name} must be a number, str or bytes; got {value!r:.60}")
    return value


def _like(values: Array, constant: Any) -> Array:
    """The constant in the type of the values. None is zero, or empty text."""
    if not values.dtype.hasobject:
        if isinstance(constant, str | bytes):
            raise TypeError(f"the column holds {values.dtype}, so it takes a number; got {constant!r:.60}")
        return np.asarray(constant or 0).astype(values.dtype)
    kind = type(values.flat[0]) if values.size else bytes if isinstance(constant, bytes) else str
    if not isinstance(constant, kind | None):
        raise TypeError(f"the column holds {kind.__name__}, so it takes the same; got {constant!r:.60}")
    return np.array(constant or kind(), object)


class TypeCast(TensorOperation):
    """Casts as C does: fractions are cut off, and integers wrap."""

    def __init__(self, data_type: Any) -> None:
        self._type = _numpy_type(data_type)
        self._steps = [StackStep(self._cast, elementwise=True)]

    def _cast(self, values: Array) -> Array:
        if values.dtype.hasobject != (self._type.kind == "U"):
            raise TypeError("TypeCast does not cast between text and numbers; text.ToNumber reads numbers from text")
        return values if values.dtype.hasobject else values.astype(self._type, copy=False)


class OneHot(TensorOperation):
    """Labels as one-hot vectors of their own type, or of float64 if smoothed. Axes of length 1 are dropped."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self._classes = whole("num_classes", num_classes, 1)
        self._smoothing = within("smoothing_rate", smoothing_rate, 0, 1)
        self._steps = [StackStep(self._encode)]

    def _encode(self, labels: Array) -> Array:
        axes = [axis for axis in labels.shape[1:] if axis != 1]
        if labels.dtype.kind not in "iu" or len(axes) > 1:
            raise TypeError(f"OneHot takes an integer or a vector of them; got {labels.dtype} {labels.shape[1:]}")
        flat = labels.ravel()
        if len(outside := flat[(flat < 0) | (flat >= self._classes)]):
            raise ValueError(f"OneHot takes labels from 0 to {self._classes - 1}; got {outside[0]}")
        rest = self._smoothing / self._classes
        vectors = np.full((len(flat), self._classes), rest, np.float64 if rest else labels.dtype)
        vectors[np.arange(len(flat)), flat] = 1 - self._smoothing + rest
        return vectors.reshape(len(labels), *axes, *[self._classes] * (self._classes > 1))


class Fill(TensorOperation):
    """Replaces every value, and keeps the shape and type."""

    def __init__(self, fill_value: Any) -> None:
        self._value = _constant("fill_value", fill_value)
        self._steps = [StackStep(self._fill, elementwise=True)]

    def _fill(self, values: Array) -> Array:
        return np.full(values.shape, _like(values, self._value))


class PadEnd(TensorOperation):
    """Pads or cuts the end of each axis. An axis given as None is kept, and so is a scalar."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        if not isinstance(pad_shape, list | tuple):
            raise TypeError(f"pad_shape must be a list of lengths; got {pad_shape!r:.60}")
        self._shape = [None if axis is None else whole("a length in pad_shape", axis, 1) for axis in pad_shape]
        self._value = None if pad_value is None else _constant("pad_value", pad_value)
        self._steps = [_Pad(self._pad, length=self._shape[0] if len(self._shape) == 1 else None, value=self._value)]

    def _pad(self, rows: Array) -> Array:
        if rows.ndim == 1:
            return rows
        if rows.ndim - 1 != len(self._shape):
            raise ValueError(f"PadEnd needs a length for each axis of {rows.shape[1:]}; got {self._shape}")
        shape = [len(rows), *(wanted or found for wanted, found in zip(self._shape, rows.shape[1:]))]
        padded = np.full(shape, _like(rows, self._value))
        corner = tuple(map(slice, map(min, shape, rows.shape)))
        padded[corner] = rows[corner]
        return padded


@dataclass(frozen=True, eq=False, repr=False)
class _Pad(StackStep):
    """Vectors of unlike lengths, the usual input, are padded together."""

    length: int | None = None
    value: Any = None

    def _apply(self, column: Column, keys: Array) -> Column:
        if not isinstance(column, Ragged) or column.values.ndim > 1 or self.length is None:
            return super()._apply(column, keys)
        return padded(column, self.length, _like(column.flat, self.value).reshape(1))


class Slice(TensorOperation):
    """Takes a slice, an index or a list of them along each axis. No axis is dropped."""

    def __init__(self, *slices: Any) -> None:
        self._choices = [self._choice(each) for each in slices]
        self._steps = [StackStep(self._slice)]

    @staticmethod
    def _choice(given: Any) -> slice | list[int]:
        if given is None or given is ... or given is True:
            return slice(None)
        if isinstance(given, slice):
            return given
        return [whole("an index", index, None) for index in (given if isinstance(given, list) else [given])]

    def _slice(self, rows: Array) -> Array:
        if len(self._choices) >= rows.ndim:
            raise ValueError(f"Slice was given {len(self._choices)} axes, but the shape is {rows.shape[1:]}")
        for axis, choice in enumerate(self._choices, 1):
            rows = rows[(*[slice(None)] * axis, choice)]
        return np.ascontiguousarray(rows)


class Relational(enum.IntEnum):
    EQ, NE, GT, GE, LT, LE = range(6)


class Mask(TensorOperation):
    """Compares each value with a constant, which is first cast to the values' type."""

    def __init__(self, operator: Relational, constant: Any, dtype: Any = mstype.bool_) -> None:
        if not isinstance(operator, Relational):
            raise TypeError(f"operator must be a Relational; got {operator!r:.60}")
        self._compare, self._constant = getattr(operators, operator.name.lower()), _constant("constant", constant)
        self._steps = [StackStep(self._mask, elementwise=True), *(TypeCast(dtype)._steps or ())]

    def _mask(self, values: Array) -> Array:
        return np.asarray(self._compare(values, _like(values, self._constant)))


class Concatenate(TensorOperation):
    """Joins the vectors of one or more columns, between `prepend` and `append`."""

    def __init__(self, axis: int = 0, prepend: Array | None = None, append: Array | None = None) -> None:
        if whole("axis", axis, None) not in (0, -1):
            raise ValueError(f"Concatenate joins vectors, so axis must be 0 or -1; got {axis}")
        for end in prepend, append:
            if not isinstance(end, np.ndarray | None):
                raise TypeError(f"prepend and append must be NumPy arrays; got {end!r:.60}")
            if end is not None and end.ndim != 1:
                raise ValueError(f"prepend and append must be vectors; got the shape {end.shape}")
        self._prepend, self._append = prepend, append

    def _apply(self, *values: Any) -> Array:
        parts = [np.asarray(part) for part in (self._prepend, *values, self._append) if part is not None]
        types = {part.dtype.kind if part.dtype.kind in "SU" else part.dtype for part in parts}
        if len(types) > 1 or any(part.ndim != 1 for part in parts):
            found = ", ".join(f"{part.dtype} {part.shape}" for part in parts)
            raise ValueError(f"Concatenate joins vectors of one type; got {found}")
        return np.concatenate(parts)


class Duplicate(TensorOperation):
    """Gives a column twice."""

    def _apply(self, *values: Any) -> tuple[Array, Array]:
        (value,) = values
        return np.asarray(value), np.array(value)


class Unique(TensorOperation):
    """The distinct values in order of appearance, each value's place among them, and their counts."""

    def _apply(self, *values: Any) -> tuple[Array, Array, Array]:
        (value,) = values
        return unique_in_order(np.ravel(value), np.int32)
