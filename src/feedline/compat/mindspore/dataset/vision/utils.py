"""The enumerations, and functions that read, write and measure one image."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from feedline import image as native
from feedline._internal import Array, decode, encoded_bytes
from feedline.compat.mindspore._failures import missing_from, running
from feedline.compat.mindspore.dataset.vision._arguments import (
    AutoAugmentPolicy,
    Border,
    ConvertMode,
    ImageBatchFormat,
    ImageReadMode,
    Inter,
    member,
)
from feedline.compat.mindspore.dataset.vision._images import as_lazy_image

__all__ = [
    "AutoAugmentPolicy", "Border", "ConvertMode", "ImageBatchFormat", "ImageReadMode", "Inter", "decode_image",
    "encode_jpeg", "encode_png", "get_image_num_channels", "get_image_size", "read_file", "read_image", "write_file",
    "write_jpeg", "write_png",
]  # fmt: skip
__getattr__ = missing_from("mindspore.dataset.vision.utils")

FileName = str | os.PathLike[str]


def read_file(filename: FileName) -> Array:
    """The file's bytes, as uint8."""
    with running():
        return np.fromfile(filename, np.uint8)


def write_file(filename: FileName, data: Array) -> None:
    """Write a uint8 array's bytes."""
    with running():
        Path(filename).write_bytes(np.asarray(data).astype(np.uint8, casting="safe").tobytes())


def decode_image(data: bytes | Array, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """uint8 pixels of H x W x C."""
    channels = (None, "L", "RGB")[member("mode", mode, ImageReadMode)]
    with running():
        return decode(encoded_bytes(data), mode=channels)


def read_image(filename: FileName, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """The file's pixels, as uint8 of H x W x C."""
    return decode_image(read_file(filename), mode)


def _encoded(image: Any, encode: native.Encode) -> Array:
    with running():
        return np.frombuffer(bytearray(encode(np.asarray(image))), np.uint8)


def encode_jpeg(image: Any, quality: int = 75) -> Array:
    """The bytes of a JPEG file, as uint8."""
    return _encoded(image, native.Encode("jpeg", quality))


def encode_png(image: Any, compression_level: int = 6) -> Array:
    """The bytes of a PNG file, as uint8. The level changes no pixel, and 6 is always used."""
    return _encoded(image, native.Encode("png"))


def write_jpeg(filename: FileName, image: Any, quality: int = 75) -> None:
    """Write a JPEG file."""
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: FileName, image: Any, compression_level: int = 6) -> None:
    """Write a PNG file."""
    write_file(filename, encode_png(image, compression_level))


def get_image_size(image: Any) -> list[int]:
    """The height and the width."""
    return list(as_lazy_image(image).size)


def get_image_num_channels(image: Any) -> int:
    """1 for an image with no axis of channels."""
    return as_lazy_image(image).channels
