"""Indexes beside the data: they serve faithful copies, and nothing else."""

import glob
import os
import shutil
from functools import partial

import pytest

import feedline as fl
from tests.support.fault_injection import cache_damages
from tests.support.sidecar_data import by_position, lines, new_machine, new_process, with_a_line_split, words

WORDS, MANY = words(300), words(30_000)
SCHEMA = {"text": "str"}
READERS = {
    "tfrecord": partial(fl.read_tfrecord, schema=SCHEMA),
    "jsonl": partial(fl.read_jsonl, schema=SCHEMA),
    "csv": fl.read_csv,
    "mindrecord": fl.read_mindrecord,
    "parquet": fl.read_parquet,
}


def sidecar_of(path):
    return path.parent / ".feedline-index" / f"{path.name}.index"


@pytest.fixture
def indexed(save):
    fl.build_index(path := save(lines(MANY), "a.txt"))
    return path


@pytest.mark.parametrize("name", [*READERS, "tfrecord.gz", "jsonl.gz", "csv.gz", "tfrecord.zst"])
def test_a_copy_on_another_machine_builds_nothing(name, save, tmp_path, monkeypatch):
    format, source = name.partition(".")[0], save(lines(WORDS), "words.txt")
    fl.convert(source, tmp_path / "a" / f"train.{name}", shards=2)
    assert [each["rows"] for each in fl.build_index(tmp_path / "a")] == [150, 150]
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    built, before = new_machine(monkeypatch), sorted((tmp_path / "b").rglob("*"))
    for files in tmp_path / "a", tmp_path / "b", tmp_path / "b" / "**":
        assert by_position(READERS[format](files)) == WORDS
        assert sorted(row["text"] for row in READERS[format](files).shuffle(seed=0)) == sorted(WORDS)
    assert not built
    assert sorted((tmp_path / "b").rglob("*")) == before


def test_other_readers_see_no_new_data(tmp_path):
    import pyarrow.dataset

    files = fl.range(9).write_parquet(tmp_path / "train.parquet", shards=2)
    fl.build_index(tmp_path)
    assert sorted(glob.glob(f"{tmp_path}/*")) == sorted(pyarrow.dataset.dataset(tmp_path).files) == files


def test_a_file_rewritten_with_the_same_size_and_time_is_indexed_afresh(indexed, monkeypatch):
    status = indexed.stat()
    indexed.write_bytes(lines(changed := with_a_line_split(MANY)))
    os.utime(indexed, ns=(status.st_atime_ns, status.st_mtime_ns))
    new_machine(monkeypatch)
    assert indexed.stat().st_size == status.st_size
    assert len(fl.read_text(indexed)) == len(changed)
    assert by_position(fl.read_text(indexed)) == changed


def test_a_damaged_sidecar_only_costs_time(indexed, save, monkeypatch):
    fl.build_index(other := save(lines(MANY[::-1]), "b.txt"))
    for damage in cache_damages(sidecar_of(indexed), sidecar_of(other)):
        built = new_machine(monkeypatch)
        assert by_position(fl.read_text(indexed)) == MANY, damage
        new_process()
        assert by_position(fl.read_text(indexed)) == MANY, damage
        assert len(built) == 1, damage


def test_a_sidecar_that_is_deleted_or_made_again_while_in_use(indexed, monkeypatch):
    for change in partial(fl.build_index, indexed), sidecar_of(indexed).unlink:
        new_machine(monkeypatch)
        assert (dataset := fl.read_text(indexed))[5]["text"] == MANY[5]
        change()
        assert by_position(dataset) == MANY == by_position(fl.read_text(indexed))


def test_a_sidecar_serves_where_there_is_no_cache(indexed, monkeypatch):
    built = new_machine(monkeypatch)
    monkeypatch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "cache"))
    assert by_position(fl.read_text(indexed)) == MANY
    assert not built


def test_a_later_format_is_named_and_passed_over(indexed, monkeypatch):
    content = sidecar_of(indexed).read_bytes()
    assert content[:12] == b"FLINDEX\n\1\0\0\0"
    sidecar_of(indexed).write_bytes(content[:8] + b"\2" + content[9:])
    new_machine(monkeypatch)
    with pytest.warns(fl.FeedlineWarning, match="format 2.*Upgrade"):
        assert len(fl.read_text(indexed)) == len(MANY)


def test_overwriting_removes_the_sidecars(tmp_path):
    fl.build_index(fl.range(9).write_parquet(tmp_path / "a.parquet", shards=3))
    fl.build_index(fl.range(9).write_parquet(tmp_path / "b.parquet"))
    fl.range(9).write_parquet(tmp_path / "a.parquet", shards=2, overwrite=True)
    assert sorted(os.listdir(tmp_path / ".feedline-index")) == ["README", "b.parquet.index"]


def test_indexes_for_other_arguments_are_added_until_overwrite(save, monkeypatch):
    path, blanks = save(b"a\n\nb\n", "a" * 251 + ".txt"), partial(fl.read_text, keep_blank=True)
    fl.build_index(path)
    assert fl.build_index(path, reader=blanks)[0]["rows"] == 3
    built = new_machine(monkeypatch)
    assert (len(fl.read_text(path)), len(blanks(path)), built) == (2, 3, [])
    fl.build_index(path, overwrite=True)
    built = new_machine(monkeypatch)
    assert (len(fl.read_text(path)), len(blanks(path)), built) == (2, 3, [str(path)])


def test_damage_is_indexed_only_for_a_reader_that_skips_it(tmp_path):
    (path,) = fl.range(9).write_tfrecord(tmp_path / "a")
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(fl.CorruptRecordError, match="record 8"):
        fl.build_index(path, dali=False)
    assert fl.build_index(path, reader=partial(fl.read_tfrecord, on_corrupt="skip"))[0]["rows"] == 8
