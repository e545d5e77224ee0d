"""Parquet as a table with spans. The scan, which test_parquet.py checks, gives the answers."""

import contextlib
import datetime
import decimal
import gc
import itertools
import os
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline._columns.column import spans
from feedline._formats.parquet import footers
from feedline._io.files import Snapshot
from feedline._protocols.block_sizer import BlockSizer
from tests.formats import test_parquet
from tests.support.sidecar_data import builds

exact, save = test_parquet.exact, test_parquet.save


def source_of(*arguments, **options):
    return fl.read_parquet(*arguments, **options)._plan.source


def outcomes(blocks):
    """Each row with its id, or its error."""
    found = []
    for block in blocks:
        if block.error:
            found.append((type(block.error), str(block.error)))
        else:
            found += zip(map(exact, block.rows()), block.row_ids.tolist())
    return found


def scanned(source):
    chunks = (chunk for part in range(source.count_parts()) for chunk in source.scan(part, None, BlockSizer(1)))
    return outcomes(block for chunk in chunks for block in chunk.load())


def held(table, starts, stops):
    window = table.hold(np.array(starts), np.array(stops))
    for job in reversed(window.jobs):
        job()
    return window.table


def check_table(source):
    """Windows of random pieces, and scattered reads, give what the scan gives."""
    expected, table, rng = scanned(source), source.open_table(), np.random.default_rng(0)
    assert table.length == len(expected)
    bounds = np.unique(table.spans(0).bounds)
    for chosen in np.ones(len(bounds) - 1, bool), rng.random(len(bounds) - 1) < 0.5:
        starts, stops = bounds[:-1][chosen], bounds[1:][chosen]
        rows, window = spans(starts, stops - starts), held(table, starts, stops)
        for positions in rng.permutation(len(rows)), rng.permutation(len(rows))[:1]:
            assert outcomes(window.read(positions)) == [expected[row] for row in rows[positions]]
    positions = rng.integers(len(expected), size=25)
    assert outcomes(table.read(positions)) == [expected[row] for row in positions]
    return expected


def columns_of_every_kind(rows):
    def column(value, kind=None, null_from=20):
        return pa.array([None if n >= null_from and n % 7 == 0 else value(n) for n in range(rows)], kind)

    def words(n):
        return [None if n % 11 == 0 else "é" * each for each in range(n % 4)]

    return {
        "n": column(int, null_from=rows),
        "large_later": column(lambda n: -(2**31) - 1 if n == 30 else -n),
        "zeros_first": column(lambda n: float(n == 30)),
        "small": column(lambda n: n % 100, pa.int8()),
        "half": pa.array(np.arange(rows, dtype=np.float16)),
        "flag": column(lambda n: n % 3 == 0),
        "none": pa.nulls(rows),
        "text": column(lambda n: "ü" * (n % 5)),
        "large": column(lambda n: b"\xff" * (n % 3), pa.large_binary()),
        "digest": column(lambda n: bytes([n % 256] * 3), pa.binary(3)),
        "broken": column(lambda n: b"\xff" if n % 50 == 9 else b"ok").view(pa.string()),
        "kind": column(lambda n: "abc"[n % 3]).dictionary_encode(),
        "ids": column(lambda n: list(range(n % 4)), pa.list_(pa.int16())),
        "flags": column(lambda n: [True, False][: n % 3], pa.list_(pa.bool_())),
        "empty": column(lambda n: [], pa.list_(pa.null())),
        "words": column(words),
        "pairs": column(lambda n: [[n, 1]] * (n % 3), pa.list_(pa.list_(pa.int32(), 2))),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(rows * 6.0).reshape(rows, 2, 3)),
        "steps": column(lambda n: [words(n + 1), ["a"]][: n % 3]),
        "image": column(lambda n: {"bytes": bytes(n % 3), "size": {"width": n}}),
        "boxes": column(lambda n: [{"x": n, "tags": words(n)}, None][: n % 3]),
        "counts": column(lambda n: [("a", n), ("b", None)][: n % 3], pa.map_(pa.string(), pa.int64())),
        "at": column(int, pa.timestamp("ms", "Asia/Tokyo")),
        "day": column(lambda n: datetime.date(2020, 1, 1 + n % 28)),
        "price": column(lambda n: decimal.Decimal(n) / 4),
    }


@pytest.mark.parametrize(("group_rows", "block_rows"), [(3, None), (50, 16)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": ["image", "n"]},
        {"columns": ["image.size.width"]},
        {"schema": {"n": "int8", "ids": fl.Field("int64[?]", []), "text": "int64", "other": fl.Field("str", "-")}},
        {"schema": {"n": "int8", "words": "str[?]", "at": fl.Field("int64", 0), "tensor": "float32[2,3]"}},
        {"schema": {"other": fl.Field("str", "-")}},
    ],
)
def test_every_kind_of_column(save, tune, options, group_rows, block_rows):
    tune(span_bytes=4000, block_rows=block_rows)
    check_table(source_of(save(columns_of_every_kind(140), row_group_size=group_rows), **options))


def test_files_that_differ_partitions_and_int96(tmp_path, save, tune):
    tune(span_bytes=200)
    stamps = pa.array([datetime.datetime(9999 if n == 25 else 2000, 1, 1 + n % 9) for n in range(30)])
    parts = [{"n": range(30), "at": stamps}, {"n": pa.array([], pa.int64())}, {"n": np.arange(9.0), "s": ["a"] * 9}]
    for number, columns in enumerate(parts):
        (tmp_path / f"data/part={number}").mkdir(parents=True)
        save(columns, f"data/part={number}/a.parquet", row_group_size=4, use_deprecated_int96_timestamps=True)
    for options in {}, {"columns": ["part"]}, {"schema": {"n": "int64", "at": fl.Field("int64", 0), "part": "str"}}:
        assert len(check_table(source_of(tmp_path / "data", **options))) == 39


def test_what_our_writer_wrote(tmp_path, tune):
    tune(span_bytes=300)
    rows = [{"image": np.full((n % 3, 2, 3), n, np.uint8), "meta": {"k": {}}, "same": np.eye(2)} for n in range(40)]
    check_table(source_of(fl.from_source(rows).write_parquet(tmp_path / "a.parquet")))


@pytest.mark.parametrize("span_bytes", [500, 1 << 20])
def test_damage_costs_the_same_rows_as_in_a_scan(save, tune, span_bytes):
    tune(span_bytes=span_bytes)
    options = {"compression": None, "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    path = save({"n": range(600)}, row_group_size=200, data_page_size=1, write_batch_size=50, **options)
    path.write_bytes(path.read_bytes().replace(np.int64([320, 321]).tobytes(), bytes(16)))
    lost = [row for row, each in enumerate(check_table(source_of(path))) if each[0] is fl.CorruptRecordError]
    assert lost == list(range(300, 400))


def test_blocks_own_their_arrays(save):
    window = held(source_of(save({"n": [1, 2], "ids": [[1], [2, 3]]})).open_table(), [0], [2])
    for _ in range(2):
        [block] = window.read(np.arange(2))
        assert [(row["n"], row["ids"].tolist()) for row in block.rows()] == [(1, [1]), (2, [2, 3])]
        block.columns["n"][:] = block.columns["ids"].values[:] = 0


def test_blocks_are_freed_without_a_collection(save):
    window = held(source_of(save({"n": [1, 2]})).open_table(), [0], [2])
    gc.disable()
    try:
        column = weakref.ref(window.read(np.arange(2))[0].columns["n"])
        assert column() is None
    finally:
        gc.enable()


def test_small_groups_are_joined_and_large_ones_cut(save, tune):
    tune(span_bytes=24_000)
    small, large = (save({"n": range(10_000)}, f"{rows}", row_group_size=rows) for rows in (10, 5000))
    found = source_of([small, large]).open_table().spans(0)
    assert found.bounds.tolist() == list(range(0, 20_001, 1000))
    assert found.begins.tolist() == [True] * 10 + [True, False, False, False, False] * 2


def texts(kind):
    rng = np.random.default_rng(0)
    distinct, size = {"one": (1, 3000), "few": (10, 9000), "codes": (300, 12), "unique": (2000, 300)}[kind]
    values = [rng.bytes(size // 2).hex() for _ in range(distinct)]
    return [values[n] for n in rng.permutation(2000) % distinct]


@pytest.mark.parametrize("kind", ["one", "few", "codes", "unique"])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
def test_sizes_are_near_the_decoded_rows(save, kind, options):
    for values in texts(kind), [[text] for text in texts(kind)]:
        found = source_of(save({"text": values}, **options)).open_table().spans(0)
        assert 0.5 < found.nbytes.sum() / (pa.array(values).nbytes + 16 * 2000) < 2


def test_sizes_follow_the_readers_columns_and_not_a_projection(save):
    path = save({"n": range(2000), "text": texts("few"), "pixels": pa.array([[1] * 50] * 2000, pa.list_(pa.uint8()))})

    def sizes(source):
        return source.open_table().spans(0).nbytes.tolist()

    assert sizes(source_of(path).project(["n"])) == sizes(source_of(path))
    assert sizes(source_of(path, columns=["n", "pixels"])) == pytest.approx([2000 * (8 + 58 + 16)], abs=1)


def test_distinct_values_are_sized_from_the_footer(save, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {"image": [rng.bytes(5000) for _ in range(300)], "text": texts("unique")[:300], "kind": ["a", "b"] * 150}
    path = save(columns, row_group_size=100)
    monkeypatch.delattr(footers.Footer, "open")
    assert source_of(path).open_table().spans(0).nbytes.sum() == pytest.approx(300 * 5350, rel=0.1)


def open_files():
    gc.collect()
    return len(os.listdir("/dev/fd"))


def test_long_groups_are_read_once_by_a_few_readers(save, tune, monkeypatch):
    tune(block_rows=100)
    path = save({"n": range(30_000)}, row_group_size=1000)
    tune(span_bytes=2400)
    opened, iter_batches = [], pq.ParquetFile.iter_batches
    before, table = open_files(), source_of(path).open_table()
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *a, **k: opened.append(a[2]) or iter_batches(*a, **k))
    for row in range(0, 1000, 250):
        starts = np.arange(8) * 1000 + row
        [block] = held(table, starts, starts + 250).read(np.arange(2000))
        assert block.columns["n"].tolist() == spans(starts, np.full(8, 250)).tolist()
    assert (len(opened), open_files()) == (8, before)
    held(table, np.arange(30) * 1000, np.arange(30) * 1000 + 1)
    assert before < open_files() <= before + 16
    del table
    assert open_files() == before


def test_a_rank_opens_only_the_footers_of_its_share(save, tune, monkeypatch):
    tune(window_bytes=20_000)
    files = [save({"n": range(50 * file, 50 * file + 50)}, f"{file}.parquet") for file in range(32)]
    source_of(files).open_table()
    monkeypatch.setattr(footers, "_kept", {})
    dataset = fl.read_parquet(files).shuffle(seed=0).shard(1, 8)
    assert (len(dataset), len(footers._kept)) == (200, 0)
    assert {files[row["n"] // 50] for row in dataset} == {Path(path) for path, _ in footers._kept}
    assert len(footers._kept) == 4


def test_a_sorted_file_from_our_writer_shuffles_well(tmp_path, tune):
    tune(window_bytes=2 << 20, span_bytes=16 << 10)
    labels = np.arange(40).repeat(260)
    files = fl.from_arrays({"pair": np.stack([labels] * 128, 1)}).write_parquet(tmp_path / "a.parquet")
    batches = fl.read_parquet(files).shuffle(seed=0).batch(256, drop_remainder=True)
    assert min(len(set(batch["pair"][:, 0])) for batch in batches) >= 30


def test_a_small_share_of_a_sorted_file_from_our_writer_has_most_classes(tmp_path, tune):
    tune(window_bytes=2 << 20, span_bytes=16 << 10)
    labels = np.arange(40).repeat(256)
    files = fl.from_arrays({"pair": np.stack([labels] * 128, 1)}).write_parquet(tmp_path / "a.parquet")
    for rank in range(0, 16, 5):
        batches = fl.read_parquet(files).shuffle(seed=0).shard(rank, 16).batch(256, drop_remainder=True)
        assert min(len(set(batch["pair"][:, 0])) for batch in batches) >= 30


def test_reading_in_order_builds_no_index(save, monkeypatch):
    path, built = save({"n": range(100), "text": ["a" * 500] * 100}, row_group_size=30), builds(monkeypatch)
    dataset = fl.read_parquet(path)
    assert (len(dataset), [row["n"] for row in dataset], built) == (100, list(range(100)), [])
    assert (len(list(dataset.shuffle(seed=0))), built) == (100, [str(path)])


def test_a_damaged_footer_never_aborts_and_costs_a_table_and_a_scan_the_same(save):
    columns = {"n": range(40), "s": ["ab" * (n % 3) for n in range(40)], "l": [[1]] * 40}
    data = (path := save(columns, row_group_size=20, store_schema=False)).read_bytes()
    size, rng, lost = int.from_bytes(data[-8:-4], "little"), np.random.default_rng(1), 0
    for number in range(350):
        changed = bytearray(data)
        changed[-8 - rng.integers(1, size)] ^= 1 << int(rng.choice([0, 0, 1, 2, 4, 6]))
        (damaged := path.with_name(f"{number}.parquet")).write_bytes(changed)
    for damaged in path.parent.glob("[0-9]*.parquet"):
        with contextlib.suppress(fl.FeedlineError):
            source = source_of(damaged)
            expected, table = scanned(source), source.open_table()
            assert outcomes(table.read(np.arange(table.length))) == expected
            lost += any(each[0] is fl.CorruptRecordError for each in expected)
            fl.inspect(damaged)
    assert lost > 10


def test_small_row_groups_do_not_inflate_floats(tmp_path):
    values = np.random.default_rng(0).random((1000, 768), np.float32)
    [path] = fl.from_arrays({"x": values}).write_parquet(tmp_path / "a.parquet")
    assert os.path.getsize(path) < values.nbytes


def test_a_column_may_first_appear_after_the_first_row_group(tmp_path, tune):
    tune(window_bytes=1 << 20)
    rows = [{"n": np.zeros(1000)}] * 20 + [{"late": "a"}]
    [path] = fl.from_source(rows).write_parquet(tmp_path / "a.parquet")
    assert pq.ParquetFile(path).num_row_groups > 1
    assert pq.read_table(path)["late"].to_pylist() == [None] * 20 + ["a"]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Puts a file in an object store in memory. Gives its URL, and a list for the sizes of the requests."""
    fsspec, requests, read_span = pytest.importorskip("fsspec"), [], Snapshot.read_span
    url = f"memory://{tmp_path.name}/a.parquet"
    monkeypatch.setattr(Snapshot, "read_span", lambda *a, **named: requests.append(len(a[3])) or read_span(*a, **named))

    def put(path):
        fsspec.filesystem("memory").pipe(url, path.read_bytes())
        return url, requests

    yield put
    fsspec.filesystem("memory").rm(url)


@pytest.mark.parametrize("group_rows", [100, 50_000])
@pytest.mark.parametrize("columns", ["b", "abc"])
def test_only_wanted_chunks_are_fetched_in_large_requests(save, tune, bucket, group_rows, columns):
    tune(span_bytes=20_000, remote_block_bytes=40_000)
    values = dict(zip("abc", np.random.default_rng(0).random((3, 50_000))))
    url, requests = bucket(save(values, row_group_size=group_rows, use_dictionary=False, compression=None))
    table = source_of(url).project(list(columns)).open_table()
    found = table.spans(20_000)
    requests.clear()
    bounds = found.bounds[np.r_[found.begins, True]] if group_rows == 100 else found.bounds
    read = [held(table, [start], [stop]).read(np.arange(stop - start))[0] for start, stop in itertools.pairwise(bounds)]
    assert np.array_equal(np.concatenate([block.columns["b"] for block in read]), values["b"])
    assert sum(requests) < 1.15 * 400_000 * len(columns)
    # Other columns lie between the chunks of small groups.
    assert min(requests) >= 20_000 or (group_rows, columns) == (100, "b")


def test_objects_give_the_rows_and_errors_of_a_scan(save, tune, bucket):
    tune(span_bytes=1000, remote_block_bytes=2000, threads=1)
    stamps = [datetime.datetime(9999, 1, 1, second=n % 60) for n in range(600)]
    options = {"compression": None, "use_dictionary": False, "write_page_checksum": True, "data_page_size": 1}
    options |= {"row_group_size": 200, "write_batch_size": 50, "use_deprecated_int96_timestamps": True}
    path = save({"n": range(600), "at": stamps}, **options)
    path.write_bytes(path.read_bytes().replace(np.int64([320, 321]).tobytes(), bytes(16)))
    assert sum(each[0] is fl.CorruptRecordError for each in check_table(source_of(bucket(path)[0]))) == 100
