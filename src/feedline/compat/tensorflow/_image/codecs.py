"""Decoders and encoders. As in TensorFlow, the content decides the format, and EXIF orientation is ignored."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import (
    Array,
    decode,
    decode_16_bit,
    decode_frames,
    encode_image,
    format_of,
    object_column,
    read_jpeg_shape,
)
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows
from feedline.compat.tensorflow._image.color import convert_image_dtype
from feedline.compat.tensorflow._image.geometry import crop
from feedline.compat.tensorflow._image.lazy_images import DeferredImages
from feedline.compat.tensorflow._ops.arithmetic import dtype_error
from feedline.compat.tensorflow._ops.array_utils import batched_op
from feedline.errors import FeedlineError
from feedline.image import Decode

__all__ = [
    "decode_and_crop_jpeg", "decode_bmp", "decode_gif", "decode_image", "decode_jpeg", "decode_png", "decode_webp",
    "encode_jpeg", "encode_png", "extract_jpeg_shape", "is_jpeg",
]  # fmt: skip

_UINT16 = dtypes.DTYPES["uint16"]
_MODES = {0: None, 1: "L", 3: "RGB", 4: "RGBA"}
_COMMON_FORMATS = "JPEG", "PNG", "GIF", "WEBP"
_MOST_PIXELS = 1 << 29
# libpng's shares of red, green and blue in a grey, in 32768ths.
_GRAY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)


class _Jpeg(Decode):
    def __init__(self, channels: int, ratio: int = 1, dct_method: str = "", fancy_upscaling: bool = True) -> None:
        super().__init__(_MODES.get(channels), max_pixels=_MOST_PIXELS)
        self.ratio, self.dct_method = ratio, dct_method
        self._fast = dct_method != "INTEGER_ACCURATE", not fancy_upscaling

    def _shrink(self, side: int) -> int:
        return self.ratio


@dataclass(frozen=True)
class _Request:
    channels: int
    jpeg: _Jpeg
    formats: tuple[str, ...] = _COMMON_FORMATS
    dtype: DType = dtypes.uint8
    rank: int | None = 3
    """None gives a frame axis to the formats that can be animated."""
    first_frame: bool = False
    """Whether an animation may be cut down to one image."""
    recover: bool = False

    def checked_format(self, data: bytes) -> str:
        format = format_of(data)
        if format not in self.formats:
            raise ValueError(f"this decoder takes {', '.join(self.formats)}, but the image is a {format}")
        allowed = {"JPEG": (0, 1, 3), "GIF": (0, 3), "WEBP": (0, 3, 4)}.get(format, tuple(_MODES))
        if self.channels not in allowed:
            raise ValueError(f"channels must be one of {allowed} for a {format}; got {self.channels}")
        if self.jpeg.ratio not in (1, 2, 4, 8) or self.jpeg.dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
            raise ValueError(f"ratio is 1, 2, 4 or 8, and dct_method INTEGER_FAST or INTEGER_ACCURATE; got {self.jpeg}")
        return format


def _infer_decode(contents: Static, *, request: _Request) -> Static:
    if contents.dims:
        raise ValueError(f"an encoded image is one string; got the shape {list(contents.dims)}. Decode before batching")
    dims = None if request.rank is None else (*[None] * (request.rank - 1), request.channels or None)
    return Static(request.dtype, dims)


def _decode_rule(contents: Rows, *, request: _Request) -> DeferredImages | None:
    if contents.shape or request.dtype is not dtypes.uint8 or request.rank == 4 or request.recover:
        return None
    formats, decoder = set(map(request.checked_format, contents.data)), request.jpeg
    # The core gives a PNG's grey by other weights than libpng's.
    if not formats <= ({"JPEG", "PNG"} if request.channels >= 3 else {"JPEG"}):
        return None
    if not request.channels and {read_jpeg_shape(data)[2] for data in contents.data} == {3}:
        decoder = copy.copy(decoder)
        decoder.mode = "RGB"
    return DeferredImages.of_runs(decoder._open(contents.data))


@op(_infer_decode, _decode_rule)
def decoded_image(contents: Array, *, request: _Request) -> Array:
    if contents.ndim:
        raise ValueError(f"an encoded image is one string; got the shape {list(contents.shape)}")
    data = contents.item()
    format = request.checked_format(data)
    if format in ("GIF", "WEBP"):
        pixels = _frames(data, format, request)
    elif format == "PNG":
        pixels = _png(data, request)
        if request.dtype is _UINT16 and pixels.dtype == np.uint8:
            pixels = pixels * np.uint16(257)
    elif format == "BMP":
        pixels = decode(data, mode=_MODES[request.channels], max_pixels=_MOST_PIXELS)
    else:
        try:
            pixels = request.jpeg._open(object_column([data]))[0].array()
        except FeedlineError as error:
            if request.recover:
                raise Unsupported(f"try_recover_truncated is not supported, and {error}") from None
            raise
    pixels = convert_image_dtype(pixels, request.dtype).array if pixels.dtype != request.dtype.numpy else pixels
    return pixels[None] if request.rank == 4 and pixels.ndim == 3 else pixels


def _frames(data: bytes, format: str, request: _Request) -> Array:
    channels = request.channels or (3 if format == "GIF" else decode(data, mode=None).shape[2])
    frames = decode_frames(data, mode="RGBA" if channels == 4 else "RGB", max_pixels=_MOST_PIXELS)
    if request.rank != 3:
        return frames
    if len(frames) > 1 and not request.first_frame:
        raise ValueError(f"the {format} has {len(frames)} frames. Use decode_gif or decode_image")
    return frames[0, ...]


def _png(data: bytes, request: _Request) -> Array:
    deep = request.dtype is not dtypes.uint8 and data[24:25] == b"\x10"
    if deep:
        stored = decode_16_bit(data, max_pixels=_MOST_PIXELS)
    else:
        stored = decode(data, mode=_MODES[request.channels if request.channels > 1 else 0], max_pixels=_MOST_PIXELS)
    if request.channels in (0, stored.shape[2]):
        return stored
    colors, alpha = np.split(stored, [3 if stored.shape[2] > 2 else 1], axis=2)
    if request.channels == 1:
        gray = colors if colors.shape[2] == 1 else (colors @ _GRAY_WEIGHTS + deep * 16384 >> 15)[..., None]
        return gray.astype(stored.dtype)
    pixels = np.full((*stored.shape[:2], request.channels), np.iinfo(stored.dtype).max, stored.dtype)
    pixels[..., :3] = colors
    if alpha.size:
        pixels[..., 3:] = alpha
    return pixels


def _decode(contents: Any, channels: int, **options: Any) -> Tensor:
    request = _Request(channels, **{"jpeg": _Jpeg(channels), **options})
    return decoded_image(convert(contents, dtypes.string), request=request)  # type: ignore[no-any-return]


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A damaged image is an error, even with `try_recover_truncated`."""
    jpeg = _Jpeg(channels, ratio, dct_method, fancy_upscaling)
    return _decode(contents, channels, jpeg=jpeg, recover=try_recover_truncated)


def decode_and_crop_jpeg(contents: Any, crop_window: Any, *arguments: Any, **options: Any) -> Tensor:
    """`crop_window` is top, left, height and width. The other arguments are those of `decode_jpeg`."""
    window = convert(crop_window, dtypes.int32)
    window.set_shape([4])
    return crop(decode_jpeg(contents, *arguments, **options), window[0], window[1], window[2], window[3])


def decode_png(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None) -> Tensor:
    if as_dtype(dtype) not in (dtypes.uint8, _UINT16):
        raise dtype_error(f"decode_png gives uint8 or uint16; got {dtype!r}")
    return _decode(contents, channels, dtype=as_dtype(dtype))


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    return _decode(contents, channels, formats=("BMP",))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    return _decode(contents, 3, rank=4)


def decode_webp(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None) -> Tensor:
    return _decode(contents, channels, formats=("WEBP",), dtype=as_dtype(dtype), rank=4)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """With `expand_animations` a GIF or WebP has an axis of frames, so a trace does not know the result's rank."""
    decoded = as_dtype(dtype) if as_dtype(dtype) in (dtypes.uint8, dtypes.float32) else _UINT16
    formats, rank = (*_COMMON_FORMATS, "BMP"), None if expand_animations else 3
    image = _decode(contents, channels or 0, formats=formats, dtype=decoded, rank=rank, first_frame=True)
    return convert_image_dtype(image, dtype)  # type: ignore[no-any-return]


@batched_op(lambda contents, *, dtype: Static(dtype, (3,)))
def jpeg_shape(rows: Array, *, dtype: DType) -> Array:
    return np.array([read_jpeg_shape(data) for data in rows.reshape(len(rows))], dtype.numpy)


def extract_jpeg_shape(contents: Any, output_type: Any = dtypes.int32, name: str | None = None) -> Any:
    return jpeg_shape(convert(contents, dtypes.string), dtype=as_dtype(output_type))


def _starts_as_jpeg(contents: Array) -> Array:
    return np.array([data.startswith(b"\xff\xd8\xff") for data in contents.flat], bool).reshape(contents.shape)


_is_jpeg = elementwise(_starts_as_jpeg, dtypes.bool_)


def is_jpeg(contents: Any, name: str | None = None) -> Any:
    return _is_jpeg(convert(contents, dtypes.string))


def _saved(pixels: Array, format: str, **options: Any) -> bytes:
    if pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in ((1, 3) if format == "JPEG" else (1, 2, 3, 4)):
        raise ValueError(f"a {format} cannot hold an image of the shape {list(pixels.shape)}")
    if pixels.dtype != np.uint8 and pixels.shape[2] > 1:
        raise Unsupported("encode_png of uint16 is supported for one channel only")
    return encode_image(pixels, format, **options)


@op(lambda image, *, level: Static(dtypes.string, image.dims and image.dims[:-3]))
def encoded_png(images: Array, *, level: int) -> Array:
    batch = images.shape[:-3]
    files = (_saved(images[index], "PNG", compress_level=level) for index in np.ndindex(batch))
    return object_column(files).reshape(batch)


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Any:
    image = convert(image)
    if image.dtype not in (dtypes.uint8, _UINT16):
        raise dtype_error(f"encode_png takes uint8 or uint16; got {image.dtype!r}. Use convert_image_dtype")
    return encoded_png(image, level=compression)


@op(lambda image, quality, **options: Static(dtypes.string, ()))
def encoded_jpeg(image: Array, quality: Array, *, format: str = "", **options: Any) -> bytes:
    if not 0 <= quality <= 100:
        raise ValueError(f"quality must be from 0 to 100; got {quality}")
    if format and image.shape[2:] != ({"grayscale": 1, "rgb": 3}.get(format),):
        raise ValueError(f"the format {format!r} does not suit an image of the shape {list(image.shape)}")
    return _saved(image, "JPEG", quality=max(int(quality), 1), **options)


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: Any = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str | bytes = "",
    name: str | None = None,
) -> Any:
    image = convert(image, hint=dtypes.uint8)
    if image.dtype is not dtypes.uint8:
        raise dtype_error(f"encode_jpeg takes uint8; got {image.dtype!r}. Use convert_image_dtype")
    if density_unit != "in":
        raise Unsupported('encode_jpeg supports only density_unit="in"')
    return encoded_jpeg(
        image,
        convert(quality),
        format=format,
        progressive=progressive,
        optimize=optimize_size,
        subsampling=-1 if chroma_downsampling else 0,
        dpi=(x_density, y_density),
        xmp=convert(xmp_metadata).numpy(),
    )


def adjust_jpeg_quality(image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None) -> Any:
    image = convert(image)
    encoded = encode_jpeg(convert_image_dtype(image, dtypes.uint8, saturate=True), quality=jpeg_quality)
    decoded = decode_jpeg(encoded, image.shape[-1] or 0, dct_method=dct_method)
    return convert_image_dtype(decoded, image.dtype, saturate=True)
