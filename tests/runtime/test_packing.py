"""Best-fit packing, end tokens and cumulative lengths. The random plans hold the exact rows to a naive packer."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from tests.support import reference

METHODS = [{}, {"split": True}, {"method": "best_fit"}]
LENGTHS = {
    "web pages": (2048, lambda rng, count: rng.lognormal(6, 1.1, count)),
    "chats": (512, lambda rng, count: rng.gamma(3, 60, count) + 20),
    "uniform": (512, lambda rng, count: rng.integers(1, 513, count)),
    "alike": (1024, lambda rng, count: rng.normal(300, 60, count)),
    "two or three to a row": (512, lambda rng, count: rng.integers(100, 251, count)),
    "tiny": (1024, lambda rng, count: rng.integers(1, 20, count)),
}


def documents(lengths):
    """Each token is its document's number, from 1."""
    return fl.from_arrays({"ids": [np.full(length, number, np.int32) for number, length in enumerate(lengths, 1)]})


def listed(rows):
    return [{name: value.tolist() for name, value in row.items()} for row in rows]


def segments(rows):
    for row in listed(rows):
        for number, slots in itertools.groupby(zip(row["segment_ids"], row["ids"]), lambda slot: slot[0]):
            if number:
                yield tuple(token for _, token in slots)


@pytest.mark.parametrize("name", LENGTHS)
def test_best_fit_fills_the_rows_with_whole_documents_in_no_order_of_length(name):
    width, draw = LENGTHS[name]
    lengths = np.maximum(draw(np.random.default_rng(0), 9000).astype(int), 1)
    (rows,) = documents(lengths).pack("ids", width, method="best_fit").batch(10**5)
    ids, filled = rows["ids"], rows["segment_ids"] > 0
    assert filled.mean() >= 0.98
    assert np.bincount(ids[filled])[1:].tolist() == lengths.tolist()
    assert np.bincount(ids[filled & (rows["positions"] == 0)])[1:].tolist() == (-(-lengths // width)).tolist()
    longest = rows["positions"].max(axis=1)[:1000]
    assert abs(np.corrcoef(longest, np.arange(len(longest)))[0, 1]) < 4 / np.sqrt(len(longest))


@pytest.mark.parametrize("seed", range(12))
def test_best_fit_matches_the_naive_packer_on_wider_rows(seed):
    rng = np.random.default_rng(seed)
    rows = [{"v": rng.integers(0, 99, length).tolist()} for length in rng.integers(12, 34 + seed % 2 * 90, 100)]
    ds = fl.from_source(rows).pack("v", 64, method="best_fit", buffer=60, pad=-1)
    assert listed(ds) == reference.BUFFERING["pack"](rows, 0, 64, False, buffer=60)


def test_the_default_windows_do_not_depend_on_the_blocks_and_resume(tune):
    ds = documents(np.random.default_rng(1).integers(0, 12, 11_000)).pack("ids", 8, method="best_fit").batch(1500)
    rows, expected, states = iter(ds), [], []
    for batch in rows:
        expected.append(batch["ids"].tolist())
        states.append(json.dumps(rows.state_dict()))
    tune(block_rows=333, threads=3)
    for done, state in enumerate(states, 1):
        rows = iter(ds)
        rows.load_state_dict(json.loads(state))
        assert [batch["ids"].tolist() for batch in rows] == expected[done:]
    assert len(states) > 4 and max(map(len, states)) < 1500


def test_large_blocks_pack_as_small_ones_do(tune):
    lengths = np.random.default_rng(2).integers(0, 3000, 1500)
    tokens = np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1])
    ds = fl.from_arrays({"ids": tokens}).pack("ids", 1000, method="best_fit", eos=-2, pad=-1, cu_seqlens=True)
    tune(block_rows=300)
    (large,) = ds.batch(10**5)
    tune(block_rows=20)
    (small,) = ds.batch(10**5)
    assert all(np.array_equal(large[name], small[name]) for name in small)
    assert np.array_equal(np.sort(large["ids"][large["ids"] >= 0]), np.arange(lengths.sum()))
    assert np.array_equal(large["ids"] == -1, large["segment_ids"] == 0) and (large["ids"] == -2).sum() == 1500


def test_best_fit_holds_two_windows_at_most():
    made = []
    ds = fl.from_source(lambda: ({"ids": made.append(0) or np.ones(5, int)} for _ in itertools.count()))
    for number, _ in enumerate(ds.pack("ids", 10, method="best_fit", buffer=200).take(1000)):
        assert len(made) - 2 * number <= 2 * 200 + 64


def test_resuming_refuses_other_lengths():
    lengths = [3, 1, 2, 2, 3, 1]
    ds = fl.range(6).map(lambda row: {"ids": np.ones(lengths[next(iter(row.values()))], int)})
    rows = iter(ds := ds.pack("ids", 4, method="best_fit"))
    next(rows)
    state, lengths[4] = rows.state_dict(), 1
    with pytest.raises(fl.PlanError, match="lengths are now others"):
        (rows := iter(ds)).load_state_dict(state)
        next(rows)


def test_a_document_that_failed_is_left_out_again_on_resuming():
    failing = {3}

    def flaky(row):
        if row["ids"][0] in failing:
            raise OSError("a read timed out")
        return row

    ds = documents([3, 1, 2, 2, 3, 1, 4, 2]).map(flaky).skip_errors().pack("ids", 4, method="best_fit")
    with pytest.warns(fl.FeedlineWarning):
        next(rows := iter(ds))
        state, expected = rows.state_dict(), listed(rows)
    failing.clear()
    (rows := iter(ds)).load_state_dict(state)
    assert listed(rows) == expected


@pytest.mark.parametrize("options", METHODS)
def test_each_column_gets_its_own_end_token(options):
    columns = {"ids": [[5, 6], [], [7, 8, 9, 10]], "mask": [np.array(each, bool) for each in ([0, 0], [], [0] * 4)]}
    ds = fl.from_arrays(columns).pack(["ids", "mask"], 4, eos={"mask": True, "ids": 99}, **options)
    (rows,) = ds.batch(9)
    assert Counter(rows["ids"][rows["segment_ids"] > 0].tolist()) == Counter([5, 6, 7, 8, 9, 10, 99, 99, 99])
    assert rows["mask"].dtype == bool and (rows["mask"] == (rows["ids"] == 99)).all()


@pytest.mark.parametrize("block_rows", [1, None])
@pytest.mark.parametrize("options", METHODS)
def test_an_empty_list_does_not_decide_the_type(options, block_rows, tune):
    tune(block_rows=block_rows)
    rows = list(fl.from_source([{"ids": each} for each in ([], [], [4], [])]).pack("ids", 2, eos=9, **options))
    assert {row["ids"].dtype.name for row in rows} == {"int64"}
    assert sorted(itertools.chain(*segments(rows))) == [4, 9, 9, 9, 9]


@pytest.mark.parametrize("options", METHODS)
def test_cumulative_lengths_give_the_segments_of_a_flattened_batch(options):
    ds = documents([3, 1, 9, 2, 6, 1, 1, 4]).pack("ids", 6, cu_seqlens=True, eos=50, **options)
    assert str(ds.schema["cu_seqlens"]) == "int32[7]"
    for batch in ds.batch(3):
        offsets = 6 * np.arange(len(batch["ids"]), dtype=np.int32)[:, None]
        edges = np.unique(batch["cu_seqlens"] + offsets)
        changes = np.flatnonzero(np.diff((batch["segment_ids"] + 2 * offsets).ravel())) + 1
        assert edges.dtype == np.int32 and edges.tolist() == [0, *changes, batch["ids"].size]


@pytest.mark.parametrize(
    ("columns", "options", "error", "message"),
    [
        ("ids", {"method": "first_fit"}, ValueError, "'sequential', 'best_fit'"),
        ("ids", {"method": "best_fit", "split": True}, ValueError, "give one"),
        ("ids", {"buffer": 10}, ValueError, "best_fit"),
        ("ids", {"eos": "</s>"}, TypeError, "eos_token_id"),
        ("ids", {"eos": True}, TypeError, "eos_token_id"),
        ("ids", {"eos": {"ids": 1, "idz": 2}}, fl.SchemaError, "not packed"),
        (["ids", "labels"], {"eos": 2}, ValueError, "eos={'ids': 2, 'labels': ...}"),
        ("ids", {"eos": 1 << 40}, fl.SchemaError, "cannot end the sequences of column 'ids'"),
    ],
)
def test_bad_options_are_refused(columns, options, error, message):
    with pytest.raises(error, match=message):
        list(documents([1, 2]).pack(columns, 4, **options))


@pytest.mark.parametrize("options", [{"method": "best_fit"}, {"eos": 0}, {"cu_seqlens": True}])
def test_a_state_belongs_to_the_options(options):
    ds = documents([1, 2])
    with pytest.raises(fl.PlanError, match="another pipeline"):
        iter(ds.pack("ids", 4, **options)).load_state_dict(iter(ds.pack("ids", 4)).state_dict())
