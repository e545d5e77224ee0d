"""Finding the image, the label and the boxes in rows of any origin."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.block import Row
from feedline._columns.column import Array
from feedline._protocols.adapter import CLASS_NAME
from feedline.errors import FeedlineError, Hint, SchemaError
from feedline.image import _codec
from feedline.image._box_formats import LARGEST_FRACTION, OBJECT_DETECTION, OBJECT_DETECTION_COLUMNS, BoxFormat
from feedline.image._boxes import BoxColumns

# These match names in which `_plain` has made every separator "_", as MindRecord's rules for names do.
_IMAGE_NAME = r"(.*_)?(image|img|photo|picture|pixel)s?(_(encoded|raw|data|bytes))?"
_LABEL_NAMES = ("labels?", "image_class_label", "fine_label", "class|cls|category|target|y", r"(?!.*object_).*_label")
_CLASS_NAMES = (CLASS_NAME, "image_class_text", "label_(name|text)")
_BOX_TEXTS = "image_object_class_text", "image_object_class_label", "image_object_bbox_label", "objects_label"
_TFDS_BOXES = BoxColumns(("objects/bbox",), BoxFormat.named("tfds"))
_OBJECT_DETECTION_BOXES = BoxColumns(OBJECT_DETECTION_COLUMNS, BoxFormat.named(OBJECT_DETECTION))
_CHANNELS, _LEAST_SIDE = (1, 3, 4), 8
_GIVE_SHAPE = Hint("give their shape", "image_shape")


class Box(NamedTuple):
    corners: tuple[float, ...]
    """Left, top, right and bottom."""
    normalized: bool
    """Whether they are fractions of the image's sides, rather than pixels."""
    text: str


class ImageColumns(NamedTuple):
    """Where rows keep their images."""

    image: str
    label: str | None = None
    """None to find it in each row."""
    classes: Sequence[str] = ()
    shape: tuple[int, ...] | None = None
    """That of images which are stored flat. None to work it out."""
    boxes: BoxColumns | None = None
    """None to look for them under their usual names."""
    box_label: str | None = None

    def pixels(self, row: Row) -> Array:
        """Height x width x (1, 3 or 4) uint8. A FeedlineError says why there are none."""
        if self.image not in row:
            raise SchemaError(f"this row has no {self.image!r}")
        value = _single(row[self.image])
        if isinstance(value, bytes):
            shape = self.shape or _stated_shape(row, len(value))
            if not shape or math.prod(shape) != len(value) or _is_encoded(value):
                return _codec.decode(value, mode=None)
            value = np.frombuffer(value, np.uint8).reshape(shape)
        if not _is_numbers(value):
            raise SchemaError(f"an image must be bytes or an array of numbers; got {value!r:.40}")
        if value.ndim == 1:
            shape = self.shape or _stated_shape(row, value.size) or _square_shape(value.size)
            if not shape or math.prod(shape) != value.size:
                raise SchemaError(f"the shape of these {value.size} values is unknown", _GIVE_SHAPE)
            value = value.reshape(shape)
        return _as_bytes(_channels_last(value))

    def caption(self, row: Row) -> str:
        label = _single(row.get(self.label) if self.label else _find(row, *_LABEL_NAMES))
        name = None if self.label else _find(row, *_CLASS_NAMES)
        if name is None and isinstance(label, int | np.integer) and 0 <= int(label) < len(self.classes):
            name = self.classes[int(label)]
        return " ".join(", ".join(map(_text, _values(part)[:16])) for part in (label, name) if part is not None)

    def boxes_of(self, row: Row) -> list[Box]:
        for names, format in [self.boxes] if self.boxes else [_OBJECT_DETECTION_BOXES, _TFDS_BOXES]:
            parts = [np.ravel(row.get(name, _find(row, _plain(name)))) for name in names]
            if all(map(_is_numbers, parts)) and len(set(map(len, parts))) == 1 and sum(map(len, parts)) % 4 == 0:
                corners = format.to_corners(np.stack(parts, axis=1).reshape(-1, 4).astype(np.float64))
                break
        else:
            return []
        finite: Any = np.isfinite(corners).all(axis=1)
        normalized = format.normalized and not (corners[finite] > LARGEST_FRACTION).any()
        labels = [row.get(self.box_label)] if self.box_label else [_find(row, name) for name in _BOX_TEXTS]
        texts = [*map(_text, next(filter(None, map(_values, labels)), [])), *[""] * len(corners)]
        return [Box(tuple(box), normalized, text) for box, text, ok in zip(corners.tolist(), texts, finite) if ok]


def image_column(rows: Sequence[Row]) -> str | None:
    """The column that is most plainly images, by its content and then by its name."""
    scores = {(_likeness(name, row), -number): name for row in rows for number, name in enumerate(row)}
    return scores[best] if scores and (best := max(scores))[0] else None


def _likeness(name: str, row: Row) -> int:
    value, named = _single(row[name]), bool(re.fullmatch(_IMAGE_NAME, _plain(name)))
    if isinstance(value, bytes):
        return 2 + named if _is_encoded(value) else int(named and not _is_text(value))
    if not _is_numbers(value):
        return 0
    if value.ndim == 1:
        return int(named and bool(_stated_shape(row, value.size) or _square_shape(value.size)))
    try:
        sides = _channels_last(value).shape[:2]
    except SchemaError:
        return 0
    # A matrix of floats is more often an embedding or a table.
    return 3 if named else int(min(sides) >= _LEAST_SIDE and (value.ndim == 3 or value.dtype == np.uint8))


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())


def _find(row: Row, *patterns: str) -> Any:
    return next((row[name] for pattern in patterns for name in row if re.fullmatch(pattern, _plain(name))), None)


def _single(value: Any) -> Any:
    """An Example holds a lone value in a list."""
    return value[0] if isinstance(value, np.ndarray) and value.shape == (1,) else value


def _values(value: Any) -> list[Any]:
    return [] if value is None else list(value.flat) if isinstance(value, np.ndarray) else [value]


def _text(value: Any) -> str:
    return value[:200].decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)[:200]


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 0


def _is_text(data: bytes) -> bool:
    """As a file's name is."""
    return bool(data) and not re.search(rb"[\0-\x08\xff]", data[:256])


def _is_encoded(data: bytes) -> bool:
    try:
        _codec.probe(data)
    except FeedlineError:
        return False
    return True


def _stated_shape(row: Row, size: int) -> tuple[int, ...] | None:
    height, width = (_single(_find(row, f"(image_)?{side}")) for side in ("height", "width"))
    if not all(isinstance(side, int | np.integer) and side > 0 for side in (height, width)):
        return None
    return _first_of_size(((int(height), int(width), channels) for channels in _CHANNELS), size)


def _square_shape(size: int) -> tuple[int, ...] | None:
    return _first_of_size(((math.isqrt(size // channels),) * 2 + (channels,) for channels in (1, 3)), size)


def _first_of_size(shapes: Iterable[tuple[int, ...]], size: int) -> tuple[int, ...] | None:
    return next((shape for shape in shapes if math.prod(shape) == size), None)


def _channels_last(values: Array) -> Array:
    if values.ndim == 2:
        return values[..., np.newaxis]
    if values.ndim == 3 and values.shape[2] in _CHANNELS:
        return values
    if values.ndim == 3 and values.shape[0] in _CHANNELS:
        return values.transpose(1, 2, 0)
    raise SchemaError(f"an array of shape {values.shape} is not an image")


def _as_bytes(values: Array) -> Array:
    """Values are taken to run from 0 to 1, or to 255. Any others, such as normalised ones, are stretched to fit."""
    if values.dtype == np.uint8:
        return values
    numbers = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    low, high = numbers.min(), numbers.max()
    if low >= 0 and high <= 255:
        low, high = 0, 1 if high <= 1 and values.dtype.kind in "bf" else 255
    return np.asarray(np.rint((numbers - low) / ((high - low) or 1) * 255), np.uint8)
