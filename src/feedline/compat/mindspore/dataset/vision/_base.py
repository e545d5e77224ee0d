"""A vision transform is an edit of native `LazyImages`, so that a list of them runs as one step.

What those cannot hold (PIL images, other types of number, stacks of images) meets the same edits one by one.
"""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import Field
from feedline._internal import (
    Array,
    Column,
    ImageStep,
    LazyImages,
    Numbers,
    Sampling,
    Shape,
    Step,
    object_column,
    uniform_draws,
    within,
)
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.dataset._operation import TensorOperation
from feedline.errors import SchemaError

Draws = Sequence[float]


def is_pil(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def to_pil(value: Any) -> Any:
    from PIL import Image

    if is_pil(value):
        return value
    return Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value)


def rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats as this type. Whole numbers are the nearest that it holds."""
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _is_native(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim in (2, 3) and value.dtype in (np.uint8, np.float32)


def as_lazy_image(value: Any) -> LazyImages:
    if _is_native(value) or isinstance(value, bytes):
        return LazyImages.single(value)
    return PilImage(value) if is_pil(value) else _EagerImage(np.asarray(value))


def padded(image: Array, margins: Sequence[int], fill: Sequence[float], mode: Any = "constant") -> Array:
    """Of any type. Margins are top, bottom, left and right."""
    top, bottom, left, right = margins
    if mode != "constant":
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode)
    height, width = image.shape[:2]
    result = np.empty((top + height + bottom, left + width + right, *image.shape[2:]), image.dtype)
    result[0] = for_channels(fill, math.prod(image.shape[2:]))
    result[1:] = result[0]
    result[top : top + height, left : left + width] = image
    return result


def for_channels(fill: Sequence[float], channels: int) -> list[float]:
    """A colour is cut to the channels, and further channels get 0."""
    return [*fill, *[0] * channels][:channels]


class _EagerImage(LazyImages):
    """One image of any numeric type, which is edited at once. Crops and flips keep every bit."""

    def __init__(self, pixels: Array) -> None:
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
            raise SchemaError(f"an image is H x W or H x W x C numbers; got {pixels.dtype} {pixels.shape}", "Decode it")
        super().__init__([pixels], 1, pixels.shape[:2], pixels.shape[2:], pixels.dtype)
        self._pixels = pixels

    def array(self) -> Array:
        return self._pixels.copy()

    def _crop(self, method: Callable[..., None], *arguments: Any) -> LazyImages:
        super()._crop(method, *arguments)
        return self._part(*self._geometries.corner(0), *self.size)

    def _part(self, top: int, left: int, height: int, width: int) -> LazyImages:
        return _EagerImage(self._pixels[top : top + height, left : left + width])

    def flip(self, vertically: bool, probability: float = 1, draws: Numbers = (0,)) -> LazyImages:
        return self._mirrored(vertically) if draws[0] < probability else self

    def _mirrored(self, vertically: bool) -> LazyImages:
        return _EagerImage(np.flip(self._pixels, 0 if vertically else 1))

    def pad(self, margins: Any, fill: Sequence[float], mode: str = "constant") -> LazyImages:
        return as_lazy_image(padded(self.array(), margins, fill, mode))

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        resized = LazyImages.single(self._pixels.astype(np.float32)).resize(sizes, sampling)
        return as_lazy_image(rounded(resized.array(), self._pixels.dtype))

    def calculate(self, operations: tuple[Any, ...]) -> LazyImages:
        return LazyImages.single(self.array().astype(np.float32)).calculate(operations)


class PilImage(_EagerImage):
    """Pillow does the work, as it does in MindSpore, and a palette survives."""

    def __init__(self, image: Any) -> None:
        bands = len(image.getbands())
        LazyImages.__init__(self, [], 1, (image.height, image.width), (bands,) * (bands > 1), np.dtype(np.uint8))
        self.pil = image

    def array(self) -> Array:
        return np.array(self.pil)

    def _part(self, top: int, left: int, height: int, width: int) -> LazyImages:
        return PilImage(self.pil.crop((left, top, left + width, top + height)))

    def _mirrored(self, vertically: bool) -> LazyImages:
        return PilImage(self.pil.transpose(int(vertically)))

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        from PIL import Image

        names = {"sharp_bicubic": "bicubic", "lanczos3": "lanczos", "area": "box"}
        method = Image.Resampling[names.get(sampling.filter, sampling.filter).upper()]
        height, width = np.ravel(sizes).tolist()
        return PilImage(self.pil.resize((width, height), method))


class VisionOp(TensorOperation):
    """Its `repr` shows its arguments. Its result for one row is a function of the value and a random key."""

    _draws = 0
    """How many numbers, uniform in [0, 1), it takes for each row."""
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        self = super().__new__(cls)
        self._given = arguments, named
        return self

    def __init__(self) -> None:
        pass

    def __repr__(self) -> str:
        arguments = inspect.signature(type(self).__init__).bind(self, *self._given[0], **self._given[1]).arguments
        shown = (f"{name}={value!r}" for name, value in list(arguments.items())[1:])
        return f"{type(self).__name__}({', '.join(shown)})"

    def _on_value(self, value: Any, draws: Draws) -> Any:
        raise NotImplementedError

    def _native(self) -> ImageStep | None:
        return None

    @property
    def _steps(self) -> Sequence[Step] | None:  # type: ignore[override]
        return [_VisionStep((self,), self._native())]

    def _next_draws(self) -> Draws:
        return uniform_draws(np.array([_seeds.next_key()], np.uint64), self._draws)[0].tolist() if self._draws else ()

    def _apply(self, *values: Any) -> Any:
        """Several values share their draws, so that an image and its mask stay aligned."""
        draws = self._next_draws()
        results = tuple(self._on_value(_unwrapped(value), draws) for value in values)
        return results[0] if len(results) == 1 else results


def _unwrapped(value: Any) -> Any:
    if not (is_pil(value) or isinstance(value, np.ndarray | bytes) or hasattr(value, "asnumpy")):
        raise TypeError(f"an image must be a NumPy array or a PIL image; got {type(value).__name__}")
    return value.asnumpy() if hasattr(value, "asnumpy") else value


class Transform(VisionOp):
    """It overrides `_edit`, or `_pixels` if it needs the array."""

    _keeps_pil = True
    _size: tuple[int, int] | None = None
    """The height and width of every result, if they are always the same."""
    _keeps_size = True
    _takes_encoded = _puts_channels_first = False
    _takes_blocks = False
    """Whether `_edit` may be given many images, with a key for each in place of draws."""

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        raise NotImplementedError

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return as_lazy_image(self._pixels(image.array(), draws))

    def _open_one(self, value: Any) -> LazyImages:
        return as_lazy_image(value)

    def _open(self, column: Any) -> list[LazyImages]:
        return LazyImages.runs(column)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        size = self._size or ((shape[0], shape[1]) if self._keeps_size else (None, None))
        return element, (*size, *shape[2:])

    def _native(self) -> ImageStep | None:
        return _EditStep(self)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        if isinstance(value, np.ndarray) and value.ndim > 3:
            return np.stack([self._on_value(frame, draws) for frame in value])
        image = self._edit(self._open_one(value), draws)
        if is_pil(value) and self._keeps_pil:
            return image.pil if isinstance(image, PilImage) else to_pil(image.array())
        pixels = image.array()
        return pixels.copy() if isinstance(value, np.ndarray) and np.may_share_memory(pixels, value) else pixels


class _EditStep(ImageStep):
    def __init__(self, transform: Transform) -> None:
        self._transform, self._random = transform, transform._draws > 0
        for name in "_takes_encoded", "_puts_channels_first", "_takes_blocks", "_open", "_type_after":
            setattr(self, name, getattr(transform, name))

    def _draws_from(self, keys: Array) -> Any:
        return keys if self._takes_blocks else uniform_draws(keys, self._transform._draws).tolist()

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        return self._transform._edit(images, draws if self._takes_blocks else draws[0])


class _VisionStep(Step):
    """Neighbouring transforms: as one native step where the values allow it, and otherwise in turn."""

    def __init__(self, transforms: tuple[VisionOp, ...], native: Step | None) -> None:
        self._transforms, self._native = transforms, native
        self._random, self._fixed = any(each._draws for each in transforms), native._fixed if native else None
        self._writes_into = native is not None
        self._takes_single_rows = all(isinstance(each, Transform) for each in transforms)

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        """MindSpore takes a batch of grey images for one image, so a flip reorders it. Four axes it gets right."""
        return len(shape) == 3 and (certain or (shape[0] <= size and shape[2] > 4))

    def _suits_native(self, column: Column) -> bool:
        if getattr(self._transforms[0], "_takes_encoded", False):
            return True
        stacked = isinstance(column, np.ndarray) and column.ndim > 1
        return all(map(_is_native, column[:1] if stacked else column))

    def _apply(self, column: Column, keys: Array) -> Column:
        if self._native and self._suits_native(column):
            return self._native._apply(column, keys)
        values = list(column)
        for transform, line in zip(self._transforms, np.atleast_2d(keys)):
            values = list(map(transform._on_value, values, uniform_draws(line, transform._draws).tolist()))
        return object_column(values)

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        if self._native and self._suits_native(column):
            return self._native._apply_into(column, keys, out)
        return self._apply(column, keys)

    def _field(self, given: Field) -> Field | None:
        return self._native._field(given) if self._native else None

    def _fuse(self, following: Step) -> Step | None:
        if not (isinstance(following, _VisionStep) and self._native and following._native):
            return None
        fused = self._native._fuse(following._native)
        return _VisionStep(self._transforms + following._transforms, fused) if fused else None

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._transforms))


class RandomApply(Transform):
    """Another transform, with a probability."""

    _draws = 1
    _keeps_pil = False

    def __init__(self, transform: Transform, prob: float) -> None:
        self._transform, self.prob = transform, within("prob", prob, 0, 1)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._transform._edit(image, ()) if draws[0] < self.prob else image
