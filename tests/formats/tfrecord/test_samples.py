"""Files that other programs wrote, against what TensorFlow found in them."""

import hashlib
import json

import pytest

import feedline as fl
from tests.support.paths import SHARED_SAMPLES
from tests.support.tfrecord_frames import raw, records

SAMPLES = SHARED_SAMPLES / "tfrecord"
MANIFEST = json.loads((SAMPLES / "manifest.json").read_text()) if SAMPLES.exists() else []
KINDS = {"int64": "int64", "float32": "float", "object": "bytes"}


def totals(rows, name):
    arrays = [row[name] for row in rows if name in row]
    kinds = {KINDS[array.dtype.name] for array in arrays if array.size}
    return kinds, sum(array.size for array in arrays), len(arrays)


@pytest.mark.parametrize("sample", MANIFEST, ids=lambda sample: sample["file"])
def test_sample(sample):
    path = SAMPLES / sample["file"]
    payloads = records(raw(path))
    assert len(payloads) == len(raw(path, compression=sample["compression"])) == sample["records"]
    assert hashlib.sha256(b"".join(payloads)).hexdigest() == sample["sha256_of_payloads"]
    if sample["payload"] == "other":
        return
    rows = list(fl.read_tfrecord(path, payload=sample["payload"]))
    assert len(rows) == sample["records"]
    if not (expected := sample.get("features")):
        return
    assert {name for row in rows for name in row} == set(expected)
    for name, feature in expected.items():
        kinds = {feature["kind"]} if feature["values"] else set()
        assert totals(rows, name) == (kinds, feature["values"], feature["present"]), name


@pytest.mark.skipif(not MANIFEST, reason="the sample files are not here")
@pytest.mark.parametrize(("folder", "rows"), [("spark_iris", 150), ("tfds_mnist", 10000), ("mindspore_text", 3)])
def test_a_whole_output_folder(folder, rows):
    assert len(records(raw(SAMPLES / folder))) == rows
