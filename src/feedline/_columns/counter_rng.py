"""Random numbers as pure functions of keys.

Seeded orders and saved states rest on these exact values, so they must never change. That is also why
NumPy's generators, whose streams may change between its releases, are not used.
"""

from __future__ import annotations

import hashlib
import math

import numpy as np

from feedline._columns.column import Array

# NumPy takes an array with no axes much sooner than a scalar, which counts when there are few keys.
_GOLDEN, *_MULTIPLIERS = (
    np.array(each, np.uint64) for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_SHIFTS = [np.array(bits, np.uint64) for bits in (30, 27, 31)]


def derive_seed(*parts: int | str) -> int:
    """One 63-bit seed from several parts. Hashing keeps (seed 1, epoch 0) unrelated to (seed 0, epoch 1)."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def mix(keys: Array, salt: int | Array) -> Array:
    """A uint64 for each key: SplitMix64's finaliser, applied on either side of adding the salt."""
    return _scramble(_scramble(keys.astype(np.uint64) + _GOLDEN) + np.asarray(salt).astype(np.uint64))


def _scramble(bits: Array) -> Array:
    bits ^= bits >> _SHIFTS[0]
    bits *= _MULTIPLIERS[0]
    bits ^= bits >> _SHIFTS[1]
    bits *= _MULTIPLIERS[1]
    bits ^= bits >> _SHIFTS[2]
    return bits


def uniform(keys: Array, salt: int) -> Array:
    """A float64 in [0, 1) for each key."""
    return (mix(keys, salt) >> np.uint64(11)) * 2.0**-53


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
        self._round_keys = [np.uint64(derive_seed(seed, number)) for number in range(self._ROUNDS)]
        self._side = np.uint64(math.isqrt(max(count - 1, 0)) + 1)

    def __call__(self, positions: Array) -> Array:
        if self._drawn is not None:
            return self._drawn.take(positions)
        rows = self._encrypt(positions)
        # The network permutes a square a little larger than `count`: walk on until back inside.
        while len(outside := np.flatnonzero(rows >= self._count)):
            rows[outside] = self._encrypt(rows[outside])
        return rows

    def _encrypt(self, numbers: Array) -> Array:
        side, half = self._side, np.uint64(32)
        right = numbers.astype(np.uint64)
        left = right // side
        right -= left * side
        for key in self._round_keys:
            left += (_scramble(right + key) >> half) * side >> half
            # Unsigned wrap-around makes this a remainder, with no division.
            left, right = right, np.minimum(left, left - side)
        return (left * side + right).astype(np.int64)
