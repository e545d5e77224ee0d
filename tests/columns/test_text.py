"""Bytes and str give the same rows whether they are held as Text, as readers give them, or as objects."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline._columns.text import Text, take_stored
from tests.support.example_messages import plain

SCHEMA = {
    "blob": "bytes",
    "word": "str",
    "grid": "str[2,2]",
    "tags": "bytes[?]",
    "pairs": "str[?,2]",
    "ids": "int64[?]",
}


def make_rows(count=200, longest=30):
    rng = np.random.default_rng(0)

    def words(*shape):
        made = ["".join(rng.choice(list("ab\0é类😀"), rng.integers(longest))) for _ in range(int(np.prod(shape)))]
        return np.array(made, object).reshape(shape)

    return [
        {
            "blob": rng.bytes(rng.integers(longest)),
            "word": words(1)[0],
            "grid": words(2, 2),
            "tags": np.array([rng.bytes(3) for _ in range(rng.integers(4))], object),
            "pairs": words(rng.integers(3), 2),
            "ids": np.arange(rng.integers(3)),
        }
        for _ in range(count)
    ]


def rows_of(dataset):
    return list(map(plain, dataset))


@pytest.fixture(params=[30, 1500], ids=["short", "long"])
def stored(request, tmp_path):
    rows = make_rows(200 if request.param == 30 else 30, request.param)
    return rows, fl.read_tfrecord(fl.from_source(rows).write_tfrecord(tmp_path / "rows"), SCHEMA)


@pytest.mark.filterwarnings("ignore:shuffle")
@pytest.mark.parametrize("block_rows", [None, 3])
def test_shuffles_give_the_rows_and_order_that_objects_get(stored, tune, block_rows):
    tune(block_rows=block_rows, window_bytes=30_000)
    rows, dataset = stored
    unseekable = fl.from_source(lambda: ({"n": n} for n in range(len(rows))))
    texts, objects = (fl.zip(each, unseekable) for each in (dataset, fl.from_source(rows)))
    for options in {}, {"buffer": 10}, {"buffer": 1000}:
        assert rows_of(texts.shuffle(seed=1, **options)) == rows_of(objects.shuffle(seed=1, **options))


def test_caches_zip_and_writers_keep_every_value(stored, tmp_path):
    rows, dataset = stored
    expected = list(map(plain, rows))
    for cached in dataset.cache(), dataset.cache(tmp_path / "cache"):
        assert rows_of(cached) == rows_of(cached) == expected
        assert plain(cached[7]) == expected[7]
    assert rows_of(fl.zip(dataset.select("blob", "word", "grid"), dataset.select("tags", "pairs", "ids"))) == expected
    assert rows_of(fl.read_tfrecord(dataset.write_tfrecord(tmp_path / "again"), SCHEMA)) == expected
    (path,) = dataset.write_parquet(tmp_path / "rows.parquet")
    assert pq.read_table(path).to_pylist() == [
        {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in row.items()}
        for row in rows
    ]
    assert rows_of(fl.read_parquet(path, SCHEMA)) == expected
    singles = dataset.select("blob", "word")
    assert rows_of(fl.read_mindrecord(singles.write_mindrecord(tmp_path / "mind"))) == rows_of(singles)
    raw = dataset.select("blob").write_tfrecord(tmp_path / "raw", payload="raw")
    assert [row["record"] for row in fl.read_tfrecord(raw, payload="raw")] == [row["blob"] for row in rows]


def test_a_shuffle_buffer_takes_blocks_of_every_form(tmp_path, tune):
    """With no schema, a column is dense in one block, ragged in another, and of objects where rows lack it."""
    tune(block_rows=4)
    lengths = [2] * 12 + [1] * 8 + [0, 1, 2, 3] * 3 + [2] * 8 + [None, 1, 2, 1] + [3] * 8
    rows = [
        {"n": np.int64([n])}
        | ({} if size is None else {"t": np.array([b"%d" % n] * size, object), "i": np.arange(size)})
        for n, size in enumerate(lengths)
    ]
    dataset = fl.read_tfrecord(fl.from_source(rows).write_tfrecord(tmp_path / "rows"))
    for count in (20, 40, len(rows)):
        shuffled = rows_of(dataset.take(count).shuffle(seed=0, buffer=6))
        assert shuffled == rows_of(fl.from_source(rows).take(count).shuffle(seed=0, buffer=6))


def test_utf8_is_checked_as_python_checks_it():
    edges = [0, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    cores = [bytes(each) for size in (1, 2, 3) for each in itertools.product(edges, repeat=size)]
    cores += [bytes([lead, *rest]) for lead in edges[-3:] for rest in itertools.product(edges[1:9], repeat=3)]
    values = [
        b"a" * before + core + b"z" * after for core in cores for before, after in [(0, 0), (13, 0), (14, 30), (30, 1)]
    ]
    expected = [value.decode(errors="ignore").encode() == value for value in values]
    assert Text.from_objects(np.array(values, object)).is_utf8().tolist() == expected


def test_arrow_slices_nulls_and_dictionaries(tmp_path, tune):
    tune(block_rows=3)
    words = ["a", None, "é", "", "long" * 9]
    lists = [["x"], [], None, ["y", "z"], [""]]
    table = pa.table({"w": words, "d": pa.array(words).dictionary_encode(), "l": lists})[1:]
    pq.write_table(table, tmp_path / "rows")
    schema = {"w": fl.Field("bytes", b"-"), "d": fl.Field("str", ""), "l": fl.Field("str[?]", ["none"])}
    found = [(row["w"], row["d"], row["l"].tolist()) for row in fl.read_parquet(tmp_path / "rows", schema)]
    assert found == [
        (b"-", "", []),
        ("é".encode(), "é", ["none"]),
        (b"", "", ["y", "z"]),
        (b"long" * 9, "long" * 9, [""]),
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\r\r\n"])
def test_shuffled_lines_of_files_without_a_last_ending(save, ending):
    words = [[f"é{part}{line}" for line in range(5)] for part in range(3)]
    paths = [save(ending.join(json.dumps({"w": w}) for w in part), f"{n}.jsonl") for n, part in enumerate(words)]
    lines = [json.loads(row["text"])["w"] for row in fl.read_text(paths).shuffle(seed=1)]
    assert [row["w"] for row in fl.read_jsonl(paths, {"w": "str"}).shuffle(seed=1)] == lines
    assert sorted(lines) == sorted(itertools.chain(*words))


def test_a_narrow_column_does_not_keep_its_read_buffer():
    data = np.frombuffer(memoryview(np.zeros(1000, np.uint8))[:100], np.uint8)
    assert not np.shares_memory(Text.within(data, np.array([0]), np.array([100])).data, data)
    data = np.zeros(1000, np.uint8)
    assert np.shares_memory(Text.within(data, np.array([0]), np.array([900])).data, data)
    many = Text.within(data, np.arange(100) * 10, np.full(100, 10))
    assert take_stored(many, np.array([3, 5])).data.nbytes == 20
