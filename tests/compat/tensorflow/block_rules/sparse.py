import numpy as np

import feedline.compat.tensorflow as tf


def entries(*, rank=1, even=False, step=1, spare=0, text=False):
    def make(rng):
        shape = [4 if even else rng.integers(6), *rng.integers(1, 3, rank - 1)]
        indices = np.argwhere(rng.random(shape) < 0.6)[::step]
        values = rng.integers(9, size=len(indices))
        return indices, values.astype("S") if text else values, np.array(shape) + spare

    return make


def dense(*parts):
    return tf.sparse.to_dense(tf.SparseTensor(*parts))


def dense_unchecked(*parts):
    return tf.sparse.to_dense(tf.SparseTensor(*parts), -1, validate_indices=False)


def dense_from_a_variant(*parts):
    sparse = tf.SparseTensor(*parts)
    return tf.sparse.to_dense(tf.cond(tf.size(sparse.values) > 1, lambda: sparse, lambda: sparse * 2))


CASES = [
    (dense, entries()),
    (dense, entries(even=True)),
    (dense, entries(text=True)),
    (dense, entries(rank=2)),
    (dense, entries(step=-1)),
    (dense, entries(spare=-1)),
    (dense_unchecked, entries(step=-1)),
    (dense_from_a_variant, entries()),
    (dense_from_a_variant, entries(rank=2)),
]
