"""Transforms of the pixels' scale, type and layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import image as native
from feedline._internal import Array, ImageStep, LazyImages, Shape, choice, flag, luma, number, within
from feedline.compat.mindspore.common.dtype import _numpy_type
from feedline.compat.mindspore.dataset._operation import TensorOperation, to_pil
from feedline.compat.mindspore.dataset.vision._arguments import ConvertMode, member
from feedline.compat.mindspore.dataset.vision._base import Draws, Transform, VisionOp
from feedline.compat.mindspore.dataset.vision._images import as_lazy_image, joined
from feedline.errors import SchemaError

__all__ = ["HWC2CHW", "ConvertColor", "Normalize", "NormalizePad", "Rescale", "ToNumpy", "ToPIL", "ToTensor", "ToType"]


class _Arithmetic(Transform):
    _keeps_pil = False
    _takes_blocks = True
    _step: native.Rescale | native.Normalize

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._step._edit(image, draws)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return self._step._type_after(element, shape)


class Rescale(_Arithmetic):
    def __init__(self, rescale: float, shift: float) -> None:
        self._step = native.Rescale(number("rescale", rescale), number("shift", shift))


class _NormalizePlanes(ImageStep):
    """The layout is changed last, so the arithmetic still finds the channels where it expects them."""

    _takes_channels_first = _puts_channels_first = True

    def __init__(self, step: native.Rescale | native.Normalize) -> None:
        self._step = step

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        return self._step._edit(images, draws)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return "float32", shape


class Normalize(_Arithmetic):
    """(pixel - mean) / std in float32, with one value for all channels or one for each."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        if not (isinstance(mean, list | tuple) and isinstance(std, list | tuple)):
            raise TypeError(f"mean and std must be lists or tuples; got {mean!r:.60} and {std!r:.60}")
        if len(mean) != len(std) or not mean:
            raise ValueError(f"mean and std must have a value for each channel; got {mean!r:.60} and {std!r:.60}")
        self._mean = [within("mean", each, 0, 255) for each in mean]
        self._std = [within("std", each, 0, 255) for each in std]
        self._step = native.Normalize(self._mean, self._std)
        self._is_hwc = flag("is_hwc", is_hwc)

    def _native(self) -> Any:
        return super()._native() if self._is_hwc else None

    def _native_after_channels_first(self) -> ImageStep | None:
        return _NormalizePlanes(self._step)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        if self._is_hwc or np.ndim(value) < 3:
            return super()._on_value(value, draws)
        planes = np.asarray(value, np.float32)
        mean, std = (np.array(constants, np.float32)[:, None, None] for constants in (self._mean, self._std))
        if len(mean) not in (1, planes.shape[-3]):
            raise SchemaError(f"there are values for {len(mean)} channels, but the CHW image is {planes.shape}")
        result = planes - mean
        result /= std
        return result


class NormalizePad(VisionOp):
    """Normalizes, and adds a channel of zeros."""

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32", is_hwc: bool = True
    ) -> None:
        self._normalize, self._dtype = Normalize(mean, std, is_hwc), choice("dtype", dtype, ("float32", "float16"))

    def _on_value(self, value: Any, draws: Draws) -> Any:
        pixels, axis = self._normalize._on_value(value, ()), -1 if self._normalize._is_hwc else -3
        pixels = np.expand_dims(pixels, axis) if pixels.ndim == 2 else pixels
        return np.concatenate([pixels, np.zeros_like(pixels.take([0], axis))], axis, dtype=self._dtype)


class HWC2CHW(Transform):
    """An image with no axis of channels stays as it is."""

    _keeps_pil = False
    _puts_channels_first = _takes_blocks = True

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        if not image.has_channel_axis:
            return image
        if type(image) is not LazyImages:
            return as_lazy_image(image.array().transpose(2, 0, 1))
        image.channels_first = True
        return image

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return element, (*shape[2:], *shape[:2])


class ToTensor(Transform):
    """Divides by 255, and puts the channels first."""

    _keeps_pil = False
    _puts_channels_first = _takes_blocks = True

    def __init__(self, output_type: Any = np.float32) -> None:
        self._dtype = _numpy_type(output_type)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        image = image.calculate((("/", (255.0,)),))
        image.channels_first = True
        return image

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return "float32", (*(shape[2:] or (1,)), *shape[:2])

    def _native(self) -> Any:
        return super()._native() if self._dtype == np.float32 else None

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return super()._on_value(value, draws).astype(self._dtype, copy=False)


class ToPIL(VisionOp):
    _gives_pil = True

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return to_pil(value)

    def _on_arrays(self) -> TensorOperation | None:
        return _AsIfPil()


class _AsIfPil(Transform):
    """The array that a PIL image of it would give."""

    _takes_blocks = True

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        if image.dtype == np.uint8 and (image.channels == 3 or not image.has_channel_axis):
            return image
        return joined([np.array(to_pil(pixels)) for pixels in image.arrays()])

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return element, shape[:2] if shape[2:] == (1,) else shape

    def __repr__(self) -> str:
        return "ToPIL()"


class ToNumpy(VisionOp):
    def _on_value(self, value: Any, draws: Draws) -> Any:
        return np.array(value)


class ToType(VisionOp):
    def __init__(self, data_type: Any) -> None:
        self._dtype = _numpy_type(data_type)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return np.asarray(value).astype(self._dtype)


class ConvertColor(VisionOp):
    def __init__(self, convert_mode: ConvertMode) -> None:
        name = member("convert_mode", convert_mode, ConvertMode).name
        self._source, self._target = name.removeprefix("COLOR_").split("2")

    def _on_value(self, value: Any, draws: Draws) -> Any:
        pixels = np.asarray(value)
        planes = np.atleast_3d(pixels).transpose(2, 0, 1)
        gray = self._source == "GRAY"
        if len(planes) not in ((1,) if gray else (1, 3, 4) if self._target != "GRAY" else (3, 4)):
            raise SchemaError(f"an image of the shape {pixels.shape} is not {self._source}")
        named: dict[str, Array] = {"A": np.full_like(planes[0], 1 if pixels.dtype.kind == "f" else 255)}
        named.update(zip("RGB", [planes[0]] * 3) if len(planes) == 1 else zip(self._source[:3] + "A", planes))
        if self._target == "GRAY":
            return luma(np.stack([named[each] for each in "RGB"]))
        return np.dstack([named[each] for each in self._target])
