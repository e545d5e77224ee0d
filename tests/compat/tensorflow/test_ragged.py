"""Ragged tensors against plain lists, and where they deliberately differ from TensorFlow's."""

import itertools

import pytest

import feedline.compat.tensorflow as tf

ROWS = [[3, 1, 4, 1, 5], [], [9], [2, 6, 5]]


def test_slices_of_rows_are_those_of_lists():
    ragged, ends = tf.ragged.constant(ROWS), [None, -7, -2, 0, 1, 3, 7]
    for key in itertools.starmap(slice, itertools.product(ends, ends, [None, 2, -1, -3])):
        assert ragged[:, key].to_list() == [row[key] for row in ROWS]
        assert ragged[key].to_list() == ROWS[key]


def test_splits_that_would_lose_values_are_refused_even_unvalidated():
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot cut 3 values"):
        tf.RaggedTensor.from_row_lengths([1, 2, 3], [1, 1], validate=False)


def test_an_index_beyond_its_row_does_not_reach_the_next():
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.gather(tf.ragged.constant([[1], [2, 3]]), [[1], [0]], batch_dims=1)


def test_splits_of_either_width_combine():
    narrow, wide = tf.ragged.constant(ROWS, row_splits_dtype=tf.int32), tf.ragged.constant(ROWS)
    assert tf.concat([narrow, wide], 1).to_list() == [row + row for row in ROWS]
    assert (narrow - wide).row_splits.dtype is tf.int32


@pytest.mark.parametrize(
    ("name", "argument"), [("gather_nd", [[0]]), ("split", 2), ("boolean_mask", [True, False]), ("broadcast_to", [2])]
)
def test_a_function_that_takes_no_ragged_tensor_says_so(name, argument):
    with pytest.raises(NotImplementedError, match=f"tf.{name} of a ragged"):
        getattr(tf, name)(tf.ragged.constant([[1], [2, 3]]), argument)
