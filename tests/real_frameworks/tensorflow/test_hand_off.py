"""The layer's datasets as real ones, read eagerly and in graphs."""

import collections
import contextlib
import gc
import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf

import feedline as fl
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._real.hand_off import real_dataset
from tests.real_frameworks.tensorflow.comparing import plain

Pair = collections.namedtuple("Pair", "left right")
WAYS = {"eager": lambda dataset: dataset, "graph": lambda dataset: dataset.skip(0)}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def every_kind(tf):
    rows = {
        "z": np.arange(7, dtype=np.uint8),
        "text": [b"", b"a\0", b"\xff", b"b", b"c", b"d", b"e"],
        "pair": Pair(np.ones((7, 2), np.float16), np.arange(7) > 2),
        "ragged": tf.ragged.constant([[[1], []], [], [[2, 3]], [[4]], [[5]], [[6]], []]),
        "sparse": tf.sparse.from_dense(np.eye(7, 3, dtype=np.float32)),
    }
    return tf.data.Dataset.from_tensor_slices(rows).map(lambda row: (row, None))


@each_way
@pytest.mark.parametrize("size", [None, 3])
def test_elements_specs_and_cardinality_are_tensorflows(way, size):
    ours, theirs = (every_kind(each).batch(size) if size else every_kind(each) for each in (layer, tf))
    ours = way(real_dataset(ours))
    assert ours.element_spec == theirs.element_spec and len(ours) == len(theirs)
    assert list(map(plain, ours)) == list(map(plain, ours)) == list(map(plain, theirs))


@each_way
def test_shapes_may_change_from_element_to_element(way):
    dataset = real_dataset(layer.data.Dataset.range(3000).map(lambda n: layer.fill([n // 7 % 3], n)))
    assert [each.numpy().tolist() for each in way(dataset)] == [[n] * (n // 7 % 3) for n in range(3000)]


def test_cardinalities():
    numbers = layer.data.Dataset.range(3)
    datasets = numbers.take(0), numbers.repeat(), numbers.filter(lambda n: n > 0)
    assert [int(real_dataset(each).cardinality()) for each in datasets] == [0, -1, -2]
    assert list(real_dataset(numbers.repeat()).take(4).as_numpy_iterator()) == [0, 1, 2, 0]


@each_way
def test_an_error_keeps_its_class_and_position(way, tmp_path):
    for name in "abd":
        (tmp_path / name).write_text(name)
    dataset = real_dataset(
        layer.data.Dataset.from_tensor_slices([str(tmp_path / name) for name in "abcd"]).map(layer.io.read_file)
    )
    rows = iter(way(dataset))
    assert [next(rows), next(rows)] == [b"a", b"b"]
    with pytest.raises(tf.errors.NotFoundError, match=str(tmp_path / "c")):
        next(rows)
    assert list(rows) == [b"d"]
    assert list(dataset.ignore_errors()) == [b"a", b"b", b"d"]
    with pytest.raises(tf.errors.NotFoundError):
        tf.function(lambda: dataset.reduce(0, lambda count, _: count + 1))()


def test_eager_code_and_graphs_share_an_iterators_position():
    rows = iter(fl.from_arrays({"n": np.arange(50)}).to_tensorflow("n"))
    captured, given = tf.function(lambda: next(rows)), tf.function(lambda each: each.get_next_as_optional().get_value())
    unwrapped = tf.function(lambda optional: optional.get_value())
    found = [next(rows), unwrapped(rows.get_next_as_optional()), captured(), next(rows), given(rows), rows.get_next()]
    assert [*found, *rows] == list(range(50))
    assert not rows.get_next_as_optional().has_value()


@each_way
def test_threads_end_with_the_iterator(way):
    dataset = way(fl.from_arrays({"n": np.arange(100)}).repeat().prefetch(2).to_tensorflow("n"))
    gc.collect()
    before = set(threading.enumerate())
    rows = iter(dataset)
    next(rows)
    started = [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("feedline")]
    assert started
    del rows
    for thread in started:
        thread.join(10)
        assert not thread.is_alive()


@each_way
def test_a_shape_that_the_schema_rules_out_is_an_error(way):
    rows = fl.from_source([{"x": np.zeros(2)}] * 2 + [{"x": np.zeros(3)}])
    found = iter(way(rows.to_tensorflow("x", schema={"x": "float64[2]"})))
    assert [next(found).shape, next(found).shape] == [[2], [2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\(3,\)"):
        next(found)


def test_a_position_that_would_be_lost_is_not_saved():
    dataset = fl.from_arrays({"n": np.arange(2000)}).to_tensorflow("n")
    with pytest.raises(tf.errors.UnimplementedError, match="state_dict"):
        dataset.as_numpy_iterator().save()
    rows, later = (dataset.skip(0).as_numpy_iterator() for _ in range(2))
    next(rows)
    later.restore(rows.save())
    with pytest.raises(tf.errors.FailedPreconditionError, match="position"):
        list(later)


@pytest.mark.parametrize("raised", [KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_what_a_signal_raises_in_a_graph_reaches_the_program(raised, monkeypatch):
    def interrupted(rows):
        raise raised

    dataset = fl.from_arrays({"n": np.arange(9)}).to_tensorflow("n")
    monkeypatch.setattr(type(iter(fl.from_arrays({"n": [1]}))), "__next__", interrupted)

    def count():
        return dataset.reduce(0, lambda count, _: count + 1)

    for read in count, tf.function(count), lambda: next(iter(dataset.skip(0))):
        with pytest.raises(type(raised)) as caught:
            read()
        assert caught.value.args == raised.args


def test_an_iterator_goes_on_after_ctrl_c_in_a_graph(monkeypatch):
    iterator = type(iter(fl.from_arrays({"n": [1]})))
    original, calls = iterator.__next__, itertools.count()

    def interrupted(rows):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return original(rows)

    rows, step = iter(fl.from_arrays({"n": np.arange(20)}).to_tensorflow("n")), tf.function(lambda each: next(each))
    monkeypatch.setattr(iterator, "__next__", interrupted)
    found = []
    for _ in range(21):
        with contextlib.suppress(KeyboardInterrupt):
            found.append(step(rows))
    assert found == list(range(20))
