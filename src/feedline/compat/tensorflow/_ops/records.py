"""The operation that reads serialized Examples: one native pass for a record, a batch, or a block of either."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import (
    BYTES,
    FRAME_BYTES,
    HEADER_BYTES,
    KIND_NAMES,
    NO_KIND,
    Array,
    Column,
    Features,
    Ragged,
    RawFeatures,
    example,
    object_column,
    offsets_of,
)
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.shapes import Dims
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven

STORED_TYPES = dtypes.string, dtypes.float32, dtypes.int64
"""In the order of the kinds of list that a record holds."""

_Payloads = tuple[Array, Array, Array]
"""Bytes, and the start and size of each payload in them."""

_NONE = np.empty(0, np.int64)
_NO_FEATURES = Features(_NONE, _NONE, _NONE, {})


@dataclass(frozen=True)
class FeatureRequest:
    """Gives the values of all the records end to end, and how many each record has.

    Whatever the subclass, `read` gives each result as a column with a row for each record. Those that are `Ragged`
    become vectors.
    """

    key: str
    dtype: DType

    def statics(self, records: Dims) -> list[Static]:
        return [Static(self.dtype, (None,)), Static(dtypes.int64, records)]

    def read(self, stored: RawFeatures, defaults: Iterator[Array]) -> list[Array | Ragged]:
        rows, found = self._checked(stored.features(self.key) or _NO_FEATURES)
        lengths = _scattered(found.lengths, rows, stored.length)
        return [Ragged.from_lengths(found.values, lengths), lengths]

    def _checked(self, features: Features) -> tuple[Array, Ragged]:
        """The rows that have values, and those values. A feature of no kind counts as missing."""
        kind = BYTES + STORED_TYPES.index(self.dtype)
        if len(wrong := np.flatnonzero((features.kinds != kind) & (features.kinds != NO_KIND))):
            held = KIND_NAMES[features.kinds[wrong[0]]]
            raise ValueError(f"feature {self.key!r} holds {held}, but {self.dtype!r} was asked for; change its dtype")
        which, found = features.of_kind(kind)
        return features.rows[which], found

    def _check_sizes(self, lengths: Array, shape: tuple[int, ...]) -> None:
        if len(wrong := lengths[lengths != math.prod(shape)]):
            raise ValueError(
                f"feature {self.key!r} has {wrong[0]} values, but its shape {list(shape)} takes {math.prod(shape)}; "
                "change the shape, or use a VarLenFeature or a RaggedFeature"
            )


@dataclass(frozen=True)
class DenseRequest(FeatureRequest):
    shape: tuple[int, ...]
    has_default: bool

    def statics(self, records: Dims) -> list[Static]:
        return [Static(self.dtype, None if records is None else (*records, *self.shape))]

    def read(self, stored: RawFeatures, defaults: Iterator[Array]) -> list[Array | Ragged]:
        default = next(defaults) if self.has_default else None
        shape, values = (stored.length, *self.shape), stored.uniform.get(self.key)
        if values is not None and values.dtype == self.dtype.numpy and values.size == math.prod(shape):
            return [values.reshape(shape)]
        rows, found = self._checked(stored.features(self.key) or _NO_FEATURES)
        self._check_sizes(found.lengths, self.shape)
        dense = np.empty(shape, self.dtype.numpy)
        if len(rows) < stored.length:
            if default is None:
                raise ValueError(f"feature {self.key!r} is required, but a record lacks it; give it a default_value")
            dense[...] = default.reshape(self.shape)
        dense[rows] = found.values.reshape(len(rows), *self.shape)
        return [dense]


@dataclass(frozen=True)
class FeatureListRequest(FeatureRequest):
    """A feature list. It gives the values, how many steps each record has, and how many values each step has."""

    step_shape: tuple[int, ...] | None = None
    required: bool = False

    def statics(self, records: Dims) -> list[Static]:
        return [*super().statics(records), Static(dtypes.int64, (None,))]

    def read(self, stored: RawFeatures, defaults: Iterator[Array]) -> list[Array | Ragged]:
        lists = stored.lists(self.key)
        if self.required and (len(lists.rows) if lists else 0) < stored.length:
            raise ValueError(f"feature list {self.key!r} is required, but a record lacks it; pass allow_missing=True")
        steps = lists.steps if lists else _NO_FEATURES
        counts = _scattered(lists.counts, lists.rows, stored.length) if lists else np.zeros(stored.length, np.int64)
        values, lengths = self._checked(steps)[1].values, np.ascontiguousarray(steps.lengths)
        if self.step_shape is not None:
            self._check_sizes(lengths, self.step_shape)
        first_steps = offsets_of(counts)
        return [Ragged(values, offsets_of(lengths)[first_steps]), counts, Ragged(lengths, first_steps)]


def _scattered(numbers: Array, rows: Array, count: int) -> Array:
    result = np.zeros(count, np.int64)
    result[rows] = numbers
    return result


@dataclass(frozen=True, eq=False)
class PackedRecords(Deferred):
    """A TFRecord record in each row, framing included. It becomes `bytes` only if more than the parser needs it."""

    column: Ragged

    @staticmethod
    def of(column: Column) -> PackedRecords | Rows:
        return PackedRecords(column) if isinstance(column, Ragged) else _unframed(column)

    def force(self) -> Rows:
        return _unframed(self.column)

    @property
    def payloads(self) -> _Payloads:
        return self.column.values, self.column.offsets[:-1] + HEADER_BYTES, self.column.lengths - FRAME_BYTES


def _unframed(records: Column) -> Rows:
    return Rows(object_column(record[HEADER_BYTES : HEADER_BYTES - FRAME_BYTES].tobytes() for record in records))


@functools.lru_cache(64)
def _native_request(requests: tuple[FeatureRequest, ...], sequences: bool) -> example.Request:
    context = {each.key: False for each in requests if not isinstance(each, FeatureListRequest)}
    lists = {each.key: False for each in requests if isinstance(each, FeatureListRequest)}
    return example.Request(sequences, context, lists, False)


def _joined(records: Array) -> _Payloads:
    data, offsets = example.join(records.reshape(-1).tolist())
    return data, offsets[:-1], np.diff(offsets)


def _columns(
    payloads: _Payloads, defaults: Sequence[Array], requests: tuple[FeatureRequest, ...], sequences: bool
) -> list[Any]:
    data, starts, sizes = payloads
    stored = RawFeatures(data, starts, sizes, _native_request(requests, sequences))
    for index, problem in stored.malformed.items():
        message, start = "a SequenceExample" if sequences else "an Example", data[starts[index] :][: sizes[index]][:40]
        raise ValueError(f"the record {start.tobytes()!r} is not {message}: {problem}")
    remaining = iter(defaults)
    return [column for each in requests for column in each.read(stored, remaining)]


def _check_rank(rank: int | None, single: bool) -> None:
    if (rank or 0) > (0 if single else 1):
        raise ValueError(f"serialized must be a scalar{'' if single else ' or a vector'}; its rank is {rank}")


def _infer(
    records: Static, *defaults: Static, requests: tuple[FeatureRequest, ...], sequences: bool, single: bool
) -> Any:
    _check_rank(records.rank, single)
    return tuple(static for each in requests for static in each.statics(() if single else records.dims))


def _rule(records: Any, *defaults: Any, requests: tuple[FeatureRequest, ...], sequences: bool, single: bool) -> Any:
    if not all(isinstance(each, np.ndarray) for each in defaults):
        return None
    if isinstance(records, PackedRecords):
        payloads, shape = records.payloads, (len(records.column),)
    elif isinstance(records, Rows) and records.data.size:
        payloads, shape = _joined(records.data), records.data.shape
    else:
        return None
    _check_rank(len(shape) - 1, single)
    return tuple(
        Uneven(Ragged(column.values, column.offsets[:: math.prod(shape[1:])].copy()))
        if isinstance(column, Ragged)
        else Rows(column.reshape(shape + column.shape[1:]))
        for column in _columns(payloads, defaults, requests, sequences)
    )


@op(_infer, _rule, any_form=True)
def parse_records(
    records: Array, *defaults: Array, requests: tuple[FeatureRequest, ...], sequences: bool, single: bool
) -> Any:
    _check_rank(records.ndim, single)
    return tuple(
        column.values if isinstance(column, Ragged) else column.reshape(records.shape + column.shape[1:])
        for column in _columns(_joined(records), defaults, requests, sequences)
    )
