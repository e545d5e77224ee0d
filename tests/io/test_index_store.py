"""Where indexes are kept: the bytes that come back, whatever happens to the cache folder."""

import errno
import fcntl
import gc
import multiprocessing
import os
import pickle
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from feedline._io import index_store
from feedline._io.files import Snapshot
from tests.support.fault_injection import KILLED, UNTOUCHED, full_at, killed_at

SIZES = [0, 1, 256, 3000, 5000, 2_100_000]
BODIES = [np.random.default_rng(size).bytes(size) for size in SIZES]


@pytest.fixture
def cache():
    return Path(os.environ["FEEDLINE_CACHE"], "index")


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("temporary")))
    return folder


@pytest.fixture
def files(save):
    return Snapshot([str(save(b"%d" % part, str(part))) for part in range(len(BODIES))])


def indexed(files, built=None, kind="test", bodies=BODIES):
    def build(part, writer):
        if built is not None:
            built.append(part)
        for start in range(0, len(body := bodies[part]), 700_001):
            assert writer.append(body[start : start + 700_001]) == start
        return writer.finish(np.arange(part), {"part": part})

    return index_store.find_or_build(files, kind, build)


def check(indexes, bodies=BODIES):
    for part, (index, body) in enumerate(zip(indexes, bodies, strict=True)):
        assert (index.numbers.tolist(), index.notes) == (list(range(part)), {"part": part})
        assert bytes(index.read(0, len(body))) == body
        assert bytes(index.read(247, 500)) == body[247:747]
    rng = np.random.default_rng(0)
    which = rng.integers(len(bodies), size=2000)
    lengths = np.array(list(map(len, bodies)))[which]
    offsets = rng.integers(lengths + 1)
    sizes = np.minimum(rng.choice([0, 16, 600], 2000), lengths - offsets)
    buffer, starts = index_store.gather(indexes, which, offsets, sizes)
    for part, offset, size, start in zip(which, offsets, sizes, starts):
        assert bytes(buffer[start : start + size]) == bodies[part][offset : offset + size]


def test_an_index_is_built_once_and_can_be_pickled(files):
    check(indexed(files, built := []))
    check(found := indexed(files, built))
    check(pickle.loads(pickle.dumps(found)))
    assert sorted(built) == list(range(len(BODIES)))
    assert len(pickle.dumps(found)) < 30_000


@pytest.mark.parametrize("damage", ["bit", "moved", "deleted"])
@pytest.mark.parametrize("use", ["read", "gather"])
def test_damage_in_use_is_noticed_and_costs_one_building(files, cache, damage, use):
    indexed(files)
    content = bytearray((entry := max(cache.iterdir(), key=os.path.getsize)).read_bytes())
    content[-276:] = content[-552:-276] if damage == "moved" else content[-276:-9] + b"\1" + content[-8:]
    entry.write_bytes(content)
    indexes = indexed(files)
    if damage == "deleted":
        shutil.rmtree(cache)
    last = [np.array([number]) for number in (5, SIZES[5] - 1, 1)]
    with pytest.raises(index_store.IndexLost):
        indexes[5].read(SIZES[5] - 1, 1) if use == "read" else index_store.gather(indexes, *last)
    check(indexed(files, built := []))
    assert damage == "deleted" or built == [5]


@pytest.mark.parametrize("unusable", ["no kind", "cache", "both"])
def test_with_no_cache_a_temporary_file_or_memory_serves(files, temporary, monkeypatch, unusable):
    if unusable != "no kind":
        monkeypatch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "cache"))
    if unusable == "both":
        monkeypatch.setattr(tempfile, "tempdir", os.path.join(os.devnull, "temporary"))
    check(indexes := indexed(files, kind=None if unusable == "no kind" else "test"))
    assert len(os.listdir(temporary)) == (0 if unusable == "both" else 2)
    del indexes
    gc.collect()
    assert not os.listdir(temporary)


@pytest.mark.parametrize("fault", [killed_at, full_at])
def test_a_kill_or_a_full_disk_leaves_no_litter(save, cache, temporary, fault):
    files, bodies, statuses = Snapshot([str(save(b"a"))]), BODIES[-1:], []
    while UNTOUCHED not in statuses:
        statuses.append(fault(len(statuses), lambda: check(indexed(files, bodies=bodies), bodies)))
        check(indexed(files, bodies=bodies), bodies)
        assert len(os.listdir(cache)) == 1
        shutil.rmtree(cache)
    assert set(statuses[:-1]) == {KILLED if fault is killed_at else 0}


@pytest.mark.parametrize("locks", [True, False])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_share_the_building_of_two_kinds(files, tmp_path, cache, tune, monkeypatch, locks):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "no locks")

    tune(threads=1)
    if not locks:
        monkeypatch.setattr(fcntl, "flock", refuse)
    context = multiprocessing.get_context("fork")
    barrier, met = context.Barrier(3, timeout=60), []

    def note(kind, part, writer):
        with open(tmp_path / "log", "a") as log:
            log.write(f"{kind}{part}\n")
        return writer.finish(np.arange(part), None)

    def outer(part, writer):
        if locks and not met:
            met.append(barrier.wait())  # All three are building at once.
        one = Snapshot(files.paths[part : part + 1])
        index_store.find_or_build(one, "inner", lambda _, inner: note("inner", part, inner))
        return note("outer", part, writer)

    def work():
        assert [len(each.numbers) for each in index_store.find_or_build(files, "outer", outer)] == list(range(6))

    children = [context.Process(target=work) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert sorted((tmp_path / "log").read_text().split()) == [f"{k}{n}" for k in ("inner", "outer") for n in range(6)]
    assert len(os.listdir(cache)) == 12


def test_more_indexes_than_descriptors(save):
    files, bodies = Snapshot([str(save(b"a", str(part))) for part in range(200)]), [BODIES[4]] * 200
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        _held = (indexes := indexed(files, bodies=bodies)).hold_open()
        check(indexes, bodies)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
