"""Resizing, on the core's resampler, with TensorFlow's own roundings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from feedline._internal import Array, LazyImages, Sampling, new_array
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Value
from feedline.compat.tensorflow._image.lazy_images import DeferredImages
from feedline.compat.tensorflow._ops import arithmetic, casting, math_functions, shaping


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = "bilinear", "nearest", "bicubic", "area"
    LANCZOS3, LANCZOS5, GAUSSIAN, MITCHELLCUBIC = "lanczos3", "lanczos5", "gaussian", "mitchellcubic"


_METHODS = [method for name, method in vars(ResizeMethod).items() if name.isupper()]
_METHODS_V1 = dict(enumerate(_METHODS[:4]))


def _infer_resize(images: Static, size: Static, *, sampling: Sampling) -> Static:
    assert images.dims
    sides = size.as_shape() or (None, None)
    if any(side is not None and side <= 0 for side in sides):
        sides = None, None
    return Static(dtypes.float32 if sampling.to_float else images.dtype, (*images.dims[:-3], *sides, images.dims[-1]))


def _sides(size: Array) -> tuple[int, int]:
    height, width = size.tolist()
    if min(height, width) <= 0:
        raise ValueError(f"an image cannot be resized to {height} x {width}")
    return height, width


def _resize_rule(images: Value, size: Value, *, sampling: Sampling) -> DeferredImages | None:
    lazy = DeferredImages.of(images, any_size=True)
    if lazy is None or not isinstance(size, Rows | np.ndarray) or size.shape != (2,):
        return None
    if (sizes := lazy.numbers(size).astype(np.int64)).min() <= 0:
        return None
    return lazy.edited(lambda run, own: run.resize_in_float32(own, sampling), sizes)


@op(_infer_resize, _resize_rule, any_form=True)
def resampled(images: Array, size: Array, *, sampling: Sampling) -> Array:
    sides = _sides(size)
    if images.dtype not in (np.uint8, np.float32):
        if not sampling.to_float:
            for axis, side in zip((-3, -2), sides):
                positions = np.arange(images.shape[axis], dtype=np.float32).reshape(1, -1)
                taken = LazyImages.single(positions).resize((1, side), sampling).array()
                images = images.take(taken[0].astype(int), axis)
            return images
        images = images.astype(np.float32)
    out = new_array(
        (*images.shape[:-3], *sides, images.shape[-1]), np.dtype(np.float32) if sampling.to_float else images.dtype
    )
    if count := math.prod(images.shape[:-3]):
        lazy = LazyImages.stacked(images.reshape(count, *images.shape[-3:]))
        lazy.resize_in_float32(sides, sampling).render(out.reshape(count, *out.shape[-3:]))
    return out


def _resize(images: Any, size: Any, sampling: Sampling, preserve_aspect_ratio: bool) -> Tensor:
    images = convert(images)
    if images.ndim not in (3, 4):
        raise ValueError(
            f"images must have 3 or 4 axes; got the shape {images.shape}. "
            "After decode_image, pass expand_animations=False or use set_shape"
        )
    try:
        size = convert(size, dtypes.int32)
        size.set_shape([2])
    except (TypeError, ValueError) as error:
        raise ValueError(f"size must be two int32 numbers, the height and the width: {error}") from None
    if preserve_aspect_ratio:
        sides = casting.cast(shaping.shape(images)[-3:-1], dtypes.float32)
        scales = casting.cast(size, dtypes.float32) / sides
        size = casting.cast(math_functions.rounded(arithmetic.minimum(scales[0], scales[1]) * sides), dtypes.int32)
    return resampled(images, size, sampling=sampling)  # type: ignore[no-any-return]


def resize(
    images: Any,
    size: Any,
    method: Any = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """The result is float32, on the scale of the input. Only "nearest" keeps the dtype."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}; got {method!r}")
    sampling = Sampling(method, antialias=bool(antialias), to_float=method != "nearest")
    return _resize(images, size, sampling, preserve_aspect_ratio)


def resize_v1(
    images: Any,
    size: Any,
    method: Any = 0,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """On the 1.x grids. `method` is a name, or 0 to 3 for bilinear, nearest, bicubic and area."""
    filter: Any = _METHODS_V1.get(method, method)
    if filter not in _METHODS_V1.values():
        raise ValueError(f"method must be one of {', '.join(_METHODS_V1.values())}; got {method!r}")
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers cannot both be set")
    sampling = Sampling(
        "sharp_bicubic" if filter == "bicubic" and not half_pixel_centers else filter,
        "half_pixel" if half_pixel_centers else "corners" if align_corners else "origin",
        to_float=filter != "nearest",
    )
    return _resize(images, size, sampling, preserve_aspect_ratio)
