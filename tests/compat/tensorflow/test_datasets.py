"""What the TensorFlow layer's Dataset adds to TensorFlow's, or does otherwise on purpose."""

import gc

import numpy as np
import pytest

import feedline as fl
import feedline.compat.tensorflow as tf

Dataset = tf.data.Dataset


def test_to_feedline_names_columns_by_key_or_place():
    named = Dataset.from_tensor_slices({"y": [1, 2, 3], "x": [4, 5, 6]}).batch(2).to_feedline()
    assert isinstance(named, fl.Dataset)
    assert [(row["x"].tolist(), row["y"].tolist()) for row in named] == [([4, 5], [1, 2]), ([6], [3])]
    assert list(Dataset.range(1).map(lambda n: (n, "a")).to_feedline()) == [{"0": 0, "1": b"a"}]


def test_the_native_dataset_resumes_within_an_interleave():
    native = Dataset.range(5).interleave(Dataset.range, 2).to_feedline()
    whole, first, second = list(native), iter(native), iter(native)
    start = [next(first) for _ in range(4)]
    second.load_state_dict(first.state_dict())
    assert start + list(second) == whole


def test_explain_says_how_each_function_runs():
    def double(n):
        return n * 2

    def as_python(n):
        return int(n)

    text = Dataset.range(3).map(double).map(as_python).explain()
    assert "double, traced" in text
    assert "as_python, on each row as it cannot be traced: it takes the Python or NumPy value" in text


def test_one_path_of_an_untraceable_function_does_not_fix_sizes():
    dataset = Dataset.range(3).map(lambda n: tf.zeros([int(n)]) if n > 0 else tf.zeros([5]))
    assert dataset.element_spec.shape.as_list() == [None]
    assert [len(element) for element in dataset] == [5, 1, 2]


def test_a_python_number_takes_the_type_of_the_other_paths():
    def total(n):
        result = 0
        for step in tf.range(n):
            result = step + result
        return result

    dataset = Dataset.range(4).map(total)
    assert dataset.element_spec.dtype == tf.int64
    assert [(int(each), each.numpy().dtype) for each in dataset] == [(n, np.int64) for n in (0, 0, 1, 3)]


def test_a_snapshot_is_never_taken_for_another_and_is_removed(tmp_path):
    for factor in (2, 3):
        kept = Dataset.range(3).map(lambda n: n * factor).snapshot(tmp_path)  # noqa: B023
        assert list(kept.as_numpy_iterator()) == [0, factor, 2 * factor]
        assert list(tmp_path.iterdir())
    del kept
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_elements(tmp_path):
    Dataset.range(2).save(tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError):
        Dataset.from_tensor_slices(["1", "x"]).map(tf.strings.to_number).save(tmp_path)
    assert list(Dataset.load(tmp_path).as_numpy_iterator()) == [0, 1]


def test_an_endless_dataset_cannot_be_saved(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="repeats for ever"):
        Dataset.range(2).repeat().save(tmp_path)


def test_cardinalities_that_tensorflow_gives():
    six = Dataset.range(6)
    datasets = [
        Dataset.sample_from_datasets([six]),
        Dataset.sample_from_datasets([six, six.repeat()]),
        six.repeat().bucket_by_sequence_length(lambda n: tf.cast(n, tf.int32), [1], [2, 2]),
        six.filter(lambda n: n > 1).concatenate(six.repeat()),
        tf.data.TextLineDataset("missing").repeat(0),
    ]
    assert [int(each.cardinality()) for each in datasets] == [6, -1, -1, -1, 0]


def test_what_is_not_supported_is_named(tmp_path):
    with pytest.raises(NotImplementedError, match="fingerprint"):
        Dataset.range(2).fingerprint()
    with pytest.raises(NotImplementedError, match="shard_func"):
        Dataset.range(2).save(tmp_path, shard_func=lambda n: n)
    (tmp_path / "snapshot.metadata").touch()
    with pytest.raises(NotImplementedError, match="from TensorFlow"):
        Dataset.load(tmp_path)


def test_a_session_refuses_an_element_that_was_taken_eagerly():
    v1 = tf.compat.v1
    try:
        element = v1.data.make_one_shot_iterator(v1.data.Dataset.range(3)).get_next()
        with v1.Session() as session, pytest.raises(RuntimeError, match="each run would give the same element"):
            session.run(element)
    finally:
        v1.reset_default_graph()


def test_a_tail_rebuilt_in_each_epoch_goes_on_to_the_next():
    for rows in (Dataset.range(50).shuffle(50, seed=1), Dataset.range(50).map(lambda n: tf.random.uniform([]))):
        assert len({tuple(next(iter(rows.batch(50))).numpy()) for _ in range(3)}) == 3


JOINS = {
    "zip": lambda rows: Dataset.zip(rows, rows).map(lambda a, b: tf.stack([a, b])).unbatch(),
    "concatenate": lambda rows: rows.concatenate(rows),
    "sample": lambda rows: Dataset.sample_from_datasets([rows, rows]),
    "choose": lambda rows: Dataset.choose_from_datasets([rows, rows], Dataset.range(2).repeat(20)),
}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize(("global_seed", "seed", "distinct"), [(None, None, 40), (1, None, 20), (None, 3, 20)])
def test_two_uses_of_a_random_map_draw_alike_only_with_a_seed(join, global_seed, seed, distinct):
    tf.random.set_seed(global_seed)
    try:
        rows = Dataset.range(20).map(lambda n: tf.random.uniform([], dtype=tf.float64, seed=seed))
        assert len(set(JOINS[join](rows).as_numpy_iterator())) == distinct
    finally:
        tf.random.set_seed(None)


def test_two_uses_of_an_untraced_random_map_draw_apart_unless_cached():
    rows = Dataset.range(20).map(lambda n: tf.random.uniform([], dtype=tf.float64) + int(n))
    assert len(set(JOINS["zip"](rows).as_numpy_iterator())) == 40
    assert len(set(JOINS["zip"](rows.cache()).as_numpy_iterator())) == 20
