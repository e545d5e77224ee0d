import csv
import gzip
import io
import json
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from feedline._formats.csv.sink import CsvSink
from feedline._runtime.writing import write

CLEAN = 'id,score,name\n1,0.5,ann\n2,1.25,"b, ""o""\nb"\n3,-4.0,李\n'
ROWS = [
    {"id": 1, "score": 0.5, "name": "ann"},
    {"id": 2, "score": 1.25, "name": 'b, "o"\nb'},
    {"id": 3, "score": -4.0, "name": "李"},
]
SCHEMA = {"id": "int64", "score": "float32", "name": "str"}


def saved_with(lineterminator="\r\n", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    # Newer Pythons' writers refuse a line end that holds the delimiter.
    return text.getvalue().replace("\r\n", lineterminator)


def outcomes(dataset):
    """Each row, or the message of the error in its place."""
    found = []
    for position in range(len(dataset)):
        try:
            found.append(dataset[position])
        except fl.SchemaError as error:
            found.append(str(error))
    return found


@pytest.mark.parametrize("schema", [SCHEMA, None])
@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN[:-1], {}),
        (saved_with(lineterminator="\r\n"), {}),
        (saved_with(lineterminator="\r", quoting=csv.QUOTE_ALL), {}),
        (saved_with(delimiter=";"), {}),
        (saved_with(delimiter="\t"), {}),
        ("\ufeffsep=:\r\n" + saved_with(delimiter=":"), {}),
        (saved_with(lineterminator=",\n"), {}),
        ("\n,,\n" + saved_with(lineterminator="\n\n , ,\n"), {}),
        (CLEAN.replace("id,score,", " id , score, ").replace("1,0.5", " 1 , 0.5"), {}),
        ("Scores\n\n" + CLEAN, {}),
        ("Scores,,\n" + CLEAN, {}),
        ("Scores, May\n" + saved_with(delimiter=";"), {}),
        ('A "title\n\n' + CLEAN, {"skip_rows": 1}),
        (saved_with(delimiter=";").replace(".", ","), {"decimal": ","}),
        (CLEAN.partition("\n")[2], {"names": list(SCHEMA)}),
        (CLEAN.replace("id,score,name", "a,a,c"), {"names": list(SCHEMA), "header": True}),
        (CLEAN.encode("gbk"), {"encoding": "gbk"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (("题\n" + CLEAN).encode("utf-16"), {"encoding": "utf-16", "skip_rows": 1}),
        (gzip.compress(CLEAN.encode()), {}),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, content, arguments, schema):
    dataset = fl.read_csv(save(content), schema, **arguments)
    assert list(dataset) == ROWS
    assert len(dataset) == 3
    assert sorted(dataset.shuffle(seed=1), key=lambda row: row["id"]) == ROWS


@pytest.mark.parametrize("schema", [SCHEMA, None])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved_with(delimiter=";").replace(".", ","), "'score'.*decimal=','"),
        (CLEAN.encode("gbk"), "line 5: column 'name'.*encoding='gbk'"),
        (CLEAN.replace("name", "名字").encode("gbk"), "line 1.*encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        ("1,2.5,3\n4,5.5,6\n", "header=False"),
        ("id,score,name,id\n1,2,3,4\n", "'id' twice"),
        (gzip.compress(CLEAN.encode())[:-6], "cut short"),
    ],
)
def test_an_ambiguous_file_names_its_cause(save, content, message, schema):
    with pytest.raises(fl.FeedlineError, match=f"data.csv.*{message}"):
        list(fl.read_csv(save(content), schema))


def test_names_match_the_schema_in_any_case_and_order(save):
    files = [save(CLEAN, "a.csv"), save("", "b.csv"), save("NAME ;extra;Id;Score\nzed;x;9;2\n", "c.csv")]
    expected = [*ROWS, {"id": 9, "score": 2, "name": "zed"}]
    dataset = fl.read_csv(files, SCHEMA)
    assert list(dataset) == outcomes(dataset) == expected
    assert sorted(dataset.shuffle(seed=0), key=lambda row: row["id"]) == expected
    assert list(fl.read_csv(files, columns="id")) == [{"id": row["id"]} for row in expected]
    with pytest.raises(fl.SchemaError, match=r"c\.csv has a column 'extra'"):
        fl.read_csv(files)
    with pytest.raises(fl.SchemaError, match="no column 'x'"):
        fl.read_csv(files, {"x": fl.Field("int64", default=0)})


@pytest.mark.parametrize("block_rows", [1, 3, None])
def test_a_bad_row_costs_only_itself(save, tune, block_rows):
    tune(block_rows=block_rows)
    lines = ["a,b", "1,x", "oops,x", "", "2,x,y", '3,"two\nlines"', "4", '5,"open', '6,"x"', "300,x", ",x", "0xFF,x"]
    dataset = fl.read_csv(save("\n".join([*lines, "+7.0,x"])), {"a": "int8", "b": "str"})
    expected = [1, "line 3: column 'a': 'oops' does not fit int8", "line 5: expected 2 cells, found 3", 3]
    expected += ["line 8: expected 2 cells, found 1", "line 9: a quoted cell is never closed", 6, "line 11: column"]
    expected += ["line 12: column 'a': it has no value", "line 13: column 'a': '0xFF'", 7]
    for found, wanted in zip(outcomes(dataset), expected, strict=True):
        assert wanted in found if isinstance(wanted, str) else found["a"] == wanted
    rows = iter(dataset)
    assert next(rows)["a"] == 1
    with pytest.raises(fl.SchemaError, match=r"data\.csv: line 3"):
        next(rows)
    with pytest.warns(fl.FeedlineWarning):
        assert [row["a"] for row in dataset.skip_errors()] == [1, 3, 6, 7]


@pytest.mark.parametrize(("kind", "cell"), [("float32", "1e39"), ("float16", "70000"), ("uint8", "-1"), ("bool", "2")])
def test_a_value_that_the_type_would_change_is_refused(save, kind, cell):
    with pytest.raises(fl.SchemaError, match="line 2: column 'a'"):
        list(fl.read_csv(save(f"a\n{cell}\n"), {"a": kind}))


def test_empty_cells(save):
    path = save("n,s,k\n,,1\nNA,NA,2\n3,x,3\n")
    assert list(fl.read_csv(path)) == [{"s": "", "k": 1}, {"s": "NA", "k": 2}, {"n": 3, "s": "x", "k": 3}]
    schema = {"n": fl.Field("int32", default=-1), "s": fl.Field("bytes", default="?"), "new": fl.Field("bool", True)}
    (batch,) = fl.read_csv(path, schema).batch(3)
    assert {name: values.tolist() for name, values in batch.items()} == {
        "n": [-1, -1, 3],
        "s": [b"?", b"NA", b"x"],
        "new": [True] * 3,
    }
    assert batch["n"].dtype == np.int32 and batch["n"].flags.writeable


def test_one_odd_cell_among_numbers_is_pointed_out(save):
    with pytest.warns(fl.FeedlineWarning, match="'n' is mostly numbers.*'#DIV/0!'"):
        assert [row["n"] for row in fl.read_csv(save("n\n1\n#DIV/0!\n2\n"))] == ["1", "#DIV/0!", "2"]


def test_a_space_after_every_delimiter(save):
    assert list(fl.read_csv(save("n, s\n1, a b\n2, \n"))) == [{"n": 1, "s": "a b"}, {"n": 2, "s": ""}]


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_inferred_types_change_no_value(save):
    columns = {
        "zip": (["10001", "02134"], "str"),
        "big": (["1", "9223372036854775808"], "str"),
        "rounded": (["0.5", "9007199254740993"], "str"),
        "phone": (["+4412", "+4413"], "str"),
        "code": (["12e3", "0x10"], "str"),
        "day": (["2020-01-02", "2020-01-03"], "str"),
        "mixed": (["1", "2.5e-3"], "float64"),
        "flag": (["TRUE", "false"], "bool"),
        "whole": (["-9223372036854775808", "0"], "int64"),
    }
    lines = [columns, *zip(*(cells for cells, _ in columns.values()))]
    dataset = fl.read_csv(save("\n".join(map(",".join, lines))))
    assert dataset.schema == {name: kind for name, (_, kind) in columns.items()}
    assert list(dataset[1].values())[:2] == ["02134", "9223372036854775808"]


@pytest.mark.parametrize("late", ["2.5", "007"])
def test_a_value_past_the_rows_that_decide_the_type_is_a_fault(save, late):
    dataset = fl.read_csv(save("n,s\n" + f"1,{'x' * 9000}\n" * 1000 + f"{late},x\n"))
    with pytest.raises(fl.SchemaError, match=f"line 1002: column 'n': '{late}' does not fit int64.*schema"):
        list(dataset)


@pytest.mark.parametrize("seed", range(6))
def test_random_text_reads_as_the_csv_module_wrote_it(save, tune, seed):
    chance = random.Random(seed)
    tune(block_rows=[1, 7, None][seed % 3], threads=1 + seed % 3)
    alphabet = ['"', ",", "\n", "\r\n", " ", "é", "\ufeff", "\0" * (sys.version_info >= (3, 11)), "word" * 300]
    rows = [
        {"a": "".join(chance.choices(alphabet, k=chance.randrange(6))), "n": n, "b": chance.choice(alphabet)}
        for n in range(400)
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    dataset = fl.read_csv(save(text.getvalue()), {"a": "str", "n": "int64", "b": "str"})
    assert list(dataset) == rows
    assert sorted(dataset.shuffle(seed=seed), key=lambda row: row["n"]) == rows


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("seed", range(4))
def test_scanning_and_seeking_agree_on_any_text(save, tune, seed):
    tune(block_rows=[1, 5, 64, None][seed])
    text = "a,b\n" + "".join(random.Random(seed).choices('""",,\n\r x', k=3000))
    dataset = fl.read_csv(save(text), {"a": "str", "b": "str"})
    rows = [row for row in outcomes(dataset) if isinstance(row, dict)]
    assert len(rows) > 20
    assert list(dataset.skip_errors()) == rows


@pytest.mark.parametrize("form", ["plain", "gzip", "utf-16"])
def test_resuming_at_every_row(save, tune, form):
    tune(block_rows=2)
    content = {"plain": CLEAN, "gzip": gzip.compress(CLEAN.encode()), "utf-16": CLEAN.encode("utf-16")}[form]
    dataset = fl.read_csv([save(content)] * 2, encoding="utf-16" if form == "utf-16" else "utf-8")
    for stop in range(7):
        first, second = iter(dataset), iter(pickle.loads(pickle.dumps(dataset)))
        head = [next(first) for _ in range(stop)]
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert head + list(second) == ROWS * 2


def test_a_changed_file_is_indexed_again(save):
    dataset = fl.read_csv(save(CLEAN), SCHEMA)
    assert len(dataset) == 3
    save("name,id,score\nq,5,6\n")
    assert outcomes(dataset) == [{"id": 5, "score": 6, "name": "q"}]


def test_plain_quotes_and_no_header(save):
    path = save('"Hi" she said\t1\n"open\t2\n')
    expected = [{"column_0": '"Hi" she said', "column_1": 1}, {"column_0": '"open', "column_1": 2}]
    assert list(fl.read_csv(path, header=False, quoting=False)) == expected
    assert [row["n"] for row in fl.read_csv(path, {"s": "str", "n": "int8"}, header=False, quoting=False)] == [1, 2]


@pytest.mark.parametrize(
    "arguments",
    [{"delimiter": "::"}, {"header": 0}, {"names": "ab"}, {"names": ["a", "a"]}, {"skip_rows": -1}, {"decimal": ";"}],
)
def test_arguments_are_checked_at_once(save, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        fl.read_csv(save(CLEAN), **arguments)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_reading_leaves_no_threads_and_works_after_fork(save, tmp_path):
    script = """if True:
        import os, sys, time, feedline as fl
        assert "pyarrow" not in sys.modules
        import pyarrow
        threads = len(os.listdir("/proc/self/task"))
        table = fl.read_csv(sys.argv[1])
        both = fl.concat([table, fl.read_parquet(table.write_parquet(sys.argv[2]))])
        assert len(list(both)) == 6
        while len(os.listdir("/proc/self/task")) > threads:
            time.sleep(0.01)
        if not os.fork():
            os._exit(len(list(both)))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 6
    """
    subprocess.run([sys.executable, "-c", script, save(CLEAN), tmp_path / "t.parquet"], check=True, timeout=20)


def write_csv(rows, path, **arguments):
    return write(fl.from_source(rows)._plan, 0, lambda: CsvSink(path, **arguments))


@pytest.mark.parametrize(("name", "compression"), [(".csv", None), (".csv.gz", "gzip")])
def test_written_values_read_back(tmp_path, name, compression):
    texts = ["", " a ", 'q"', "a,b;c", "x\r\ny", "=1+1", "-5", "李"]
    rows = [{"s": text, "f": n / 3, "i": 2**62 + n, "b": n % 2 == 0} for n, text in enumerate(texts)] + [{"s": ""}]
    paths = write_csv(rows, tmp_path / f"t{name}", shards=2, compression=compression, escape_formulas=False)
    assert list(map(os.path.basename, paths)) == [f"t-0000{n}-of-00002{name}" for n in range(2)]
    assert list(fl.read_csv(paths)) == rows


def test_formulas_are_written_as_text(tmp_path):
    with pytest.warns(fl.FeedlineWarning, match="apostrophe"):
        (path,) = write_csv([{"=h": text, "n": -1} for text in ("=A1", "@x", "-2+3", "-2")], tmp_path / "t.csv")
    assert (tmp_path / path).read_text() == "'=h,n\n'=A1,-1\n'@x,-1\n'-2+3,-1\n-2,-1\n"


@pytest.mark.parametrize("row", [{"a": [1, 2]}, {"a": b"\xff"}, {"a": 1, "b": 2}])
def test_a_row_that_csv_cannot_hold_is_an_error(tmp_path, row):
    with pytest.raises(fl.SchemaError, match="record 1: column"):
        write_csv([{"a": 1}, row], tmp_path / "t.csv")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("schema", [{"x": "float64"}, None])
@pytest.mark.parametrize("header", ["x\n", ""])
def test_a_lone_column_of_decimal_commas_is_not_cut_at_them(save, header, schema):
    dataset = fl.read_csv(save(header + "1,5\n3\n-2,25\n"), schema, header=bool(header), decimal=",")
    assert [list(row.values()) for row in dataset] == [[1.5], [3], [-2.25]]


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        ("a,b\n1,5\n", {}),
        ("1,5\n", {"names": ["a", "b"]}),
        ("1,5\n", {"header": False, "delimiter": ","}),
        ('1,"5,0"\n', {"header": False}),
    ],
)
def test_commas_may_be_both_delimiter_and_decimal_mark(save, content, arguments):
    assert [list(row.values()) for row in fl.read_csv(save(content), decimal=",", **arguments)] == [[1, 5]]


def test_points_that_may_group_thousands_are_not_taken_for_decimal_marks(save):
    with pytest.raises(fl.SchemaError, match=r"'price' looks like numbers with decimal commas"):
        fl.read_csv(save("id;price\n1.200;1.234,5\n3;2.500,0\n"))
    with pytest.raises(fl.SchemaError, match=r"line 3.*'a'.*'1\.000', the point may group thousands"):
        list(fl.read_csv(save("a;b\n2.0;1\n1.000;1\n"), {"a": "int64"}))
    assert list(fl.read_csv(save("a,b\n1.000,1\n"), {"a": "int64"})) == [{"a": 1}]
    assert list(fl.read_csv(save("a;b\n1,000;1\n"), {"a": "int64"}, decimal=",")) == [{"a": 1}]
