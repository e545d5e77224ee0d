"""Users' functions and sources: when they run, where they run, and what their errors look like."""

import os
import threading
import traceback

import numpy as np
import pytest

import feedline as fl

PARALLEL = [{}, {"workers": 3}, {"workers": 2, "processes": True}]


def ids(ds):
    return [int(row["id"]) for row in ds]


def test_functions_run_on_demand_in_order_on_the_callers_thread():
    calls = []

    def noted(row):
        calls.append((int(row["id"]), threading.current_thread()))
        return row

    for ds, rows in [(fl.range(999).map(noted), 1), (fl.range(999).filter(noted).batch(4), 4)]:
        calls.clear()
        iterator = iter(ds)
        assert calls == []
        next(iterator), next(iterator)
        assert calls == [(number, threading.current_thread()) for number in range(2 * rows)]
    calls.clear()
    list(fl.range(999).map(noted).take(5).batch(4))
    assert len(calls) == 5


def test_workers_run_at_once():
    together = threading.Barrier(3, timeout=20)
    assert ids(fl.range(3).map(lambda row: (together.wait(), row)[1], workers=3)) == [0, 1, 2]


def test_processes_take_lambdas_and_keep_the_order():
    offset = 10
    rows = list(fl.range(300).map(lambda row: {"id": row["id"] + offset, "pid": os.getpid()}, processes=True))
    assert ids(rows) == list(range(10, 310))
    assert os.getpid() not in {row["pid"] for row in rows}


def test_a_function_that_cannot_be_sent_says_so():
    lock = threading.Lock()
    with pytest.raises(fl.FeedlineError, match="processes=False"):
        list(fl.range(3).map(lambda row: lock and row, processes=True))


@pytest.mark.parametrize("parallel", PARALLEL)
def test_an_error_comes_at_its_row_with_its_record_and_traceback(tmp_path, parallel):
    def the_users_function(row):
        if row["id"] == 57:
            raise KeyError("their words")
        return row

    files = fl.range(100).write_tfrecord(tmp_path / "rows", shards=2)
    ds, seen = fl.read_tfrecord(files, {"id": "int64"}).map(the_users_function, **parallel), []
    with pytest.raises(KeyError) as caught:
        for batch in ds.batch(10).prefetch():
            seen += batch["id"].tolist()
    assert seen == list(range(57))
    text = "".join(traceback.format_exception(caught.value))
    assert "their words" in text and "in the_users_function" in text and "rows-00001-of-00002: record 7" in text
    iterator = iter(ds.batch(10).skip_errors())
    with pytest.warns(fl.FeedlineWarning, match="record 7"):
        assert [len(batch["id"]) for batch in iterator] == [10] * 9 + [9]
    assert [type(loss) for loss in iterator.losses] == [KeyError]


def test_an_error_that_cannot_be_unpickled_keeps_its_words():
    class Odd(Exception):
        def __init__(self, one, other):
            super().__init__(f"{one} and {other}")

    def fails(row):
        raise Odd("this", "that")

    with pytest.raises(RuntimeError, match="Odd: this and that"):
        list(fl.range(3).map(fails, workers=1, processes=True))


@pytest.mark.parametrize("operation", ["map", "filter", "flat_map"])
def test_stop_iteration_in_a_function_is_not_the_end_of_the_data(operation):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(getattr(fl.range(3), operation)(lambda row: next(iter(()))))


@pytest.mark.parametrize("parallel", PARALLEL)
def test_drop_remainder_gives_the_same_batches_for_any_workers(parallel):
    ds = fl.range(103).map(dict, **parallel).batch(10, drop_remainder=True)
    assert [batch["id"].tolist() for batch in ds] == np.arange(100).reshape(10, 10).tolist()


def test_what_is_not_a_row_is_named():
    for ds in (fl.range(2).map(lambda row: None), fl.from_source([1, 2]), fl.from_source(lambda: iter([(1, 2)]))):
        with pytest.raises(fl.SchemaError, match="must be a dict"):
            list(ds)
    with pytest.raises(fl.SchemaError, match="return or yield rows"):
        list(fl.range(2).flat_map(dict))


def test_reused_arrays_are_copied():
    shared = np.zeros(3)

    def refilled(number):
        shared[:] = number
        return {"whole": shared, "part": shared[: number % 3]}

    generated = fl.from_source(lambda: map(refilled, range(6)))
    for ds in (generated, fl.range(6).map(lambda row: refilled(row["id"]))):
        for rows in (list(ds), list(ds.shuffle(buffer=1)), list(ds.batch(6, pad=0).unbatch())):
            assert [row["whole"][0] for row in rows] == list(range(6))
            assert [row["part"].sum() for row in rows] == [number * (number % 3) for number in range(6)]


@pytest.mark.parametrize("cached", [False, True])
def test_changing_a_row_changes_no_later_epoch(cached):
    ds = fl.from_arrays({"dense": np.zeros((4, 2)), "ragged": [[0], [0, 0], [0], [0]]})
    ds = ds.cache() if cached else ds
    for view in (ds, ds, ds.batch(2, pad=0), ds.repeat(2).shuffle(), ds):
        for row in view:
            for array in row.values():
                assert not array.any()
                array += 1


def test_values_keep_their_own_types_however_many_are_collected():
    values = [
        1,
        2,
        2.5,
        True,
        2**63,
        np.int8(1),
        "é",
        b"\0",
        None,
        [1, 2],
        ["a"],
        np.str_("x"),
        3,
        np.datetime64(1, "s"),
    ]
    types = [np.int64] * 2 + [np.float64, np.bool_, np.uint64, np.int8, str, bytes, type(None)]
    types += [np.ndarray, np.ndarray, str, np.int64, np.datetime64]
    ds = fl.from_source([{"x": value} for value in values])
    for view in (ds, ds.shuffle(buffer=1), ds.map(dict, workers=2)):
        assert [type(row["x"]) for row in view] == types
        assert all(np.array_equal(row["x"], value) for row, value in zip(view, values))


def test_an_iterator_is_refused_a_second_pass():
    ds = fl.from_source({"id": number} for number in range(3))
    assert ids(list(ds)) == [0, 1, 2]
    with pytest.raises(fl.FeedlineError, match="Pass the function"):
        list(ds)


def test_an_iterable_is_read_afresh_in_each_epoch():
    class Rows:
        def __iter__(self):
            return iter([{"id": 1}, {"id": 2}])

    assert ids(fl.from_source(Rows()).repeat(2)) == [1, 2, 1, 2]


def test_map_batches_sees_batches_and_gives_rows():
    sizes = []

    def odd_only(batch):
        sizes.append(len(batch["id"]))
        return {"id": batch["id"][batch["id"] % 2 == 1]}

    assert ids(fl.range(10).map_batches(odd_only, 4)) == [1, 3, 5, 7, 9]
    assert sizes == [4, 4, 2]
    assert [batch["id"].tolist() for batch in fl.range(6).batch(4).map_batches(odd_only)] == [[1, 3], [5]]
    ragged = fl.from_arrays({"v": [[1], [1, 2]]}).map_batches(lambda batch: {"v": batch["v"] * 2})
    assert [row["v"].tolist() for row in ragged] == [[2], [2, 4]]


def test_transform_takes_plain_functions():
    assert ids(fl.range(3).transform("id", lambda value: value + 1, np.square)) == [1, 4, 9]


def test_a_mask_is_not_dropped():
    with pytest.raises(fl.SchemaError, match="filled"):
        list(fl.from_source([{"x": np.ma.array([1, 2], mask=[0, 1])}]))


def test_a_large_integer_beside_a_float_is_not_rounded():
    (row,) = fl.from_source([{"x": [2**53 + 1, 0.5]}])
    assert row["x"].tolist() == [2**53 + 1, 0.5]


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("as_array", [False, True])
def test_a_source_may_reuse_the_dicts_within_a_list(size, as_array):
    def rows():
        message = {}
        for number in range(4):
            message["turn"] = number
            yield {"chat": np.array([message], object) if as_array else [message]}

    batches = list(fl.from_source(rows).batch(size))
    assert [chat[0]["turn"] for batch in batches for chat in batch["chat"]] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "other",
    [
        np.arange(12)[::2].reshape(2, 3),
        np.arange(6).reshape(3, 2).T,
        np.arange(6).reshape(3, 2),
        np.ones((2, 3), ">i8"),
    ],
    ids=["strided", "transposed", "reshaped", "big-endian"],
)
def test_an_array_of_another_layout_among_a_function_s_rows_keeps_its_values(other):
    values = [other if number == 5 else np.full((2, 3), number) for number in range(9)]
    ds = fl.range(9).map(lambda row: {"x": values[row["id"]]}).batch(9, pad=-1)
    for found, value in zip(next(iter(ds))["x"], values, strict=True):
        assert found[: len(value), : value.shape[1]].tolist() == value.tolist()
