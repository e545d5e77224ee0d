"""Padding, buckets, packing and mixing at sizes where the workers and the streaming kernel take part."""

import itertools
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline import _core
from feedline._columns import column

TUNINGS = [{"threads": 1}, {"threads": 3, "block_bytes": 300_000}, {"threads": 16, "block_bytes": 40_000}]


@pytest.fixture(params=[False, True], ids=["vector", "portable"])
def each_path(request):
    _core.force_portable(request.param)
    yield
    _core.force_portable(False)


def documents(dtype="int64", entry=(), count=900):
    rng = np.random.default_rng(3)
    lengths = rng.lognormal(4, 1.3, count).astype(int) * (rng.random(count) < 0.95)
    return [rng.integers(1, 100, (length, *entry)).astype(dtype) for length in lengths]


def stored(folder, docs):
    entry = "".join(f",{axis}" for axis in docs[0].shape[1:])
    rows = [{"ids": doc.ravel(), "n": number, "name": f"doc {number}"} for number, doc in enumerate(docs)]
    files = fl.from_source(rows).write_tfrecord(folder / "docs", shards=3)
    return fl.read_tfrecord(files, {"ids": f"{docs[0].dtype}[?{entry}]", "n": "int64", "name": "str"})


def padded(docs, pad):
    out = np.full((len(docs), max(map(len, docs)), *docs[0].shape[1:]), pad, docs[0].dtype)
    for line, doc in zip(out, docs):
        line[: len(doc)] = doc
    return out


def check_batch(batch, docs, numbers, pad):
    assert batch["n"].tolist() == list(numbers)
    assert batch["name"].tolist() == [f"doc {number}" for number in numbers]
    np.testing.assert_array_equal(batch["ids"], padded([docs[number] for number in numbers], pad), strict=True)
    assert batch["ids"].flags.writeable and batch["ids"].flags.c_contiguous
    # The caller owns each batch, so this must not reach a later one.
    batch["ids"][...] = 0


@pytest.mark.parametrize(
    ("dtype", "entry", "pad"), [("int64", (), -1), ("uint8", (), 255), ("int16", (3,), 258), ("float32", (2,), np.nan)]
)
def test_padded_batches(tmp_path, tune, each_path, dtype, entry, pad):
    docs = documents(dtype, entry)
    ds = stored(tmp_path, docs).batch(37, pad={"ids": pad})
    for tuning in TUNINGS:
        tune(**tuning)
        for batch, first in zip(ds, range(0, len(docs), 37), strict=True):
            check_batch(batch, docs, range(first, min(first + 37, len(docs))), pad)


def test_zero_and_minus_zero_are_different_pads():
    ds = fl.from_arrays({"x": [[1.0], [1.0, 2.0]]})
    signs = [np.signbit(next(iter(ds.batch(2, pad=pad)))["x"][0, 1]) for pad in (0.0, -0.0)]
    assert signs == [False, True]


@pytest.mark.parametrize("pad", [0, "<pad>"])
def test_text_is_padded(tmp_path, pad):
    words = [[f"é{row}"] * (row % 4) for row in range(1, 41)]
    files = fl.from_source([{"w": np.array(each, object)} for each in words]).write_tfrecord(tmp_path / "words")
    rows = [row for batch in fl.read_tfrecord(files, {"w": "str[?]"}).batch(8, pad=pad) for row in batch["w"].tolist()]
    assert rows == [each + [pad or ""] * (3 - len(each)) for each in words]


@pytest.mark.parametrize("tuning", TUNINGS)
def test_buckets(tmp_path, tune, tuning):
    docs, edges, sizes = documents(), [20, 60, 200], [30, 16, 9, 4]
    held, expected = [[] for _ in sizes], []
    for number, doc in enumerate(docs):
        bucket = sum(len(doc) >= edge for edge in edges)
        held[bucket].append(number)
        if len(held[bucket]) == sizes[bucket]:
            expected.append(held[bucket])
            held[bucket] = []
    ds = stored(tmp_path, docs).bucket("ids", edges, sizes, pad={"ids": 7})
    tune(**tuning)
    for batch, numbers in zip(ds, expected + list(filter(None, held)), strict=True):
        check_batch(batch, docs, numbers, 7)


@pytest.mark.parametrize("split", [False, True])
def test_packed_rows(tmp_path, tune, each_path, split):
    docs, width, lines = documents(count=1500), 301, [[]]
    for doc in docs:
        if not split and lines[-1] and len(lines[-1]) + len(doc) > width:
            lines.append([])
        for place, token in enumerate(doc.tolist()):
            if len(lines[-1]) == width:
                lines.append([])
            _, segment, position = lines[-1][-1] if lines[-1] else (0, 0, 0)
            lines[-1].append((token, segment, position + 1) if place and lines[-1] else (token, segment + 1, 0))
    expected = np.array([line + [(-1, 0, 0)] * (width - len(line)) for line in lines])
    ds = stored(tmp_path, docs).pack("ids", width, split=split, pad=-1).batch(5)
    for tuning in TUNINGS:
        tune(**tuning)
        found = [np.stack([batch["ids"], batch["segment_ids"], batch["positions"]], axis=-1) for batch in ds]
        np.testing.assert_array_equal(np.concatenate(found), expected)


@pytest.mark.parametrize("tuning", TUNINGS)
def test_interleaved_rows_resume_while_they_are_made_in_the_background(tmp_path, tune, tuning):
    docs = documents()
    whole = stored(tmp_path, docs)
    ds = fl.interleave([whole.take(300), whole.skip(300).take(300), whole.skip(600)]).batch(20, pad=0)
    order = np.arange(900).reshape(3, 300).T.reshape(-1, 20)
    tune(**tuning)
    first, second = iter(ds), iter(ds)
    batches = list(itertools.islice(first, 31))
    second.load_state_dict(first.state_dict())
    for batch, numbers in zip([*batches, *second], order, strict=True):
        check_batch(batch, docs, numbers.tolist(), 0)


@pytest.mark.parametrize(
    "grouped", [lambda ds: ds.batch(8, pad=0), lambda ds: ds.bucket("ids", [50], 8), lambda ds: ds.pack("ids", 500)]
)
def test_batches_are_made_while_the_model_runs(tmp_path, tune, monkeypatch, grouped):
    ds, threads, pad = grouped(stored(tmp_path, documents())), [], column.padding.pad
    monkeypatch.setattr(column.padding, "pad", lambda *given: threads.append(threading.get_ident()) or pad(*given))
    tune(3, block_bytes=30_000)
    for _ in ds:
        time.sleep(0.001)
    assert set(threads) - {threading.get_ident()}


@pytest.mark.parametrize("grouped", [lambda ds: ds.batch(4, pad=0), lambda ds: ds.shuffle(buffer=4).batch(4, pad=0)])
def test_user_code_does_not_run_ahead_for_the_sake_of_padding(tune, grouped):
    tune(8)
    calls = []
    ds = grouped(fl.range(10_000).map(lambda row: calls.append(0) or {"x": np.ones(row["id"] % 3 + 1)}))
    with iter(ds) as batches:
        list(itertools.islice(batches, 10))
        time.sleep(0.05)
        assert len(calls) <= 48


@pytest.mark.parametrize("threads", [4, 23])
def test_a_read_that_many_threads_share_gives_the_same_rows(tmp_path, tune, threads):
    waves = np.random.default_rng(0).random((301, 9001), np.float32)
    files = fl.from_arrays({"wave": waves}).write_tfrecord(tmp_path / "waves", shards=2)
    tune(threads)
    ds = fl.read_tfrecord(files, {"wave": "float32[9001]"}).batch(100)
    np.testing.assert_array_equal(np.concatenate([batch["wave"] for batch in ds]), waves)
