"""Changes to the values of pixels. Integers span their dtype's range, and floats 0 to 1, which is never clipped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, hue_angle
from feedline._internal import adjust_hue as turn_hue
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.op_registry import aligned, convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows
from feedline.compat.tensorflow._image.geometry import require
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


def _on_images(kernel: Callable[..., Array], infer: Callable[..., Static] = unchanged, rank: int = 1) -> Any:
    """An operation on the last `rank` axes. Its other inputs are scalars; over a block, they broadcast by row."""

    def rule(images: Array | Rows, *amounts: Array | Rows, **attributes: Any) -> Rows | None:
        if len(images.shape) < rank or any(amount.shape for amount in amounts):
            return None
        return Rows(kernel(*aligned(images, *amounts), **attributes))

    return op(infer, rule)(kernel)


def _channel_means(images: Array) -> Array:
    if images.ndim < 3:
        raise ValueError(f"an image is height x width x channels; got the shape {list(images.shape)}")
    # NumPy is slow along a short last axis, so whole rows of pixels are added first.
    sums = images.sum(-3, np.float64, keepdims=True).sum(-2, keepdims=True)
    return np.asarray(sums / (images.shape[-3] * images.shape[-2]))


def _contrast(images: Array, factor: Array) -> Array:
    means = _channel_means(images).astype(images.dtype).repeat(images.shape[-2], -2)
    return np.asarray((images - means) * factor + means)


def _standardize(images: Array) -> Array:
    centered = images - _channel_means(images).mean(-1, keepdims=True).astype(images.dtype)
    variance = _channel_means(centered * centered).mean(-1, keepdims=True)
    return np.asarray(centered / np.sqrt(np.maximum(variance, 1 / np.prod(images.shape[-3:]))).astype(images.dtype))


_contrasted, _standardized = _on_images(_contrast, rank=3), _on_images(_standardize, rank=3)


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


def _brightest_and_chroma(red: Array, green: Array, blue: Array) -> tuple[Array, Array]:
    value = np.maximum(np.maximum(red, green), blue)
    return value, value - np.minimum(np.minimum(red, green), blue)


def _to_hsv(images: Array) -> Array:
    value, chroma = _brightest_and_chroma(*(planes := _planes(images)))
    hue = np.where(chroma > 0, hue_angle(planes, value, chroma) / (6 * chroma), 0)
    return np.concatenate([np.where(hue < 0, hue + 1, hue), np.where(value > 0, chroma / value, 0), value], -1)


def _from_hsv(images: Array) -> Array:
    hue, saturation, value = _planes(images)
    shares = np.abs(6 * hue - 3) - 1, 2 - np.abs(6 * hue - 2), 2 - np.abs(6 * hue - 4)
    return np.concatenate([(1 - saturation + saturation * share.clip(0, 1)) * value for share in shares], -1)


def _change_saturation(images: Array, factor: Array) -> Array:
    value, chroma = _brightest_and_chroma(*(planes := _planes(images)))
    gain = np.where((chroma > 0) & (value > 0), np.minimum(np.maximum(factor, 0), value / chroma), 0)
    return np.concatenate([value - (value - plane) * gain for plane in planes], -1)


@op(unchanged)
def hue_turned(images: Array, delta: Array) -> Array:
    if images.ndim < 3 or images.shape[-1] != 3:
        raise ValueError(f"an image needs 3 channels to have a hue; got the shape {list(images.shape)}")
    return turn_hue(images.reshape(1, -1, 3), float(delta)).reshape(images.shape)


def _infer_mix(images: Static, *, weights: Any) -> Static:
    return Static(images.dtype, images.dims and (*images.dims[:-1], len(weights)))


def _mix_channels(images: Array, *, weights: Any) -> Array:
    red, green, blue = _planes(images)
    return np.concatenate([red * r + green * g + blue * b for r, g, b in np.asarray(weights, images.dtype)], -1)


_as_hsv, _as_rgb, _saturated = _on_images(_to_hsv), _on_images(_from_hsv), _on_images(_change_saturation)
_mixed = _on_images(_mix_channels, _infer_mix)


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
    return joining.concat(
        [images if images.ndim is None else shaping.ensure_shape(images, [*images.shape[:-1], 1])] * 3, -1
    )
