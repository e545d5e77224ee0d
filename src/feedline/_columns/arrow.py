"""Arrow arrays as columns, fitted to any schema. This imports pyarrow, so import it on first use."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.arrow_types import (
    BINARIES,
    NO_ENTRIES,
    TEXTS,
    children,
    describe_type,
    is_list,
    lengths_of,
    text_bounds,
    unwrap,
)
from feedline._columns.block import Block, with_error_rows
from feedline._columns.cast import cast_exactly
from feedline._columns.column import (
    ABSENT,
    Array,
    Column,
    FeatureList,
    Ragged,
    copy_value,
    feature_lists,
    is_object_column,
    object_column,
    offsets_of,
)
from feedline._columns.nested import MapValue
from feedline._columns.row_ids import describe_row
from feedline._columns.schema import (
    CHANGE_TYPE,
    TEXT_TYPES,
    Field,
    Schema,
    Shape,
    give_default,
    type_string,
)
from feedline._columns.text import Stored, Text, concat_stored, plain, take_stored
from feedline._columns.to_arrow import SHAPE_KEY, column_to_arrow
from feedline.errors import Hint, InvalidValueError, SchemaError

# Each question about an Arrow type takes a microsecond, which counts in small blocks of many columns.
_NUMBER_ARRAYS = {type(pa.nulls(0, pa.from_numpy_dtype(dtype))): dtype for dtype in map(np.dtype, "bBhHiIlLfd")}


def column_from_arrow(array: Any, metadata: dict[bytes, bytes] | None = None) -> Column:
    """The values of an Array or ChunkedArray, in writable arrays that may take over its memory.

    A null is ABSENT, and None within a list. Lists are arrays, and lists of lists are feature lists. Timestamps
    (in UTC if they have a zone), dates, times and decimals are str, durations are int64, structs are dicts, and maps
    are lists of pairs. `metadata` is that of the array's field. Raises ValueError for a string that is not UTF-8.
    """
    array = unwrap(array)
    if array.null_count:
        return _spread(column_from_arrow(array.drop_null(), metadata) if array.type != pa.null() else [], array)
    if isinstance(array.type, pa.FixedShapeTensorType):
        stored = array.type.shape
        axes = array.type.permutation or range(len(stored))
        tensors = _values(array.storage.flatten()).reshape(len(array), *stored)
        return np.ascontiguousarray(tensors.transpose(0, *(axis + 1 for axis in axes)))
    if not is_list(array.type):
        return _values(array)
    inner, lengths = array.flatten(), lengths_of(array)
    if inner.null_count:
        # Only the rows that hold a null become objects, so that a row does not depend on its neighbours.
        rows = (row.values for row in array)
        return object_column(
            object_column(_python(row)) if row.null_count else _as_row(column_from_arrow(row)) for row in rows
        )
    if metadata and SHAPE_KEY in metadata and (dense := _tensors(array)) is not None:
        return dense
    values = column_from_arrow(inner)
    if isinstance(values, Ragged) or (is_object_column(values) and is_list(inner.type)):
        return _as_arrays(feature_lists(values, lengths), metadata)
    if isinstance(array.type, pa.FixedSizeListType):
        return values.reshape(len(array), array.type.list_size, *values.shape[1:])
    return Ragged.from_lengths(values, lengths)


def stored_from_arrow(array: Any, metadata: dict[bytes, bytes] | None = None) -> Stored:
    """Like `column_from_arrow`, but strings and lists of strings become Text."""
    if type(array) in _NUMBER_ARRAYS and not array.null_count:
        return _numbers(array)
    array = unwrap(array)
    if is_list(array.type) and not array.null_count:
        if pa.types.is_nested(array.type.value_type) or (text := _text(unwrap(array.flatten()))) is None:
            return column_from_arrow(array, metadata)
        return text.with_spans(Ragged.from_lengths(text.flat, lengths_of(array)))
    return _text(array) or column_from_arrow(array, metadata)


def _text(array: Any, is_str: bool | None = None) -> Text | None:
    """None unless it is one or more strings or binaries, of which none is null or a str that is not UTF-8."""
    if array.type not in TEXTS[:-1] + BINARIES[:-1] or array.null_count or not len(array):
        return None
    bounds, data = text_bounds(array), array.buffers()[2]
    is_str = array.type in TEXTS if is_str is None else is_str
    text = Text.within(np.frombuffer(data or b"", np.uint8), bounds[:-1], bounds[1:] - bounds[:-1], is_str)
    return text if not is_str or text.is_utf8().all() else None


def _values(array: Any) -> Array:
    if type(array) in _NUMBER_ARRAYS and not array.null_count:
        return _numbers(array)
    kind = array.type
    if array.null_count or kind == pa.null() or pa.types.is_nested(kind):
        return object_column(_python(array)) if len(array) or kind != pa.null() else np.empty(0)
    if pa.types.is_duration(kind):
        array = array.cast(pa.int64())
    elif pa.types.is_timestamp(kind) and kind.tz:
        array = pc.binary_join_element_wise(array.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    elif pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        array = array.cast(pa.string())
    try:
        values: Array = array.to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        # Checking every string beforehand would slow all the sound files.
        for content in array.cast(pa.large_binary()).to_pylist() if kind in TEXTS else ():
            _check_utf8(content)
        raise
    return values if values.flags.writeable else values.copy()


def _numbers(array: Any) -> Array:
    """`to_numpy` is read-only even where the buffer is not."""
    dtype = _NUMBER_ARRAYS[type(array)]
    if not len(array):
        return np.empty(0, dtype)
    values: Array = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return values if values.flags.writeable and values.flags.aligned else values.copy()


def _check_utf8(content: bytes) -> None:
    try:
        content.decode()
    except UnicodeError as error:
        raise InvalidValueError(f"{content!r:.60} is not UTF-8", "read it as bytes with a schema") from error


def _python(array: Any, field: Field | None = None, round_floats: bool = True, axis: int = 0) -> list[Any]:
    """The values as Python's own, with None for a null. With a field they must fit it, from its `axis` on."""
    array = unwrap(array)
    if array.null_count or not len(array):
        present = iter(_python(array.drop_null(), field, round_floats, axis) if array.null_count < len(array) else ())
        return [next(present) if has else None for has in array.is_valid().to_pylist()]
    if isinstance(array.type, pa.FixedShapeTensorType):
        array = column_to_arrow(column_from_arrow(array))
    if array.type == NO_ENTRIES and not (field and field.pair) and not lengths_of(array).any():
        # This is how Parquet holds dicts that are always empty.
        array = pa.array([{}] * len(array), pa.struct([]))
    kind, axes = array.type, field.shape[axis:] if field else ()
    if is_list(kind) and (not field or (axes and (axes[0] is None or (lengths_of(array) == axes[0]).all()))):
        return _in_runs(_python(array.flatten(), field, round_floats, axis + 1), array, list)
    if pa.types.is_map(kind) and not axes and (not field or field.pair):
        halves = zip(children(array), field.pair if field and field.pair else (None, None))
        return _in_runs(list(zip(*(_python(*half, round_floats) for half in halves))), array, MapValue)
    if pa.types.is_struct(kind) and not axes and (not field or field.members is not None):
        stored = dict(zip((member.name for member in kind), children(array)))
        members: Mapping[str, Field | None] = (field.members or {}) if field else dict.fromkeys(stored)
        columns = [
            _python(stored.get(name, pa.nulls(len(array))), each, round_floats) for name, each in members.items()
        ]
        return [dict(zip(members, row)) for row in (zip(*columns) if columns else [()] * len(array))]
    if field and (axes or pa.types.is_nested(kind) or field.scalar.nested):
        found = f"a list of {lengths_of(array)[0]}" if is_list(kind) and axes else describe_type(kind)
        raise InvalidValueError(f"expected {type_string(field.type, axes)}, found {found}", CHANGE_TYPE)
    return list((_fit_values(array, field.scalar, round_floats) if field else _values(array)).tolist())


def _in_runs(items: list[Any], lists: Any, kind: type) -> list[Any]:
    return [kind(items[start:stop]) for start, stop in itertools.pairwise(offsets_of(lengths_of(lists)).tolist())]


def _as_row(column: Column) -> Any:
    nested = isinstance(column, Ragged) or (
        is_object_column(column) and len(column) and isinstance(column[0], FeatureList)
    )
    return FeatureList(column) if nested else column


def _tensors(lists: Any) -> Array | None:
    """Nested lists as one array, if they all have the same shape."""
    shape = [len(lists)]
    while is_list(lists.type):
        lengths = lengths_of(lists)
        if lists.null_count or not len(lengths) or (lengths != lengths[0]).any():
            return None
        shape.append(int(lengths[0]))
        lists = lists.flatten()
    return _values(lists).reshape(shape)


def _as_arrays(rows: Array, metadata: dict[bytes, bytes] | None) -> Array:
    if not metadata or SHAPE_KEY not in metadata:
        return rows
    shape, dtype = json.loads(metadata[SHAPE_KEY])

    def stacked(row: Any, depth: int) -> Any:
        if not isinstance(row, FeatureList):
            return row
        if not row:
            return np.empty((0, *shape[depth:]), dtype)
        items = [stacked(item, depth + 1) for item in row]
        alike = len({getattr(item, "shape", None) for item in items}) == 1 and isinstance(items[0], np.ndarray)
        return np.stack(items) if alike else row

    return object_column(stacked(row, 1) for row in rows)


def _spread(present: Column | Sequence[Any], array: Any, default: Any = ABSENT) -> Array:
    """An object column of the rows of `array` that are not null, with `default` in the other rows."""
    values = iter(present)
    return object_column(next(values) if has else copy_value(default) for has in array.is_valid().to_pylist())


def _with_default(present: Stored, array: Any, field: Field) -> Stored:
    """Like `_spread`, in the form that `present` has."""
    if field.nested or None in field.shape[1:]:
        return _spread(plain(present), array, field.default)
    row = np.asarray(field.default, field.dtype)[None]
    default: Stored = row
    if isinstance(present, Text):
        empty = None if row.size else present.with_spans(np.empty((*row.shape, 2), np.int64))
        default = empty or Text.from_objects(row) or row
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    return take_stored(concat_stored([default, present]), valid.cumsum() * valid)


def coerce_table(
    table: Any,
    schema: Schema | None,
    row_ids: Array,
    *,
    where: Callable[[int], str] | None = None,
    round_floats: bool = True,
) -> list[Block]:
    """A row or an error row for each row of a Table or RecordBatch. With no schema, all columns as they are.

    `where` names a row for a message. With `round_floats`, a float may become the nearest of a narrower type.
    """
    metadata = {field.name: field.metadata for field in table.schema}
    fitters: dict[str, tuple[Any, Callable[[Any], Stored]]] = {}
    for name in metadata if schema is None else schema:
        fit = partial(coerce_column, field=schema[name], round_floats=round_floats) if schema else stored_from_arrow
        fitters[name] = (
            table[name] if name in metadata else pa.nulls(len(row_ids)),
            partial(fit, metadata=metadata.get(name)),
        )
    return coerce_columns(fitters, row_ids, where or partial(describe_row, row_ids))


def coerce_columns(
    fitters: Mapping[str, tuple[Any, Callable[[Any], Stored]]], row_ids: Array, where: Callable[[int], str]
) -> list[Block]:
    """Pass each array through its function, which raises ValueError if a row does not fit. Those become error rows."""
    columns: dict[str, Stored] = {}
    errors: dict[int, Exception] = {}
    if not len(row_ids):
        return []
    for name, (array, fit) in fitters.items():
        # Not by a recursive closure: that is a cycle, which would keep the arrays until a collection.
        waiting = [(0, len(row_ids))] if len(errors) < len(row_ids) else []
        while waiting:
            start, stop = waiting.pop()
            try:
                column = fit(array if stop - start == len(row_ids) else array[start:stop])
            except ValueError as error:
                if stop - start > 1:
                    waiting += ((start + stop) // 2, stop), (start, (start + stop) // 2)
                elif start not in errors:
                    errors[start] = SchemaError.at(f"{where(start)}: column {name!r}", error)
            else:
                if stop - start == len(row_ids):
                    columns[name] = column
    if not errors:
        return [Block(columns, row_ids)]
    good = np.delete(np.arange(len(row_ids)), list(errors))
    columns = {name: fit(unwrap(array).take(good)) for name, (array, fit) in fitters.items() if len(good)}
    return with_error_rows(Block(columns, row_ids[good]), errors)


def coerce_column(
    array: Any, field: Field, *, round_floats: bool = True, metadata: dict[bytes, bytes] | None = None
) -> Stored:
    """The array as a column of this field, or a ValueError that says why some row is not."""
    if _NUMBER_ARRAYS.get(type(array)) is field.dtype and not (array.null_count or field.shape or field.nested):
        return _numbers(array)
    array = unwrap(array)
    if array.null_count:
        if field.default is None:
            raise InvalidValueError("it has no value", give_default(field))
        if array.null_count == len(array):
            return _with_default(np.empty((0, *np.shape(field.default)), field.dtype), array, field)
        present = coerce_column(array.drop_null(), field, round_floats=round_floats, metadata=metadata)
        return _with_default(present, array, field)
    if field.nested:
        return object_column(_nested_row(value, field) for value in _python(array, field, round_floats))
    rows, levels = len(array), []
    if isinstance(array.type, pa.FixedShapeTensorType):
        array = column_to_arrow(column_from_arrow(array))
    while is_list(array.type):
        levels.append(lengths_of(array))
        array = unwrap(array.flatten())
        if array.null_count:
            nullable = type_string(field.type + "?", field.shape)
            raise InvalidValueError(f"expected {field}, found a list with a null in it", f"write {nullable}")
    if field.type in TEXT_TYPES and None not in field.shape[1:] and (text := _text(array, field.type == "str")):
        # As one item, a span is shaped like any other value.
        spans = _shaped(text.flat.view("V16")[:, 0], levels, rows, field)
        items = (spans.values if isinstance(spans, Ragged) else spans)[..., None].view(np.int64)
        return text.with_spans(Ragged(items, spans.offsets) if isinstance(spans, Ragged) else items)
    if array.type in BINARIES and field.shape and not levels and field.type not in TEXT_TYPES:
        values, levels = _raw_numbers(array.to_pylist(), field)
    else:
        values = _fit_values(array, field, round_floats)
    column = _shaped(values, levels, rows, field)
    return _as_arrays(column, metadata) if isinstance(column, np.ndarray) and None in field.shape[1:] else column


def _nested_row(value: Any, field: Field, axis: int = 0) -> Any:
    """The form that the value has without a schema."""
    if axis == len(field.shape):
        return value
    if None in value:
        return object_column(value)
    if axis + 1 < len(field.shape):
        return FeatureList(_nested_row(item, field, axis + 1) for item in value)
    return np.fromiter(value, field.scalar.dtype)


def _raw_numbers(contents: list[bytes], field: Field) -> tuple[Array, list[Array]]:
    counts, extra = np.divmod(np.array([len(content) for content in contents], np.int64), field.dtype.itemsize)
    if extra.any():
        raise ValueError(f"its {len(contents[0])} bytes are not a whole number of {field.type} values")
    return np.frombuffer(b"".join(contents), field.dtype.newbyteorder("<")).astype(field.dtype), [counts]


def _fit_values(array: Any, field: Field, round_floats: bool) -> Array:
    kind = array.type
    if not len(array):
        return np.empty(0, field.dtype)
    if field.type in TEXT_TYPES:
        if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
            array = pa.array(_values(array))
        if array.type in TEXTS + BINARIES or pa.types.is_fixed_size_binary(kind):
            return _values(array.cast(pa.large_string() if field.type == "str" else pa.large_binary()))
        raise InvalidValueError(f"expected {field}, found the {kind} {array[0].as_py()!r:.60}", CHANGE_TYPE)
    if pa.types.is_temporal(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif pa.types.is_decimal(kind):
        floats = field.dtype.kind == "f"
        array, round_floats = array.cast(pa.string()).cast(pa.float64()) if floats else array.cast(field.type), True
    try:
        return cast_exactly(_values(array), field.dtype, round_floats=round_floats)
    except ValueError as error:
        raise InvalidValueError(str(error), CHANGE_TYPE) from None


def _shaped(values: Array, levels: list[Array], rows: int, field: Field) -> Column:
    """`levels` holds the lengths of the lists at each depth. One flat list may fill several axes."""
    shape: Shape = field.shape
    # Empty lists hide how deep they would have been.
    if levels and not levels[-1].any() and len(levels) < len(shape) and shape[len(levels) - 1] is None:
        levels = levels + [np.empty(0, np.int64)] * (len(shape) - len(levels))
    if len(levels) == len(shape):
        fits = all(axis is None or (lengths == axis).all() for axis, lengths in zip(shape, levels))
    elif fits := len(levels) <= 1 and None not in shape[1:]:
        counts = levels[0] if levels else np.ones(rows, np.int64)
        entry = math.prod(axis for axis in shape if axis is not None)
        fits = not (counts % max(entry, 1)).any() if None in shape else bool((counts == entry).all())
        levels = [counts // max(entry, 1)] if fits else levels
    if not fits:
        sizes = [int(lengths[0]) if len(set(lengths.tolist())) == 1 else None for lengths in levels]
        found = f"the shape {type_string('', sizes)}" if sizes else "a single value"
        raise InvalidValueError(
            f"expected {field}, found {found}", Hint("write ? in the schema for an axis that varies", "varying_axis")
        )
    if None not in shape:
        return values.reshape(rows, *shape)
    last = max(depth for depth, axis in enumerate(shape) if axis is None)
    inner = values.reshape(int(levels[last].sum()), *shape[last + 1 :])
    column: Column = Ragged.from_lengths(inner, levels[last])
    for lengths in reversed(levels[:last]):
        column = feature_lists(column, lengths)
    return column
