"""Running one program on TensorFlow alone, and again under feedline."""

import os

import numpy as np
import pytest
import tensorflow as tf

import feedline.compat
from feedline.compat._run import reporting, state


def plain(value):
    def leaf(each):
        if isinstance(each, tf.SparseTensor):
            return "sparse", each.indices.numpy().tolist(), each.values.numpy().tolist(), each.shape
        if isinstance(each, tf.RaggedTensor):
            return "ragged", each.to_list(), each.dtype, each.row_splits.dtype, each.shape
        return (np.asarray(each).tolist(), each.dtype, each.shape) if hasattr(each, "dtype") else each

    return repr(tf.nest.map_structure(leaf, value))


def reported(program, *, strict=True):
    """The result under feedline, and the lines that it adds to the report."""
    feedline.compat.install(strict=strict)
    reporting._logged.clear()
    os.truncate(state.current.log, 0)
    try:
        return program(), [line.strip() for line in feedline.compat.report().splitlines()[1:]]
    finally:
        feedline.compat.uninstall()


def same(program, *, strict=True, close=False):
    """Checks that the result is the original's, and gives the report's lines."""
    wanted = program()
    found, lines = reported(program, strict=strict)
    if close:
        assert np.hstack(found) == pytest.approx(np.hstack(wanted), rel=1e-5)
    else:
        assert plain(found) == plain(wanted)
    assert lines
    return lines


def shifted(dataset):
    """A stage that must stay on TensorFlow, as a Variable may change at any time."""
    shift = tf.Variable(100, dtype=tf.int64)
    return dataset.map(lambda rows: rows + shift)
