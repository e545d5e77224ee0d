"""Real Keras trains on `to_tensorflow()`."""

import subprocess
import sys

from tests.support import doc_samples

PROGRAM = """
import keras, numpy as np, feedline as fl

x = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
rows = fl.from_arrays({"x": x, "y": x @ np.float32([1, 2, 3, 4]), "id": np.arange(500), "word": ["é"] * 500})
batches = rows.shuffle(seed=0).batch(32)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.1), "mse")
assert model.fit(batches.to_tensorflow("x", "y"), epochs=3, verbose=0).history["loss"][-1] < 1e-3

dataset = batches.map(dict).to_tensorflow(label="y")
assert len(dataset) == 16 and dataset.element_spec[0]["x"].shape.as_list() == [None, 4]
first, second = ([n for inputs, _ in dataset for n in inputs["id"].numpy().tolist()] for _ in range(2))
assert first != second and sorted(first) == sorted(second) == list(range(500))
assert next(iter(rows.to_tensorflow()))["word"].numpy() == "é".encode()
"""
RAGGED = """
import keras, numpy as np, tensorflow as tf, feedline as fl

rng = np.random.default_rng(0)
histories = [rng.integers(4, size=length) for length in rng.integers(5, size=500)]
rows = fl.from_arrays({
    "h": histories,
    "frames": [np.ones((len(each), 2), np.float32) for each in histories],
    "words": [np.array(list(map(str, each)), object) for each in histories],
    "y": np.float32([each.sum() for each in histories]),
})
batches = rows.batch(32, ragged=["h", "frames", "words"])
specs = {
    "h": tf.RaggedTensorSpec([None, None], tf.int64, 1),
    "frames": tf.RaggedTensorSpec([None, None, 2], tf.float32, 1),
    "words": tf.RaggedTensorSpec([None, None], tf.string, 1),
    "y": tf.TensorSpec([None], tf.float32),
}
for ds in batches, batches.map(dict), batches.take(0):
    assert ds.to_tensorflow().element_spec == specs
found = list(batches.to_tensorflow())
assert [row for batch in found for row in batch["h"].to_list()] == [each.tolist() for each in histories]
assert all(tf.strings.to_number(batch["words"], tf.int64).to_list() == batch["h"].to_list() for batch in found)
assert batches.rename(h="g").to_tensorflow("g").element_spec == specs["h"]
assert batches.with_columns(g=fl.col("h") + 1).to_tensorflow("g").element_spec == specs["h"]
assert batches.unbatch().batch(4, pad=0).to_tensorflow("h").element_spec == tf.TensorSpec([None, None], tf.int64)


class Bag(keras.layers.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape=(4, 1))

    def call(self, history):
        return tf.reduce_sum(tf.gather(self.table, history), axis=1)

    def compute_output_shape(self, shape):
        return shape[0], 1


try:
    list(fl.from_source([{"h": [1], "y": 1}] * 4 + [{"y": 1}]).batch(2, ragged="h").to_tensorflow())
    raise AssertionError
except tf.errors.OpError as error:
    assert "there is no column 'h'" in str(error)

history = keras.Input((None,), dtype="int64", ragged=True)
model = keras.Model(history, Bag()(history))
model.compile(keras.optimizers.SGD(0.1), "mse")
assert model.fit(batches.to_tensorflow("h", "y"), epochs=5, verbose=0).history["loss"][-1] < 1e-3
"""


def run(program, folder):
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_keras_fits_a_line(tmp_path):
    run(PROGRAM, tmp_path)


def test_keras_fits_ragged_tensors(tmp_path):
    run(RAGGED, tmp_path)


@doc_samples.each_sample("tensorflow")
def test_a_sample_of_the_manual_runs(sample, tmp_path):
    doc_samples.prepare(sample, tmp_path)
    run(sample.code, tmp_path)
