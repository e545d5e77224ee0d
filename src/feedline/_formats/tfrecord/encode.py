"""Blocks to record payloads."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline._arguments import choice
from feedline._columns.block import Block
from feedline._columns.builder import as_value
from feedline._columns.cast import PrecisionLoss, cast_exactly, cast_for_writing
from feedline._columns.column import ABSENT, Array, FeatureList, Ragged, is_object_column, object_column
from feedline._columns.text import Stored, Text
from feedline._core import example
from feedline._formats.tfrecord.decode import PAYLOADS
from feedline._formats.tfrecord.raw_features import BYTES, FLOAT, INT64, KIND_NAMES, LIST_PREFIX, NO_KIND
from feedline._protocols.row_writer import ColumnTypes, PlainRow, plain_numbers
from feedline.errors import FeedlineWarning, Hint, InvalidValueError, SchemaError

_FLOAT32, _INT64 = np.dtype(np.float32), np.dtype(np.int64)
_STORED_AS = dict.fromkeys([int, "b", "i", "u"], _INT64) | dict.fromkeys([float, "f"], _FLOAT32)
_KINDS = {None: BYTES, _FLOAT32: FLOAT, _INT64: INT64}
_KEEP_OR_ROUND = Hint('Convert it to float32 first, or write its .tobytes() and read that as "float64"', "float32")


_Texts: TypeAlias = list[bytes] | tuple[Array, Array]
"""Objects, or the data and spans of a Text."""


class _Output(NamedTuple):
    """One key, as the native encoder takes it. An int stands for the same number in every place."""

    key: bytes
    is_list: bool
    counts: Array | int
    """For each row, its features (1, or the steps), or -1 if it lacks the key."""
    kinds: Array | int
    lengths: Array | int
    texts: _Texts | None
    floats: Array | None
    ints: Array | None

    def stated_kinds(self) -> set[int]:
        return ({self.kinds} if isinstance(self.kinds, int) else set(np.unique(self.kinds).tolist())) - {NO_KIND}


class Encoder:
    """Gives the same bytes for the same rows, however they are held. Several threads may call it at once.

    A key keeps one kind in all the rows that one encoder takes, since TensorFlow parses no file where it has two.
    """

    def __init__(self, payload: str = "auto") -> None:
        self._payload = choice("payload", payload, PAYLOADS)
        self._unwarned = threading.Lock()
        self._kinds: dict[tuple[bytes, bool], int] = {}
        self._settling = threading.Lock()
        self._settled: ColumnTypes = ()

    def plain(self, row: dict[str, Any]) -> PlainRow:
        """Raises ValueError or KeyError unless `encode` surely takes the row as an Example, without a warning."""
        if self._payload not in ("auto", "example"):
            raise ValueError("not an Example")
        types: list[tuple[str, np.dtype[Any] | None]] = []
        values = []
        for name, value in row.items():
            if type(name) is not str or not name.encode():
                raise ValueError("an unusual name")
            kind = type(value)
            if kind is bytes or kind is str:
                types.append((name, None))
                values.append(_as_bytes(value))
                continue
            is_numpy = isinstance(value, np.ndarray | np.generic)
            dtype = _STORED_AS[value.dtype.kind if is_numpy else type(value[0]) if kind is list and value else kind]
            if kind is list and len(set(map(type, value))) > 1:
                raise ValueError("a list of several types")
            data, _ = plain_numbers(value, dtype, self._unwarned.locked())
            if not data and value.dtype == np.float64:
                raise ValueError("a feature of no kind")
            types.append((name, dtype))
            values.append(data)
        if (found := tuple(types)) != self._settled:
            try:
                self._settle((name.encode(), False, _KINDS[dtype]) for name, dtype in found)
            except SchemaError as error:
                raise ValueError(error) from None
            self._settled = found
        return found, values

    def encode(self, block: Block) -> tuple[Array, Array]:
        """A buffer and offsets. Record i is `buffer[offsets[i]:offsets[i + 1]]`, with its framing left to fill in."""
        if self._payload == "raw":
            return example.encode_raw(_raw_payloads(block))
        outputs = [output for name, column in _keyed_columns(block) for output in self._outputs(name, column)]
        self._settle((each.key, each.is_list, kind) for each in outputs for kind in each.stated_kinds())
        outputs.sort(key=lambda output: output.key)
        return example.encode(len(block), list(outputs), self._payload == "sequence_example")

    def _settle(self, kinds: Iterable[tuple[bytes, bool, int]]) -> None:
        """Note the kind of each key and feature list, or raise and note none."""
        new: dict[tuple[bytes, bool], int] = {}
        with self._settling:
            for key, is_list, kind in kinds:
                if kind != (known := self._kinds.get((key, is_list)) or new.setdefault((key, is_list), kind)):
                    raise _two_kinds(key.decode(), kind, known)
            self._kinds |= new

    def _outputs(self, name: str, column: Stored) -> list[_Output]:
        try:
            if isinstance(column, np.ndarray) and is_object_column(column) and set(map(type, column)) - {bytes, str}:
                return self._irregular(name, column)
            return [self._regular(name, column)]
        except PrecisionLoss as error:
            problem = f"an Example holds floats as float32, and {error}"
            raise SchemaError(
                f"column {name!r} cannot be written: {problem}", _KEEP_OR_ROUND, "or make whole numbers int64"
            ) from None
        except ValueError as error:
            raise SchemaError.at(f"column {name!r} cannot be written", error) from None

    def _regular(self, name: str, stored: Stored) -> _Output:
        """A column whose rows all have one type and one number of axes."""
        counts: Array | int = 1
        lengths: Array | int
        column = stored.shaped(stored.flat[:, 0]) if isinstance(stored, Text) else stored
        values = column.flat if isinstance(column, Ragged) else column
        axes = values.ndim if isinstance(column, Ragged) else values.ndim - 1
        is_list = axes > 1 and self._payload == "sequence_example"
        if isinstance(column, Ragged):
            entry = math.prod(values.shape[1:])
            counts, lengths = (column.lengths, entry) if is_list else (1, column.lengths * entry)
        elif is_list:
            counts, lengths = values.shape[1], math.prod(values.shape[2:])
        else:
            lengths = math.prod(values.shape[1:])
        if isinstance(stored, Text):
            return _Output(name.encode(), is_list, counts, BYTES, lengths, (stored.data, stored.flat), None, None)
        kind = _kind_of(values)
        kinds: Array | int = kind
        if values.dtype == np.float64:
            kinds = (lengths > 0) * FLOAT
        return _Output(name.encode(), is_list, counts, kinds, lengths, *self._stored(name, {kind: [values]}))

    def _irregular(self, name: str, column: Array) -> list[_Output]:
        """An object column, in which some rows may have a feature and others a feature list."""
        counts = np.full((2, len(column)), -1)
        features: tuple[list[Array], list[Array]] = [], []
        for row, given in enumerate(column):
            if given is ABSENT:
                continue
            value = given if type(given) is np.ndarray else as_value(given)
            is_list = isinstance(value, FeatureList)
            if is_list and self._payload == "example":
                raise InvalidValueError(
                    "an Example cannot hold a feature list",
                    Hint('Pass payload="auto" or "sequence_example"', "feature_lists"),
                )
            if self._payload == "sequence_example" and isinstance(value, np.ndarray) and value.ndim > 1:
                is_list = True
            steps = list(map(_as_array, value if is_list else [value]))
            counts[int(is_list), row] = len(steps)
            features[is_list].extend(steps)
        present = [is_list for is_list in (False, True) if counts[int(is_list)].max() >= 0]
        return [self._of_features(name, is_list, counts[int(is_list)], features[is_list]) for is_list in present]

    def _of_features(self, name: str, is_list: bool, counts: Array, features: list[Array]) -> _Output:
        by_kind: dict[int, list[Array]] = {}
        kinds = np.empty(len(features), np.int64)
        for place, feature in enumerate(features):
            kinds[place] = kind = NO_KIND if not feature.size and feature.dtype == np.float64 else _kind_of(feature)
            by_kind.setdefault(kind, []).append(feature)
        lengths = np.array([feature.size for feature in features], np.int64)
        return _Output(name.encode(), is_list, counts, kinds, lengths, *self._stored(name, by_kind))

    def _stored(
        self, name: str, by_kind: dict[int, list[Array]]
    ) -> tuple[list[bytes] | None, Array | None, Array | None]:
        """The values of each kind, end to end, in the type that a feature holds."""
        texts = floats = ints = None
        if BYTES in by_kind:
            texts = list(chain.from_iterable(array.ravel().tolist() for array in by_kind[BYTES]))
            if (kinds := set(map(type, texts))) != {bytes}:
                texts = list(map(str.encode if kinds == {str} else _as_bytes, texts))
        if FLOAT in by_kind:
            floats = self._as_float32(name, _joined(by_kind[FLOAT]))
        if INT64 in by_kind:
            ints = _joined([_as_int64(array) for array in by_kind[INT64]])
        return texts, floats, ints

    def _as_float32(self, name: str, values: Array) -> Array:
        if values.itemsize <= 4:
            return values.astype(_FLOAT32, copy=False)
        rounded = cast_for_writing(values, _FLOAT32)
        if not self._unwarned.locked():
            changed = np.flatnonzero((rounded != values) & (values == values))
            if len(changed) and self._unwarned.acquire(blocking=False):
                cause = f"column {name!r} loses precision, since an Example holds floats as float32"
                change = f"{values[changed[0]]} becomes {float(rounded[changed[0]])}"
                warnings.warn(FeedlineWarning(f"{cause}: {change}", _KEEP_OR_ROUND), stacklevel=2)
        return rounded


def _keyed_columns(block: Block) -> Iterator[tuple[str, Stored]]:
    """The columns by key. A feature list that was renamed to make way for a context feature gets its key back."""
    for name, column in sorted(block.stored.items()):
        key = name.removeprefix(LIST_PREFIX)
        if key != name and key in block.stored and is_object_column(column):
            pairs = zip(column, block.stored[key])
            renamed = [isinstance(own, FeatureList) and _is_plain(other) for own, other in pairs]
            yield key, object_column(value if moves else ABSENT for value, moves in zip(column, renamed))
            column = object_column(ABSENT if moves else value for value, moves in zip(column, renamed))
        yield name, column


def _two_kinds(name: str, kind: int, other: int) -> SchemaError:
    shared = "bytes" if BYTES in (kind, other) else "float32"
    return SchemaError(
        f"column {name!r} cannot be written: it has {KIND_NAMES[kind]} values here and {KIND_NAMES[other]} values "
        "elsewhere, and a feature must keep one kind",
        f"Make them all {shared}, with the reader's schema or with map",
    )


def _is_plain(value: Any) -> bool:
    return value is not ABSENT and not isinstance(value, FeatureList) and getattr(value, "ndim", 0) < 2


def _kind_of(values: Array) -> int:
    if values.dtype.kind in "biu":
        return INT64
    if values.dtype.kind == "f":
        return FLOAT
    if values.dtype.kind in "OSUT":
        return BYTES
    raise InvalidValueError(
        f"a feature holds ints, floats, bytes or str, and not {values.dtype}", "Convert it to one of those"
    )


def _as_array(value: Any) -> Array:
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else object_column([value])


def _as_int64(values: Array) -> Array:
    is_unsigned_64 = values.dtype.kind == "u" and values.itemsize == 8
    return cast_exactly(values, _INT64) if is_unsigned_64 else values.astype(_INT64, copy=False)


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, int) and not -(2**63) <= item < 2**63:
        raise ValueError(f"the value {item} does not fit int64")
    raise InvalidValueError(
        f"found {item!r:.60}, where a feature holds ints, floats, bytes or str, or an array of one of those",
        "Convert the value, or leave the key out of the row",
    )


def _joined(arrays: list[Array]) -> Array:
    joined = arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)
    return joined if joined.flags.aligned else joined.copy()


def _raw_payloads(block: Block) -> _Texts:
    text = next(iter(block.stored.values())) if len(block.stored) == 1 else None
    if isinstance(text, Text) and not text.is_str and isinstance(text.spans, np.ndarray) and text.spans.ndim == 2:
        return text.data, text.spans
    payloads = []
    for row in block.rows():
        values = list(row.values())
        if len(values) != 1 or not isinstance(values[0], bytes):
            found = ", ".join(f"{name!r} ({type(value).__name__})" for name, value in row.items()) or "no column"
            raise SchemaError(
                f"raw records are one column of bytes; found {found}",
                Hint("Use select or map to make one", "choose_columns"),
            )
        payloads.append(values[0])
    return payloads
