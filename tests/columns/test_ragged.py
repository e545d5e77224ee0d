"""`fl.Ragged` itself."""

import copy
import itertools
import pickle

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl

ROWS = [[1, 2], [], [3], [4, 5, 6]]
RAGGED = fl.Ragged([1, 2, 3, 4, 5, 6], np.array([0, 2, 2, 3, 6], np.uint8))


def test_it_is_a_sequence_of_rows():
    assert (len(RAGGED), RAGGED.lengths.tolist(), RAGGED.offsets.dtype) == (4, [2, 0, 1, 3], np.int64)
    assert [row.tolist() for row in RAGGED] == RAGGED.tolist() == ROWS
    assert [RAGGED[row].tolist() for row in np.arange(-4, 4)] == ROWS * 2
    assert repr(RAGGED) == "<Ragged of 4 rows of int64[?], with lengths [2, 0, 1, ...]>"
    for index, error in (4, IndexError), (-5, IndexError), ([4], IndexError), (1.0, TypeError), ((0, 1), TypeError):
        with pytest.raises(error):
            RAGGED[index]


def test_a_part_has_offsets_from_zero_and_just_its_own_values():
    ends = [None, -9, -1, 0, 1, 3, 9]
    indices = [slice(*each) for each in itertools.product(ends, ends, [None, 2, -1])]
    for index in [*indices, [], [3, 3, -4], np.array([], int), np.array([2, 0]), np.array([True, True, False, True])]:
        part, rows = RAGGED[index], [ROWS[row] for row in np.arange(4)[index]]
        assert part.values.tolist() == list(itertools.chain(*rows))
        assert part.offsets.tolist() == [0, *itertools.accumulate(map(len, rows))] and part.offsets.dtype == np.int64


@pytest.mark.parametrize("rows", [ROWS, [], [[]], [[b"a\0"], []], [["é", ""]], [[], [[1, 2], [3, 4]], [[5, 6]]]])
def test_rows_come_back_from_it_a_pickle_and_arrow(rows):
    ragged = fl.Ragged.from_rows(rows)
    for each in ragged, copy.deepcopy(ragged), pickle.loads(pickle.dumps(ragged)):
        assert each.tolist() == rows
    assert pa.array(ragged).to_pylist() == rows


def test_arrow_shares_its_values():
    table = pa.table({"h": RAGGED})
    assert table["h"].type == pa.large_list(pa.int64())
    assert np.shares_memory(table["h"].chunk(0).values.to_numpy(), RAGGED.values)
    assert pa.array(RAGGED, pa.list_(pa.int32())).to_pylist() == ROWS


@pytest.mark.parametrize("offsets", [[], [1, 2], [0, 1], [0, 3], [0, 2, 1, 2], [0.0, 2.0], [[0, 2]], 2, None])
def test_bad_offsets_are_refused(offsets):
    with pytest.raises(ValueError, match="the offsets of a Ragged must"):
        fl.Ragged([1, 2], offsets)


@pytest.mark.parametrize("rows", [[1, 2], ["ab"], [[1], ["a"]], [[1], [[1]]], [[[1]], [[1, 2]]]])
def test_bad_rows_are_refused(rows):
    with pytest.raises(ValueError, match="differ only in their first axis"):
        fl.Ragged.from_rows(rows)


def test_numpy_does_not_take_it_for_an_array_even_if_its_rows_are_even():
    with pytest.raises(TypeError, match="use its values and offsets"):
        np.log1p(fl.Ragged.from_rows([[1], [2]]))
