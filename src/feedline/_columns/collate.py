"""Stacking the rows of a column into one batch, with padding where it is asked for."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline._columns import column as col
from feedline._columns.cast import cast_exactly
from feedline._columns.column import ABSENT, Array, Column, FeatureList, Ragged, is_object_column, object_column
from feedline._columns.lengths import rounded_up
from feedline._columns.ragged_batch import refuse_ragged
from feedline._columns.schema import FILL_NULLS, column_names, give_default
from feedline.errors import Hint, InvalidValueError, SchemaError

_NO_VALUES = np.empty(0)


@dataclass(frozen=True)
class Padding:
    """What fills short rows: a value for some columns, and one for the others (None: they may not differ)."""

    others: Any = None
    named: Mapping[str, Any] = field(default_factory=dict)
    uneven_as_objects: bool = False
    """Rows that cannot be stacked stay apart, in an object array."""
    ragged: tuple[str, ...] = ()
    """Columns that are neither stacked nor padded, but given to `ragged_batch`."""
    masks: tuple[tuple[str, str | None], ...] = ()
    """Each mask's name and column. With no column, it is for `bucket_column`, or else for all that are padded."""
    left: bool = False
    multiple: int = 1
    bucket_column: str | None = None
    fixed: frozenset[str] = frozenset()
    """Columns of one length, which are neither rounded up nor masked."""

    @classmethod
    def parse(cls, pad: Any, ragged: str | Iterable[str] | None = None) -> Padding:
        if not isinstance(ragged, Iterable | None):
            raise TypeError(f"ragged must name a column or several, as in ragged=['history']; got {ragged!r:.60}")
        names = [ragged] if isinstance(ragged, str) else list(() if ragged is None else ragged)
        padding = cls(ragged=tuple(sorted(column_names(names))) if names else ())
        if pad is None or pad is False:
            return padding
        if isinstance(pad, Mapping):
            padding = replace(padding, named=dict(pad))
        else:
            padding = replace(padding, others=0 if pad is True else pad)
        for name in padding.named.keys() & padding.ragged:
            raise ValueError(f"column {name!r} is named in both pad and ragged, but a ragged column is not padded")
        for value in padding.named.values() if isinstance(pad, Mapping) else [padding.others]:
            if not isinstance(value, int | float | bytes | str | np.generic):
                raise TypeError(f"pad must be a value such as 0, or a dict from column to value; got {pad!r:.60}")
        return padding

    @property
    def columns(self) -> dict[str, str]:
        """Each column that is named, and the argument that names it."""
        masked = {source: "mask" for _, source in self.masks if source is not None}
        return masked | dict.fromkeys(self.named, "pad") | dict.fromkeys(self.ragged, "ragged")

    @property
    def needs_lengths(self) -> bool:
        """Whether it does more than fill rows up to the longest."""
        return bool(self.masks) or self.left or self.multiple > 1

    def pads(self, name: str) -> bool:
        return self.value(name) is not None and name not in self.ragged and name not in self.fixed

    def value(self, name: str) -> Any:
        return self.named.get(name, self.others)

    def __repr__(self) -> str:
        """Saved states hold this text, so it must not follow NumPy's way of showing a scalar, which has changed."""

        def plain(value: Any) -> Any:
            return value.item() if isinstance(value, np.generic) else value

        text = repr({name: plain(value) for name, value in self.named.items()} or plain(self.others))
        options = {
            "ragged": list(self.ragged),
            "mask": next((name for name, source in self.masks if source is None), {s: m for m, s in self.masks}),
            "padding_side": self.left and "left",
            "pad_to_multiple_of": self.multiple > 1 and self.multiple,
        }
        return text + "".join(f", {name}={value!r}" for name, value in options.items() if value)


def is_dense(column: Column) -> bool:
    if isinstance(column, Ragged):
        return False
    return not is_object_column(column) or set(map(type, column)) in ({bytes}, {str})


def collate(name: str, column: Column, padding: Padding, where: Callable[[int], str]) -> Any:
    """One array with the rows along its first axis, or ABSENT if no row has the key."""
    if is_dense(column):
        return column
    if not padding.uneven_as_objects:
        refuse_ragged(name, column, where)
    try:
        if isinstance(column, Ragged):
            return _pad_ragged(column, padding.value(name))
        if (ragged := _alike_arrays(column, padding.value(name) is not None)) is not None:
            return _pad_ragged(ragged, padding.value(name))
        return ABSENT if all(value is ABSENT for value in column) else _stack(list(column), padding.value(name))
    except _Uneven as uneven:
        if padding.uneven_as_objects:
            return object_column(None if value is ABSENT else value for value in column)
        values = list(column)
        first, other = (_describe_shape(values[row]) for row in uneven.rows)
        absent = any(values[row] is ABSENT for row in uneven.rows)
        is_image = getattr(value := values[uneven.rows[0]], "ndim", 0) == 3 and value.dtype != bool and not absent
        resize = ". Or give images one size first, with a crop or Resize((height, width))" * is_image
        remedy = "pass pad= (as in batch(size, pad=0))"
        if padding.named:
            remedy = "add it to the dict that you pass as pad=, or leave it out with select"
        pad = Hint(f"To batch it, {remedy}{resize}", "pad")
        raise SchemaError(
            f"column {name!r} {first} in {where(uneven.rows[0])}, but {other} in {where(uneven.rows[1])}",
            *uneven.hints or [*(_defaults(values[uneven.rows[0]]) if absent else ()), pad],
        ) from None
    except ValueError as error:
        raise SchemaError.at(f"cannot batch column {name!r}, from {where(0)} on", error) from None


def _defaults(value: Any) -> tuple[Hint, Hint]:
    """How to fill in the rows that lack a column in which another row has `value`."""
    array = np.asarray(value if isinstance(value, np.ndarray | np.generic | str | bytes | float) else 0)
    kind, default = array.dtype.name if array.dtype.kind in "biuf" else "int64", "0"
    if array.size and isinstance(array.flat[0], str | bytes):
        kind, default = "str" if isinstance(array.flat[0], str) else "bytes", '""'
    if array.ndim:
        kind, default = f"{kind}[{','.join(['?', *map(str, array.shape[1:])])}]", "[]"
    return give_default(kind, default), FILL_NULLS


class _Uneven(Exception):
    def __init__(self, first: int, other: int, *hints: Hint | str) -> None:
        self.rows, self.hints = (first, other), hints


def _describe_shape(value: Any) -> str:
    if value is ABSENT:
        return "is missing"
    if isinstance(value, FeatureList):
        return f"has steps of lengths {[len(step) for step in value]!r:.60}"
    if isinstance(value, np.ndarray):
        return f"has shape {value.shape} of {'text' if value.dtype.hasobject else value.dtype}"
    return f"is one {type(value).__name__}"


def full_of_padding(shape: Sequence[int], dtype: np.dtype[Any], pad: Any, sample: Array) -> Array:
    return np.full(shape, fill_value(dtype, pad, sample).reshape(()), dtype)


def fill_value(dtype: np.dtype[Any], pad: Any, sample: Array) -> Array:
    """The pad as an array of one value, which is not to be changed. A number as the pad of text means empty text."""
    if not dtype.hasobject:
        return _number_fill(dtype, pad, repr(pad)) if np.isscalar(pad) else _number_fill.__wrapped__(dtype, pad, "")
    pad = pad if isinstance(pad, bytes | str) else b""
    if sample.size and type(sample.flat[0]) is not type(pad):
        pad = pad.decode() if isinstance(pad, bytes) else pad.encode()
    return object_column([pad])


@functools.lru_cache(maxsize=256, typed=True)
def _number_fill(dtype: np.dtype[Any], pad: Any, text: str) -> Array:
    """`text` tells -0.0 from 0.0."""
    value = np.asarray(0 if isinstance(pad, bytes | str) and not pad else pad)
    try:
        return np.full(1, cast_exactly(value, dtype, round_floats=True), dtype)
    except ValueError as error:
        hint = Hint("Give each column its own, as in pad={'ids': 0}", "pad_value")
        raise InvalidValueError(f"as a pad, {error}", hint) from None


def _alike_arrays(column: Array, is_padded: bool) -> Ragged | None:
    """An object column of arrays that differ only in their first axis. If it is padded, rows may be `[]` or absent."""
    rows = [_NO_VALUES if row is ABSENT else row for row in column] if is_padded else list(column)
    if set(map(type, rows)) != {np.ndarray}:
        return None
    filled = [row for row in rows if row.shape != (0,)] if is_padded else rows
    if len({(row.dtype, row.ndim, row.shape[1:]) for row in filled}) != 1 or not filled[0].ndim:
        return None
    shape = sum(map(len, filled)), *filled[0].shape[1:]
    values = np.concatenate(filled, out=col.new_array(shape, filled[0].dtype))
    return Ragged.from_lengths(values, np.fromiter(map(len, rows), np.int64, len(rows))) if values.size else None


def _pad_ragged(column: Ragged, pad: Any) -> Array:
    lengths, values = column.lengths, column.flat
    if lengths.min() == (width := int(lengths.max())):
        return values.reshape(len(column), width, *values.shape[1:])
    if pad is None:
        raise _Uneven(0, int(np.argmax(lengths != lengths[0])))
    return padded(column, width, fill_value(values.dtype, pad, values))


def padded(column: Ragged, width: int, fill: Array) -> Array:
    """Each row, cut or padded to that width."""
    values = column.values
    out = col.new_array((len(column) * width, *values.shape[1:]), values.dtype)
    slots = np.full(len(column), width)
    col.pad_spans(values, column.offsets[:-1], np.minimum(column.lengths, width), slots, fill, out)
    return out.reshape(len(column), width, *values.shape[1:])


def padded_batches(
    values: Array,
    starts: Array,
    lengths: Array,
    sizes: Sequence[int],
    fill: Array,
    multiple: int = 1,
    left: bool = False,
) -> list[Array]:
    """Batches of those sizes, each as wide as its longest row rounded up to `multiple`, written by one call."""
    widths = rounded_up(col.batch_widths(lengths, sizes), multiple)
    shapes, entry = list(zip(sizes, widths.tolist())), values.shape[1:]
    ends = list(itertools.accumulate(size * width for size, width in shapes))
    out = col.new_array((ends[-1], *entry), values.dtype)
    slots = widths.repeat(sizes)
    if left:
        # The padding before a row is padding after the row before it. An empty row goes first.
        gaps, starts, lengths = np.append(slots - lengths, 0), np.append(0, starts), np.append(0, lengths)
        slots = lengths + gaps
    col.pad_spans(values, starts, lengths, slots, fill, out)
    return [out[start:end].reshape(shape + entry) for start, end, shape in zip([0, *ends], ends, shapes)]


def _stack(values: list[Any], pad: Any) -> Array:
    arrays = {row: _as_array(row, value, pad) for row, value in enumerate(values) if value is not ABSENT}
    # An empty array often has its type and its number of axes by accident, so it decides neither.
    deciding = {row: array for row, array in arrays.items() if array.size} or arrays
    first, model = next(iter(deciding.items()))
    for row, array in deciding.items():
        if array.ndim != model.ndim or (array.size and array.dtype.hasobject != model.dtype.hasobject):
            raise _Uneven(first, row, "Make them alike with a schema or a map")
    for row in range(len(values)):
        if row not in arrays or arrays[row].shape != model.shape:
            if not model.ndim:
                raise _Uneven(first, row, *_defaults(model))
            if pad is None:
                raise _Uneven(first, row)
    dtype = np.result_type(*{array.dtype for array in deciding.values()})
    shapes = {array.shape for array in arrays.values() if array.ndim == model.ndim}
    shape = (len(values), *map(max, zip(*shapes)))
    even = all(row in arrays and arrays[row].shape == shape[1:] for row in range(len(values)))
    batch = np.empty(shape, dtype) if even else full_of_padding(shape, dtype, pad, model)
    for row, array in arrays.items():
        if array.size:
            exact = array if array.dtype == dtype else cast_exactly(array, dtype)
            corner: tuple[Any, ...] = (row, *map(slice, array.shape), ...)
            batch[corner] = exact
    return batch


def _as_array(row: int, value: Any, pad: Any) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not isinstance(value, FeatureList):
        return object_column([value]).reshape(())
    if set(map(type, value)) == {np.ndarray} and len({(step.dtype, step.shape) for step in value}) == 1:
        return np.array(value)
    try:
        return _stack(list(value), pad) if value else np.empty((0, 0))
    except _Uneven:
        raise _Uneven(row, row) from None
