"""Expressions in a pipeline: checks, errors, the planner, states and caches."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import feedline as fl
from feedline._expr.steps import Predicate
from tests.expr.support import outcomes, results

col = fl.col
SCHEMA = {"a": "int64", "b": "float32", "ids": "int64[?]", "text": "bytes", "pair": "int64[2]"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rows = [{"a": n, "b": n / 2, "ids": np.arange(n % 3), "text": b"t%d" % n, "pair": [n, n]} for n in range(20)]
    return fl.from_source(rows).write_tfrecord(tmp_path_factory.mktemp("pipelines") / "rows")[0]


@pytest.fixture
def ds(path):
    return fl.read_tfrecord(path, SCHEMA)


def test_expressions_see_the_columns_as_they_were_and_may_have_any_name():
    ds = fl.from_arrays({"a": [1], "b": [2]}).with_columns({"a/b c": col("a") * 10}, b=col("a"), a=col("b"), self=0)
    assert list(ds[0].items()) == [("a", 2), ("b", 1), ("a/b c", 10), ("self", 0)]
    assert "with_columns('a/b c'=(col('a') * 10), b=col('a'), a=col('b'), self=0)" in ds.explain()
    assert list(ds.with_columns()) == list(ds)


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (col("c") + 1, "there is no column 'c'; the columns are 'a', 'b'"),
        (col("text") + 1, r"\+ takes numbers, but found bytes"),
        (col("text").log1p(), "log1p takes numbers"),
        (col("text") == 1, "cannot compare bytes with int64"),
        (col("a") & (col("b") > 0), "& takes bool, but found int64. Put each comparison in brackets"),
        (col("text").cast("int64"), "cannot cast bytes to int64"),
        (col("b").hash_bucket(3), "expected text or integers, but found float32"),
        (col("a").length(), "expected an array or a text, but found one int64"),
        (col("pair")[2], "there is no entry 2, as the length is 2"),
        (col("pair") + np.ones(3), r"the shapes \[2\] and \[3\] do not match"),
        (fl.stack("a", "text"), "cannot stack int64 with bytes"),
        (fl.stack("a", fl.lit([[1]])), "stack joins arrays along their first axis"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_is_an_error_at_once_with_a_schema_and_otherwise_for_the_row(expr, message, ds):
    with pytest.raises(fl.SchemaError, match=f"^y=.*: {message}"):
        ds.with_columns(y=expr)
    unknown = ds.map(dict).with_columns(y=expr)
    with pytest.raises(fl.SchemaError, match=f"rows: record 0.*{message}"):
        next(iter(unknown))


@pytest.mark.parametrize("block_rows", [1, 4, None])
def test_only_the_rows_at_fault_fail(block_rows, ds, tune):
    tune(block_rows=block_rows)
    for failing in ds.with_columns(last=col("ids")[-1]), ds.filter(col("ids")[-1] >= 0):
        for number, row in zip(range(20), outcomes(failing), strict=True):
            assert row["a"] == number if number % 3 else f"record {number}" in row and "there is no entry -1" in row
    uneven = outcomes(ds.with_columns(sum=col("ids") + col("pair")))
    assert [isinstance(row, str) for row in uneven] == [number % 3 == 0 for number in range(20)]
    assert "are not UTF-8" in results(col("text").cast("str"), text=[b"ok", b"\xff"])[1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ds: col("a") > 0 and col("a") < 9, TypeError, "neither true nor false. Write &"),
        (lambda ds: 0 < col("a") < 9, TypeError, "neither true nor false"),
        (lambda ds: list(col("a")), TypeError, "no values until"),
        (lambda ds: len(col("ids")), TypeError, "such as length"),
        (lambda ds: np.stack([col("a"), col("b")]), TypeError, "or fl.stack"),
        (lambda ds: list(ds.map(lambda row: {"c": col("a")})), TypeError, "give it to with_columns"),
        (lambda ds: fl.stack({"a", "b"}), TypeError, "another order in each process"),
        (lambda ds: ds.with_columns(c=np.arange(20)), TypeError, "every row this whole array"),
        (lambda ds: col("a") == None, TypeError, "expected an expression, a number"),  # noqa: E711
        (lambda ds: col("a")["name"], TypeError, "whole number"),
        (lambda ds: col("a")[::2], ValueError, "no step"),
        (lambda ds: col("a") ** 1.5, ValueError, "exponent"),
        (lambda ds: col("a").clip(2, 1), ValueError, "above"),
        (lambda ds: col("a").cast("float"), ValueError, "float32, float64"),
        (lambda ds: col("a").hash_bucket(0), ValueError, "at least 1"),
        (lambda ds: fl.stack([]), ValueError, "one or more"),
        (lambda ds: ds.with_columns(col("a") + 1), TypeError, "name each expression"),
        (lambda ds: ds.with_columns(c="a"), TypeError, r"fl.col\('a'\)"),
        (lambda ds: ds.with_columns(c=lambda row: 1), TypeError, "use map"),
        (lambda ds: ds.map(col("a")), TypeError, "with_columns"),
        (lambda ds: ds.filter(col("a")), fl.SchemaError, "needs a bool, but found int64"),
        (lambda ds: ds.filter(col("pair") > 0), fl.SchemaError, r"one bool for each row, but found the shape \[2\]"),
        (lambda ds: list(ds.filter(col("ids") >= 0)), fl.SchemaError, r"record 0.*the shape \[0\]"),
        (lambda ds: ds.batch(2, pad=0).filter(col("a") > 0), fl.PlanError, "before batch"),
    ],
)
def test_misuse(call, error, message, ds):
    with pytest.raises(error, match=message):
        call(ds)


def test_an_expression_does_not_change_its_meaning_beside_one_on_a_column_with_no_batch_axis():
    ds = fl.zip(fl.from_arrays({"a": np.ones((4, 3))}).batch(2), fl.from_arrays({"b": [1, 2]}))
    with pytest.raises(fl.PlanError, match="separate calls"):
        ds.with_columns(n=col("a").length(), c=col("b"))
    row = ds.with_columns(n=col("a").length()).with_columns(c=col("b"))[1]
    assert (row["n"].tolist(), row["c"]) == ([3, 3], 2)


def test_only_the_columns_that_are_needed_are_read(ds, path):
    ds = ds.with_columns(c=col("a") * 2, a=col("ids")[0], d=col("text").length()).filter(col("b") > 8).select("c")
    read, computed, filtered, _ = ds.explain().splitlines()
    assert "columns=['b', 'a']" in read
    assert computed == "with_columns(c=(col('a') * 2))  # whole blocks, on all cores"
    assert filtered == "filter((col('b') > 8))  # whole blocks, on all cores"
    assert list(ds) == [{"c": 34}, {"c": 36}, {"c": 38}]
    unused = fl.read_tfrecord(path).with_columns(c=col("b") + 1).select("a").explain()
    assert "with_columns" not in unused and "columns=['a']" in unused
    assert list(fl.read_tfrecord(path).with_columns(c=1).select("c")) == [{"c": 1}] * 20


def test_calls_that_do_not_depend_on_each_other_become_one_stage(ds):
    ds = ds.select("a", "ids").with_columns(c=col("a") + 1).with_columns(a=col("a") * 2).with_columns(d=col("a") + 1)
    assert ds.explain().count("with_columns") == 2
    assert [(name, value) for name, value in ds[3].items() if name != "ids"] == [("a", 6), ("c", 4), ("d", 7)]
    assert "no entry 0" in outcomes(ds.with_columns(e=col("ids")[0]).with_columns(e=1))[0]


def test_it_seeks_and_is_dealt_to_ranks_before_it_runs(ds):
    more = ds.with_columns(a=col("a") + 100)
    assert (len(more), more[-1]["a"]) == (20, 119)
    ours, plain = (each.shuffle(seed=3).shard(1, 3) for each in (more, ds))
    assert [row["a"] for row in ours] == [row["a"] + 100 for row in plain]
    assert ours.explain().splitlines()[-1].startswith("with_columns")


def test_a_filter_runs_on_the_workers_but_user_code_before_it_stays_on_demand(tune, monkeypatch):
    tune(block_rows=4)
    threads, both, real = set(), threading.Event(), Predicate.__call__

    def watched(self, block):
        threads.add(threading.get_ident())
        both.set() if len(threads) > 1 else block.row_ids[0, 1] and both.wait(0.05)
        return real(self, block)

    with monkeypatch.context() as patch:
        patch.setattr(Predicate, "__call__", watched)
        assert sum(1 for _ in fl.range(400).filter(col("id") % 2 == 0)) == 200 and both.is_set()
    seen = []
    rows = iter(fl.range(400).map(lambda row: seen.append(1) or row).with_columns(a=1).filter(col("id") % 2 == 0))
    assert [next(rows)["id"] for _ in range(3)] == [0, 2, 4] and len(seen) == 5


def test_a_state_belongs_to_its_expressions(ds):
    def pipeline(factor=2, least=3, tokens=(1, 2)):
        ids = col("a").lookup(fl.text.Vocabulary(tokens, unit="categories"))
        return ds.with_columns({f"c{n}": col("a") for n in range(9)}, c=col("a") * factor, d=ids).filter(
            col("c") > least
        )

    rows = iter(pipeline())
    next(rows)
    resumed = iter(pickle.loads(pickle.dumps(pipeline())))
    resumed.load_state_dict(rows.state_dict())
    assert [row["c"] for row in resumed] == list(range(6, 40, 2))
    for other in pipeline(factor=2.0), pipeline(least=4), pipeline(tokens=(2, 1)):
        with pytest.raises(fl.PlanError, match="another pipeline"):
            iter(other).load_state_dict(rows.state_dict())


def test_the_text_that_states_hold_stays_as_it_is():
    numbers = (-(abs(1 - col("a")) ** 2)).clip(0, col("b")).log1p().cast("int8")[1:][-1].length().hash_bucket(9)
    assert repr(numbers) == (
        "(-(abs((1 - col('a'))) ** 2)).clip(lower=0, upper=col('b')).log1p().cast('int8')[1:][-1].length()"
        ".hash_bucket(9)"
    )
    assert repr(fl.stack("a", np.float32(0.5), fl.lit("b")) != "c") == (
        "(stack(col('a'), float32(0.5), lit('b')) != lit('c'))"
    )
    assert repr(col("a") + np.arange(999)) != repr(col("a") + np.r_[:998, 0])


def test_a_cache_file_is_reused_only_for_the_same_expressions(ds, tmp_path):
    def cached(factor, least):
        rows = ds.with_columns(c=col("a") * factor).filter(col("a") > least).cache(tmp_path / "cache")
        return [row["c"] for row in rows], (tmp_path / "cache").stat().st_ino

    assert (first := cached(2, 18)) == cached(2, 18) and first[0] == [38]
    assert cached(3, 18)[0] == [57] and cached(3, 17)[0] == [54, 57]


def test_a_long_chain_needs_no_recursion():
    total = pickle.loads(pickle.dumps(sum(col("id") for _ in range(1500))))
    assert fl.range(3).with_columns(total=total)[2]["total"] == 3000


def test_they_do_not_import_pyarrow():
    code = """if True:
        import sys, feedline as fl
        ds = fl.from_arrays({"a": ["x"], "b": [1.0]})
        ids = fl.col("a").lookup(fl.text.Vocabulary.build_categories(ds, "a")["a"])
        list(ds.with_columns(a=ids + fl.col("a").hash_bucket(3), b=fl.col("b").log1p()).filter(fl.col("a") > 0))
        assert not {"pyarrow", "farmhash"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
