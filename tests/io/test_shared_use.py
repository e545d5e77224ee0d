"""Caches that are damaged or used by several processes at once, and datasets that several threads read."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from tests.support.fault_injection import FINISHED, KILLED, UNTOUCHED, cache_damages, full_at, killed_at

WORDS = ["x" * (number % 7) + str(number) for number in range(200)]


def saved(format, path, words):
    rows = fl.from_arrays({"text": words})
    if format == "tfrecord":
        return fl.read_tfrecord, rows.write_tfrecord(path), {"text": "str"}
    if format == "mindrecord":
        return fl.read_mindrecord, rows.write_mindrecord(path, header_size=1 << 14, page_size=1 << 15)
    path.write_text("text\n" * (format == "csv") + "\n".join(words))
    return fl.read_csv if format == "csv" else fl.read_text, path


def by_position(read, *arguments):
    """Through a new dataset, which has no index in memory."""
    dataset = read(*arguments)
    return [row["text"] for row in dataset.__getitems__(range(len(dataset)))]


def entries():
    return set(Path(os.environ["FEEDLINE_CACHE"]).glob("index/*"))


each_format = pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "text", "csv"])


@each_format
def test_a_damaged_index_only_costs_time(format, tmp_path):
    data = saved(format, tmp_path / "a", WORDS)
    assert by_position(*data) == WORDS
    (entry,) = entries()
    assert by_position(*saved(format, tmp_path / "b", WORDS[::-1])) == WORDS[::-1]
    (other,) = entries() - {entry}
    sound = entry.read_bytes()
    for damage in cache_damages(entry, other):
        assert by_position(*data) == WORDS, damage
        assert entry.is_dir() or entry.read_bytes() == sound


@pytest.mark.parametrize("fault", [killed_at, full_at])
def test_a_fault_while_an_index_is_kept(fault, tmp_path):
    data, statuses = saved("tfrecord", tmp_path / "a", WORDS), []
    while UNTOUCHED not in statuses:
        statuses.append(fault(len(statuses), lambda: by_position(*data)))
        assert by_position(*data) == WORDS
        (entry,) = entries()
        entry.unlink()
    assert set(statuses[:-1]) == {KILLED if fault is killed_at else FINISHED}


@each_format
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_that_index_at_once(format, tmp_path):
    data, context = saved(format, tmp_path / "a", WORDS), multiprocessing.get_context("fork")
    barrier = context.Barrier(3, timeout=60)

    def index():
        for _ in range(5):
            if barrier.wait() == 0:
                for entry in entries():
                    entry.unlink()
            barrier.wait()
            assert by_position(*data) == WORDS

    children = [context.Process(target=index) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert by_position(*data) == WORDS
    assert len(entries()) == 1


def test_a_damaged_cache_file_gives_its_rows_or_names_the_remedy(tmp_path):
    def cached(words, name):
        return [row["text"] for row in fl.from_arrays({"text": words}).cache(tmp_path / name)]

    assert (cached(WORDS, "a"), cached(WORDS[::-1], "b")) == (WORDS, WORDS[::-1])
    for damage in cache_damages(tmp_path / "a", tmp_path / "b"):
        if damage == "another's":
            assert cached(WORDS, "a") == WORDS
            continue
        with pytest.raises(fl.FeedlineError, match="not a regular file" if damage == "a folder" else "delete the file"):
            cached(WORDS, "a")


def test_a_cache_file_made_again_by_another_is_taken_up(tmp_path):
    mine, theirs = (fl.range(9).cache(tmp_path / "a") for _ in range(2))
    expected = list(mine)
    (tmp_path / "a").unlink()
    assert list(theirs) == list(mine) == expected


@pytest.fixture
def restless_threads():
    earlier = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(earlier)


@pytest.mark.parametrize("cache", [None, "memory", "file"])
def test_each_thread_gets_an_epoch_of_its_own(cache, restless_threads, tune, tmp_path):
    tune(block_rows=7)
    read, *arguments = saved("tfrecord", tmp_path / "a", WORDS)
    dataset = read(*arguments)
    dataset = dataset.cache(tmp_path / "cache" if cache == "file" else None) if cache else dataset
    dataset = dataset.shuffle(seed=0)
    found = list(restless_threads.map(lambda _: [row["text"] for row in dataset], range(4)))
    assert sorted(found) == sorted([row["text"] for row in dataset.epoch(epoch)] for epoch in range(4))
    assert all(sorted(words) == sorted(WORDS) for words in found)


def test_threads_that_share_an_iterator_get_whole_rows_and_leave_an_exact_state(restless_threads, tune, tmp_path):
    tune(block_rows=50)
    rows = [{"a": [n] * (1 + n % 3), "b": [n] * (1 + n % 2), **({"c": n} if n % 5 else {})} for n in range(5000)]
    dataset = fl.read_tfrecord(fl.from_source(rows).write_tfrecord(tmp_path / "a"))
    shared, rest = iter(dataset), iter(dataset)
    taken = list(restless_threads.map(lambda _: [next(shared) for _ in range(1111)], range(4)))
    rest.load_state_dict(shared.state_dict())
    numbers = [np.unique(np.concatenate(list(row.values()))).tolist() for part in [*taken, rest] for row in part]
    assert sorted(numbers) == [[n] for n in range(5000)]
