"""The usual random crops and flips, with the draws that MindSpore makes for a seed.

Calling the real transforms would not do: outside a pipeline they start from the seed again for every image.
Other transforms fall back: their pixels would need MindSpore's kernels, which hold the GIL outside a pipeline.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, BlockStep, LazyImages, ScanInput, Stream, column_of, rendered
from feedline._internal import nodes as n
from feedline.compat._bridge import scan
from feedline.compat._errors import Unsupported
from feedline.compat.mindspore._real.std_random import Engine, mt19937
from feedline.errors import SchemaError

_DRAWS = ""  # No MindSpore column can have this name.


@dataclass(frozen=True, eq=False)
class Drawn(BlockStep):
    """The draws are made in the order of the rows. The pixels follow, on any thread."""

    column: str
    draw: Callable[[Engine, int, int], tuple[int, ...]]
    """Given the image's height and width."""
    on_array: Callable[..., Array]
    """Given one image and its draws."""
    on_images: Callable[[LazyImages, Array], LazyImages]
    """The same for many at once, where feedline's kernels take their type and shape."""
    decode: Callable[[Any], list[LazyImages]] | None = None

    def _runs(self, column: Any) -> list[LazyImages]:
        """Empty if each image needs `on_array`."""
        if self.decode is not None:
            return self.decode(column)
        try:
            return LazyImages.runs(column)
        except SchemaError:
            return []

    def _sizes(self, column: Any) -> list[Any]:
        sizes = [size for run in self._runs(column) for size in run.sizes.tolist()]
        return sizes or [each.shape[:2] for each in column]

    def after(self, rows: fl.Dataset, seed: int, workers: int) -> fl.Dataset:
        # The workers take turns, and the end of a pass takes one too.
        engines = itertools.cycle([mt19937(seed + (turn - 1) % workers) for turn in range(workers)])

        def with_draws(blocks: ScanInput) -> Stream:
            next(engines)
            for block in blocks:
                if block.error is None and len(block):
                    sizes = self._sizes(block.columns[self.column])
                    draws = np.array([self.draw(next(engines), *size) for size in sizes], np.int64)
                    block = block.with_columns({**block.stored, _DRAWS: draws})
                yield block

        return fl.Dataset(n.Compute(scan(rows, "draws", with_draws)._plan, self, ()))

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Any]:
        columns: dict[str, Any] = dict(block.stored)
        images, draws = block.columns[self.column], columns.pop(_DRAWS)
        if runs := self._runs(images):
            by_run = np.split(draws, np.cumsum([len(run) for run in runs[:-1]], dtype=int))
            return {**columns, self.column: rendered(list(map(self.on_images, runs, by_run)))}
        edited = [self.on_array(image, *own) for image, own in zip(images, draws.tolist())]
        return {**columns, self.column: column_of(edited)}

    def __repr__(self) -> str:
        return f"a seeded transform of {self.column}"


def flip(column: str, probability: float, *, vertically: bool) -> Drawn:
    limit = float(np.float32(probability)) * 2.0**64
    return Drawn(
        column,
        lambda engine, *_: (next(engine.draws) + next(engine.draws) * 2.0**32 >= limit,),
        lambda image, kept: image if kept else np.flip(image, max(image.ndim - 3, 0) + (not vertically)),
        lambda images, kept: images.flip(vertically, 0.5, kept.astype(np.float64)),
    )


def crop(column: str, size: tuple[int, int]) -> Drawn:
    def box(engine: Engine, height: int, width: int) -> tuple[int, ...]:
        if size == (height, width) or size[0] > height or size[1] > width:
            return 0, 0, *size
        return _placed(engine, height, width, *size)

    return Drawn(column, box, _cropped, LazyImages.crop)


def area_crop(column: str, transform: Any, decode: Any = None) -> Drawn:
    """That of a real `RandomResizedCrop`, or with `decode` of a `RandomCropDecodeResize`."""
    scales, ratios = np.float32(transform.scale), np.array(transform.ratio, np.float32)
    (narrowest, widest), logs = ratios.tolist(), np.log(ratios.astype(float)).astype(np.float32)

    def box(engine: Engine, height: int, width: int) -> tuple[int, ...]:
        for _ in range(transform.max_attempts):
            scale, ratio = _uniform(engine, scales), math.exp(_uniform(engine, logs))
            columns = _round(math.sqrt(height * width * scale * ratio))
            if (rows := _round(columns / ratio)) <= height and columns <= width:
                return _placed(engine, height, width, rows, columns)
        rows = _round(width / narrowest) if width / height < narrowest else height
        columns = _round(height * widest) if width / height > widest else width
        return _round((height - rows) / 2), _round((width - columns) / 2), rows, columns

    return Drawn(column, box, _cropped, LazyImages.crop, decode)


def _cropped(image: Array, top: int, left: int, rows: int, columns: int) -> Array:
    if image.ndim > 3:
        raise Unsupported("feedline cannot repeat the seeded crops of a stack of images")
    if top + rows > image.shape[0] or left + columns > image.shape[1]:
        raise SchemaError(f"a crop of {rows} x {columns} does not fit in an image of the shape {image.shape}")
    return image[top : top + rows, left : left + columns]


def _placed(engine: Engine, height: int, width: int, rows: int, columns: int) -> tuple[int, ...]:
    left = engine.below(width - columns + 1)
    return engine.below(height - rows + 1), left, rows, columns


def _uniform(engine: Engine, bounds: Any) -> float:
    """In float32."""
    return float(np.float32(next(engine.draws) / 2**32) * (bounds[1] - bounds[0]) + bounds[0])


def _round(value: float) -> int:
    return math.floor(value + 0.5)
