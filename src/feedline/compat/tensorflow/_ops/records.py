"""The operation that reads serialized Examples: one native pass for a record, a batch, or a block of either."""

from __future__ import annotations

import functools
import math
from collections import Counter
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
    Stored,
    Text,
    example,
    object_column,
    offsets_of,
    plain,
)
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.packed_strings import PackedStrings, PackedVectors
from feedline.compat.tensorflow._graph.shapes import Dims
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value

STORED_TYPES = dtypes.string, dtypes.float32, dtypes.int64
"""In the order of the kinds of list that a record holds."""

_Payloads = tuple[Array, Array, Array]
"""Bytes, and the start and size of each payload in them."""

_Default = tuple[bytes, ...] | None
"""Each string, or the bytes of all the numbers."""

_TYPE_CODES = dict(zip(STORED_TYPES, "Sfl"))
_MOST_AXES = 30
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

    def field(self, default: _Default) -> Any:
        """What the core needs to finish the column. What it leaves unfinished is read, or refused, here."""
        return _TYPE_CODES[self.dtype], True, [], [] if self.dtype is dtypes.string else [b""], []

    def read(self, stored: RawFeatures, default: Array | None) -> list[Stored]:
        if (finished := stored.columns.get(self.key)) is not None:
            values = plain(finished)
            assert isinstance(values, Ragged)
            return [values, values.lengths]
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

    def field(self, default: _Default) -> Any:
        if 0 in self.shape or len(self.shape) > _MOST_AXES:
            return None
        return _TYPE_CODES[self.dtype], False, list(self.shape), None if default is None else list(default), []

    def read(self, stored: RawFeatures, default: Array | None) -> list[Stored]:
        if (finished := stored.columns.get(self.key)) is not None:
            return [finished]
        rows, found = self._checked(stored.features(self.key) or _NO_FEATURES)
        self._check_sizes(found.lengths, self.shape)
        dense = np.empty((stored.length, *self.shape), self.dtype.numpy)
        if len(rows) < stored.length:
            if default is None:
                raise ValueError(f"feature {self.key!r} is required, but a record lacks it; give it a default_value")
            dense[...] = default
        dense[rows] = found.values.reshape(len(rows), *self.shape)
        return [dense]


@dataclass(frozen=True)
class FeatureListRequest(FeatureRequest):
    """A feature list. It gives the values, how many steps each record has, and how many values each step has."""

    step_shape: tuple[int, ...] | None = None
    required: bool = False

    def statics(self, records: Dims) -> list[Static]:
        return [*super().statics(records), Static(dtypes.int64, (None,))]

    @property
    def _column(self) -> str:
        """The core names each column by a key of the context. No feature of the context is to be found under this."""
        return f"\0feature list\0{self.key}"

    def read(self, stored: RawFeatures, default: Array | None) -> list[Stored]:
        if isinstance(finished := stored.columns.get(self._column), Text):
            spans = finished.spans
            assert isinstance(spans, Ragged)
            return [finished, spans.lengths, Ragged(np.ones(len(spans.values), np.int64), spans.offsets)]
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
def _native_request(
    requests: tuple[FeatureRequest, ...], sequences: bool, defaults: tuple[_Default, ...]
) -> example.Request:
    plain_features = [pair for pair in zip(requests, defaults) if not isinstance(pair[0], FeatureListRequest)]
    uses = Counter(each.key for each, _ in plain_features)
    lists = [each for each in requests if isinstance(each, FeatureListRequest)]
    list_uses = Counter(each.key for each in lists)
    # Finishing a column uses its values up, so it is only for a key that is read in one way.
    fields = {each.key: each.field(default) for each, default in plain_features if uses[each.key] == 1}
    for each in lists:
        if each.dtype is dtypes.string and each.step_shape == () and list_uses[each.key] == 1:
            fields[each._column] = _TYPE_CODES[each.dtype], True, [], None, [each.key]
    request = example.Request(sequences, dict.fromkeys([*uses, *fields], False), dict.fromkeys(list_uses, False), False)
    request.ask_for_columns({key: field for key, field in fields.items() if field}, Ragged, Text, exact=True)
    return request


def _as_bytes(default: Array | None) -> _Default:
    return None if default is None else tuple(default.flat) if default.dtype.hasobject else (default.tobytes(),)


def _default_of_each(requests: tuple[FeatureRequest, ...], defaults: Sequence[Array]) -> Iterator[Array | None]:
    remaining = iter(defaults)
    for each in requests:
        yield next(remaining).reshape(each.shape) if isinstance(each, DenseRequest) and each.has_default else None


def _joined(records: Array) -> _Payloads:
    data, offsets = example.join(records.reshape(-1).tolist())
    return data, offsets[:-1], np.diff(offsets)


def _columns(
    payloads: _Payloads, defaults: Sequence[Array], requests: tuple[FeatureRequest, ...], sequences: bool
) -> list[Any]:
    data, starts, sizes = payloads
    own = list(_default_of_each(requests, defaults))
    stored = RawFeatures(data, starts, sizes, _native_request(requests, sequences, tuple(map(_as_bytes, own))))
    for index, problem in stored.malformed.items():
        message, start = "a SequenceExample" if sequences else "an Example", data[starts[index] :][: sizes[index]][:40]
        raise ValueError(f"the record {start.tobytes()!r} is not {message}: {problem}")
    return [column for each, default in zip(requests, own) for column in each.read(stored, default)]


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
    shape: tuple[int, ...]
    if isinstance(records, PackedRecords):
        payloads, shape = records.payloads, (len(records.column),)
    elif isinstance(records, PackedStrings) and records.spans.size:
        starts, sizes = np.ascontiguousarray(records.text.flat.T)
        payloads, shape = (records.text.data, starts, sizes), records.full_shape
    elif isinstance(records, Rows) and records.data.size:
        payloads, shape = _joined(records.data), records.data.shape
    else:
        return None
    _check_rank(len(shape) - 1, single)
    return tuple(_as_value(column, shape) for column in _columns(payloads, defaults, requests, sequences))


def _as_value(column: Stored, shape: tuple[int, ...]) -> Value:
    """From a column with a row for each record, where the records have that shape."""
    if isinstance(column, Text) and isinstance(column.spans, Ragged):
        return _as_value(column.objects(), shape) if shape[1:] else PackedVectors(column)
    if isinstance(column, Ragged):
        return Uneven(Ragged(column.values, column.offsets[:: math.prod(shape[1:])].copy()))
    if isinstance(column, Text):
        spans = PackedStrings(column).spans
        return PackedStrings(column.with_spans(spans.reshape(shape + spans.shape[1:])))
    return Rows(column.reshape(shape + column.shape[1:]))


@op(_infer, _rule, any_form=True)
def parse_records(
    records: Array, *defaults: Array, requests: tuple[FeatureRequest, ...], sequences: bool, single: bool
) -> Any:
    _check_rank(records.ndim, single)
    return tuple(
        column.values if isinstance(column, Ragged) else column.reshape(records.shape + column.shape[1:])
        for column in map(plain, _columns(_joined(records), defaults, requests, sequences))
    )
