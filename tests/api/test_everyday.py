"""`head`, `drop` and slices."""

import io
import itertools
import warnings

import numpy as np
import pytest
from PIL import Image

import feedline as fl


def ids(ds):
    return [int(row["id"]) for row in ds]


def numbers():
    return ({"id": i} for i in range(11))


def test_head_gives_the_start_of_the_next_pass_and_leaves_the_epoch():
    ds = fl.range(100).shuffle(seed=0)
    for epoch in range(2):
        assert ds.head() == ds.head() == list(ds)[:5] == list(ds.epoch(epoch))[:5]
    assert ids(fl.range(3).head(10)) == [0, 1, 2] and ids(fl.range(2).repeat().head(3)) == [0, 1, 0]
    assert ids(fl.range(9).shard(1, 2).head(2)) == [1, 3]
    assert repr(ds.head(0)) == "(no rows)"
    with pytest.raises(ValueError, match="at least 0"):
        ds.head(-1)


def test_head_runs_user_code_only_on_its_rows_and_spares_an_iterator():
    seen = []
    fl.range(100).map(lambda row: seen.append(row) or row).head(3)
    assert ids(seen) == [0, 1, 2] == ids(fl.from_source(numbers).head(3))
    once = fl.from_source(numbers())
    with pytest.raises(fl.PlanError, match="use up the iterator"):
        once.head()
    assert ids(once) == list(range(11))


def test_head_shows_a_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert repr(fl.from_source([{"id": 1, "city": "Oslo"}, {"id": 20}]).head()).splitlines() == [
        "   id  city",
        "0  1   'Oslo'",
        "1  20  -",
    ]
    Image.new("RGB", (4, 3)).save(file := io.BytesIO(), "JPEG")
    row = {
        "<b>\x1b[red]": "<script>\x1b[2J\n" + "x" * 500,
        "image": file.getvalue(),
        "pixels": np.zeros((9, 9, 3), "u1"),
    }
    head = fl.from_source([row]).head()
    for shown in repr(head), head._repr_html_():
        assert "\x1b" not in shown and "x" * 100 not in shown and r"\x1b[red]" in shown
        assert "JPEG image, 4 x 3" in shown and "uint8[9,9,3]" in shown and "513 characters" in shown
    assert "<script>" not in head._repr_html_() and "<b>" not in head._repr_html_()
    assert head[0]["image"] == row["image"]
    monkeypatch.setenv("COLUMNS", "30")
    lines = repr(fl.from_arrays({f"column{i}": [i] for i in range(9)}).head())
    assert max(map(len, lines.splitlines())) <= 30 and all(f"column{i}" in lines for i in range(9))


def test_drop_checks_known_columns_and_keeps_them_from_being_read(tmp_path):
    ds = fl.from_arrays({"id": [1, 2], "a": [3, 4], "b": [5, 6]})
    assert list(ds.drop("a", ["b"])) == [{"id": 1}, {"id": 2}] and list(ds.batch(2).drop("a").schema) == ["id", "b"]
    stored = fl.read_parquet(ds.write_parquet(tmp_path / "rows.parquet"))
    for each in ds, stored:
        with pytest.raises(fl.SchemaError, match="no column 'c'"):
            each.drop("c")
        with pytest.raises(fl.SchemaError, match="no columns"):
            each.drop("id", "a", "b")
    fewer = stored.shuffle(seed=0).drop("a").drop("b")
    assert "columns=['id']" in fewer.explain() and sorted(ids(fewer)) == [1, 2]


def test_drop_of_columns_that_only_rows_tell():
    ds = fl.from_source([{"id": 0}, {"id": 1, "a": 2}])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(ds.drop("a")) == [{"id": 0}, {"id": 1}] == [ds.drop("a")[i] for i in range(2)]
    with pytest.warns(fl.MissingColumnWarning, match="no column 'b'"):
        assert len(list(ds.drop("b"))) == 2


def test_slices_are_those_of_a_list():
    ds, stream, expected = fl.range(11), fl.from_source(numbers), list(range(11))
    bounds = None, 0, 3, 20, -2, -20
    for rows in itertools.starmap(slice, itertools.product(bounds, bounds, (None, 3, -1, -4))):
        assert ids(ds[rows]) == expected[rows] and len(ds[rows]) == len(expected[rows])
        if all((each or 0) >= 0 for each in (rows.start, rows.stop, rows.step)):
            assert ids(stream[rows]) == expected[rows]
    assert ids(ds.repeat()[9::3][:3]) == [9, 1, 4]
    assert sorted(ids(ds[::2].shuffle(seed=0).shard(0, 1))) == expected[::2]


def test_slices_that_cannot_be_had():
    stream = fl.from_source(numbers)
    with pytest.raises(TypeError, match=r"counts from the end.*length is unknown"):
        stream[-3:]
    with pytest.raises(fl.PlanError, match="backwards"):
        stream[::-1]
    with pytest.raises(ValueError, match="cannot be 0"):
        stream[::0]
    with pytest.raises(TypeError, match="whole number"):
        stream[:0.5]
    with pytest.raises(TypeError, match=r"select\('id'\)"):
        stream["id"]


@pytest.mark.parametrize("cuts", [np.s_[:80, 80:], np.s_[:-20, -20:], np.s_[::2, 1::2], np.s_[10:80, 80:90]])
def test_slices_of_a_reshuffled_dataset_must_not_leak(cuts):
    ds = fl.range(100).shuffle(seed=int(np.sum([abs(cut.start or 0) + abs(cut.stop or 0) for cut in cuts])))
    assert len(list(ds[cuts[1]])) == len(range(100)[cuts[1]])
    for part in [ds[cut] for cut in cuts]:
        with pytest.raises(fl.PlanError, match="Use split"):
            list(part)
    assert not set(ids(ds.epoch(0)[cuts[0]])) & set(ids(ds.epoch(0)[cuts[1]]))


def test_one_short_slice_is_not_taken_for_two_parts():
    assert len(list(fl.range(200).shuffle(seed=0)[100:105])) == 5
