"""Worker processes, loading ahead, and how both end. tests/real_frameworks compares the draws with MindSpore's."""

import contextlib
import gc
import multiprocessing
import os
import queue
import random
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import feedline.compat.mindspore as ms
import feedline.compat.mindspore.dataset as ds
from tests.runtime.test_endings import alive, start, wait_until_gone

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
SIDE = 1


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.setattr("feedline.compat.mindspore._seeds.chosen", None)
    yield
    ds.config.set_multiprocessing_start_method("fork")
    ds.config.set_prefetch_size(16)


class Source:
    def __init__(self, count, make=int):
        self.count, self.make = count, make

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


def source(count, make=int, workers=1):
    return ds.GeneratorDataset(Source(count, make), "x", shuffle=False, num_parallel_workers=workers)


def on_workers(kind, count, make, workers=2):
    """`make` of each number, called by one kind of stage."""
    options = {"num_parallel_workers": workers, "python_multiprocessing": True}
    if kind == "source":
        return source(count, make, workers)
    if kind == "batch sampler":
        return ds.GeneratorDataset(Source(count, make), "x", batch_sampler=[[n] for n in range(count)], **options)
    if kind == "map":
        return source(count).map(make, **options)
    return source(count).batch(1, per_batch_map=lambda column, info: [make(column[0])], **options)


def iterator(dataset, epochs=-1):
    return dataset.create_tuple_iterator(num_epochs=epochs, output_numpy=True)


def values(rows):
    return [value for (column,) in rows for value in column.ravel().tolist()]


each_kind = pytest.mark.parametrize("kind", ["source", "batch sampler", "map", "batch"])


@pytest.mark.parametrize("set_seed", [ms.set_seed, ds.config.set_seed])
def test_the_seed_reaches_random_and_numpy(set_seed):
    set_seed(4)
    found = values(iterator(source(3, lambda _: np.array([random.random(), np.random.rand()]))))
    python, numpy = random.Random(4), np.random.RandomState(4)
    assert found == [draw for _ in range(3) for draw in (python.random(), numpy.rand())]


@each_kind
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_worker_draws_from_the_seed_plus_its_number(kind, method):
    ds.config.set_seed(7)
    ds.config.set_multiprocessing_start_method(method)
    rows = iterator(on_workers(kind, 200, lambda _: np.random.rand()))
    generators = [np.random.RandomState(7), np.random.RandomState(8)]
    assert values(rows) == [generators[n % 2].rand() for n in range(200)]
    # The end of an epoch takes a turn, but a source starts again with its first worker.
    assert values(rows) == [generators[(n + (kind in ("map", "batch"))) % 2].rand() for n in range(200)]


@each_kind
def test_with_no_seed_no_draw_comes_twice(kind):
    own = np.random.RandomState(0)
    dataset = on_workers(kind, 10, lambda _: np.array([np.random.rand(), random.random(), own.rand()]))
    rows = iterator(dataset)
    draws = values(rows) + values(rows) + values(iterator(dataset))
    assert len(set(draws)) == 90


def test_the_functions_of_one_map_do_not_draw_alike():
    ds.config.set_seed(1)
    steps = [lambda _: np.random.rand(), ds.transforms.TypeCast(ms.float64), lambda x: x - np.random.rand()]
    assert all(values(iterator(source(6).map(steps, num_parallel_workers=2, python_multiprocessing=True))))


@each_kind
def test_workers_see_the_program_as_it_is_when_the_iterator_starts(kind, monkeypatch):
    lock = threading.Lock()  # It cannot be pickled.
    dataset = on_workers(kind, 2, lambda _: np.array([SIDE, lock.locked(), os.getpid() == parent]))
    parent = os.getpid()
    for side in 2, 3:
        monkeypatch.setitem(globals(), "SIDE", side)
        assert values(iterator(dataset)) == [side, 0, 0] * 2


@each_kind
@pytest.mark.parametrize("ending", ["last epoch", "dropped between epochs", "dropped within one", "stop"])
def test_workers_last_as_long_as_their_iterator(kind, ending, our_threads):
    rows = iterator(on_workers(kind, 6, lambda _: os.getpid()), 3)
    pids = set(values(rows))
    ds.config.set_seed(1)  # The plan is made anew.
    assert len(pids) == 2 and set(values(rows)) == pids and all(map(alive, pids))
    gc.disable()
    try:
        if ending == "last epoch":
            values(rows)
        elif ending != "dropped between epochs":
            next(rows)
        if ending == "stop":
            rows.stop()
        elif ending != "last epoch":
            del rows
        assert not any(map(alive, pids)) and not our_threads()
    finally:
        gc.enable()


@each_kind
@pytest.mark.parametrize("width", [3, 80_000])
def test_arrays_of_any_size_come_back_in_order_and_stay_intact(kind, width):
    rows = list(iterator(on_workers(kind, 40, lambda n: np.full(width + n // 9, n, np.int64), 3)))
    assert [(row.size, row.min(), row.max()) for (row,) in rows] == [(width + n // 9, n, n) for n in range(40)]
    assert all(row.flags.writeable for (row,) in rows)


@pytest.mark.parametrize("kind", ["source", "map", "batch"])
def test_an_error_comes_at_its_row_and_the_rest_follow(kind):
    rows = iterator(on_workers(kind, 50, lambda n: n + 0 // int(n - 30)))
    assert values(next(rows) for _ in range(30)) == list(range(30))
    with pytest.raises(RuntimeError, match="ZeroDivisionError") as raised:
        next(rows)
    assert "int(n - 30)" in str(raised.value.__cause__.__cause__)
    assert values(rows) == list(range(31, 50))


def test_a_killed_worker_is_an_error_and_the_next_iterator_works(tmp_path):
    def dies_once(n):
        if n == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    dataset = source(9, dies_once, 2)
    with pytest.raises(RuntimeError, match="died"):
        values(iterator(dataset))
    assert values(iterator(dataset)) == list(range(9))


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)", "os.killpg(0, 2); next(rows)"])
def test_stuck_workers_end_with_the_program(ending):
    child = start(f"""
        import feedline.compat.mindspore.dataset as ds
        class Source:
            def __len__(self): return 500
            def __getitem__(self, n): return time.sleep(600 * (n >= 100)) or os.getpid()
        rows = iter(ds.GeneratorDataset(Source(), "x", shuffle=False, num_parallel_workers=2).batch(32))
        print(*set(next(rows)[0].asnumpy()), flush=True)
        {ending}
    """)
    output, errors = child.communicate(timeout=60)
    assert len(output.split()) == 2 and errors.count("Traceback") == ("killpg" in ending)
    wait_until_gone(output.split())


def test_workers_can_be_forked_while_another_thread_draws():
    rows = iterator(source(2, lambda _: np.random.rand() < 1, 2))
    with ThreadPoolExecutor(1) as thread:
        lock = np.random.get_bit_generator().lock
        thread.submit(lock.acquire).result()
        try:
            assert values(rows) == [True, True]
        finally:
            thread.submit(lock.release)


def test_questions_about_the_first_row_start_no_worker_and_read_once():
    calls = []
    dataset = source(9, lambda n: calls.append(n) or n, 2).batch(2)
    assert dataset.output_shapes() == dataset.output_shapes() == [[2]] and calls == [0, 1]


@pytest.mark.parametrize(("prefetch", "batch", "least", "most"), [(16, 1, 17, 64), (2, 10, 20, 30), (8, 40, 300, 360)])
def test_a_source_loads_ahead_as_far_as_the_prefetch_size(prefetch, batch, least, most):
    ds.config.set_prefetch_size(prefetch)
    calls = []
    rows = iterator(source(5000, lambda n: calls.append(n) or n).batch(batch))
    next(rows)
    deadline = time.monotonic() + 30
    while len(calls) < least and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.05)
    assert least <= len(calls) <= most


def test_a_source_has_one_thread_and_sees_changes_between_epochs():
    local, state = threading.local(), {"epoch": 0}

    def make(n):
        if not n and not state["epoch"]:
            local.database = sqlite3.connect(":memory:")
        return local.database.execute("select ?", (state["epoch"],)).fetchone()[0]

    rows = iterator(source(3, make))
    for state["epoch"] in range(3):
        assert values(rows) == [state["epoch"]] * 3


def test_the_native_dataset_has_forked_workers_too():
    lock = threading.Lock()
    pids = {row["x"] for row in source(6, lambda _: lock.locked() or os.getpid(), 2).to_feedline()}
    assert len(pids - {os.getpid()}) == 2 and not any(map(alive, pids))


def test_workers_end_when_an_error_has_ended_the_loop(tmp_path):
    def make(n):
        (tmp_path / str(os.getpid())).touch()
        return 1 // (n - 5)

    with contextlib.suppress(RuntimeError):
        values(iterator(source(99, make, 2).batch(2)))
    deadline = time.monotonic() + 30
    while any(alive(int(path.name)) for path in tmp_path.iterdir()):
        assert time.monotonic() < deadline
        gc.collect()


def test_workers_have_their_own_position_in_an_open_file(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(99)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        file.seek(7)
        assert values(iterator(source(6, lambda _: file.read(1)[0], 2))) == [7, 7, 8, 8, 9, 9]
        assert file.tell() == 7


def test_a_daemon_process_may_have_workers(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert values(iterator(source(5, workers=2))) == list(range(5))
    assert multiprocessing.current_process().daemon


def test_workers_leave_a_handled_sigterm_to_the_program():
    before = signal.signal(signal.SIGTERM, lambda *_: 1 / 0)
    try:
        assert values(iterator(source(4, lambda n: signal.raise_signal(signal.SIGTERM) or n, 2))) == [0, 1, 2, 3]
    finally:
        signal.signal(signal.SIGTERM, before)


def test_with_a_prefetch_size_of_one_a_source_may_wait_for_its_consumer():
    ds.config.set_prefetch_size(1)
    requests = queue.SimpleQueue()
    rows = iterator(ds.GeneratorDataset(lambda: (requests.get(timeout=30) for _ in range(5)), "x"))
    for n in range(5):
        requests.put(n)
        assert next(rows) == [n]


def test_workers_are_not_forked_while_another_iterators_source_holds_a_lock():
    lock, begun = threading.Lock(), threading.Event()

    def slow(n):
        with lock:
            if n:
                begun.set()
                time.sleep(0.2)
        return n

    ds.config.set_prefetch_size(1)
    next(other := iterator(source(2, slow)))
    assert begun.wait(30)
    assert values(iterator(source(2, lambda _: lock.locked(), 2))) == [False, False]
    assert values(other) == [1]
