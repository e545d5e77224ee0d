"""Each expression gives what NumPy and Python give for one row, whatever form its columns take."""

import pickle

import farmhash
import numpy as np
import pytest

import feedline as fl
from tests.expr.support import described, outcomes, results

col = fl.col
SCHEMA = {"n": "int64", "x": "float32", "pair": "float32[2]", "ids": "int64[?]", "grid": "uint8[2,3]"}
SCHEMA |= {"key": "bytes", "word": "str", "tags": "str[?]", "two": "bytes[2]"}
WORDS = ["", "a", "naïve", "类别类别", "plain text", "b"]
VOCABULARY = fl.text.Vocabulary(["b", "naïve", ""], unit="categories")


def make_rows():
    rng = np.random.default_rng(0)
    return [
        {
            "n": np.int64(number - 5),
            "x": np.float32(rng.normal()),
            "pair": rng.random(2, np.float32),
            "ids": rng.integers(0, 99, rng.integers(0, 6)),
            "grid": rng.integers(0, 100, (2, 3), np.uint8),
            "key": rng.bytes(number % 4),
            "word": WORDS[number % 6],
            "tags": np.array(WORDS[number % 4 : number % 7], object),
            "two": np.array([b"k%d" % number, b""], object),
        }
        for number in range(24)
    ]


ROWS = make_rows()


def hashed(values, buckets):
    each = np.vectorize(lambda v: farmhash.fingerprint64(v if isinstance(v, bytes) else str(v)) % buckets, [np.int64])
    return each(np.array(values, object))[()]


def looked_up(words):
    return np.array([{"b": 2, "naïve": 3, "": 4}.get(word, 1) for word in words], np.int64)


CASES = [
    (col("n") * 3 - 1, lambda n: n * 3 - 1),
    (7 // (col("n") * 2 + 1) % 4, lambda n: 7 // (n * 2 + 1) % 4),
    (-abs(col("n")) / 4, lambda n: np.float64(-abs(n) / 4)),
    (1 - col("x") * 0.1, lambda x: np.float32(1) - x * np.float32(0.1)),
    (np.float64(2) * col("x") ** 2, lambda x: np.float32(2) * (x * x)),
    (col("pair") ** 0.5, lambda pair: np.sqrt(pair)),
    (col("ids") ** 5, lambda ids: ids**5),
    (col("x") + col("n"), lambda x, n: np.float64(x) + np.float64(n)),
    (col("pair") * col("x"), lambda pair, x: pair * x),
    (col("ids") + col("n") + col("ids"), lambda ids, n: 2 * ids + n),
    (col("ids") - col("ids")[:1], lambda ids: ids - ids[:1]),
    (col("grid") * 2 + [1, 2, 3], lambda grid: (grid * 2 + [1, 2, 3]).astype(np.uint8)),
    (col("grid").cast("float32") / 255, lambda grid: grid.astype(np.float32) / np.float32(255)),
    (col("grid") > -1, lambda grid: np.ones((2, 3), bool)),
    ((col("n") > 0) & ~(col("x") <= 0) | (col("n") == -5), lambda n, x: (n > 0) & (x > 0) | (n == -5)),
    ((col("ids") > 50) ^ (col("n") < 3), lambda ids, n: (ids > 50) ^ (n < 3)),
    ((col("n") > 0) + (col("n") > 9), lambda n: np.int64(n > 0) + np.int64(n > 9)),
    (col("x").clip(-0.5, 0.5), lambda x: np.float32(min(max(x, -0.5), 0.5))),
    (col("ids").clip(upper=col("n")), lambda ids, n: np.minimum(ids, n)),
    (col("pair").log1p(), lambda pair: np.log1p(pair.astype(np.float64)).astype(np.float32)),
    (col("ids").cast(np.int8), lambda ids: ids.astype(np.int8)),
    (col("word") == "naïve", lambda word: np.bool_(word == "naïve")),
    (col("word") >= b"b", lambda word: np.bool_(word >= "b")),
    (col("tags") != col("word"), lambda tags, word: np.array([tag != word for tag in tags], bool)),
    (col("word").cast("bytes"), lambda word: word.encode()),
    (col("two").cast(str), lambda two: np.array([each.decode() for each in two], object)),
    (col("ids").length(), lambda ids: np.int64(len(ids))),
    (col("grid").length() + col("tags").length(), lambda tags: np.int64(2 + len(tags))),
    (col("word").length() * 10 + col("key").length(), lambda word, key: np.int64(len(word) * 10 + len(key))),
    (col("ids")[:3], lambda ids: ids[:3]),
    (col("ids")[-2:], lambda ids: ids[-2:]),
    (col("ids")[1:-1], lambda ids: ids[1:-1]),
    (col("ids")[4:2], lambda ids: ids[4:2]),
    (col("ids")[: 10**30], lambda ids: ids),
    (col("grid")[-1][1:], lambda grid: grid[-1][1:]),
    (col("word")[1:-1], lambda word: word[1:-1]),
    (col("key")[-2:], lambda key: key[-2:]),
    (col("tags")[1:], lambda tags: tags[1:]),
    (col("two")[0][-1], lambda two: two[0][-1:]),
    (col("key").hash_bucket(1000), lambda key: hashed(key, 1000)),
    (col("tags").hash_bucket(7), lambda tags: hashed(tags, 7)),
    (col("two").hash_bucket(2**63 - 1), lambda two: hashed(two, 2**63 - 1)),
    (col("n").hash_bucket(99) + col("ids").hash_bucket(5), lambda n, ids: hashed(n, 99) + hashed(ids, 5)),
    (col("word").lookup(VOCABULARY), lambda word: looked_up([word])[0]),
    (col("tags").lookup(VOCABULARY), lambda tags: looked_up(tags)),
    (fl.stack("x", col("pair") * 2, 1), lambda x, pair: np.array([x, *pair * 2, 1], np.float32)),
    (fl.stack([101, col("ids"), "n"]), lambda ids, n: np.array([101, *ids, n])),
    (fl.stack("grid", "grid"), lambda grid: np.concatenate([grid, grid])),
    (fl.stack("key", "two"), lambda key, two: np.array([key, *two], object)),
    (fl.stack("tags", fl.lit("end"), "word"), lambda tags, word: np.array([*tags, "end", word], object)),
    (col("tags"), lambda tags: tags),
    (fl.lit("web"), lambda: "web"),
    (fl.lit(np.float32(0.5)), lambda: np.float32(0.5)),
    (fl.lit([1, 2]) + 1, lambda: np.array([2, 3])),
]
EXPRS = {f"r{number}": expr for number, (expr, _) in enumerate(CASES)}


def expected(row):
    arguments = [[row[name] for name in f.__code__.co_varnames[: f.__code__.co_argcount]] for _, f in CASES]
    return {name: answer(*given) for name, (_, answer), given in zip(EXPRS, CASES, arguments)}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return fl.from_source(ROWS).write_tfrecord(tmp_path_factory.mktemp("forms") / "rows")


@pytest.mark.parametrize("block_rows", [1, 5, None])
@pytest.mark.parametrize("form", ["records", "user code", "shuffled", "cached"])
def test_results_are_those_of_each_row_alone(form, block_rows, records, tune):
    tune(block_rows=block_rows)
    ds = fl.read_tfrecord(records, SCHEMA)
    ds = {
        "records": ds,
        "user code": fl.from_source(ROWS).map(dict, workers=2),
        "shuffled": ds.shuffle(seed=0),
        "cached": ds.map(dict).cache(),
    }[form]
    rows = sorted(ds.with_columns(pickle.loads(pickle.dumps(EXPRS))), key=lambda row: row["n"])
    assert described(rows) == described([row | expected(row) for row in ROWS])


def test_the_schema_is_known_without_reading_and_holds_for_every_row(records):
    ds = fl.read_tfrecord(records, SCHEMA).with_columns(EXPRS)
    assert " of {" in repr(ds)
    rows = list(ds)
    for name, spec in ds.schema.items():
        field = fl.Field(spec)
        for row in rows:
            value = row[name]
            assert type(value).__name__ == field.type if isinstance(value, bytes | str) else value.dtype == field.dtype
            assert len(np.shape(value)) == len(field.shape)
            assert all(axis in (None, size) for axis, size in zip(field.shape, np.shape(value)))


@pytest.mark.parametrize("size", [1, 5, 24])
@pytest.mark.parametrize("user_code", [False, True])
def test_after_batch_they_work_on_each_row_of_the_batch(size, user_code, records):
    ds = fl.read_tfrecord(records, SCHEMA).batch(size, ragged=["ids", "tags"])
    ds = (ds.map(dict) if user_code else ds).with_columns(EXPRS)
    rows = [{name: batch[name][at] for name in EXPRS} for batch in ds for at in range(len(batch["n"]))]
    assert described(rows) == described(list(map(expected, ROWS)))
    assert isinstance(ds.with_columns(last=col("ids")[-2:])[0]["last"], fl.Ragged)


def test_padding_counts_after_a_padded_batch_and_batches_may_be_nested():
    ds = fl.from_arrays({"ids": [[1], [2, 3, 4], [5], [6]], "w": [1, 2, 3, 4]}).batch(2, pad=0)
    exprs = {"n": col("ids").length(), "head": col("ids")[:2] * col("w"), "one": 1.0}
    first = ds.with_columns(exprs)[0]
    assert [first[name].tolist() for name in exprs] == [[3, 3], [[1, 0], [4, 6]], [1, 1]]
    assert ds.with_columns(exprs).schema["head"] == "int64[?,?]"
    nested = (
        fl.range(8).batch(2).batch(2, drop_remainder=True).with_columns(one=1).with_columns(s=fl.stack("id", "one"))
    )
    assert nested.schema["s"] == "int64[2,?,2]"
    assert nested[1]["s"].tolist() == [[[4, 1], [5, 1]], [[6, 1], [7, 1]]]


def test_user_code_may_leave_one_value_for_a_batch():
    ds = fl.range(4).batch(2).map(lambda batch: {**batch, "total": batch["id"].sum()})
    assert [row["part"].tolist() for row in ds.with_columns(part=col("id") / col("total"))] == [[0, 1], [0.4, 0.6]]
    assert [
        row["total"] for row in ds.with_columns(total=col("total") + 1, id=-col("id")).filter(col("total") > 2)
    ] == [6]


def test_with_no_schema_a_scalar_is_an_array_of_one(records):
    ds = fl.read_tfrecord(records).filter((col("n") > 15) & (col("word") != "b"))
    ds = ds.with_columns(ids=col("ids") + col("n"), both=fl.stack("n", col("key").hash_bucket(9)), n=col("n")[0])
    wanted = [row for row in ROWS if row["n"] > 15 and row["word"] != "b"]
    assert [(row["ids"].tolist(), row["both"].tolist(), row["n"]) for row in ds] == [
        ((row["ids"] + row["n"]).tolist(), [row["n"], hashed(row["key"], 9)], row["n"]) for row in wanted
    ]


@pytest.mark.parametrize("block_rows", [1, None])
def test_rows_of_unlike_types_and_shapes_each_keep_their_own(block_rows, tune):
    tune(block_rows=block_rows)
    values = [np.float32(1.5), 2, np.ones((2, 1), np.int8), np.ones((1, 3), np.int8), "text", None, [1.0], {"a": 1}]
    ds = fl.from_source([{"v": value} for value in values] + [{"other": 1}]).prefetch(9)
    found = [row if isinstance(row, str) else row["v"] for row in outcomes(ds.with_columns(v=col("v") * 2))]
    assert described(found[:4]) == described([np.float32(3), np.int64(4), values[2] * 2, values[3] * 2])
    assert "* takes numbers, but found str" in found[4] and "found None" in found[5] and found[6].tolist() == [2]
    assert "found {'a': 1}" in found[7] and "there is no column 'v'" in found[8]


def test_feature_lists_and_nested_values():
    steps = [[np.array([1, 2]), np.array([3])], [np.array([4])]]
    ds = fl.from_source([{"steps": each, "chat": [{"role": "a"}] * len(each)} for each in steps])
    exprs = {"more": col("steps")[:1] + 1, "n": col("steps").length() + col("chat").length(), "chat": col("chat")[-1]}
    assert described([{name: row[name] for name in exprs} for row in ds.with_columns(exprs)]) == described(
        [{"more": [each[0] + 1], "n": np.int64(2 * len(each)), "chat": {"role": "a"}} for each in steps]
    )


def test_an_empty_list_from_user_code_has_no_wrong_type():
    ds = fl.from_source([{"tags": []}, {"tags": ["b"]}])
    ds = ds.with_columns(hashed=col("tags").hash_bucket(1), ids=col("tags").lookup(VOCABULARY))
    assert [described([row["hashed"], row["ids"]]) for row in ds] == [
        described([np.zeros(0, np.int64)] * 2),
        described([np.array([0]), np.array([2])]),
    ]


def test_an_empty_list_goes_with_text_and_an_entry_of_a_list_with_nulls_is_a_numpy_number():
    ds = fl.from_source([{"tags": [], "some": [1, None]}])
    row = ds.with_columns(same=col("tags") == "a", all=fl.stack("tags", fl.lit("end")), some=col("some")[0])[0]
    wanted = [np.zeros(0, bool), np.array(["end"], object), np.int64(1)]
    assert described([row["same"], row["all"], row["some"]]) == described(wanted)


def test_the_layout_and_byte_order_of_an_array_do_not_show():
    x = np.arange(24, dtype=">f4").reshape(2, 3, 4).T
    for expr, answer in (col("x") + 1, x + 1), (col("x").log1p(), np.log1p(x)):
        found = results(expr, x=x)
        assert all(row.flags.c_contiguous and row.dtype == np.float32 for row in found)
        np.testing.assert_allclose(found, answer, 1e-6)


@pytest.mark.parametrize("batched", [False, True])
def test_no_result_shares_memory_with_another_column(batched, records):
    ds = fl.read_tfrecord(records, SCHEMA)
    exprs = [fl.lit([1, 2]), fl.lit([1, 2])]
    for each in col("pair"), col("ids"):
        exprs += [each, each, each[:9], each + 0, each + 0, each**1, each.clip(0), fl.stack(each)]
    exprs += [col("pair").cast("float32"), col("ids").cast("int64"), col("grid")[0], col("two"), col("two")[:2]]
    ds = (ds.batch(4, ragged=["ids", "tags"]) if batched else ds).with_columns(dict(zip(EXPRS, exprs)))
    for row in list(ds)[3:6]:
        parts = [[v.values, v.offsets] if isinstance(v, fl.Ragged) else [v] for v in row.values()]
        arrays = [each for part in parts for each in part if isinstance(each, np.ndarray)]
        assert all(each.flags.writeable for each in arrays)
        assert not any(np.shares_memory(one, other) for at, one in enumerate(arrays) for other in arrays[:at])


@pytest.mark.parametrize("block_rows", [1, 3, None])
def test_rows_of_a_few_forms_keep_their_order_and_their_types(block_rows, tune):
    tune(block_rows=block_rows)
    values = [[[], [n, n], np.int8([n]), [n] * 3, np.ones((n % 2 + 1, 2), np.int8).T][n % 5] for n in range(20)]
    ds = fl.from_source([{"v": value, "n": n} for n, value in enumerate(values)]).prefetch(20)
    rows = list(ds.with_columns(sum=col("v") + col("n"), tail=col("v")[1:]))
    for n, (row, value) in enumerate(zip(rows, map(np.asarray, values), strict=True)):
        assert described([row["sum"], row["tail"]]) == described([value + np.array([n]), value[1:]])
        assert row["sum"].flags.c_contiguous and not np.shares_memory(row["tail"], row["v"])


def test_an_empty_list_in_from_arrays_has_the_type_that_the_schema_shows():
    ds = fl.from_arrays({"ids": [[5], []], "seen": [[True], []], "tags": [["a"], []]})
    row = ds.with_columns(ends=fl.stack(101, "ids", 102), seen=~col("seen"))[1]
    wanted = [np.array([101, 102]), np.zeros(0, bool), np.zeros(0, object)]
    assert described([row["ends"], row["seen"], row["tags"]]) == described(wanted)
    assert [batch["ids"].values.dtype for batch in ds.batch(1, ragged="ids")] == [np.int64] * 2


def test_a_ragged_of_nested_values_stays_one():
    ds = fl.from_source([{"chat": [{"turn": n} for n in range(turns)]} for turns in (1, 3, 2, 2)])
    batches = list(ds.batch(2, ragged="chat").with_columns(last=col("chat")[-2:], n=col("chat").length()))
    assert [batch["last"].lengths.tolist() for batch in batches] == [[1, 2], [2, 2]]
    assert batches[0]["last"][1][0] == {"turn": 1} and batches[0]["n"].tolist() == [1, 3]
    assert not any(row["last"][-1] is row["chat"][-1] for row in ds.with_columns(last=col("chat")[-1:]))
