"""Eight bytes that choose the buckets and a count, then values. Their bytes are read as integers and floats too."""

import math
from collections import Counter

import farmhash
import numpy as np
from common import SEPARATOR, bits, fenced, on_both_paths, spans

from feedline._core import expr


def seeds():
    for sizes in range(0, 20), range(20, 140, 3), (0, 0, 1, 1, 8, 8, 9, 9, 300):
        yield b"\x40\x42\x0f\0\0\0\0\0" + SEPARATOR.join(bytes(range(256)).ljust(size, b"x")[:size] for size in sizes)
    yield b"\xff" * 8 + SEPARATOR.join(text.encode() for text in ("类别", "naïve", "", "a", "a\0"))
    yield b"\2" * 8 + np.array([0, -0.0, -1, -2, 1e-300, 0.41, 0.42, 7, 1e308, np.inf, np.nan]).tobytes()


def check_core(data):
    number, rest = int.from_bytes(data[:8], "little"), data[8:]
    values = rest.split(SEPARATOR)
    joined, starts, sizes = spans(values)
    text, words = (joined, np.stack([starts, sizes], axis=1)), fenced(rest[: len(rest) // 8 * 8])
    _check_keys(text, values, number % (2**63 - 1) + 1)
    for integers in words.view(np.int64), words.view(np.uint64):
        _check_keys(integers, [b"%d" % each for each in integers.tolist()], number % 1000 + 1)
    signs = [(one > other) - (one < other) for one, other in zip(values, values[::-1])]
    assert expr.compare(*text, joined, text[1][::-1]).tolist() == signs
    found = expr.sizes_of_code_points(*text, np.full(len(values), number % 20)).tolist()
    for value, size in zip(values, found):
        decoded = value.decode(errors="replace")
        assert 0 <= size <= len(value)
        assert decoded.encode() != value or size == len(decoded[: number % 20].encode())
    for floats in words.view(np.float32), words.view(np.float64):
        _check_log1p(floats)
    _check_bounds(joined, words[: len(words) // 16 * 16].view(np.int64).reshape(-1, 2))


def _check_keys(keys, values, buckets):
    assert expr.hash_buckets([(keys, buckets)])[0].tolist() == [farmhash.fingerprint64(v) % buckets for v in values]
    half, table = len(values) // 2, expr.KeyTable()
    table.add((keys[0], keys[1][:half]) if isinstance(keys, tuple) else keys[:half])
    counts = Counter(values[:half])
    assert list(zip(*(each.tolist() for each in table.frequent(1)))) == list(counts.items())
    numbers = {value: number for number, value in enumerate(counts, 2)}
    assert expr.find([(keys, table)], 2, 1)[0].tolist() == [numbers.get(value, 1) for value in values]


def _check_log1p(floats):
    found = np.frombuffer(on_both_paths(lambda: bits(expr.log1p([floats])[0])), floats.dtype)
    exact = [math.log1p(x) if x > -1 else -math.inf if x == -1 else math.nan for x in floats.tolist()]
    limits = np.finfo(floats.dtype)
    np.testing.assert_allclose(found, np.array(exact, floats.dtype), 2 * limits.eps, limits.smallest_subnormal)


def _check_bounds(data, wild):
    """Any spans at all are refused, unless they lie in the data."""
    inside = all(start >= 0 and size >= 0 and start + size <= len(data) for start, size in wild.tolist())
    for call in (
        lambda: expr.hash_buckets([((data, wild), 7)]),
        lambda: expr.KeyTable().add((data, wild)),
        lambda: expr.find([((data, wild), expr.KeyTable())], 0, -1),
        lambda: expr.compare(data, wild, data, wild),
        lambda: expr.sizes_of_code_points(data, wild, wild[:, 0]),
    ):
        try:
            call()
        except ValueError:
            assert not inside
        else:
            assert inside
