"""A block of images whose decoding, crops, resizing, flips and arithmetic are put off, to be done in one pass."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array, LazyImages, float_images, new_array, object_column, rendered
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value
from feedline.errors import SchemaError

_DTYPES = np.dtype(np.uint8), np.dtype(np.float32)
# NumPy does better on tensors with more channels, or with fewer values in a row of pixels.
_MOST_CHANNELS, _LEAST_ROW_VALUES = 4, 16
# Each group costs a call for each edit, and each conditional can double their number.
_MOST_GROUPS = 8


class _Group(NamedTuple):
    """Images that have had the same kinds of edits."""

    places: Array
    """Among all the images of the block, in rising order."""
    images: LazyImages


class DeferredImages(Deferred):
    """Each row is one image, or a batch of them. *Numbers* are a line that all images share, or a line for each."""

    divisible = True

    def __init__(self, groups: Sequence[_Group], batch: tuple[int, ...] = ()) -> None:
        self._groups, self.batch = groups, batch
        """The shape of a row before the last three axes: () or one size."""
        self.count = sum(len(group.places) for group in groups)

    @classmethod
    def of_runs(cls, runs: Sequence[LazyImages], batch: tuple[int, ...] = ()) -> DeferredImages:
        groups, start = [], 0
        for run in runs:
            groups.append(_Group(np.arange(start, start := start + len(run)), run))
        return cls(groups, batch)

    @classmethod
    def of(cls, value: Value, *, any_size: bool = False) -> DeferredImages | None:
        """None unless the rows are images that the core takes and, without `any_size`, is the quicker for."""
        if not isinstance(value, Rows | Uneven):
            return value if isinstance(value, DeferredImages) else None
        first = value.data[0, ...] if isinstance(value, Rows) else next(iter(value.column))
        if first.ndim not in ((3, 4) if isinstance(value, Rows) else (3,)) or first.dtype not in _DTYPES:
            return None
        width, channels = first.shape[-2:]
        if not first.size or not (any_size or (channels <= _MOST_CHANNELS and width * channels >= _LEAST_ROW_VALUES)):
            return None
        column = value.data.reshape(-1, *first.shape[-3:]) if isinstance(value, Rows) else value.column
        try:
            runs = LazyImages.runs(column)
        except SchemaError:
            return None
        return cls.of_runs(runs, first.shape[:-3]) if all(run.has_channel_axis for run in runs) else None

    @classmethod
    def stacked(cls, parts: Sequence[DeferredImages]) -> DeferredImages | None:
        """A batch in each row, of one image from each part."""
        if any(part.batch or not np.array_equal(part.shapes, parts[0].shapes) for part in parts):
            return None
        size = len(parts)
        groups = [_Group(own * size + n, images) for n, part in enumerate(parts) for own, images in part._groups]
        return cls(groups, (size,)) if size == 1 or len(groups) <= _MOST_GROUPS else None

    @property
    def rank(self) -> int:
        return len(self.batch) + 3

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._groups[0].images.dtype

    @property
    def channels(self) -> int | None:
        """None if they differ."""
        found = {group.images.channels for group in self._groups}
        return found.pop() if len(found) == 1 else None

    @functools.cached_property
    def _image_shape(self) -> tuple[int, ...] | None:
        found = {group.images.shape for group in self._groups}
        return found.pop() if len(found) == 1 else None

    @functools.cached_property
    def shapes(self) -> Array:
        """Numbers: the shape of the row that each image is in. They are shared if all are the same."""
        if self._image_shape:
            return np.array(self.batch + self._image_shape)
        shapes = np.empty((self.count, self.rank), np.int64)
        shapes[:, :-3] = self.batch
        for places, images in self._groups:
            shapes[places, -3:-1], shapes[places, -1] = images.sizes, images.channels
        return shapes

    def numbers(self, value: Rows | Array) -> Array:
        """All that each row holds, for each of its images."""
        if not isinstance(value, Rows):
            return value.reshape(-1)
        lines = value.data.reshape(len(value.data), -1)
        return lines.repeat(self.batch[0], axis=0) if self.batch else lines

    def with_batch(self, batch: tuple[int, ...]) -> DeferredImages:
        return DeferredImages(self._groups, batch)

    def edited(self, edit: Callable[..., LazyImages], *arguments: Array) -> DeferredImages:
        """`edit` takes some of the images, and their part of each of the numbers."""
        groups = []
        with _op_errors():
            for places, images in self._groups:
                whole = len(places) == self.count
                own = (np.ascontiguousarray(each if whole or each.ndim == 1 else each[places]) for each in arguments)
                groups.append(_Group(places, edit(images.copy(), *own)))
        return DeferredImages(groups, self.batch)

    def calculated(self, *operations: tuple[Any, Array]) -> DeferredImages:
        """Each is a sign of `LazyImages.calculate`, and numbers."""
        signs, constants = zip(*operations)
        return self.edited(
            lambda images, *own: images.calculate(tuple(zip(signs, own))), *(each.astype(float) for each in constants)
        )

    def pixels(self) -> Array | list[Array]:
        """The images, contiguous and not to be changed. Later edits start from these."""
        with _op_errors():
            parts = [group.images.contiguous() for group in self._groups]
        self._groups = [_Group(group.places, LazyImages.runs(part)[0]) for group, part in zip(self._groups, parts)]
        return parts[0] if len(parts) == 1 else self._in_order(parts)

    def changed(self, change: Callable[[Any, Array, Any], None], numbers: Array, channels: int) -> DeferredImages:
        """`change` takes the pixels, the numbers, and room for float32 images that have this many channels."""
        if shape := self._image_shape:
            out: Array | list[Array] = new_array((self.count, *shape[:2], channels), _DTYPES[1])
        else:
            out = [new_array((*sides, channels), _DTYPES[1]) for sides in self.shapes[:, -3:-1].tolist()]
        change(self.pixels(), np.ascontiguousarray(numbers, float), out)
        return DeferredImages.of_runs(LazyImages.runs(out), self.batch)

    def transposed(self) -> DeferredImages:
        """With the rows of pixels as columns."""
        results = []
        for image in self.pixels():
            results.append(new_array((view := image.swapaxes(0, 1)).shape, image.dtype))
            float_images.copy_pixels(view[None], results[-1][None])
        return DeferredImages.of_runs(LazyImages.runs(results), self.batch)

    def keep(self) -> None:
        with _op_errors():
            self._groups = [_Group(places, images.reusable()) for places, images in self._groups]

    def take(self, rows: Array) -> DeferredImages:
        wanted = self._places_of(rows)
        new_places = np.full(self.count, -1)
        new_places[wanted] = np.arange(len(wanted))
        groups = []
        for places, images in self._groups:
            if len(kept := np.flatnonzero((moved := new_places[places]) >= 0)):
                groups.append(_Group(moved[kept], images if len(kept) == len(places) else images.take(kept)))
        return DeferredImages(groups, self.batch)

    def merged(self, rows: Sequence[Array], parts: Sequence[Value]) -> DeferredImages | None:
        groups = []
        for own, part in zip(rows, parts):
            if (lazy := DeferredImages.of(part, any_size=True)) is None or lazy.batch != self.batch:
                return None
            moved = self._places_of(own)
            groups += [_Group(moved[places], images) for places, images in lazy._groups]
        result = DeferredImages(groups, self.batch)
        # A batch is one array, so its images cannot be gathered unless they have one shape.
        if self.batch not in ((), (1,)) and not result._image_shape:
            return None
        if len(groups) > _MOST_GROUPS:
            return DeferredImages.of_runs(LazyImages.runs(result.pixels()), self.batch)
        return result

    def force(self) -> Rows | Uneven:
        with _op_errors():
            if not (shape := self._image_shape):
                images = self._in_order([rendered([group.images]) for group in self._groups])
                rows = images if not self.batch else map(np.stack, zip(*[iter(images)] * self.batch[0]))
                return Uneven(object_column(rows))
            if len(self._groups) == 1 and isinstance(pixels := self._groups[0].images.contiguous(), np.ndarray):
                return Rows(pixels.reshape(-1, *self.batch, *shape))
        self.fill(out := new_array((self.count // math.prod(self.batch), *self.batch, *shape), self.dtype))
        return Rows(out)

    def fill(self, out: Array) -> None:
        with _op_errors():
            for shape in self.shapes.reshape(-1, self.rank).tolist():
                if tuple(shape) != out.shape[1:]:
                    raise ValueError(f"an image of the shape {tuple(shape)} was declared to have {out.shape[1:]}")
            room = out.reshape(self.count, *out.shape[-3:])
            for places, images in self._groups:
                first, last = places[0], places[-1]
                adjacent = last - first + 1 == len(places)
                images.render(room[first : last + 1] if adjacent else [room[place] for place in places.tolist()])

    def _places_of(self, rows: Array) -> Array:
        size = math.prod(self.batch)
        return rows if size == 1 else (rows[:, None] * size + np.arange(size)).reshape(-1)

    def _in_order(self, parts: Sequence[Array | list[Array]]) -> list[Array]:
        images: list[Any] = [None] * self.count
        for group, part in zip(self._groups, parts):
            for place, image in zip(group.places.tolist(), part):
                images[place] = image
        return images


@contextlib.contextmanager
def _op_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise as_op_error(error)  # noqa: B904
