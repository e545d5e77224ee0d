"""How the general operations join the one pass over a block of images.

Each function declines, by giving None, whatever would be an error, so that the operation itself reports it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from feedline._internal import Array, LazyImages, float_images, new_array, slice_spans
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType
from feedline.compat.tensorflow._graph.op_registry import OPS
from feedline.compat.tensorflow._graph.shapes import Dims
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value
from feedline.compat.tensorflow._image.lazy_images import DeferredImages
from feedline.compat.tensorflow._ops import arithmetic, casting, indexing, joining, math_functions, shaping  # noqa: F401

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "minimum": "<", "maximum": ">"}
_WHOLE = slice(None)


def _fuses(name: str, *, starts: type | tuple[type, ...] = (Rows, Uneven)) -> Callable[[_Function], _Function]:
    """The function gets images, and only even values after them. Besides deferred images, it takes `starts`."""

    def register(function: _Function) -> _Function:
        def fused(first: Value, *others: Value, **attributes: Any) -> Any:
            if not (isinstance(first, (DeferredImages, starts)) and (images := DeferredImages.of(first))):
                return None
            even = all(isinstance(each, Rows | np.ndarray) for each in others)
            return function(images, *others, **attributes) if even else None

        OPS[name].fused = fused
        return function

    return register


@_fuses("shape_of", starts=())
def _shape(images: DeferredImages, *, dtype: DType) -> Array | Rows:
    shapes = images.shapes.astype(dtype.numpy)
    return shapes if shapes.ndim == 1 else Rows(shapes[:: images.batch[0] if images.batch else 1])


@_fuses("ensure", starts=Uneven)
def _ensure(images: DeferredImages, *, dims: Dims) -> DeferredImages | None:
    if dims is not None and len(dims) != images.rank:
        return None
    pairs = zip(dims or (), images.shapes.T)
    return images if all(dim is None or (own == dim).all() for dim, own in pairs) else None


@_fuses("reshaped", starts=Uneven)
def _reshape(images: DeferredImages, shape: Rows | Array) -> DeferredImages | None:
    if images.batch in ((), (1,)) and shape.shape in ((3,), (4,)):
        images = images.with_batch((1,) * (shape.shape[0] - 3))
    if shape.shape != (images.rank,):
        return None
    free = (wanted := images.numbers(shape)) == -1
    return images if ((wanted == images.shapes) | free).all() and free.sum(-1).max() <= 1 else None


@_fuses("expanded", starts=Uneven)
def _expand(images: DeferredImages, *, axis: int = 0) -> DeferredImages | None:
    return images.with_batch((1,)) if not images.batch and axis in (0, -4) else None


def _all_images(values: Sequence[Value]) -> list[DeferredImages]:
    """Empty unless they all are."""
    found = list(itertools.takewhile(bool, map(DeferredImages.of, values)))
    return found if len(found) == len(values) else []  # type: ignore[return-value]


def _pack(*values: Value) -> DeferredImages | None:
    return DeferredImages.stacked(parts) if (parts := _all_images(values)) else None


def _join_channels(*values: Value, axis: int) -> Rows | None:
    parts = _all_images(values)
    if not parts or axis not in (-1, parts[0].rank - 1) or any(part.shapes.ndim > 1 for part in parts):
        return None
    if len({tuple(part.shapes[:-1]) for part in parts}) > 1:
        return None
    ends = np.cumsum([part.shapes[-1] for part in parts]).tolist()
    out = new_array((parts[0].count, *parts[0].shapes[-3:-1].tolist(), ends[-1]), parts[0].dtype)
    for part, start, end in zip(parts, [0, *ends], ends):
        for image, room in zip(part.pixels(), out):
            float_images.copy_pixels(image[None], room[None, ..., start:end])
    return Rows(out.reshape(-1, *parts[0].batch, *out.shape[1:]))


OPS["pack_items"].fused, OPS["concatenated"].fused = _pack, _join_channels


@_fuses("transposed", starts=())
def _transpose(images: DeferredImages, *, perm: tuple[int, ...] | None) -> DeferredImages | None:
    return images.transposed() if perm == ((0, 2, 1, 3) if images.batch else (1, 0, 2)) else None


def turn(value: Value, k: Value) -> Value | None:
    """`k` quarter turns, counter-clockwise."""
    if not (images := DeferredImages.of(value)) or images.batch or not isinstance(k, Rows | np.ndarray) or k.shape:
        return None
    turns = np.broadcast_to(images.numbers(k).reshape(-1) % 4, images.count)
    odd, even = rows = np.flatnonzero(turns % 2), np.flatnonzero(turns % 2 == 0)
    if len(odd):
        turned = images.take(odd).transposed()
        images = turned.merged(rows, [turned, images.take(even)]) if len(even) else turned
    return images and flip(flip(images, (turns == 1) | (turns == 2), -3), turns >= 2, -2)


@_fuses("squeezed", starts=())
def _squeeze(images: DeferredImages, *, axes: tuple[int, ...]) -> DeferredImages | None:
    only_batch = axes in ((0,), (-4,)) or (not axes and (images.shapes[..., 1:] != 1).all())
    return images.with_batch(()) if images.batch == (1,) and only_batch else None


def _crop(images: DeferredImages, begin: Array, size: Array) -> DeferredImages | None:
    """Both are numbers for every axis."""
    spare = images.shapes - size
    if size.min() < 1 or begin.min() < 0 or (begin > spare).any() or spare[..., :-3].any() or spare[..., -1].any():
        return None
    if not spare.any():
        return images
    boxes = np.empty((*np.broadcast(begin, size).shape[:-1], 4), np.int64)
    boxes[..., :2], boxes[..., 2:] = begin[..., -3:-1], size[..., -3:-1]
    return images.edited(LazyImages.crop, boxes)


@_fuses("sliced")
def _slice(images: DeferredImages, begin: Rows | Array, size: Rows | Array) -> DeferredImages | None:
    if not begin.shape == size.shape == (images.rank,):
        return None
    starts, sizes = images.numbers(begin), images.numbers(size)
    return _crop(images, starts, np.where(sizes == -1, images.shapes - starts, sizes))


@_fuses("subscript")
def _subscript(images: DeferredImages, *numbers: Rows | Array, parts: indexing.Key) -> DeferredImages | None:
    if parts[:1] == (None,) and not images.batch:
        images, parts = images.with_batch((1,)), (_WHOLE, *parts[1:])
    elif images.batch and parts and isinstance(parts[0], int) and -images.batch[0] <= parts[0] < images.batch[0]:
        chosen = np.arange(images.count).reshape(-1, *images.batch)[:, parts[0]]
        images, parts = images.with_batch(()).take(chosen), parts[1:]
    gap = parts.index(...) if ... in parts else len(parts)
    before, after = parts[:gap], parts[gap + 1 :]
    parts = (*before, *[_WHOLE] * (images.rank - len(before) - len(after)), *after)
    if len(parts) != images.rank or any(each.shape for each in numbers):
        return None
    backward = tuple(axis for axis, part in enumerate(parts) if part == slice(None, None, -1))
    cuts = {axis: part for axis, part in enumerate(parts) if axis not in backward and part != _WHOLE}
    if not all(isinstance(part, slice) and part.step in (None, 1) for part in cuts.values()):
        return None
    size = np.broadcast_to(images.shapes, (images.count, images.rank)).copy()
    begin, given = np.zeros_like(size), iter(numbers)

    def bound(number: Any) -> Array:
        return np.asarray(images.numbers(next(given))[..., 0] if isinstance(number, str) else number, np.int64)

    for axis, part in cuts.items():
        start, stop = bound(part.start or 0), None if part.stop is None else bound(part.stop)
        begin[:, axis], size[:, axis] = slice_spans(start, stop, size[:, axis])
    cropped = _crop(images, begin, size) if cuts else images
    return cropped and _reverse(cropped, axes=backward)


def flip(images: DeferredImages, chosen: Array, axis: int) -> DeferredImages:
    """`chosen` is a flag for all the images, or one for each."""
    draws = np.where(chosen, 0.0, 1.0)
    draws = draws.reshape(-1, 1) if draws.size > 1 else draws.reshape(1)
    return images.edited(lambda run, own: run.flip(axis == -3, 0.5, own), draws)


@_fuses("flipped_along")
def _reverse(images: DeferredImages, *, axes: tuple[int, ...]) -> DeferredImages | None:
    from_end = {axis - images.rank if axis >= 0 else axis for axis in axes}
    if len(from_end) < len(axes) or not from_end <= {-3, -2}:
        return None
    for axis in from_end:
        images = flip(images, np.array(True), axis)
    return images


@_fuses("padded")
def _pad(images: DeferredImages, widths: Rows | Array, filler: Rows | Array, *, mode: str) -> DeferredImages | None:
    if widths.shape != (images.rank, 2) or isinstance(filler, Rows) or filler.ndim:
        return None
    margins = images.numbers(widths).astype(np.int64)
    if margins.min() < 0 or margins[..., :-6].any() or margins[..., -2:].any():
        return None
    if mode != "constant" and (margins > images.shapes.repeat(2, -1) - (mode == "reflect")).any():
        return None
    if not margins.any():
        return images
    return images.edited(lambda run, own: run.pad(own, [float(filler)] * run.channels, mode), margins[..., -6:-2])


@_fuses("tiled")
def _tile(images: DeferredImages, multiples: Rows | Array) -> DeferredImages | None:
    """From grey to RGB."""
    if images.channels != 1 or isinstance(multiples, Rows) or multiples.tolist() != [*[1] * (images.rank - 1), 3]:
        return None
    tiled = images.edited(LazyImages.as_float).changed(float_images.mix_channels, np.ones(3), 3)
    return tiled.edited(LazyImages.as_bytes) if images.dtype == np.uint8 else tiled


@_fuses("cast")
def _cast(images: DeferredImages, *, dtype: DType) -> DeferredImages | None:
    return images.edited(LazyImages.as_float) if dtype is dtypes.float32 else None


@_fuses("narrowing_cast")
def _narrow(images: DeferredImages, *, dtype: DType) -> DeferredImages | None:
    return images.edited(LazyImages.as_bytes) if dtype is dtypes.uint8 else None


@_fuses("saturate_cast")
def _saturate(images: DeferredImages, *, dtype: DType) -> DeferredImages | None:
    if dtype is dtypes.uint8:
        return images.calculated(("<", np.array([255]))).edited(LazyImages.as_bytes)
    return _cast(images, dtype=dtype)


def _constants(images: DeferredImages, value: Value, sign: str) -> Array | None:
    """Numbers, if the value is the same for all the pixels of an image."""
    if not isinstance(value, Rows | np.ndarray) or len(value.shape) > images.rank:
        return None
    *outer, last = value.shape or (1,)
    lines = value.data if isinstance(value, Rows) else value
    if lines.dtype != np.float32 or last not in (1, images.channels):
        return None
    if set(outer) <= {1}:
        lines = images.numbers(value)
    elif isinstance(value, Rows):
        lines = lines.reshape(-1, last) if tuple(outer) == (*images.batch, 1, 1) else lines[:0]
    else:
        # As `tf.broadcast_to` gives.
        flat, fits = lines.reshape(-1), (images.shapes[..., -lines.ndim :] == lines.shape).all()
        lines = flat[:last] if fits and np.array_equal(flat[last:], flat[:-last]) else flat[:0]
    return lines if lines.size and not (sign in "<>" and np.isnan(lines).any()) else None


def _calculate(sign: str, one: Value, other: Value) -> DeferredImages | None:
    if (images := DeferredImages.of(one)) and (constants := _constants(images, other, sign)) is not None:
        return images.calculated((sign, constants))
    if sign == "/" or not (images := DeferredImages.of(other)) or (constants := _constants(images, one, sign)) is None:
        return None
    if sign == "-":
        return images.calculated(("*", np.array([-1])), ("+", constants))
    return images.calculated((sign, constants))


for _name, _sign in _SIGNS.items():
    OPS[f"math_{_name}"].fused = functools.partial(_calculate, _sign)


@_fuses("clip_by_value")
def _clip(images: DeferredImages, low: Rows | Array, high: Rows | Array) -> DeferredImages | None:
    least, most = _constants(images, low, ">"), _constants(images, high, "<")
    return None if least is None or most is None else images.calculated(("<", most), (">", least))
