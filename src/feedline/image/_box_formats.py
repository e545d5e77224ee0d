"""The layouts that boxes are stored in, and how to tell when numbers are in another one than was named."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from feedline._arguments import choice
from feedline._columns.column import Array, Ragged
from feedline.errors import SchemaError

OBJECT_DETECTION = "tf_object_detection"
OBJECT_DETECTION_GROUP = "image/object/"
"""The Object Detection API has an entry for each box under the keys that start like this."""
OBJECT_DETECTION_PREFIX = OBJECT_DETECTION_GROUP + "bbox"
CORNERS = "xmin", "ymin", "xmax", "ymax"
OBJECT_DETECTION_COLUMNS = tuple(f"{OBJECT_DETECTION_PREFIX}/{corner}" for corner in CORNERS)
LARGEST_FRACTION = 2
"""Fractions of an image's side often overshoot 1 a little. Anything larger than this is a number of pixels."""

_NORMALIZED = "normalized_"
_ORDERS = {
    "xyxy": CORNERS,
    "yxyx": ("ymin", "xmin", "ymax", "xmax"),
    "xywh": ("xmin", "ymin", "width", "height"),
    "cxcywh": ("xcenter", "ycenter", "width", "height"),
}
_ALIASES = {"coco": "xywh", "tfds": "normalized_yxyx", "yolo": "normalized_cxcywh", OBJECT_DETECTION: "normalized_xyxy"}
_NAMES = (*_ORDERS, *(_NORMALIZED + order for order in _ORDERS), *_ALIASES)
# One or two boxes may well reach beyond the image.
_TELLING_OVERSHOOTS = 3


class BoxFormat(NamedTuple):
    name: str
    order: str
    normalized: bool
    """Whether the numbers are fractions of the image's width and height, rather than pixels."""

    @classmethod
    def named(cls, name: str) -> BoxFormat:
        layout = _ALIASES.get(choice("box_format", name, _NAMES), name)
        return cls(name, layout.removeprefix(_NORMALIZED), layout.startswith(_NORMALIZED))

    @property
    def parts(self) -> tuple[str, ...]:
        """What each of the four numbers is."""
        return _ORDERS[self.order]

    def to_corners(self, boxes: Array) -> Array:
        """Lines of left, top, right and bottom, in the same units."""
        first, second = boxes[:, :2], boxes[:, 2:]
        if self.order == "xywh":
            return np.hstack([first, first + second])
        if self.order == "cxcywh":
            return np.hstack([first - second / 2, first + second / 2])
        return boxes[:, [1, 0, 3, 2]] if self.order == "yxyx" else boxes

    def from_corners(self, corners: Array) -> Array:
        low, high = corners[:, :2], corners[:, 2:]
        if self.order in ("xywh", "cxcywh"):
            return np.hstack([low if self.order == "xywh" else (low + high) / 2, high - low])
        return self.to_corners(corners)

    def check(self, column: str, boxes: Ragged, sides: Array) -> None:
        """Raise if a row's boxes cannot be in this format. `sides` has the width and height of each box's image."""
        values, rows = boxes.flat, np.repeat(np.arange(len(boxes)), boxes.lengths)

        def refuse(wrong: Any, problem: str, *hints: str) -> None:
            if wrong.any():
                box = ", ".join(f"{number:g}" for number in values[wrong.argmax()])
                raise SchemaError(f"the box [{box}] in {column} {problem}", *hints)

        def in_row(chosen: Any) -> Array:
            """For each box, how many of the chosen ones its row has."""
            return np.bincount(rows[chosen], minlength=len(boxes))[rows]

        refuse(~np.isfinite(values).all(axis=1), "is not four finite numbers", "Remove it, or mend it, in a map")
        units = "fractions of the image's sides" if self.normalized else "pixels"
        misfit = f"does not fit box_format={self.name!r}, which is {', '.join(self.parts)} in {units}"
        largest, corners = values.max(axis=1), self.to_corners(values)
        if self.normalized:
            hint = 'For pixels, pass box_format="xyxy", or "coco" for x, y, width, height'
            refuse(largest > LARGEST_FRACTION, f"{misfit}: its numbers are far above 1", hint)
        else:
            fractional = (values != np.rint(values)).any(axis=1) & (sides.min(axis=1) > LARGEST_FRACTION)
            # An earlier crop may have left just such a scrap of a box, in the corner.
            in_corner = (corners[:, :2] < 1e-3).all(axis=1)
            refuse(
                fractional & ~in_corner & (in_row(largest > 1.1) == 0),
                f"{misfit}: all the boxes of this row lie within about one pixel, so they look normalized",
                f'Pass box_format="tfds" for ymin, xmin, ymax, xmax, or "{_NORMALIZED}xyxy", or "yolo"',
            )
        has_sides = self.order.endswith("wh")
        sized = f"{_NORMALIZED}xywh" if self.normalized else "xywh"
        refuse(
            (corners[:, 2:] < corners[:, :2]).any(axis=1),
            f"{misfit}: its width or height is negative",
            *[f'If the numbers are x, y, width, height, as in COCO, pass box_format="{sized}"'] * (not has_sides),
            "If only a few boxes are like this, mend them in a map, or pass over their rows with skip_errors()",
        )
        if self.order == "xywh":
            limits = 1 if self.normalized else sides
            fit_as_corners = ((values[:, :2] < values[:, 2:]) & (values[:, 2:] <= limits)).all(axis=1)
            overshoot = (corners[:, 2:] > 1.05 * limits).any(axis=1)
            refuse(
                overshoot & (in_row(overshoot) >= _TELLING_OVERSHOOTS) & (in_row(~fit_as_corners) == 0),
                f"{misfit}: several boxes of this row reach far beyond the image, and all would fit as corners",
                f'If the numbers are xmin, ymin, xmax, ymax, pass box_format="{sized.replace("wh", "xy")}"',
            )
