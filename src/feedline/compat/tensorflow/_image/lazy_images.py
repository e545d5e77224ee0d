"""A block of images whose decoding, crops, resizing, flips and arithmetic are put off, to be done in one pass."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from feedline._internal import Array, LazyImages, rendered
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value
from feedline.errors import SchemaError

_SIGNS: dict[str, Literal["+", "-", "*", "/"]] = {
    "math_add": "+",
    "math_subtract": "-",
    "math_multiply": "*",
    "math_divide": "/",
}


class DeferredImages(Deferred):
    def __init__(self, runs: Sequence[LazyImages]) -> None:
        self._runs = runs

    @classmethod
    def of(cls, value: Value) -> DeferredImages | None:
        """None unless each row is an image that the core takes."""
        if not isinstance(value, Rows | Uneven):
            return value if isinstance(value, DeferredImages) else None
        try:
            runs = LazyImages.runs(value.data if isinstance(value, Rows) else value.column)
        except SchemaError:
            return None
        return cls(runs) if runs and all(run.has_channel_axis for run in runs) else None

    def edited(self, edit: Callable[..., LazyImages | None], *arguments: Value) -> DeferredImages | None:
        """`edit` takes some images, and each argument with a first axis for them. It declines by giving None."""
        results, start = [], 0
        for run in self._runs:
            rows, own = slice(start, start := start + len(run)), []
            for each in arguments:
                if not isinstance(each, Rows | np.ndarray):
                    return None
                own.append(each.data[rows] if isinstance(each, Rows) else each[np.newaxis].repeat(len(run), axis=0))
            if (result := edit(run.copy(), *own)) is None:
                return None
            results.append(result)
        return DeferredImages(results)

    def followed_by(self, name: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> Value | None:
        """Whatever would be an error is declined, so that the operation itself reports it."""
        others = [value for value in inputs if value is not self]
        if len(others) != len(inputs) - 1:
            return None
        if name in _SIGNS and (inputs[0] is self or _SIGNS[name] in "+*"):
            return self.edited(lambda images, constants: _calculated(images, _SIGNS[name], constants), *others)
        if inputs[0] is not self:
            return None
        if name == "shape_of":
            return Rows(np.concatenate(list(map(_shapes, self._runs))).astype(attributes["dtype"].numpy))
        if name == "cast" and attributes["dtype"] is dtypes.float32:
            return self.edited(LazyImages.as_float)
        if name == "ensure":
            return self.edited(lambda images: images if _has_dims(images, attributes["dims"] or ()) else None)
        if name == "reshaped":
            return self.edited(_unchanged, *others)
        return self.edited(_cropped, *others) if name == "sliced" else None

    def force(self) -> Rows | Uneven:
        try:
            column = rendered(self._runs)
        except Exception as error:
            raise as_op_error(error)  # noqa: B904
        return Uneven(column) if column.ndim == 1 else Rows(column)

    def fill(self, out: Array) -> None:
        try:
            if (column := rendered(self._runs, out)) is not out:
                shape = next((image.shape for image in column if image.shape != out.shape[1:]), column[0].shape)
                raise ValueError(f"an image of the shape {shape} was declared to have {out.shape[1:]}")
        except Exception as error:
            raise as_op_error(error)  # noqa: B904


def _shapes(images: LazyImages) -> Array:
    shapes = np.full((len(images), 3), images.channels)
    shapes[:, :2] = images.sizes
    return shapes


def _calculated(images: LazyImages, sign: Literal["+", "-", "*", "/"], constants: Array) -> LazyImages | None:
    count = constants[0].size
    if constants.dtype != np.float32 or constants.ndim > 4 or count not in (1, images.channels):
        return None
    if count > 1 and constants.shape[-1] != count:
        return None
    return images.calculate(((sign, constants.reshape(-1, count).astype(np.float64, "C")),))


def _has_dims(images: LazyImages, dims: Sequence[int | None]) -> bool:
    return len(dims) == 3 and all(dim is None or (own == dim).all() for dim, own in zip(dims, _shapes(images).T))


def _unchanged(images: LazyImages, shapes: Array) -> LazyImages | None:
    return images if np.array_equal(shapes.reshape(len(images), -1), _shapes(images)) else None


def _cropped(images: LazyImages, begins: Array, sizes: Array) -> LazyImages | None:
    if begins.shape[1:] != (3,) or sizes.shape[1:] != (3,):
        return None
    if begins[:, 2].any() or not set(sizes[:, 2].tolist()) <= {-1, images.channels}:
        return None
    try:
        return images.crop(np.hstack([begins[:, :2], sizes[:, :2]]).astype(np.int64, "C"))
    except SchemaError:
        return None
