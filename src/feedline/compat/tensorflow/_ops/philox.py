"""Random arrays as pure functions of a state, for many rows at once.

The generator is Philox 4x32-10 (Salmon and others, 2011). A state is three uint64: the low and high halves of the
counter, and the key. Every function here takes states of shape (rows, 3) and gives (rows, count).
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from feedline._internal import Array, philox_words

_SEEDING_KEY = 0x02461E29_3EC8F720


def _words(states: Array, count: int) -> Array:
    return philox_words(np.ravel(states), count).reshape(len(states), count)


def seeded(seeds: Array) -> Array:
    """The states that stateless operations start from, for seeds of shape (rows, 2)."""
    start = np.full((len(seeds), 3), _SEEDING_KEY, np.uint64)
    start[:, :2] = seeds.astype(np.uint64)
    key, high = bits(start, 2, np.dtype(np.uint64)).T
    return np.stack([np.zeros_like(key), high, key], axis=1)


def bits(states: Array, count: int, dtype: np.dtype[Any]) -> Array:
    """Integers over the whole range of a dtype of 32 or 64 bits."""
    return _words(states, count * dtype.itemsize // 4).view(dtype)


def uniform(states: Array, count: int, dtype: np.dtype[Any]) -> Array:
    """In [0, 1)."""
    digits = 7 if dtype.name == "bfloat16" else np.finfo(dtype).nmant
    if dtype.itemsize == 8:
        pairs = bits(states, count, np.dtype(np.uint64))
        drawn = (pairs << np.uint64(32) | pairs >> np.uint64(32)) & np.uint64(2**digits - 1)
    else:
        drawn = _words(states, count) & np.uint32(2**digits - 1)
    return np.multiply(drawn.astype(dtype), dtype.type(2.0**-digits))  # type: ignore[no-any-return]


def normal(states: Array, count: int, dtype: np.dtype[Any]) -> Array:
    """By the Box-Muller transform."""
    drawn = uniform(states, count + count % 2, np.promote_types(dtype, np.float32))
    radius, angle = np.sqrt(-2 * np.log(np.maximum(drawn[:, 0::2], 1e-7))), drawn[:, 1::2] * (2 * np.pi)
    pairs = np.stack([np.sin(angle) * radius, np.cos(angle) * radius], axis=-1)
    return pairs.reshape(drawn.shape)[:, :count].astype(dtype)


def truncated_normal(states: Array, count: int, dtype: np.dtype[Any]) -> Array:
    """Within two standard deviations."""
    drawn = normal(states, count, dtype)
    for attempt in itertools.count(1):
        if not len(rows := np.flatnonzero((np.abs(drawn) >= 2).any(axis=1))):
            break
        again = normal(states[rows] + np.array([attempt << 32, 0, 0], np.uint64), count, dtype)
        drawn[rows] = np.where(np.abs(drawn[rows]) >= 2, again, drawn[rows])
    return drawn
