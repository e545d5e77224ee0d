"""Record payloads to blocks."""

from __future__ import annotations

import abc
import math
import threading
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._arguments import choice
from feedline._columns.block import Block, insert_error_rows, split_if_sparse, with_error_rows
from feedline._columns.column import ABSENT, Ragged, feature_lists, offsets_of, take_spans
from feedline._columns.packed import Held, Packed, holding
from feedline._columns.row_ids import describe_row
from feedline._columns.schema import TEXT_TYPES, Field, Schema, select_fields
from feedline._columns.text import Stored, Text
from feedline._core import example, framing
from feedline._formats.tfrecord.coercion import Fitter
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, Problem
from feedline._formats.tfrecord.raw_features import LIST_PREFIX, FeatureLists, Features, RawFeatures
from feedline._protocols.record_index import Records
from feedline.errors import FeedlineWarning, Hint, SchemaError

PAYLOADS = ("auto", "example", "sequence_example", "raw")
# NumPy 1 has 32, and a column adds one for its rows and one for the spans of text.
_MOST_AXES = 30
# A value's span in a Text, a typical id or word, and the tags and sizes around a key's values.
_SPAN_BYTES, _SHORT_TEXT, _ENTRY_BYTES = 16, 8, 10
_MISFRAMED = Problem("the header is damaged, or the index beside the file is not this file's")
_READ_RAW = Hint('To read the records as bytes, pass payload="raw"', "read_raw")


class _RowSize(NamedTuple):
    fixed: int
    """The bytes that a decoded row takes whatever it holds."""
    stored_fixed: int
    """About the bytes that those take in a record."""
    growth: float
    """What each other stored byte becomes."""


class Decoder(abc.ABC):
    """Picklable, and safe to call from several threads."""

    schema: Schema | None
    _size = _RowSize(fixed=16, stored_fixed=0, growth=1)

    def row_bytes(self, stored_bytes: float) -> float:
        """What a row takes in memory. A narrow row still has to be read whole, and the cache is to hold both forms."""
        fixed, stored_fixed, growth = self._size
        return max(fixed + growth * max(stored_bytes - stored_fixed, 0), 2 * stored_bytes)

    @abc.abstractmethod
    def decode(self, payloads: Records) -> list[Block]:
        """A row or an error row for each of one or more payloads, in order. A block may be a view of their data."""

    def _decode_if_intact(self, payloads: Records) -> list[Block] | None:
        return None if framing.verify(payloads.data, payloads.starts, payloads.sizes) else self.decode(payloads)

    def verify_and_decode(self, payloads: Records, misframed: Collection[int] = ()) -> list[Block]:
        """Like `decode`, for payloads that lie in their frames, of which some may be known to have bad headers."""
        if not misframed and (blocks := self._decode_if_intact(payloads)) is not None:
            return blocks
        problems = dict.fromkeys(framing.verify(payloads.data, payloads.starts, payloads.sizes), BAD_PAYLOAD)
        problems |= dict.fromkeys(misframed, _MISFRAMED)
        sound = payloads.take(np.delete(np.arange(len(payloads)), list(problems)))
        errors = {row: payloads.corrupt(row, problem.text, *problem.hints) for row, problem in problems.items()}
        return insert_error_rows(self.decode(sound) if len(sound) else [], errors)


def make_decoder(payload: str, schema: Schema | None, columns: Sequence[str] | None) -> Decoder:
    if choice("payload", payload, PAYLOADS) == "raw":
        decoder = _RawDecoder()
        if schema is not None and schema != decoder.schema:
            raise SchemaError("payload=\"raw\" gives one bytes column, 'record', and takes no schema")
        select_fields({"record": Field("bytes")}, columns or ())
        return decoder
    if schema is not None and columns is not None:
        schema = select_fields(schema, columns)
    return _ExampleDecoder(payload == "sequence_example", schema, columns, payload == "auto")


class _RawDecoder(Decoder):
    def __init__(self) -> None:
        self.schema = {"record": Field("bytes")}

    def decode(self, payloads: Records) -> list[Block]:
        return [Block({"record": Text.within(payloads.data, payloads.starts, payloads.sizes)}, payloads.row_ids)]


class PackedDecoder(_RawDecoder):
    """Each record as uint8 values, so that no Python object is made for it.

    The framing stays on, as records that lie end to end can then be a view of `data`.
    """

    def __init__(self) -> None:
        self.schema = {"record": Field("uint8[?]")}

    def decode(self, payloads: Records) -> list[Block]:
        data, starts, sizes = payloads.data, payloads.starts - HEADER_BYTES, payloads.sizes + FRAME_BYTES
        offsets = starts[0] + offsets_of(sizes)
        records = Ragged(data, offsets) if np.array_equal(offsets[:-1], starts) else take_spans(data, starts, sizes)
        return [Block({"record": records}, payloads.row_ids)]


class _ExampleDecoder(Decoder):
    def __init__(self, sequences: bool, schema: Schema | None, columns: Sequence[str] | None, either: bool) -> None:
        self.schema, self._sequences, self._columns = schema, sequences, columns
        self._with_lists = _ExampleDecoder(True, schema, columns, False) if either else None
        self._unwarned = threading.Lock()
        self._size = _RowSize(8, 0, 4) if schema is None else _decoded_size(schema)
        if schema is None:
            context = dict.fromkeys(columns or (), False)
        else:
            context = {name: field.type not in TEXT_TYPES for name, field in schema.items()}
        self._list_keys = {name: _list_keys(name, context) if sequences else [] for name in context}
        lists = {key: context[name] for name, keys in self._list_keys.items() for key in keys}
        self._request = example.Request(sequences, context, lists, schema is None and columns is None)
        self._request.ask_for_columns(None if schema is None else _usual_fields(schema, self._list_keys), Ragged, Text)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ExampleDecoder, (self._sequences, self.schema, self._columns, self._with_lists is not None)

    def _decode_if_intact(self, payloads: Records) -> list[Block] | None:
        try:
            return self.decode(payloads, framed=True)
        except example.ChecksumError:
            return None

    def _parse(self, payloads: Records, framed: bool = False) -> RawFeatures:
        return RawFeatures(payloads.data, payloads.starts, payloads.sizes, self._request, framed)

    def decode(self, payloads: Records, framed: bool = False) -> list[Block]:
        stored, row_ids = self._parse(payloads, framed), payloads.row_ids
        if stored.has_feature_lists and self._with_lists is not None:
            return self._with_lists.decode(payloads)
        if stored.has_feature_lists and not self._sequences and self._unwarned.acquire(blocking=False):
            self._warn_of_lists(payloads)
        if stored.is_finished and (self.schema is None or len(stored.columns) == len(self.schema)):
            return [Block(stored.columns, row_ids)]
        keys = len(stored.columns) + len(stored.keys)
        if self.schema is None and (parts := split_if_sparse(len(payloads), keys, stored.count_entries())):
            del stored
            return [block for part in parts for block in self.decode(payloads.take(part))]
        errors: dict[int, Exception] = {}
        good = np.arange(len(payloads))
        if stored.malformed:
            message = "a SequenceExample" if self._sequences else "an Example"
            for index, problem in stored.malformed.items():
                errors[index] = payloads.corrupt(index, f"the payload is not {message} ({problem})", _READ_RAW)
            good = np.delete(good, list(errors))
        columns, problems = self._columns_of(stored)
        while problems:
            for row, error in problems.items():
                errors[int(good[row])] = SchemaError.at(describe_row(row_ids, good[row]), error)
            good = np.delete(good, list(problems))
            columns, problems = self._columns_of(self._parse(payloads.take(good)))
        return with_error_rows(Block(columns, row_ids[good] if errors else row_ids), errors)

    def _warn_of_lists(self, payloads: Records) -> None:
        singles = (payloads.take(slice(row, row + 1)) for row in range(len(payloads)))
        first = next(single for single in singles if self._parse(single).has_feature_lists)
        cause = f"{describe_row(first.row_ids, 0)} has feature lists, which are left out when it is read as an Example"
        hint = Hint('To read them, pass payload="sequence_example"', "feature_lists")
        warnings.warn(FeedlineWarning(cause, hint), stacklevel=2)

    def _columns_of(self, stored: RawFeatures) -> tuple[Mapping[str, Stored], dict[int, SchemaError]]:
        """The columns, or else the problem with some rows, each in the first column that does not fit it."""
        if not stored.length:
            return {}, {}
        if self.schema is None:
            return _columns_as_stored(stored, self._columns), {}
        columns: dict[str, Stored] = {}
        problems: dict[int, SchemaError] = {}
        for name, field in self.schema.items():
            column = stored.columns.get(name)
            if column is None:
                column = Fitter(name, field, stored, problems).column(self._list_keys[name])
            if column is None:
                break
            columns[name] = column
        return columns, problems


def _usual_fields(schema: Schema, list_keys: dict[str, list[str]]) -> dict[str, Any]:
    """The fields that the core can finish, as it takes them: those of which at most the first axis varies."""
    fields = {}
    for name, field in schema.items():
        ragged = field.shape[:1] == (None,)
        if field.nested or not all(shape := list(field.shape[ragged:])) or len(field.shape) > _MOST_AXES:
            continue
        try:
            default = None if field.default is None else _default_bytes(field)
        except UnicodeEncodeError:
            continue
        code = {"bytes": "S", "str": "U"}.get(field.type, field.dtype.char)
        fields[name] = code, ragged, shape, default, list_keys[name]
    return fields


def _default_bytes(field: Field) -> list[bytes]:
    values = np.asarray(field.default, field.dtype)
    if field.type not in TEXT_TYPES:
        return [values.tobytes()]
    return [value.encode() if isinstance(value, str) else bytes(value) for value in values.flat]


def _decoded_size(schema: Schema) -> _RowSize:
    fixed, stored, growth = 0, FRAME_BYTES, 0.0
    for name, field in schema.items():
        values, is_text = math.prod(axis or 0 for axis in field.shape), field.type in TEXT_TYPES
        fixed += values * (_SPAN_BYTES + _SHORT_TEXT if is_text else field.dtype.itemsize)
        stored += len(name) + _ENTRY_BYTES + values * (_SHORT_TEXT if is_text else min(field.dtype.itemsize, 2))
        if None in field.shape or is_text:
            # A varint of a byte or two may become eight; floats and bytes keep their size.
            growth = max(growth, 1, field.dtype.itemsize / 2 if "int" in field.type else 1)
    return _RowSize(fixed, stored, growth)


def _list_keys(name: str, names: Collection[str]) -> list[str]:
    """The feature lists that a column may come from, where the context lacks it."""
    own = [] if LIST_PREFIX + name in names else [name]
    return [*own, name.removeprefix(LIST_PREFIX)] if name.startswith(LIST_PREFIX) else own


def _columns_as_stored(stored: RawFeatures, wanted: Sequence[str] | None) -> Mapping[str, Stored]:
    columns: dict[str, Held] = dict(stored.columns)
    found: dict[str, list[Features | FeatureLists]] = {}
    for key in stored.keys:
        if key in stored.uniform and not stored.lists(key):
            columns[key] = stored.uniform[key].reshape(stored.length, -1)
        else:
            for name, part in _named(stored, key):
                found.setdefault(name, []).append(part)
    for name in wanted or ():
        if name.startswith(LIST_PREFIX) and (lists := stored.lists(name.removeprefix(LIST_PREFIX))):
            found[name] = [lists]
    for name, parts in found.items():
        columns[name] = _join_as_stored(parts, stored.length)
    names = sorted(columns) if wanted is None else wanted
    return holding({name: columns[name] for name in names if name in columns})


def _named(stored: RawFeatures, key: str) -> Iterator[tuple[str, Features | FeatureLists]]:
    """All that is under a key, by column. A feature list gives way to a context feature in the same record."""
    features, lists = stored.features(key), stored.lists(key)
    if features:
        yield key, features
    if features and lists and (hidden := np.isin(lists.rows, features.rows)).any():
        yield LIST_PREFIX + key, lists.where(hidden)
        lists = None if hidden.all() else lists.where(~hidden)
    if lists:
        yield key, lists


def _join_as_stored(parts: list[Features | FeatureLists], rows: int) -> Held:
    first = parts[0]
    features = first if isinstance(first, Features) else first.steps
    if len(parts) == 1 and len(kinds := features.present_kinds()) == 1:
        values, lengths = features.of_kind(kinds[0])[1], features.lengths
        if isinstance(first, Features):
            return values if len(values) == rows else Packed.spread(values, first.rows, rows)
        if lengths.min() == lengths.max() > 0:
            steps = Ragged.from_lengths(values.flat.reshape(len(lengths), -1), first.counts)
            return Packed.spread(steps, first.rows, rows, is_feature_list=True)
    column = np.full(rows, ABSENT)
    for part in parts:
        column[part.rows] = (
            part.arrays() if isinstance(part, Features) else feature_lists(part.steps.arrays(), part.counts)
        )
    return column
