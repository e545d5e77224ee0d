"""A vision transform is an edit of native `LazyImages`, so that a list of them runs as one step.

What those cannot hold (PIL images, other types of number, stacks of images) meets the same edits one by one.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import Field
from feedline._internal import (
    Array,
    Column,
    ImageStep,
    LazyImages,
    Shape,
    Step,
    new_array,
    object_column,
    uniform_draws,
    within,
)
from feedline.compat.mindspore.dataset._draws import ByKind
from feedline.compat.mindspore.dataset._operation import TensorOperation, as_released, is_pil, to_pil
from feedline.compat.mindspore.dataset.vision._images import PilImage, as_lazy_image, is_native, joined

Draws = Sequence[float]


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

    def _native_after_channels_first(self) -> ImageStep | None:
        return None

    @property
    def _steps(self) -> Sequence[Step] | None:  # type: ignore[override]
        return [_VisionStep((self,), self._native())]

    @property
    def _sharing_steps(self) -> Sequence[Step] | None:
        return [_VisionStep((self,), self._native(), {0: self._kind} if self._draws else {})]

    @property
    def _released_steps(self) -> Sequence[Step] | None:
        return [_ReleasedStep((self,), self._native())]

    def _on_arrays(self) -> TensorOperation | None:
        return _ThroughPillow(self)

    def _next_draws(self, values: Sequence[Any]) -> Draws:
        if not self._draws:
            return ()
        draws: Draws = uniform_draws(np.array([self._key_source(values)(self._kind)], np.uint64), self._draws)[
            0
        ].tolist()
        return draws

    def _apply(self, *values: Any) -> Any:
        """Several values share their draws, so that an image and its mask stay aligned."""
        draws = self._next_draws(values)
        results = tuple(self._on_value(_unwrapped(value), draws) for value in values)
        return results[0] if len(results) == 1 else results


def _unwrapped(value: Any) -> Any:
    if not (is_pil(value) or isinstance(value, np.ndarray | bytes) or hasattr(value, "asnumpy")):
        raise TypeError(f"an image must be a NumPy array or a PIL image; got {type(value).__name__}")
    return value.asnumpy() if hasattr(value, "asnumpy") else value


class _ThroughPillow(VisionOp):
    """A transform's Python form, from an array to an array."""

    def __init__(self, transform: VisionOp) -> None:
        self._transform, self._draws, self._kind = transform, transform._draws, transform._kind

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return np.array(self._transform._on_value(to_pil(value), draws))

    def __repr__(self) -> str:
        return repr(self._transform)


class Transform(VisionOp):
    """It overrides `_edit`, or `_pixels` if it needs the array."""

    _keeps_pil = True
    _size: tuple[int, int] | None = None
    """The height and width of every result, if they are always the same."""
    _keeps_size = True
    _takes_encoded = _puts_channels_first = False
    _takes_blocks = False
    """Whether `_edit` may be given many images, with a key for each in place of draws."""
    _pillow_differs = False
    """Whether it gives other pixels for a PIL image than for an array."""

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        raise NotImplementedError

    def _all_pixels(self, images: LazyImages, draws: Sequence[Draws]) -> LazyImages:
        """`_pixels`, for a block."""
        return joined(list(map(self._pixels, images.arrays(), draws)))

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return as_lazy_image(self._pixels(image.array(), draws))

    def _on_arrays(self) -> TensorOperation | None:
        return super()._on_arrays() if self._pillow_differs else self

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
        for name in "_takes_encoded", "_puts_channels_first", "_open", "_type_after":
            setattr(self, name, getattr(transform, name))
        # One that needs the pixels loses nothing by having them for a whole block.
        self._needs_pixels = type(transform)._pixels is not Transform._pixels
        self._takes_blocks = transform._takes_blocks or self._needs_pixels

    def _draws_from(self, keys: Array) -> Any:
        return keys if self._transform._takes_blocks else uniform_draws(keys, self._transform._draws).tolist()

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        if self._transform._takes_blocks:
            return self._transform._edit(images, draws)
        if self._needs_pixels:
            return self._transform._all_pixels(images, draws)
        return self._transform._edit(images, draws[0])


class _VisionStep(Step):
    """Neighbouring transforms: as one native step where the values allow it, and otherwise in turn."""

    _writes_into = True

    def __init__(
        self, transforms: tuple[VisionOp, ...], native: Step | None, kinds: dict[int, int] | None = None
    ) -> None:
        """`kinds` has those of the transforms that are given shared keys, by their places."""
        self._transforms, self._native, self._kinds = transforms, native, kinds or {}
        self._random, self._fixed = any(each._draws for each in transforms), native._fixed if native else None
        self._takes_single_rows = all(isinstance(each, Transform) for each in transforms)

    def _own_keys(self, keys: Array) -> Array:
        if not self._kinds:
            return keys
        lines = np.array(keys, ndmin=2)
        for place, kind in self._kinds.items():
            lines[place] = ByKind.of_each(lines[place], kind)
        return lines.reshape(keys.shape)

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        """MindSpore takes a batch of grey images for one image, so a flip reorders it. Four axes it gets right."""
        return len(shape) == 3 and (certain or (shape[0] <= size and shape[2] > 4))

    def _suits_native(self, column: Column) -> bool:
        if getattr(self._transforms[0], "_takes_encoded", False):
            return True
        stacked = isinstance(column, np.ndarray) and column.ndim > 1
        return all(map(is_native, column[:1] if stacked else column))

    def _apply(self, column: Column, keys: Array) -> Column:
        return self._apply_into(column, keys, None)

    def _apply_into(self, column: Column, keys: Array, out: Array | None) -> Column:
        keys = self._own_keys(keys)
        if self._native and self._suits_native(column):
            return self._native._apply(column, keys) if out is None else self._native._apply_into(column, keys, out)
        values = list(column)
        for transform, line in zip(self._transforms, np.atleast_2d(keys)):
            values = list(map(transform._on_value, values, uniform_draws(line, transform._draws).tolist()))
        return _as_column(values, out)

    def _field(self, given: Field) -> Field | None:
        return self._native._field(given) if self._native else None

    def _fuse(self, following: Step) -> Step | None:
        if not (isinstance(following, _VisionStep) and self._native):
            return None
        native = following._native or following._transforms[0]._native_after_channels_first()
        if not (fused := native and self._native._fuse(native)):
            return None
        kinds = {len(self._transforms) + place: kind for place, kind in following._kinds.items()}
        return type(self)(self._transforms + following._transforms, fused, self._kinds | kinds)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._transforms))


class _ReleasedStep(_VisionStep):
    def _apply_into(self, column: Column, keys: Array, out: Array | None) -> Column:
        return as_released(super()._apply_into, column, keys, out)


def _as_column(values: list[Any], out: Array | None) -> Column:
    """Like images are stacked, in `out` if they fit it, which spares `batch` the copying."""
    forms = {(value.shape, value.dtype) if isinstance(value, np.ndarray) else ((), None) for value in values}
    shape, dtype = forms.pop() if len(forms) == 1 else ((), None)
    if dtype is None or dtype.kind not in "iuf" or len(shape) < 2:
        return object_column(values)
    if out is None or (out.shape[1:], out.dtype) != (shape, dtype):
        out = new_array((len(values), *shape), dtype)
    for at, value in enumerate(values):
        out[at] = value
    return out


class RandomApply(Transform):
    """Another transform, with a probability."""

    _draws = 1
    _keeps_pil = False

    def __init__(self, transform: Transform, prob: float) -> None:
        self._transform, self.prob = transform, within("prob", prob, 0, 1)

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return self._transform._pixels(pixels, ()) if draws[0] < self.prob else pixels
