"""The core's random numbers against their definitions, in Python's integers."""

import numpy as np

from feedline._columns import counter_rng, row_ids

MASK = (1 << 64) - 1
KEYS = np.random.default_rng(0).integers(-(2**63), 2**63, (50, 3))


def scramble(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def mix(key, salt):
    return scramble(scramble(key + 0x9E3779B97F4A7C15 & MASK) + salt & MASK)


def test_mixing_takes_any_integers_and_broadcasts():
    for salt in 0, -5, MASK, np.int64(7), np.array(3), KEYS[0], KEYS[:, :1], KEYS:
        expected = np.vectorize(mix, [object])(KEYS.astype(object), np.asarray(salt).astype(object))
        assert counter_rng.mix(KEYS, salt).tolist() == expected.tolist()
    assert counter_rng.mix(KEYS[:0, 0], 1).shape == (0,)


def test_draws_and_row_keys():
    expected = [[(mix(mix(key, number), 0) >> 11) / 2**53 for number in range(4)] for key in KEYS[:, 1].tolist()]
    assert counter_rng.uniform_draws(KEYS[:, 1], 4).tolist() == expected
    expected = [mix(mix(mix(salt, 9), record), file >> 32) for file, record, salt in KEYS[::2].tolist()]
    assert row_ids.row_keys(KEYS[::2], 9, by_content=True).tolist() == expected


def test_a_large_order_has_every_row_once():
    count = 20_011
    assert sorted(counter_rng.Permutation(count, 1)(np.arange(count)).tolist()) == list(range(count))
