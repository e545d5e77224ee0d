"""Ragged and sparse tensors. Most functions are tried both eagerly and inside a map."""

import numpy as np
import tensorflow as tf

Dataset, Ragged = tf.data.Dataset, tf.RaggedTensor


def rows():
    return tf.ragged.constant([[3, 1, 4, 1], [], [5, 9, 2], [6]])


def deep():
    return tf.ragged.constant([[[1, 2], [3]], [], [[], [4, 5, 6], [7]]])


def pairs():
    return tf.ragged.constant([[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]]], ragged_rank=1)


def words():
    return tf.ragged.constant([["oak", "elm"], ["fir"], []])


def grid():
    return tf.SparseTensor([[0, 1], [0, 3], [2, 0]], [4, 2, 1], [4, 5])


def seen(value):
    if isinstance(value, Ragged):
        return "ragged", value.to_list(), value.dtype.name, value.ragged_rank, value.row_splits.dtype.name
    if isinstance(value, tf.SparseTensor):
        return "sparse", value.indices, value.values, value.dense_shape
    return [seen(item) for item in value] if isinstance(value, (list, tuple)) else value


def both_ways(value, *functions):
    mapped = Dataset.from_tensors(value).map(lambda each: tuple(function(each) for function in functions))
    return seen([function(value) for function in functions]), seen(next(iter(mapped)))


def case_constructors():
    values = [1, 2, 3, 4]
    made = [
        Ragged.from_row_splits(values, [0, 1, 1, 4]),
        Ragged.from_row_lengths(values, tf.constant([4, 0])),
        Ragged.from_row_starts(values, [0, 2, 4]),
        Ragged.from_row_limits(values, [2, 2, 4]),
        Ragged.from_value_rowids(values, [0, 0, 2, 2]),
        Ragged.from_value_rowids(values, [0, 0, 2, 2], nrows=5),
        Ragged.from_uniform_row_length(rows(), 2),
        Ragged.from_nested_row_splits(values, [[0, 2], [0, 1, 4]]),
        Ragged.from_nested_row_lengths(values, [[1, 1], [1, 3]]),
        Ragged.from_sparse(rows().to_sparse()),
    ]
    return seen(made), [each.shape.as_list() for each in made]


def case_constants():
    made = [
        tf.ragged.constant([[], []]),
        tf.ragged.constant([1, 2]),
        tf.ragged.constant([[1], [2.5, 3]]),
        tf.ragged.constant([[1], [2, 3]], dtype=tf.int64, row_splits_dtype=tf.int32),
        tf.ragged.constant([np.array([1, 2]), np.array([3])]),
        tf.ragged.constant([[[1, 2]], []], inner_shape=(2,)),
        tf.ragged.constant([[], []], ragged_rank=2, dtype=tf.string),
        deep(),
        pairs(),
        words(),
    ]
    return seen(made), [each.shape.as_list() for each in made]


def case_from_tensor():
    return both_ways(
        tf.constant([[[1, 0], [0, 0]], [[0, 0], [2, 3]]]),
        Ragged.from_tensor,
        lambda x: Ragged.from_tensor(x, lengths=[1, 5]),
        lambda x: Ragged.from_tensor(x, padding=[0, 0]),
        lambda x: Ragged.from_tensor(x, padding=0, ragged_rank=2),
        lambda x: Ragged.from_tensor(x, lengths=([1, 2], [1, 0, 2])),
    )


def case_properties_and_conversions():
    functions = [
        lambda x: x.nrows(),
        lambda x: (x.row_starts(), x.row_limits(), x.value_rowids(), x.row_lengths(), x.row_lengths(-1)),
        lambda x: x.nested_row_lengths(),
        lambda x: (x.bounding_shape(), x.bounding_shape(1, out_type=tf.int32)),
        lambda x: x.to_tensor(),
        lambda x: x.to_tensor(7, shape=[None, 3, 2][: x.shape.rank]),
        lambda x: x.to_sparse(),
        lambda x: (x.merge_dims(0, 1), x.merge_dims(1, -1), x.merge_dims(0, -1)),
        lambda x: (tf.size(x), tf.rank(x), tf.shape(x)[0]),
    ]
    return [both_ways(value, *functions) for value in (rows(), deep(), pairs())], words().to_tensor(shape=[4, 1])


def case_printing_and_numpy():
    long = tf.ragged.constant([list(range(count)) for count in (30, 2)])
    shown = [repr(each) for each in (rows(), deep(), pairs(), words(), long, grid(), tf.ragged.constant([[0.1], []]))]
    return shown, list(rows().numpy()), tf.ragged.constant([[1], [2]]).numpy(), list(rows())


def case_indexing():
    keys = np.s_[0, -1, 1:, ::-2, 9:][:] + (np.s_[:, :2], np.s_[:, -2:], np.s_[:, ::-1], np.s_[:, 2:0:-1], np.s_[2, 0])
    keys += (np.s_[..., 1:], np.s_[None], np.s_[:, None], np.s_[..., None], np.s_[1:, 1:-1])
    functions = [lambda x, key=key: x[key] for key in keys]
    return [both_ways(value, *functions) for value in (rows(), deep(), pairs())], seen(pairs()[:, :, 1])


def case_slicing_by_tensors():
    return both_ways(rows(), lambda x: x[:, : x.nrows() - 2], lambda x: x[x.nrows() - 2])


def case_elementwise():
    return both_ways(
        rows(),
        lambda x: (x + 1, 10 - x, x * x, x / 2, -x, x > 2, x == 1, tf.maximum(x, 3), tf.cast(x, tf.float32)),
        lambda x: x + tf.constant([[10], [20], [30], [40]]),
        lambda x: x - tf.reduce_max(x, axis=1, keepdims=True),
        lambda x: x + x[:, ::-1],
        lambda x: x[..., None] * [1, 10],
        lambda x: (tf.where(x > 2, x, 0), tf.clip_by_value(x, 2, 5), tf.zeros_like(x), tf.ones_like(x, tf.bool)),
        lambda x: tf.ragged.map_flat_values(tf.gather, tf.range(10) * 2, x),
    )


def case_reductions():
    reducers = tf.reduce_sum, tf.reduce_prod, tf.reduce_min, tf.reduce_max, tf.reduce_mean
    functions = [lambda x, f=f, axis=axis: f(x, axis=axis) for f in reducers for axis in (None, 0, 1, -1, [0, 1])]
    functions += [lambda x: (tf.reduce_any(x > 4, axis=1), tf.reduce_all(x > 1, axis=-1, keepdims=True))]
    return [both_ways(value, *functions) for value in (rows(), deep(), pairs())]


def case_joining():
    functions = [lambda x, axis=axis: tf.concat([x, x[::-1] if axis in (0, 1) else x], axis) for axis in (0, 1, -1)]
    functions += [lambda x, axis=axis: tf.stack([x, x], axis) for axis in (0, 1, 2)]
    functions += [lambda x, axis=axis: tf.expand_dims(x, axis) for axis in (0, 1, -1)]
    functions += [lambda x: tf.squeeze(x[:, None], [1]), lambda x: tf.reverse(x, [0, 1])]
    functions += [lambda x: tf.tile(x, [2, 2, 1][: x.shape.rank])]
    marked = both_ways(words(), lambda x: tf.concat([tf.fill([x.nrows(), 1], "<"), x], axis=1))
    stacked = tf.ragged.stack([tf.range(2), tf.range(3)]), tf.ragged.stack([tf.ones([1, 2]), tf.ones([2, 3])])
    return [both_ways(value, *functions) for value in (rows(), deep(), pairs())], marked, seen(stacked)


def case_gathering_and_masking():
    dense = tf.constant([[1, 2], [3, 4]])
    return both_ways(
        rows(),
        lambda x: (tf.gather(x, [2, 0, 2]), tf.gather(x, 2), tf.gather(x, [[0], [3]]), tf.gather(tf.range(10) * 2, x)),
        lambda x: tf.gather(x, tf.ragged.constant([[1], [], [2, 0], [0]]), batch_dims=1),
        lambda x: tf.gather(x, tf.ragged.constant([[0, 3], []])),
        lambda x: tf.gather(tf.gather(x, [0, 2]), [2, 0], axis=1),
        lambda x: tf.ragged.boolean_mask(x, x > 2),
        lambda x: tf.ragged.boolean_mask(x, [True, False, False, True]),
        lambda x: tf.ragged.boolean_mask(dense, dense > 1),
        lambda x: (tf.ragged.range(x.row_lengths()), tf.ragged.range([5, 1], 0, -2), tf.ragged.range(0.5, [2.0])),
        lambda x: tf.one_hot(x, 3),
    )


def case_ragged_elements_of_a_dataset():
    found = []
    for value in (rows(), deep(), pairs()):
        sliced = Dataset.from_tensor_slices(value)
        for dataset in (sliced, sliced.batch(2), sliced.filter(lambda x: tf.size(x) > 1).batch(2).unbatch()):
            found.append((repr(dataset.element_spec), seen(list(dataset))))
    return found


def case_sparse_elements_of_a_dataset():
    sliced = Dataset.from_tensor_slices(grid())
    datasets = sliced, sliced.batch(3), sliced.batch(3).unbatch(), sliced.map(tf.sparse.to_dense)
    return [(repr(dataset.element_spec), seen(list(dataset))) for dataset in datasets]


def case_sparse_functions():
    return both_ways(
        grid(),
        lambda x: (tf.sparse.to_dense(x, -1), tf.sparse.from_dense(tf.sparse.to_dense(x))),
        lambda x: (tf.sparse.reshape(x, [2, -1]), tf.sparse.transpose(x)),
        lambda x: tf.sparse.reorder(tf.SparseTensor(x.indices[::-1], x.values, x.dense_shape)),
        lambda x: (tf.sparse.concat(0, [x, x]), tf.sparse.concat(-1, [x, x])),
        lambda x: tf.sparse.concat(1, [x, tf.sparse.reshape(x, [10, 2])], expand_nonconcat_dims=True),
        lambda x: (tf.sparse.expand_dims(x), tf.sparse.expand_dims(x, 0)),
        lambda x: (tf.sparse.slice(x, [0, 1], [2, 9]), tf.sparse.retain(x, x.values > 1)),
        lambda x: tf.sparse.fill_empty_rows(x, 8),
        lambda x: tf.sparse.to_indicator(x, 6),
        lambda x: (tf.sparse.reset_shape(x), tf.sparse.reset_shape(x, [6, 6])),
        lambda x: (tf.sparse.map_values(tf.add, x, 5), tf.cast(x, tf.float32), x * 2, x * tf.range(5)),
        lambda x: (tf.shape(x), tf.size(x), tf.rank(x)),
    )


def refuses_splits_that_lose_values():
    Ragged.from_row_splits([1, 2, 3], [0, 2])


def refuses_a_column_of_a_ragged_axis():
    rows()[:, 0]


def refuses_a_row_that_is_not_there():
    rows()[4]


def refuses_rows_that_do_not_broadcast():
    rows() + rows()[::-1]


def refuses_scalars_at_several_depths():
    tf.ragged.constant([[1], 2])


def refuses_sparse_indices_out_of_order():
    tf.sparse.to_dense(tf.SparseTensor([[1], [0]], [1, 2], [2]))


def refuses_sparse_indices_out_of_bounds():
    tf.sparse.to_dense(tf.SparseTensor([[2]], [1], [2]))


def refuses_a_sparse_tensor_with_gaps_as_ragged():
    Ragged.from_sparse(grid())
