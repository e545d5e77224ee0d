"""Parsing in the TensorFlow layer, where it promises more than the recorded programs show."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import feedline.compat.tensorflow as tf
from feedline._settings import settings
from feedline.compat.tensorflow.core.example import example_pb2, feature_pb2

SPEC = {"ids": tf.io.FixedLenFeature([40], tf.int64)}


def parse(record):
    return tf.io.parse_single_example(record, SPEC)["ids"]


def records(tmp_path, rows):
    with tf.io.TFRecordWriter(path := str(tmp_path / "data")) as writer:
        for row in rows:
            features = {"feature": {"ids": {"int64_list": {"value": row}}}}
            writer.write(tf.train.Example(features=features).SerializeToString())
    return tf.data.TFRecordDataset(path)


def test_protobuf_loads_on_first_use_and_messages_unpickle_in_a_new_process():
    message = example_pb2.Example(features=feature_pb2.Features(feature={"k": {"int64_list": {"value": [7]}}}))
    assert type(message) is tf.train.Example
    program = (
        "import pickle, sys, feedline.compat.tensorflow; print('google.protobuf' in sys.modules, "
        "pickle.load(sys.stdin.buffer).features.feature['k'].int64_list.value)"
    )
    done = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(message), capture_output=True, check=True)
    assert done.stdout.split() == [b"False", b"[7]"]


def test_shuffling_records_before_they_are_parsed_keeps_the_order(tmp_path):
    rows = np.arange(300)[:, None] + np.zeros(40, np.int64)
    early = records(tmp_path, rows).map(parse).shuffle(50, seed=3)
    late = tf.data.Dataset.from_tensor_slices(rows).shuffle(50, seed=3)
    assert early.explain().index("shuffle(") < early.explain().index("compute(")
    for _ in range(2):
        np.testing.assert_array_equal(list(early.as_numpy_iterator()), list(late.as_numpy_iterator()))


@pytest.mark.parametrize("block_rows", [1, 7, None])
def test_records_that_are_parsed_stay_whole_through_a_shuffle(tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr(settings, "block_rows", block_rows)
    rng = np.random.default_rng(0)
    shuffled = records(tmp_path, rng.integers(2**62, size=(400, 40)) >> rng.integers(62, size=(400, 40)))
    shuffled = shuffled.repeat(2).shuffle(350, seed=1, reshuffle_each_iteration=False)
    found = shuffled.map(lambda record: (parse(record), record)).as_numpy_iterator()
    for (ids, record), expected in zip(found, shuffled.as_numpy_iterator(), strict=True):
        assert record == expected
        assert ids.tolist() == tf.train.Example.FromString(expected).features.feature["ids"].int64_list.value


def test_a_shuffle_does_not_hold_records_that_are_larger_than_what_is_parsed(tmp_path):
    plan = records(tmp_path, np.full((3, 40), -1)).map(parse).shuffle(2).explain()
    assert plan.index("compute(") < plan.index("shuffle(")


@pytest.mark.parametrize("bad", [0, 17])
def test_a_record_that_does_not_fit_is_named_and_the_rest_still_come(tmp_path, bad):
    rows = [np.full(39 if row == bad else 40, row) for row in range(30)]
    elements, seen, errors = iter(records(tmp_path, rows).map(parse).shuffle(8)), [], []
    for _ in rows:
        try:
            seen.append(int(next(elements).numpy()[0]))
        except tf.errors.InvalidArgumentError as error:
            errors.append(str(error))
    assert sorted(seen) == [row for row in range(30) if row != bad]
    assert len(errors) == 1 and "'ids' has 39 values" in errors[0] and f"record {bad}" in errors[0]


def test_a_partition_that_would_drop_values_is_refused_even_without_validate():
    features = {"v": {"int64_list": {"value": [1, 2, 3]}}, "n": {"int64_list": {"value": [1, 1]}}}
    spec = {"v": tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.RowLengths("n")])}
    with pytest.raises(tf.errors.InvalidArgumentError, match="RowLengths of 3 values"):
        tf.io.parse_single_example(tf.train.Example(features={"feature": features}).SerializeToString(), spec)


def test_cut_off_compressed_bytes_are_refused():
    with pytest.raises(tf.errors.DataLossError):
        tf.io.decode_compressed(b"\x1f\x8b", "GZIP")


def test_hexadecimal_csv_integers_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="field 1"):
        tf.io.decode_csv("x,0x10", ["", 0])


@pytest.mark.parametrize("describe", [tf.io.VarLenFeature, lambda dtype: tf.io.FixedLenFeature([], dtype)])
@pytest.mark.parametrize(
    ("stored", "dtype"),
    [
        ({"int64_list": {"value": [1]}}, tf.float32),
        ({"float_list": {"value": [1]}}, tf.int64),
        ({"bytes_list": {"value": [b"a"] * 8}}, tf.int64),
        ({"bytes_list": {"value": [b"abcd"]}}, tf.float32),
        ({"int64_list": {"value": []}}, tf.string),
    ],
)
def test_a_feature_is_never_converted_to_another_type(stored, dtype, describe):
    record = tf.train.Example(features={"feature": {"x": stored}}).SerializeToString()
    rows = tf.data.Dataset.from_tensor_slices([record] * 40)
    with pytest.raises(tf.errors.InvalidArgumentError, match="change its dtype"):
        list(rows.batch(40).map(lambda records: tf.io.parse_example(records, {"x": describe(dtype)})))
