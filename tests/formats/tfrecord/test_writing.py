import gc
import gzip
import os
import random
import zlib

import numpy as np
import pytest

import feedline as fl
from feedline._settings import settings
from tests.support.tfrecord_frames import framed, saved

INFLATE = {None: bytes, "GZIP": gzip.decompress, "zlib": zlib.decompress}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def ids(files):
    return [int(row["id"]) for row in fl.read_tfrecord(files, {"id": "int64"})]


@pytest.mark.parametrize("compression", INFLATE)
def test_the_writer_frames_payloads(tmp_path, compression):
    payloads = [random.Random(size).randbytes(size) for size in (2_500_000, *range(600), 100_000)]
    with fl.TFRecordWriter(tmp_path / "new" / "a", compression=compression) as writer:
        for payload in payloads:
            writer.write(payload)
        assert not (tmp_path / "new" / "a").exists()
    assert INFLATE[compression]((tmp_path / "new" / "a").read_bytes()) == framed(payloads)
    assert os.listdir(tmp_path / "new") == ["a"]


@pytest.mark.parametrize("compression", INFLATE)
def test_the_same_rows_give_the_same_bytes(tmp_path, monkeypatch, compression):
    dataset = fl.from_arrays({"x": np.random.default_rng(0).integers(0, 300, (1000, 1000))})
    with fl.TFRecordWriter(tmp_path / "rows", compression=compression) as writer:
        for row in dataset:
            writer.write(row)
    for rows in 7, 900:
        monkeypatch.setattr(settings, "block_rows", rows)
        dataset.write_tfrecord(tmp_path / str(rows), compression=compression)
    assert len(set(contents(tmp_path).values())) == 1


def test_a_bad_row_leaves_the_writer_usable(tmp_path):
    with fl.TFRecordWriter(tmp_path / "a") as writer:
        writer.write({"id": 0})
        for row in {"id": None}, {"id": 2**64}, "text":
            with pytest.raises(fl.SchemaError):
                writer.write(row)
        writer.write({"id": 1})
    assert ids(tmp_path / "a") == [0, 1]
    with pytest.raises(ValueError, match="closed"):
        writer.write({"id": 2})


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_an_exception_leaves_the_old_data(tmp_path, failure):
    with pytest.raises(failure), fl.TFRecordWriter(saved(tmp_path / "a", b"old"), overwrite=True) as writer:
        writer.write(bytes(3_000_000))
        raise failure
    assert contents(tmp_path) == {"a": b"old"}


def test_a_dropped_writer_warns_and_leaves_nothing(tmp_path):
    with pytest.warns(UserWarning, match="never closed"):
        fl.TFRecordWriter(tmp_path / "a").write(b"lost")
        gc.collect()
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("existing", ["a", "a-00001-of-00003"])
def test_existing_data_needs_overwrite(tmp_path, existing):
    saved(tmp_path / existing, b"old")
    with pytest.raises(fl.FeedlineError, match="overwrite=True") as caught:
        fl.TFRecordWriter(tmp_path / "a")
    assert isinstance(caught.value, FileExistsError)
    assert contents(tmp_path) == {existing: b"old"}


def test_overwriting_removes_shards_of_another_count(tmp_path):
    saved(tmp_path / "a-notes", b"")
    fl.range(9).write_tfrecord(tmp_path / "a", shards=3)
    paths = fl.range(5).write_tfrecord(tmp_path / "a", shards=2, overwrite=True)
    assert sorted(contents(tmp_path)) == ["a-00000-of-00002", "a-00001-of-00002", "a-notes"]
    assert ids(paths) == list(range(5))


def test_shards_with_no_rows_are_valid(tmp_path):
    paths = fl.range(2).write_tfrecord(tmp_path / "a", shards=5, compression="gzip")
    assert sum(bool(gzip.decompress(content)) for content in contents(tmp_path).values()) == 2
    assert (len(paths), ids(paths)) == (5, [0, 1])


@pytest.mark.parametrize("failing", range(6))
def test_a_failed_rename_is_rolled_back(tmp_path, monkeypatch, failing):
    fl.range(9).write_tfrecord(tmp_path / "a", shards=3)
    before, replace, calls = contents(tmp_path), os.replace, iter(range(99))

    def flaky(source, destination):
        if next(calls) == failing:
            raise OSError("no space left")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(OSError, match="no space"):
        fl.range(30).write_tfrecord(tmp_path / "a", shards=3, overwrite=True)
    assert contents(tmp_path) == before


def test_the_umask_is_honoured(tmp_path):
    earlier = os.umask(0o027)
    try:
        fl.TFRecordWriter(tmp_path / "a").close()
    finally:
        os.umask(earlier)
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o640


def test_a_gz_name_without_compression_warns(tmp_path):
    with pytest.warns(fl.FeedlineWarning, match='not be compressed.*compression="gzip"'):
        fl.from_arrays({"x": [1]}).write_tfrecord(tmp_path / "rows.tfrecord.gz")
