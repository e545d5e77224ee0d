"""Crops, pads, flips and turns, of one image or a batch of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._internal import Array, float_images, new_array
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert, op, with_row_axis
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Value
from feedline.compat.tensorflow._image import fusion
from feedline.compat.tensorflow._image.lazy_images import DeferredImages
from feedline.compat.tensorflow._image.resizing import resize
from feedline.compat.tensorflow._ops import arithmetic, casting, joining, shaping
from feedline.compat.tensorflow._ops.array_utils import batched_op, unchanged
from feedline.compat.tensorflow._ops.indexing import slice_

__all__ = [
    "central_crop", "crop_and_resize", "crop_to_bounding_box", "flip_left_right", "flip_up_down", "pad_to_bounding_box",
    "resize_with_crop_or_pad", "resize_with_pad", "rot90", "transpose",
]  # fmt: skip


def as_images(value: Any) -> Tensor:
    """A tensor of unknown rank is taken for one image."""
    images = convert(value)
    if images.ndim not in (None, 3, 4) or 0 in (images._static.dims or ())[-3:]:
        raise ValueError(f"an image is height x width x channels, and a batch has 4 axes; got the shape {images.shape}")
    return images if images.ndim else shaping.ensure_shape(images, [None] * 3)


def require(condition: Any, message: str) -> None:
    """Only what is known already is checked here. The operations that follow refuse the rest as the data flows."""
    if isinstance(condition := convert(condition), EagerTensor) and not condition.array.all():
        raise ValueError(message)


def _sides(images: Tensor) -> tuple[Any, Any]:
    height, width = (images.shape[axis] or shaping.shape(images)[axis] for axis in (-3, -2))
    return height, width


def crop(images: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    batch = len(images.shape) - 3
    begin, size = [*[0] * batch, top, left, 0], [*[-1] * batch, height, width, -1]
    return convert(slice_(images, begin, size))


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    image = as_images(image)
    for start, length, side in zip((offset_height, offset_width), (target_height, target_width), _sides(image)):
        for holds in (start >= 0, length > 0, start + length <= side):
            require(holds, f"a crop of {length} pixels from {start} does not fit in an image of shape {image.shape}")
    return crop(image, offset_height, offset_width, target_height, target_width)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    height, width = _sides(image := as_images(image))
    down, across = (
        [offset_height, target_height - offset_height - height],
        [offset_width, target_width - offset_width - width],
    )
    for margin in (*down, *across):
        require(margin >= 0, f"an image of the shape {image.shape} does not fit in the target at that offset")
    padded = joining.pad(image, [*[[0, 0]] * (len(image.shape) - 3), down, across, [0, 0]])
    targets = (convert(side)._static.value for side in (target_height, target_width))
    padded.set_shape([*image.shape[:-3], *targets, image.shape[-1]])
    return padded


def central_crop(image: Any, central_fraction: Any) -> Any:
    for holds in (central_fraction > 0, central_fraction <= 1):
        require(holds, f"central_fraction must be above 0 and at most 1; got {central_fraction}")

    def margin(side: Any) -> Any:
        # TensorFlow rounds the fraction to float32 where the side is not known beforehand, which moves some margins.
        fraction = convert(central_fraction, hint=dtypes.float64 if isinstance(side, int) else dtypes.float32)
        side = casting.cast(side, dtypes.float64)
        return casting.cast((side - side * casting.cast(fraction, dtypes.float64)) / 2, dtypes.int32)

    height, width = _sides(image := as_images(image))
    top, left = margin(height), margin(width)
    return crop(image, top, left, height - 2 * top, width - 2 * left)


def _require_target(height: Any, width: Any) -> None:
    for side in (height, width):
        require(side > 0, f"the target's height and width must be above 0; got {height} x {width}")


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    _require_target(target_height, target_width)
    height, width = _sides(image := as_images(image))
    spare = height - target_height, width - target_width
    top, left = (arithmetic.maximum(pixels // 2, 0) for pixels in spare)
    image = crop(image, top, left, arithmetic.minimum(height, target_height), arithmetic.minimum(width, target_width))
    top, left = (arithmetic.maximum(-pixels // 2, 0) for pixels in spare)
    return pad_to_bounding_box(image, top, left, target_height, target_width)


def resize_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = "bilinear", antialias: bool = False
) -> Any:
    return fitted(image, target_height, target_width, lambda image, size: resize(image, size, method, False, antialias))


def fitted(image: Any, height: Any, width: Any, resized: Any) -> Any:
    """The largest `resized(image, size)` of the same proportions that fits, in the middle of a field of zeros."""
    _require_target(height, width)
    image = as_images(image)
    sides, target = (casting.cast([*pair], dtypes.float32) for pair in (_sides(image), (height, width)))
    ratios = sides / target
    size = sides / arithmetic.maximum(ratios[0], ratios[1])
    margins = arithmetic.maximum(casting.cast((target - size) / 2, dtypes.int32), 0)
    return pad_to_bounding_box(resized(image, casting.cast(size, dtypes.int32)), margins[0], margins[1], height, width)


def _mirror(images: Array, chosen: Array, *, axis: int) -> Array:
    if not chosen.ndim:
        return np.flip(images, axis) if chosen else images
    result = images.copy()
    # `take` moves whole pixels, where a reversed view is copied a number at a time.
    result[chosen] = images[chosen].take(np.arange(images.shape[axis])[::-1], axis)
    return result


def _mirror_rule(images: Value, chosen: Value, *, axis: int) -> Value | None:
    if isinstance(chosen, Rows | np.ndarray) and (lazy := DeferredImages.of(images)):
        if not chosen.shape:
            return fusion.flip(lazy, lazy.numbers(chosen), axis)
        if isinstance(chosen, Rows) and chosen.shape == lazy.batch:
            return fusion.flip(lazy, chosen.data, axis)
    if isinstance(images, Rows | np.ndarray) and isinstance(chosen, Rows | np.ndarray):
        return Rows(_mirror(*with_row_axis(images, chosen), axis=axis))
    return None


mirrored = op(unchanged, _mirror_rule, any_form=True)(_mirror)
"""`chosen` is one flag, or one for each image of a batch."""


def flip_left_right(image: Any) -> Any:
    return mirrored(as_images(image), convert(True), axis=-2)


def flip_up_down(image: Any) -> Any:
    return mirrored(as_images(image), convert(True), axis=-3)


def transpose(image: Any, name: str | None = None) -> Any:
    image = as_images(image)
    return shaping.transpose(image, [1, 0, 2] if image.ndim == 3 else [0, 2, 1, 3])


def _infer_turn(images: Static, k: Static) -> Static:
    assert images.dims
    *batch, height, width, channels = images.dims
    if k.value is None:
        height = width = height if height == width else None
    elif k.value % 2:
        height, width = width, height
    return Static(images.dtype, (*batch, height, width, channels))


@batched_op(_infer_turn)
def _turn(images: Array, k: Array) -> Array:
    return np.rot90(images, int(k), (-3, -2))


_turn.fused = fusion.turn


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Any:
    """Counter-clockwise."""
    return _turn(as_images(image), convert(k, dtypes.int32))


def _infer_boxes(images: Static, boxes: Static, indices: Static, size: Static, **options: Any) -> Static:
    count, channels = boxes.dims[0] if boxes.dims else None, images.dims[-1] if images.dims else None
    return Static(dtypes.float32, (count, *(size.as_shape() or (None, None)), channels))


@op(_infer_boxes)
def boxes_resized(images: Array, boxes: Array, indices: Array, size: Array, *, nearest: bool, outside: float) -> Array:
    if images.ndim != 4 or size.shape != (2,) or (size <= 0).any() or boxes.size != 4 * indices.size:
        raise ValueError("crop_and_resize takes a batch of images, four numbers and an index for each box, and a size")
    if ((indices < 0) | (indices >= len(images))).any():
        raise errors.OutOfRangeError(f"box_indices must be in [0, {len(images)}); got {indices}")
    out = new_array((len(indices), *size.tolist(), images.shape[3]), np.dtype(np.float32))
    for target, box, index in zip(out, boxes.reshape(-1, 4), indices):
        pixels = np.ascontiguousarray(images[index], None if images.dtype == np.uint8 else np.float32)
        down, across = (_positions(box[axis::2], pixels.shape[axis], target.shape[axis], nearest) for axis in (0, 1))
        float_images.sample(pixels, down, across, outside, target)
    return out


def _positions(ends: Array, side: int, count: int, nearest: bool) -> Array:
    (first, last), extent = ends, np.float32(side - 1)
    if count == 1:
        places = np.array([(first + last) / 2 * extent], np.float32)
    else:
        places = first * extent + np.arange(count, dtype=np.float32) * ((last - first) * extent / np.float32(count - 1))
    return np.where((places >= 0) & (places <= extent), np.floor(places + 0.5), places) if nearest else places


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Any:
    if method not in ("bilinear", "nearest"):
        raise ValueError(f'method must be "bilinear" or "nearest"; got {method!r}')
    inputs = convert(boxes, dtypes.float32), convert(box_indices, dtypes.int32), convert(crop_size, dtypes.int32)
    return boxes_resized(convert(image), *inputs, nearest=method == "nearest", outside=extrapolation_value)
