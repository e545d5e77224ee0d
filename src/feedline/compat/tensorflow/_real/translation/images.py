"""Decoding, resizing and colours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import image
from feedline.compat.tensorflow._image.resizing import resize_v1
from feedline.compat.tensorflow._real.translation import traits
from feedline.compat.tensorflow._real.translation.arrays import only_row
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, equal_for_sure, known, made_by, named
from feedline.compat.tensorflow._real.translation.traits import Trait

_KERNELS = {"triangle": "bilinear", "keyscubic": "bicubic"}


def _decoded(pixels: Any) -> Any:
    traits.note(Trait.HEAVY)
    return pixels


def _jpeg(decode: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs, channels, ratio, fancy_upscaling, dct_method: _decoded(
        decode(*inputs, channels, ratio, fancy_upscaling, dct_method=dct_method)
    )


def _on_each(images: Any, work: Callable[[Any], Any]) -> Any:
    """One image in a batch of one is worked on alone, so that the steps before and after it are fused."""
    row = only_row(images)
    if row is not None:
        row.set_shape([None] * 3)
    return work(images) if row is None else layer.expand_dims(work(row), 0)


def _resize(method: str) -> Callable[..., Any]:
    def entry(images: Any, size: Any, *, align_corners: bool, half_pixel_centers: bool = False) -> Any:
        images.set_shape([None] * 4)
        if half_pixel_centers:
            return _on_each(images, lambda each: image.resize(each, size, method))
        return _on_each(images, lambda each: resize_v1(each, size, method, align_corners))

    return entry


def _scale(images: Any, size: Any, scale: Any, shift: Any, *, kernel_type: str, antialias: bool) -> Any:
    if known(shift) != [0, 0] or not _fills(images, size, scale):
        raise Untranslatable("its function has a scale_and_translate that is not a plain resize")
    method = _KERNELS.get(kernel_type, kernel_type)
    return _on_each(images, lambda each: image.resize(each, size, method, antialias=antialias))


def _fills(images: Any, size: Any, scale: Any) -> bool:
    """Whether the scale is the size over the images' own, as `tf.image.resize` works it out."""
    if not (parts := made_by(scale, "math_divide")):
        sides = layer.cast(size, scale.dtype) / layer.cast(layer.shape(images)[1:3], scale.dtype)
        return known(scale) is not None and known(scale) == known(sides)
    wanted, own = (next(iter(made_by(part, "cast")), part) for part in parts)
    if not equal_for_sure(wanted, size):
        return False
    if known(own) is not None:
        return bool(known(own) == list(images.shape[1:3]))
    for shape in made_by(own, "subscript", parts=(slice(1, 3),)):
        measured = made_by(made_by(shape, "concatenated")[-1] if only_row(images) is not None else shape, "shape_of")
        return any(each is images or each is only_row(images) for each in measured)
    return False


def _boxes(images: Any, boxes: Any, places: Any, size: Any, *, method: str, extrapolation_value: float) -> Any:
    # The layer's error for this is OutOfRangeError, which would read as the end of the dataset.
    layer.Assert((places >= 0) & (places < layer.shape(images)[0]), ["box_indices are out of range:", places])
    return image.crop_and_resize(images, boxes, places, size, method, extrapolation_value)


OPERATIONS: Table = {
    **named(image, "AdjustContrastv2=adjust_contrast AdjustHue AdjustSaturation"),
    **named(image, "RGBToHSV=rgb_to_hsv HSVToRGB=hsv_to_rgb"),
    "ExtractImagePatches": lambda images, *, ksizes, strides, rates, padding: image.extract_patches(
        images, ksizes, strides, rates, padding
    ),
    "DepthwiseConv2dNative": lambda images, kernel, *, strides, padding: layer.nn.depthwise_conv2d(
        images, kernel, strides, padding
    ),
    "DecodeJpeg": _jpeg(image.decode_jpeg),
    "DecodeAndCropJpeg": _jpeg(image.decode_and_crop_jpeg),
    "DecodePng": lambda data, *, channels, dtype: _decoded(image.decode_png(data, channels, dtype)),
    "DecodeBmp": lambda data, *, channels: _decoded(image.decode_bmp(data, channels)),
    "DecodeGif": lambda data: _decoded(image.decode_gif(data)),
    "DecodeImage": lambda data, *, channels, dtype, expand_animations: _decoded(
        image.decode_image(data, channels, dtype, None, expand_animations)
    ),
    "ExtractJpegShape": lambda data, *, output_type: image.extract_jpeg_shape(data, output_type),
    # The other encoders are left out, as their bytes are not TensorFlow's. This one's are only ever decoded again.
    "EncodeJpegVariableQuality": lambda pixels, quality: image.encode_jpeg(pixels, quality=quality),
    "ResizeBilinear": _resize("bilinear"),
    "ResizeNearestNeighbor": _resize("nearest"),
    "ResizeBicubic": _resize("bicubic"),
    "ResizeArea": _resize("area"),
    "ScaleAndTranslate": _scale,
    "CropAndResize": _boxes,
}
