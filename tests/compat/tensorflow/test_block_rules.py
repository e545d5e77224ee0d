"""A trace gives the same results over a block as a row at a time, for every function listed in block_rules/."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import feedline.compat.tensorflow as tf
from feedline._columns.builder import column_of
from feedline.compat.tensorflow._data.elements import normalized, specs_of
from feedline.compat.tensorflow._data.mapping import ElementFunction
from feedline.compat.tensorflow._graph import nest, values
from feedline.compat.tensorflow.errors import OpError

CASES = [
    pytest.param(*case, id=f"{path.stem}-{number}-{case[0].__name__}")
    for path in sorted((Path(__file__).parent / "block_rules").glob("*.py"))
    for number, case in enumerate(runpy.run_path(str(path))["CASES"])
]


def assert_same(found, expected, static):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.dtype == static.dtype.numpy and static.shape.is_compatible_with(found.shape)
    if found.dtype.kind == "f":
        # NumPy may add up a block's rows in another order than one row.
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    elif static.dtype.name != "variant":
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("function", "make_element"), CASES)
def test_block_rules_agree_with_the_reference(function, make_element):
    for seed, count in enumerate([1, 2, 3, 7, 16]):
        rng = np.random.default_rng(seed)
        elements = [normalized(make_element(rng)) for _ in range(count)]
        specs = specs_of(elements[0])
        for element in elements:
            specs = nest.map_leaves(lambda one, other: one._either(other), specs, specs_of(element))
        traced = ElementFunction(function, specs).traced
        assert traced is not None
        rows = [[leaf.array for leaf in nest.flatten(element)] for element in elements]
        keys = rng.integers(2**63, size=count).astype(np.uint64)
        columns = [values.from_column(column_of(column)) for column in zip(*rows)]
        try:
            expected = [traced.run_row(row, int(key)) for row, key in zip(rows, keys)]
        except OpError:
            with pytest.raises(OpError):
                [values.as_column(value, count) for value in traced.run_block(columns, keys)]
            continue
        for output, value, wanted in zip(traced.outputs, traced.run_block(columns, keys), zip(*expected)):
            for found, one in zip(values.each_row(value, count), wanted, strict=True):
                assert_same(found, one, output)


def test_a_trace_can_be_pickled():
    traced = ElementFunction(lambda x: tf.reverse(x, [0]) + 1, tf.TensorSpec([2], tf.int32)).traced
    [result] = pickle.loads(pickle.dumps(traced)).run_row([np.array([1, 5], np.int32)], 0)
    assert result.tolist() == [6, 2]
