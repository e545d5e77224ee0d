"""After a kill or a full disk at any step of a write, a reader finds one whole version, nothing, or a clear error."""

import contextlib
import errno
import itertools
import os
import resource
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import typer

import feedline as fl
from feedline._cli import app
from feedline._formats.cache_file.file import CacheFileTable
from feedline.compat import tensorflow as tf
from feedline.compat.mindspore.mindrecord import FileWriter
from tests.support.fault_injection import (
    FAILED,
    FINISHED,
    KILLED,
    UNTOUCHED,
    full_at,
    in_child,
    interrupted_at,
    killed_at,
)

OLD, NEW = list(range(6)), list(range(10, 17))
SMALL = {"header_size": 1 << 14, "page_size": 1 << 15}
REFUSED = "refused"
COMMAND = typer.main.get_command(app)


def rows(numbers):
    return fl.from_arrays({"id": np.array(numbers)})


def ids(dataset):
    return [np.asarray(row["id"]).item() for row in dataset]


def fill(writer, numbers):
    with writer:
        for number in numbers:
            writer.write({"id": number})


def commit(writer, numbers, parallel=False):
    writer.write_raw_data([{"id": number} for number in numbers], parallel)
    writer.commit()


def file_writer(numbers, shards=2, parallel=False):
    writer = opened_file_writer(shards)
    commit(writer, numbers, parallel)


def opened_file_writer(shards):
    writer = FileWriter("out/a", shards, overwrite=True)
    writer.set_header_size(SMALL["header_size"])
    writer.set_page_size(SMALL["page_size"])
    writer.add_schema({"id": {"type": "int64"}})
    return writer


def tensorflow_writer(numbers):
    with tf.io.TFRecordWriter("out/a") as writer:
        for number in numbers:
            writer.write(bytes([number]))


def command(line):
    return lambda: COMMAND.main(line.split(), standalone_mode=False)


def cached(numbers):
    return rows(numbers).cache("out/a")


def cached_ids():
    table = CacheFileTable("out/a")
    return table.read(np.arange(table.length))[0].columns["id"].tolist()


def indexed():
    """Each index stands alone, so what counts is that none is partial."""
    lines = {path.name: len(path.read_bytes().splitlines()) for path in Path("out").glob("*.idx")}
    assert lines.items() <= {"a-00000-of-00002.idx": 4, "a-00001-of-00002.idx": 3}.items()
    return sum(lines.values()) if len(lines) == 2 else None


class Case(NamedTuple):
    write: Callable
    read: Callable
    prepare: Callable | None = None
    new: object = NEW


def tfrecords():
    return ids(fl.read_tfrecord("out/a*"))


def mindrecords():
    return ids(fl.read_mindrecord("out"))


def old_mindrecords(shards):
    return lambda: rows(OLD).write_mindrecord("out/a", shards=shards, **SMALL)


CASES = {
    "tfrecord": Case(lambda: rows(NEW).write_tfrecord("out/a"), tfrecords),
    "tfrecord shards of unknown length": Case(
        lambda: rows(NEW).filter(bool).write_tfrecord("out/a", shards=3), tfrecords
    ),
    "gzip shards over shards": Case(
        lambda: rows(NEW).write_tfrecord("out/a", shards=2, compression="gzip", overwrite=True),
        tfrecords,
        lambda: rows(OLD).write_tfrecord("out/a", shards=2),
    ),
    "TFRecordWriter over a file": Case(
        lambda: fill(fl.TFRecordWriter("out/a", overwrite=True), NEW),
        tfrecords,
        lambda: rows(OLD).write_tfrecord("out/a"),
    ),
    "TensorFlow's TFRecordWriter over a file": Case(
        lambda: tensorflow_writer(NEW),
        lambda: [row["record"][0] for row in fl.read_tfrecord("out/a", payload="raw")],
        lambda: tensorflow_writer(OLD),
    ),
    "mindrecord over shards": Case(
        lambda: rows(NEW).write_mindrecord("out/a", index="id", overwrite=True, **SMALL),
        mindrecords,
        old_mindrecords(2),
    ),
    "MindRecordWriter shards": Case(lambda: fill(fl.MindRecordWriter("out/a", shards=2, **SMALL), NEW), mindrecords),
    "append": Case(
        lambda: fill(fl.MindRecordWriter("out/a", append=True), NEW), mindrecords, old_mindrecords(2), OLD + NEW
    ),
    "FileWriter": Case(lambda: file_writer(NEW), lambda: sorted(mindrecords())),
    "FileWriter in parallel over more files": Case(
        lambda: file_writer(NEW, 2, parallel=True), mindrecords, lambda: file_writer(OLD, 3, parallel=True)
    ),
    "FileWriter appending to each shard": Case(
        lambda: commit(FileWriter.open_for_append("out/a0"), NEW),
        lambda: sorted(mindrecords()),
        old_mindrecords(2),
        OLD + NEW,
    ),
    "parquet shards over a file": Case(
        lambda: rows(NEW).write_parquet("out/a.parquet", shards=2, overwrite=True),
        lambda: ids(fl.read_parquet("out")),
        lambda: rows(OLD).write_parquet("out/a.parquet"),
    ),
    "convert": Case(command("convert in out/a.jsonl --shards 2"), lambda: ids(fl.read_jsonl("out/*.jsonl"))),
    "convert to CSV": Case(command("convert in out/a.csv --shards 2"), lambda: ids(fl.read_csv("out/*.csv"))),
    "repair": Case(command("repair in out"), tfrecords),
    "index": Case(command("index in -o out"), indexed, new=7),
    "vocabulary": Case(
        lambda: fl.text.Vocabulary(["n", "e", "w"]).save("out/a", overwrite=True),
        lambda: list(fl.text.Vocabulary.load("out/a").tokens),
        lambda: fl.text.Vocabulary(["o", "l", "d"]).save("out/a"),
        list("new"),
    ),
    "cache": Case(lambda: list(cached(NEW)), cached_ids, lambda: list(cached(OLD))),
    "Dataset.save": Case(
        lambda: tf.data.Dataset.range(10, 17).save("out"), lambda: list(map(int, tf.data.Dataset.load("out")))
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEEDLINE_THREADS", "1")
    rows(NEW).write_tfrecord("in/a", shards=2)
    os.mkdir("out")


def outcome(case):
    try:
        return case.read()
    except (FileNotFoundError, tf.errors.NotFoundError):
        return None
    except fl.FeedlineError as error:
        assert "write it again" in str(error)
        return REFUSED


def contents():
    return {str(path): path.is_file() and path.read_bytes() for path in Path("out").rglob("*")}


def restore(files):
    shutil.rmtree("out")
    os.mkdir("out")
    for name, content in sorted(files.items()):
        os.mkdir(name) if content is False else Path(name).write_bytes(content)


def rehearse(case):
    """What a reader finds before the write, and the files before and after it."""
    if case.prepare:
        case.prepare()
    old, before = outcome(case), contents()
    case.write()
    assert outcome(case) == case.new
    return old, before, contents()


def write_again(case, after):
    if outcome(case) == case.new and not list(Path("out").glob(".*/*.json")):
        # The kill came too late to matter. Any write into the folder clears what it left.
        rows(NEW).write_tfrecord("out/other")
        os.unlink("out/other")
    else:
        case.write()
    assert outcome(case) == case.new
    assert contents().keys() == after.keys()


@each_case
def test_a_kill_at_any_step(case):
    old, before, after = rehearse(case)
    for step in itertools.count():
        restore(before)
        if (status := killed_at(step, case.write)) == UNTOUCHED:
            break
        assert status == KILLED
        left = contents()
        assert outcome(case) in (old, case.new, REFUSED), step
        assert contents() == left
        write_again(case, after)
    assert step > 2


@each_case
def test_a_full_disk_at_any_step(case):
    old, before, after = rehearse(case)
    for step in itertools.count():
        restore(before)
        if (status := full_at(step, raising_os_errors(case.write))) == UNTOUCHED:
            break
        if status == FAILED and outcome(case) == old:
            assert contents() == before, step
        else:
            # A single file has replaced the old one by the time that its folder is synced.
            assert status == FINISHED or (status == FAILED and len(after) == 1), step
            assert (outcome(case), contents().keys()) == (case.new, after.keys()), step
    assert step > 2


@each_case
def test_ctrl_c_at_any_step(case):
    old, before, after = rehearse(case)

    def check():
        assert (outcome(case), contents().keys()) in [(old, before.keys()), (case.new, after.keys())], step

    def write():
        if case.write() == 130:  # The command's exit status.
            raise KeyboardInterrupt

    for step in itertools.count():
        restore(before)
        if (status := interrupted_at(step, write, check)) == UNTOUCHED:
            break
        assert status == FAILED, step
    assert step > 2


def raising_os_errors(work):
    def run():
        try:
            work()
        except (tf.errors.OpError, RuntimeError) as error:  # As the frameworks' programs expect.
            assert any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EFBIG))
            raise OSError from error

    return run


@each_case
def test_a_real_limit_on_file_size(case):
    """This one reaches SQLite too, and makes writes come up short before they fail."""
    _, before, after = rehearse(case)
    largest = max(map(len, after.values()))

    def limited(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        raising_os_errors(case.write)()

    for size in 0, largest // 4, largest - 1:
        restore(before)
        assert in_child(lambda size=size: limited(size)) == FAILED
        assert contents() == before


def test_a_disk_that_is_really_full():
    program = """
import os, numpy as np, pytest, feedline as fl
noise = fl.from_arrays({"id": np.random.default_rng(0).random((2000, 500), np.float32)})
for format in "tfrecord", "mindrecord", "parquet":
    write, read = f"write_{format}", getattr(fl, f"read_{format}")
    old = getattr(fl.range(5), write)(f"out/{format}/a", shards=2)
    names = sorted(os.listdir(f"out/{format}"))
    with pytest.raises(OSError, match=f"No space left on device: .*out/{format}/a"):
        getattr(noise, write)(f"out/{format}/a", shards=3, overwrite=True)
    assert (len(list(read(old))), sorted(os.listdir(f"out/{format}"))) == (5, names)
"""
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none out && "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("no small file system can be mounted here")
    subprocess.run([*mounted, sys.executable, "-c", program], check=True)


def kill_among_the_renames(case, files):
    """Leaves some new shards without the others."""
    for step in itertools.count():
        restore(files)
        assert killed_at(step, case.write) == KILLED
        if outcome(case) == REFUSED and list(Path("out").glob("a*")) and len(list(Path("out").rglob("*.old"))) == 2:
            return


def test_every_way_to_name_unfinished_shards_is_refused_and_other_data_is_not():
    case = CASES["gzip shards over shards"]
    rows(OLD).write_tfrecord("out/b")
    kill_among_the_renames(case, rehearse(case)[1])
    first = "out/a-00000-of-00002"
    for files in "out", "out/*", "o*/a-*", "**/a*", first, [first], "out/a-00001-of-00002":
        with pytest.raises(fl.FeedlineError, match=r"out/a may lack some of its files.*write it again") as caught:
            fl.read_tfrecord(files)
    rows(NEW).write_tfrecord("out/b", shards=2, overwrite=True)
    assert ids(fl.read_tfrecord("out/b*")) == NEW
    journal = Path(str(caught.value).rpartition("delete ")[2])
    assert len(list(Path("out").rglob("*.old"))) == 2
    journal.unlink()
    assert ids(fl.read_tfrecord(first)) == NEW[:4]


def test_the_next_write_puts_the_old_shards_back_even_if_it_is_killed_too():
    case = CASES["gzip shards over shards"]
    kill_among_the_renames(case, before := rehearse(case)[1])
    unfinished = contents()

    def refused_write():
        with pytest.raises(FileExistsError):
            rows(NEW).write_tfrecord("out/a", shards=5)

    for step in itertools.count():
        restore(unfinished)
        status = killed_at(step, refused_write)
        assert outcome(case) in (OLD, REFUSED)
        refused_write()
        assert contents() == before
        if status == UNTOUCHED:
            break


def test_the_work_of_a_live_writer_or_another_machine_is_left_alone():
    foreign = Path(f"out/.feedline-{'0' * 12}-999999999-{'0' * 12}-0.tmp")
    foreign.touch()
    with fl.TFRecordWriter("out/a") as writer:
        writer.write({"id": 1})
        assert in_child(lambda: fill(fl.TFRecordWriter("out/b"), NEW)) == FINISHED
    assert tfrecords() == [1]
    assert foreign.exists()


def test_writers_that_share_a_folder():
    def write(name):
        for first in range(15):
            rows([first, first + 1]).write_tfrecord(f"out/{name}", shards=2, overwrite=True)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, ["a1", "a10", "a100"]))
    assert tfrecords() == [14, 15] * 3
    assert len(contents()) == 6


def test_a_writer_that_is_flushed_reports_a_full_disk():
    def write():
        with tf.io.TFRecordWriter("out/a") as writer:
            for record in b"one", b"two":
                writer.write(record)
                writer.flush()

    for step in itertools.count():
        restore({"out/a": b"old"})
        if (status := full_at(step, raising_os_errors(write))) == UNTOUCHED:
            break
        if status == FAILED:
            assert contents() == {"out/a": b"old"}
        else:
            assert [row["record"] for row in fl.read_tfrecord("out/a", payload="raw")] == [b"one", b"two"]
    assert step > 2


@pytest.mark.parametrize("target", ["file/a", "file/deeper/a"])
def test_a_target_under_a_file(target):
    Path("file").touch()
    data = rows(NEW)
    for write in data.write_tfrecord, data.write_mindrecord, data.write_parquet, fl.text.Vocabulary("a").save:
        with pytest.raises(fl.FeedlineError, match=rf"{target} cannot be written, as \S+/file is not a folder"):
            write(target)


def before_the_first(monkeypatch, name, action):
    """Run `action` just before the next call of a function of `os`."""
    function = getattr(os, name)

    def interrupted(*arguments):
        monkeypatch.setattr(os, name, function)
        action()
        return function(*arguments)

    monkeypatch.setattr(os, name, interrupted)


def test_of_two_appends_the_later_fails_however_close_they_are(monkeypatch):
    old_mindrecords(1)()
    before_the_first(monkeypatch, "fsync", lambda: fill(fl.MindRecordWriter("out/a", append=True), NEW))
    with pytest.raises(fl.FeedlineError, match="changed"):
        fill(fl.MindRecordWriter("out/a", append=True), [99])
    assert mindrecords() == OLD + NEW


@pytest.mark.parametrize("overwrite", [False, True])
def test_ranks_that_all_write_one_dataset_leave_the_rows_of_one(overwrite):
    barrier = threading.Barrier(3, timeout=60)

    def write(rank):
        with contextlib.suppress(FileExistsError):
            in_step = rows([rank] * 8).map(lambda row: (barrier.wait(), row)[1])
            return in_step.write_tfrecord("out/a", shards=4 + rank % 2, overwrite=overwrite)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(10):
            restore({})
            assert len(list(filter(None, pool.map(write, range(3))))) == (3 if overwrite else 1)
            assert tfrecords() in [[rank] * 8 for rank in range(3)]


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(("early", "late"), [(3, 2), (2, 1), (1, 2), (11, 2), (2, 11)])
def test_of_two_mindrecord_writers_the_later_replaces_every_file(early, late, parallel):
    writer = opened_file_writer(late)
    writer.write_raw_data([{"id": number} for number in NEW], parallel)
    file_writer(OLD, early, parallel)
    writer.commit()
    assert (sorted(mindrecords()), len(contents())) == (NEW, 2 * late)


def test_the_later_mindrecord_writer_needs_overwrite_though_no_name_is_shared():
    writer = fl.MindRecordWriter("out/a", **SMALL)
    old_mindrecords(2)()
    with pytest.raises(FileExistsError, match="a0 already exists"):
        fill(writer, NEW)
    assert (mindrecords(), len(contents())) == (OLD, 4)


def test_a_file_that_was_since_written_alone_is_not_one_of_a_parallel_write():
    file_writer(OLD, 3, parallel=True)
    rows([99]).write_mindrecord("out/a2", overwrite=True, **SMALL)
    file_writer(NEW, 2, parallel=True)
    assert mindrecords() == [*NEW, 99]


@pytest.mark.parametrize("files", ["out", "out/a*"])
def test_a_listing_made_among_the_renames_is_not_used(files, monkeypatch):
    first, _ = rows(NEW).write_tfrecord("out/a", shards=2)
    os.rename(first, "late")
    function = os.scandir

    def then_the_write_ends(folder):
        monkeypatch.setattr(os, "scandir", function)
        found = list(function(folder))
        os.rename("late", first)
        return contextlib.nullcontext(found)

    monkeypatch.setattr(os, "scandir", then_the_write_ends)
    assert ids(fl.read_tfrecord(files)) == NEW


def test_a_glob_is_refused_where_every_old_shard_has_moved_to_a_backup():
    case = CASES["gzip shards over shards"]
    kill_among_the_renames(case, rehearse(case)[1])
    os.unlink("out/a-00000-of-00002")
    for files in "*/a-*", "**/a-*", "**":
        with pytest.raises(fl.FeedlineError, match="may lack some of its files"):
            fl.read_tfrecord(files)


@pytest.mark.parametrize("name", ["a-00000-of-00002", "a-00001-of-00002"])
def test_a_file_put_there_after_the_kill_is_not_deleted(name):
    case = CASES["gzip shards over shards"]
    kill_among_the_renames(case, rehearse(case)[1])
    Path("out", name).write_bytes(b"made by another program")
    left = {name: content for name, content in contents().items() if not name.endswith(".turn")}
    with pytest.raises(fl.FeedlineError, match=f"{name} has changed since"):
        rows(NEW).write_tfrecord("out/a", shards=2)
    assert contents() == left


def test_a_journal_that_cannot_be_read_for_a_moment_keeps_the_old_shards():
    case = CASES["gzip shards over shards"]
    kill_among_the_renames(case, before := rehearse(case)[1])
    unfinished, read = contents(), os.open

    def failing(path, *arguments):
        if str(path).endswith(".json") and next(reads) == step:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read(path, *arguments)

    for step in range(2):  # noqa: B007
        restore(unfinished)
        reads = itertools.count()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError):
            patch.setattr(os, "open", failing)
            rows(NEW).write_tfrecord("out/a")
        with pytest.raises(FileExistsError):
            rows(NEW).write_tfrecord("out/a")
        assert contents() == before


def test_writing_needs_no_cache_folder(monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "cache"))
    rows(NEW).write_tfrecord("out/a", shards=2)
    assert tfrecords() == NEW
