"""Random numbers as pure functions of keys.

Seeded orders and saved states rest on these exact values, so they must never change. That is also why
NumPy's generators, whose streams may change between its releases, are not used.
"""

from __future__ import annotations

import hashlib
import math

import numpy as np

from feedline._columns.column import Array
from feedline._core import counter_rng as core_rng

_ALL_BITS = (1 << 64) - 1


def derive_seed(*parts: int | str) -> int:
    """One 63-bit seed from several parts. Hashing keeps (seed 1, epoch 0) unrelated to (seed 0, epoch 1)."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def mix(keys: Array, salt: int | Array) -> Array:
    """A uint64 for each key: SplitMix64's finaliser, applied on either side of adding the salt."""
    if not isinstance(salt, np.ndarray):
        return core_rng.mix(words(keys).ravel(), int(salt) & _ALL_BITS).reshape(keys.shape)
    if keys.shape != salt.shape:
        keys, salt = np.broadcast_arrays(keys, salt)
    return core_rng.mix(words(keys).ravel(), words(salt).ravel()).reshape(keys.shape)


def words(numbers: Array) -> Array:
    """As contiguous uint64."""
    return numbers.astype(np.uint64, "C", copy=False)


def uniform(keys: Array, salt: int) -> Array:
    """A float64 in [0, 1) for each key."""
    return (mix(keys, salt) >> np.uint64(11)) * 2.0**-53


def uniform_draws(keys: Array, count: int) -> Array:
    """A line of `count` for each key: `uniform(mix(key, number), 0)` for the numbers from 0 on."""
    return core_rng.uniform_draws(words(keys), count).reshape(len(keys), count)


def below(keys: Array, salt: int, bound: int | Array) -> Array:
    """An int64 in [0, bound) for each key."""
    return (mix(keys, salt) % np.asarray(bound).astype(np.uint64)).astype(np.int64)


def random_permutation(count: int, seed: int) -> Array:
    """0 .. count - 1, in a uniformly random order."""
    # `mix` is a bijection, so there are no ties and every sorting method gives the same answer.
    return np.argsort(mix(np.arange(count), seed))


class Permutation:
    """A random order of `count` rows that can be asked about any position, in constant memory."""

    # A Feistel network needs a large domain to look uniform, so small orders are drawn outright.
    _DRAWN_UP_TO = 1 << 14
    _ROUNDS = 6

    def __init__(self, count: int, seed: int) -> None:
        self._count = count
        self._drawn = random_permutation(count, seed) if count <= self._DRAWN_UP_TO else None
        self._round_keys = [derive_seed(seed, number) for number in range(self._ROUNDS)]
        self._side = math.isqrt(max(count - 1, 0)) + 1

    def __call__(self, positions: Array) -> Array:
        if self._drawn is not None:
            return self._drawn.take(positions)
        return core_rng.permute(words(positions), self._count, self._side, self._round_keys).view(np.int64)
