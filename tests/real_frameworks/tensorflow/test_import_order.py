"""What happens only once in a process: the layer meets real TensorFlow."""

import subprocess
import sys

import pytest

pytest.importorskip("tensorflow")

UNTESTED = """
import tensorflow as real
real.__version__ = "2.99.0"
import pytest
import feedline.compat.tensorflow as tf
from feedline.compat import Unsupported

numbers = tf.data.Dataset.range(3)
assert list(numbers.map(lambda n: tf.cast(n * 2, tf.float32)).as_numpy_iterator()) == [0, 2, 4]
noise = lambda: numbers.map(lambda n: real.random.uniform(()))
for model in (lambda: tf.Variable, lambda: tf.keras.layers, noise):
    with pytest.raises(Unsupported, match="not 2.99.0"):
        model()
"""

IMPORTED_IN_A_FUNCTION = """
import feedline.compat.tensorflow as tf

def noise(n):
    from tensorflow import random
    return random.uniform(())

assert len(set(tf.data.Dataset.range(9).map(noise).as_numpy_iterator())) == 9
"""

UNDER_RUN = """
import feedline.compat
feedline.compat.install(strict=True)
import tensorflow as real
from feedline.compat.tensorflow._graph import scope

assert list(real.data.Dataset.range(3).map(lambda n: n * 2).as_numpy_iterator()) == [0, 2, 4]
assert scope.process.real is None

from feedline.compat.tensorflow.data import Dataset
assert len(set(Dataset.range(9).map(lambda n: real.random.uniform(())).as_numpy_iterator())) == 9
"""


@pytest.mark.parametrize("program", [UNTESTED, IMPORTED_IN_A_FUNCTION, UNDER_RUN], ids=["untested", "late", "run"])
def test_a_fresh_process(program):
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
