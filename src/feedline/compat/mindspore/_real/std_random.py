"""The draws of the C++ standard library, as MindSpore's wheels for Linux make them. They decide its seeded orders."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline._internal import Array


class Engine(NamedTuple):
    draws: Iterator[int]
    """Each is from 0 to `span`."""
    span: int

    def below(self, count: int) -> int:
        """`std::uniform_int_distribution`."""
        scale = self.span // count
        while (value := next(self.draws) // scale) >= count:
            pass
        return value

    def fractions(self, count: int) -> Array:
        """`std::generate_canonical` of doubles, for an engine of 32 bits."""
        low, high = np.fromiter(self.draws, np.float64, 2 * count).reshape(count, 2).T
        return np.asarray((low + high * 2.0**32) / 2.0**64)

    def shuffle(self, items: list[int]) -> list[int]:
        """`std::shuffle`, in place. One draw decides two swaps, where it has the bits for that."""
        count, below = len(items), self.below
        singles = count if count * count > self.span else 2 - count % 2
        for place in range(1, min(singles, count)):
            other = below(place + 1)
            items[place], items[other] = items[other], items[place]
        for place in range(singles, count, 2):
            first, second = divmod(below((place + 1) * (place + 2)), place + 2)
            items[place], items[first] = items[first], items[place]
            items[place + 1], items[second] = items[second], items[place + 1]
        return items


def mt19937(seed: int) -> Engine:
    def draws() -> Iterator[int]:
        generator = np.random.RandomState(seed % 2**32)
        while True:
            yield from generator.randint(0, 2**32, 1024, np.uint32).tolist()

    return Engine(draws(), 2**32 - 1)


def default_random_engine(seed: int) -> Engine:
    modulus = 2**31 - 1

    def draws() -> Iterator[int]:
        value = seed % 2**32 % modulus or 1
        while True:
            value = value * 16807 % modulus
            yield value - 1

    return Engine(draws(), modulus - 2)


def mt19937_64(seed: int) -> Iterator[int]:
    start = [seed]
    for place in range(1, 312):
        start.append((6364136223846793005 * (start[-1] ^ start[-1] >> 62) + place) % 2**64)
    words, u = np.array(start, np.uint64), np.uint64
    while True:
        for begin, end in (0, 156), (156, 312):
            joined = words[begin:end] & u(2**64 - 2**31) | np.roll(words, -1)[begin:end] & u(2**31 - 1)
            words[begin:end] = (
                words[156 - begin : 312 - begin] ^ joined >> u(1) ^ (joined & u(1)) * u(0xB5026F5AA96619E9)
            )
        values = words ^ words >> u(29) & u(0x5555555555555555)
        values ^= values << u(17) & u(0x71D67FFFEDA60000)
        values ^= values << u(37) & u(0xFFF7EEE000000000)
        yield from (values ^ values >> u(43)).tolist()
