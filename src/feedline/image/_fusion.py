"""Image steps as edits of `LazyImages`. One step and a fused run of them go the same way, so their results agree."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._columns.column import Array, Column
from feedline._columns.schema import Field, Shape, type_string
from feedline._columns.step import Step
from feedline.errors import SchemaError
from feedline.image._lazy_images import Draws, LazyImages, rendered
from feedline.image._moves import Move, MoveRecorder

Size = tuple[int | None, int | None]


MOST_CHANNELS = 4


class PerImage(Step):
    """A step that takes one image at a time, even after `batch`."""

    _takes_single_rows = True

    _moves_pixels: bool | None = None
    """False if each pixel stays in its place, and True if `_moves` says where. None bars it from masks and boxes."""

    def _moves(self, sizes: Array, keys: Array) -> list[Move]:
        """What `_apply` does, with these keys, to images of these heights and widths."""
        raise NotImplementedError

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        if certain or len(shape) != 3:
            return certain or len(shape) > 3
        could_be_batch, could_be_image = shape[0] <= size, shape[2] <= MOST_CHANNELS
        if could_be_batch == could_be_image:
            raise SchemaError(
                f"after batch and a function of yours, the shape {shape} may be grey images or one image with channels",
                "Put the image steps before batch, or have the function give N x H x W x C",
            )
        return could_be_batch

    def _fuse_onto(self, earlier: ImageStep) -> Step | None:
        """Like `earlier._fuse(self)`, for a step that is no edit of `LazyImages`."""
        return None


class ImageStep(PerImage):
    """Its `repr` shows the attributes without an underscore, which are its arguments."""

    _takes_encoded = False
    """Whether it takes something other than pixels, so that it cannot be fused onto an earlier step."""

    _puts_channels_first = False
    _takes_any_layout = False
    _takes_channels_first = False
    """Whether it is fused only onto a step that puts the channels first, rather than never."""

    _takes_blocks = True
    """False if `_edit` must be given one image at a time."""

    _writes_into = True

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        """The images after this step. They may be the given ones, changed."""
        return images

    def _draws_from(self, keys: Array) -> Draws:
        """What `_edit` is to be given, with an entry for each row."""
        return keys

    def _moves(self, sizes: Array, keys: Array) -> list[Move]:
        self._edit(recorder := MoveRecorder(sizes), self._draws_from(keys))
        return recorder.moves

    def _open(self, column: Any) -> list[LazyImages]:
        """The images of a column, or of `Text` if the step takes that."""
        return LazyImages.runs(column)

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
        return rendered(self._edited(column, keys))

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        return rendered(self._edited(column, keys), out)

    def _edited(self, column: Column, keys: Array) -> list[LazyImages]:
        parts, keys = self._parts, np.ascontiguousarray(keys, np.uint64)
        draws = [part._draws_from(keys[at] if keys.ndim > 1 else keys) for at, part in enumerate(parts)]
        if self._takes_blocks:
            runs = parts[0]._open(column)
        else:
            runs = [parts[0]._open(column[row : row + 1])[0] for row in range(len(column))]
        start, several = 0, len(runs) > 1
        for number, images in enumerate(runs):
            rows = slice(start, start := start + len(images))
            for part, own in zip(parts, draws):
                images = part._edit(images, own[rows] if several else own)
            runs[number] = images
        return runs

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
        if not isinstance(following, ImageStep):
            return following._fuse_onto(self) if isinstance(following, PerImage) else None
        if (first := following._parts[0])._takes_encoded:
            return None
        if self._parts[-1]._puts_channels_first != first._takes_channels_first:
            return None
        return _Fused(self._parts + following._parts)

    def __repr__(self) -> str:
        return described(self)


def described(step: object) -> str:
    """Its class, with the attributes that have no underscore as its arguments."""
    arguments = (f"{name}={value!r}" for name, value in vars(step).items() if not name.startswith("_"))
    return f"{type(step).__name__}({', '.join(arguments)})"


class _Fused(ImageStep):
    def __init__(self, steps: tuple[ImageStep, ...]) -> None:
        self._steps = steps
        self._random = any(step._random for step in steps)
        self._takes_blocks, self._takes_text = all(step._takes_blocks for step in steps), steps[0]._takes_text
        result = self._field(Field("bytes"))
        self._fixed = result if result and None not in result.shape else None

    @property
    def _parts(self) -> tuple[ImageStep, ...]:
        return self._steps

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._steps))
