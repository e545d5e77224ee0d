"""MixUp and CutMix, which mix the images of a batch with each other, and their labels to match."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._arguments import flag, positive, whole, within
from feedline._columns.block import Block
from feedline._columns.column import Array, new_array, object_column
from feedline._columns.schema import require_columns
from feedline._columns.step import BatchStep
from feedline._columns.text import Stored, plain
from feedline._core import augment as core_augment
from feedline.errors import SchemaError
from feedline.image._erasing import has_channels_first
from feedline.image._fusion import described
from feedline.image._tone import rounded

Box: TypeAlias = tuple[int, int, int, int]
"""Top, left, bottom and right."""


def blend_images(images: Array, partners: Array, kept: float, *, nearest: bool) -> Array:
    """`kept` of each image, and the rest of its partner. Whole numbers are the `nearest`, or else truncated."""
    out, share = new_array(images.shape, images.dtype), np.float32(kept)
    if images.dtype in (np.uint8, np.float32) and images.size:
        lines = np.require(images, requirements=["C", "A"]).reshape(len(images), -1)
        core_augment.blend(lines, partners.tolist(), float(share), nearest, out.reshape(lines.shape))
        return out
    # An image at a time stays in the cache.
    for at, partner in enumerate(partners.tolist()):
        blended = images[at] * share + images[partner] * (1 - share)
        out[at] = rounded(blended, images.dtype) if nearest else blended
    return out


def cut_box(size: Sequence[int], kept: float, center: Sequence[int]) -> Box:
    """A box that would leave `kept` of the area, less what lies outside the image."""
    (height, width), (y, x) = size, center
    down, across = (int(side * math.sqrt(1 - kept)) // 2 for side in size)
    return max(y - down, 0), max(x - across, 0), min(y + down, height), min(x + across, width)


def paste_boxes(images: Array, partners: Array, boxes: Sequence[Box], *, planar: bool) -> tuple[Array, Array]:
    """Each image with its box taken from its partner, and the share of its area that is still its own."""
    out = new_array(images.shape, images.dtype)
    source, target = (np.moveaxis(each, 1, 3) if planar else each for each in (images, out))
    for at, (partner, (top, left, bottom, right)) in enumerate(zip(partners.tolist(), boxes)):
        out[at] = images[at]
        target[at, top:bottom, left:right] = source[partner, top:bottom, left:right]
    areas = np.array([(bottom - top) * (right - left) for top, left, bottom, right in boxes])
    return out, 1 - areas / math.prod(source.shape[1:3])


def blend_labels(labels: Array, partners: Array, kept: Array | float) -> Array:
    """Of float32 labels. `kept` is one share, or one for each row."""
    shares = np.asarray(kept, np.float32).reshape(-1, *[1] * (labels.ndim - 1))
    return np.asarray(labels * shares + labels[partners] * (1 - shares))


class BatchMixer(BatchStep):
    """A step for `transform` that comes after `batch`, and changes the labels too."""

    _column = ""

    def __init__(self, num_classes: int | None, labels: str, label_smoothing: float, p: float) -> None:
        if not isinstance(labels, str):
            raise TypeError(f"labels must be the name of a column; got {labels!r:.60}")
        self.num_classes = None if num_classes is None else whole("num_classes", num_classes, 1)
        self.labels = labels
        self.label_smoothing, self.p = within("label_smoothing", label_smoothing, 0, 1), within("p", p, 0, 1)

    def _mixed(self, images: Array, partners: Array, rng: np.random.RandomState) -> tuple[Array, Array | float]:
        """The new images, and how much of each is the old one."""
        raise NotImplementedError

    def _on(self, column: str, class_names: Sequence[str]) -> BatchMixer:
        bound = copy.copy(self)
        bound._column, bound.num_classes = column, self.num_classes or len(class_names) or None
        return bound

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> Mapping[str, Stored]:
        """For the engine, which gives it a block of batches."""
        names = self._column, self.labels
        require_columns(block.stored, names)
        results = map(self._on_batch, *(plain(block.stored[name]) for name in names), keys.tolist())
        columns = (each[0][np.newaxis] if len(each) == 1 else object_column(each) for each in zip(*results))
        return {**block.stored, **dict(zip(names, columns))}

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        """Mix one batch, with fresh draws from no seed.

        Args:
            images: An array whose first axis is the batch.
            labels: A class number for each image, or a row of class probabilities for each.

        Returns:
            The mixed images, and their soft labels.
        """
        return self._on_batch(images, labels, int.from_bytes(os.urandom(8), "little"))

    def _on_batch(self, images: Any, labels: Any, key: int) -> tuple[Array, Array]:
        images, labels, name = np.asarray(images), np.asarray(labels), type(self).__name__
        if images.dtype.kind not in "iuf" or images.ndim not in (3, 4) or not images.size:
            raise SchemaError(
                f"{name} takes a batch of decoded images of one size; found {images.dtype} {images.shape}",
                "Decode and resize the images, then batch, and put it after batch",
            )
        if labels.dtype.kind not in "biuf" or labels.ndim not in (1, 2) or len(labels) != len(images):
            raise SchemaError(
                f"{name} takes a class number or a row of probabilities for each of the batch's images, but the "
                f"images are {images.shape} and {self.labels!r} is {labels.dtype} {labels.shape}",
                "Put it after batch, and name the column of the labels with labels=",
            )
        # NumPy promises that the streams of these two never change, which it does not for `Generator`.
        soft, rng = self._soft(labels), np.random.RandomState(np.random.PCG64(key))
        if rng.random_sample() >= self.p:
            return images, soft
        partners = np.roll(np.arange(len(images)), 1)
        mixed, kept = self._mixed(images, partners, rng)
        return mixed, blend_labels(soft, partners, kept)

    def _soft(self, labels: Array) -> Array:
        """A smoothed row of probabilities for each image."""
        name, classes = type(self).__name__, self.num_classes
        # A TFRecord without a schema holds a class number in a list of one.
        if labels.ndim == 1 or (labels.shape[1] == 1 and labels.dtype.kind in "iu"):
            if classes is None:
                raise SchemaError(f"{name} cannot tell how many classes {self.labels!r} has", "Give it num_classes=")
            ids = labels.ravel()
            if len(wrong := ids[(ids < 0) | (ids >= classes) | (ids != np.floor(ids))]):
                raise SchemaError(
                    f"{self.labels!r} holds {wrong[0]}, but {name} takes class numbers from 0 to {classes - 1}",
                    "Check num_classes, and that the classes are numbered from 0",
                )
            labels = np.zeros((len(ids), classes), np.float32)
            labels[np.arange(len(ids)), ids.astype(np.intp)] = 1
        elif classes not in (None, labels.shape[1]):
            raise SchemaError(f"{self.labels!r} has {labels.shape[1]} values a row, but {name} has {classes} classes")
        smoothing = self.label_smoothing
        return labels.astype(np.float32) * np.float32(1 - smoothing) + np.float32(smoothing / labels.shape[1])

    def __repr__(self) -> str:
        return f"{self._column!r}, " * bool(self._column) + described(self)


def _mix_up(images: Array, partners: Array, kept: float) -> tuple[Array, float]:
    return blend_images(images, partners, kept, nearest=True), kept


def _cut_mix(
    images: Array, partners: Array, kept: float, planar: bool, rng: np.random.RandomState
) -> tuple[Array, Array]:
    size = images.shape[2:] if planar else images.shape[1:3]
    box = cut_box(size, kept, [int(rng.random_sample() * side) for side in size])
    return paste_boxes(images, partners, [box] * len(images), planar=planar)


def _layout(channels_first: bool | None) -> bool | None:
    return None if channels_first is None else flag("channels_first", channels_first)


class MixUp(BatchMixer):
    """Blend each image of a batch with the one before it, and blend their labels alike.

    It goes after `batch`, as in `ds.batch(64).transform("image", fl.image.MixUp(num_classes=10))`. The labels become
    float32 probabilities, a row of `num_classes` for each image. The images keep their type and layout.

    Args:
        alpha: The share that an image keeps is drawn for each batch from Beta(alpha, alpha). Smaller values mix less.
        num_classes: How many classes there are. It is not needed if the source has class names, or if the labels
            are already rows of probabilities.
        labels: The name of the column of the labels.
        label_smoothing: The share of each label that is spread evenly over all the classes.
        p: The probability that a batch is mixed. The labels of the others become probabilities too.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels: str = "label",
        label_smoothing: float = 0.0,
        p: float = 1.0,
    ) -> None:
        self.alpha = positive("alpha", alpha)
        super().__init__(num_classes, labels, label_smoothing, p)

    def _mixed(self, images: Array, partners: Array, rng: np.random.RandomState) -> tuple[Array, Array | float]:
        return _mix_up(images, partners, rng.beta(self.alpha, self.alpha))


class CutMix(BatchMixer):
    """Paste a rectangle of the image before it into each image of a batch, and blend their labels by its area.

    It goes after `batch`, as in `ds.batch(64).transform("image", fl.image.CutMix(num_classes=10))`. The labels become
    float32 probabilities, weighted by the area that was really pasted, after the rectangle was clipped to the image.

    Args:
        alpha: The share of the area that an image keeps, before clipping, is drawn for each batch from
            Beta(alpha, alpha).
        num_classes: How many classes there are. It is not needed if the source has class names, or if the labels
            are already rows of probabilities.
        labels: The name of the column of the labels.
        label_smoothing: The share of each label that is spread evenly over all the classes.
        p: The probability that a batch is mixed. The labels of the others become probabilities too.
        channels_first: Whether images are C x H x W. By default they are taken to be H x W x C if the last axis is at
            most 4 long, and otherwise C x H x W if the first is.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels: str = "label",
        label_smoothing: float = 0.0,
        p: float = 1.0,
        channels_first: bool | None = None,
    ) -> None:
        self.alpha = positive("alpha", alpha)
        super().__init__(num_classes, labels, label_smoothing, p)
        self.channels_first = _layout(channels_first)

    def _mixed(self, images: Array, partners: Array, rng: np.random.RandomState) -> tuple[Array, Array | float]:
        planar = has_channels_first("CutMix", images.shape[1:], self.channels_first)
        return _cut_mix(images, partners, rng.beta(self.alpha, self.alpha), planar, rng)


class MixUpOrCutMix(BatchMixer):
    """Apply either `MixUp` or `CutMix`, chosen at random for each batch.

    It goes after `batch`, as in `ds.batch(64).transform("image", fl.image.MixUpOrCutMix(num_classes=10))`.

    Args:
        mixup_alpha: The `alpha` of `MixUp`.
        cutmix_alpha: The `alpha` of `CutMix`.
        cutmix_share: The probability that a batch which is mixed gets `CutMix`, rather than `MixUp`.
        num_classes: How many classes there are. It is not needed if the source has class names, or if the labels
            are already rows of probabilities.
        labels: The name of the column of the labels.
        label_smoothing: The share of each label that is spread evenly over all the classes.
        p: The probability that a batch is mixed. The labels of the others become probabilities too.
        channels_first: Whether images are C x H x W, as for `CutMix`.
    """

    def __init__(
        self,
        *,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 1.0,
        cutmix_share: float = 0.5,
        num_classes: int | None = None,
        labels: str = "label",
        label_smoothing: float = 0.0,
        p: float = 1.0,
        channels_first: bool | None = None,
    ) -> None:
        self.mixup_alpha = positive("mixup_alpha", mixup_alpha)
        self.cutmix_alpha = positive("cutmix_alpha", cutmix_alpha)
        self.cutmix_share = within("cutmix_share", cutmix_share, 0, 1)
        super().__init__(num_classes, labels, label_smoothing, p)
        self.channels_first = _layout(channels_first)

    def _mixed(self, images: Array, partners: Array, rng: np.random.RandomState) -> tuple[Array, Array | float]:
        planar = has_channels_first("MixUpOrCutMix", images.shape[1:], self.channels_first)
        if rng.random_sample() < self.cutmix_share:
            return _cut_mix(images, partners, rng.beta(self.cutmix_alpha, self.cutmix_alpha), planar, rng)
        return _mix_up(images, partners, rng.beta(self.mixup_alpha, self.mixup_alpha))
