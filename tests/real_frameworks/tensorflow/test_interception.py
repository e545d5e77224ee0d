"""Wherever a program reads a real dataset, feedline serves it or says why not, and the result is the original's."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import feedline.compat
from tests.real_frameworks.tensorflow.comparing import reported, same, shifted
from tests.real_frameworks.tensorflow.test_hand_off import every_kind

Dataset = tf.data.Dataset


def numbers():
    return Dataset.range(22).shuffle(8, seed=3).batch(4)


def digest(state, batch):
    return (state * 31 + tf.reduce_sum(batch * tf.range(1, tf.size(batch, tf.int64) + 1))) % 1_000_003


ZERO = np.int64(0)


@tf.function
def looped(dataset):
    state = tf.constant(ZERO)
    for batch in dataset:
        state = digest(state, batch)
    return state


def captured(dataset):
    function = tf.function(lambda: dataset.reduce(ZERO, digest))
    return function(), function()


def shared_position(dataset):
    rows = iter(dataset)
    step = tf.function(lambda each: next(each))
    return next(rows), step(rows), next(rows), tf.function(lambda: rows.get_next())(), list(rows)


def optionals(dataset):
    rows = iter(dataset.take(1))
    return rows.get_next_as_optional().get_value(), rows.get_next_as_optional().has_value()


def unread_iterators(dataset):
    first, _, third = iter(dataset), iter(dataset), iter(dataset)
    return list(third), list(first), list(dataset)


READERS = {
    "loops": lambda dataset: (list(dataset), list(dataset)),
    "numpy": lambda dataset: list(dataset.as_numpy_iterator()),
    "reduce": lambda dataset: (dataset.reduce(ZERO, digest), list(dataset)),
    "single": lambda dataset: dataset.take(1).get_single_element(),
    "argument": lambda dataset: (looped(dataset), list(dataset), looped(dataset)),
    "captured": captured,
    "iterator made inside": lambda dataset: tf.function(lambda each: next(iter(each)))(dataset),
    "stages added inside": lambda dataset: tf.function(lambda each: looped(each.map(tf.square).repeat(2)))(dataset),
    "enumerated inside": lambda dataset: tf.function(lambda each: next(iter(each.enumerate())))(dataset),
    "shared position": shared_position,
    "optionals": optionals,
    "to a device": lambda dataset: list(dataset.apply(tf.data.experimental.prefetch_to_device("CPU:0"))),
    "unread iterators": unread_iterators,
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_each_way_of_reading(read):
    same(lambda: read(numbers()))


@pytest.mark.parametrize("name", ["loops", "argument", "shared position", "unread iterators"])
def test_each_way_of_reading_when_a_late_stage_falls_back(name):
    [line] = same(lambda: READERS[name](shifted(numbers()).repeat().take(12).prefetch(2)), strict=False)
    assert line.startswith("comparing.py:")
    assert "(range, shuffle, batch, map, repeat, take, prefetch): feedline up to batch, then TensorFlow, " in line


def test_elements_of_every_kind():
    def program():
        rows = every_kind(tf)
        narrow = Dataset.from_tensor_slices(tf.ragged.constant([[1], [], [2, 3]], row_splits_dtype=tf.int32))
        counted = Dataset.range(4).map(tf.range)
        datasets = rows, rows.batch(3), narrow, narrow.batch(2), counted.ragged_batch(3), counted.sparse_batch(2, [3])
        return [(list(each), tf.function(lambda each: next(iter(each)))(each)) for each in datasets]

    same(program)


def test_the_report_names_what_the_program_called(tmp_path):
    with tf.io.TFRecordWriter(path := str(tmp_path / "records")) as writer:
        writer.write(b"one")
    [line] = same(lambda: list(tf.data.TFRecordDataset(path).shuffle(2, 1).map(tf.strings.length).batch(2)))
    assert line.startswith("test_interception.py:")
    assert line.endswith("(TFRecordDataset, shuffle, map, batch): feedline")


def test_a_damaged_file_raises_what_it_did(tmp_path):
    with tf.io.TFRecordWriter(path := str(tmp_path / "records")) as writer:
        writer.write(b"one")
        writer.write(b"two")
    (tmp_path / "records").write_bytes((tmp_path / "records").read_bytes().replace(b"two", b"TWO"))

    def program(step):
        rows = iter(tf.data.TFRecordDataset(path))
        first = step(rows)
        with pytest.raises(tf.errors.DataLossError):
            step(rows)
        return first

    same(lambda: [program(next), program(tf.function(lambda rows: next(rows)))])


def made_in_a_function():
    return tf.function(lambda: numbers().reduce(ZERO, digest))()


def in_a_session(initializable):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        make = (
            tf.compat.v1.data.make_initializable_iterator if initializable else tf.compat.v1.data.make_one_shot_iterator
        )
        rows = make(numbers())
        if initializable:
            session.run(rows.initializer)
        return session.run(rows.get_next())


def sharded_over_workers():
    shard = tf.raw_ops.AutoShardDataset.__wrapped__.__globals__["auto_shard_dataset"]
    dataset = numbers()
    variant = shard(tf.data.experimental.to_variant(dataset), 2, 1, [tf.int64], [[None]])
    return list(tf.data.experimental.from_variant(variant, dataset.element_spec))


FALLBACKS = {
    "Variable": lambda: list(shifted(Dataset.range(9)).batch(2)),
    "Variable ": lambda: list(shifted(numbers()).shuffle(3, seed=1)),
    "inside a tf.function": made_in_a_function,
    "graph mode": lambda: in_a_session(initializable=True),
    "graph mode ": lambda: in_a_session(initializable=False),
    "several workers": sharded_over_workers,
    "not tensors": lambda: [list(window) for window in Dataset.range(4).window(2)],
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_what_stays_on_tensorflow_is_reported_or_refused(reason):
    lines = same(FALLBACKS[reason], strict=False)
    assert any("): TensorFlow, because" in line and reason.strip() in line for line in lines), lines
    with pytest.raises(feedline.compat.FallbackError):
        reported(FALLBACKS[reason])


def test_a_dataset_from_before_install_falls_back():
    early = Dataset.range(3)
    found, lines = reported(lambda: [list(early), *early.batch(3), looped(early.batch(1))], strict=False)
    assert np.hstack(found).tolist() == [0, 1, 2, 0, 1, 2, 33]
    assert lines and all("): TensorFlow, because" in line for line in lines)


USES = {
    "fused repeat": (lambda rows: rows.repeat(2), None),
    "repeat": (lambda rows: rows.batch(5).repeat(2), None),
    "repeat that falls back": (lambda rows: shifted(rows.batch(5)).repeat().take(4), None),
    "peek": (lambda rows: rows.repeat().batch(2).prefetch(1), 1),
    "part of a later repetition": (lambda rows: rows.repeat().batch(1), 13),
    "twice in a row": (lambda rows: rows.concatenate(rows), None),
    "unread zip": (lambda rows: Dataset.zip(rows, rows), 0),
    "cache": (lambda rows: rows.cache().repeat(3), None),
    "two shuffles": (lambda rows: rows.shuffle(3, seed=2).repeat(2), None),
}


@pytest.mark.parametrize("name", USES)
def test_the_next_pass_over_a_shuffle_has_the_originals_order(name):
    def program():
        use, count = USES[name]
        rows = Dataset.range(12).shuffle(12, seed=1)
        return list(itertools.islice(use(rows), count)), list(rows)

    same(program, strict="falls back" not in name)


@pytest.mark.parametrize("steps", [2, 7, 12, 23])
def test_what_a_graph_reads_ahead_does_not_change_the_next_pass(steps):
    def program():
        rows, step = Dataset.range(70).shuffle(70, seed=1).repeat().batch(8), tf.function(lambda each: next(each))
        return [[step(each) for _ in range(steps)] for each in map(iter, [rows] * 3)]

    same(program)


def test_a_shuffle_counts_the_passes_of_both():
    def program():
        rows = Dataset.range(9).shuffle(9, seed=1)
        others = shifted(rows)
        return [list(each) for each in (others, rows, rows, others, rows)]

    same(program, strict=False)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("fix", [lambda rows: rows.shuffle(40, None, False), lambda rows: rows.shuffle(40).cache()])
def test_a_split_stays_apart_if_one_part_falls_back(fix, order):
    def program():
        rows = fix(Dataset.range(40))
        parts = [shifted(rows).skip(10), rows.take(10)]
        list(shifted(rows) if order > 0 else rows)
        return [sorted(int(row) % 100 for part in parts[::order] for row in part) for _ in range(2)]

    assert reported(program, strict=False)[0] == [list(range(40))] * 2


def captured_by_a_fallback(rows):
    shift = tf.Variable(0, dtype=tf.int64)
    return Dataset.range(1).flat_map(lambda _: rows.map(lambda row: row + shift))


INDIRECTLY = {
    "returned by a function": tf.function(lambda rows: rows.prefetch(1)),
    "in a list": lambda rows: Dataset.from_tensor_slices([rows.take(5), rows.skip(5)]).flat_map(lambda each: each),
    "captured": captured_by_a_fallback,
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("way", INDIRECTLY.values(), ids=INDIRECTLY)
def test_a_split_stays_apart_if_tensorflow_gets_one_part_indirectly(way, order):
    def program():
        rows = Dataset.range(40).shuffle(40, reshuffle_each_iteration=False)
        parts = [lambda: rows.take(10), lambda: way(rows.skip(10))]
        return sorted(int(row) for part in parts[::order] for row in part())

    assert reported(program, strict=False)[0] == list(range(40))


def model_and_rows(**settings):
    keras.utils.set_random_seed(1)
    x = np.random.default_rng(0).normal(size=(44, 3)).astype(np.float32)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile(keras.optimizers.SGD(0.5), keras.losses.SparseCategoricalCrossentropy(from_logits=True), **settings)
    return model, Dataset.from_tensor_slices((x, (x.sum(1) > 0).astype(np.int64)))


FITS = {
    "plain": ({}, lambda rows: {"x": rows.shuffle(20).batch(8), "validation_data": rows.shuffle(9).batch(16).take(1)}),
    "unknown length": ({}, lambda rows: {"x": rows.filter(lambda x, y: x[0] < 1).shuffle(20).batch(8).prefetch(1)}),
    "steps": ({"steps_per_execution": 2}, lambda rows: {"x": rows.shuffle(20).repeat().batch(8), "steps_per_epoch": 4}),
    "weights": ({"jit_compile": True}, lambda rows: {"x": rows.shuffle(20).batch(11), "class_weight": {0: 1, 1: 3}}),
}


@pytest.mark.parametrize("name", FITS)
def test_keras_has_the_originals_loss(name):
    def program():
        settings, arguments = FITS[name]
        model, rows = model_and_rows(**settings)
        history = model.fit(**arguments(rows), epochs=3, shuffle=False, verbose=0).history
        if name != "plain":
            return history["loss"]
        batches = rows.shuffle(9).batch(11)
        return *history.values(), model.evaluate(batches, verbose=0), model.predict(batches, verbose=0).ravel()

    try:
        same(program, close=True)
    finally:
        tf.random.set_seed(None)


def test_keras_adapts():
    def program():
        scale, words = keras.layers.Normalization(), keras.layers.TextVectorization()
        scale.adapt(Dataset.from_tensor_slices(np.float32([[1], [2], [6]])).batch(2))
        words.adapt(Dataset.from_tensor_slices(["a b", "b c", "b c"]).batch(2))
        return scale(np.float32([[0]])), words.get_vocabulary()

    same(program)


def test_keras_keeps_its_own_datasets_for_arrays():
    def program():
        model, _ = model_and_rows()
        return model.predict(np.ones((5, 3)), verbose=0).shape

    try:
        assert reported(program) == ((5, 2), [])
    finally:
        tf.random.set_seed(None)
