"""The work of reading and writing grows no faster than the keys, the columns and the files."""

import json
import tracemalloc

import numpy as np
import pytest

import feedline as fl
from feedline import _core


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def sparse_rows(count):
    return [{"id": row, f"word{row}": 1} for row in range(count)]


def read_lines(path, lines):
    path.write_text("\n".join(lines))
    return fl.read_jsonl(path)


def test_rows_with_keys_of_their_own_take_memory_in_proportion(tmp_path):
    few, many = (read_lines(tmp_path / f"{rows}.jsonl", map(json.dumps, sparse_rows(rows))) for rows in (500, 2000))
    assert list(many) == sparse_rows(2000)
    assert peak_bytes(lambda: list(many)) < 6 * peak_bytes(lambda: list(few))


def test_a_bad_line_among_sparse_rows_keeps_its_place(tmp_path):
    rows = sparse_rows(400)
    dataset = read_lines(tmp_path / "a.jsonl", [*map(json.dumps, rows[:300]), "{", *map(json.dumps, rows[300:])])
    iterator = iter(dataset)
    assert [next(iterator) for _ in range(300)] == rows[:300]
    with pytest.raises(fl.FeedlineError, match="line 301"):
        next(iterator)


def test_sparse_rows_resume(tmp_path):
    rows = sparse_rows(400)
    dataset = read_lines(tmp_path / "a.jsonl", map(json.dumps, rows))
    iterator, resumed = iter(dataset), iter(dataset)
    for _ in range(200):
        next(iterator)
    resumed.load_state_dict(iterator.state_dict())
    assert list(resumed) == rows[200:]


def test_a_wide_parquet_file_is_written_and_read_by_name(tmp_path):
    columns = {f"c{number}": np.arange(2) + number for number in range(2000)}
    fl.from_arrays(columns).write_parquet(tmp_path / "a.parquet")
    (batch,) = fl.read_parquet(tmp_path / "a.parquet", columns=list(columns)[::-1]).batch(2)
    assert list(batch) == list(columns)[::-1]
    np.testing.assert_equal(batch, columns)


@pytest.mark.parametrize("name", ["name", '"na,""me"""'])
def test_a_small_csv_file_is_parsed_once(tmp_path, monkeypatch, name):
    for number in range(5):
        (tmp_path / f"{number}.csv").write_text(f"id,{name}\n" + f"{number},{name}\n" * 30)
    calls, parse = [], _core.csv.read_columns
    monkeypatch.setattr(_core.csv, "read_columns", lambda *given: calls.append(1) or parse(*given))
    assert [row["id"] for row in fl.read_csv(tmp_path, {"id": "int64"})] == sorted([*range(5)] * 30)
    assert len(calls) == 5
