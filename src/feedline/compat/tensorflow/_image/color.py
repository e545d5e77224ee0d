"""Changes to the values of pixels. Integers span their dtype's range, and floats 0 to 1, which is never clipped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, LazyImages, float_images, hue_angle, new_array
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.op_registry import Op, convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Value, as_column
from feedline.compat.tensorflow._image.geometry import require
from feedline.compat.tensorflow._image.lazy_images import DeferredImages
from feedline.compat.tensorflow._ops import casting, joining, shaping
from feedline.compat.tensorflow._ops.arithmetic import dtype_error
from feedline.compat.tensorflow._ops.array_utils import unchanged

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation", "convert_image_dtype",
    "grayscale_to_rgb", "hsv_to_rgb", "per_image_standardization", "rgb_to_grayscale", "rgb_to_hsv", "rgb_to_yiq",
    "rgb_to_yuv", "yiq_to_rgb", "yuv_to_rgb",
]  # fmt: skip

_GRAY = [[0.2989, 0.587, 0.114]]
_YUV = [[0.299, 0.587, 0.114], [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]]
_YIQ = [[0.299, 0.587, 0.114], [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]]
# Not quite the inverse, as in TensorFlow.
_FROM_YIQ = [[1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]]


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Any:
    image, dtype = convert(image), as_dtype(dtype)
    given, cast = image.dtype, casting.saturate_cast if saturate else casting.cast
    if not (dtype.is_floating or dtype.is_integer):
        raise AttributeError(f"an image holds integers or floats; got {dtype!r}")
    if given is dtype or (given.is_floating and dtype.is_floating):
        return casting.cast(image, dtype)
    if dtype.is_floating:
        return casting.cast(image, dtype) * (1 / given.max)
    if given.is_floating:
        return cast(image * (dtype.max + 0.5), dtype)
    if given.max > dtype.max:
        return cast(image // ((given.max + 1) // (dtype.max + 1)), dtype)
    return cast(image, dtype) * ((dtype.max + 1) // (given.max + 1))


def _in_floats(image: Any, change: Callable[..., Any], *amounts: Any) -> Any:
    image = convert(image)
    floats = image if image.dtype.name == "float16" else convert_image_dtype(image, dtypes.float32)
    changed = change(floats, *(casting.cast(amount, floats.dtype) for amount in amounts))
    return convert_image_dtype(changed, image.dtype, saturate=True)


def adjust_brightness(image: Any, delta: Any) -> Any:
    return _in_floats(image, lambda floats, delta: floats + delta, delta)


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    require(gamma >= 0, f"gamma cannot be negative; got {gamma}")
    return _in_floats(image, lambda floats, gamma, gain: gain * floats**gamma, gamma, gain)


def _on_colors(kernel: Callable[..., Array], infer: Callable[..., Static] = unchanged) -> Op:
    """An operation on the last axis alone."""
    return op(infer, lambda rows, **options: Rows(kernel(rows.data, **options)) if rows.shape else None)(kernel)


def _on_pixels(change: Callable[..., DeferredImages], channels: int | None = None) -> Op:
    """An operation that the core does in float32. `change` takes images, and numbers for each scalar after them."""

    def kernel(images: Array, *amounts: Array) -> Array:
        if images.ndim < 3 or channels not in (None, images.shape[-1]):
            raise ValueError(f"an image is height x width x {channels or 'channels'}; got {list(images.shape)}")
        if any(amount.ndim for amount in amounts):
            raise ValueError(f"the amount of a change must be a scalar; got the shape {list(amounts[0].shape)}")
        if not images.size:
            return images
        pixels = images.astype(np.float32, copy=False).reshape(-1, *images.shape[-3:])
        lazy = DeferredImages.of_runs([LazyImages.stacked(pixels)])
        changed = as_column(change(lazy, *map(lazy.numbers, amounts)), len(pixels))
        return np.reshape(changed, images.shape).astype(images.dtype, copy=False)  # type: ignore[arg-type]

    def rule(images: Value, *amounts: Any) -> DeferredImages | None:
        lazy = DeferredImages.of(images, any_size=True)
        if lazy is None or lazy.channels is None or channels not in (None, lazy.channels):
            return None
        scalars = all(isinstance(amount, Rows | np.ndarray) and not amount.shape for amount in amounts)
        return change(lazy, *map(lazy.numbers, amounts)) if scalars else None

    kernel.__name__ = change.__name__
    return op(unchanged, rule, any_form=True)(kernel)


def _channel_means(images: DeferredImages, centres: Array | None = None) -> Array:
    return float_images.channel_means(images.pixels(), centres).reshape(images.count, -1)


def _contrast(images: DeferredImages, factors: Array) -> DeferredImages:
    means = _channel_means(images)
    return images.calculated(("-", means), ("*", factors), ("+", means))


def _standardize(images: DeferredImages) -> DeferredImages:
    means = _channel_means(images).mean(1, keepdims=True)
    variances = _channel_means(images, means).mean(1, keepdims=True)
    least = 1 / images.shapes[..., -3:].prod(-1, keepdims=True)
    return images.calculated(("-", means), ("/", np.sqrt(np.maximum(variances, least))))


def _change_saturation(images: DeferredImages, factors: Array) -> DeferredImages:
    return images.changed(float_images.scale_saturation, factors, 3)


def _turn_hue(images: DeferredImages, turns: Array) -> DeferredImages:
    return images.changed(float_images.turn_hue, turns, 3)


_contrasted, _standardized = _on_pixels(_contrast), _on_pixels(_standardize)
_saturated, hue_turned = _on_pixels(_change_saturation, 3), _on_pixels(_turn_hue, 3)


def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    return _in_floats(images, _contrasted, contrast_factor)


def per_image_standardization(image: Any) -> Any:
    image = convert(image)
    require(image.ndim is None or image.ndim >= 3, f"an image has at least 3 axes; got the shape {image.shape}")
    return _standardized(casting.cast(image, dtypes.float32))


def _planes(images: Array) -> list[Array]:
    """Each keeps a channel axis of length 1."""
    if images.shape[-1:] != (3,):
        raise ValueError(f"the last axis must hold 3 channels; got the shape {list(images.shape)}")
    return [images[..., channel, None].copy() for channel in range(3)]


def _natively(change: Callable[[Array, Array], None], images: Array) -> Array | None:
    if images.dtype != np.float32 or images.shape[-1:] != (3,):
        return None
    change(np.require(images, requirements=["C", "A"]), out := new_array(images.shape, images.dtype))
    return out


def _to_hsv(images: Array) -> Array:
    if (converted := _natively(float_images.rgb_to_hsv, images)) is not None:
        return converted
    red, green, blue = planes = _planes(images)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    hue = np.where(chroma > 0, hue_angle(planes, value, chroma) / (6 * chroma), 0)
    return np.concatenate([np.where(hue < 0, hue + 1, hue), np.where(value > 0, chroma / value, 0), value], -1)


def _from_hsv(images: Array) -> Array:
    if (converted := _natively(float_images.hsv_to_rgb, images)) is not None:
        return converted
    hue, saturation, value = _planes(images)
    shares = np.abs(6 * hue - 3) - 1, 2 - np.abs(6 * hue - 2), 2 - np.abs(6 * hue - 4)
    return np.concatenate([(1 - saturation + saturation * share.clip(0, 1)) * value for share in shares], -1)


def _infer_mix(images: Static, *, weights: Any) -> Static:
    return Static(images.dtype, images.dims and (*images.dims[:-1], len(weights)))


def _mix_channels(images: Array, *, weights: Any) -> Array:
    red, green, blue = _planes(images)
    return np.concatenate([red * r + green * g + blue * b for r, g, b in np.asarray(weights, images.dtype)], -1)


def _mix_natively(images: Value, *, weights: Any) -> DeferredImages | None:
    if (lazy := DeferredImages.of(images)) is None or lazy.channels != 3:
        return None
    return lazy.changed(float_images.mix_channels, np.ravel(weights), len(weights))


_as_hsv, _as_rgb, _mixed = _on_colors(_to_hsv), _on_colors(_from_hsv), _on_colors(_mix_channels, _infer_mix)
_mixed.fused = _mix_natively


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Any:
    return _in_floats(image, _saturated, saturation_factor)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Any:
    require(abs(delta) <= 1, f"delta must be from -1 to 1; got {delta}")
    return _in_floats(image, hue_turned, delta)


def _floats(images: Any) -> Tensor:
    if not (tensor := convert(images)).dtype.is_floating:
        raise dtype_error(f"colours are converted as floats; got {tensor.dtype!r}. Use convert_image_dtype")
    return tensor


def rgb_to_hsv(images: Any, name: str | None = None) -> Any:
    return _as_hsv(_floats(images))


def hsv_to_rgb(images: Any, name: str | None = None) -> Any:
    return _as_rgb(_floats(images))


def rgb_to_yuv(images: Any) -> Any:
    return _mixed(_floats(images), weights=_YUV)


def yuv_to_rgb(images: Any) -> Any:
    return _mixed(_floats(images), weights=np.linalg.inv(_YUV))


def rgb_to_yiq(images: Any) -> Any:
    return _mixed(_floats(images), weights=_YIQ)


def yiq_to_rgb(images: Any) -> Any:
    return _mixed(_floats(images), weights=_FROM_YIQ)


def rgb_to_grayscale(images: Any, name: str | None = None) -> Any:
    images = convert(images)
    return convert_image_dtype(_mixed(convert_image_dtype(images, dtypes.float32), weights=_GRAY), images.dtype)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Any:
    images = convert(images)
    if images.ndim is None:
        return joining.concat([images] * 3, -1)
    return joining.tile(shaping.ensure_shape(images, [*images.shape[:-1], 1]), [*[1] * (images.ndim - 1), 3])
