"""Arrow's types: how they match fields, how they widen, and casts between them that change no value."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.cast import cast_exactly
from feedline._columns.column import Array, offsets_of
from feedline._columns.nested import common_number, struct_string
from feedline._columns.schema import Field, type_string
from feedline.errors import Hint, InvalidValueError, SchemaError

TEXTS = (pa.string(), pa.large_string(), pa.string_view())
BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
NO_ENTRIES = pa.map_(pa.large_string(), pa.null())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_NOT_NUMBERS = {"str": pa.large_string(), "bytes": pa.large_binary(), "null": pa.null()}


def is_list(kind: Any) -> bool:
    return isinstance(kind, _LISTS) and not pa.types.is_map(kind)


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _number_name(kind: Any) -> str:
    return f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind)


def unwrap(array: Any) -> Any:
    """One array, without the encodings and wrappers that do not change its values."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.DictionaryArray):
        return unwrap(array.dictionary_decode())
    if isinstance(array, pa.ExtensionArray) and not isinstance(array.type, pa.FixedShapeTensorType):
        return unwrap(array.storage)
    if array.type in (TEXTS[-1], BINARIES[-1]):
        return array.cast(pa.large_string() if array.type in TEXTS else pa.large_binary())
    return array


def lengths_of(lists: Any) -> Array:
    """Of lists or maps. A null is empty."""
    if (bounds := _list_bounds(lists)) is not None:
        return np.subtract(bounds[1:], bounds[:-1], dtype=np.int64)
    lengths = pc.list_value_length(_entries(lists) if pa.types.is_map(lists.type) else lists)
    return np.asarray((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy(), np.int64)


def _list_bounds(array: Any) -> Array | None:
    """Those of plain lists with no null. Arrow's own calls are slow on small arrays, and import pandas."""
    dtype = {pa.ListArray: np.int32, pa.LargeListArray: np.int64}.get(type(array))
    if dtype is None or array.null_count or not len(array):
        return None
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + 1)[array.offset :]


def text_bounds(array: Any) -> Array:
    """Where one or more strings or binaries begin in their data, and where the last ends."""
    dtype = np.int64 if array.type in (pa.large_string(), pa.large_binary()) else np.int32
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + 1)[array.offset :]


def _entries(maps: Any) -> Any:
    return maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))


def children(array: Any) -> list[Any]:
    """A struct's members, a map's keys and values, or a list's items."""
    if (bounds := _list_bounds(array)) is not None:
        return [array.values.slice(bounds[0], bounds[-1] - bounds[0])]
    if pa.types.is_map(array.type):
        array = _entries(array).flatten()
    return list(array.flatten()) if pa.types.is_struct(array.type) else [array.flatten()]


def flattened(fields: Any, arrays: Sequence[Any], whole: Container[str]) -> Iterator[tuple[Any, Any]]:
    """Each field with its array. A struct gives its members, as `struct.member`, unless it is among `whole`."""
    for field, array in zip(fields, arrays):
        if pa.types.is_struct(field.type) and field.name not in whole:
            yield from flattened(field.flatten(), array.flatten(), whole)
        else:
            yield field, array


def with_children(array: Any, parts: Sequence[Any], names: Sequence[str] | None = None) -> Any:
    """The inverse of `children`, with the lengths and nulls of `array`."""
    mask = array.is_null() if array.null_count else None
    if pa.types.is_struct(array.type):
        return pa.StructArray.from_arrays(parts, names or [field.name for field in array.type], mask=mask)
    offsets = offsets_of(lengths_of(array))
    if pa.types.is_map(array.type):
        return pa.MapArray.from_arrays(pa.array(offsets, pa.int32()), *parts, mask=mask)
    return pa.LargeListArray.from_arrays(offsets, *parts, mask=mask)


def arrow_type(field: Field, leaf: Callable[[Field], Any] | None = None, lists: Any = pa.large_list) -> Any:
    """`leaf` may choose other types for numbers and text, and `lists` another kind of list."""
    if field.members is not None:
        kind = pa.struct({name: arrow_type(member, leaf, lists) for name, member in field.members.items()})
    elif field.pair is not None:
        key, item = (arrow_type(each, leaf, lists) for each in field.pair)
        # Keys cannot have the null type, which is all that empty maps tell.
        kind = pa.map_(pa.large_string() if key == pa.null() else key, item)
    elif leaf and field.scalar.type != "null":
        kind = leaf(field.scalar)
    else:
        name = field.scalar.type
        kind = _NOT_NUMBERS[name] if name in _NOT_NUMBERS else pa.from_numpy_dtype(np.dtype(name))
    for _ in field.shape:
        kind = lists(kind)
    return kind


def common_type(one: Any, other: Any, *, widen: bool = True) -> Any:
    """The type of both, or None. They may differ in what absent values leave open and, with `widen`, in numbers."""

    def inner(first: Any, second: Any) -> Any:
        return common_type(first, second, widen=widen)

    if pa.null() in (one, other) or one == other:
        return other if one == pa.null() else one
    if is_list(one) and is_list(other):
        item = inner(one.value_type, other.value_type)
        return None if item is None else pa.large_list(item)
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        members = {field.name: field.type for field in one}
        members |= {field.name: inner(members.get(field.name, pa.null()), field.type) for field in other}
        return None if any(kind is None for kind in members.values()) else pa.struct(members)
    if pa.types.is_map(one) and pa.types.is_map(other):
        if NO_ENTRIES in (one, other):
            return other if one == NO_ENTRIES else one
        key, item = inner(one.key_type, other.key_type), inner(one.item_type, other.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if pa.struct([]) in (one, other):
        return next(filter(pa.types.is_map, (one, other)), None)
    if widen and _is_number(one) and _is_number(other):
        return pa.from_numpy_dtype(np.dtype(common_number(map(_number_name, (one, other)))))
    return None


def cast(array: Any, kind: Any, path: str = "") -> Any:
    """The same values with another type, or a ValueError. `path` is the place within a column, for the message."""
    array = unwrap(array)
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if is_list(array.type) and is_list(kind):
        return with_children(array, [cast(array.flatten(), kind.value_type, f"{path}[]")])
    if pa.types.is_map(array.type) and pa.types.is_map(kind):
        keys, items = children(array)
        parts = cast(keys, kind.key_type, f"{path}.keys"), cast(items, kind.item_type, f"{path}.values")
        return with_children(array, parts)
    if pa.types.is_struct(array.type) and pa.types.is_struct(kind):
        given = dict(zip((field.name for field in array.type), children(array)))
        wanted = dict.fromkeys(given, pa.null()) | {field.name: field.type for field in kind}
        made = {name: cast(given.get(name, pa.nulls(len(array))), to, f"{path}.{name}") for name, to in wanted.items()}
        if names := [field.name for field in kind]:
            return with_children(array, [made[name] for name in names], names)
    empty = pa.types.is_struct(array.type) and all(member.null_count == len(array) for member in children(array))
    if empty and (kind == pa.struct([]) or pa.types.is_map(kind)):
        return pa.array([{} if has else None for has in array.is_valid().to_pylist()], kind)
    at = f" at {path}" if path else ""
    if _is_number(array.type) and _is_number(kind):
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        values = np.zeros(len(array), _number_name(kind))
        try:
            values[~nulls] = cast_exactly(array.drop_null().to_numpy(), values.dtype)
        except ValueError as error:
            raise InvalidValueError(
                f"{error}, the type of other rows{at}", "give it one type with a schema or map"
            ) from None
        return pa.array(values, mask=nulls)
    if kind == pa.null():
        problem = f"the first rows decide the types, and none of them has a value{at or ' here'}"
        raise InvalidValueError(problem, Hint("give them one, or read with a schema", "fill_missing"))
    raise type_conflict(array.type, kind, at)


def cast_table(table: Any, schema: Any, where: Callable[[int], str]) -> Any:
    """The table with just these columns and types. Raises SchemaError, naming the row, rather than lose a value."""
    given, arrays = dict(zip(table.column_names, table.columns)), {}
    for name, kind in (dict.fromkeys(given, pa.null()) | dict(zip(schema.names, schema.types))).items():
        array = given[name] if name in given else pa.nulls(len(table))
        arrays[name] = convert_or_locate(partial(cast, kind=kind), array, name, where)
    return pa.Table.from_arrays([arrays[name] for name in schema.names], schema=schema)


def convert_or_locate(convert: Callable[[Any], Any], rows: Any, name: str, where: Callable[[int], str]) -> Any:
    """`convert(rows)`. Its ValueError becomes a SchemaError about the first row that it cannot take."""
    try:
        return convert(rows)
    except (ValueError, OverflowError) as error:
        problem = error

    def fails(last: int) -> bool:
        nonlocal problem
        try:
            convert(rows[: last + 1])
        except (ValueError, OverflowError) as error:
            problem = error
            return True
        return False

    row = bisect.bisect_left(range(len(rows) - 1), True, key=fails)
    raise SchemaError.at(f"{where(row)}: column {name!r}", problem)


def describe_type(kind: Any) -> str:
    """The type that rows get from an Arrow type, as a schema would spell it."""
    depth = 0
    while is_list(kind) or isinstance(kind, pa.DictionaryType | pa.BaseExtensionType):
        depth += len(kind.shape) if isinstance(kind, pa.FixedShapeTensorType) else is_list(kind)
        wrapper = isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.FixedShapeTensorType)
        kind = kind.storage_type if wrapper else kind.value_type
    if pa.types.is_struct(kind):
        element = struct_string({field.name: describe_type(field.type) for field in kind})
    elif pa.types.is_map(kind):
        element = f"map<{describe_type(kind.key_type)}, {describe_type(kind.item_type)}>"
    elif pa.types.is_duration(kind):
        element = "int64"
    elif kind in TEXTS or pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        element = "str"
    else:
        element = "bytes" if kind in BINARIES or pa.types.is_fixed_size_binary(kind) else _number_name(kind)
    return type_string(element, [None] * depth)


def type_conflict(found: Any, earlier: Any, at: str = "") -> ValueError:
    found, earlier = describe_type(found), describe_type(earlier)
    return InvalidValueError(
        f"it is {found}{at}, but in earlier rows it is {earlier}", Hint("give it one type with map", "map")
    )
