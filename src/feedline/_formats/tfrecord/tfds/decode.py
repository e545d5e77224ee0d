"""Examples to columns. Most features are stored as they are; the rest are put together from their stored parts."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, Column, Ragged, as_ragged, feature_lists, object_column, offsets_of
from feedline._columns.schema import TEXT_TYPES, Field, Schema, Shape, type_string
from feedline._columns.text import Stored, plain
from feedline._formats.tfrecord.decode import Decoder, make_decoder
from feedline._formats.tfrecord.tfds.features import Feature
from feedline._io.limits import LARGEST_RECORD
from feedline._protocols.record_index import Records
from feedline.errors import SchemaError

_FLAT, _LENGTHS = "/ragged_flat_values", "/ragged_row_lengths_"
# A guess at how much zlib has shrunk a tensor whose size is not known.
_ZLIB_GROWTH = 8


def make_tfds_decoder(features: Mapping[str, Feature], schema: Schema) -> Decoder:
    """`schema` has the columns that are wanted, with any type of text or default that the user has chosen."""
    columns = [_Column(features[name], field) for name, field in schema.items()]
    stored = make_decoder("example", {key: field for each in columns for key, field in each.stored.items()}, None)
    return stored if all(each.is_direct for each in columns) else _AssemblingDecoder(stored, columns)


class _AssemblingDecoder(Decoder):
    def __init__(self, stored: Decoder, columns: list[_Column]) -> None:
        self._stored, self._columns = stored, columns
        inflated = [each.field for each in columns if each.feature.encoding == "zlib"]
        self._inflated = sum(math.prod(axis or 0 for axis in each.shape) * each.dtype.itemsize for each in inflated)
        self._growth = _ZLIB_GROWTH * any(None in each.shape for each in inflated)

    def row_bytes(self, stored_bytes: float) -> float:
        return float(self._stored.row_bytes(stored_bytes) + self._inflated + self._growth * stored_bytes)

    def decode(self, payloads: Records) -> list[Block]:
        return [each for block in self._stored.decode(payloads) for each in self._assemble(block)]

    def _assemble(self, block: Block) -> list[Block]:
        if block.error is not None:
            return [block]
        columns = {}
        for column in self._columns:
            try:
                columns[column.feature.name] = column.assemble(block.stored)
            except (ValueError, zlib.error) as error:
                if len(block) > 1:
                    half = len(block) // 2
                    return self._assemble(block.slice(0, half)) + self._assemble(block.slice(half, len(block)))
                cause = f"{block.where(0)}: feature {column.feature.name!r} is not {column.field}: {error}"
                return [Block.error_row(SchemaError(cause, "Check that features.json belongs to these files"))]
        return [Block(columns, block.row_ids)]


class _Column:
    """The keys under which a feature is stored, and the way from those to its column."""

    def __init__(self, feature: Feature, field: Field) -> None:
        if field.type in TEXT_TYPES:
            feature = replace(feature, type=field.type)
        self.feature, self.field, name = feature, field, feature.name
        self._depth, self._is_encoded = len(feature.lengths), feature.encoding != "none"
        self._has_shapes = feature.shape.count(None) > 1
        self._default = _default(feature, field)
        self.is_direct = self._depth < 2 and not self._is_encoded and feature.type != "uint64"
        self.stored: Schema = {}
        self._key = name + "/value" * self._has_shapes
        if self.is_direct:
            self.stored[name] = Field(str(field), self._default)
        elif self._is_encoded:
            self._store(self._key, "bytes", (), None if self._default is None else b"")
        elif feature.type == "uint64":
            signed = None if self._default is None else np.asarray(self._default, np.uint64).view(np.int64)
            self._store(name, "int64", feature.shape, signed)
        else:
            self._store(name, field.type, feature.shape, None)
        if self._has_shapes:
            self._store(f"{name}/shape", "int64", (len(feature.shape),), None if self._default is None else 0)
        if self._depth > 1:
            self.stored |= {f"{self._key}{_LENGTHS}{level}": Field("int64[?]", []) for level in range(self._depth - 1)}

    def _store(self, key: str, type: str, shape: Shape, default: Any) -> None:
        if self._depth:
            first = None if None not in shape else self.feature.lengths[0]
            shape, default = (first, *shape), []
        self.stored[key + _FLAT * (self._depth > 1)] = Field(type_string(type, shape), default)

    def _elements(self, stored: Mapping[str, Stored], key: str) -> tuple[Any, Array | None]:
        """A column with an entry for each element of the sequences, and how many each row has."""
        column = plain(stored[key + _FLAT * (self._depth > 1)])
        return _flat(column) if self._depth else (column, None)

    def assemble(self, stored: Mapping[str, Stored]) -> Stored:
        """Raises ValueError if any row is wrong. Whether one is does not depend on the others."""
        feature = self.feature
        if self.is_direct:
            return stored[feature.name]
        if feature.type == "uint64" and not self._is_encoded and None in feature.shape:
            return _unsigned(plain(stored[feature.name]))
        values, counts = self._elements(stored, self._key)
        if self._has_shapes:
            shapes, shape_counts = self._elements(stored, f"{feature.name}/shape")
            if counts is not None and shape_counts is not None and not np.array_equal(counts, shape_counts):
                raise ValueError("it has not one shape for each value")
            values = object_column(map(self._shaped, values, shapes.tolist()))
        elif self._is_encoded:
            values = self._decoded(values)
        elif feature.type == "uint64":
            values = _unsigned(values)
        if counts is None:
            return values  # type: ignore[no-any-return]
        is_dense = None not in feature.shape
        for level in reversed(range(1, self._depth)):
            lengths, above = _flat(plain(stored[f"{self._key}{_LENGTHS}{level - 1}"]))
            totals = np.diff(offsets_of(lengths)[offsets_of(above)])
            if ((lengths < 0) | (lengths > LARGEST_RECORD)).any() or not np.array_equal(totals, counts):
                raise ValueError("its row lengths do not add up to the number of its values")
            values, counts = _grouped(values, lengths, feature.lengths[level], is_dense), above
            is_dense &= feature.lengths[level] is not None
        return _grouped(values, counts, feature.lengths[0], is_dense)

    def _content(self, value: bytes) -> bytes:
        if not value and self._default is not None and not self._depth:
            default = np.asarray(self._default, self.field.dtype)
            is_short = self.feature.type == "bfloat16"
            return (default.reshape(-1).view(np.uint16)[1::2] if is_short else default).tobytes()
        if self.feature.encoding != "zlib":
            return value
        content = (stream := zlib.decompressobj()).decompress(value, LARGEST_RECORD)
        if not stream.eof:
            raise ValueError("its zlib data is cut short, or holds more than a record may")
        return content

    def _numbers(self, data: bytearray) -> Array:
        if self.feature.type == "bfloat16":
            return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        return (
            np.frombuffer(data, np.uint8) != 0 if self.field.type == "bool" else np.frombuffer(data, self.field.dtype)
        )

    def _shaped(self, value: bytes, shape: list[int]) -> Array:
        if not value and not any(shape) and self._default is not None and not self._depth:
            return np.array(self._default, self.field.dtype)
        if any(size < 0 or known not in (None, size) for known, size in zip(self.feature.shape, shape)):
            raise ValueError(f"its stored shape is {shape}")
        return self._numbers(bytearray(self._content(value))).reshape(shape)

    def _decoded(self, values: Array) -> Column:
        """Of a tensor in which at most one axis varies."""
        shape, as_stored = self.feature.shape, self.feature.encoding == "bytes" and not self.feature.optional
        contents = values.tolist() if as_stored and self.field.default is None else list(map(self._content, values))
        sizes, known = np.fromiter(map(len, contents), np.int64, len(contents)), [n for n in shape if n is not None]
        unit = math.prod(known) * (2 if self.feature.type == "bfloat16" else self.field.dtype.itemsize)
        if (wrong := sizes % unit != 0 if None in shape and unit else sizes != unit).any():
            raise ValueError(f"it has {sizes[wrong][0]:,} bytes")
        numbers, lengths = self._numbers(bytearray().join(contents)), sizes // max(unit, 1)
        if None not in shape:
            return numbers.reshape(len(sizes), *known)
        if shape[0] is None:
            return Ragged.from_lengths(numbers.reshape(int(lengths.sum()), *known), lengths)
        rows = zip(Ragged.from_lengths(numbers, lengths * math.prod(known)), lengths.tolist())
        return object_column(row.reshape([size if axis is None else axis for axis in shape]) for row, size in rows)


def _default(feature: Feature, field: Field) -> Any:
    """The user's, or else what TensorFlow Datasets gives for a value that is missing."""
    if field.default is not None:
        return field.default
    if None in field.shape:
        is_empty = feature.optional or feature.encoding == "none"
        return np.empty([axis or 0 for axis in field.shape], field.dtype) if is_empty else None
    if not feature.optional or feature.lengths:
        return None
    kind = field.dtype.kind
    lowest = "" if kind == "O" else False if kind == "b" else (np.finfo if kind == "f" else np.iinfo)(field.dtype).min
    return Field(str(field), lowest).default


def _unsigned(column: Column) -> Column:
    """An Example holds uint64 as the int64 of the same bits."""
    if isinstance(column, Ragged):
        return Ragged(column.values.view(np.uint64), column.offsets)
    return object_column(map(_unsigned, column)) if column.dtype.hasobject else column.view(np.uint64)


def _flat(column: Column) -> tuple[Array, Array]:
    ragged = as_ragged(column)
    assert ragged is not None
    return ragged.flat, ragged.lengths


def _grouped(values: Any, counts: Array, length: int | None, is_dense: bool) -> Column:
    """A sequence for each count. `is_dense` says that all the values have one shape."""
    if length is not None and (counts != length).any():
        raise ValueError(f"a sequence has {counts[counts != length][0]:,} elements")
    if not is_dense:
        return feature_lists(values, counts)
    if length is None:
        return Ragged.from_lengths(values, counts)
    return values.reshape(len(counts), length, *values.shape[1:])  # type: ignore[no-any-return]
