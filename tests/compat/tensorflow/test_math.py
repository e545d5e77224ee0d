"""Where the TensorFlow layer's arithmetic, chance and printing cannot be held to a recording."""

import subprocess
import sys

import numpy as np
import pytest

import feedline.compat.tensorflow as tf


def test_a_python_integer_does_not_truncate_an_array_beside_it():
    assert tf.maximum(0, np.array([-1.5, 2.5])).numpy().tolist() == [0, 2.5]


def test_seeded_draws_differ_between_repeats():
    dataset = tf.data.Dataset.range(50).repeat(2).map(lambda _: tf.random.uniform([], dtype=tf.float64, seed=1))
    assert len(set(dataset.as_numpy_iterator())) == 100


def test_a_generator_draws_anew_for_each_element():
    generator = tf.random.Generator.from_seed(1)
    dataset = tf.data.Dataset.range(50).map(lambda _: generator.make_seeds(2)[0])
    assert len(np.unique(list(dataset.as_numpy_iterator()))) == 100


def test_a_failed_assertion_shows_its_values_after_the_elements_before_it():
    def check(n):
        tf.debugging.assert_less(n, 2, "too large")
        return n

    elements = tf.data.Dataset.range(5).map(check).as_numpy_iterator()
    assert [next(elements), next(elements)] == [0, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"too large.*\[x =\] \[2\]"):
        next(elements)


def test_print_formats_as_tensorflow_2_21_does(capsys):
    line = tf.constant("a\n")
    tf.print(line)
    tf.print("x", line, [line], tf.constant(['a"b']))
    tf.print(tf.constant([0.1, 1 / 3, 1e-7]), tf.constant([1 / 3], tf.float64), tf.constant([0.1], tf.float16))
    assert capsys.readouterr().err.splitlines() == [
        "a",
        "",
        r'x "a\n" ["a\n"] ["a\"b"]',
        "[0.1 0.333333343 1e-07] [0.33333333333333331] [0.0999755859]",
    ]


def test_print_runs_once_for_each_element(capsys):
    def show(n):
        tf.print("row", n, {"all": tf.range(8)}, tf.constant(["a"]))
        return n

    dataset = tf.data.Dataset.range(2).map(show)
    assert not capsys.readouterr().err
    list(dataset)
    assert capsys.readouterr().err == "".join(f"row {n} {{'all': [0 1 2 ... 5 6 7]}} [\"a\"]\n" for n in range(2))


def test_py_function_drops_none_of_its_results():
    assert tf.py_function(lambda: [1, 2], [], tf.int64).numpy().tolist() == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="gave 2 values, but Tout names 1"):
        tf.py_function(lambda: [1, 2], [], [tf.int64])


def test_arguments_have_tensorflows_names():
    number = tf.complex(0.0, 2.0)
    assert (tf.math.real(input=number).numpy(), tf.math.imag(input=number).numpy()) == (0, 2)
    assert tf.math.angle(input=number).numpy() == pytest.approx(np.pi / 2)
    with tf.compat.v1.variable_scope(name_or_scope="a"), tf.compat.v1.device(device_name_or_function="/cpu:0"):
        assert sorted(tf.random.experimental.stateless_shuffle(value=[3, 1, 2], seed=[1, 2]).numpy()) == [1, 2, 3]


def test_bfloat16_loads_its_library_on_first_use():
    program = (
        "import sys, feedline.compat.tensorflow as tf;"
        "assert tf.bfloat16.is_floating and 'ml_dtypes' not in sys.modules;"
        "assert float(tf.cast(257.0, tf.bfloat16)) == 256"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
