"""An order over spans must not lose or share rows when the files move, or when later stages differ."""

import fsspec
import numpy as np
import pytest

import feedline as fl
from feedline._protocols.record_table import _EntryTable
from tests.runtime.test_spans import ids, run

ROWS = 3000


@pytest.fixture
def copies(tmp_path, tune):
    """Makes a dataset of a file on disk, and one of its copy in a store."""
    tune(span_bytes=2048, window_bytes=40_000)
    store = fsspec.filesystem("memory")

    def make(kind):
        path = tmp_path / kind
        if kind == "fixed":
            path.write_bytes(np.arange(ROWS).tobytes())
        else:
            fl.range(ROWS).write_tfrecord(path, compression=None if kind == "plain" else kind)
        store.pipe(str(path), path.read_bytes())
        places = path, f"memory://{path}"
        if kind == "fixed":
            return [fl.read_fixed_length(place, 8).map(as_number) for place in places]
        return [fl.read_tfrecord(place, {"id": "int64"}) for place in places]

    yield make
    store.rm(str(tmp_path), recursive=True)


def as_number(row):
    return {"id": int.from_bytes(row["record"], "little")}


@pytest.mark.parametrize("kind", ["gzip", "plain", "fixed"])
@pytest.mark.parametrize("beside_gzip", [False, True])
@pytest.mark.parametrize("to_store", [False, True])
def test_a_state_resumes_exactly_on_a_copy_or_is_refused(kind, beside_gzip, to_store, copies):
    others = copies("zlib")[:beside_gzip]
    before, after = (
        fl.concat([ds, *others]).shuffle(seed=0).batch(100) for ds in copies(kind)[:: 1 if to_store else -1]
    )
    first, state = run(before, 10)
    if kind == "fixed" and (beside_gzip or not to_store):
        with pytest.raises(fl.PlanError, match="moved between a store and a disk"):
            run(after, None, state)
        first, state = [], run(before, None, state)[1]
    assert sorted(first + run(after, None, state)[0]) == sorted([*range(ROWS)] * (1 + beside_gzip))


def test_a_ranks_take_and_skip_do_not_leak_when_one_is_mixed(copies):
    share = copies("gzip")[0].shuffle(seed=0).epoch(0).shard(0, 2, even="exact")
    train = fl.mix([share.skip(300), fl.range(0)], seed=0)
    assert sorted(ids(share.take(300)) + ids(train)) == sorted(ids(share))


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("join", [fl.concat, fl.interleave])
@pytest.mark.parametrize("kind", ["gzip", "plain"])
def test_ranks_of_an_endless_combination_decode_their_share_and_resume(join, kind, copies, tune, monkeypatch):
    rows, nothing = copies(kind)[0].shuffle(seed=0).repeat(), fl.range(0).repeat()
    tune(threads=1, span_bytes=2048, window_bytes=40_000, block_rows=50)
    ds = join([fl.range(-40, 0), nothing, rows, fl.range(ROWS, 2 * ROWS).repeat(), nothing]).epoch(0)
    whole, _ = run(ds.batch(40), 151 if join is fl.interleave else 76)
    decoded, read = [], _EntryTable.read
    monkeypatch.setattr(_EntryTable, "read", lambda self, at: decoded.append(len(at)) or read(self, at))
    first = [run(ds.shard(rank, 4).batch(10), 60) for rank in range(4)]
    assert sum(decoded) < 1.5 * 4 * 600
    rest = [run(ds.shard(rank, 2).batch(20), len(whole) // 40 - 60, first[0][1]) for rank in range(2)]
    found = [number for ranks in (first, rest) for step in zip(*(rows for rows, _ in ranks)) for number in step]
    assert sorted(found) == sorted(whole) if kind == "gzip" else found == whole
