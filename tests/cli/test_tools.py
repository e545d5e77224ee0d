"""What `verify`, `repair`, `index`, `stats` and `show` print. What they find is tested in tests/api."""

import gzip
import json
import os
import re

import numpy as np
from PIL import Image

import feedline as fl
from tests.support.command import outcome, output, refusal, report
from tests.support.image_files import fill, picture
from tests.support.tfrecord_frames import flipped, saved
from tests.support.tool_data import (
    CONTENT,
    STARTS,
    write,
)


def test_verify_says_that_files_are_sound(tmp_path):
    path = saved(tmp_path / "a", CONTENT)
    assert output("verify", path).startswith("Sound: 40 rows in 1 file (TFRecord")
    found = {"format": "TFRecord", "ok": True, "files": [str(path)], "rows": 40, "bytes": len(CONTENT), "faults": []}
    assert report("verify", path) == found


def test_verify_and_repair_list_each_fault(tmp_path):
    path = saved(tmp_path / "a\x1b[2J", flipped(CONTENT, 8 * (STARTS[3] + 14))[:-5])
    status, printed, _ = outcome("verify", path)
    assert status == 1 and "2 faults and 38 good rows" in printed and "a\\x1b[2J: record 39" in printed
    assert printed.endswith("feedline repair SRC DST\n")
    faults = report("verify", path, status=1)["faults"]
    problem = "the record's content does not match its checksum"
    assert faults[0] == {
        "path": str(path),
        "problem": problem,
        "record": 3,
        "offset": STARTS[3],
        "rows": 1,
        "bytes": 39,
    }
    assert output("repair", path, tmp_path / "b").endswith("lost 1 row and whatever was in 1 unreadable part\n")
    found = {"format": "TFRecord", "files": [str(tmp_path / "b")], "rows": 38, "lost": faults}
    assert report("repair", path, tmp_path / "b", "--overwrite", "--from", "tfrecord") == found
    assert output("repair", tmp_path / "b", tmp_path / "c").endswith("lost nothing\n")


def test_a_fault_s_remedy_is_a_flag(tmp_path):
    path = saved(tmp_path / "a.csv", b"a,b\n1,2\n")
    assert "pass --from text" in outcome("verify", path, "--from", "tfrecord")[1]
    assert "pass --from text" in report("verify", path, "--from", "tfrecord", status=1)["faults"][0]["problem"]


def test_index_names_what_it_wrote(tmp_path):
    path = saved(tmp_path / "a", CONTENT)
    assert output("index", path, "-o", tmp_path / "out") == f"Indexed 40 records in {tmp_path}/out/a.idx\n"
    output("index", path)
    assert report("index", path, "--overwrite") == {"files": [{"path": str(path), "index": f"{path}.idx", "rows": 40}]}
    assert "run: feedline repair" in refusal("index", saved(tmp_path / "cut", CONTENT[:-1]))
    assert "with: feedline convert" in refusal(
        "index", saved(tmp_path / "packed", gzip.compress(CONTENT)), "-o", tmp_path
    )
    assert output("index", path, "--no-dali") == f"Indexed 40 records in {tmp_path}/.feedline-index/a.index\n"


def test_stats_as_json(tmp_path):
    length = {"min": 1, "max": 1, "mean": 1, "histogram": [{"from": 1, "to": 1, "count": 1}]}
    column = {"kinds": ["bytes"], "missing": 0, "numbers": None, "length": length, "text_length": length}
    column["classes"] = [{"value": {"base64": "/w=="}, "count": 1}]
    found = report("stats", write(tmp_path / "a", [{"x": b"\xff"}]))
    assert found == {"format": "TFRecord", "rows": 1, "columns": {"x": column}}


def test_stats_draw_data_as_text(tmp_path):
    rows = [{"[red]\x1b": "[bold]\x1b[2J"}] * 6 + [{"[red]\x1b": "b", "deep": {"a": 1}, "gap": None}] * 2
    path = saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)).encode())
    printed = output("stats", path)
    assert "\x1b" not in printed and "[red]\\x1b: classes" in printed
    assert ["'[bold]\\x1b[2J'", "6", "75.0%", "#" * 30] in [line.split() for line in printed.splitlines()]
    assert list(report("stats", path, "--columns", "deep")["columns"]) == ["deep"]
    assert "'dep'" in refusal("stats", path, "--columns", "dep")


def test_show_names_its_sheet_and_warns_of_marked_tiles(tmp_path):
    rows, sheet = write(tmp_path / "a", [{"x": np.zeros(60, int), "by": name} for name in "abc"]), tmp_path / "a.png"
    assert "choose one of 'by', 'x' with --image" in refusal("show", rows, "-o", sheet)
    status, printed, complaints = outcome("show", rows, "-o", sheet, "--image", "x", "-n", 1)
    assert (status, printed) == (0, f"Drew 1 row of 'x' in {sheet}\n") and "pass it with --shape" in complaints
    flags = "--image", "x", "--shape", "4,5,3", "--label", "by", "--size", 32, "--shuffle", "--seed", 1, "--overwrite"
    labels = [row["by"][0].decode() for row in fl.read_tfrecord(rows).shuffle(seed=1)]
    found = {"file": str(sheet), "rows": 3, "image": "x", "labels": labels, "marked": []}
    assert report("show", rows, "-o", sheet, *flags) == found
    assert Image.open(sheet).width == 2 * 40 + 8


def test_show_refuses_mistakes_and_replaces_nothing(tmp_path):
    folder, old = fill(tmp_path / "in", {"a/1.png": picture("red")}), fill(tmp_path, {"old.png": b"old"}) / "old.png"
    for arguments, message in [
        ([], "pass --overwrite"),
        (["--label", "name"], "label, .*'name'"),
        (["--shape", "28"], "--shape takes"),
        (["--font", old], "cannot be read as a font"),
        (["--size", 100_000], "too large a sheet; lower -n or --size"),
        (["--split", "test"], "only for MNIST and CIFAR"),
        (["-o", tmp_path / "sheet.txt"], "must end in"),
        (["-o", folder / "a/1.png", "--overwrite"], "is a source"),
    ]:
        status, _, complaint = outcome("show", folder, "-o", old, *arguments)
        assert status == 1 and re.search(message, complaint), complaint
    assert (old.read_bytes(), sorted(os.listdir(tmp_path))) == (b"old", ["in", "old.png"])


def test_a_fault_s_problem_does_not_repeat_its_path(tmp_path):
    path = saved(tmp_path / "a.jsonl", b'{"a": 1}\n{"a": \n')
    (fault,) = report("verify", path, status=1)["faults"]
    assert fault["path"] == str(path) and fault["problem"].startswith("line 2")
    assert outcome("verify", path)[1].startswith(f"{path}: {fault['problem']}\n")


def test_stats_take_a_list_of_columns_or_a_name_with_a_comma(tmp_path):
    path = saved(tmp_path / "a.jsonl", b'{"a": 1, "b": 2, "c,d": 3}\n')
    assert [list(report("stats", path, "--columns", names)["columns"]) for names in ("a,b", "c,d")] == [
        ["a", "b"],
        ["c,d"],
    ]
    assert "no column 'e'" in refusal("stats", path, "--columns", "a,e")
