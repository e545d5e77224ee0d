"""`batch(ragged=...)`, and the stages that may follow it. The random plans and ranks draw it too."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl

HISTORIES = [list(range(number, number + number % 4)) for number in range(10)]
SCHEMA = {"id": "int64", "h": "int64[?]"}


@pytest.fixture
def rows(tmp_path):
    ds = fl.from_arrays({"id": np.arange(10), "h": [np.array(each, np.int64) for each in HISTORIES]})
    return fl.read_tfrecord(ds.write_tfrecord(tmp_path / "rows"), SCHEMA)


@pytest.fixture
def batches(rows):
    return rows.batch(4, ragged="h")


def joined(batches, name="h"):
    """The rows of all the batches, each of which must be a sound Ragged."""
    found = []
    for ragged in (batch[name] for batch in batches):
        assert type(ragged) is fl.Ragged and ragged.offsets.dtype == np.int64
        assert (ragged.offsets[0], ragged.offsets[-1]) == (0, len(ragged.values))
        found += [ragged.values[start:stop].tolist() for start, stop in itertools.pairwise(ragged.offsets)]
    return found


@pytest.mark.parametrize("block_rows", [1, 3, None])
@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("int64[?]", HISTORIES),
        ("int64[?]", [[]] * 5),
        ("int32[2]", [[1, 2], [3, 4], [5, 6]]),
        ("float32[?,2]", [[[1.5, 2]], [], [[3, 4], [5, 6]], [[7, 8]], []]),
        ("bytes[?]", [[b"a\0", b""], [], [b"b"], [b"c"], [b"d"]]),
        ("str[?]", [["é"], ["a", "b"], []]),
    ],
)
def test_every_form_of_a_column_gives_the_same(tmp_path, tune, block_rows, field, values):
    tune(block_rows=block_rows)
    field = fl.Field(field)
    arrays = [np.array(each, field.dtype).reshape(len(each), *field.shape[1:]) for each in values]
    given = fl.from_arrays({"h": arrays, "padded": arrays})
    schema = dict.fromkeys(["h", "padded"], field)
    records = fl.read_tfrecord(given.write_tfrecord(tmp_path / "rows"), schema)
    table = fl.read_parquet(given.write_parquet(tmp_path / "rows.parquet"), schema)
    for ds in given, records, records.map(dict), records.cache(), table:
        for _ in range(2):
            found = list(ds.batch(2, pad=0, ragged=["h"]))
            assert joined(found) == values
            assert all(type(batch["padded"]) is np.ndarray for batch in found)
            assert {batch["h"].values.dtype for batch in found} == {field.dtype}
            found[0]["h"].values[:] = found[0]["h"].offsets[:] = 9
            assert joined(found[1:]) == values[2:]
    assert records.batch(2, ragged="h").schema["h"] == f"{field.type}[?,?{',2' * (len(field.shape) - 1)}]"


def test_rows_with_no_schema_may_lack_the_key_or_be_feature_lists(tmp_path):
    given = [{"h": [1, 2]}, {"other": 1}, {"h": []}, {"h": np.int8([3])}]
    (batch,) = fl.from_source(given).map(lambda row: {**row, "other": 1}).batch(4, ragged="h")
    assert (joined([batch]), batch["h"].values.dtype) == ([[1, 2], [], [], [3]], np.int64)
    assert ["h" in each for each in fl.from_source(given).batch(1, ragged="h")] == [True, False, True, True]
    steps = fl.from_source([{"h": [np.arange(2)] * count} for count in (2, 1)]).write_tfrecord(tmp_path / "steps")
    assert joined(fl.read_tfrecord(steps).batch(2, ragged="h")) == [[[0, 1]] * 2, [[0, 1]]]


def test_buckets_may_be_ragged(rows):
    assert joined(rows.bucket("h", [2], 9, ragged="h")) == sorted(HISTORIES, key=lambda each: len(each) >= 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"ragged": "hh"}, fl.SchemaError, "no column 'hh'"),
        ({"ragged": "id"}, fl.SchemaError, "'id' cannot be ragged: it is one int64"),
        ({"ragged": True}, TypeError, "ragged must name a column"),
        ({"ragged": [1]}, ValueError, "as str"),
        ({"ragged": "h", "pad": {"h": 0}}, ValueError, "both pad and ragged"),
    ],
)
def test_bad_names_are_refused(rows, arguments, error, message):
    with pytest.raises(error, match=message):
        rows.batch(2, **arguments)
    with pytest.raises(error, match=message):
        list(rows.map(dict).bucket("h", [2], 2, **arguments))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (1, r"it is one int64 in .*record 3"),
        (["a"], r"shape \(1,\) of float64 in .*record 2, but shape \(1,\) of text in .*record 3"),
        ([[1.0]], r"shape \(1, 1\) of float64 in .*record 3, and rows may differ only in their first axis"),
        ([[1], [2, 3]], r"its steps differ in shape in .*record 3"),
        ([2**53 + 1], r"record 3: the value \d+ does not fit float64"),
    ],
)
def test_a_bad_row_costs_its_batch_and_is_named(bad, message):
    ds = fl.from_source([{"h": each} for each in ([0.0], [1.0], [2.0], bad, [4.0])]).batch(2, ragged="h")
    with pytest.raises(fl.SchemaError, match=f"column 'h' cannot be ragged: .*{message}"):
        list(ds)
    with pytest.warns(fl.FeedlineWarning):
        assert joined(ds.skip_errors()) == [[0], [1], [4]]


def doubled(batch):
    return {**batch, "h": fl.Ragged(2 * batch["h"].values, batch["h"].offsets)}


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"workers": 1, "processes": True}])
def test_a_function_takes_and_returns_one(batches, options):
    expected = [[2 * item for item in each] for each in HISTORIES]
    assert joined(batches.map_batches(doubled, **options)) == expected
    assert batches.map(doubled).schema == {"id": "int64[4]", "h": "int64[4,?]"}


def test_what_a_function_returns_is_copied_and_checked(rows):
    reused = fl.Ragged([0, 0], [0, 2])

    def refilled(row):
        reused.values[:] = row["id"]
        return {"h": reused}

    assert joined(list(rows.map(refilled))) == [[number] * 2 for number in range(10)]
    reused.offsets = reused.offsets[1:]
    with pytest.raises(ValueError, match="must start at 0"):
        list(rows.map(refilled))
    made = rows.map_batches(lambda batch: {"h": fl.Ragged.from_rows(batch["h"])}, 3)
    assert [row["h"].tolist() for row in made] == HISTORIES
    assert [row["h"].tolist() for row in fl.from_arrays({"h": fl.Ragged.from_rows(HISTORIES)})] == HISTORIES


class Noisy(fl.ext.RandomStep):
    def apply(self, values, random):
        return values + 100 * random.integers(1, 9, (1,))


class Summed(fl.ext.RandomStep):
    def apply(self, values, random):
        return values.sum(axis=1)


@pytest.mark.parametrize("size", [1, 4])
def test_a_step_works_on_each_row(rows, size):
    batches, padded = rows.batch(size, ragged="h"), rows.batch(size, pad=0)
    noisy = [row.tolist() for batch in padded.transform("h", Noisy()) for row in batch["h"]]
    assert joined(batches.transform("h", Noisy())) == [row[: len(each)] for row, each in zip(noisy, HISTORIES)]
    sums = np.concatenate([batch["h"] for batch in batches.transform("h", Summed())])
    assert sums.tolist() == list(map(sum, HISTORIES))
    assert joined(batches.transform("h", lambda ragged: ragged[::-1]).take(1)) == HISTORIES[:size][::-1]


def test_expressions_work_on_each_row(batches):
    history = fl.col("h")
    for ds in batches, batches.map(dict):
        found = list(ds.with_columns(last=history[-2:], moved=history - fl.col("id"), count=history.length()))
        assert joined(found, "last") == [each[-2:] for each in HISTORIES] and joined(found) == HISTORIES
        assert joined(found, "moved") == [list(range(len(each))) for each in HISTORIES]
        assert np.concatenate([batch["count"] for batch in found]).tolist() == list(map(len, HISTORIES))


def test_ragged_images_stay_ragged():
    images = fl.from_arrays({"x": [np.full((height, 4, 3), height, np.uint8) for height in (4, 6, 5)]})
    step = fl.image.Resize((2, 2))
    assert joined(images.batch(2, ragged="x").transform("x", step), "x") == [
        row["x"].tolist() for row in images.transform("x", step)
    ]


@pytest.mark.parametrize(
    "again",
    [
        lambda ds: ds.batch(2),
        lambda ds: ds.batch(2, pad=0, ragged="h"),
        lambda ds: ds.bucket("h", [2], 2),
        lambda ds: ds.bucket("id", [2], 2),
        lambda ds: ds.pack("h", 8),
    ],
)
def test_it_is_not_batched_again(batches, again):
    with pytest.raises(fl.SchemaError, match=r"a Ragged cannot be batched or packed. Call unbatch\(\) first"):
        list(again(batches.take(2)))


def test_batches_are_taken_apart_reordered_and_indexed(batches):
    assert [row["h"].tolist() for row in batches.unbatch()] == HISTORIES
    assert joined(batches.unbatch().batch(3, ragged="h")) == joined(batches.map_batches(dict, 2)) == HISTORIES
    for shuffled in batches.shuffle(seed=1), batches.shuffle(seed=1, buffer=2), batches.filter(bool).shuffle(seed=1):
        found = list(shuffled)
        assert joined(found) == [HISTORIES[number] for batch in found for number in batch["id"]]
    assert joined([batches[0], batches[1], batches[-1]]) == HISTORIES
    assert "10 rows (3 batches)" in batches.select("h").profile()
    assert "ragged=['h']" in repr(batches) and "h: int64[?,?]" in repr(batches)


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("text", [False, True])
def test_a_cache_keeps_its_own_copy(rows, tmp_path, in_file, text):
    ds = rows.transform("h", lambda ids: ids.astype(str)) if text else rows
    expected, cached = [row["h"].tolist() for row in ds], ds.batch(4, ragged="h")
    cached = cached.cache(tmp_path / "cache" if in_file else None)
    for _ in range(3):
        found = list(cached)
        assert joined(found) == expected
        found[0]["h"].values[:] = found[0]["h"].offsets[:] = 9


@pytest.mark.parametrize("known", [False, True])
def test_a_batch_is_written_as_a_list_of_rows(batches, tmp_path, known):
    ds = batches if known else batches.map(dict)
    with fl.TFRecordWriter(tmp_path / "one") as writer:
        for batch in ds:
            writer.write(batch)
    records = fl.read_tfrecord(ds.write_tfrecord(tmp_path / "out", shards=2))
    for read in records, fl.read_tfrecord(tmp_path / "one"), fl.read_parquet(ds.write_parquet(tmp_path / "t.parquet")):
        assert [row.tolist() for batch in read for row in batch["h"]] == HISTORIES
    with pytest.raises(fl.SchemaError, match="'h'"):
        ds.write_mindrecord(tmp_path / "rows.mindrecord")


def test_arrow_gets_a_list_column_without_a_copy(batches, rows):
    for ds in batches, batches.map(dict):
        column = ds.to_arrow().read_all()["h"]
        assert (column.type, column.to_pylist()) == (pa.large_list(pa.int64()), HISTORIES)
    assert rows.map(lambda row: {"h": fl.Ragged.from_rows([[1], []])}).to_arrow().read_all()["h"][0].as_py() == [
        [1],
        [],
    ]
    kept = []
    column = batches.filter(lambda batch: kept.append(batch["h"].values) or True).take(1).to_arrow().read_all()["h"]
    assert np.shares_memory(column.chunk(0).values.to_numpy(), kept[0])


def test_it_resumes_with_another_batch_size_but_not_as_padded(rows, batches):
    iterator = iter(batches)
    seen, state = [next(iterator)], json.loads(json.dumps(iterator.state_dict()))
    iterator = iter(rows.batch(5, ragged=["h"]))
    iterator.load_state_dict(state)
    assert joined([*seen, *iterator]) == HISTORIES
    with pytest.raises(fl.PlanError, match="ragged"):
        iter(rows.batch(4)).load_state_dict(state)


def test_a_generator_of_them_resumes_only_with_the_same_values():
    def source(first):
        return fl.from_source(lambda: ({"h": fl.Ragged.from_rows([[number]])} for number in range(first, 9)))

    iterator = iter(source(0))
    next(iterator)
    same, other = iter(source(0)), iter(source(1))
    same.load_state_dict(iterator.state_dict())
    assert joined(same) == [[number] for number in range(1, 9)]
    with pytest.raises(fl.FeedlineError):
        other.load_state_dict(iterator.state_dict())
        next(other)
