"""Real Keras trains on `to_tensorflow()`. FEEDLINE_TENSORFLOW_PYTHON names a Python that has it."""

import os
import subprocess
import sys

import pytest

from tests.support import doc_samples

PYTHON = os.environ.get("FEEDLINE_TENSORFLOW_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="FEEDLINE_TENSORFLOW_PYTHON is not set")
FIND_FEEDLINE = "import site, sys; [*map(site.addsitedir, sys.argv[1:])]\n"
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


def run(program, folder):
    command = [PYTHON, "-c", FIND_FEEDLINE + program, *filter(os.path.isdir, sys.path)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_keras_fits_a_line(tmp_path):
    run(PROGRAM, tmp_path)


@doc_samples.each_sample("tensorflow")
def test_a_sample_of_the_manual_runs(sample, tmp_path):
    doc_samples.prepare(sample, tmp_path)
    run(sample.code, tmp_path)
