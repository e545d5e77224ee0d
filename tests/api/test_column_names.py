"""A name in `columns=` that the data lacks is not passed over in silence."""

import warnings

import numpy as np
import pytest

import feedline as fl
from tests.support.command import outcome, output

ROWS = [{"label": 1, "ids": [1, 2]}] * 300 + [{"label": 2, "rare": 7}]


@pytest.fixture(params=["tfrecord", "jsonl"])
def data(request, tmp_path):
    """A file of ROWS, and its reader."""
    path = tmp_path / f"rows.{request.param}"
    if request.param == "tfrecord":
        fl.from_source(ROWS).write_tfrecord(path)
    else:
        path.write_text("\n".join(map(str, ROWS)).replace("'", '"'))
    return path, getattr(fl, f"read_{request.param}")


@pytest.mark.parametrize(("name", "hint"), [("lable", "did you mean 'label'"), ("zzz", "'ids', 'label', 'rare'")])
def test_a_name_that_no_record_has_gets_a_warning(data, name, hint):
    path, read = data
    with pytest.warns(fl.FeedlineWarning, match=f"{path.name}.* {name!r}; .*{hint}") as caught:
        ds = read(path, columns=["ids", name])
    assert [each.filename for each in caught] == [__file__]
    assert [list(row) for row in ds] == [["ids"]] * 300 + [[]]


def test_a_rare_key_gets_none(data):
    path, read = data
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [np.sum(row["rare"]) for row in read(path, columns="rare") if row] == [7]


def test_the_command_looks_at_every_row(tmp_path):
    fl.from_source(ROWS[:1] * 1500 + ROWS[-1:]).write_tfrecord(path := tmp_path / "rows")
    output("convert", path, tmp_path / "out.jsonl", "--columns", "label,rare")
    status, _, said = outcome("convert", path, tmp_path / "other.jsonl", "--columns", "lable")
    assert status == 1 and "no column 'lable'" in said and "warning" not in said
