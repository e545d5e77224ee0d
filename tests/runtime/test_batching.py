"""Batches, buckets and packed rows. Their ordinary cases are also in test_random_plans.py."""

import numpy as np
import pytest

import feedline as fl


def rows(name, *values):
    return fl.from_source([{} if value is None else {name: value} for value in values])


def lists(ds, name):
    return [batch[name].tolist() for batch in ds]


def test_a_batch_keeps_types_and_holds_text_as_objects():
    ds = fl.from_arrays({"x": np.ones((3, 2), np.float16), "s": np.array(["a", "bc", ""]), "b": [b"\0", b"", b"x\0"]})
    batch = next(iter(ds.batch(3)))
    assert (batch["x"].dtype, batch["x"].shape, batch["s"].dtype) == (np.float16, (3, 2), object)
    assert (batch["s"].tolist(), batch["b"].tolist()) == (["a", "bc", ""], [b"\0", b"", b"x\0"])
    assert all(array.flags.writeable for array in batch.values())


def test_uneven_rows_name_the_column_the_rows_and_the_remedy():
    with pytest.raises(fl.SchemaError, match=r"'v' has shape \(1,\).*record 0.*\(2,\).*record 2.*pad="):
        list(rows("v", [1], [2], [1, 2]).batch(3))
    with pytest.raises(fl.SchemaError, match=r"'v'.*is missing in .*record 1.*default"):
        list(rows("v", 1, None).batch(2, pad=0))
    with pytest.raises(fl.SchemaError, match=r"'v'.*one str"):
        list(rows("v", 1, "a").batch(2))
    with pytest.raises(fl.SchemaError, match=r"'v'.*-1 does not fit uint8"):
        list(rows("v", np.zeros(1, np.uint8), np.zeros(2, np.uint8)).batch(2, pad=-1))


def test_padding():
    assert lists(rows("v", [1], [], None, [1, 2]).batch(4, pad=0), "v") == [[[1, 0], [0, 0], [0, 0], [1, 2]]]
    assert next(iter(rows("v", [], [1]).batch(2, pad=True)))["v"].dtype == np.int64
    assert lists(rows("v", [[1, 2]], [[3], [4]]).batch(2, pad={"v": 9}), "v") == [[[[1, 2], [9, 9]], [[3, 9], [4, 9]]]]
    assert lists(rows("v", ["a"], ["b", "c"]).batch(2, pad=0), "v") == [[["a", ""], ["b", "c"]]]
    assert lists(rows("v", [[1], [2, 3]], [[4]]).batch(2, pad=0), "v") == [[[[1, 0], [2, 3]], [[4, 0], [0, 0]]]]


def test_ints_beside_floats_become_floats_only_if_that_changes_nothing():
    assert lists(rows("v", 1, 2.5).batch(2), "v") == [[1.0, 2.5]]
    with pytest.raises(fl.SchemaError, match="does not fit float64"):
        list(rows("v", 2**53 + 1, 2.5).batch(2))


def test_a_key_that_no_row_of_a_batch_has_is_absent_from_it():
    assert [list(batch) for batch in rows("v", None, None, 1, 2).shuffle(buffer=1).batch(2)] == [[], ["v"]]


def test_unbatch_refuses_columns_of_different_lengths_at_their_row():
    ds, seen = fl.from_arrays({"a": [[1], [2, 3]], "b": [[1], [2]]}).unbatch(), []
    with pytest.raises(fl.SchemaError, match=r"record 1.*'a' has 2 entries but 'b' has 1"):
        seen.extend(ds)
    assert seen == [{"a": 1, "b": 1}]


def test_buckets_have_sizes_of_their_own():
    ds = rows("v", *([1] * length for length in (1, 5, 2, 6, 1, 2))).bucket("v", [3], [3, 1])
    assert [batch["v"].shape for batch in ds] == [(1, 5), (1, 6), (3, 2), (1, 2)]


def test_pack_keeps_sequences_whole_where_it_can():
    ds = fl.from_arrays({"v": [[1, 2], [3], [4, 5], [6, 7, 8, 9, 10]], "w": [[0.5] * n for n in (2, 1, 2, 5)]})
    packed = ds.pack(["v", "w"], 4)
    assert lists(packed, "v") == [[1, 2, 3, 0], [4, 5, 0, 0], [6, 7, 8, 9], [10, 0, 0, 0]]
    assert lists(packed, "segment_ids") == [[1, 1, 2, 0], [1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]
    assert lists(packed, "positions")[0] == [0, 1, 0, 0]
    assert lists(packed, "w")[0] == [0.5, 0.5, 0.5, 0]
    assert lists(ds.pack("v", 4, split=True), "v") == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 0, 0]]


@pytest.mark.parametrize("group", [lambda ds: ds.bucket("v", [2], 2), lambda ds: ds.pack("v", 1)])
def test_a_row_that_is_no_sequence_is_an_error_at_its_row_that_can_be_skipped(group):
    ds, seen = group(rows("v", [1], [2], None, "7", [3])), []
    with pytest.raises(fl.SchemaError, match=r"record 2.*'v'"):
        for row in ds:
            seen += row["v"].ravel().tolist()
    assert seen == [1, 2]
    with pytest.warns(fl.FeedlineWarning):
        assert [number for row in ds.skip_errors() for number in row["v"].ravel()] == [1, 2, 3]


@pytest.mark.parametrize(
    "finish", [lambda ds: ds.skip_errors().shuffle(seed=0), lambda ds: ds.shard(0, 1, even="exact").skip_errors()]
)
def test_skipping_a_row_keeps_the_rest_of_a_batch_that_is_read_by_number(finish):
    bad = {1, 2, 4, 5, 6, 7}
    rows = fl.range(14).map(lambda row: {"id": int(row["id"]) // (int(row["id"]) not in bad)})
    batches = iter(finish(rows.batch(4)))
    with pytest.warns(fl.FeedlineWarning):
        found = sorted(batch["id"].tolist() for batch in batches)
    assert found == [[0, 3], [8, 9, 10, 11], [12, 13]]
    assert len(batches.losses) == len(bad)


@pytest.mark.parametrize("key", ["label", "other"])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    "group",
    [
        lambda ds, pad: ds.pack("labels", 4, pad=pad),
        lambda ds, pad: ds.batch(2, pad=pad),
        lambda ds, pad: ds.bucket("labels", [3], 2, pad=pad),
    ],
)
def test_a_key_of_pad_that_names_no_column_is_an_error(group, known, key):
    ds = fl.from_arrays({"labels": [[5, 6], [7, 8]]})
    with pytest.raises(fl.SchemaError, match=f"'{key}'.*labels"):
        list(group(ds if known else ds.map(dict), {key: -100}))


@pytest.mark.parametrize(
    "make",
    [
        lambda: fl.range(8).batch(4).map(lambda batch: {"id": 1 // int(batch["id"][0])}),
        lambda: fl.range(8).batch(4).map(lambda batch: {"id": 1 // int(batch["id"][0])}, workers=2),
        lambda: fl.range(8).map_batches(lambda batch: {"id": [1 // int(batch["id"][0])]}, 4),
        lambda: fl.from_arrays({"v": [[1], [2, 3], [4], [5], [6]]}).batch(4),
    ],
)
def test_a_batch_that_is_skipped_says_how_many_rows_it_cost(make):
    with pytest.warns(fl.FeedlineWarning, match="skipped 4 rows"):
        assert len(list(make().skip_errors())) == 1
