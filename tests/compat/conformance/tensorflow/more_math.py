"""Operators, tf.math, tf.random, control flow and calls back into Python."""

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset
REAL = np.array([[-2.5, 0.0, 0.5], [1.5, 3.0, 3.0]], np.float32)
WHOLE = np.array([[-7, 0, 2], [5, 5, -4]], np.int32)


def each(function, values):
    return list(Dataset.from_tensor_slices(values).map(function))


def mapped(function, element):
    """The result, and the shapes that were known beforehand."""
    dataset = Dataset.from_tensors(element).map(function)
    return next(iter(dataset)), [str(spec.shape) for spec in tf.nest.flatten(dataset.element_spec)]


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__


def case_functions_of_each_item():
    names = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor is_finite is_inf is_nan
    lgamma log log1p log_sigmoid negative reciprocal reciprocal_no_nan rint round rsqrt sigmoid sign sin sinh softplus
    softsign sqrt square tan tanh""".split()
    return mapped(lambda x: {name: getattr(tf.math, name)(x) for name in names}, REAL)


def case_functions_of_two_items():
    names = """atan2 divide_no_nan floordiv floormod maximum minimum multiply_no_nan pow squared_difference xdivy xlogy
    xlog1py""".split()
    return mapped(lambda x: {name: getattr(tf.math, name)(x, x[0]) for name in names}, REAL)


def case_activations():
    names = "relu relu6 leaky_relu elu silu gelu softmax log_softmax l2_normalize".split()
    return mapped(lambda x: {name: getattr(tf.nn, name)(x) for name in names}, REAL), tf.nn.moments(
        tf.constant(REAL), [0]
    )


def case_integer_arithmetic():
    def compute(x):
        bits = x & 6, x | 1, x ^ 3, ~x, tf.bitwise.left_shift(x, 2), tf.bitwise.right_shift(x, 40)
        return bits, tf.truncatediv(x, 2), tf.truncatemod(x, 3), x % -3, 2 ** abs(x), tf.round(x), tf.add_n([x, x, x])

    return mapped(compute, WHOLE)


def case_strings_add_and_compare():
    return mapped(lambda s: ("<" + s + ">", s == "a", s != ["a", "c"], tf.where(s == "a", s, "-")), ["a", "b\0"])


def case_equality_with_other_things():
    x = tf.constant([1, 2])
    return x == None, x != None, x == [1, 2, 3], x != [1, 2, 3], x == np.array([1, 3]), x[0] in [3, 1]  # noqa: E711


def case_plain_operands():
    return (
        tf.add(1.5, 2),
        tf.maximum(0, tf.constant(REAL)),
        tf.multiply(np.float64(2), 3),
        np.float64(2) * tf.constant(REAL),
        tf.divide(tf.constant(1, tf.int64), 4),
        tf.cast(0.1, tf.float64),
        tf.where([True, False], 1.0, 0),
        tf.pow(2.0, 3),
    )


def case_eager_errors():
    whole, real = tf.constant(WHOLE), tf.constant(REAL)
    attempts = {
        "mixed": lambda: whole * real,
        "fraction": lambda: whole * 0.5,
        "mixed_division": lambda: whole / real,
        "zero": lambda: whole // 0,
        "root": lambda: tf.sqrt(whole),
        "power": lambda: whole**-1,
        "text": lambda: tf.cast("1", tf.int32),
        "axis": lambda: tf.reduce_sum(whole, 2),
        "shapes": lambda: whole + [1, 2],
        "std": lambda: tf.math.reduce_std(whole),
        "bounds": lambda: tf.random.uniform([], 3, 3, tf.int32),
        "no_bound": lambda: tf.random.uniform([], dtype=tf.int32),
        "bins": lambda: tf.math.bincount([-1]),
        "assertion": lambda: tf.debugging.assert_less(whole, 0),
        "rank": lambda: tf.debugging.assert_rank(whole, 1),
    }
    return {name: outcome(attempt) for name, attempt in attempts.items()}


def case_casts():
    return (
        tf.saturate_cast([-5.0, 99.9, 300.0, 1e20], tf.uint8),
        tf.saturate_cast([-1e20, 1e20], tf.int32),
        tf.saturate_cast(WHOLE * 100, tf.int8),
        tf.cast([-1.0, 300.0], tf.uint8),
        mapped(lambda x: (tf.bitcast(x, tf.uint8), tf.bitcast(tf.bitcast(x, tf.int16), tf.int32)), REAL),
    )


def case_reductions():
    def summarize(x, n):
        return (
            (
                tf.reduce_mean(n, 1),
                tf.reduce_sum(n, []),
                tf.reduce_max(n[:0]),
                tf.reduce_min(x[:0]),
                tf.reduce_mean(x[:0]),
            ),
            (tf.reduce_logsumexp(x, -1, True), tf.math.reduce_variance(x, 0), tf.math.count_nonzero(x, 1)),
            (tf.argmin(x, -1, tf.int32), tf.argmax(x > 0, 1), tf.argmax(tf.sqrt(x), 1)),
            (tf.cumsum(n, 1, exclusive=True, reverse=True), tf.math.cumprod(x), tf.clip_by_norm(x, 1.0)),
            (tf.norm(x), tf.norm(x, 1, axis=1), tf.norm(x, np.inf), tf.linalg.normalize(x, axis=0)),
            tf.reduce_mean(tf.cast(n, tf.uint8)),
        )

    return mapped(summarize, (REAL, WHOLE))


def case_counting():
    def count(x, n):
        ids = abs(n)
        return (
            (tf.math.bincount(ids), tf.math.bincount(ids, x, 4, 4), tf.math.bincount(ids, axis=-1, binary_output=True)),
            tuple(tf.math.top_k(x, 2)),
            tf.math.confusion_matrix(ids[0], ids[1]),
            (tf.math.segment_max(x, [0, 2]), tf.math.segment_mean(x, [1, 1]), tf.math.segment_prod(x, [0, 2])),
            (tf.math.unsorted_segment_sum(x, n, 6), tf.math.unsorted_segment_min(n, [1, 1], 2)),
        )

    return mapped(count, (REAL, WHOLE))[0]


def case_matrices():
    def multiply(x):
        square = tf.matmul(x, x, transpose_b=True)
        return (
            (square @ x, tf.linalg.matvec(x, x[0]), tf.tensordot(x, x[0], 1), tf.tensordot(x, x, [[0], [0]])),
            (tf.einsum("ij,kj->ik", x, x), tf.linalg.band_part(x, -1, 0), tf.linalg.inv(square)),
        )

    return mapped(multiply, REAL)


def case_stateless_values():
    def draw(seed):
        return (
            tf.random.stateless_uniform([5], seed, -1, 3),
            tf.random.stateless_uniform([3], seed, dtype=tf.float64),
            tf.random.stateless_uniform([3], seed, -5, 50, tf.int32),
            tf.random.stateless_uniform([3], seed, 0, 1000, tf.int64),
            tf.random.stateless_normal([3], seed, 1.0, 2.0),
            tf.random.split(seed, 3),
            tf.random.fold_in(seed, 7),
        )

    return each(draw, [[1, 2], [-3, 0]]), draw(tf.constant([2**40, 5], tf.int64))


def case_generator_values():
    generator = tf.random.Generator.from_seed(7)
    first = generator.uniform([3]), generator.normal([2, 2]), generator.make_seeds(2), generator.state.numpy()
    return first, generator.split(2)[1].uniform([2], 0, 9, tf.int32)


def case_distributions():
    def draw(_):
        return (
            tf.random.truncated_normal([4]),
            tf.random.categorical(tf.math.log([[0.2, 0.0, 0.8]]), 4),
            tf.random.gamma([4], [2.0, 8.0], 2.0),
            tf.random.poisson([4], 3.0),
        )

    bell, classes, gamma, counts = next(Dataset.range(4000).map(draw).batch(4000).as_numpy_iterator())
    means = np.array([bell.std(), classes.mean(), *gamma.mean((0, 1)), counts.mean()])
    near = np.abs(means - [0.88, 1.6, 1, 4, 3]) < 0.1
    return near, bool(np.abs(bell).max() < 2), np.unique(classes), mapped(draw, 0)[1], counts.dtype.name


def case_operations_with_one_seed_draw_alike():
    def draw(_):
        return (
            tf.random.uniform([], seed=5),
            tf.random.uniform([], seed=5),
            tf.random.uniform([]),
            tf.random.uniform([]),
        )

    one, other = (np.array(each(draw, np.arange(9))).T for _ in range(2))
    same = [np.array_equal(*pair) for pair in (one[:2], one[2:], (one[0], other[0]), (one[2], other[2]))]
    return same, len(set(one[0]))


def case_eager_seeds():
    def run():
        tf.random.set_seed(3)
        return [float(tf.random.uniform([], seed=seed)) for seed in (1, 1, None, None)]

    facts = run() == run(), len(set(run()))
    tf.random.set_seed(None)
    return facts


def case_case_and_switch_case():
    def choose(n):
        return (
            tf.case([(n < 0, lambda: n * 0), (n > 1, lambda: 12 // n)], default=lambda: n + 100),
            tf.switch_case(n, [lambda: n + 10, lambda: 20 // n, lambda: n + 30]),
            tf.switch_case(n, {1: lambda: "one", 0: lambda: "none"}, lambda: "many"),
        )

    return each(choose, [-1, 0, 1, 2, 3]), choose(tf.constant(1))


def case_while_loop():
    def loop(n):
        grow = lambda i, seen: (i + 1, tf.concat([seen, [i * n]], 0))  # noqa: E731
        shapes = tf.TensorShape([]), tf.TensorShape([None])
        return (
            tf.while_loop(lambda i, _: i < n, grow, (tf.constant(0), tf.zeros([0], tf.int32)), shapes),
            tf.while_loop(lambda x: x < 50, lambda x: [x * 2], [n], maximum_iterations=5)[0],
        )

    return each(loop, [3, 0, 1, 20]), loop(tf.constant(2))


def case_map_fn():
    def apply(x, n):
        return (
            tf.map_fn(lambda row: row * x[0, 0], x),
            tf.map_fn(lambda pair: tf.cast(pair[0], tf.int32) + pair[1][0], (x, n), fn_output_signature=tf.int32),
            tf.map_fn(lambda row: {"top": tf.reduce_max(row)}, n, fn_output_signature={"top": tf.int32}),
            tf.map_fn(lambda row: row + 1, x[:0]),
        )

    return mapped(apply, (REAL, WHOLE)), apply(tf.constant(REAL), tf.constant(WHOLE))[:3]


def case_assertions_hold_for_each_element():
    def check(n):
        tf.debugging.assert_non_negative(n, "negative")
        if n > 5:
            tf.Assert(n % 2 == 0, ["odd", n])
        with tf.control_dependencies([tf.debugging.assert_none_equal(n, 3)]):
            return tf.identity(n)

    return [outcome(lambda: each(check, [1, n])) for n in (-1, 3, 5, 7, 8)]


def case_callback_results():
    def attempt(caller, function, kinds):
        return outcome(lambda: each(lambda n: caller(function, [n], kinds), [2]))

    def fail(error):
        raise error

    trials = [
        (lambda n: 1.5, tf.float32),
        (lambda n: np.float64(n), tf.float32),
        (lambda n: "text", tf.string),
        (lambda n: (n, n), [tf.int32, tf.int32]),
        (lambda n: n, [tf.int32]),
        (lambda n: [n], tf.int32),
        (lambda n: type(n).__name__, tf.string),
        (lambda n: fail(KeyError("k")), tf.int32),
        (lambda n: fail(ValueError("v")), tf.int32),
    ]
    return {
        f"{caller} {number}": attempt(getattr(tf, caller), *trial)
        for caller in ("py_function", "numpy_function")
        for number, trial in enumerate(trials)
    }


def case_function_decorators():
    class Scaler:
        @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
        def scale(self, x):
            with tf.name_scope("scale"), tf.device("/cpu:0"):
                return x * 2, 1

    @tf.py_function(Tout=tf.int32)
    def doubled(n):
        return n.numpy() * 2

    plain = tf.autograph.experimental.do_not_convert(lambda n: doubled(n))
    return Scaler().scale([1, 2]), each(plain, [1, 2]), tf.executing_eagerly()


def case_nest():
    nested = {"b": (1, [2, 3]), "a": 4}
    return (
        tf.nest.flatten(nested),
        tf.nest.pack_sequence_as(nested, list("wxyz")),
        tf.nest.map_structure(lambda x, y: x + y, nested, nested),
        outcome(lambda: tf.nest.assert_same_structure([1], [1, 2])),
        outcome(lambda: tf.nest.assert_same_structure([1], (1,))),
    )


def case_spectrograms():
    def analyse(sound):
        return (
            tf.signal.frame(sound, 4, 3, pad_end=True, pad_value=9),
            tf.signal.frame(sound, 20, 3),
            tf.signal.hamming_window(5),
            tf.abs(tf.signal.stft(sound, 6, 2)),
            tf.math.imag(tf.signal.rfft(sound)),
            tf.signal.linear_to_mel_weight_matrix(3, 9, dtype=tf.float64),
        )

    return mapped(analyse, np.sin(np.arange(11.0) ** 2))
