"""`inspect` and `head`, and what all the commands share."""

import base64
import json
import os
import struct
import subprocess

import google_crc32c
import numpy as np
import pytest

import feedline as fl
from tests.support.command import COMMAND, outcome, output, refusal, run
from tests.support.tool_data import (
    MANIFEST,
    SAMPLES,
    write,
)

ROWS = [
    {"id": 1, "score": np.float32([0.1, 2.5]), "tokens": np.arange(20), "name": "新闻"},
    {"id": 2**62 + 1, "score": np.float32([np.nan, -np.inf]), "tokens": np.arange(2), "name": b"\xff" * 40},
    {"id": 3, "score": np.float32([0, 0]), "tokens": np.arange(3)},
]


def cells(text):
    return [line.split() for line in text.splitlines()]


def paste(text, files):
    """The dataset that the Python at the end of `inspect` makes."""
    *schema, call = text.split("\n\n")[-1].splitlines()
    names = {"fl": fl, "files": files}
    exec("\n".join(schema), names)
    return eval(call, names)


@pytest.fixture
def records(tmp_path):
    return write(tmp_path / "rows.tfrecord", ROWS)


def test_inspect_describes_each_feature(records):
    shown = cells(output("inspect", records))
    for line in ["rows 3", "codec none", "id int64 1 never", "name bytes 1 1 of 3", "tokens int64 2 to 20 never"]:
        assert line.split() in shown


def test_inspect_says_which_file_of_a_mindrecord_set_to_name(tmp_path):
    fl.range(4).write_mindrecord(tmp_path / "x", shards=2)
    for name, remedy in ("x", "to read them all, name"), ("x0.db", "name the data file,"):
        status, _, complaints = outcome("inspect", tmp_path / name)
        assert status
        assert f"{remedy} {tmp_path / 'x0'}" in complaints


def test_inspect_as_json_sums_up_several_files(records, tmp_path):
    zipped = write(tmp_path / "zipped", ROWS[:1], compression="gzip")
    summary = json.loads(output("inspect", tmp_path, "--json"))
    assert summary["files"] == [str(records), str(zipped)]
    assert (summary["rows"], summary["codecs"], summary["payload"]) == (4, ["gzip", "none"], "example")
    assert summary["bytes"] == records.stat().st_size + zipped.stat().st_size
    assert summary["features"]["name"] == {"kinds": ["bytes"], "length": [1, 1], "steps": None, "missing": 1}
    assert summary["schema"] == {"id": "int64", "name": "bytes[?]", "score": "float32[2]", "tokens": "int64[?]"}
    assert summary["defaults"] == {"name": []}


def test_the_schema_can_be_pasted_whatever_the_names(tmp_path):
    row = dict.fromkeys(['say "hi"', "back\\slash", "[bold]", "类别 😀", "a\nb\x1b\u202e", "long " * 50], 7)
    path = write(tmp_path / "names", [row])
    assert list(paste(output("inspect", path), path)) == [row]


def test_a_feature_of_two_kinds_is_shown_and_left_out_of_the_schema(tmp_path):
    write(tmp_path / "a", [{"id": 1, "mixed": 1}])
    write(tmp_path / "b", [{"id": 2, "mixed": b"one"}])
    shown = output("inspect", tmp_path)
    assert "bytes or int64" in shown
    assert "Left out of the schema: feature 'mixed'" in shown
    assert list(paste(shown, tmp_path)) == [{"id": 1}, {"id": 2}]


def test_sequence_examples_are_recognised(tmp_path):
    rows = [{"id": n, "frames": [np.array([n, n])] * n} for n in (1, 5)]
    path = write(tmp_path / "sequences", rows, payload="sequence_example")
    shown = output("inspect", path)
    assert ["frames", "int64", "1", "to", "5", "steps", "of", "2", "never"] in cells(shown)
    assert [row["frames"].shape for row in paste(shown, path)] == [(1, 2), (5, 2)]
    assert "[[5, 5], [5, 5], [5, 5], ...] (5 steps)" in output("head", path)


def test_other_payloads_are_shown_raw(tmp_path):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    path = tmp_path / "lines"
    path.write_bytes(checked(struct.pack("<Q", 10)) + checked(b"plain text"))
    shown = output("inspect", path)
    assert "not Examples" in shown
    assert list(paste(shown, path)) == [{"record": b"plain text"}]
    assert json.loads(output("head", path, "--json")) == {"record": "plain text"}


def test_an_empty_file_has_no_rows(tmp_path):
    (tmp_path / "empty").touch()
    assert ["rows", "0"] in cells(output("inspect", tmp_path / "empty"))
    assert output("head", tmp_path / "empty") == ""


def test_head_cuts_long_values_short(records):
    shown = output("head", records, "-n", "2")
    assert [line for line in shown.splitlines() if line.startswith("row")] == ["row 0", "row 1"]
    for text in "['新闻']", "[0.1, 2.5]", "[0, 1, 2, 3, 4, 5, 6, 7, ...] (20 values)", "\\xff'... (40 bytes)":
        assert text in shown


def test_head_as_json_loses_nothing(records):
    blob = {"base64": base64.b64encode(b"\xff" * 40).decode()}
    assert list(map(json.loads, output("head", records, "--json").splitlines())) == [
        {"id": [1], "score": [0.1, 2.5], "tokens": list(range(20)), "name": ["新闻"]},
        {"id": [2**62 + 1], "score": ["NaN", "-Infinity"], "tokens": [0, 1], "name": [blob]},
        {"id": [3], "score": [0, 0], "tokens": [0, 1, 2]},
    ]


@pytest.mark.parametrize("command", ["inspect", "head"])
def test_control_characters_and_markup_are_shown_as_text(tmp_path, command):
    text = "\x1b[2J\x9b\x07\r[/red]:smile:"
    path = write(tmp_path / text.replace("/", ""), [{text: text}])
    shown = output(command, path)
    assert r"\x1b[2J\x9b\x07\r[/red]:smile:" in shown
    path.write_bytes(path.read_bytes()[:-1])
    assert (shown + run(command, path).stderr).replace("\n", "").isprintable()


def test_a_terminal_without_unicode_gets_escapes(records):
    assert r"\u65b0\u95fb" in run("head", records, PYTHONIOENCODING="ascii").stdout


@pytest.mark.parametrize("command", ["inspect", "head"])
@pytest.mark.parametrize("name", ["missing", "picture.png", "none-*"])
def test_a_mistake_is_one_line(tmp_path, command, name):
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(64)))
    result = run(command, tmp_path / name)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert name in result.stderr


def test_wrong_usage_exits_2(records):
    result = run("head", records, "-n", "-1")
    assert result.returncode == 2
    assert "Traceback" not in result.stderr


def test_damage_is_reported_after_the_good_rows(records):
    damaged = bytearray(records.read_bytes())
    damaged[-6] ^= 1
    records.write_bytes(damaged)
    for result, lines in (run("head", records, "--json"), 2), (run("inspect", records), 0):
        assert (result.returncode, result.stdout.count("\n"), result.stderr.count("\n")) == (1, lines, 1)
        assert f"{records}: record 2 at offset" in result.stderr
    assert output("head", records, "-n", "2").count("row ") == 2


@pytest.mark.parametrize("arguments", [["inspect"], ["head"], ["head", "--json"]])
def test_a_closed_pipe_is_quiet(records, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.run([*COMMAND, *arguments, records], stdout=pipe, stderr=subprocess.PIPE).stderr == b""


@pytest.mark.parametrize("sample", MANIFEST, ids=lambda sample: sample["file"])
def test_files_that_other_programs_wrote(sample):
    path = SAMPLES / sample["file"]
    shown = output("inspect", path)
    assert ["rows", f"{sample['records']:,}"] in cells(shown)
    assert ["codec", (sample["compression"] or "none").lower()] in cells(shown)
    assert ["format", "TFRecord", f"({sample['payload'].replace('other', 'raw')})"] in cells(shown)
    assert sum(1 for _ in paste(shown, path)) == sample["records"]


@pytest.mark.parametrize("command", ["inspect", "head", "show", "stats", "convert", "verify", "repair", "index"])
def test_help_has_an_example_and_a_mistake_gets_one_line(tmp_path, command):
    assert f"feedline {command} " in output(command, "--help").partition("Example")[2]
    targets = [tmp_path / "b.tfrecord"] * (command in ("convert", "repair"))
    assert "does not exist" in refusal(command, tmp_path / "absent", *targets)
