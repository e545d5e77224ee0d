"""Casts that refuse to change a value."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._columns.column import Array


def cast(values: Array, dtype: np.dtype[Any], *, round_floats: bool = False) -> tuple[Array, Array | None]:
    """The values as `dtype`, and a mask of those that it changed (None if none did).

    With `round_floats`, a float may become its nearest value in a narrower float type, short of overflowing.
    """
    if values.dtype == dtype:
        return values, None
    # NumPy also calls it safe to round a 64-bit integer to float64.
    if values.itemsize < dtype.itemsize and np.can_cast(values.dtype, dtype):
        return values.astype(dtype), None
    if values.dtype.kind in "iu" and dtype.kind in "iu" and values.size:
        limits = np.iinfo(dtype)
        if limits.min <= int(values.min()) and int(values.max()) <= limits.max:
            return values.astype(dtype), None
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        if values.dtype.kind == dtype.kind == "f":
            changed = np.isinf(result) != np.isinf(values) if round_floats else (result != values) & (values == values)
        else:
            # Comparing after the round trip is exact where a common type would round, but misses wrapped values.
            changed = result.astype(values.dtype) != values
            changed |= ~_within(result, values.dtype) if dtype.kind == "f" else ~_within(values, dtype)
    return result, changed if changed.any() else None


def _within(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b" or values.dtype.kind == "b":
        return np.ones(values.shape, bool)
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        wide = values.astype(np.float64)
        return np.asarray((wide >= float(limits.min)) & (wide < float(limits.max + 1)))
    own = np.iinfo(values.dtype)
    # Old NumPy compares a uint64 scalar with a Python int as floats.
    least, most = np.array([max(limits.min, own.min), min(limits.max, own.max)], values.dtype)
    return np.asarray((values >= least) & (values <= most))


def cast_exactly(values: Array, dtype: np.dtype[Any], *, round_floats: bool = False) -> Array:
    """The values as `dtype`, or a ValueError that shows the first one that does not fit."""
    if values.dtype.kind not in "biuf" and not (values.dtype == dtype and dtype.name == "bfloat16"):
        raise ValueError(f"expected numbers that fit {dtype.name}, found {values.ravel()[:1].tolist()!r:.60}")
    result, changed = cast(values, dtype, round_floats=round_floats)
    if changed is not None:
        raise ValueError(f"the value {values[changed].flat[0]} does not fit {dtype.name}")
    return result


class PrecisionLoss(ValueError):
    """Rounding would make another timestamp or id of a value."""


def cast_for_writing(values: Array, dtype: np.dtype[Any]) -> Array:
    """For writing: like `cast_exactly`, but a float may be rounded if that moves it by less than 0.5."""
    result = cast_exactly(values, dtype, round_floats=True)
    if values.dtype.kind == dtype.kind == "f" and dtype.itemsize < values.itemsize:
        # Smaller values have a bit for the half.
        large = abs(result) >= 2.0 ** np.finfo(dtype).nmant
        if large.any():
            with np.errstate(invalid="ignore"):
                moved = abs(result - values) >= 0.5
            if moved.any():
                before, after = values[moved].flat[0], float(result[moved].flat[0])
                raise PrecisionLoss(f"{dtype.name} would turn {before} into {after}")
    return result
