"""CSV files that have a space after each delimiter, as people type them."""

import csv
import io
import random

import pytest

import feedline as fl


@pytest.mark.parametrize("delimiter", ",;")
def test_a_quote_after_the_space_opens_a_cell(tmp_path, delimiter):
    rng = random.Random(0)

    def cell():
        text = "x" + "".join(rng.choices(["a", " ", '"', "\n", delimiter, f'{delimiter} "'], k=rng.randrange(5)))
        return '"' + rng.choice(["", " "]) + text.replace('"', '""') + '"' if rng.random() < 0.7 else 'b"c'

    lines = [["n", f'"one{delimiter}two"', "last"], *([str(n), cell(), cell()] for n in range(300))]
    text = "\n".join(f"{delimiter} ".join(line) for line in lines)
    (path := tmp_path / "typed.csv").write_text(text)
    expected = list(csv.DictReader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
    ds = fl.read_csv(path)
    assert [row | {"n": str(row["n"])} for row in ds] == expected
    assert sorted(ds.shuffle(seed=0), key=lambda row: row["n"]) == list(ds)


def test_quoted_numbers_and_a_first_cell_with_a_space(tmp_path):
    (path := tmp_path / "typed.csv").write_text('a, b\n"x", "1.5"\n" y", 2\n')
    assert list(fl.read_csv(path, {"a": "str", "b": "float32"})) == [{"a": "x", "b": 1.5}, {"a": " y", "b": 2}]


@pytest.mark.parametrize(
    "text, options",
    [
        ('1, "x, y"\n2, z\n', {"names": ["a", "b"]}),
        ('1, "x, y"\n2, z\n', {"header": False}),
        ('a, b,\n1, "x, y",\n2, z,\n', {}),
    ],
)
def test_no_header_or_a_delimiter_at_the_end(tmp_path, text, options):
    (path := tmp_path / "typed.csv").write_text(text)
    assert [list(row.values()) for row in fl.read_csv(path, **options)] == [[1, "x, y"], [2, "z"]]


def test_one_row_of_values_does_not_make_the_spaces_padding(tmp_path):
    (path := tmp_path / "strict.csv").write_text("1, x\n2,y\n")
    assert [row["b"] for row in fl.read_csv(path, names=["a", "b"])] == [" x", "y"]


@pytest.mark.parametrize("text", ['a,b\n1, "x, y"\n', 'a, b\n1,  "x, y"\n', 'a,b,c\n1, "x\ny",2\n'])
def test_other_spaces_before_a_quote_are_named(tmp_path, text):
    (path := tmp_path / "typed.csv").write_text(text)
    with pytest.raises(fl.SchemaError, match=r"line 2: .*remove the spaces"):
        list(fl.read_csv(path))


def test_without_such_a_header_the_quote_is_text(tmp_path):
    (path := tmp_path / "strict.csv").write_text('a,b\nx, "y"\n')
    assert list(fl.read_csv(path)) == [{"a": "x", "b": ' "y"'}]
