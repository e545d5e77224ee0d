"""The stage that moves masks and boxes as the steps of a `transform` are about to move their image.

It runs just before those steps and with their keys, and reads only the image's size.
"""

from __future__ import annotations

import copy
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import ABSENT, Array, Column, Ragged, has_absent, object_column
from feedline._columns.schema import Field, Schema, require_columns, select_fields, type_string
from feedline._columns.step import BatchStep, Step, TargetStep
from feedline._columns.text import Stored, Text, plain
from feedline.errors import PlanError
from feedline.image._box_formats import OBJECT_DETECTION_GROUP
from feedline.image._boxes import BoxColumns, kept_labels, move_boxes, with_empty_lists
from feedline.image._decode import Decode
from feedline.image._fusion import ImageStep, PerImage, Size
from feedline.image._lazy_images import image_sizes
from feedline.image._masks import MaskColumn, MaskMover
from feedline.image._moves import Move


class Targets(TargetStep):
    """Its arguments are those of `Dataset.transform`."""

    _decoded_by: Decode | None = None
    """A step of an earlier `transform` that has yet to run. The targets belong to its results."""

    def __init__(
        self,
        column: str,
        steps: Sequence[object],
        masks: tuple[str, ...],
        mask_fill: float | Mapping[str, float],
        boxes: str | Sequence[str] | None,
        box_format: str,
        box_labels: tuple[str, ...],
    ) -> None:
        self._column, self._steps = column, [_checked(step, number) for number, step in enumerate(steps)]
        self.boxes = BoxColumns.of(boxes, box_format)
        self._fills, self._per_box = _fills(masks, mask_fill), box_labels
        if self._per_box and not self.boxes:
            raise ValueError("box_labels are dropped with their boxes, so name those too, as in boxes='boxes'")
        self.box_labels = tuple(name for name in self._per_box if name not in self._fills)
        per_box = [name for name in self._fills if name in self._per_box or name.startswith(OBJECT_DETECTION_GROUP)]
        self._masks = [
            MaskColumn(name, fill, bool(self.boxes) and name in per_box) for name, fill in self._fills.items()
        ]
        self.reads = (column, *self._fills, *(self.boxes.names if self.boxes else ()), *self.box_labels)
        if twice := [name for name in self.reads if self.reads.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is named twice among the image, masks, boxes and box_labels")
        self.random = any(step._random for step in self._steps)
        self._moves_any = any(step._moves_pixels for step in self._steps)
        self._group = self.boxes.group(column) if self.boxes and self._moves_any else None

    def shortens(self, column: str) -> bool:
        named = (*self.boxes.names, *self.box_labels) if self.boxes and self._moves_any else ()
        return column in named or self._follows_unnamed(column)

    def _follows_unnamed(self, column: str) -> bool:
        """Left alone, `objects/label` would describe other boxes than those in `objects/bbox`."""
        return self._group is not None and column.startswith(self._group) and column not in self.reads

    def check_after(self, earlier: Iterable[Step]) -> None:
        if any(isinstance(step, ImageStep) and step._puts_channels_first for step in earlier):
            raise ValueError("masks and boxes go with an image whose channels are last; name them before ChannelsFirst")

    def before(self, column: str, step: Step) -> TargetStep | None:
        if column != self._column or type(step) is not Decode or isinstance(self._steps[0], Decode) or self._decoded_by:
            return None
        early = copy.copy(self)
        early._decoded_by = step
        return early

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> Mapping[str, Stored]:
        columns = dict(block.stored)
        require_columns(columns, (self._column,))
        sizes, moves = self._moves(columns[self._column], keys.reshape(len(self._steps), -1))
        kept = None
        if self.boxes:
            boxes, kept = move_boxes(self.boxes.read(columns, sizes), moves)
            changed: dict[str, Stored] = {**self.boxes.written(boxes, moves[-1].sizes if moves else sizes)}
            for name in self.box_labels:
                if name in columns:
                    changed[name] = kept_labels(name, with_empty_lists(name, columns[name]), kept)
                elif len(kept.values):
                    require_columns(columns, (name,))
                elif name.startswith(OBJECT_DETECTION_GROUP):
                    changed[name] = with_empty_lists(name, np.full(len(kept), ABSENT))
            for name in filter(self._follows_unnamed, columns):
                changed[name] = kept_labels(name, columns[name], kept, named=False)
            columns |= changed if self._moves_any else {}
        if self._masks:
            mover = MaskMover(sizes, moves, kept)
            in_lists = not self._decoded_by and _in_lists(columns[self._column])
            for mask in self._masks:
                columns[mask.name] = mover.moved(mask, _masks_in(columns, mask, kept), in_lists)
        return columns

    def _moves(self, images: Stored, keys: Array) -> tuple[Array, list[Move]]:
        """The size of each image before the steps, and what they do to it."""
        first = self._decoded_by or self._steps[0]
        given, moves = first._stored_sizes(images) if isinstance(first, Decode) else (image_sizes(plain(images)), [])
        if self._decoded_by and moves:
            given, moves = moves[-1].sizes, []
        for step, own in zip(self._steps, keys):
            if step._moves_pixels and not isinstance(step, Decode):
                moves += step._moves(moves[-1].sizes if moves else given, np.ascontiguousarray(own))
        return given, moves

    def schema(self, schema: Schema) -> Schema | None:
        given, fields = select_fields(schema, self.reads), dict(schema)
        if self.boxes and self._moves_any:
            names = self.boxes.names
            fields |= dict.fromkeys(names, Field("float32[?,4]" if len(names) == 1 else "float32[?]"))
            for name in (*self.box_labels, *filter(self._follows_unnamed, schema)):
                if schema[name].shape:
                    fields[name] = Field(type_string(schema[name].type, (None, *schema[name].shape[1:])))
        for mask in self._masks:
            if (field := self._mask_field(mask, given[mask.name], given[self._column])) is None:
                return None
            fields[mask.name] = field
        return fields

    def _mask_field(self, mask: MaskColumn, given: Field, image: Field) -> Field | None:
        """None for encoded masks, whose type only the file tells, and where only the rows tell a stack."""
        shape, image_size = list(given.shape), image.shape[:2] if len(image.shape) > 1 else (None, None)
        axes = [
            axis
            for axis in {2: (0,), 3: (0, 1), 4: (1,)}.get(len(shape), ())
            if all(None in pair or pair[0] == pair[1] for pair in zip(shape[axis:], image_size))
        ]
        if given.dtype.hasobject or len(axes) != 1:
            return None
        (axis,) = axes
        size: Size = shape[axis], shape[axis + 1]
        for step in self._steps:
            size = step._size_after(size) if isinstance(step, ImageStep) else size
        shape[axis : axis + 2] = size
        if self.boxes and self._moves_any and len(shape) > 2 and (axis or mask.per_box):
            shape[0 if axis else 2] = None
        return Field(type_string(given.type, tuple(shape)))

    def __repr__(self) -> str:
        boxes = self.boxes
        arguments = {
            "masks": list(self._fills),
            "mask_fill": {name: fill for name, fill in self._fills.items() if fill},
            "boxes": boxes and list(boxes.names),
            "box_format": boxes and boxes.format.name,
            "box_labels": list(self._per_box),
        }
        return ", ".join([repr(self._column), *(f"{name}={value!r}" for name, value in arguments.items() if value)])


def _checked(step: object, number: int) -> PerImage:
    if isinstance(step, BatchStep):
        raise PlanError(f"{type(step).__name__} mixes the images of a batch, which masks and boxes cannot follow")
    if not isinstance(step, PerImage) or step._moves_pixels is None:
        raise PlanError(
            f"{getattr(step, '__name__', type(step).__name__)} does not say how it moves pixels, so masks and boxes "
            "cannot follow it",
            "If it only changes the values of pixels, give it a transform of its own, without masks or boxes",
            "If it moves pixels, do that to the image and its targets together, in a map or a random_map",
        )
    if number and isinstance(step, Decode) and step._moves_pixels:
        raise PlanError("with masks or boxes, a Decode that has orient or min_side must be the transform's first step")
    return step


def _fills(masks: tuple[str, ...], given: Any) -> dict[str, float]:
    fills = dict(given) if isinstance(given, Mapping) else dict.fromkeys(masks, given)
    if not all(isinstance(fill, numbers.Real | np.bool_) for fill in fills.values()):
        raise TypeError(f"mask_fill must be a number, or a dict from a mask's column to a number; got {given!r:.60}")
    if set(fills) - set(masks) or (given and not masks):
        raise ValueError(f"mask_fill is for the columns in masks, which are {list(masks)}; got {given!r:.60}")
    return {name: np.asarray(fills.get(name, 0)).item() for name in masks}


def _in_lists(images: Stored) -> bool:
    """Whether each encoded image is in a list of one, as all values of a TFRecord without a schema are."""
    if isinstance(images, Text):
        return isinstance(images.spans, Ragged) or images.spans.ndim > 2
    first = next(iter(images))
    return isinstance(first, np.ndarray) and first.dtype.hasobject


def _masks_in(columns: Mapping[str, Stored], mask: MaskColumn, kept: Ragged | None) -> Column:
    """A row with no boxes need not have their masks."""
    if not mask.per_box or kept is None:
        require_columns(columns, (mask.name,))
        return plain(columns[mask.name])
    column = plain(columns[mask.name]) if mask.name in columns else np.full(len(kept), ABSENT)
    return object_column([] if value is ABSENT else value for value in column) if has_absent(column) else column
