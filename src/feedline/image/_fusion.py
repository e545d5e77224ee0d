"""Image steps as edits of a `LazyImage`. One step and a fused run of them go the same way, so their results agree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline._columns.column import Array, Column, new_array, object_column
from feedline._columns.counter_rng import mix, uniform
from feedline._columns.schema import Field, Shape, type_string
from feedline._columns.step import Step
from feedline.errors import SchemaError
from feedline.image._lazy_image import LazyImage

Size = tuple[int | None, int | None]


_MOST_CHANNELS = 4


class PerImage(Step):
    """A step that takes one image at a time, even after `batch`."""

    _takes_single_rows = True

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        if certain or len(shape) != 3:
            return certain or len(shape) > 3
        could_be_batch, could_be_image = shape[0] <= size, shape[2] <= _MOST_CHANNELS
        if could_be_batch == could_be_image:
            raise SchemaError(
                f"after batch and a function of yours, the shape {shape} may be grey images or one image with channels",
                "Put the image steps before batch, or have the function give N x H x W x C",
            )
        return could_be_batch


class ImageStep(PerImage):
    """Its `repr` shows the attributes without an underscore, which are its arguments."""

    _draws = 0
    """How many random numbers `_edit` takes."""

    _takes_encoded = False
    """Whether it takes something other than pixels, so that it cannot be fused onto an earlier step."""

    _puts_channels_first = False
    _takes_any_layout = False

    _pixelwise = False
    """Whether each pixel of the result follows from the same pixel of the input alone."""

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        """The image after this step. It may be the given one, changed. The draws are uniform in [0, 1)."""
        return image

    def _open(self, value: Any) -> LazyImage:
        return LazyImage.of(value)

    def _size_after(self, size: Size) -> Size:
        return size

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return element, (*self._size_after((shape[0], shape[1])), *shape[2:])

    @property
    def _parts(self) -> tuple[ImageStep, ...]:
        return (self,)

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        first = self._parts[0]
        if all(part._takes_any_layout for part in self._parts):
            return len(shape) > 3 or (certain and len(shape) == 3)
        return (
            first._is_batch(shape, size, certain) if first._takes_encoded else super()._is_batch(shape, size, certain)
        )

    def _apply(self, column: Column, keys: Array) -> Column:
        dense = isinstance(column, np.ndarray) and column.ndim in (3, 4) and column.size
        if dense and len(column) > 1 and all(part._pixelwise for part in self._parts):
            # Small images are far quicker as one tall image.
            stacked = np.asarray(column)
            tall = self._apply(stacked.reshape(1, -1, *stacked.shape[2:]), keys[..., :1])
            return np.asarray(tall).reshape(stacked.shape)
        images = self._lazy_images(column, keys)
        if len({(image.shape, image.dtype) for image in images}) != 1:
            return object_column(image.render(new_array(image.shape, image.dtype)) for image in images)
        out = new_array((len(images), *images[0].shape), images[0].dtype)
        for image, target in zip(images, out):
            image.render(target)
        return out

    def _apply_into(self, column: Column, keys: Array, out: Array) -> None:
        for image, target in zip(self._lazy_images(column, keys), out):
            image.render(target)

    def _lazy_images(self, column: Column, keys: Array) -> list[LazyImage]:
        parts = self._parts
        edits = [(part._edit, uniform_draws(line, part._draws)) for part, line in zip(parts, np.atleast_2d(keys))]
        images = []
        for row, value in enumerate(column):
            image = parts[0]._open(value)
            for edit, draws in edits:
                image = edit(image, draws[row])
            images.append(image)
        return images

    def _field(self, given: Field) -> Field | None:
        element, shape = given.type, given.shape
        if not self._parts[0]._takes_encoded and (len(shape) not in (2, 3) or element not in ("uint8", "float32")):
            return None
        for part in self._parts:
            element, shape = part._type_after(element, shape)
        return Field(type_string(element, shape))

    def _check_after(self, earlier: Iterable[Step]) -> None:
        given = (step._unbatched for step in earlier)
        if not self._takes_any_layout and any(
            isinstance(step, ImageStep) and step._puts_channels_first for step in given
        ):
            name = type(self).__name__
            raise ValueError(f"{name} takes an image with its channels last; put it before ChannelsFirst")

    def _fuse(self, following: Step) -> Step | None:
        if (
            self._parts[-1]._puts_channels_first
            or not isinstance(following, ImageStep)
            or following._parts[0]._takes_encoded
        ):
            return None
        return _Fused(self._parts + following._parts)

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(arguments)})"


def uniform_draws(keys: Array, count: int) -> Sequence[Sequence[float]]:
    if not count:
        return [()] * len(keys)
    return uniform(mix(keys[:, np.newaxis], np.arange(count)), 0).tolist()  # type: ignore[no-any-return]


class _Fused(ImageStep):
    def __init__(self, steps: tuple[ImageStep, ...]) -> None:
        self._steps = steps
        self._random = any(step._random for step in steps)
        result = self._field(Field("bytes"))
        self._fixed = result if result and None not in result.shape else None

    @property
    def _parts(self) -> tuple[ImageStep, ...]:
        return self._steps

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._steps))
