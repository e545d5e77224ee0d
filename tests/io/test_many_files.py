"""Shuffled passes keep files open within bounds, and many files are indexed at once."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import feedline as fl
from feedline import ext
from tests.support.tfrecord_frames import framed

needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")


def shards(folder, count, rows=20):
    paths = [folder / f"{number:04}.tfrecord" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(framed([b"%d" % row for row in range(number * rows, (number + 1) * rows)]))
    return paths


def open_in(folder):
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return [link for link in links if link.startswith(f"{folder}/")]


@needs_proc
@pytest.mark.parametrize("threads", [1, 64])
def test_no_file_stays_open_after_a_pass_however_it_ends(threads, tmp_path, tune):
    tune(threads=threads, block_rows=10)
    ds = fl.read_tfrecord(shards(tmp_path, 30), payload="raw").shuffle(seed=0)
    rows = iter(ds)
    found = [next(rows) for _ in range(300)]
    assert 0 < len(open_in(tmp_path)) <= 30 + threads
    assert sorted(int(row["record"]) for row in [*found, *rows]) == list(range(600))
    assert not open_in(tmp_path)
    ds[5], next(iter(ds))
    assert not open_in(tmp_path)
    with pytest.raises(ZeroDivisionError) as kept:
        list(ds.map(lambda row: 1 / 0))
    assert kept.traceback and not open_in(tmp_path)


@pytest.mark.parametrize("limit", [128, 8192])
def test_more_shards_than_may_be_open_leave_the_process_its_low_descriptors(limit, tmp_path):
    program = """if True:
        import os, resource, sys, feedline as fl
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit := min(int(sys.argv[2]), most % 2**62), most))
        rows = iter(fl.read_tfrecord(sys.argv[1], payload="raw").shuffle(seed=0).repeat(2).batch(100))
        found = [next(rows) for _ in range(22)]
        assert max(os.open(os.devnull, os.O_RDONLY) for _ in range(min(limit, 1024) // 4)) < 1024
        assert sorted(int(each) for batch in [*found, *rows] for each in batch["record"]) == sorted([*range(2200)] * 2)
    """
    shards(tmp_path, 1100, rows=2)
    command = [sys.executable, "-c", program, tmp_path / "*.tfrecord", str(limit)]
    subprocess.run(command, check=True, env=os.environ | {"FEEDLINE_THREADS": "64"})


@pytest.mark.parametrize("change", ["link", "folder"])
def test_an_open_file_whose_name_leads_elsewhere_is_noticed(change, tmp_path, tune):
    tune(threads=1, block_rows=10)
    for name in "old", "new":
        (tmp_path / name).mkdir()
        shards(tmp_path / name, 2)
    (link := tmp_path / "link").symlink_to("old")
    rows = iter(fl.read_tfrecord(link / "*.tfrecord", payload="raw").shuffle(seed=0))
    next(rows)
    if change == "link":
        link.unlink()
        link.symlink_to("new")
    else:
        (tmp_path / "old").rename(tmp_path / "moved")
    with pytest.raises(fl.FeedlineError, match="changed while" if change == "link" else "deleted or moved"):
        list(rows)


class Indexed(ext.RecordSource):
    def __init__(self, paths, before):
        super().__init__(ext.find_files(paths))
        self.before = before

    def index_file(self, part, index):
        self.before(part)
        index.add(part, 1)

    def open_table(self):
        def decode(records):
            return ext.blocks_from_columns({"offset": np.array(records.offsets)}, records.row_ids)

        return ext.RecordTable(self.record_index(), decode)


def read_for_ever(path):
    with ext.open_file(str(path)) as file:
        while True:
            file.raw.seek(0)
            file.raw.read(1)


def test_slow_files_are_indexed_at_once_and_keep_their_order(tmp_path, tune, our_threads):
    tune(threads=12)
    all_there = threading.Barrier(12, timeout=60)
    ds = ext.read(Indexed(shards(tmp_path, 24), lambda part: all_there.wait()))
    assert [row["offset"] for row in ds] == list(range(24)) and not our_threads()


def test_the_first_bad_file_is_named_though_a_later_one_fails_sooner(tmp_path, tune, our_threads):
    tune(threads=4)
    paths, failed = shards(tmp_path, 6), threading.Event()

    def before(part):
        if part == 2:
            read_for_ever(paths[part])
        if part == 3:
            failed.set()
        if part in (1, 3):
            assert failed.wait(60)
            raise ValueError(f"file {part}")

    with pytest.raises(ValueError, match="file 1"):
        len(ext.read(Indexed(paths, before)))
    assert not our_threads()


def test_ctrl_c_ends_the_indexing_of_every_file(tmp_path, tune, our_threads):
    tune(threads=3)
    paths = shards(tmp_path, 6)

    def before(part):
        if part == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        read_for_ever(paths[part])

    with pytest.raises(KeyboardInterrupt):
        len(ext.read(Indexed(paths, before)))
    for thread in our_threads():
        thread.join(60)
    assert not our_threads()
