"""Conversion, shapes, indexing, joining, padding and sorting: eagerly, and in a map that knows only part of a shape."""

import numpy as np
import tensorflow as tf

GRID = np.arange(1, 7, dtype=np.int32).reshape(2, 3)


def both_ways(function):
    """`function` takes the grid and the number 2. In the map, the grid's first size is unknown."""
    rows = tf.data.Dataset.from_tensor_slices(GRID).batch(2)
    mapped = rows.map(lambda x: function(x, x[0, 1]))
    return function(tf.constant(GRID), tf.constant(2)), list(mapped), [str(spec.shape) for spec in mapped.element_spec]


def errors_of(*calls):
    def error_of(call):
        try:
            call()
        except Exception as error:
            return type(error).__name__

    return [error_of(call) for call in calls]


def case_default_types_of_python_and_numpy_values():
    python = 1, 2**31, [1, 2.5], True, 1j, [], range(3), [b"\xff\0", "é"], tf.TensorShape([])
    numpy = np.int64(1), np.ones(1), [np.int64(1)], [np.ones(2, np.uint8)], [np.float64(1)], [np.float32(1), 2.0]
    return [tf.convert_to_tensor(value).dtype.name for value in (*python, *numpy, [2.0, np.float64(1)], [np.half(1)])]


def case_constants_with_a_type_or_a_shape():
    typed = tf.constant(True, tf.float32), tf.constant(np.array([1.5]), tf.int32), tf.constant([], tf.string)
    return typed, tf.constant("a\0", shape=[2]), tf.constant([1, 2, 3, 4], shape=(2, 2)), tf.constant([b"\xff", "é"])


def case_values_that_cannot_be_converted():
    return errors_of(
        *(lambda value=value: tf.constant(value) for value in (None, 2**63, 2**70, 1e300, [[1], [1, 2]], [1, "a"])),
        lambda: tf.constant(1.0, tf.int32),
        lambda: tf.constant(1, tf.bool),
        lambda: tf.constant(1, tf.string),
        lambda: tf.constant([1, 2, 3], shape=[2]),
        lambda: tf.convert_to_tensor(tf.constant(1), tf.int64),
    )


def case_descriptions_of_tensors_shapes_and_types():
    shape, tensor = tf.TensorShape([2, None]), tf.constant(0.1)
    return (
        [repr(tensor), str(tensor), repr(tf.constant("a")), repr(tf.constant(GRID)), repr(tf.TensorShape(None)[:2])],
        [size.value for size in shape.dims],
        [shape.is_subtype_of(tf.TensorShape([None, None])), tensor.ref() == tensor.ref()],
        [tf.as_dtype(9).name, tf.string.as_datatype_enum, tf.uint8.limits, tf.dtypes.complex64.real_dtype.name],
    )


def case_subscripts_and_slices():
    return both_ways(
        lambda x, n: (
            *(x[-1, 1:], x[..., tf.newaxis, ::-1], x[:n, n - 1], x[[0, 1]], x[x > 2]),
            tf.slice(x, [n - 1, 0], [1, -1]),
            tf.strided_slice(x, [1, 0], [2, 0], end_mask=2, shrink_axis_mask=1),
        )
    )


def case_shapes_stay_partly_known():
    return both_ways(
        lambda x, n: (
            tf.reshape(x, [tf.shape(x)[0], 3, 1]),
            tf.reshape(x, tf.concat([tf.shape(x)[:1], [1], tf.shape(x)[1:]], 0)),
            tf.reshape(x[:0], [0, -1]),
            *(tf.ones(tf.shape(x), tf.uint8), tf.zeros(n, tf.string), tf.range(1, tf.shape(x)[1]), tf.rank(x)),
            *(tf.squeeze(x[None], 0), tf.transpose(x[None], [2, 0, 1]), tf.broadcast_to(x[0], [n, 3])),
        )
    )


def case_gathers():
    return both_ways(
        lambda x, n: (
            *(tf.gather(x, [2, 0], axis=1), tf.gather(["a", "b", "c"], n), tf.gather(x, [[2], [1]], batch_dims=-1)),
            tf.gather(tf.stack([x, x * 2]), [[2, 0], [1, 1]], batch_dims=1, axis=2),
            *(tf.gather_nd(x, [[0, 1], [1, 2]]), tf.gather_nd(x, [[1], [2]], batch_dims=1)),
            tf.boolean_mask(x, [True, False, True], axis=1),
        )
    )


def case_joining_and_splitting():
    return both_ways(
        lambda x, n: (
            *(tf.concat([[9], tf.cast(x[0], tf.int64)], 0), tf.stack([x, x], -1), tf.stack([1, n])),
            *(*tf.unstack(x, axis=1), *tf.unstack(x, 2), *tf.split(x, [1, -1], -1), *tf.split(x, 3, 1)),
            *(tf.tile(x, [2, 1]), tf.repeat(x, x[0], 1), tf.reverse(x, [-1]), tf.roll(x, n, 1)),
        )
    )


def case_padding():
    return both_ways(
        lambda x, n: (
            tf.pad(x, [[0, 4 - tf.shape(x)[0]], [0, 1]], constant_values=-1),
            *(tf.pad(x, [[1, 1], [2, 2]], "REFLECT"), tf.pad(x, [[2, 1], [0, 3]], "SYMMETRIC")),
            *(tf.pad(tf.fill([n], "a"), [[1, 1]]), tf.pad(x > 1, [[0, 0], [1, 0]])),
        )
    )


def case_codes_ranges_and_grids():
    return both_ways(
        lambda x, n: (
            *(tf.one_hot(x - 2, 3, axis=0), tf.one_hot(n, 3, "y", "n"), tf.sequence_mask(x[0], 4, tf.float32)),
            *(tf.range(5, 0, -n), tf.range(0, 1, 0.1), tf.linspace(0, 10, 3), tf.eye(2, 3, [2], tf.int32)),
            *tf.meshgrid(x[:, 0], [7, 8, 9]),
        )
    )


def case_sorting_grouping_and_scattering():
    return both_ways(
        lambda x, n: (
            *(tf.sort(x, 0, "DESCENDING"), tf.argsort(x % 2, direction="DESCENDING", stable=True)),
            *(tf.searchsorted([0, 1, 1, 5], x[0], "right"), *tf.unique_with_counts(x[0] % 2)),
            *(*tf.dynamic_partition(x, x % 2, 3), tf.dynamic_stitch([x[:, 0] % 2, [2]], [x[:, 1], [7]])),
            *(tf.scatter_nd([[1], [1]], x[:, 0], [3]), tf.tensor_scatter_nd_update(x, [[0, n]], [9])),
        )
    )


def case_wrong_indices_and_shapes():
    x = tf.constant(GRID)
    return errors_of(
        lambda: x[2],
        lambda: x[0, 0, 0],
        lambda: x[x[0]],
        lambda: tf.gather(x, -1),
        lambda: tf.gather_nd(x, [[0, 3]]),
        lambda: tf.slice(x, [0, 2], [1, 2]),
        lambda: tf.reshape(x, [4]),
        lambda: tf.ensure_shape(x, [3, None]),
        lambda: tf.squeeze(x, 0),
        lambda: tf.concat([x, x[0]], 0),
        lambda: tf.split(x, 2, 1),
        lambda: tf.pad(x, [[2, 0], [0, 0]], "REFLECT"),
        lambda: tf.pad(x, [[-1, 0], [0, 0]]),
        lambda: tf.range(5, 0),
        lambda: tf.scatter_nd([[5]], [1], [4]),
    )
