"""The commands on files of plain lines."""

import json

import pytest

import feedline as fl
from tests.cli.test_cli import output


def rows(*arguments):
    return list(map(json.loads, output("head", *arguments, "--json").splitlines()))


@pytest.mark.parametrize(
    "lines", [["one", "two"], ["Well, then", 'he said "no', "a, b, c"], ["a, b"], ["one two three\0"]]
)
def test_a_txt_file_keeps_its_first_line_as_a_row(tmp_path, lines):
    (path := tmp_path / "corpus.txt").write_text("\n".join(lines))
    assert rows(path) == [{"text": line} for line in lines]
    output("convert", path, tmp_path / "out.parquet", "--columns", "text")
    assert [row["text"] for row in fl.read_parquet(tmp_path / "out.parquet")] == lines
    assert f"{len(lines)} row" in output("verify", path)


def test_a_table_saved_as_txt_is_still_a_table(tmp_path):
    (path := tmp_path / "sheet.txt").write_text("a\tb\n1\tx\n")
    assert rows(path) == [{"a": 1, "b": "x"}]
    assert rows(path, "--from", "text") == [{"text": "a\tb"}, {"text": "1\tx"}]
    path.write_text("a b\n1 x\n")
    assert rows(path, "--delimiter", " ") == [{"a": 1, "b": "x"}]
    assert "1 row in 1 file (CSV" in output("verify", path, "--delimiter", " ")
