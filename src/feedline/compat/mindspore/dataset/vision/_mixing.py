"""Transforms that blank out parts of an image, or mix the images of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import (
    Array,
    blend_images,
    blend_labels,
    cut_box,
    erased_part,
    flag,
    interval,
    paste_boxes,
    per_channel,
    positive,
    whole,
    within,
)
from feedline.compat.mindspore.dataset._operation import Implementation
from feedline.compat.mindspore.dataset.vision._arguments import ImageBatchFormat, lerp, member, value_range
from feedline.compat.mindspore.dataset.vision._base import Draws, Transform, VisionOp
from feedline.errors import SchemaError

__all__ = ["CutMixBatch", "CutOut", "Erase", "MixUpBatch", "RandomErasing"]


def _rng_of(draws: Draws) -> np.random.Generator:
    return np.random.default_rng(int(draws[0] * 2**53))


class Erase(Transform):
    _keeps_pil = False
    implementation = None

    def __init__(
        self, top: int, left: int, height: int, width: int, value: float | Sequence[float] = 0.0, inplace: bool = False
    ) -> None:
        flag("inplace", inplace)
        self._rows = slice(whole("top", top), top + whole("height", height, 1))
        self._columns = slice(whole("left", left), left + whole("width", width, 1))
        self._value = np.array([within("value", each, 0, 255) for each in per_channel("value", value)])

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        pixels = pixels.copy()
        pixels[self._rows, self._columns] = self._value
        return pixels


class CutOut(VisionOp):
    """Black squares, which may lie partly or wholly outside the image."""

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self._length, self._is_hwc = whole("length", length, 1), flag("is_hwc", is_hwc)
        self._draws = 2 * whole("num_patches", num_patches, 1)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        pixels = np.array(value)
        planes = np.atleast_3d(pixels).transpose(2, 0, 1) if self._is_hwc else pixels
        if planes.ndim != 3 or self._length > min(planes.shape[1:]):
            raise SchemaError(f"a square of {self._length} does not fit in {pixels.shape}", "Check is_hwc")
        for patch in zip(draws[::2], draws[1::2]):
            bottom, right = (int(draw * (side + self._length + 1)) for draw, side in zip(patch, planes.shape[1:]))
            planes[:, max(bottom - self._length, 0) : bottom, max(right - self._length, 0) : right] = 0
        return pixels


class RandomErasing(VisionOp):
    """Fills a random rectangle of a C x H x W image with the value, or with normal noise if that is "random"."""

    implementation = Implementation.PY

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | str | Sequence[float] = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        flag("inplace", inplace)
        self._prob, self._scale, self._ratio = (
            within("prob", prob, 0, 1),
            value_range("scale", scale),
            interval("ratio", ratio),
        )
        self._value = None if value == "random" else np.reshape(per_channel("value", value), (-1, 1, 1))
        self._draws = 4 + 2 * whole("max_attempts", max_attempts, 1)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        if draws[1] >= self._prob:
            return value
        if not isinstance(value, np.ndarray) or value.ndim != 3:
            raise TypeError("RandomErasing takes an array of C x H x W. Put ToTensor or HWC2CHW before it")
        planes, (_, rows, columns) = value.copy(), value.shape
        tries = ((lerp(self._scale, share), lerp(self._ratio, shape)) for share, shape in zip(draws[4::2], draws[5::2]))
        if place := erased_part(rows, columns, tries, draws[2:4]):
            part = planes[:, place[0], place[1]]
            part[...] = _rng_of(draws).normal(size=part.shape) if self._value is None else self._value
        return planes


class MixUpBatch(VisionOp):
    """Blends a batch of images, and its one-hot labels, with a shuffled copy."""

    _draws = 1
    _steps = None

    def __init__(self, alpha: float = 1.0) -> None:
        self._alpha = positive("alpha", alpha)

    def _apply(self, *values: Any) -> Any:
        shapes = [np.shape(value) for value in values]
        if len(shapes) != 2 or len(shapes[0]) != 4 or len(shapes[1]) not in (2, 3) or shapes[0][0] != shapes[1][0]:
            raise SchemaError(f"{self!r} takes a batch of images and one of one-hot labels; got the shapes {shapes}")
        images, labels = np.asarray(values[0]), np.asarray(values[1], np.float32)
        rng = _rng_of(self._next_draws(values))
        partners = rng.permutation(len(images))
        images, kept = self._mixed(images, partners, rng)
        return images, blend_labels(labels, partners, kept)

    def _mixed(self, images: Array, partners: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The new images, and how much of each is the old one."""
        kept = rng.beta(self._alpha, self._alpha)
        return blend_images(images, partners, kept, nearest=False), np.array(kept)


class CutMixBatch(MixUpBatch):
    """Pastes a rectangle of another image of the batch into each, and weighs the one-hot labels by area."""

    def __init__(self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0) -> None:
        super().__init__(alpha)
        self._planar = member("image_batch_format", image_batch_format, ImageBatchFormat) is ImageBatchFormat.NCHW
        self._prob = within("prob", prob, 0, 1)

    def _mixed(self, images: Array, partners: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        size, boxes = images.shape[2:] if self._planar else images.shape[1:3], [(0, 0, 0, 0)] * len(images)
        for at in np.flatnonzero(rng.random(len(images)) < self._prob):
            boxes[at] = cut_box(size, rng.beta(self._alpha, self._alpha), rng.integers(np.add(size, 1)).tolist())
        return paste_boxes(images, partners, boxes, planar=self._planar)
