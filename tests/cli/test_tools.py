"""The commands verify, repair, index and stats."""

import collections
import contextlib
import gzip
import json
import os
import pickle
import pty
import sqlite3
import subprocess

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline._cli.arguments import Reading
from feedline._cli.verify import verify_file
from tests.cli.test_cli import COMMAND, outcome, output, write
from tests.support.tfrecord_frames import flipped, framed, saved

PAYLOADS = [bytes([number]) * (20 + number) for number in range(40)]
CONTENT = framed(PAYLOADS)
STARTS = [len(framed(PAYLOADS[:number])) for number in range(41)]
SCHEMA = {"data": "bytes", "id": "int64", "ids": "int32[?]", "score": "float32", "word": "str"}


def report(*arguments, status=0):
    found, printed, complaints = outcome(*arguments, "--json")
    assert (found, complaints) == (status, "")
    return json.loads(printed)


def refusal(*arguments):
    status, printed, complaints = outcome(*arguments)
    assert (status, printed, complaints.count("\n")) == (1, "", 1)
    return complaints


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
    found = report("verify", tmp_path)
    assert (found["ok"], found["rows"], found["faults"], len(found["files"])) == (True, 80, [], 3)
    assert output("verify", tmp_path).startswith("Sound: 80 rows in 3 files")


def test_any_flipped_bit_is_found_and_costs_only_its_record(tmp_path):
    for bit in np.random.default_rng(0).integers(0, 8 * len(CONTENT), 40).tolist():
        record = int(np.searchsorted(STARTS, bit // 8, "right")) - 1
        path = saved(tmp_path / "a.tfrecord", flipped(CONTENT, bit))
        (fault,) = report("verify", path, status=1)["faults"]
        assert (fault["record"], fault["offset"]) == (record, STARTS[record])
        assert fault["bytes"] == STARTS[record + 1] - STARTS[record]
        assert report("repair", path, tmp_path / "b", "--overwrite")["lost"] == [fault]
        assert (tmp_path / "b").read_bytes() == framed(PAYLOADS[:record] + PAYLOADS[record + 1 :])


def test_each_fault_is_listed_and_a_folder_is_repaired(tmp_path):
    twice = flipped(flipped(CONTENT, 8 * (STARTS[3] + 14)), 8 * (STARTS[9] + 14))
    saved(tmp_path / "in" / "a", gzip.compress(twice)), saved(tmp_path / "in" / "b\x1b[2J", CONTENT[:-5])
    before = contents(tmp_path / "in")
    status, printed, _ = outcome("verify", tmp_path / "in")
    assert status == 1 and "3 faults and 77 good rows" in printed and "b\\x1b[2J: record 39" in printed
    assert "on_corrupt" not in printed
    assert "lost 2 rows and whatever was in 1 unreadable part" in output("repair", tmp_path / "in", tmp_path / "out")
    assert gzip.decompress((tmp_path / "out" / "a").read_bytes()) == framed(
        PAYLOADS[:3] + PAYLOADS[4:9] + PAYLOADS[10:]
    )
    assert (tmp_path / "out" / "b\x1b[2J").read_bytes() == framed(PAYLOADS[:39])
    assert contents(tmp_path / "in") == before


def test_a_failed_download_is_not_sound_text(tmp_path):
    path = saved(tmp_path / "train.tfrecord-00000-of-00002", b"<html>\nNot found\n</html>\n")
    assert "web page" in report("verify", path, status=1)["faults"][0]["problem"]
    assert "nothing was written" in refusal("repair", path, tmp_path / "out")
    assert os.listdir(tmp_path) == [path.name]


def test_one_file_s_check_can_be_sent_to_another_process(tmp_path):
    path = str(saved(tmp_path / "a", CONTENT[:-1]))
    function, arguments = pickle.loads(pickle.dumps((verify_file, (path, "tfrecord", Reading()))))
    verdict = pickle.loads(pickle.dumps(function(*arguments)))
    assert (verdict.rows, verdict.faults[0].offset) == (39, STARTS[39])


def test_other_formats_are_read_to_the_end(tmp_path):
    path = saved(tmp_path / "a.jsonl", b'{"a": 1}\n{"a": \n{"a": 3}\n{"a" 4}\n')
    found = report("verify", path, status=1)
    assert (found["format"], found["rows"], len(found["faults"])) == ("JSON Lines", 2, 2)
    assert report("verify", saved(tmp_path / "a.csv", b"a,b\n1,2\n"))["rows"] == 1
    assert "looks like CSV" in refusal("repair", tmp_path / "a.csv", tmp_path / "b.csv")
    fl.range(100).write_parquet(table := tmp_path / "a.parquet")
    assert report("verify", table)["rows"] == 100
    assert report("verify", saved(table, table.read_bytes()[:-20]), status=1)["rows"] == 0


def test_images_are_decoded(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "cats" / "1.png")
    saved(tmp_path / "cats" / "2.png", (tmp_path / "cats" / "1.png").read_bytes()[:45])
    found = report("verify", tmp_path, status=1)
    assert found["rows"] == 1 and "2.png" in str(found["faults"])


@pytest.mark.parametrize("command", ["show", "inspect", "verify"])
def test_images_without_classes_are_explained(tmp_path, command):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.jpg")
    saved(tmp_path / "labels.csv", b"file,label\n1.jpg,0\n")
    for name in tmp_path, tmp_path / "1.jpg":
        assert "a subfolder for each class is expected" in refusal(command, name)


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
    assert report("verify", path)["rows"] == 90
    if isinstance(change, str):
        with contextlib.closing(sqlite3.connect(index, isolation_level=None)) as database:
            database.execute(change)
    else:
        index.write_bytes(change) if change else index.unlink()
    before = contents(tmp_path / "in")
    (fault,) = report("verify", path, status=1)["faults"]
    assert words in fault["problem"] and fault["path"] == str(index)
    assert output("repair", path, tmp_path / "y").endswith("lost nothing\n")
    assert report("verify", tmp_path / "y")["ok"] and ids(tmp_path / "y") == list(range(90))
    assert contents(tmp_path / "in") == before


def test_the_index_finds_the_rows_past_a_damaged_length(tmp_path):
    path = mindrecord(tmp_path / "in")
    overwrite(path, b"<040>", -16, b"\xff" * 8)
    overwrite(path, b"w070", -1, b"\xc1")
    assert [fault["record"] for fault in report("verify", path, status=1)["faults"]] == [40, 70]
    assert "lost 2 rows" in output("repair", path, tmp_path / "y")
    assert ids(tmp_path / "y") == [n for n in range(90) if n not in (40, 70)]
    assert report("verify", tmp_path / "y")["ok"]
    (tmp_path / "in" / "x.mr.db").unlink()
    found = report("repair", path, tmp_path / "z")
    assert len(ids(tmp_path / "z")) == found["rows"] == 90 - sum(fault["rows"] for fault in found["lost"]) < 88


def test_a_cut_mindrecord_file_keeps_its_start(tmp_path):
    path = mindrecord(tmp_path / "in")
    path.write_bytes((content := path.read_bytes())[: content.index(b"<080>") + 9])
    assert "cut short" in report("verify", path, status=1)["faults"][0]["problem"]
    assert "lost 10 rows" in output("repair", path, tmp_path / "y")
    assert ids(tmp_path / "y") == list(range(80))


def test_renamed_shards_get_new_names(tmp_path):
    mindrecord(tmp_path / "in", shards=3)
    for path in list((tmp_path / "in").iterdir()):
        path.rename(path.with_name(path.name.replace("x.mr", "new")))
    assert len(report("verify", tmp_path / "in" / "new1", status=1)["faults"]) == 6
    files = report("repair", tmp_path / "in" / "new1", f"{tmp_path}/out/")["files"]
    assert files == [str(tmp_path / "out" / f"new{n}") for n in range(3)]
    assert report("verify", tmp_path / "out")["ok"] and ids(files[0]) == list(range(90))


@pytest.mark.parametrize(("gone", "named"), [(True, "x.mr0"), (False, "x.mr0"), (False, "x.mr1"), (False, "x.mr?")])
def test_a_lost_shard_is_named(tmp_path, gone, named):
    shard = mindrecord(tmp_path / "in", shards=3).with_name("x.mr1")
    shard.unlink() if gone else shard.write_bytes(bytes(100))
    found = report("verify", shard.with_name(named), status=1)
    assert found["rows"] == 60 and [fault["path"] for fault in found["faults"]] == [str(shard)]
    assert [fault["path"] for fault in report("repair", shard.with_name(named), tmp_path / "y")["lost"]] == [str(shard)]
    assert ids(tmp_path / "y0") == [*range(30), *range(60, 90)]


def test_a_shard_of_another_set_is_a_fault(tmp_path):
    first = mindrecord(tmp_path / "in", shards=3)
    overwrite(first.with_name("x.mr2"), b'"version":"3.0"', 11, b"2")
    assert "disagrees" in report("verify", first, status=1)["faults"][0]["problem"]


def test_repair_never_replaces_a_source(tmp_path):
    first, plain = mindrecord(tmp_path / "in", shards=2), saved(tmp_path / "in" / "a", CONTENT)
    (tmp_path / "link").symlink_to(tmp_path / "in")
    before = contents(tmp_path / "in")
    for target in "in", "in/x.mr", "link/x.mr", "in/x.mr1", "in/x.mr0.db":
        assert "is a source" in refusal("repair", first, tmp_path / target, "--overwrite")
    for target in "in", "link/a":
        assert "is a source" in refusal("repair", plain, tmp_path / target, "--overwrite")
    assert "--overwrite" in refusal("repair", plain, saved(tmp_path / "other", b"kept"))
    assert contents(tmp_path / "in") == before


def test_index_lists_offsets_and_sizes(tmp_path):
    payloads = [b"x" * (number % 900) for number in range(6000)]
    path = saved(tmp_path / "a", framed(payloads))
    sizes = [len(payload) + 16 for payload in payloads]
    expected = "".join(f"{end - size} {size}\n" for end, size in zip(np.cumsum(sizes), sizes))
    assert report("index", tmp_path)["files"] == [{"path": str(path), "index": f"{path}.idx", "rows": 6000}]
    assert "--overwrite" in refusal("index", tmp_path)
    output("index", path, "-o", tmp_path / "out")
    assert (tmp_path / "a.idx").read_text() == (tmp_path / "out" / "a.idx").read_text() == expected


@pytest.mark.parametrize(("content", "cure"), [(gzip.compress(CONTENT), "convert"), (flipped(CONTENT, 999), "repair")])
def test_index_refuses_with_the_cure(tmp_path, content, cure):
    saved(tmp_path / "a", CONTENT), saved(tmp_path / "b", content)
    assert f"feedline {cure}" in refusal("index", tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


@pytest.mark.parametrize("block_rows", [None, 7])
def test_stats_agree_with_numpy(tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr("feedline._settings.settings.block_rows", block_rows)
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 4, 300), rng.normal(1e4, 1, 300).astype(np.float32)
    scores[:3] = np.nan, np.inf, np.nan
    tokens = [rng.integers(-5, 2**62, rng.integers(1, 60)) for _ in range(300)]
    rows = [{"label": label, "score": score, "ids": some} for label, score, some in zip(labels, scores, tokens)]
    for row in rows[::10]:
        row["note"] = b"\xff\xfe"
    found = report("stats", write(tmp_path / "a", rows))["columns"]
    assert {each["value"]: each["count"] for each in found["label"]["classes"]} == collections.Counter(labels.tolist())
    numbers, finite = found["score"]["numbers"], scores[3:].astype(np.float64)
    expected = {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std()}
    assert numbers == pytest.approx(expected | {"nan": 2, "infinite": 1})
    assert found["ids"]["numbers"]["max"] == int(np.concatenate(tokens).max())
    bins = found["ids"]["length"]["histogram"]
    assert [each["count"] for each in bins] == [sum(b["from"] <= len(t) <= b["to"] for t in tokens) for b in bins]
    assert sum(each["count"] for each in bins) == 300
    assert (found["note"]["missing"], found["note"]["classes"]) == (270, [{"value": {"base64": "//4="}, "count": 30}])


def test_stats_stay_exact_when_they_stop_keeping_every_value(tmp_path):
    texts = np.array(["x" * (number // 2) for number in range(10_002)], object)
    fl.from_arrays({"id": np.arange(10_002), "text": texts}).write_parquet(tmp_path / "a.parquet")
    found = report("stats", tmp_path / "a.parquet")["columns"]
    assert found["id"]["classes"] is found["text"]["classes"] is None
    bins = found["text"]["text_length"]["histogram"]
    assert [each["count"] for each in bins] == [2 * (each["to"] - each["from"] + 1) for each in bins]
    assert (bins[0]["from"], bins[-1]["to"]) == (0, 5000)


def test_stats_draw_data_as_text(tmp_path):
    rows = [{"[red]\x1b": "[bold]\x1b[2J"}] * 6 + [{"[red]\x1b": "b", "deep": {"a": 1}, "gap": None}] * 2
    path = saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)).encode())
    printed = output("stats", path)
    assert "\x1b" not in printed and "[red]\\x1b: classes" in printed
    assert ["'[bold]\\x1b[2J'", "6", "75.0%", "#" * 30] in [line.split() for line in printed.splitlines()]
    assert list(report("stats", path, "--columns", "deep")["columns"]) == ["deep"]
    assert "'dep'" in refusal("stats", path, "--columns", "dep")


@pytest.mark.parametrize("command", ["inspect", "head", "show", "stats", "convert", "verify", "repair", "index"])
def test_help_has_an_example_and_a_mistake_gets_one_line(tmp_path, command):
    assert f"feedline {command} " in output(command, "--help").partition("Example")[2]
    targets = [tmp_path / "b.tfrecord"] * (command in ("convert", "repair"))
    assert "does not exist" in refusal(command, tmp_path / "absent", *targets)


def test_a_terminal_shows_progress(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "verify", saved(tmp_path / "a", CONTENT), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.set_blocking(ours, False)
    drawn = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"Verifying" in drawn and json.loads(done.stdout)["ok"]


def test_repair_does_not_take_an_empty_target_for_the_working_folder(tmp_path):
    (tmp_path / "rows").write_bytes(CONTENT)
    assert "DST is empty" in refusal("repair", tmp_path / "rows", "")
