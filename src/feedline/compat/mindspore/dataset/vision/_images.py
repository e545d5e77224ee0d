"""Single images that native `LazyImages` cannot hold, behind the same edits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, LazyImages, Numbers, Sampling, resize_exactly, rounded
from feedline.compat.mindspore.dataset._operation import is_pil, to_pil
from feedline.errors import SchemaError


def is_native(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim in (2, 3) and value.dtype in (np.uint8, np.float32)


def as_lazy_image(value: Any) -> LazyImages:
    if is_native(value) or isinstance(value, bytes):
        return LazyImages.single(value)
    return PilImage(value) if is_pil(value) else _EagerImage(np.asarray(value))


def _padded(image: Array, margins: Sequence[int], fill: Sequence[float], mode: Any = "constant") -> Array:
    """Of any type. Margins are top, bottom, left and right."""
    top, bottom, left, right = margins
    if mode != "constant":
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode)
    height, width = image.shape[:2]
    result = np.empty((top + height + bottom, left + width + right, *image.shape[2:]), image.dtype)
    result[0] = for_channels(fill, math.prod(image.shape[2:]))
    result[1:] = result[0]
    result[top : top + height, left : left + width] = image
    return result


def for_channels(fill: Sequence[float], channels: int) -> list[float]:
    """A colour is cut to the channels, and further channels get 0."""
    return [*fill, *[0] * channels][:channels]


class _EagerImage(LazyImages):
    """One image of any numeric type, which is edited at once. Crops and flips keep every bit."""

    def __init__(self, pixels: Array) -> None:
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
            raise SchemaError(f"an image is H x W or H x W x C numbers; got {pixels.dtype} {pixels.shape}", "Decode it")
        super().__init__([pixels], 1, pixels.shape[:2], pixels.shape[2:], pixels.dtype)
        self._pixels = pixels

    def array(self) -> Array:
        return self._pixels.copy()

    def _crop(self, method: Callable[..., None], *arguments: Any) -> LazyImages:
        super()._crop(method, *arguments)
        return self._part(*self._geometries.corner(0), *self.size)

    def _part(self, top: int, left: int, height: int, width: int) -> LazyImages:
        return _EagerImage(self._pixels[top : top + height, left : left + width])

    def flip(self, vertically: bool, probability: float = 1, draws: Numbers = (0,)) -> LazyImages:
        return self._mirrored(vertically) if draws[0] < probability else self

    def _mirrored(self, vertically: bool) -> LazyImages:
        return _EagerImage(np.flip(self._pixels, 0 if vertically else 1))

    def pad(self, margins: Any, fill: Sequence[float], mode: str = "constant") -> LazyImages:
        return as_lazy_image(_padded(self.array(), margins, fill, mode))

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        resized = LazyImages.single(self._pixels.astype(np.float32)).resize(sizes, sampling)
        return as_lazy_image(rounded(resized.array(), self._pixels.dtype))

    def calculate(self, operations: tuple[Any, ...]) -> LazyImages:
        return LazyImages.single(self.array().astype(np.float32)).calculate(operations)


class PilImage(_EagerImage):
    """Pillow does the work, as it does in MindSpore, and a palette survives."""

    def __init__(self, image: Any) -> None:
        bands = len(image.getbands())
        LazyImages.__init__(self, [], 1, (image.height, image.width), (bands,) * (bands > 1), np.dtype(np.uint8))
        self.pil = image

    def array(self) -> Array:
        return np.array(self.pil)

    def _part(self, top: int, left: int, height: int, width: int) -> LazyImages:
        return PilImage(self.pil.crop((left, top, left + width, top + height)))

    def _mirrored(self, vertically: bool) -> LazyImages:
        return PilImage(self.pil.transpose(int(vertically)))

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        from PIL import Image

        names = {"sharp_bicubic": "bicubic", "lanczos3": "lanczos", "area": "box"}
        method = Image.Resampling[names.get(sampling.filter, sampling.filter).upper()]
        height, width = np.ravel(sizes).tolist()
        return PilImage(self.pil.resize((width, height), method))


def resize_like_pillow(images: LazyImages, sizes: Numbers, sampling: Sampling) -> LazyImages:
    """Of arrays that stand for PIL images."""
    pairs = zip(images.arrays(), np.broadcast_to(sizes, (len(images), 2)).tolist())
    if images.dtype == np.uint8 and images.channels in (1, 3) and sampling.filter in ("bilinear", "sharp_bicubic"):
        return joined([resize_exactly(pixels, size, bicubic=sampling.filter != "bilinear") for pixels, size in pairs])
    return joined([PilImage(to_pil(pixels)).resize(size, sampling).array() for pixels, size in pairs])


def joined(arrays: list[Array]) -> LazyImages:
    """Of images that have one type and one number of channels."""
    if len(arrays) == 1:
        return as_lazy_image(arrays[0])
    (images,) = LazyImages.runs(arrays)
    return images
