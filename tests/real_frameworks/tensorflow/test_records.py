"""Real TensorFlow reads what feedline writes."""

import json
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl

READER = """
import json, sys
import tensorflow as tf

features = {
    "ids": tf.io.FixedLenFeature([300], tf.int64),
    "score": tf.io.FixedLenFeature([], tf.float32),
    "word": tf.io.FixedLenFeature([], tf.string),
}
found = {}
for codec, paths in json.loads(sys.argv[1]).items():
    records = list(tf.data.TFRecordDataset(paths, compression_type=codec).as_numpy_iterator())
    found[codec] = {name: values.numpy().tolist() for name, values in tf.io.parse_example(records, features).items()}
print(json.dumps(found, default=bytes.decode))
"""


@pytest.mark.parametrize("span_bytes", [64, 1 << 18])
def test_tensorflow_reads_plain_gzip_and_zlib(span_bytes, tmp_path, tune):
    tune(span_bytes=span_bytes)
    rng = np.random.default_rng(0)
    columns = {
        "ids": rng.integers(-(2**63), 2**63, (1000, 300)) >> rng.integers(0, 64, (1000, 300)),
        "score": rng.random(1000, np.float32),
        "word": np.array([f"词{number}" for number in range(1000)], object),
    }
    written = {
        codec: fl.from_arrays(columns).write_tfrecord(tmp_path / f"data{codec}", shards=2, compression=codec)
        for codec in ("", "GZIP", "ZLIB")
    }
    result = subprocess.run(
        [sys.executable, "-c", READER, json.dumps(written, default=str)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    expected = {name: values.tolist() for name, values in columns.items()}
    assert json.loads(result.stdout.splitlines()[-1]) == dict.fromkeys(written, expected)
