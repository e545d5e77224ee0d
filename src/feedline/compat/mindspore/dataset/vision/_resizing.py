"""Decoding and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import image as native
from feedline._internal import (
    LazyImages,
    Numbers,
    Ragged,
    Resample,
    Sampling,
    Shape,
    Text,
    flag,
    object_column,
    whole,
)
from feedline.compat.mindspore.dataset._operation import Implementation, TensorOperation, to_pil
from feedline.compat.mindspore.dataset.vision._arguments import Inter, member, sides, value_range
from feedline.compat.mindspore.dataset.vision._base import Draws, Transform
from feedline.compat.mindspore.dataset.vision._geometry import Crop, HasPillowForm, Sides, ToSize
from feedline.compat.mindspore.dataset.vision._images import as_lazy_image, resize_like_pillow

__all__ = ["Decode", "RandomCropDecodeResize", "RandomResize", "RandomResizedCrop", "Resize", "ResizedCrop"]

_SAMPLINGS = {
    Inter.NEAREST: Sampling("nearest", "origin"),
    Inter.BILINEAR: Sampling("bilinear"),
    Inter.BICUBIC: Sampling("sharp_bicubic"),
    Inter.AREA: Sampling("area"),
    Inter.PILCUBIC: Sampling("bicubic", antialias=True),
    Inter.ANTIALIAS: Sampling("lanczos3", antialias=True),
}
# The others are in both of MindSpore's forms.
_FORMS = {Inter.AREA: Implementation.C, Inter.PILCUBIC: Implementation.C, Inter.ANTIALIAS: Implementation.PY}
_DECODE = native.Decode()


def _as_bytes(value: Any) -> Any:
    """MindSpore takes the memory of a vector of any type, and programs often read files as int8."""
    if isinstance(value, np.ndarray) and (value.dtype.kind == "S" or (value.ndim == 1 and value.dtype.kind in "iu")):
        return value.tobytes()
    return value


class _Resizing(HasPillowForm):
    def _interpolate(self, interpolation: Inter) -> None:
        self._sampling = _SAMPLINGS[member("interpolation", interpolation, Inter)]
        if self._keeps_pil:
            self.implementation = _FORMS.get(interpolation)

    def _resized(self, image: LazyImages, sizes: Numbers) -> LazyImages:
        if self._like_pillow:
            return resize_like_pillow(image, sizes, self._sampling)
        return image.resize(sizes, self._sampling)


class _Decoding(Transform):
    _keeps_pil = False
    _takes_encoded = _takes_blocks = True

    def _open_one(self, value: Any) -> LazyImages:
        return self._open([value])[0]

    def _open(self, column: Any) -> list[LazyImages]:
        if isinstance(column, Ragged) and column.values.ndim == 1 and column.values.dtype in (np.uint8, np.int8):
            return _DECODE._open(Text.from_sizes(np.ascontiguousarray(column.flat).view(np.uint8), column.lengths))
        return _DECODE._open(object_column(map(_as_bytes, column)))

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return super()._type_after(*_DECODE._type_after(element, shape))


class Decode(_Decoding):
    """Bytes, or a vector of uint8 or int8, to RGB. The EXIF orientation is ignored."""

    def __init__(self, to_pil: bool = False) -> None:
        self.implementation = Implementation.PY if flag("to_pil", to_pil) else Implementation.C

    @property
    def _gives_pil(self) -> bool:  # type: ignore[override]
        return self.implementation == Implementation.PY

    def _on_arrays(self) -> TensorOperation | None:
        return Decode()

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return image

    def _native(self) -> Any:
        return None if self._gives_pil else super()._native()

    def _on_value(self, value: Any, draws: Draws) -> Any:
        pixels = super()._on_value(value, draws)
        return to_pil(pixels) if self._gives_pil else pixels


class Resize(_Resizing):
    """To (height, width), or until the shorter side is as long as the one number."""

    _keeps_size = False
    _takes_blocks = True

    def __init__(self, size: Sides, interpolation: Inter = Inter.BILINEAR) -> None:
        size = size[0] if isinstance(size, list | tuple) and len(size) == 1 else size
        self._size = sides("size", size) if isinstance(size, list | tuple) else None
        self._interpolate(interpolation)
        self._resample = Resample(size, self._sampling)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._resized(image, self._resample._sizes(image))


class RandomResize(Resize):
    """With one of four interpolations."""

    _draws = 1
    _keeps_pil = _takes_blocks = False

    def __init__(self, size: Sides) -> None:
        super().__init__(size)
        self._choices = [Resize(size, each) for each in (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC, Inter.AREA)]

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._choices[int(draws[0] * 4)]._edit(image, ())


class ResizedCrop(ToSize, _Resizing):
    _keeps_pil = False

    def __init__(
        self, top: int, left: int, height: int, width: int, size: Sides, interpolation: Inter = Inter.BILINEAR
    ) -> None:
        super().__init__(size)
        self._crop = Crop((top, left), (height, width))
        self._interpolate(interpolation)

    def _open_one(self, value: Any) -> LazyImages:
        return as_lazy_image(np.asarray(value))

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._crop._edit(image, ()).resize(self._size, self._sampling)


class RandomResizedCrop(ToSize, _Resizing):
    _kind_name = "RandomResizedCrop"

    def __init__(
        self,
        size: Sides,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        super().__init__(size)
        # The native step takes no scale of 0, and this one leaves the draws as they are.
        least, most = value_range("scale", scale)
        self._crop = native.RandomResizedCrop(self._size, (least or 1e-30, most), ratio)
        self._draws = 2 + 2 * whole("max_attempts", max_attempts, 1)
        self._interpolate(interpolation)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        image = image.random_area_crop(self._crop.scale, self._crop.ratio, self._draws // 2 - 1, draws)
        return self._resized(image, self._size)


class RandomCropDecodeResize(_Decoding, RandomResizedCrop):
    """Only the chosen part of a JPEG is decoded."""
