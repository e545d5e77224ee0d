"""Array operations, on elements of one shape and of varying length, with settings that may differ between rows."""

import numpy as np

import feedline.compat.tensorflow as tf

TABLE = np.arange(30.0, dtype=np.float32).reshape(10, 3)


def grid(rng):
    return rng.integers(0, 3, (2, 3, 4), np.int32), np.int32(rng.integers(0, 3))


def word_grid(rng):
    numbers, n = grid(rng)
    return np.array([b"", b"a\0", b"bc"], object)[numbers], n


def tokens(rng):
    return rng.integers(0, 10, rng.integers(0, 6), np.int32), np.int32(rng.integers(0, 3))


def even_tokens(rng):
    return rng.integers(0, 10, 4, np.int32), np.int32(rng.integers(0, 3))


def words(rng):
    numbers, n = tokens(rng)
    return np.array([b"w" * number for number in numbers], object), n


def frames(rng):
    return rng.random((rng.integers(3, 6), 2), np.float32), np.int32(rng.integers(0, 3))


def shapes(x, n):
    sized = tf.reshape(x, [tf.shape(x)[0], -1]), tf.reshape(x, [n * 0 + 4, 6]), tf.reshape(x, [n + 1, -1])
    axes = tf.expand_dims(x, -1), tf.squeeze(x[:1, None]), tf.transpose(x), tf.transpose(x, [1, -1, 0])
    return *sized, *axes, tf.broadcast_to(x[0, :, :1], [2, 3, 5]), tf.ensure_shape(x, [2, None, 4])


def parts(x, n):
    subscripts = x[0], x[1, 2, 3], x[..., ::-2, None], x[:, n], x[n - 1], x[0, n:], x[n * 0 :, 1]
    return *subscripts, tf.slice(x, [0, 1, 1], [-1, 2, 1]), *tf.split(x, [1, -1], -1), *tf.unstack(x, 3, axis=1)


def gathers(x, n):
    places = tf.stack([[n, 0], [1, n]])
    plain = tf.gather(x, [2, 0], axis=1), tf.gather(x, n, axis=-1), tf.gather(x[0, 0], n), tf.gather(TABLE, places)
    batched = tf.gather(x, places, batch_dims=1), tf.gather(x, places, axis=2, batch_dims=1)
    return *plain, *batched, tf.gather_nd(x, [[1, n], [0, 0]]), tf.gather_nd(x, places, batch_dims=1)


def joins(x, n):
    joined = tf.concat([x, x[:, :1]], 1), tf.stack([x, x], -1), tf.tile(x, [1, 2, 1]), tf.repeat(x, [2, 0, 1], 1)
    padded = (tf.pad(x, [[1, 0], [0, 2], [1, 1]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"))
    return *joined, *padded, tf.reverse(x, [0, -1]), tf.roll(x, [1, -1], [1, 2]), tf.fill([n, 2], x[0, 0, 0])


def codes(x, n):
    hot = tf.one_hot(x, 2), tf.one_hot(x - 1, 3, 5, -5, axis=1), tf.one_hot(n, 3), tf.sequence_mask(x, 2)
    order = tf.sort(x, 1), tf.argsort(x, direction="DESCENDING"), tf.searchsorted([0, 2], x[0, 0], "right")
    return *hot, *order, tf.range(n, 4), tf.fill([], n), tf.fill([2, 2], n)


def lengths(x, n):
    return tf.shape(x), tf.size(x, tf.int64), tf.zeros_like(x), x[:3], x[-2:], x[n:-1], x[4:1], x[:n], x[::2]


def framed(x, n):
    return tf.concat([x[:n], tf.zeros([1, *x.shape[1:]], x.dtype), x], 0), tf.concat([x, x], -1)


def padded_to_length(x, n):
    kept, rest = x[:4], [[0, 0]] * (x.ndim - 1)
    return tf.pad(kept, [[0, 4 - tf.shape(kept)[0]], *rest]), tf.pad(x, [[n, 1], *rest])


def looked_up(x, n):
    return tf.gather(TABLE, x), tf.shape(x[1:]), tf.size(tf.gather(TABLE, x)), x[x > 4], tf.boolean_mask(x, x % 2)


def items_that_may_be_missing(x, n):
    return x[n], x[-1]


def indices_that_may_be_wrong(x, n):
    return tf.gather(TABLE, x - n)


def widths_that_may_be_negative(x, n):
    return tf.pad(x, [[0, 4 - tf.size(x)]])


def clips(x, n):
    steps = tf.reshape(tf.concat([x, x], 0), [-1, 2])
    kept = tf.slice(steps, [n // 2, 0], [tf.minimum(tf.shape(steps)[0] - n // 2, 2), 2])
    filled = tf.concat([kept, tf.zeros([3 - tf.shape(kept)[0], 2], x.dtype), steps], 0)
    return filled, tf.slice(steps, [0, 0], [-1, -1]), tf.slice(steps, [0, 1], [-1, 1]), tf.reshape(x, [-1])


def running_maxima(x, n):
    def step(place, found):
        return place + 1, found.write(place, tf.reduce_max(x[: place + 1]) + tf.random.uniform([], 0, 9, tf.int32))

    empty = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[])
    return tf.while_loop(lambda place, _: place < tf.size(x), step, (0, empty))[1].stack()


def along_vectors(x, n):
    floats = tf.where(x == 3, np.float32("nan"), tf.cast(x, tf.float32))
    orders = [
        order(each, direction=way)
        for order in (tf.sort, tf.argsort)
        for way in ("ASCENDING", "DESCENDING")
        for each in (x, floats)
    ]
    totals = tf.cumsum(x), tf.cumsum(floats, exclusive=True, reverse=True), tf.reduce_sum(x), tf.reduce_sum(x, [])
    ends = tf.reduce_max(x, 0, keepdims=True), tf.reduce_min(floats), tf.reduce_any(x > 7), tf.reduce_all(x > 1)
    return *orders, *totals, *ends, tf.stack([x, x + n], 1), x[:, None], tf.expand_dims(x, 0)


def drawn_for_each_token(x, n):
    shape = tf.shape(x)
    floats = tf.random.uniform(shape), tf.random.normal(shape), tf.random.truncated_normal(shape, dtype=tf.float64)
    return *floats, tf.random.stateless_uniform(shape, [1, 2], 0, 9, tf.int64), tf.random.shuffle(x)


def moved_within_rows(x, n):
    places = tf.argsort(x)[n:]
    scattered = (
        tf.tensor_scatter_nd_update(x, places[:, None], places),
        tf.tensor_scatter_nd_add(x, places[:, None] // 2, places),
    )
    segments = tf.math.segment_sum(x, tf.sort(x) // 3), tf.math.unsorted_segment_max(x, x % 3 - n // 2, n + 3)
    return tf.gather(x, places), tf.gather(x, tf.stack([places, places], 1)), *scattered, *segments


def places_that_may_be_wrong(x, n):
    return tf.gather(x, x[:n] // 4), tf.math.unsorted_segment_sum(x, x, n + 8)


def chains_of_arithmetic(x, n):
    scaled = tf.cast(x, tf.float32) * 0.5
    view = tf.reshape(scaled, [-1])
    return tf.sqrt(scaled + 1) - 2, view, -(x * 2) + 1, x * 3, tf.maximum(x + n, 4) * n, x


CASES = [
    *((chains_of_arithmetic, make) for make in (grid, tokens)),
    *(
        (function, make)
        for function in (along_vectors, drawn_for_each_token, moved_within_rows, places_that_may_be_wrong)
        for make in (tokens, even_tokens)
    ),
    *((clips, make) for make in (tokens, words, frames)),
    (running_maxima, tokens),
    *((function, make) for function in (shapes, parts, gathers, joins) for make in (grid, word_grid)),
    (codes, grid),
    *(
        (function, make)
        for function in (lengths, framed, padded_to_length, items_that_may_be_missing)
        for make in (tokens, even_tokens, words, frames)
    ),
    *(
        (function, make)
        for function in (looked_up, indices_that_may_be_wrong, widths_that_may_be_negative)
        for make in (tokens, even_tokens)
    ),
]
