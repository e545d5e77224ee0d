"""The fields of a new MindRecord dataset, and blocks to raw and blob records."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import as_value
from feedline._columns.cast import PrecisionLoss, cast_exactly, cast_for_writing
from feedline._columns.column import ABSENT, Array, Column, FeatureList, Ragged, is_object_column, offsets_of
from feedline._columns.schema import (
    LEAVE_OUT,
    TEXT_TYPES,
    Field,
    Schema,
    field_of,
    give_default,
    refuse_nested,
    type_string,
)
from feedline._columns.text import Stored, Text, plain
from feedline._core import mindrecord_encode as native
from feedline._formats.mindrecord.header import PREFIX_BYTES, Header
from feedline._protocols.row_writer import ColumnTypes, PlainRow, plain_numbers
from feedline._protocols.sink import encode_naming_row
from feedline.errors import FeedlineError, Hint, InvalidValueError, SchemaError

_WIDER = dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32")
_WIDER |= {"uint32": "int64", "uint64": "int64", "float16": "float32"}
_Values: TypeAlias = tuple[str, native.Form, int, Array, Array]
_GUESSED = Hint("The schema came from the first rows; give another with schema=", "guessed_schema")


def _text_array_error(found: str, kind: type[FeedlineError] = SchemaError) -> FeedlineError:
    join = Hint("or join each row's values into one with map", "map")
    return kind(f"{found}, and MindRecord has no arrays of bytes or str", LEAVE_OUT, join)


def widened(field: Field) -> Field:
    """The field with the nearest type that the format has."""
    if field.type in TEXT_TYPES and field.shape in ((1,), (None,)):
        return Field(field.type)  # TFRecord holds a single value as a list of one.
    return Field(type_string(_WIDER.get(field.type, field.type), field.shape))


def legal_name(name: str) -> str:
    """The nearest name that a column may have."""
    return re.sub("[^0-9A-Za-z_]", "_", name) or "_"


def has_storable_shape(field: Field) -> bool:
    return field.shape.count(None) <= 1 and 0 not in field.shape


def stored_schema(schema: Schema) -> Schema:
    """The schema as the file has it. Raises if the format cannot hold it."""
    if not schema:
        raise SchemaError("a MindRecord file needs at least one column")
    if renames := {name: legal for name in schema if (legal := legal_name(name)) != name}:
        raise SchemaError(
            f"a MindRecord column's name has only ASCII letters, digits and _, unlike {', '.join(map(repr, renames))}",
            Hint(f"Use rename({renames!r})", "rename"),
        )
    for name, field in refuse_nested(schema, "MindRecord").items():
        if field.type in TEXT_TYPES and widened(field).shape:
            raise _text_array_error(f"column {name!r} is {field}")
        if not has_storable_shape(field):
            raise SchemaError(
                f"column {name!r} is {field}, but in MindRecord only one axis can vary, and no fixed one is 0",
                "Pad the arrays, or flatten them and keep their shapes in another column",
            )
    return {name: widened(schema[name]) for name in sorted(schema)}


def schema_of_rows(sample: Block) -> Schema:
    """A schema for these rows and for later ones, whose arrays may have other lengths."""
    schema = {}
    for name, column in sample.columns.items():
        values = column if isinstance(column, Ragged) or is_object_column(column) else column[:1]
        if present := [value for value in values if value is not ABSENT]:
            field = field_of(name, present)
            shape = [axis or None for axis in field.shape]
            if shape and None not in shape:
                shape[0] = None
            schema[name] = widened(Field(type_string(field.type, shape)))
    return schema


class Records(NamedTuple):
    """The two records of each row, as bytes with their length prefixes."""

    raw: Ragged
    blob: Ragged
    unindexable: frozenset[str] = frozenset()
    """Scalars with a value here that MindSpore cannot take from an index: NaN, an infinity, or text with a NUL."""
    saved: int = 0
    """The bytes that packing integers saved."""


class Encoder:
    """Several threads may call it at once. A `guessed` schema came from the first rows, and may round no float."""

    def __init__(self, schema: Schema, header: Header, *, guessed: bool) -> None:
        self._fields = {name: (schema[name], widened(schema[name]).dtype) for name in sorted(schema)}
        self._blobs, self._packed, self._page_size = set(header.blob_fields), header.packs_integers, header.page_size
        self._guessed = guessed
        self.cast: Callable[[Array, np.dtype[Any]], Array] = cast_exactly if guessed else cast_for_writing
        """Puts numbers in their field's type. One that accepts more may take its place."""
        self._types: ColumnTypes = tuple(
            (name, None if field.type in TEXT_TYPES else field.dtype) for name, (field, _) in self._fields.items()
        )
        # Names and prefixes take less than is set aside here, and widening and packing less than five times the values.
        self._sure_bytes = (header.page_size - sum(len(name) + 48 for name in schema)) // 5

    def plain(self, row: dict[str, Any]) -> PlainRow:
        """Raises ValueError or KeyError unless `encode` surely takes the row."""
        values, present = [], 0
        for name, dtype in self._types:
            field, stored = self._fields[name]
            present += name in row
            if (value := row.get(name)) is None:
                value = field.default
            if dtype is None:
                values.append(_text(field, value))
                continue
            data, shape = plain_numbers(value, dtype, not self._guessed)
            if field.type == "uint64":
                cast_exactly(np.frombuffer(data, dtype), stored)
            _check_shape(field.shape, shape)
            values.append(data)
        if present != len(row) or sum(map(len, values)) > self._sure_bytes:
            raise ValueError("the row has other columns, or may not fit a page")
        return self._types, values

    def encode(self, block: Block) -> Records:
        return encode_naming_row(self._encode, block)

    def _encode(self, block: Block) -> Records:
        hint = _GUESSED if self._guessed else ""
        for name, extra in block.stored.items():
            if name not in self._fields and any(value is not ABSENT for value in extra):
                raise SchemaError(f"column {name!r} is not in the schema", LEAVE_OUT, hint)
        scalars: list[_Values] = []
        blobs: list[_Values] = []
        unindexable = set()
        for name, (field, dtype) in self._fields.items():
            column = block.stored[name] if name in block.stored else np.full(len(block), ABSENT)
            try:
                values, offsets = self._flat(name, field, column)
                if field.type == "str":
                    form = native.Form.STRING
                elif field.type == "bytes":
                    form = native.Form.PLAIN_BLOB
                elif name in self._blobs:
                    values = cast_exactly(values, dtype)
                    form = native.Form.PACKED_BLOB if self._packed and dtype.kind == "i" else native.Form.PLAIN_BLOB
                else:
                    values = cast_exactly(values, np.dtype(f"{dtype.kind}8"))
                    form = native.Form.INTEGER if dtype.kind == "i" else native.Form.FLOAT
            except PrecisionLoss as error:
                remedy = f'Make it "float64" in the schema, or convert it to {field.type} first'
                raise SchemaError(f"column {name!r} does not fit {field}: {error}", remedy) from None
            except ValueError as error:
                raise SchemaError.at(f"column {name!r} does not fit {field}", error, hint) from None
            if (form is native.Form.FLOAT and not np.isfinite(values).all()) or (
                form is native.Form.STRING and not values.all()
            ):
                unindexable.add(name)
            given = name, form, values.itemsize, values.view(np.uint8), np.ascontiguousarray(offsets, np.int64)
            (blobs if name in self._blobs else scalars).append(given)
        raw, blob = Ragged(*native.scalars(len(block), scalars)), Ragged(*native.blobs(len(block), blobs))
        largest = int(max(raw.lengths.max(initial=0), blob.lengths.max(initial=0)))
        if largest > self._page_size:
            needed = (largest - 1).bit_length()
            larger = Hint(f"write a new dataset with page_size=2**{needed}", "page_size", bytes=2**needed)
            cause = f"the row takes {largest:,} bytes, and a page holds {self._page_size:,}"
            raise SchemaError(cause, larger if needed <= 28 else Hint("split it into smaller rows", "split_row"))
        prefixes = len(block) * PREFIX_BYTES * (1 + len(blobs) * (len(blobs) > 1))
        saved = prefixes + sum(len(given[3]) for given in blobs) - len(blob.values) if blobs else 0
        return Records(raw, blob, frozenset(unindexable), saved)

    def _flat(self, name: str, field: Field, stored: Stored) -> tuple[Array, Array]:
        """The values of all the rows end to end, and where each row starts."""
        if field.type in TEXT_TYPES:
            if (text := _single_texts(field, stored)) is not None:
                joined = text.end_to_end()
                return joined.values, joined.offsets
            texts = [_text(field, value) for value in _filled(name, field, plain(stored))]
            return np.frombuffer(b"".join(texts), np.uint8), offsets_of(list(map(len, texts)))
        column = plain(stored)
        if isinstance(column, Ragged):
            inner = column.values.shape[1:]
            any_length = field.shape == (None, *inner)
            for length in () if any_length else set(column.lengths.tolist()):
                _check_shape(field.shape, (length, *inner))
            return self._numbers(field, column.flat), (column.offsets - column.offsets[0]) * math.prod(inner)
        if not is_object_column(column):
            _check_shape(field.shape, column.shape[1:])
            return self._numbers(field, column), np.arange(len(column) + 1) * math.prod(column.shape[1:])
        arrays = list(map(_array, _filled(name, field, column)))
        for shape in {array.shape for array in arrays}:
            _check_shape(field.shape, shape)
        if len({array.dtype for array in arrays}) > 1:  # Joined as they are, large integers would be rounded.
            arrays = [self._numbers(field, array) for array in arrays]
        return self._numbers(field, np.concatenate(arrays, axis=None)), offsets_of([array.size for array in arrays])

    def _numbers(self, field: Field, values: Array) -> Array:
        if not values.size:
            return np.empty(0, field.dtype)
        if values.dtype.hasobject and all(type(item) is int for item in values.flat):
            raise ValueError(f"the value {max(values.flat, key=abs)} is out of range")
        return self.cast(values, field.dtype).ravel()


def _single_texts(field: Field, column: Stored) -> Text | None:
    """The column as Text, if each row is one value that the field takes as it is."""
    text = column if isinstance(column, Text) else Text.from_objects(column)
    if text is None or len(text.flat) != len(text) or (isinstance(text.spans, Ragged) and not text.spans.lengths.all()):
        return None
    return text if field.type == "bytes" or text.is_str or text.is_utf8().all() else None


def _filled(name: str, field: Field, column: Column) -> list[Any]:
    values = [field.default if value is ABSENT or value is None else value for value in column]
    if any(value is None for value in values):
        example = {"bytes": 'b""', "str": '""'}.get(field.type, "[]" if None in field.shape else "0")
        raise SchemaError(
            f"column {name!r} is missing, and MindRecord has no optional columns",
            give_default(field, example),
            Hint("", "fill_missing"),
        )
    return values


def _text(field: Field, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        if value.size != 1:
            raise _text_array_error(f"found {value.size} values", InvalidValueError)
        value = value.item()
    if isinstance(value, str):
        return value.encode()
    if not isinstance(value, bytes):
        raise ValueError(f"found {value!r:.60}")
    if field.type == "str":
        value.decode()  # Raises unless it is UTF-8.
    return value


def _array(value: Any) -> Array:
    value = as_value(value)
    if isinstance(value, FeatureList) and len({step.shape for step in value}) > 1:
        raise InvalidValueError("found arrays of different lengths in one row", "pad them to one length")
    return np.asarray(value)


@functools.lru_cache(4096)
def _check_shape(wanted: tuple[int | None, ...], shape: tuple[int, ...]) -> None:
    """A row has the field's shape, or is flat with a number of values that fills it."""
    fixed, size = math.prod(axis for axis in wanted if axis is not None), math.prod(shape)
    fills = size % fixed == 0 if None in wanted else size == fixed
    matches = len(shape) == len(wanted) and all(a in (None, b) for a, b in zip(wanted, shape))
    if not (matches or (fills and (len(shape) <= 1 or not size))):
        raise ValueError(f"found {type_string('the shape ', shape) if shape else 'a single value'}")
