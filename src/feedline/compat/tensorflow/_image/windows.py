"""Operations on a window that slides over a batch of images: filtering each channel, and cutting patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array, float_images, new_array
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import merged
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops import shaping
from feedline.compat.tensorflow._ops.arithmetic import operands
from feedline.compat.tensorflow._ops.array_utils import as_axes, batched_op

_ANY_BATCH = (None,) * 4


class _Sweep(NamedTuple):
    """How a window moves along one axis."""

    stride: int
    dilation: int
    margins: tuple[int, ...] | None
    """The zeros before and after. None is "SAME": as many as give a window for each stride."""

    def span(self, taps: int) -> int:
        return (taps - 1) * self.dilation + 1

    def padding(self, length: int, taps: int) -> tuple[int, ...]:
        needed = max((-(-length // self.stride) - 1) * self.stride + self.span(taps) - length, 0)
        return self.margins or (needed // 2, needed - needed // 2)

    def windows(self, length: int | None, taps: int | None) -> Any:
        if length is None or taps is None:
            return None
        if (count := (length + sum(self.padding(length, taps)) - self.span(taps)) // self.stride + 1) < 0:
            raise ValueError(f"a window of {self.span(taps)} pixels does not fit in {length}; pad the images")
        return count


def _spatial(name: str, numbers: Any, order: Sequence[int] = range(4)) -> tuple[int, int]:
    given = as_axes(numbers)
    if len(given) != 4 or min(given) < 1 or given[order[0]] != 1 or given[order[3]] != 1:
        raise ValueError(f"{name} has four numbers above 0, with 1 for the batch and the channels; got {list(given)}")
    return given[order[1]], given[order[2]]


def _margins(padding: Any, order: Sequence[int] = range(4)) -> list[tuple[int, ...] | None]:
    if isinstance(padding, str):
        if padding not in ("SAME", "VALID"):
            raise ValueError(f'padding must be "SAME" or "VALID"; got {padding!r}')
        return [None if padding == "SAME" else (0, 0)] * 2
    pairs = np.asarray(padding)
    if pairs.shape != (4, 2) or pairs.min() < 0 or pairs[[order[0], order[3]]].any():
        raise ValueError(f"padding has a pair for each of four axes, with 0 for the batch and the channels: {padding}")
    return [as_axes(pairs[axis]) for axis in order[1:3]]


def _infer_filtered(images: Static, filter: Static, *, sweeps: Sequence[_Sweep]) -> Static:
    count, *sides, channels = merged(images.dims, _ANY_BATCH) or ()
    *taps, channels, multiplier = merged(filter.dims, (None, None, channels, None)) or ()
    counts = map(_Sweep.windows, sweeps, sides, taps)
    return Static(images.dtype, (count, *counts, channels and multiplier and channels * multiplier))


@batched_op(_infer_filtered, inputs=2)
def depthwise_filtered(images: Array, filters: Array, *, sweeps: Sequence[_Sweep]) -> Array:
    if images.ndim != 5 or filters.ndim != 5 or filters.shape[3] != images.shape[4] or not filters.size:
        raise ValueError(
            "expected a batch of images and a filter of height x width x their channels x a multiplier; "
            f"got the shapes {list(images.shape[1:])} and {list(filters.shape[1:])}"
        )
    sides, taps, multiplier = images.shape[2:4], filters.shape[1:3], filters.shape[4]
    dtype = np.promote_types(images.dtype, np.float32)
    pixels = np.ascontiguousarray(images.repeat(multiplier, 4) if multiplier > 1 else images, dtype)
    out = new_array((*images.shape[:2], *map(_Sweep.windows, sweeps, sides, taps), pixels.shape[4]), dtype)
    if not (out.size and images.size):
        return np.zeros(out.shape, images.dtype)
    down, across = ((each.stride, each.dilation, each.padding(*sizes)[0]) for each, *sizes in zip(sweeps, sides, taps))
    weights = np.ascontiguousarray(filters, dtype).reshape(*filters.shape[:3], -1)
    float_images.correlate(
        pixels.reshape(-1, *pixels.shape[2:]), weights, down, across, out.reshape(-1, *out.shape[2:])
    )
    return out.astype(images.dtype, copy=False)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """`filter` is height x width x channels x multiplier. Each channel gives that many neighbouring ones."""
    if data_format not in (None, "NHWC", "NCHW"):
        raise ValueError(f'data_format must be "NHWC" or "NCHW"; got {data_format!r}')
    order = (0, 2, 3, 1) if data_format == "NCHW" else (0, 1, 2, 3)
    steps, gaps = _spatial("strides", strides, order), (1, 1) if dilations is None else as_axes(dilations)
    if len(gaps) != 2 or min(gaps) < 1 or (max(gaps) > 1 and max(steps) > 1):
        raise ValueError(f"dilations has two numbers, which are 1 unless the strides are; got {list(gaps)}")
    images, filter = operands("depthwise_conv2d", input, filter)
    if not images.dtype.is_floating:
        raise TypeError(f"depthwise_conv2d takes floats; got {images.dtype!r}. Use tf.cast")
    sweeps = tuple(map(_Sweep, steps, gaps, _margins(padding, order)))
    if data_format != "NCHW":
        return depthwise_filtered(images, filter, sweeps=sweeps)
    return shaping.transpose(depthwise_filtered(shaping.transpose(images, order), filter, sweeps=sweeps), (0, 3, 1, 2))


def _infer_patches(images: Static, *, taps: tuple[int, int], sweeps: Sequence[_Sweep]) -> Static:
    count, *sides, channels = merged(images.dims, _ANY_BATCH) or ()
    counts = map(_Sweep.windows, sweeps, sides, taps)
    return Static(images.dtype, (count, *counts, channels and channels * taps[0] * taps[1]))


@batched_op(_infer_patches)
def image_patches(images: Array, *, taps: tuple[int, int], sweeps: Sequence[_Sweep]) -> Array:
    if images.ndim != 5:
        raise ValueError(f"extract_patches takes a batch of images; got the shape {list(images.shape[1:])}")
    sides, (down, across) = images.shape[2:4], sweeps
    shape = (*images.shape[:2], *map(_Sweep.windows, sweeps, sides, taps), taps[0] * taps[1] * images.shape[4])
    if 0 in shape:
        return np.zeros(shape, images.dtype)
    if np.any(margins := list(map(_Sweep.padding, sweeps, sides, taps))):
        images = np.pad(images, [(0, 0), (0, 0), *margins, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(images, tuple(map(_Sweep.span, sweeps, taps)), (2, 3))
    chosen = windows[:, :, :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    return np.array(np.moveaxis(chosen, 4, -1), order="C").reshape(shape)


def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Any:
    """Each patch lies flat along the last axis: by row, then column, then channel."""
    sweeps = tuple(map(_Sweep, _spatial("strides", strides), _spatial("rates", rates), _margins(padding)))
    return image_patches(convert(images), taps=_spatial("sizes", sizes), sweeps=sweeps)
