"""Random changes. Each is written once, over a `Draw`, and offered with a seed of either kind."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._image import color
from feedline.compat.tensorflow._image.codecs import adjust_jpeg_quality
from feedline.compat.tensorflow._image.geometry import as_images, mirrored, require
from feedline.compat.tensorflow._ops import arithmetic, random, shaping
from feedline.compat.tensorflow._ops.indexing import slice_

__all__ = [
    "random_brightness", "random_contrast", "random_crop", "random_flip_left_right", "random_flip_up_down",
    "random_hue", "random_jpeg_quality", "random_saturation", "sample_distorted_bounding_box",
    "stateless_random_brightness", "stateless_random_contrast", "stateless_random_crop",
    "stateless_random_flip_left_right", "stateless_random_flip_up_down", "stateless_random_hue",
    "stateless_random_jpeg_quality", "stateless_random_saturation", "stateless_sample_distorted_bounding_box",
]  # fmt: skip

Draw = Callable[..., Any]
"""Like `tf.random.uniform`, with its seed given."""


def _stateful(seed: Any) -> Draw:
    return partial(random.uniform, seed=seed)


def _stateless(seed: Any) -> Draw:
    return partial(random.stateless_uniform, seed=seed)


def _flips(source: Callable[[Any], Draw], axis: int) -> Callable[..., Any]:
    def random_flip(image: Any, seed: Any = None) -> Any:
        """Each image of a batch is flipped independently, with probability 1/2."""
        image = as_images(image)
        # Which half of the draws flips differs with the rank, so that a stateless seed gives TensorFlow's result.
        chosen = source(seed)([]) < 0.5 if image.ndim == 3 else source(seed)(shaping.shape(image)[:1]) > 0.5
        return mirrored(image, chosen, axis=axis)

    return random_flip


def _shifts(source: Callable[[Any], Draw], adjust: Callable[..., Any], most: float) -> Callable[..., Any]:
    def random_shift(image: Any, max_delta: Any, seed: Any = None) -> Any:
        for holds in (max_delta >= 0, max_delta <= most):
            require(holds, f"max_delta must be from 0 to {most}; got {max_delta}")
        return adjust(image, source(seed)([], minval=-max_delta, maxval=max_delta))

    return random_shift


def _scales(source: Callable[[Any], Draw], adjust: Callable[..., Any]) -> Callable[..., Any]:
    def random_scale(image: Any, lower: Any, upper: Any, seed: Any = None) -> Any:
        for holds in (lower >= 0, lower < upper):
            require(holds, f"the factors need 0 <= lower < upper; got {lower} and {upper}")
        return adjust(image, source(seed)([], minval=lower, maxval=upper))

    return random_scale


def _qualities(source: Callable[[Any], Draw]) -> Callable[..., Any]:
    def random_quality(image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any = None) -> Any:
        least, most = min_jpeg_quality, max_jpeg_quality
        for holds in (least >= 0, least < most, most <= 100):
            require(holds, f"the qualities need 0 <= least < most <= 100; got {least} and {most}")
        return adjust_jpeg_quality(image, source(seed)([], minval=least, maxval=most, dtype=dtypes.int32))

    return random_quality


def _crops(source: Callable[[Any], Draw]) -> Callable[..., Any]:
    def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Any:
        """`size` has a number for every axis."""
        value, size = convert(value), convert(size, dtypes.int32)
        draws = source(seed)(shaping.shape(size), maxval=dtypes.int32.max, dtype=dtypes.int32)
        # Where the crop is too large, the slice says so.
        return slice_(value, draws % arithmetic.maximum(shaping.shape(value) - size + 1, 1), size)

    return random_crop


_SOURCES = _stateful, _stateless
random_flip_left_right, stateless_random_flip_left_right = (_flips(each, -2) for each in _SOURCES)
random_flip_up_down, stateless_random_flip_up_down = (_flips(each, -3) for each in _SOURCES)
random_brightness, stateless_random_brightness = (_shifts(each, color.adjust_brightness, math.inf) for each in _SOURCES)
random_hue, stateless_random_hue = (_shifts(each, color.adjust_hue, 0.5) for each in _SOURCES)
random_contrast, stateless_random_contrast = (_scales(each, color.adjust_contrast) for each in _SOURCES)
random_saturation, stateless_random_saturation = (_scales(each, color.adjust_saturation) for each in _SOURCES)
random_jpeg_quality, stateless_random_jpeg_quality = map(_qualities, _SOURCES)
random_crop, stateless_random_crop = map(_crops, _SOURCES)


def _infer_box(size: Static, *others: Static, **options: Any) -> tuple[Static, ...]:
    begin, extent = (Static(size.dtype, (3,), entries=(None, None, last)) for last in (0, -1))
    return begin, extent, Static(dtypes.float32, (1, 1, 4))


@op(_infer_box)
def distorted_box(
    size: Array,
    boxes: Array,
    covered: Array,
    draws: Array,
    *,
    ratios: Sequence[float],
    areas: Sequence[float],
    whole: bool,
) -> tuple[Array, Array, Array]:
    if size.shape != (3,) or size[:2].min() <= 0 or boxes.ndim != 3 or boxes.shape[2] != 4:
        raise ValueError(f"expected an image's shape and boxes of batch x count x 4; got {size} and {boxes.shape}")
    if not (boxes.size or whole) or ((boxes < 0) | (boxes > 1)).any():
        raise ValueError("give boxes with coordinates from 0 to 1, or none with use_image_if_no_bounding_boxes=True")
    rows, columns = size[:2].tolist()
    corners = np.array([rows, columns] * 2, np.float32)
    objects = (boxes.reshape(-1, 4) * corners).astype(int).tolist() or [[0, 0, rows, columns]]
    ratios, areas = list(map(_single, ratios)), list(map(_single, areas))
    bits = iter(draws.astype(np.uint32).ravel().tolist())
    tries = (_try_box(rows, columns, ratios, areas, bits) for _ in draws)
    fitting = (box for box in tries if box and any(_share(box, each) >= covered for each in objects))
    top, left, bottom, right = box = next(fitting, (0, 0, rows, columns))
    begin, extent = np.array([[top, left, 0], [bottom - top, right - left, -1]]).astype(size.dtype)
    return begin, extent, np.array([[box]], np.float32) / corners


def _try_box(
    rows: int, columns: int, ratios: Sequence[float], areas: Sequence[float], bits: Iterator[int]
) -> tuple[int, int, int, int] | None:
    """The ratio is uniform, and then the height among those that give an allowed area."""
    ratio = _single(_single(_single(ratios[1] - ratios[0]) * (next(bits) % 2**23 / 2**23)) + ratios[0])
    least, most = (_single(_single(share * columns) * rows) for share in areas)
    shortest, tallest = (round(_single(math.sqrt(_single(area / ratio)))) for area in (least, most))

    def width_at(height: int) -> int:
        return round(_single(height * ratio))

    if width_at(tallest) > columns:
        tallest = int((columns + 0.5 - 1e-7) / ratio)
        tallest -= width_at(tallest) > columns
    tallest = min(tallest, rows)
    height = min(shortest, tallest) + (next(bits) % (tallest - shortest + 1) if shortest < tallest else 0)
    height += height * width_at(height) < least
    height -= height * width_at(height) > most
    width = width_at(height)
    if not (least <= height * width <= most and 0 < height <= rows and 0 < width <= columns):
        return None
    top, left = (spare and next(bits) % spare for spare in (rows - height, columns - width))
    return top, left, top + height, left + width


def _single(number: float) -> float:
    """TensorFlow works in float32, which decides some sizes."""
    return float(np.float32(number))


def _share(box: Sequence[int], of: Sequence[int]) -> float:
    """How much of the object lies in the box. An object without area is never covered."""
    height, width = (max(min(box[axis + 2], of[axis + 2]) - max(box[axis], of[axis]), 0) for axis in (0, 1))
    area = (of[2] - of[0]) * (of[3] - of[1])
    return _single(height * width / area) if area > 0 else -1


def _boxes(source: Callable[[Any], Draw]) -> Callable[..., Any]:
    def sample_box(
        image_size: Any,
        bounding_boxes: Any,
        seed: Any = 0,
        min_object_covered: Any = 0.1,
        aspect_ratio_range: Sequence[float] | None = None,
        area_range: Sequence[float] | None = None,
        max_attempts: int | None = None,
        use_image_if_no_bounding_boxes: bool | None = None,
        name: str | None = None,
    ) -> Any:
        """`begin` and `size` for `tf.slice`, and the box. If no attempt fits, it is the whole image."""
        ratios, areas = tuple(aspect_ratio_range or (0.75, 1.33)), tuple(area_range or (0.05, 1))
        attempts = 100 if max_attempts is None else max_attempts
        if len(ratios) != 2 or len(areas) != 2 or min(*ratios, *areas, attempts) <= 0 or max(areas) > 1:
            raise errors.InvalidArgumentError(
                f"expected two ratios above 0, two areas in (0, 1] and some attempts; got {ratios}, {areas}, {attempts}"
            )
        boxes, covered = convert(bounding_boxes, dtypes.float32), convert(min_object_covered, dtypes.float32)
        inputs = convert(image_size), boxes, covered, source(seed)([attempts, 4], minval=None, dtype=dtypes.int32)
        return SampleDistortedBoundingBox(
            *distorted_box(*inputs, ratios=ratios, areas=areas, whole=bool(use_image_if_no_bounding_boxes))
        )

    return sample_box


class SampleDistortedBoundingBox(NamedTuple):
    begin: Any
    size: Any
    bboxes: Any


# Here a seed of 0 means none.
sample_distorted_bounding_box = _boxes(lambda seed: _stateful(seed or None))
stateless_sample_distorted_bounding_box = _boxes(_stateless)
