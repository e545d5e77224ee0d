"""Numbers of eight bytes: a count, a seed, and positions. They go through a permutation, an index and a file."""

import contextlib
import math
import os

import numpy as np
from common import on_both_paths, saved

from feedline._columns.counter_rng import Permutation, derive_seed
from feedline._core import positions
from feedline._io.files import Snapshot


def seeds():
    for count in 16_385, 10**6, 2**62 + 1:
        yield np.array([count, 7, *range(20), 3, 3, count - 1, -1], np.int64).tobytes()


def encrypted(number, count, seed):
    side = math.isqrt(count - 1) + 1
    left, right = divmod(number, side)
    for round in range(6):
        bits = (right + derive_seed(seed, round)) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        left, right = right, (left + (((bits ^ bits >> 31) >> 32) * side >> 32)) % side
    number = left * side + right
    return number if number < count else encrypted(number, count, seed)


def check_core(data):
    numbers = np.frombuffer(data[:400].ljust(24), np.int64, min(max(len(data) // 8, 3), 50))
    count, seed, given = max(int(numbers[0]), 16_385), int(numbers[1]), numbers[2:]
    rows = Permutation(count, seed)(given % count)
    assert rows.tolist() == [encrypted(position, count, seed) for position in (given % count).tolist()]

    # Any numbers at all must stay within the arrays.
    body = (np.arange(100, dtype="<u4") ** 2).view(np.uint8)
    with contextlib.suppress(IndexError, ValueError):
        positions.locate(given, numbers, 13, body, [seed % 4])
    with contextlib.suppress(IndexError):
        positions.odd_lines(body, given, given[::-1].copy(), given % 2)
    firsts, entries = np.sort(np.append(given % 40, 0)), rows % 40
    pages = np.array([[at, 4 * n, 4, at + 1, n, 0, -1, at, -1, 0, 0, 0, 4] for n, at in enumerate(firsts)])
    found, parts, row_ids, [(offsets, sizes)] = positions.locate(entries, pages, 13, body, [2])
    assert (found == firsts.searchsorted(entries, "right") - 1).all() and (parts == found).all()
    assert (row_ids == np.stack([firsts[found] + 1, entries + firsts[found], found], axis=1)).all()
    assert (offsets == (entries + found) ** 2).all() and (sizes == 2 * (entries + found) + 1).all()
    assert np.array_equal(positions.trim(given, rows, 12, 4), [given + 12, rows - 16])

    contents = [(data + bytes([part])) * (10_000 // (len(data) + 1) + 1) for part in range(3)]
    snapshot = Snapshot([os.path.abspath(saved(content, str(part))) for part, content in enumerate(contents)])
    parts, held = given % 3, seed % 2 and snapshot.hold_open()

    def gathered():
        buffer, starts = snapshot.gather(parts, offsets, sizes)
        return [buffer[start : start + size].tobytes() for start, size in zip(starts, sizes)]

    assert on_both_paths(gathered) == [contents[part][at : at + size] for part, at, size in zip(parts, offsets, sizes)]
    del held
