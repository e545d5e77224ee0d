"""The 1.x names beside real TensorFlow: a model gets the right result, or a refusal that names the remedy."""

import sys

import numpy as np
import pytest

import feedline.compat.tensorflow.compat.v1 as tf

real = pytest.importorskip("tensorflow")


@pytest.mark.parametrize("name", ["Variable", "GradientTape", "nn.dropout", "train.Checkpoint", "math.betainc"])
def test_a_2_x_name_does_not_stand_in_for_a_1_x_one(name):
    with pytest.raises(NotImplementedError, match="feedline run"):
        eval(f"tf.{name}")


def test_a_graph_refuses_real_variables_and_layers():
    weights, layer = real.Variable([[1.0], [2.0]]), tf.keras.layers.Dense(1)
    with tf.Graph().as_default(), tf.Session() as session:
        rows = tf.placeholder(tf.float32, [None, 2])
        for use in lambda: tf.matmul(rows, weights), lambda: layer(rows), lambda: session.run(tf.reduce_sum(weights)):
            with pytest.raises((NotImplementedError, TypeError), match="feedline run"):
                use()


def test_gradients_pass_through_functions_with_old_arguments():
    weights = real.Variable([[1.0, -2.0]])
    with real.GradientTape() as tape:
        loss = tf.reduce_sum(tf.div(tf.to_double(weights * weights), 2), reduction_indices=1, keep_dims=True)
    assert tape.gradient(loss, weights).numpy().tolist() == [[1, -2]]


def test_a_real_random_operation_in_a_map_draws_for_each_element():
    with tf.Graph().as_default(), tf.Session() as session:
        rows = tf.data.Dataset.range(20).map(lambda _: real.random.uniform([], dtype=real.float64)).batch(20)
        assert len(set(session.run(rows.make_one_shot_iterator().get_next()))) == 20


def test_keras_trains_on_a_dataset_of_a_graph():
    inputs = np.random.default_rng(0).random((32, 3), np.float32)

    def losses(data):
        model = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile("sgd", "mse")
        rows = data.Dataset.from_tensor_slices((inputs, inputs.sum(1))).batch(8)
        return model.fit(rows, epochs=2, shuffle=False, verbose=0).history["loss"]

    expected = losses(real.data)
    with tf.Graph().as_default():
        np.testing.assert_allclose(losses(tf.data), expected, rtol=1e-6)


def test_flags_are_parsed_on_first_use(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "--shards_to_read=5", "file"])
    tf.app.flags.DEFINE_integer("shards_to_read", 3, "")
    try:
        tf.flags.FLAGS.unparse_flags()
        assert tf.flags.FLAGS.shards_to_read == 5
        with pytest.raises(SystemExit, match="file"):
            tf.app.run(lambda argv: argv[1])
    finally:
        delattr(tf.flags.FLAGS, "shards_to_read")
