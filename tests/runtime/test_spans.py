"""Shuffles of compressed files and Parquet: what each rank reads, how well rows mix, and resuming."""

import itertools
import json
import lzma
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline._io.contents import Contents

ROWS, CLASSES, ROW_BYTES = 12_000, 40, 130
SIZES = {"span_bytes": 2048, "window_bytes": ROWS * ROW_BYTES // 5}
SCHEMA = {"id": "int64", "label": "int64", "noise": "float32[16]"}


@pytest.fixture
def sorted_rows(tmp_path, tune):
    """Makes a file that is sorted by class, and about five times the window."""
    tune(**SIZES)

    def make(kind="gzip", first=0, rows=ROWS):
        ids, path = np.arange(first, first + rows), tmp_path / f"{kind}-{first}"
        noise = np.random.default_rng(first).random((rows, 16), np.float32)
        columns = {"id": ids, "label": (ids - first) * CLASSES // rows, "noise": noise}
        if kind == "parquet":
            pq.write_table(pa.table(columns | {"noise": list(noise)}), path, row_group_size=30)
            return fl.read_parquet(path, SCHEMA)
        fl.from_arrays(columns).write_tfrecord(path, compression=kind)
        return fl.read_tfrecord(path, SCHEMA)

    return make


@pytest.fixture
def content_read(monkeypatch):
    """Gives the bytes that have been decompressed by range since it was last asked."""
    sizes, read_into = [], Contents.read_into

    def counting(self, part, offset, out):
        sizes.append(len(out))
        return read_into(self, part, offset, out)

    monkeypatch.setattr(Contents, "read_into", counting)
    return lambda: sum(sizes.pop() for _ in range(len(sizes)))


def ids(batches):
    return [number for batch in batches for number in np.ravel(batch["id"]).tolist()]


def run(ds, steps=None, state=None, **options):
    iterator = iter(ds)
    if state is not None:
        iterator.load_state_dict(state, **options)
    return ids(itertools.islice(iterator, steps)), json.loads(json.dumps(iterator.state_dict()))


PIPELINES = {
    "alone": lambda a, b: a.shuffle(seed=0),
    "repeated": lambda a, b: a.shuffle(seed=0).repeat(2),
    "split": lambda a, b: a.split([0.1, 0.9], seed=3)[1].shuffle(seed=0),
    "concat": lambda a, b: fl.concat([a.shuffle(seed=0), b.shuffle(seed=0)]),
    "interleave": lambda a, b: fl.interleave([a.shuffle(seed=0), b.shuffle(seed=0)]),
    "mix": lambda a, b: fl.mix([a.shuffle(seed=0), b.shuffle(seed=0)], [1, 2], seed=0),
    "shuffled concat": lambda a, b: fl.concat([a, b]).shuffle(seed=0),
    "shuffled mix": lambda a, b: fl.mix([a, b], [1, 2], seed=0).shuffle(seed=0),
    "filter": lambda a, b: a.filter(fl.col("id") >= 0).shuffle(seed=0),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_rank_decompresses_little_more_than_its_share(name, sorted_rows, content_read):
    ds = PIPELINES[name](sorted_rows(), sorted_rows("zstd", ROWS, ROWS // 2 + 7))
    expected, whole, found = ids(ds.epoch(0).batch(500)), content_read(), []
    for rank in range(16):
        found += ids(ds.epoch(0).shard(rank, 16, even="exact"))
        assert 0 < content_read() < whole / 16 * 1.3
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("name", [name for name in PIPELINES if name != "filter"])
def test_one_ranks_state_resumes_on_other_numbers_of_ranks(name, sorted_rows, content_read):
    inputs = sorted_rows(), sorted_rows("zstd", ROWS, ROWS // 2 + 7)
    expected, whole, found, state = ids(PIPELINES[name](*inputs).batch(500)), content_read(), [], None
    for world, steps in (4, 7), (3, 5), (1, 3), (8, 1), (5, None):
        ranks = [run(PIPELINES[name](*inputs).shard(rank, world).batch(100), steps, state) for rank in range(world)]
        found, state = found + [number for rows, _ in ranks for number in rows], ranks[-1][1]
        assert len({-(-len(rows) // 100) for rows, _ in ranks}) == 1
        assert content_read() < whole * 1.2 + (world + 8) * SIZES["window_bytes"]
    assert sorted(found) == sorted(expected)


def test_resuming_late_reads_at_most_a_window_again(sorted_rows, content_read):
    ds = sorted_rows().shuffle(seed=0).epoch(0).batch(100)
    order, (_, state) = ids(ds), run(ds, ROWS // 100 - 3)
    content_read()
    assert run(ds, None, state)[0] == order[-300:]
    assert content_read() <= SIZES["window_bytes"] * 1.05


@pytest.mark.parametrize("kind", ["gzip", "zstd", "parquet"])
@pytest.mark.parametrize("world", [1, 4])
def test_batches_of_a_sorted_file_hold_most_classes(kind, world, sorted_rows):
    ds = sorted_rows(kind).shuffle(seed=0).shard(world - 1, world).batch(256, drop_remainder=True)
    assert min(len(set(batch["label"].tolist())) for batch in ds) >= 30


def test_each_epoch_gives_a_rank_other_rows_in_other_company(sorted_rows):
    ds = sorted_rows().shuffle(seed=0).shard(0, 4).batch(100)
    epochs = [set(ids(ds)) for _ in range(6)]
    assert all(0.1 < len(one & other) / len(one) < 0.45 for one, other in itertools.combinations(epochs, 2))


@pytest.mark.parametrize("kind", ["gzip", "parquet"])
def test_data_that_fits_the_window_has_the_order_of_plain_files(kind, sorted_rows):
    assert ids(sorted_rows(kind, rows=1500).shuffle(seed=4)) == ids(fl.range(1500).shuffle(seed=4))


def test_files_that_do_not_divide_are_read_side_by_side_and_once(tmp_path, tune, content_read):
    tune(span_bytes=512, window_bytes=40_000)
    for file in range(8):
        lines = (json.dumps({"id": file * 1000 + row}).encode() + b"\n" for row in range(1000))
        (tmp_path / f"{file}.jsonl.xz").write_bytes(lzma.compress(b"".join(lines)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        order = ids(fl.read_jsonl(tmp_path).shuffle(seed=0).batch(100))
    assert sorted(order) == list(range(8000))
    assert all(len({number // 1000 for number in order[start : start + 200]}) == 8 for start in range(0, 8000, 200))
    assert content_read() == sum(len(lzma.decompress(path.read_bytes())) for path in tmp_path.iterdir())
    tune(span_bytes=512, window_bytes=10_000)
    with pytest.warns(fl.FeedlineWarning, match="feedline convert"):
        assert sorted(ids(fl.read_jsonl(tmp_path / "0.jsonl.xz").shuffle(seed=0))) == list(range(1000))


def test_the_ranks_of_a_mix_do_not_all_read_one_input_at_once(sorted_rows):
    inputs = [sorted_rows("gzip", first).shuffle(seed=0).repeat() for first in (0, ROWS)]
    ranks = [ids(fl.mix(inputs, [1, 3], seed=0).shard(rank, 8).take(400)) for rank in range(8)]
    second = np.array(ranks) >= ROWS
    assert 0.7 < second.mean() < 0.8 and second.mean(axis=0).std() < 0.2
    assert len(set(np.ravel(ranks).tolist())) == second.size


def test_weights_and_ranks_may_change_together(sorted_rows):
    inputs = sorted_rows(), sorted_rows("zstd", ROWS)

    def ranks(weights, world, steps, state):
        mixed = fl.mix([each.shuffle(seed=0) for each in inputs], weights, seed=0).epoch(0)
        ran = [run(mixed.shard(rank, world).batch(50), steps, state, allow_new_weights=True) for rank in range(world)]
        return [number for rows, _ in ran for number in rows], ran[0][1]

    first, state = ranks([9, 1], 2, 10, None)
    second, state = ranks([1, 9], 3, 60, state)
    assert np.mean(np.array(first) >= ROWS) < 0.2 and np.mean(np.array(second) >= ROWS) > 0.7
    assert sorted(first + second + ranks([1, 9], 2, None, state)[0]) == list(range(2 * ROWS))


def test_a_rank_of_a_mix_of_plain_inputs_reads_only_its_own_rows():
    read = Counter()

    class Counted(fl.ext.TableSource, fl.ext.Table):
        length = 30_000

        def __init__(self, first):
            self.first = first

        def open_table(self):
            return self

        def read(self, positions):
            read.update((positions + self.first).tolist())
            return fl.ext.blocks_from_columns({"id": positions + self.first}, self.row_ids(0, 0, len(positions)))

    mixed = fl.mix([fl.ext.read(Counted(first)) for first in (0, 30_000, 60_000)], [1, 5, 2], seed=1).epoch(0)
    whole = ids(mixed.batch(1000))
    read.clear()
    assert ids(mixed.shard(5, 64).batch(100)) == whole[5::64]
    assert sorted(read.elements()) == sorted(whole[5::64])


def test_new_weights_need_all_states_where_the_ranks_stand_apart():
    def pipeline(rank, weights):
        mixed = fl.mix([fl.range(500), fl.range(500, 1000)], weights, seed=0)
        return mixed.shard(rank, 2, even="exact").filter(lambda row: row["id"] % 3).batch(10)

    first, states = zip(*(run(pipeline(rank, [9, 1]), 5) for rank in range(2)))
    with pytest.raises(fl.PlanError, match="list of all the ranks"):
        run(pipeline(0, [1, 9]), None, states[0], allow_new_weights=True)
    rest = [run(pipeline(rank, [1, 9]), None, list(states), allow_new_weights=True)[0] for rank in range(2)]
    assert sorted(itertools.chain(*first, *rest)) == [number for number in range(1000) if number % 3]


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("cut", ["split", "seeded split", "take"])
def test_parts_do_not_leak_however_each_is_read(cut, sorted_rows):
    ds = sorted_rows(rows=4000)
    if cut == "take":
        fixed = ds.shuffle(seed=0).epoch(0)
        val, train = fixed.take(1000), fixed.skip(1000)
    else:
        val, train = ds.shuffle(seed=0).split([0.25, 0.75]) if cut == "split" else ds.split([0.25, 0.75], seed=1)
    held_out = set(ids(val.batch(500)))
    for rows in train, train.shuffle(seed=1), fl.mix([train.shuffle(seed=1), fl.range(0)], seed=0):
        found = [number for rank in range(3) for number in ids(rows.epoch(2).shard(rank, 3).batch(500))]
        assert sorted(found) == sorted(set(range(4000)) - held_out)


def test_take_and_skip_cut_the_order_that_the_epoch_has(sorted_rows):
    ds = sorted_rows(rows=4000).shuffle(seed=0).epoch(3)
    assert ids(ds.take(1500).batch(500)) + ids(ds.skip(1500).batch(500)) == ids(ds.batch(500))
    share = ds.shard(1, 3, even="exact")
    assert ids(share.skip(500).batch(500)) == ids(share.batch(500))[500:]


def test_a_row_by_its_number_costs_a_span(sorted_rows, content_read):
    ds = sorted_rows()
    order = ids(ds.shuffle(seed=0).epoch(0).batch(1000))
    content_read()
    assert (len(ds), ds[9000]["id"], ds[-1]["id"], ds.shuffle(seed=0)[7000]["id"]) == (
        ROWS,
        9000,
        ROWS - 1,
        order[7000],
    )
    assert 0 < content_read() < 6 * SIZES["span_bytes"]


def test_selecting_columns_leaves_the_order_as_it_is(sorted_rows):
    ds = sorted_rows("parquet").shuffle(seed=0).epoch(0)
    assert ids(ds.select("id").batch(1000)) == ids(ds.batch(1000))


def test_the_order_that_saved_states_rest_on(tmp_path, tune):
    """It must never change."""
    tune(span_bytes=64, window_bytes=2000)
    fl.range(400).write_tfrecord(tmp_path / "rows", compression="zstd")
    ds = fl.read_tfrecord(tmp_path / "rows", {"id": "int64"}).shuffle(seed=0)
    assert ids(ds.epoch(0).shard(1, 3))[::20] == [130, 372, 334, 205, 75, 225, 355]
    mixed = fl.mix([ds, fl.range(400, 500)], seed=0).epoch(0)
    assert ids(mixed.shard(1, 3))[::20] == [401, 148, 179, 13, 252, 283, 337, 288, 354]


def test_a_small_file_is_not_repeated_far_ahead_of_use(sorted_rows, content_read):
    ds = sorted_rows(rows=100).shuffle(seed=0)
    list(ds)
    once = content_read()
    assert len(ids(ds.repeat().shard(3, 8).batch(25).take(80))) == 2000
    assert content_read() < once * (2000 * 8 / 100 + 6 * 64)
