"""Operations on the first axis of a row: `length`, slices, indices and `stack`."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.builder import as_value
from feedline._columns.column import (
    Array,
    Column,
    FeatureList,
    Ragged,
    as_ragged,
    copy_spans,
    new_array,
    offsets_of,
    take_spans,
)
from feedline._columns.schema import TEXT_TYPES, Field, Shape, type_string
from feedline._columns.text import Stored, Text
from feedline._core import expr as native
from feedline._core import text as native_text
from feedline._expr.arithmetic import Promoting, converted
from feedline._expr.kernels import from_front, slice_spans
from feedline._expr.op import Constant, Op
from feedline._expr.operands import as_texts, element_of, is_empty, rank_of, values_of
from feedline._expr.type_rules import listed
from feedline.errors import SchemaError


class _OnSequence(Op):
    """As in Python, a row may be an array, a feature list, the bytes of `bytes` or the characters of a `str`."""

    @abc.abstractmethod
    def on_arrays(self, column: Column) -> Column: ...

    @abc.abstractmethod
    def on_texts(self, column: Text) -> Stored: ...

    @abc.abstractmethod
    def on_value(self, value: Any) -> Any: ...

    def compute(self, column: Any) -> Stored:
        if isinstance(column, Text):
            return self.on_texts(column) if rank_of(column.spans) == 1 else self.on_arrays_of_text(column)
        if not rank_of(column):
            raise _not_a_sequence(element_of(column))
        return self.on_arrays(column)

    def on_arrays_of_text(self, column: Text) -> Stored:
        return column.with_spans(self.on_arrays(column.spans))

    def on_row(self, values: Sequence[Any]) -> Any:
        if not isinstance(value := as_value(values[0]), np.ndarray | FeatureList | bytes | str):
            raise _not_a_sequence(type(value).__name__)
        return self.on_value(value)


def _not_a_sequence(element: str) -> SchemaError:
    return SchemaError(f"expected an array or a text, but found one {element}")


def _shape_of(field: Field) -> Shape:
    if not field.shape and field.type not in TEXT_TYPES:
        raise _not_a_sequence(field.type)
    return field.shape


def _lengths(texts: Text) -> Array:
    return native_text.count_code_points(texts.data, texts.flat) if texts.is_str else texts.flat[:, 1].copy()


def _parts(texts: Text, first: Array, count: Array | int) -> Text:
    spans, last = texts.flat, first + count
    if texts.is_str:
        first, last = (native.sizes_of_code_points(texts.data, spans, each) for each in (first, last))
    return texts.with_spans(np.stack([spans[:, 0] + first, last - first], axis=1))


class Length(_OnSequence):
    def field(self, *operands: Field) -> Field:
        _shape_of(operands[0])
        return Field("int64")

    def on_arrays(self, column: Column) -> Column:
        return column.lengths if isinstance(column, Ragged) else np.full(len(column), column.shape[1], np.int64)

    def on_arrays_of_text(self, column: Text) -> Stored:
        return self.on_arrays(column.spans)

    def on_texts(self, column: Text) -> Stored:
        return _lengths(column)

    def on_value(self, value: Any) -> int:
        return len(value)


class Slice(_OnSequence):
    def __init__(self, start: int, stop: int | None) -> None:
        super().__init__(f"{{}}[{start or ''}:{'' if stop is None else stop}]")
        self.start, self.stop = start, stop

    def field(self, *operands: Field) -> Field:
        shape = _shape_of(operands[0])
        first = [None if axis is None else len(range(axis)[self.start : self.stop]) for axis in shape[:1]]
        return Field(type_string(operands[0].type, [*first, *shape[1:]]))

    def on_arrays(self, column: Column) -> Column:
        if not isinstance(column, Ragged):
            return column[:, self.start : self.stop].copy()
        first, count = slice_spans(self.start, self.stop, column.lengths)
        return take_spans(column.values, column.offsets[:-1] + first, count)

    def on_texts(self, column: Text) -> Stored:
        return _parts(column, *slice_spans(self.start, self.stop, _lengths(column)))

    def on_value(self, value: Any) -> Any:
        part = value[self.start : self.stop]
        return FeatureList(part) if isinstance(value, FeatureList) else part


class Item(_OnSequence):
    """That of a text is a text of length 1."""

    def __init__(self, index: int) -> None:
        super().__init__(f"{{}}[{index}]")
        self.index = index

    def _check(self, length: int) -> None:
        if not -length <= self.index < length:
            hint = "Filter by length() first, or take a slice, which may be empty"
            raise SchemaError(f"there is no entry {self.index}, as the length is {length}", hint)

    def field(self, *operands: Field) -> Field | None:
        shape = _shape_of(operands[0])
        if shape and shape[0] is not None:
            self._check(shape[0])
        # No type string describes one value that may be null.
        return None if operands[0].type.endswith("?") else Field(type_string(operands[0].type, shape[1:]))

    def _places(self, lengths: Array) -> Array:
        if len(lengths):
            self._check(int(lengths.min()))
        return from_front(self.index, lengths)

    def on_arrays(self, column: Column) -> Column:
        if isinstance(column, Ragged):
            return column.values[column.offsets[:-1] + self._places(column.lengths)]  # type: ignore[no-any-return]
        self._check(column.shape[1])
        return column[:, self.index].copy()

    def on_texts(self, column: Text) -> Stored:
        return _parts(column, self._places(_lengths(column)), 1)

    def on_value(self, value: Any) -> Any:
        self._check(len(value))
        return bytes([value[self.index]]) if isinstance(value, bytes) else value[self.index]


class Stack(Promoting):
    """Joins each row's values along their first axis. A scalar counts as an array of one."""

    def __init__(self, constants: Sequence[Constant | None]) -> None:
        super().__init__("stack", constants, f"stack({', '.join('{}' for _ in constants)})")

    def field(self, *operands: Field) -> Field:
        elements = tuple(each.type for each in operands)
        element = _one_kind_of_text(elements) or self.common(elements).name
        shapes = [each.shape or (1,) for each in operands]
        lengths = [shape[0] for shape in shapes]
        length = None if None in lengths else sum(filter(None, lengths))
        return Field(type_string(element, (length, *_later_axes(shapes))))

    def compute(self, *operands: Any) -> Stored:
        if (texts := as_texts(operands)) is None:
            _one_kind_of_text(elements := tuple(map(element_of, operands)))
            return _joined([each if rank_of(each) else each[:, None] for each in operands], self.common(elements))
        # An array of no objects does not tell bytes from str.
        element = _one_kind_of_text(tuple(element_of(each) for each in texts if not is_empty(each)))
        flats = [each.flat for each in texts]
        data, flat = native_text.join([(each.data, spans) for each, spans in zip(texts, flats)])
        ends = itertools.pairwise(offsets_of(list(map(len, flats))).tolist())
        moved = [each.shaped(flat[start:stop]) for each, (start, stop) in zip(texts, ends)]
        spans = _joined(
            [each if isinstance(each, Ragged) or each.ndim > 2 else each[:, None] for each in moved], flat.dtype
        )
        return Text(data, spans, element == "str")


def _one_kind_of_text(elements: tuple[str, ...]) -> str | None:
    if not set(elements) & set(TEXT_TYPES):
        return None
    if len(kinds := dict.fromkeys(elements)) > 1:
        hint = "Cast them to one type, or turn text into ids with hash_bucket or lookup"
        raise SchemaError(f"cannot stack {' with '.join(kinds)}", hint)
    return elements[0]


def _later_axes(shapes: Sequence[Shape]) -> Shape:
    sizes = [set(axes) - {None} for axes in zip(*(shape[1:] for shape in shapes))]
    if len(set(map(len, shapes))) > 1 or any(len(each) > 1 for each in sizes):
        raise SchemaError(f"stack joins arrays along their first axis, but found the shapes {listed(shapes)}")
    return tuple(each.pop() if each else None for each in sizes)


def _joined(columns: Sequence[Column], dtype: np.dtype[Any]) -> Column:
    shapes = [(None, *each.values.shape[1:]) if isinstance(each, Ragged) else each.shape[1:] for each in columns]
    later: Any = _later_axes(list(dict.fromkeys(shapes)))
    if not any(isinstance(each, Ragged) for each in columns):
        arrays = [converted(values_of(each), dtype) for each in columns]
        shape = (len(arrays[0]), sum(each.shape[1] for each in arrays), *later)
        return np.concatenate(arrays, axis=1, out=new_array(shape, dtype))
    parts = [part for part in map(as_ragged, columns) if part is not None]
    offsets = offsets_of(np.sum([part.lengths for part in parts], axis=0))
    values, places = new_array((offsets[-1], *later), dtype), offsets[:-1]
    for part in parts:
        flat = np.ascontiguousarray(converted(part.flat, dtype))
        copy_spans(flat, part.offsets[:-1] - part.offsets[0], part.lengths, values, places)
        places = places + part.lengths
    return Ragged(values, offsets)
