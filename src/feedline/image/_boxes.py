"""Reading a block's boxes, moving them, and dropping those that leave the picture together with their labels."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import ABSENT, Array, Ragged, as_ragged, has_absent, object_column, offsets_of
from feedline._columns.schema import column_names, no_such_column
from feedline._columns.text import Stored, Text, plain
from feedline.errors import SchemaError
from feedline.image._box_formats import (
    CORNERS,
    OBJECT_DETECTION,
    OBJECT_DETECTION_COLUMNS,
    OBJECT_DETECTION_GROUP,
    OBJECT_DETECTION_PREFIX,
    BoxFormat,
)
from feedline.image._moves import Aligned, Move, Warp

# In pixels. Rounding to float32 can leave this much of a box that only touches the edge.
_THINNEST = 1e-3
# How the Object Detection API's keys end, for those that do not hold integers.
_TEXTS, _FLOATS = ("text", "synset", "view", "mask"), ("area", "weight", "score", "confidence")


class BoxColumns(NamedTuple):
    """Where rows keep their boxes: in one column of N x 4, or in four columns of N."""

    names: tuple[str, ...]
    format: BoxFormat

    @classmethod
    def of(cls, boxes: str | Sequence[str] | None, box_format: str) -> BoxColumns | None:
        """From the arguments of `transform`."""
        format = BoxFormat.named(box_format)
        if box_format == OBJECT_DETECTION and isinstance(boxes, str | None):
            prefix = OBJECT_DETECTION_PREFIX if boxes is None else boxes
            separator = "" if prefix[-1:] in "/_" else "_" if "_" in prefix and "/" not in prefix else "/"
            boxes = [prefix + separator + corner for corner in CORNERS]
        if boxes is None:
            if box_format != "xyxy":
                raise ValueError("box_format describes boxes, so name their column too, as in boxes='boxes'")
            return None
        if len(names := column_names(boxes)) not in (1, 4):
            raise ValueError(f"boxes must name one column of N x 4 numbers, or four columns of N; got {boxes!r:.80}")
        corners = tuple(re.sub("[^a-z]", "", name.lower())[-4:] for name in names)
        if set(corners) == set(CORNERS) and corners != format.parts:
            raise ValueError(
                f"box_format={box_format!r} takes its columns in the order {', '.join(format.parts)}; got {names}"
            )
        return cls(names, format)

    @property
    def title(self) -> str:
        return ", ".join(map(repr, self.names))

    def group(self, image: str) -> str | None:
        """How the names of the other columns about these objects start, in the layouts where a name tells that."""
        if self.names[0].startswith(OBJECT_DETECTION_GROUP):
            return OBJECT_DETECTION_GROUP
        group = self.names[0].rpartition("/")[0] + "/"
        is_sequence = group == "objects/" or (self.format.name == "tfds" and group != "/")
        return group if is_sequence and not f"{image}/".startswith(group) else None

    def read(self, columns: Mapping[str, Stored], sizes: Array) -> Ragged:
        """Each row's boxes, as left, top, right and bottom in pixels."""
        width = 4 // len(self.names)
        parts = [self._numbers(columns, name, width, len(sizes)) for name in self.names]
        for name, part in zip(self.names[1:], parts[1:]):
            _require_one_each(name, part.lengths, parts[0].lengths)
        given = Ragged.from_lengths(np.hstack([part.flat for part in parts], dtype=np.float64), parts[0].lengths)
        sides = _sides(sizes, given.lengths)
        self.format.check(self.title, given, sides)
        corners = self.format.to_corners(given.values)
        return Ragged(corners * np.tile(sides, 2) if self.format.normalized else corners, given.offsets)

    def written(self, boxes: Ragged, sizes: Array) -> dict[str, Ragged]:
        """The columns for boxes such as `read` gives, on images of these sizes."""
        corners = boxes.flat / np.tile(_sides(sizes, boxes.lengths), 2) if self.format.normalized else boxes.flat
        values = self.format.from_corners(corners)
        parts = [values] if len(self.names) == 1 else values.T
        return {name: Ragged(part.astype(np.float32, "C"), boxes.offsets) for name, part in zip(self.names, parts)}

    def _may_be_absent(self, columns: Collection[str]) -> bool:
        """The Object Detection API's records may leave out empty lists. Any other missing name may be a slip."""
        others = (name for name in columns if name not in self.names)
        standard = self.names == OBJECT_DETECTION_COLUMNS
        return standard and not any(name.endswith((CORNERS[0], "bbox", "boxes")) for name in others)

    def _numbers(self, columns: Mapping[str, Stored], name: str, width: int, count: int) -> Ragged:
        column = plain(columns[name]) if name in columns else np.full(count, ABSENT)
        if (rows := as_ragged(column)) is not None and rows.values.dtype.kind in "iuf":
            flat, lengths = rows.flat, rows.lengths
            if flat.shape[1:] == (width,):
                return Ragged.from_lengths(flat, lengths)
            if flat.ndim == 1 and not (lengths % width).any():
                return Ragged.from_lengths(flat.reshape(-1, width), lengths // width)
        if any(value is ABSENT for value in column) and not self._may_be_absent(columns):
            raise SchemaError(
                no_such_column(name, [each for each in columns if each != name]),
                "If rows with no boxes lack the column, give the reader a schema in which its default is []",
            )
        return Ragged.from_rows([_row_numbers(name, value, width) for value in column])


def _row_numbers(name: str, value: Any, width: int) -> Array:
    if value is ABSENT or value is None:
        return np.empty((0, width))
    try:
        numbers = np.asarray(value)
    except ValueError:  # Lists of several lengths.
        numbers = object_column(value)
    if not numbers.size:
        return np.empty((0, width))
    fits = numbers.shape[1:] == (width,) or (numbers.ndim < 2 and numbers.size % width == 0)
    if not fits or numbers.dtype.kind not in "iuf":
        raise SchemaError(
            f"the boxes in {name!r} must be {'N x 4' if width == 4 else 'N'} numbers; got {numbers.dtype} of the shape "
            f"{numbers.shape}",
            "Keep labels and scores in columns of their own, and name those in box_labels",
        )
    return numbers.reshape(-1, width)


def _sides(sizes: Array, counts: Array) -> Array:
    """The width and the height of each box's image."""
    return np.repeat(sizes[:, ::-1], counts, axis=0)


def move_boxes(boxes: Ragged, moves: Sequence[Move]) -> tuple[Ragged, Ragged]:
    """The boxes that stay in the picture, and for each of the given ones whether it does."""
    corners, rows = boxes.flat, np.repeat(np.arange(len(boxes)), boxes.lengths)
    stays = np.ones(len(corners), bool)
    for move in moves:
        low, high = _aligned(corners, move, rows) if isinstance(move, Aligned) else _warped(corners, move, rows)
        # Clipping only at the end would let padding bring back what a crop has cut off.
        corners = np.hstack([low, high]).clip(0, move.sizes[rows][:, [1, 0, 1, 0]])
        stays &= (corners[:, 2:] - corners[:, :2] > _THINNEST).all(axis=1)
    kept = Ragged(stays, boxes.offsets)
    return _kept(Ragged(corners, boxes.offsets), kept), kept


def _aligned(corners: Array, move: Aligned, rows: Array) -> tuple[Array, Array]:
    scale, offset = move.scale[rows, ::-1], move.offset[rows, ::-1]
    one, other = (corners[:, :2] - offset) / scale, (corners[:, 2:] - offset) / scale
    return np.minimum(one, other), np.maximum(one, other)


def _warped(corners: Array, move: Warp, rows: Array) -> tuple[Array, Array]:
    """The hull of the four moved corners."""
    xx, xy, x0, yx, yy, y0 = move.back[rows].T
    xs, ys = corners.T[[0, 0, 2, 2]] - 0.5 - x0, corners.T[[1, 3, 1, 3]] - 0.5 - y0
    moved = np.stack([yy * xs - xy * ys, xx * ys - yx * xs]) / (xx * yy - xy * yx) + 0.5
    return moved.min(axis=1).T, moved.max(axis=1).T


def _kept(rows: Ragged, kept: Ragged) -> Ragged:
    return Ragged(rows.flat[kept.values], offsets_of(kept.values)[kept.offsets])


def _require_one_each(name: str, lengths: Array, counts: Array) -> None:
    if (wrong := lengths != counts).any():
        row = wrong.argmax()
        raise SchemaError(
            f"{name!r} must have an entry for each box, but it has {lengths[row]} for {counts[row]} boxes",
            "box_labels is only for columns with one entry for each box",
        )


def kept_labels(name: str, column: Stored, kept: Ragged, *, named: bool = True) -> Stored:
    """A column with an entry for each box, less the entries of the boxes that were dropped.

    If the caller has not `named` it, a row with another number of entries is about something else, and stays whole.
    """
    if isinstance(column, Text) and (isinstance(column.spans, Ragged) or column.spans.ndim > 2):
        spans = kept_labels(name, column.spans, kept, named=named)
        return column.with_spans(plain(spans))
    rows = as_ragged(values := plain(column))
    if rows is not None:
        lengths = rows.lengths
    elif named or any(map(_is_list, values)):
        lengths = np.array([_entries(name, value) if named or _is_list(value) else 0 for value in values])
    else:
        return column
    if named:
        _require_one_each(name, lengths, kept.lengths)
    elif not (fits := lengths == kept.lengths).all():
        stays = np.ones(lengths.sum(), bool)
        stays[np.repeat(fits, lengths)] = kept.values[np.repeat(fits, kept.lengths)]
        kept = Ragged.from_lengths(stays, lengths)
    return object_column(map(_kept_entries, values, kept)) if rows is None else _kept(rows, kept)


def with_empty_lists(name: str, column: Stored) -> Stored:
    """Writes out the empty lists that the Object Detection API's records may leave out, so that rows are alike."""
    if isinstance(column, Text) or not name.startswith(OBJECT_DETECTION_GROUP) or not has_absent(plain(column)):
        return column
    values = plain(column)
    dtype = object if name.endswith(_TEXTS) else np.float32 if name.endswith(_FLOATS) else np.int64
    empty = next((value[:0] for value in values if _is_list(value)), np.empty(0, dtype))
    return object_column(empty if value is ABSENT else value for value in values)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _entries(name: str, value: Any) -> int:
    if value is ABSENT or value is None:
        return 0
    if not _is_list(value):
        raise SchemaError(
            f"{name!r} must have an entry for each box, but it is a single {type(value).__name__}",
            "Leave a label of the whole image out of box_labels",
        )
    return len(value)


def _kept_entries(value: Any, stays: Array) -> Any:
    if stays.all():
        return value
    return value[stays] if isinstance(value, np.ndarray) else type(value)(itertools.compress(value, stays))
