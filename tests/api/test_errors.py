"""An error carries its cause and its remedies as data, and each front end words them in its own terms."""

import ast
import copy
import pickle
import string

import pytest

import feedline as fl
from feedline._cli import error_hints as command
from feedline.compat.mindspore import _error_hints as mindspore
from feedline.compat.tensorflow._graph import failures as tensorflow
from tests.support.paths import ROOT


def test_an_error_has_its_cause_and_its_hints(save):
    path = save("Reviews, May\ntext,label\ngood,pos\n")
    with pytest.raises(fl.SchemaError) as caught:
        list(fl.read_csv(path))
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)), copy.copy(caught.value):
        assert error.cause == f"{path}: line 1: 'Reviews' looks like a title, and line 2 like the header"
        assert [(hint.code, hint.values) for hint in error.hints] == [
            ("csv_title", {"lines": 1}),
            ("csv_first_is_header", {}),
        ]
        assert str(error) == f"{error.cause}. If so, pass skip_rows=1; if the first is the header, pass header=True"


def test_damage_keeps_its_hints_in_another_process(tmp_path):
    (path,) = fl.range(3).write_tfrecord(tmp_path / "rows")
    with open(path, "r+b") as file:
        file.seek(-1, 2)
        file.write(b"?")
    with pytest.raises(fl.CorruptRecordError) as caught:
        list(fl.read_tfrecord(path))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.record, error.rows, error.problem) == (2, 1, "the record's content does not match its checksum")
    assert [hint.code for hint in error.hints] == ["restore", "skip_damage"]


def test_every_kind_of_error_is_exported():
    assert set(fl.errors.__all__) - set(fl.__all__) == {"Hint"}


@pytest.mark.parametrize("wordings", [command.WORDINGS, mindspore.WORDINGS, tensorflow._WORDINGS])
def test_each_wording_fits_a_hint_of_the_engine(wordings):
    values = {}
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(text) if "Hint(" in (text := path.read_text("utf-8")) else ast.Pass()):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Hint" and len(node.args) > 1:
                values[getattr(node.args[1], "value", None)] = {keyword.arg for keyword in node.keywords}
    for code, template in wordings.items():
        assert {name for _, name, _, _ in string.Formatter().parse(template) if name} <= values[code], code
