"""Fitting stored features to a field of a schema."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._columns.cast import cast
from feedline._columns.column import (
    Array,
    Column,
    FeatureList,
    Ragged,
    concat_columns,
    copy_value,
    feature_lists,
    object_column,
)
from feedline._columns.schema import TEXT_TYPES, Field, Shape, give_default, type_string
from feedline._formats.tfrecord.raw_features import BYTES, KIND_NAMES, NO_KIND, FeatureLists, Features, RawFeatures
from feedline._io.magic import VARINT, varint_value
from feedline.errors import Hint, SchemaError

Piece = tuple[Array, Column]
"""Some row numbers, in rising order, and their values."""
# A TensorProto: its type, the size of its shape, the axes, and unless it is empty the tag and size of its values.
_TENSOR = (
    rb"(?s)\x08[\x01-\x21]\x12(?P<shape>.)(?P<axes>(?:(?P<empty>\x12\0)|\x12.\x08%b)*)"
    rb"(?:(?:[\x22\x2a\x32\x3a\x42\x4a\x52\x5a\x62\x6a]|[\x82\x8a]\x01)(?P<size>%b))?" % (VARINT, VARINT)
)
# What can follow: nothing, the feature's next tensor, or the tensor's next string.
_AFTER_TENSOR = (b"", b"\x08", b"\x42")
_SHORTEST = 6


def assemble(pieces: Sequence[Piece]) -> Column:
    """One column from pieces that between them have each row once."""
    if len(pieces) == 1:
        return pieces[0][1]
    order = np.argsort(np.concatenate([rows for rows, _ in pieces]), kind="stable")
    return concat_columns([values for _, values in pieces])[order]


class Fitter:
    """Makes one column. A row that does not fit is put in `problems`, and the result is then of no use."""

    def __init__(self, name: str, field: Field, stored: RawFeatures, problems: dict[int, SchemaError]) -> None:
        self._name, self._field, self._stored, self._problems = name, field, stored, problems

    def column(self, list_keys: Sequence[str]) -> Column | None:
        """Each row takes the context's feature, else one of those feature lists, else the default."""
        name, field, stored = self._name, self._field, self._stored
        pieces: list[Piece | None] = []
        missing = np.ones(stored.length, bool)
        no_kind = np.zeros(stored.length, bool)
        if features := stored.features(name):
            no_kind[features.rows] = features.kinds == NO_KIND
            features = features.where(features.kinds != NO_KIND)
            if len(features.rows):
                missing[features.rows] = False
                values = self._fit(features, field.shape, "")
                pieces.append(None if values is None else (features.rows, values))
        for key in list_keys:
            if (lists := stored.lists(key)) and missing[lists.rows].any():
                lists = lists.where(missing[lists.rows])
                missing[lists.rows] = False
                pieces.append(self._fit_lists(lists))
        if None in field.shape and (empty := missing & no_kind).any():
            missing &= ~empty
            pieces.append(self._fill(np.flatnonzero(empty), np.empty([axis or 0 for axis in field.shape], field.dtype)))
        if missing.any() and field.default is None:
            self._refuse_missing(np.flatnonzero(missing), stored.has_feature_lists and not list_keys)
        elif missing.any():
            pieces.append(self._fill(np.flatnonzero(missing), field.default))
        return None if self._problems else assemble([piece for piece in pieces if piece])

    def _refuse(self, rows: Array, found: Callable[[int], str], *hints: Hint | str) -> None:
        """`found` takes an index into `rows`, and says what is there."""
        for index, row in enumerate(rows.tolist()):
            if row not in self._problems:
                cause = f"feature {self._name!r}: expected {self._field}, found {found(index)}"
                self._problems[row] = SchemaError(cause, *hints)

    def _refuse_missing(self, rows: Array, lists_unread: bool) -> None:
        default = "[]" if None in self._field.shape else "..."
        lists = Hint('For a feature list, pass payload="sequence_example"', "feature_lists") if lists_unread else ""
        self._refuse(rows, lambda _: "that it is missing", "Check the name", give_default(self._field, default), lists)

    def _fill(self, rows: Array, default: Any) -> Piece:
        field = self._field
        if None in field.shape[1:]:
            value = FeatureList(default) if field.shape.count(None) > 1 else default
            return rows, object_column(copy_value(value) for _ in rows)
        repeated = np.repeat(np.asarray(default, field.dtype)[None], len(rows), axis=0)
        if None not in field.shape:
            return rows, repeated
        flat = repeated.reshape(len(rows) * len(default), *default.shape[1:])
        return rows, Ragged(flat, np.arange(len(rows) + 1) * len(default))

    def _fit_lists(self, lists: FeatureLists) -> Piece | None:
        shape = self._field.shape
        if not shape or shape[0] is not None:
            counts = lists.counts
            wrong = np.flatnonzero(counts != (shape[0] if shape else -1))
            hint = "The first axis counts the steps; write ? if it varies"
            self._refuse(lists.rows[wrong], lambda i: f"a feature list of {counts[wrong[i]]} steps", hint)
        steps = self._fit(lists.steps, shape[1:], "a step with ")
        if steps is None:
            return None
        if isinstance(steps, Ragged) or None in shape[1:]:
            return lists.rows, feature_lists(steps, lists.counts)
        if shape[0] is None:
            return lists.rows, Ragged.from_lengths(steps, lists.counts)
        return lists.rows, steps.reshape(len(lists.rows), shape[0], *steps.shape[1:])

    def _fit(self, features: Features, shape: Shape, what: str) -> Column | None:
        """A value of that shape for each of the features."""
        pieces = []
        for kind in features.present_kinds() or [NO_KIND]:
            which, values = features.of_kind(kind)
            pieces.append((which, self._fit_kind(features.rows[which], kind, values, shape, what)))
        return None if self._problems else assemble([(which, got) for which, got in pieces if got is not None])

    def _fit_kind(self, rows: Array, kind: int, stored: Ragged, shape: Shape, what: str) -> Column | None:
        field, lengths = self._field, stored.lengths
        is_text = field.type in TEXT_TYPES
        is_content = kind == BYTES and not is_text

        def refuse(wrong: Array, hint: Hint | str) -> None:
            def found(index: int) -> str:
                length = lengths[wrong][index]
                noun = "raw byte" if is_content else f"{KIND_NAMES[kind]} value" if kind else "value"
                return f"{what}{length} {noun}{'' if length == 1 else 's'}"

            self._refuse(rows[wrong], found, hint)

        if is_text and kind != BYTES:
            refuse(np.flatnonzero(lengths), f"Ask for {type_string(KIND_NAMES[kind], field.shape)}")
        width = field.dtype.itemsize if is_content else 1
        unit = math.prod(axis for axis in shape if axis is not None) * width
        if is_content:
            hint = 'Ask for "bytes", and give each value to'
            refuse(serialized_tensors(stored), f"They are a serialized tensor. {hint} tf.io.parse_tensor")
            if width > 1:  # As single bytes, a whole file is a fair thing to ask for.
                refuse(_starting(stored, dict(enumerate(b"\x93NUMPY"))), f"They are a .npy file. {hint} np.load")
        if shape.count(None) > 1:
            refuse(np.arange(len(rows)), "One feature can fill only one ? axis")
        fits = lengths % unit == 0 if None in shape and unit else lengths == unit
        if is_content:
            refuse(np.flatnonzero(~fits), f'Ask for "bytes", or for a shape that fits at {width} bytes a value')
        else:
            refuse(np.flatnonzero(~fits), Hint("Correct the shape, with ? for an axis that varies", "correct_shape"))

        if not len(stored.values):
            values = np.empty(0, field.dtype)
        elif is_text:
            values = stored.values if field.type == "bytes" or kind != BYTES else self._decode_text(rows, stored)
        elif is_content:
            if not fits.all():
                return None
            # A bool is a byte that must be 0 or 1.
            content = stored.values if field.type == "bool" else stored.values.view(field.dtype)
            values = self._cast(rows, Ragged(content, stored.offsets // width))
        else:
            values = self._cast(rows, stored)
        return None if self._problems else _shaped(values, lengths // max(unit, 1), shape)

    def _refuse_values(self, rows: Array, stored: Ragged, wrong: Array, found: str, hint: str) -> None:
        """`wrong` is a mask of the values, and `found` a template for one."""
        indexs = np.flatnonzero(wrong)
        owners, first = np.unique(np.searchsorted(stored.offsets, indexs, "right") - 1, return_index=True)
        self._refuse(rows[owners], lambda i: found.format(stored.values[indexs[first[i]]]), hint)

    def _cast(self, rows: Array, stored: Ragged) -> Array:
        dtype = self._field.dtype
        if stored.values.dtype.kind == "i" and dtype.kind in "iu" and dtype != stored.values.dtype:
            # Narrow ids are common, and their extremes are much quicker to check than every value.
            limits = np.iinfo(dtype)
            if limits.min <= int(stored.values.min()) and int(stored.values.max()) <= limits.max:
                return stored.values.astype(dtype)
        values, changed = cast(stored.values, dtype)
        if changed is not None:
            found = f"the value {{!s}}, which {self._field.type} cannot hold"
            self._refuse_values(rows, stored, changed, found, f"Ask for {stored.values.dtype.name}")
        return values

    def _decode_text(self, rows: Array, stored: Ragged) -> Array:
        try:
            return object_column(map(bytes.decode, stored.values))
        except UnicodeDecodeError:
            wrong = np.array([value.decode(errors="ignore").encode() != value for value in stored.values])
            self._refuse_values(rows, stored, wrong, "{!r:.40}, which is not UTF-8", "Ask for bytes")
            return stored.values


def _shaped(values: Array, sizes: Array, shape: Shape) -> Column:
    """Cut values into rows. `sizes` gives the length of each row's ? axis."""
    known = [axis for axis in shape if axis is not None]
    if None not in shape:
        return values.reshape(len(sizes), *known)
    if shape[0] is None:
        return Ragged.from_lengths(values.reshape(int(sizes.sum()), *(axis or 0 for axis in shape[1:])), sizes)
    flat = Ragged.from_lengths(values, sizes * math.prod(known))
    return object_column(
        row.reshape([size if axis is None else axis for axis in shape]) for row, size in zip(flat, sizes)
    )


def serialized_tensors(features: Ragged) -> Array:
    """Which of the features, given as uint8, `tf.io.serialize_tensor` made. Their headers must not pass for numbers."""
    suspects = _starting(features, {0: 0x08, 2: 0x12})
    return np.array([row for row in suspects.tolist() if _is_tensor(features[row : row + 1].flat.data)], np.int64)


def _starting(features: Ragged, expected: dict[int, int]) -> Array:
    rows = np.flatnonzero(features.lengths >= _SHORTEST)
    for offset, byte in expected.items():
        if len(rows):
            rows = rows[features.values[features.offsets[rows] + offset] == byte]
    return rows


def _is_tensor(data: memoryview) -> bool:
    found = re.match(_TENSOR, data)
    if not found or found["shape"][0] != len(found["axes"]) or bool(found["size"]) == bool(found["empty"]):
        return False
    end = found.end() + varint_value(found["size"] or b"")
    return end <= len(data) and data[end : end + 1] in _AFTER_TENSOR
