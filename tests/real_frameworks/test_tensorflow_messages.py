"""Our messages beside TensorFlow's in one process. FEEDLINE_TENSORFLOW_PYTHON names a Python that has it."""

import os
import subprocess
from pathlib import Path

import pytest

import feedline.compat.tensorflow

PYTHON = os.environ.get("FEEDLINE_TENSORFLOW_PYTHON")
# That Python need not have feedline's native core, so the one module is loaded by its path.
OURS = """
spec = importlib.util.spec_from_file_location("ours", sys.argv[1])
ours = sys.modules["ours"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(ours)
"""
THEIRS = "import tensorflow as tf"
CHECK = """
features = {"feature": {"k": {"float_list": {"value": [0.5]}}}}
one, other = ours.Example(features=features), tf.train.Example(features=features)
assert type(one) is not type(other) and str(one) == str(other)
assert one.SerializeToString() == other.SerializeToString()
for each in (one, other):
    assert type(pickle.loads(pickle.dumps(each))) is type(each) and copy.deepcopy(each) == each
"""


@pytest.mark.skipif(not PYTHON, reason="FEEDLINE_TENSORFLOW_PYTHON is not set")
@pytest.mark.parametrize("imports", [(OURS, THEIRS), (THEIRS, OURS)], ids=["ours first", "theirs first"])
def test_messages_do_not_clash_with_tensorflow(imports):
    program = "\n".join(["import copy, importlib.util, pickle, sys", *imports, CHECK])
    module = Path(feedline.compat.tensorflow.__file__).with_name("_messages.py")
    done = subprocess.run([PYTHON, "-c", program, module], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
