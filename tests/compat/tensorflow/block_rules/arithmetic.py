import numpy as np

import feedline.compat.tensorflow as tf


def grid(rng):
    return rng.normal(size=(2, 3)).astype(np.float32), np.int32(rng.integers(5))


def sequence(rng):
    return rng.normal(size=(rng.integers(4), 2)).astype(np.float32), np.int32(rng.integers(5))


def items(x, n):
    whole = tf.cast(x * 9, tf.int32)
    return x * 2 + x, tf.where(x > 0, x, tf.cast(n, x.dtype)), whole % (n + 1), whole / 2, x - x[..., :1]


def casts(x, n):
    return tf.saturate_cast(x * 200, tf.int8), tf.bitcast(x, tf.uint8), tf.bitcast(n, tf.int16), tf.where(x > 0)


def along_axes(x, n):
    return tf.reduce_sum(x), tf.reduce_max(x, 0, True), tf.reduce_mean(n), tf.argmax(x, -1), tf.cumsum(x, 0, True, True)


def matrices(x, n):
    return tf.matmul(x, x, transpose_a=True), tf.ones([4, 2]) @ x, tuple(tf.math.top_k(x, 2))


def chance(x, n):
    return (
        tf.random.uniform([3], 0, n + 1, tf.int32),
        tf.random.normal([n]),
        tf.random.truncated_normal([9], seed=1),
        tf.random.stateless_uniform([2], [n, 1]),
        tf.random.shuffle(x),
        tf.random.categorical(x, 3),
    )


def loops(x, n):
    def step(turn, total, seen):
        return turn + 1, total + x * tf.random.uniform([]), tf.concat([seen, [turn]], 0)

    return tf.while_loop(lambda turn, *_: turn < n, step, (0, x, tf.zeros([0], tf.int32)))


def slices(x, n):
    return tf.map_fn(lambda row: row * tf.cast(n, x.dtype) + tf.random.uniform([]), x)


def spectra(x, n):
    return tf.abs(tf.signal.stft(x, 2, 1, pad_end=True))


def assertions(x, n):
    tf.debugging.assert_less(n, 4)
    return x


CASES = [
    (function, element)
    for function in (items, casts, along_axes, matrices, chance, loops, slices, spectra, assertions)
    for element in (grid, sequence)
    if (function, element) != (matrices, sequence)
]
