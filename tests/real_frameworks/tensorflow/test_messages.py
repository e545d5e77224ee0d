"""Our messages beside TensorFlow's in one process."""

import subprocess
import sys

import pytest

OURS = "from feedline.compat.tensorflow import train as ours"
THEIRS = "import tensorflow as tf"
CHECK = """
features = {"feature": {"k": {"float_list": {"value": [0.5]}}}}
one, other = ours.Example(features=features), tf.train.Example(features=features)
assert type(one) is not type(other) and str(one) == str(other)
assert one.SerializeToString() == other.SerializeToString()
for each in (one, other):
    assert type(pickle.loads(pickle.dumps(each))) is type(each) and copy.deepcopy(each) == each
"""


@pytest.mark.parametrize("imports", [(OURS, THEIRS), (THEIRS, OURS)], ids=["ours first", "theirs first"])
def test_messages_do_not_clash_with_tensorflow(imports):
    program = "\n".join(["import copy, pickle", *imports, CHECK])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
