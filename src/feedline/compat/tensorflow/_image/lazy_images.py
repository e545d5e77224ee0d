"""A block of images whose decoding, crops, resizing, flips and arithmetic are put off, to be done in one pass each."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from feedline._internal import Array, LazyImage, new_array, object_column
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value, each_row, row_count

_SIGNS: dict[str, Literal["+", "-", "*", "/"]] = {
    "math_add": "+",
    "math_subtract": "-",
    "math_multiply": "*",
    "math_divide": "/",
}


class LazyImages(Deferred):
    def __init__(self, images: Sequence[LazyImage]) -> None:
        self._images = images

    @classmethod
    def of(cls, value: Value) -> LazyImages | None:
        """None unless each row is an image that the core takes."""
        if not isinstance(value, Rows | Uneven):
            return value if isinstance(value, LazyImages) else None
        rows = list(each_row(value, row_count(value)))
        suitable = all(row.ndim == 3 and row.size and row.dtype in (np.uint8, np.float32) for row in rows)
        return cls([LazyImage.of(row) for row in rows]) if suitable else None

    def edited(self, edit: Callable[..., LazyImage | None], *arguments: Value) -> LazyImages | None:
        """`edit` takes a row's image and arguments. If it declines any row, the result is None."""
        results = []
        for image, *rest in zip(self._images, *(each_row(each, len(self._images)) for each in arguments)):
            if (result := edit(copy.copy(image), *rest)) is None:
                return None
            results.append(result)
        return LazyImages(results)

    def followed_by(self, name: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> Value | None:
        """Whatever would be an error is declined, so that the operation itself reports it."""
        others = [value for value in inputs if value is not self]
        if len(others) != len(inputs) - 1 or any(isinstance(value, Deferred) for value in others):
            return None
        if name in _SIGNS and (inputs[0] is self or _SIGNS[name] in "+*"):
            return self.edited(lambda image, constants: _calculated(image, _SIGNS[name], constants), *others)
        if inputs[0] is not self:
            return None
        if name == "shape_of":
            return Rows(np.array([image.shape for image in self._images], attributes["dtype"].numpy))
        if name == "cast" and attributes["dtype"] is dtypes.float32:
            return self.edited(LazyImage.as_float)
        if name == "ensure":
            return self.edited(lambda image: _unchanged(image, attributes["dims"] or ()))
        if name == "reshaped":
            return self.edited(lambda image, sizes: _unchanged(image, sizes.reshape(-1).tolist()), *others)
        return self.edited(_cropped, *others) if name == "sliced" else None

    def force(self) -> Rows | Uneven:
        first = self._images[0]
        if all(image.shape == first.shape for image in self._images):
            self.fill(out := new_array((len(self._images), *first.shape), first.dtype))
            return Rows(out)
        try:
            return Uneven(object_column(image.array() for image in self._images))
        except Exception as error:
            raise as_op_error(error)  # noqa: B904

    def fill(self, out: Array) -> None:
        try:
            for image, target in zip(self._images, out, strict=True):
                if image.shape != target.shape:
                    raise ValueError(f"an image of the shape {image.shape} was declared to have {target.shape}")
                image.render(target)
        except Exception as error:
            raise as_op_error(error)  # noqa: B904


def _calculated(image: LazyImage, sign: Literal["+", "-", "*", "/"], constants: Array) -> LazyImage | None:
    if constants.dtype != np.float32 or constants.ndim > 3 or constants.size not in (1, image.channels):
        return None
    along_channels = constants.size == 1 or constants.shape[-1] == constants.size
    return image.calculate(((sign, tuple(constants.ravel().tolist())),)) if along_channels else None


def _unchanged(image: LazyImage, sizes: Sequence[int | None]) -> LazyImage | None:
    same = len(sizes) == 3 and all(size in (None, own) for size, own in zip(sizes, image.shape))
    return image if same else None


def _cropped(image: LazyImage, begin: Array, size: Array) -> LazyImage | None:
    if begin.shape != (3,) or size.shape != (3,):
        return None
    (top, left, channel), (height, width, channels), (rows, columns) = begin.tolist(), size.tolist(), image.size
    inside = 0 <= top < top + height <= rows and 0 <= left < left + width <= columns
    all_channels = channel == 0 and channels in (-1, image.channels)
    return image.crop(top, left, height, width) if inside and all_channels else None
