import errno
import json
import os
import signal
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import feedline as fl
from feedline._columns.block import Block
from feedline._formats.mindrecord.database import rebuild_database
from feedline._formats.mindrecord.writer import MindRecordSink

SMALL = {"header_size": 1 << 14, "page_size": 1 << 15}


def header_of(path):
    with open(path, "rb") as file:
        return json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))


def query(path, sql):
    with closing(sqlite3.connect(f"{path}.db")) as database:
        return database.execute(sql).fetchall()


def payloads(path):
    """Each row's raw and blob payload, found through the index as MindSpore finds them."""
    header, rows = header_of(path), []
    with open(path, "rb") as file:
        for row in query(path, "SELECT * FROM INDEXES ORDER BY ROW_ID"):
            rows.append([])
            for page, start, end in (row[1:4], row[5:8]):
                file.seek(header["header_size"] + page * header["page_size"] + start)
                assert struct.unpack("<Q", file.read(8)) == (end - start - 8,)
                rows[-1].append(file.read(end - start - 8))
    return rows


def plain(rows):
    return [{name: getattr(value, "tolist", lambda v=value: v)() for name, value in row.items()} for row in rows]


def read(files):
    return plain(fl.read_mindrecord(files))


def numbered(start, stop, size=100):
    return [{"n": n, "data": bytes([n % 256]) * size} for n in range(start, stop)]


def write_rows(path, rows, schema=None, **options):
    with fl.MindRecordWriter(path, schema, **options) as writer:
        for row in rows:
            writer.write(row)


def write_dataset(path, rows, schema=None, **options):
    return fl.from_source(rows).write_mindrecord(path, schema=schema, **options)


either = pytest.mark.parametrize("write", [write_rows, write_dataset])


@either
def test_the_bytes_of_a_row(tmp_path, write):
    schema = {"label": "int32", "x": "float32", "data": "bytes", "ids": "int32[?]"}
    write(tmp_path / "a", [{"label": 7, "x": 0.5, "data": b"hi", "ids": [1, -2, 300, 70000, 5]}], schema)
    raw = b"\x82\xa5label\x07\xa1x\xca" + struct.pack(">f", 0.5)
    blob = struct.pack(">Q2sQI2B", 2, b"hi", 15, 5, 0b110, 0) + struct.pack("<bbhib", 1, -2, 300, 70000, 5)
    assert payloads(tmp_path / "a") == [[raw, blob]]
    assert query(tmp_path / "a", "SELECT label_0, x_0, NAME FROM INDEXES, SHARD_NAME") == [(7, 0.5, "a")]


def test_fillers_stand_for_a_kind_of_field_that_is_absent(tmp_path):
    write_rows(tmp_path / "a", [{"b": b""}])
    write_rows(tmp_path / "b", [{"n": -33}])
    assert payloads(tmp_path / "a") + payloads(tmp_path / "b") == [
        [b"\x81\xa2id\0", b""],
        [b"\x81\xa1n\xd0\xdf", bytes(4)],
    ]


@either
def test_awkward_values_round_trip(tmp_path, write):
    edges = [sign * 2**bits + step for bits in (5, 7, 8, 15, 16, 31, 32) for sign in (1, -1) for step in (-1, 0)]
    edges += [2**63 - 1, -(2**63)]
    floats, texts = [np.nan, np.inf, -0.0, 0.1, 1e300], ["", "a\0b", "中文" * 6, "x" * 256, "y" * 65536]
    rows = [
        {"b": bytes(i % 3), "f": floats[i % 5], "fs": floats[: i % 6], "i": edge, "is": edges[:i], "s": texts[i % 5]}
        for i, edge in enumerate(edges)
    ]
    schema = {"b": "bytes", "f": "float64", "fs": "float64[?]", "i": "int64", "is": "int64[?]", "s": "str"}
    write(tmp_path / "a", rows, schema)
    assert repr(read(tmp_path / "a")) == repr(rows)
    assert [entry["index_field"] for entry in header_of(tmp_path / "a")["index_fields"]] == ["i"]


def test_types_are_widened(tmp_path):
    wider = {"bool": "int32", "uint8": "int32", "uint32": "int64", "uint64": "int64", "float16": "float32"}
    columns = {name: np.arange(12).astype(name).reshape(2, 2, 3) for name in wider}
    dataset = fl.from_arrays(columns)
    back = fl.read_mindrecord(dataset.write_mindrecord(tmp_path / "a"))
    assert back.schema == {name: f"{kind}[2,3]" for name, kind in wider.items()}
    assert plain(back) == plain(dataset)


@pytest.mark.parametrize("block_rows", [1, 7, 5000])
def test_the_schema_from_rows_ignores_blocks(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    rows = [{"ids": list(range(n // 600)), "x": 0.5 if n == 900 else 1, "pair": [[1, 2]]} for n in range(1300)]
    back = fl.read_mindrecord(write_dataset(tmp_path / "a", rows))
    assert back.schema == {"ids": "int64[?]", "pair": "int64[?,2]", "x": "float64"}
    assert plain(back) == rows


@either
@pytest.mark.parametrize("count", [2, 1000])
def test_order_survives_pages_and_shards(tmp_path, write, count):
    rows = [row | {"s": "t" * (n % 300)} for n, row in enumerate(numbered(0, count, 500))]
    write(tmp_path / "a", rows, shards=3, **SMALL)
    assert sorted(os.listdir(tmp_path)) == ["a0", "a0.db", "a1", "a1.db", "a2", "a2.db"]
    assert read(tmp_path / "a1") == rows
    assert [len(payloads(tmp_path / f"a{n}")) for n in range(3)] == [(count + 2 - n) // 3 for n in range(3)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 2**31}, "'n'.*2147483648"),
        ({"n": 2**70}, "'n'.*out of range"),
        ({"n": 0.5}, "'n'.*0.5"),
        ({"n": "1"}, "'n'"),
        ({"n": None}, "'n' is missing.*default=0"),
        ({"v": [1, 2, 3]}, r"'v'.*\[3\]"),
        ({"s": ["a", "b"]}, "'s'.*2 values.*select"),
        ({"s": b"\xff"}, "'s'.*utf-8"),
        ({"s": "x" * 40000}, r"page_size=2\*\*16"),
        ({"other": 1}, "'other' is not in the schema"),
    ],
)
def test_a_bad_row_is_refused_at_once(tmp_path, change, message):
    good, schema = {"n": 1, "s": "a", "v": [1, 2]}, {"n": "int32", "s": "str", "v": "float32[2]"}
    with pytest.raises(fl.SchemaError, match=f"record 2.*{message}"):
        write_dataset(tmp_path / "a", [good, good, good | change, good], schema, **SMALL)
    assert not os.listdir(tmp_path)
    with fl.MindRecordWriter(tmp_path / "a", schema, **SMALL) as writer:
        writer.write(good)
        with pytest.raises(fl.SchemaError, match=message):
            writer.write(good | change)
        writer.write(good)
    assert read(tmp_path / "a") == [good, good]


def test_a_bad_first_row_does_not_set_the_schema(tmp_path):
    with fl.MindRecordWriter(tmp_path / "a", **SMALL) as writer:
        for row, message in [
            ({"image/raw": b""}, "rename"),
            ({"v": []}, "schema="),
            ({"b": bytes(40000)}, "page"),
        ]:
            with pytest.raises(fl.SchemaError, match=message):
                writer.write(row)
        writer.write({"n": 1})
    assert read(tmp_path / "a") == [{"n": 1}]


@either
def test_defaults_fill_missing_values(tmp_path, write):
    schema = {"n": fl.Field("int32", -1), "s": fl.Field("str", ""), "v": fl.Field("int64[?]", [])}
    write(tmp_path / "a", [{"n": 1}, {"s": "a", "v": [3]}], schema)
    assert read(tmp_path / "a") == [{"n": 1, "s": "", "v": []}, {"n": -1, "s": "a", "v": [3]}]


def test_the_index_takes_only_what_sql_allows(tmp_path):
    row = {"1st": 1, "A": 2, "a": 3, "inc": 4, "select": "'); --", "x": np.nan}
    write_rows(tmp_path / "it's", [row])
    assert query(tmp_path / "it's", "SELECT * FROM INDEXES")[0][8:] == (0, 2, 0, "'); --")
    write_rows(tmp_path / "b", [row], index=["x", "a"])
    assert query(tmp_path / "b", "SELECT * FROM INDEXES")[0][8:] == (0, None, 0, 3)
    for index in ("1st", "absent", ["a", "A"]):
        with pytest.raises(fl.SchemaError, match="index"):
            write_dataset(tmp_path / "c", [row], index=index)


def test_no_file_ends_like_an_encrypted_one(tmp_path):
    rows = [{"s": "\0\0\0\0AES-GCMENCRYPT"}]
    write_rows(tmp_path / "a", rows, index="s", **SMALL)
    assert not any(path.read_bytes().endswith(b"ENCRYPT") for path in tmp_path.iterdir())
    assert read(tmp_path / "a") == rows
    assert query(tmp_path / "a", "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("append", [False, True])
def test_a_header_grows_with_its_page_table(tmp_path, append):
    rows = numbered(0, 260, 20000)
    if append:
        write_rows(tmp_path / "a", rows[:10], shards=2, **SMALL)
    with pytest.warns(fl.FeedlineWarning, match="outgrew"):
        write_rows(tmp_path / "a", rows[10 * append :], shards=2, append=append, **SMALL)
    assert header_of(tmp_path / "a0")["header_size"] == header_of(tmp_path / "a1")["header_size"] > 1 << 14
    assert read(tmp_path / "a0") == rows
    assert [blob for n in "01" for _, blob in payloads(tmp_path / f"a{n}")] == [row["data"] for row in rows]


def test_overwrite_replaces_the_set_and_nothing_else(tmp_path):
    write_rows(tmp_path / "a", numbered(0, 3), shards=3)
    write_rows(tmp_path / "a7", numbered(0, 1))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_rows(tmp_path / "a", numbered(0, 1))
    write_rows(tmp_path / "a", numbered(0, 1), overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["a", "a.db", "a7", "a7.db"]


@either
@pytest.mark.parametrize("shards", [1, 3])
def test_append_keeps_order(tmp_path, write, shards):
    for start in (0, 400):
        write(tmp_path / "a", numbered(start, start + 400), shards=shards, append=True, **SMALL)
    last = tmp_path / ("a" if shards == 1 else "a2")
    os.unlink(f"{last}.db")
    write(last, numbered(800, 810), append=True)
    assert read(last) == numbered(0, 810)
    assert query(last, "SELECT max(n_0) FROM INDEXES") == [(809,)]
    assert len(os.listdir(tmp_path)) == 2 * shards
    with pytest.raises(fl.SchemaError, match="cannot change"):
        write(last, [], {"n": "int32"}, append=True)
    with pytest.raises(ValueError, match="page_size"):
        write(last, [], page_size=1 << 20, append=True)


def test_append_to_version_2_does_not_pack(tmp_path):
    path = tmp_path / "a"
    write_rows(path, [], {"v": "int32[?]"}, **SMALL)
    path.write_bytes(path.read_bytes().replace(b'"3.0"', b'"2.0"'))
    write_rows(path, [{"v": [1, 2]}], append=True)
    assert header_of(path)["version"] == "2.0"
    assert payloads(path)[0][1] == struct.pack("<ii", 1, 2)


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_append_changes_nothing(tmp_path, monkeypatch, failing):
    write_rows(tmp_path / "a", numbered(0, 5), **SMALL)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    replace, calls = os.replace, iter(range(100))

    def flaky(source, target):
        if next(calls) == failing:
            raise OSError("no space")
        replace(source, target)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(OSError, match="no space"):
        write_rows(tmp_path / "a", numbered(5, 9), append=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("renames", [0, 1])
def test_a_killed_append_leaves_the_old_rows(tmp_path, renames):
    write_rows(tmp_path / "a", numbered(0, 5), **SMALL)
    program = f"""
import os, sys, feedline as fl
steps = [os.replace] * {renames} + [lambda *paths: os.kill(os.getpid(), 9)]
os.replace = lambda *paths: steps.pop(0)(*paths)
fl.from_source([dict(n=5, data=b"")]).write_mindrecord(sys.argv[1], append=True)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "a"]).returncode == -signal.SIGKILL
    assert read(tmp_path / "a") == numbered(0, 5)
    write_rows(tmp_path / "a", numbered(5, 7), append=True)
    assert query(tmp_path / "a", "SELECT n_0 FROM INDEXES") == [(n,) for n in range(7)]


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_an_append_killed_while_headers_grow(tmp_path, renames):
    write_rows(tmp_path / "a", numbered(0, 6), shards=2, **SMALL)
    program = f"""
import os, sys, feedline as fl
steps = [os.replace] * {renames} + [lambda *paths: os.kill(os.getpid(), 9)]
os.replace = lambda *paths: steps.pop(0)(*paths)
fl.from_source([dict(n=6, data=bytes(20000))] * 130).write_mindrecord(sys.argv[1], append=True)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "a"]).returncode == -signal.SIGKILL
    assert read(tmp_path / "a0") == read(tmp_path / "a1") == numbered(0, 6)
    write_rows(tmp_path / "a", [], append=True)
    assert header_of(tmp_path / "a0")["header_size"] == header_of(tmp_path / "a1")["header_size"]
    write_rows(tmp_path / "a", numbered(6, 7), append=True)
    assert [blob for n in "01" for _, blob in payloads(tmp_path / f"a{n}")] == [row["data"] for row in numbered(0, 7)]


def test_an_append_moves_no_old_record(tmp_path):
    path = tmp_path / "a"
    write_rows(path, numbered(0, 5), **SMALL)
    # The same rows with the two pages swapped, as another writer might have laid them out.
    header, data = header_of(path), path.read_bytes().ljust(5 << 14, b"\0")
    header["page"] = [page | {"page_id": number} for number, page in enumerate(header["page"][::-1])]
    text = json.dumps(header).encode()
    path.write_bytes((struct.pack("<Q", len(text)) + text).ljust(1 << 14) + data[3 << 14 :] + data[1 << 14 : 3 << 14])
    rebuild_database(str(path))
    before = query(path, "SELECT * FROM INDEXES")
    write_rows(path, numbered(5, 700), append=True)
    assert query(path, "SELECT * FROM INDEXES")[:5] == before
    assert read(path) == numbered(0, 700)


def test_reading_a_set_by_its_bare_name_points_to_a_shard(tmp_path):
    write_rows(tmp_path / "a", numbered(0, 3), shards=11)
    with pytest.raises(FileNotFoundError, match=r"written as 11 shards.*a00$"):
        fl.read_mindrecord(tmp_path / "a")


def test_of_two_appends_at_once_the_later_fails(tmp_path):
    write_rows(tmp_path / "a", numbered(0, 1))
    slow = fl.MindRecordWriter(tmp_path / "a", append=True)
    slow.write(numbered(9, 10)[0])
    write_rows(tmp_path / "a", numbered(1, 2), append=True)
    with pytest.raises(fl.FeedlineError, match="changed"):
        slow.close()
    assert read(tmp_path / "a") == numbered(0, 2)


def test_shards_in_any_order_and_a_rebuilt_index(tmp_path):
    with MindRecordSink(tmp_path / "a", shards=2, schema={"n": "int64"}, description="词", placement="free") as sink:
        for n in range(4):
            sink.append(1 - n % 2, sink.encode(Block({"n": np.array([n])}, np.zeros((1, 3), np.int64))))
    assert [row["n"] for row in read(sink.paths)] == [1, 3, 0, 2]
    assert header_of(sink.paths[1])["schema"][0]["desc"] == "词"
    before = query(sink.paths[0], "SELECT * FROM INDEXES, SHARD_NAME")
    os.unlink(sink.paths[0] + ".db")
    rebuild_database(sink.paths[0])
    assert query(sink.paths[0], "SELECT * FROM INDEXES, SHARD_NAME") == before


def test_tfrecord_to_mindrecord_and_back(tmp_path):
    rows = [{"ids": list(range(n, 2 * n + 2)), "raw": bytes(n), "x": n / 4} for n in range(50)]
    first = fl.from_source(rows).write_tfrecord(tmp_path / "a")
    middle = fl.read_tfrecord(first).write_mindrecord(tmp_path / "b", shards=2)
    fl.read_mindrecord(middle).write_tfrecord(tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == (tmp_path / "a").read_bytes()


def test_a_failure_that_only_the_first_sync_reports_stops_the_write(tmp_path, monkeypatch):
    failures = [OSError(errno.EIO, "the disk failed")]

    def fsync(descriptor):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="the disk failed"):
        fl.from_arrays({"x": np.zeros((8, 1 << 16))}).write_mindrecord(tmp_path / "out" / "data")
    assert not list((tmp_path / "out").iterdir())
