"""Titles, missing headers, plain and escaped quotes and stray CRs give the right rows, or a useful error."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import feedline as fl
import feedline.compat.mindspore.dataset as ds
import feedline.compat.tensorflow as tf

STOCK = [["name", "qty"], ["bolt", "1"], ["nut", "3"], ["screw", "7"]]
REVIEWS = [["text", "label"], ["good", "pos"], ["bad", "neg"], ["dull", "meh"]]
WIDE = [["id", "day", "price", "city"], ["1", "2024-01-02", "2.5", "Oslo"], ["2", "2024-01-03", "4.5", "Rome"]]
TITLES = [
    "Stock report\n",
    "Stock report\n\n",
    "Stock report{0}\n",
    '"Stock, March 2024"\n',
    "Stock report\nMade by ACME\nMarch 2024\nDraft\nPage 1\n\n",
    "# exported\n# v2\n",
    "#exported\n",
    '# it\'s 5" wide, or so, "they say\n',
    "# a note, with two, commas, or more, of them\n" * 40 + "#\n",
    "库存报告\n",
]
SWALLOWING = 'id\ttext\tlabel\n1\t"Well, he began\t0\n2\tplain\t1\n3\tand so it ended."\t0\n4\tlast\t1\n'


def text_of(table, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in table)


def cells(dataset):
    """The names, and then each row as text."""
    rows = list(dataset)
    assert len(dataset) == len(rows) and dataset[len(rows) - 1] == rows[-1]
    return [list(rows[0]), *([str(value) for value in row.values()] for row in rows)]


@pytest.mark.parametrize(("table", "delimiter"), [(STOCK, ","), (REVIEWS, ","), (WIDE, ";"), (REVIEWS, "\t")])
@pytest.mark.parametrize("title", TITLES, ids=range(len(TITLES)))
def test_a_title_or_comments_are_passed_over(save, title, table, delimiter):
    path = save(title.format(delimiter * (len(table[0]) - 1)) + text_of(table, delimiter))
    assert cells(fl.read_csv(path)) == table
    assert cells(fl.read_csv(path, dict.fromkeys(table[0], "str"))) == table


@pytest.mark.parametrize("table", [STOCK, WIDE])
@pytest.mark.parametrize(
    "title", ["Stock, March 2024\n", "# exported, v2\n", "Stock, all, of, it, 2024\n", "Report\nName, by size\n"]
)
def test_a_title_with_commas_over_numbers_is_passed_over(save, title, table):
    path = save(title + text_of(table))
    assert cells(fl.read_csv([path, save(text_of(table), "b.csv"), path])) == table + table[1:] * 2
    assert cells(fl.read_csv(path, header=True, names=list("abcd")[: len(table[0])]))[1:] == table[1:]
    assert cells(fl.read_csv(path, columns=table[0][0])) == [row[:1] for row in table]


@pytest.mark.parametrize(
    ("title", "table"),
    [("Reviews, March 2024\n", REVIEWS), ("# exported, v2\n", REVIEWS), ("Exported,2024-03-01\n", STOCK)],
)
def test_a_title_that_could_be_the_header_is_refused(save, title, table):
    path = save(title + text_of(table))
    with pytest.raises(fl.SchemaError, match=r"data\.csv: line 1.*skip_rows=1.*header=True"):
        fl.read_csv(path)
    assert cells(fl.read_csv(path, skip_rows=1)) == cells(fl.read_csv(path, columns=table[0])) == table


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize(
    "content",
    [
        "#,name\n1,ann\n2,bob\n",
        "#id,colour\n#1,red\n#2,blue\n3,pink\n",
        "#name,city\nann,Oslo\nbob,Rome\n",
        "# x,y\n1.5,2.5\n3.5,4.5\n",
        "colour\n#fff\n#000\n",
        "country,2019,2020\nChad,1.5,2.5\nPeru,3.5,4.5\n",
        "0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n",
        "id,1,2\n7,3,4\n8,5,6\n",
        "name,qty\nbolt,unknown\nnut,3\nscrew,4\n",
        "id,tags\n1,a;b;c\n2,d;e;f\n",
        "q1,q2\nyes,no\nno,no\n",
        "text,label\nit was very good indeed,pos\nit was not good at all,neg\n",
    ],
)
def test_an_unusual_header_is_still_the_header(save, content):
    assert cells(fl.read_csv(save(content))) == list(csv.reader(io.StringIO(content)))


@pytest.mark.parametrize(
    "content",
    [
        "5.1,3.5,setosa\n4.9,3.0,virginica\n",
        "5.1,3.5,setosa\n",
        "0\t0\t\t68fd1e64\n1\t2\t0\t80e26c9b\n0\t1\t1\tfb936136\n",
        "0,1,2\n3,4,5\n",
        "?,7,ann\n2,8,bob\n",
        "39, State-gov, 77516\n50, Private, 83311\n",
        "ham\tSee you\nspam\tWin\nham\tOK\n",
        "img_001.jpg,cat\nimg_002.jpg,dog\n",
        "2024-01-02,rain\n2024-01-03,sun\n",
        "it was very good indeed\tpos\nit was not good at all\tneg\n",
        "Great!,1\nit was not good at all,0\nit was not bad at all,1\n",
        "ann,1999\nbob,2004\n",
        "#fff,1\n#000,2\nred,3\n",
        "ann;1,5\nbob;2,5\ncy;3\n",
    ],
)
def test_a_first_row_of_values_is_never_taken_for_the_header(save, content):
    path, decimal = save(content), "," if ";" in content else "."
    with pytest.raises(fl.SchemaError, match=r"data\.csv: line 1 .*header=False"):
        fl.read_csv(path, decimal=decimal)
    assert len(fl.read_csv(path, header=False, decimal=decimal)) == content.count("\n")


def test_comments_above_a_file_with_no_header(save):
    assert cells(fl.read_csv(save("# note\n1\t2\n3\t4\n"), header=False))[1:] == [["1", "2"], ["3", "4"]]
    assert cells(fl.read_csv(save("# one\t2\nthree\t4\n"), header=False))[1:] == [["# one", "2"], ["three", "4"]]


def test_the_user_may_vouch_for_a_header_of_numbers(save):
    assert cells(fl.read_csv(save("10,20\n1,2\n"), header=True)) == [["10", "20"], ["1", "2"]]


@pytest.mark.parametrize(
    ("content", "schema"),
    [
        ("Title\n1\t2\n3\t4\n", None),
        ("# note\n1,2\n3,4\n", None),
        ("text\nwell, yes\nno, thanks\n", None),
        ("tags\nred,big\nblue,small\n", None),
        ("a,b\nx,y,z\nu,v,w\nr,s,t\n", None),
        ("bolt,1\nname,qty\nnut,3\n", {"name": "str", "qty": "int64"}),
        ("a,b\r1,2\n", None),
    ],
)
def test_rows_that_may_be_values_are_not_passed_over(save, content, schema):
    with pytest.raises(fl.SchemaError):
        list(fl.read_csv(save(content), schema))


@pytest.mark.parametrize(
    "content",
    [
        SWALLOWING,
        SWALLOWING.replace("\n", "\r\n"),
        SWALLOWING.replace(",", "").replace("\t", ","),
        'en\tde\n"Well\tNun\nyes"\tja\nno\tnein\n',
        'a\tb\tc\nx\t"Well\ty\nz\tw\tend"\n',
    ],
)
def test_plain_quotes_do_not_merge_rows(save, content):
    path = save(content)
    with pytest.raises(fl.SchemaError, match=r"data\.csv: line 2.*quoting=False"):
        list(fl.read_csv(path))
    expected = [line.split("\t" if "\t" in content else ",") for line in content.splitlines()]
    assert cells(fl.read_csv(path, quoting=False)) == expected


def test_a_plain_quote_costs_one_row_and_can_be_vouched_for(save):
    with pytest.warns(fl.FeedlineWarning):
        assert [row["id"] for row in fl.read_csv(save(SWALLOWING)).skip_errors()] == [2, 3, 4]
    expected = list(csv.reader(io.StringIO(SWALLOWING), delimiter="\t"))
    assert cells(fl.read_csv(save(SWALLOWING), quoting=True)) == expected


@pytest.mark.parametrize(
    ("delimiter", "text"), [(",", "hello\nworld, again"), (",", "it cost\n5,000"), ("\t", "def f():\n\treturn 1")]
)
def test_quoted_lines_that_hold_a_delimiter_by_chance_are_one_cell(save, delimiter, text):
    assert list(fl.read_csv(save(f'n{delimiter}s\n1{delimiter}"{text}"\n'))) == [{"n": 1, "s": text}]


def as_spark_writes(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if set(text) & set('",\n') or not text else text


@pytest.mark.parametrize("escape", [None, "\\"])
def test_backslash_escapes(save, tune, escape):
    tune(block_rows=7)
    chance = random.Random(0)
    texts = ["".join(chance.choices('"\\,\nab', k=chance.randrange(6))) for _ in range(300)]
    path = save("n,s,t\n" + "".join(f"{n},{as_spark_writes(text)},x\n" for n, text in enumerate(texts)))
    assert [row[1] for row in cells(fl.read_csv(path, escape=escape))[1:]] == texts


def test_a_late_backslash_escape_is_named_and_a_windows_path_is_none(save):
    path = save("n,s\n" + "1,x\n" * 20_000 + '2,"say \\"no\\""\n')
    with pytest.raises(fl.SchemaError, match=r"line 20002.*backslash.*escape="):
        list(fl.read_csv(path))
    assert fl.read_csv(path, escape="\\")[20_000]["s"] == 'say "no"'
    assert [row["s"] for row in fl.read_csv(save('s,n\n"C:\\",1\n"\\\\host\\",2\n'))] == ["C:\\", "\\\\host\\"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
def test_a_stray_cr_ends_no_line(save, ending, pack):
    def saved(*lines):
        return save(pack("".join(line + ending for line in lines).encode()))

    texts = ["one\rtwo\rthree", "\rfour\x1b", "five"]
    assert [row["text"] for row in fl.read_text(saved(*texts))] == texts
    assert len(fl.read_text(saved(*texts))) == 3
    for quoting in True, False:
        assert [row["s"] for row in fl.read_csv(saved("s", *texts), quoting=quoting)] == texts
    assert list(fl.read_csv(saved("s\r,n", '"a"\r,1', "b\rc,2")))[1] == {"s": "b\rc", "n": 2}
    for schema in None, {"a": "int64"}:
        assert list(fl.read_jsonl(saved('{"a":\r1}', '{"a": 2}'), schema)) == [{"a": 1}, {"a": 2}]


def test_a_file_of_crs_may_end_with_an_lf(save):
    assert [row["text"] for row in fl.read_text(save("a\rb\rc\n"))] == ["a", "b", "c"]
    assert cells(fl.read_csv(save(text_of(STOCK).replace("\n", "\r", 3)))) == STOCK


def test_a_stray_cr_in_a_long_first_line(save):
    assert len(fl.read_text(save("a\rb" + "c" * 200_000 + "\nd\n"))) == 2


def test_convert_types_a_column_from_all_its_rows(save, tmp_path):
    filler = "x" * 9000
    first = save("price,code,late,note\n" + f"1,7,,{filler}\n" * 1000, "a.csv")
    second = save("price,code,late,note\n2.5,007,4,y\n", "b.csv")
    command = [sys.executable, "-m", "feedline", "convert", first, second, tmp_path / "out.parquet", "--json"]
    assert json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["rows"] == 1001
    rows = pq.read_table(tmp_path / "out.parquet", columns=["price", "code", "late"]).to_pylist()
    assert [rows[0], rows[-1]] == [{"price": 1.0, "code": "7", "late": None}, {"price": 2.5, "code": "007", "late": 4}]


def test_the_mindspore_layer(save):
    def read(dataset):
        return [[cell.item() for cell in row] for row in dataset.create_tuple_iterator(output_numpy=True)]

    assert read(ds.CSVDataset(save("Stock report\n" + text_of(STOCK)), shuffle=False)) == STOCK[1:]
    assert read(ds.TextFileDataset(save("a\rb\nc\n"), shuffle=False)) == [["a\rb"], ["c"]]
    assert ds.text.Vocab.from_file(str(save("a\rb\nc\n"))).vocab() == {"a\rb": 0, "c": 1}
    with pytest.raises(RuntimeError, match="look like rows"):
        read(ds.CSVDataset(save(SWALLOWING), "\t"))


def test_the_tensorflow_layer(save):
    with pytest.raises(ValueError, match="header=False"):
        tf.data.experimental.make_csv_dataset(str(save(text_of(STOCK[1:]))), 1)
    with pytest.raises(Exception, match="use_quote_delim=False"):
        list(tf.data.experimental.CsvDataset(str(save(SWALLOWING)), [""] * 3, field_delim="\t"))


@pytest.mark.parametrize(
    "table",
    [
        [["country", "2019", "2020"], ["NO", "1999", "2510"], ["SE", "701", "950"], ["DK", "4001", "1850"]],
        [["Timestamp", "What did you think of it?"], ["2024/01/02 9:00:00 AM GMT+1", "I liked it a lot"]],
        [[*map(str, range(12)), "label"], [*"7" * 12, "cat"], [*"3" * 12, "dog"]],
    ],
)
def test_a_header_that_resembles_its_rows_in_part_is_read(save, table):
    assert cells(fl.read_csv(save(text_of(table)))) == table


@pytest.mark.parametrize("content", ["Go.\tVa !\nRun!\tCours !\nWho?\tQui ?\n", "ann,,\nbob,3,4\ncy,5,6\n"])
def test_a_first_row_of_short_sentences_or_with_gaps_is_not_lost(save, content):
    with pytest.raises(fl.SchemaError, match="header=False"):
        fl.read_csv(save(content))
    assert len(fl.read_csv(save(content), header=False)) == 3


def test_a_labelled_line_of_the_table_s_width_is_a_title(save):
    assert cells(fl.read_csv(save("Source:,World Bank\n" + text_of(STOCK)))) == STOCK


def test_a_title_over_one_column_is_not_taken_for_its_name(save):
    path = save("Daily river levels\nlevel\n1\n2\n")
    with pytest.raises(fl.SchemaError, match="skip_rows=1"):
        fl.read_csv(path)
    assert cells(fl.read_csv(path, {"level": "int64"})) == [["level"], ["1"], ["2"]]
    assert len(fl.read_csv(path, {"Daily river levels": "str"})) == 3
