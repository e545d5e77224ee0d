"""`fl.verify`, `fl.repair` and `fl.build_index`."""

import contextlib
import gzip
import os
import pickle
import re
import sqlite3

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from tests.support.tfrecord_frames import flipped, framed, saved
from tests.support.tool_data import (
    CONTENT,
    PAYLOADS,
    STARTS,
)

pytestmark = pytest.mark.filterwarnings("error::feedline.FeedlineWarning")
SCHEMA = {"data": "bytes", "id": "int64", "ids": "int32[?]", "score": "float32", "word": "str"}


def refusal(function, *arguments, **options):
    with pytest.raises(fl.FeedlineError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def rows_lost(result):
    return sum(fault.rows for fault in result.lost)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def mindrecord(folder, shards=1):
    folder.mkdir()
    with fl.MindRecordWriter(folder / "x.mr", SCHEMA, shards=shards, header_size=1 << 14, page_size=1 << 15) as writer:
        for n in range(90):
            score = n / 7
            writer.write({"data": b"<%03d>" % n * 200, "id": n, "ids": [n] * 3, "score": score, "word": f"w{n:03}"})
    return folder / ("x.mr" if shards == 1 else "x.mr0")


def ids(path):
    rows = list(fl.read_mindrecord(path))
    assert all(row["data"] == b"<%03d>" % row["id"] * 200 for row in rows)
    return [int(row["id"]) for row in rows]


def overwrite(path, near, shift, data):
    content = bytearray(path.read_bytes())
    at = content.index(near) + shift
    content[at : at + len(data)] = data
    path.write_bytes(content)


def test_sound_files_pass(tmp_path):
    saved(tmp_path / "a", CONTENT), saved(tmp_path / "b", gzip.compress(CONTENT)), saved(tmp_path / "c", b"")
    found = fl.verify(tmp_path)
    assert (found.ok, found.rows, found.faults, len(found.files)) == (True, 80, [], 3)
    assert found and not found.repairable


def test_any_flipped_bit_is_found_and_costs_only_its_record(tmp_path):
    for bit in np.random.default_rng(0).integers(0, 8 * len(CONTENT), 40).tolist():
        record = int(np.searchsorted(STARTS, bit // 8, "right")) - 1
        path = saved(tmp_path / "a.tfrecord", flipped(CONTENT, bit))
        (fault,) = fl.verify(path).faults
        assert (fault.record, fault.offset) == (record, STARTS[record])
        assert fault.bytes == STARTS[record + 1] - STARTS[record]
        assert fl.repair(path, tmp_path / "b", overwrite=True).lost == [fault]
        assert (tmp_path / "b").read_bytes() == framed(PAYLOADS[:record] + PAYLOADS[record + 1 :])


def test_each_fault_is_listed_and_a_folder_is_repaired(tmp_path):
    twice = flipped(flipped(CONTENT, 8 * (STARTS[3] + 14)), 8 * (STARTS[9] + 14))
    saved(tmp_path / "in" / "a", gzip.compress(twice)), saved(tmp_path / "in" / "b\x1b[2J", CONTENT[:-5])
    before = contents(tmp_path / "in")
    found = fl.verify(tmp_path / "in")
    assert (bool(found), found.repairable, found.rows) == (False, True, 77)
    assert "b\\x1b[2J: record 39" in str(found.faults[2]) and "on_corrupt" not in str(found.faults[2])
    assert [fault.rows for fault in fl.repair(tmp_path / "in", tmp_path / "out").lost] == [1, 1, None]
    assert gzip.decompress((tmp_path / "out" / "a").read_bytes()) == framed(
        PAYLOADS[:3] + PAYLOADS[4:9] + PAYLOADS[10:]
    )
    assert (tmp_path / "out" / "b\x1b[2J").read_bytes() == framed(PAYLOADS[:39])
    assert contents(tmp_path / "in") == before


def test_a_failed_download_is_not_sound_text(tmp_path):
    path = saved(tmp_path / "train.tfrecord-00000-of-00002", b"<html>\nNot found\n</html>\n")
    assert "web page" in fl.verify(path).faults[0].problem
    assert "nothing was written" in refusal(fl.repair, path, tmp_path / "out")
    assert os.listdir(tmp_path) == [path.name]


def test_other_formats_are_read_to_the_end(tmp_path):
    path = saved(tmp_path / "a.jsonl", b'{"a": 1}\n{"a": \n{"a": 3}\n{"a" 4}\n')
    found = fl.verify(path)
    assert (found.format, found.rows, len(found.faults)) == ("JSON Lines", 2, 2)
    assert all(str(fault).count(str(path)) == 1 for fault in found.faults) and not found.repairable
    assert fl.verify(saved(tmp_path / "a.csv", b"a,b\n1,2\n")).rows == 1
    assert "looks like CSV" in refusal(fl.repair, tmp_path / "a.csv", tmp_path / "b.csv")
    fl.range(100).write_parquet(table := tmp_path / "a.parquet")
    assert fl.verify(table).rows == 100
    assert fl.verify(saved(table, table.read_bytes()[:-20])).rows == 0


def test_images_are_decoded(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "cats" / "1.png")
    saved(tmp_path / "cats" / "2.png", (tmp_path / "cats" / "1.png").read_bytes()[:45])
    found = fl.verify(tmp_path)
    assert found.rows == 1 and str(found.faults[0]).startswith(f"{tmp_path}: cats/2.png: ")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE INDEXES SET word_0 = 'other' WHERE ROW_ID = 50", "row 50 has word = 'other' in the index, but 'w050'"),
        ("UPDATE INDEXES SET score_0 = 9 WHERE ROW_ID = 7", "row 7 has score = 9.0"),
        ("UPDATE INDEXES SET PAGE_OFFSET_BLOB = 1 WHERE ROW_ID = 89", "row 89 has PAGE_OFFSET_BLOB = 1"),
        ("UPDATE INDEXES SET ROW_ID = 500 WHERE ROW_ID = 3", "lacks 1 of"),
        ("DELETE FROM INDEXES WHERE ROW_ID = 3", "has 89 rows"),
        ("UPDATE SHARD_NAME SET NAME = 'old'", "made for 'old'"),
        ("DROP TABLE INDEXES", "cannot be read"),
        (b"not a database" * 20, "cannot be read"),
        (None, "is missing"),
    ],
)
def test_an_index_is_held_to_its_data(tmp_path, change, words):
    path, index = mindrecord(tmp_path / "in"), tmp_path / "in" / "x.mr.db"
    assert fl.verify(path).rows == 90
    if isinstance(change, str):
        with contextlib.closing(sqlite3.connect(index, isolation_level=None)) as database:
            database.execute(change)
    else:
        index.write_bytes(change) if change else index.unlink()
    before = contents(tmp_path / "in")
    (fault,) = fl.verify(path).faults
    assert words in fault.problem and fault.path == str(index)
    assert fl.repair(path, tmp_path / "y").lost == []
    assert fl.verify(tmp_path / "y").ok and ids(tmp_path / "y") == list(range(90))
    assert contents(tmp_path / "in") == before


def test_the_index_finds_the_rows_past_a_damaged_length(tmp_path):
    path = mindrecord(tmp_path / "in")
    overwrite(path, b"<040>", -16, b"\xff" * 8)
    overwrite(path, b"w070", -1, b"\xc1")
    assert [fault.record for fault in fl.verify(path).faults] == [40, 70]
    assert rows_lost(fl.repair(path, tmp_path / "y")) == 2
    assert ids(tmp_path / "y") == [n for n in range(90) if n not in (40, 70)]
    assert fl.verify(tmp_path / "y").ok
    (tmp_path / "in" / "x.mr.db").unlink()
    found = fl.repair(path, tmp_path / "z")
    assert len(ids(tmp_path / "z")) == found.rows == 90 - rows_lost(found) < 88


def test_a_cut_mindrecord_file_keeps_its_start(tmp_path):
    path = mindrecord(tmp_path / "in")
    path.write_bytes((content := path.read_bytes())[: content.index(b"<080>") + 9])
    assert re.search(r"cut short.*; records 80 to \d+ cannot be read$", fl.verify(path).faults[0].problem)
    assert rows_lost(fl.repair(path, tmp_path / "y")) == 10
    assert ids(tmp_path / "y") == list(range(80))


def test_renamed_shards_get_new_names(tmp_path):
    mindrecord(tmp_path / "in", shards=3)
    for path in list((tmp_path / "in").iterdir()):
        path.rename(path.with_name(path.name.replace("x.mr", "new")))
    assert len(fl.verify(tmp_path / "in" / "new1").faults) == 6
    files = fl.repair(tmp_path / "in" / "new1", f"{tmp_path}/out/").files
    assert files == [str(tmp_path / "out" / f"new{n}") for n in range(3)]
    assert fl.verify(tmp_path / "out").ok and ids(files[0]) == list(range(90))


@pytest.mark.parametrize(("gone", "named"), [(True, "x.mr0"), (False, "x.mr0"), (False, "x.mr1"), (False, "x.mr?")])
def test_a_lost_shard_is_named(tmp_path, gone, named):
    shard = mindrecord(tmp_path / "in", shards=3).with_name("x.mr1")
    shard.unlink() if gone else shard.write_bytes(bytes(100))
    found = fl.verify(shard.with_name(named))
    assert found.rows == 60 and [fault.path for fault in found.faults] == [str(shard)]
    assert [fault.path for fault in fl.repair(shard.with_name(named), tmp_path / "y").lost] == [str(shard)]
    assert ids(tmp_path / "y0") == [*range(30), *range(60, 90)]


def test_a_shard_of_another_set_is_a_fault(tmp_path):
    first = mindrecord(tmp_path / "in", shards=3)
    overwrite(first.with_name("x.mr2"), b'"version":"3.0"', 11, b"2")
    assert "disagrees" in fl.verify(first).faults[0].problem


def test_repair_never_replaces_a_source(tmp_path):
    first, plain = mindrecord(tmp_path / "in", shards=2), saved(tmp_path / "in" / "a", CONTENT)
    (tmp_path / "link").symlink_to(tmp_path / "in")
    before = contents(tmp_path / "in")
    for target in "in", "in/x.mr", "link/x.mr", "in/x.mr1", "in/x.mr0.db":
        assert "is a source" in refusal(fl.repair, first, tmp_path / target, overwrite=True)
    for target in "in", "link/a":
        assert "is a source" in refusal(fl.repair, plain, tmp_path / target, overwrite=True)
    assert "overwrite=True" in refusal(fl.repair, plain, saved(tmp_path / "other", b"kept"))
    assert contents(tmp_path / "in") == before


def test_repair_does_not_take_an_empty_target_for_the_working_folder(tmp_path):
    (tmp_path / "rows").write_bytes(CONTENT)
    assert "is empty" in refusal(fl.repair, tmp_path / "rows", "")


def test_index_lists_offsets_and_sizes(tmp_path):
    payloads = [b"x" * (number % 900) for number in range(6000)]
    path = saved(tmp_path / "a", framed(payloads))
    sizes = [len(payload) + 16 for payload in payloads]
    expected = "".join(f"{end - size} {size}\n" for end, size in zip(np.cumsum(sizes), sizes))
    assert fl.build_index(tmp_path) == [{"path": str(path), "index": f"{path}.idx", "rows": 6000}]
    assert "overwrite=True" in refusal(fl.build_index, tmp_path)
    fl.build_index(path, tmp_path / "out")
    assert (tmp_path / "a.idx").read_text() == (tmp_path / "out" / "a.idx").read_text() == expected


@pytest.mark.parametrize(
    ("content", "remedy"), [(gzip.compress(CONTENT), "convert"), (flipped(CONTENT, 999), "repair")]
)
def test_index_refuses_with_the_remedy(tmp_path, content, remedy):
    saved(tmp_path / "a", CONTENT), saved(tmp_path / "b", content)
    assert f"fl.{remedy}" in refusal(fl.build_index, tmp_path, tmp_path if remedy == "convert" else None)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_results_pickle_and_have_a_short_repr(tmp_path):
    for number in range(30):
        saved(tmp_path / "in" / f"{number}.tfrecord", CONTENT[:-1])
    for result in fl.verify(tmp_path / "in"), fl.repair(tmp_path / "in", tmp_path / "out"):
        assert pickle.loads(pickle.dumps(result)) == result
        assert repr(result).startswith(f"{type(result).__name__}(format='TFRecord', ")
        assert "rows=1170" in repr(result) and repr(result).count("Fault(") == 3
