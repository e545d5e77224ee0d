"""Moving a block's masks with their images. Each pixel of a result is a copy of one pixel, or else the fill."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import Array, Column, Ragged, new_array, object_column, tightened
from feedline._core import augment as core_augment
from feedline.errors import SchemaError
from feedline.image._mask_files import decode_masks
from feedline.image._moves import IDENTITY, Aligned, Move, Warp

_FILL, _NEAREST = -1, 0
# Up to this many pixels, one gather for a whole block costs less than two calls for each mask.
_SMALL = 48 * 48


class MaskColumn(NamedTuple):
    name: str
    fill: float
    per_box: bool
    """Whether it is known to hold a mask for each box. Otherwise its shape tells."""


class _Lookup(NamedTuple):
    """For each image, the row that each row of the result shows, and likewise the columns."""

    sizes: Array
    rows: Array
    columns: Array


class MaskMover:
    """Applies the moves of one block to its masks. `kept` says which of each row's boxes stay, if there are boxes."""

    def __init__(self, sizes: Array, moves: Sequence[Move], kept: Ragged | None) -> None:
        self._sizes, self._kept = sizes, kept
        self._stages: list[_Lookup | Warp] = []
        for aligned, group in itertools.groupby(moves, lambda move: isinstance(move, Aligned)):
            run: list[Any] = list(group)
            self._stages += [_lookup(sizes, run)] if aligned else run
            sizes = run[-1].sizes

    def moved(self, mask: MaskColumn, column: Column, in_lists: bool) -> Column:
        """`in_lists` says that the rows hold even a single value in a list, as TFRecords without a schema do."""
        if (small := self._small_ones_moved(mask, column)) is not None:
            return small
        kept = itertools.repeat(None) if self._kept is None else self._kept
        values = decode_masks(mask.name, column, single=in_lists and not mask.per_box)
        results = [
            self._row_moved(mask, row, *given) for row, given in enumerate(zip(values, self._sizes.tolist(), kept))
        ]
        if len({(result.shape, result.dtype) for result in results}) > 1:
            return tightened(object_column(results))
        return np.stack(results, out=new_array((len(results), *results[0].shape), results[0].dtype))

    def _small_ones_moved(self, mask: MaskColumn, column: Column) -> Array | None:
        if len(self._stages) != 1 or not isinstance(lookup := self._stages[0], _Lookup) or mask.per_box:
            return None
        if not isinstance(column, np.ndarray) or column.ndim != 3 or column.dtype.kind not in "biuf":
            return None
        count, height, width = column.shape
        size = lookup.sizes[0]
        if size.prod() > _SMALL or (self._sizes != (height, width)).any() or (lookup.sizes != size).any():
            return None
        starts = (np.arange(count)[:, None] * height + lookup.rows) * width
        out: Array = column.reshape(-1).take(starts[:, :, None] + lookup.columns[:, None, :], mode="clip")
        out[lookup.rows == _FILL] = out.swapaxes(1, 2)[lookup.columns == _FILL] = _fill(mask, column.dtype)
        return out

    def _row_moved(self, mask: MaskColumn, row: int, pixels: Array, size: list[int], kept: Array | None) -> Array:
        if pixels.shape[:1] == (0,):  # An empty list has a type and a shape only by accident.
            shaped = pixels.ndim > 2
            pixels = np.empty((0, *size, *pixels.shape[3:]), pixels.dtype if shaped else np.uint8)
        axis = _height_axis(mask, pixels, size, None if kept is None else len(kept))
        if kept is not None and (axis or mask.per_box):
            pixels = _instances_kept(mask, pixels, 0 if axis else 2, kept)
        fill = _fill(mask, pixels.dtype)
        for stage in self._stages:
            move: Any = _looked_up if isinstance(stage, _Lookup) else _warped
            pixels = move(pixels, axis, stage, row, fill)
        return pixels


def _height_axis(mask: MaskColumn, pixels: Array, size: list[int], boxes: int | None) -> int:
    """1 for a stack of masks, and otherwise 0."""
    if pixels.dtype.kind not in "biuf":
        raise SchemaError(f"the mask {mask.name!r} must be numbers, or an encoded image; got {pixels.dtype}")
    shape = list(pixels.shape)
    single, stack = len(shape) in (2, 3) and shape[:2] == size, len(shape) in (3, 4) and shape[1:3] == size
    if not (single or stack):
        raise SchemaError(
            f"the mask {mask.name!r} has the shape {pixels.shape}, but its image is {size[0]} x {size[1]}",
            "A mask is H x W, H x W x C, or a stack of N x H x W, with the size that the image has before these steps",
            "If an earlier transform resized the image, name the mask there too",
        )
    return int(stack and (not single or shape[0] == boxes))


def _instances_kept(mask: MaskColumn, pixels: Array, axis: int, kept: Array) -> Array:
    count = pixels.shape[axis] if pixels.ndim > 2 else None
    if count != len(kept):
        found = "is a single mask" if count is None else f"is a stack of {count} masks"
        raise SchemaError(
            f"{mask.name!r} {found}, but the row has {len(kept)} boxes",
            "A stack needs one mask for each box. A mask of the whole image is H x W or H x W x C, or one encoded "
            "image, and is not named in box_labels",
        )
    return pixels if kept.all() else pixels.compress(kept, axis)


def _fill(mask: MaskColumn, dtype: np.dtype[Any]) -> Array:
    fill = mask.fill
    if fill and dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not (math.isfinite(fill) and fill == int(fill) and least <= fill <= most):
            raise SchemaError(
                f"mask_fill={fill!r} does not fit the mask {mask.name!r}, which is {dtype}",
                f"Give each mask a fill of its own, as in mask_fill={{{mask.name!r}: 0}}, or give it a wider type",
            )
    return np.array(fill, dtype)


def _lookup(sizes: Array, moves: Sequence[Aligned]) -> _Lookup:
    """Follows each pixel's centre back through the moves. Lines are as long as the largest result needs."""
    inputs, tables = [sizes, *(move.sizes for move in moves[:-1])], []
    for axis in 0, 1:
        places = np.arange(moves[-1].sizes[:, axis].max())[np.newaxis]
        filled = np.zeros((len(sizes), places.size), bool)
        for move, before in zip(reversed(moves), reversed(inputs)):
            # In single precision, so that ties fall as they do when the core resizes an image with "nearest".
            centres = (places.astype(np.float32) + np.float32(0.5)) * move.scale[:, axis, None].astype(np.float32)
            places, length = np.floor(centres).astype(np.int64) + move.offset[:, axis, None], before[:, axis, None]
            if move.border == "constant":
                filled |= (places < 0) | (places >= length)
            elif move.border != "edge":
                repeats_edge = move.border == "symmetric"
                period = np.maximum(2 * (length - 1 + repeats_edge), 1)
                places = np.minimum(places % period, period - repeats_edge - places % period)
            places = np.minimum(np.maximum(places, 0), length - 1)
        tables.append(np.where(filled, _FILL, places))
    return _Lookup(moves[-1].sizes, *tables)


def _looked_up(pixels: Array, axis: int, lookup: _Lookup, row: int, fill: Array) -> Array:
    height, width = lookup.sizes[row].tolist()
    rows, columns = lookup.rows[row, :height], lookup.columns[row, :width]
    out = pixels.take(rows, axis, mode="clip").take(columns, axis + 1, mode="clip")
    for along, places in enumerate((rows, columns), axis):
        if (filled := places == _FILL).any():
            out.swapaxes(0, along)[filled] = fill
    return out


def _warped(pixels: Array, axis: int, warp: Warp, row: int, fill: Array) -> Array:
    back, size = tuple(warp.back[row].tolist()), tuple(warp.sizes[row].tolist())
    if back == IDENTITY and size == pixels.shape[axis : axis + 2]:
        return pixels
    planes = np.ascontiguousarray(pixels if axis else pixels[np.newaxis])
    out = new_array((len(planes), *size, *planes.shape[3:]), planes.dtype)
    color = fill.tobytes() * math.prod(planes.shape[3:])
    for plane, target in zip(planes, out) if out.size else ():
        core_augment.warp(_as_bytes(plane), back, _NEAREST, color, _as_bytes(target))
    return out if axis else out[0]


def _as_bytes(plane: Array) -> Array:
    return plane.reshape(*plane.shape[:2], -1).view(np.uint8)
