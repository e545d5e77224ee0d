import glob
import itertools
import json
import logging
import multiprocessing
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline._settings import settings
from tests.support import doc_samples, isolation, s3_server
from tests.support.fault_injection import cache_damages

pytest.importorskip("s3fs")
pytest.importorskip("moto")

ROWS, BLOCK = 3000, 256 << 10
READERS = {"tfrecord": fl.read_tfrecord, "mindrecord": fl.read_mindrecord}
both_formats = pytest.mark.parametrize("format", READERS)
_buckets = itertools.count()


def numbered(rows=ROWS, first=0):
    noise = np.random.default_rng(first).random((rows, 100), np.float32)
    return fl.from_arrays({"id": np.arange(first, first + rows), "noise": noise})


def plain(dataset):
    return [{name: np.asarray(value).tolist() for name, value in row.items()} for row in dataset]


def ids(dataset):
    return [np.asarray(row["id"]).item() for row in dataset]


def texts(dataset):
    return [row["text"] for row in dataset]


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, f"bucket{next(_buckets)}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        return self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def copy(self, folder):
        for path in folder.iterdir():
            self.put(f"data/{path.name}", path.read_bytes())
        return f"{self.url}/data"

    def objects(self):
        keys = [each["Key"] for each in self.client.list_objects_v2(Bucket=self.name).get("Contents", ())]
        return {key: self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys}


@pytest.fixture(scope="module")
def servers():
    with s3_server.serving() as (proxy, client), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        patch.setattr("feedline._io.remote.requests._FIRST_PAUSE", 0.001)
        patch.setattr(settings, "remote_block_bytes", BLOCK)
        yield proxy, client


@pytest.fixture
def proxy(servers):
    servers[0].reset()
    return servers[0]


@pytest.fixture
def bucket(servers, proxy):
    """Requests for it are not counted after its test, which may have left some reading ahead."""
    yield (made := Bucket(servers[1]))
    proxy.finished.add(made.name)


@pytest.fixture
def stored(format, bucket, tmp_path):
    """The same two shards, as a local dataset and as a URL."""
    getattr(numbered(), f"write_{format}")(tmp_path / "part", shards=2)
    return READERS[format](tmp_path), bucket.copy(tmp_path)


@both_formats
@pytest.mark.parametrize("shuffled", [False, True])
def test_an_epoch_with_broken_connections_equals_the_local_one(format, shuffled, stored, proxy):
    local, url = stored
    faults, broken = itertools.cycle(["cut", None, "drop", "short", None, "busy", None]), []
    without_body = itertools.cycle([None, "drop", None, "busy", None])

    def fault(request):
        # Files are opened at once, so the two kinds of request come in no fixed order.
        broken.append(chosen := next(faults if request.range else without_body))
        return chosen

    proxy.fault = fault
    remote = READERS[format](url)
    if shuffled:
        local, remote = local.shuffle(seed=1), remote.shuffle(seed=1)
    assert plain(remote) == plain(local)
    assert {"cut", "drop", "short", "busy"} <= set(broken)


@both_formats
def test_a_shuffle_downloads_the_data_once_and_writes_nothing(format, stored, proxy, tmp_path):
    shuffled = READERS[format](stored[1]).shuffle(seed=0)
    assert sorted(ids(shuffled)) == list(range(ROWS))
    assert len(proxy.requests) < 50
    assert proxy.downloaded() < 1.2 * sum(path.stat().st_size for path in tmp_path.iterdir())
    assert {request.method for request in proxy.requests} == {"GET", "HEAD"}
    proxy.reset()
    assert len(ids(shuffled)) == ROWS
    assert not proxy.ranges()


@pytest.mark.parametrize("fault", ["cut", "short"])
def test_a_read_goes_on_from_the_byte_where_it_ended(fault, bucket, proxy, tune):
    tune(remote_block_bytes=(size := 4 << 20))
    bucket.put("blob", content := os.urandom(size))
    faults = iter([fault])
    proxy.fault = lambda request: next(faults, None) if request.range and request.range[1] == size else None
    assert [row["record"] for row in fl.read_fixed_length(f"{bucket.url}/blob", size)] == [content]
    # aiohttp drops what it has buffered when a connection breaks.
    assert size // 4 < proxy.ranges()[-1][0] < size * 0.51


@pytest.mark.parametrize("format", ["tfrecord"])
def test_data_larger_than_the_cache_is_exact_and_keeps_within_it(stored, proxy, monkeypatch):
    local, url = stored
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "0.0003")
    assert len(fl.read_tfrecord(url)) == ROWS
    assert 0 < cached_bytes() <= 300_000
    assert plain(fl.read_tfrecord(url).shuffle(seed=2).take(20)) == plain(local.shuffle(seed=2).take(20))


@both_formats
def test_an_unwritable_cache_only_costs_time(format, stored, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "cache"))
    assert ids(READERS[format](stored[1]).skip(5)) == list(range(5, ROWS))


@pytest.mark.parametrize("format", ["tfrecord"])
def test_globs_prefixes_lists_and_states(stored, bucket, tmp_path):
    local, url = stored
    for key in "data/_SUCCESS", "data/", "data/.deeper/other":
        bucket.put(key, b"")
    mixed = [tmp_path / "part-00000-of-00002", f"{url}/part-00001-of-00002"]
    for files in url + "/", url + "/part-*", f"{bucket.url}/*/part-0000[01]*", mixed, f"file://{tmp_path}/p*":
        assert ids(fl.read_tfrecord(files).shuffle(seed=0)) == ids(local.shuffle(seed=0))
    begun, resumed = iter(local), iter(fl.read_tfrecord(url))
    next(begun)
    resumed.load_state_dict(begun.state_dict())
    assert ids(resumed) == list(range(1, ROWS))
    for name, message in ("/part", "for its shards"), ("/x*", "no files match"), ("/x", "does not exist"):
        with pytest.raises(FileNotFoundError, match=message):
            fl.read_tfrecord(url + name)


def test_a_changed_object_is_noticed(bucket, tmp_path):
    url = f"{bucket.url}/rows"
    numbered(10_000).write_tfrecord(url)
    dataset = fl.read_tfrecord(url)
    other = Path(numbered(10_000, first=1).write_tfrecord(tmp_path / "other")[0]).read_bytes()
    with (
        pytest.raises(fl.FeedlineError, match="changed while it was being read"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(settings, "block_rows", 10)
        patch.setenv("FEEDLINE_THREADS", "1")
        rows = iter(dataset)
        next(rows)
        bucket.put("rows", other)
        list(rows)
    assert ids(dataset) == list(range(1, 10_001))


@pytest.mark.parametrize(("format", "shards"), [("tfrecord", 20), ("mindrecord", 6), ("parquet", 6)])
def test_objects_replaced_before_a_pass_reaches_them(format, shards, bucket, tmp_path, tune):
    tune(threads=1, block_rows=10, remote_block_bytes=BLOCK)
    small = {"header_size": 1 << 14, "page_size": 1 << 15} if format == "mindrecord" else {}
    for first in 0, 1000:
        write = getattr(numbered(shards * 20, first), f"write_{format}")
        write(tmp_path / str(first) / "part", shards=shards, **small)
    dataset = getattr(fl, f"read_{format}")(bucket.copy(tmp_path / "0")).skip_errors()
    rows, seen = iter(dataset), []
    next(rows)
    bucket.copy(tmp_path / "1000")
    for _ in range(2):  # Trying again must not take up the new version.
        with pytest.raises(fl.FeedlineError, match="changed while it was being read"):
            seen.extend(np.asarray(row["id"]).item() for row in rows)
    assert seen == list(range(1, len(seen) + 1))


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_scan_asks_for_small_objects_once_and_ahead_of_use(format, bucket, proxy, tmp_path, tune, monkeypatch):
    tune(threads=1, block_rows=10, remote_block_bytes=BLOCK)
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "0")
    paths = getattr(numbered(1600), f"write_{format}")(tmp_path / "part", shards=16)
    for path in paths if format == "parquet" else ():
        pq.write_table(pq.read_table(path), path, row_group_size=25)
    rows = iter(getattr(fl, f"read_{format}")(bucket.copy(tmp_path)))
    seen = ids(itertools.islice(rows, 1))
    proxy.reset()
    seen += ids(itertools.islice(rows, 300))
    for _ in range(3000):
        if not proxy.ranges("00015-of-00016"):
            time.sleep(0.01)
    assert proxy.ranges("00015-of-00016")
    assert seen + ids(rows) == list(range(1600))
    assert proxy.ranges("00009-of-00016") == [(0, os.path.getsize(paths[9]))]


def test_the_versions_of_many_objects_take_few_requests(bucket, proxy):
    for number in range(40):
        bucket.put(f"data/{number:02}", b"%d\n" % number)
    dataset = fl.read_text(f"{bucket.url}/data")
    proxy.reset()
    assert next(iter(dataset))["text"] == "0"
    assert len(proxy.requests) < 40
    proxy.fault = lambda request: "refuse" if "list-type" in request.path else None
    assert texts(dataset) == list(map(str, range(40)))


def test_cached_rows_outlive_their_store(bucket, proxy):
    bucket.put("a", b"row\n")
    assert texts(dataset := fl.read_text(f"{bucket.url}/a").cache()) == ["row"]
    proxy.fault = lambda request: "refuse"
    assert texts(dataset) == ["row"]


def test_a_throttled_listing_is_repeated_or_raised(bucket, proxy, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "1")
    names = [f"data/day{day}/part-{part}" for day in range(3) for part in range(10)]
    for name in names:
        bucket.put(name, name.encode())
    faults = itertools.cycle(["busy", None, None, None])
    proxy.fault = lambda request: next(faults) if "day1" in request.path and "list-type" in request.path else None
    assert texts(fl.read_text(f"{bucket.url}/data/*/part-*")) == names
    assert any("continuation-token" in request.path for request in proxy.requests)
    for fault, message in ("busy", "gave up"), ("refuse", "access was refused"):
        proxy.fault = lambda request, fault=fault: fault if "day1" in request.path else None
        for pattern in "*/part-*", "**", "*/part-0":
            with pytest.raises(fl.FeedlineError, match=f"day1.*{message}"):
                fl.read_text(f"{bucket.url}/data/{pattern}")


def test_patterns_match_as_on_a_disk_whatever_marks_the_folders(bucket, tmp_path):
    for name in "a/1", "a/2", "a/.3", "a/b/1", "a/.hidden/1", ".hidden/1", "ab/1", "c/b/1":
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(name)
        bucket.put(f"data/{name}", name.encode())
    for marker in "data", "data/a", "data/a/", "data/c/b", "data/c_$folder$":
        bucket.put(marker, b"")
    for pattern in "*/1", "**", "**/1", "*/b/?", ".*/1", "a/**/[12]", "c/b", "?/*/1":
        paths = sorted(filter(os.path.isfile, glob.glob(f"{tmp_path}/{pattern}", recursive=True)))
        expected = [Path(path).read_text() for path in paths] or ["c/b/1"]
        assert texts(fl.read_text(f"{bucket.url}/data/{pattern}")) == expected, pattern


def test_an_empty_object_can_be_read_by_one_who_may_not_list(bucket, proxy):
    bucket.put("empty", b"")
    proxy.fault = lambda request: "refuse" if "list-type" in request.path else None
    assert texts(fl.read_text(f"{bucket.url}/empty")) == []


@both_formats
def test_a_version_id_chooses_the_version(format, bucket, tmp_path):
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    urls = {}
    for first in 0, 100:
        (path,) = getattr(numbered(10, first), f"write_{format}")(tmp_path / "rows", overwrite=True)
        urls[first] = f"{bucket.url}/rows?versionId={bucket.put('rows', Path(path).read_bytes())['VersionId']}"
    for first, url in urls.items():
        dataset = READERS[format](url)
        assert ids(dataset) == sorted(ids(dataset.shuffle(seed=0))) == list(range(first, first + 10))
    with pytest.raises(ValueError, match="cannot be written"):
        numbered(1).write_tfrecord(urls[0], overwrite=True)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    for name in "_UPLOAD_PART", "_COPY_PART":
        monkeypatch.setattr(f"feedline._io.remote.s3.{name}", 100_000)


def test_only_the_part_that_failed_is_sent_or_copied_again(bucket, proxy, small_parts, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline._io.remote.requests._PATIENCE", 0.1)  # It counts from the first failure.
    failed = set()

    def fault(request):
        if "partNumber=3" in request.path and request.path not in failed:
            failed.add(request.path)
            time.sleep(0.2)
            return "busy"

    proxy.fault = fault
    numbered().write_tfrecord(f"{bucket.url}/rows", shards=2)
    numbered().write_tfrecord(tmp_path / "rows", shards=2)
    assert bucket.objects() == {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(failed) == sum("partNumber=2" in request.path for request in proxy.requests) == 4


@pytest.mark.parametrize("name", [".tmp", "rows-00001"], ids=["uploading", "copying"])
def test_a_write_that_fails_leaves_no_parts(name, bucket, proxy, small_parts):
    proxy.fault = lambda request: "refuse" if "partNumber=3" in request.path and name in request.path else None
    with pytest.raises(fl.FeedlineError, match="access was refused"):
        numbered().write_tfrecord(f"{bucket.url}/rows", shards=2)
    assert not bucket.objects()
    assert not bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads")


@pytest.mark.parametrize("shards", [1, 8])
def test_an_upload_holds_a_few_parts_in_memory(shards, bucket, proxy, small_parts):
    numbered(1).write_tfrecord(f"{bucket.url}/warm")
    bodies, lock = [0], threading.Lock()

    def fault(request):
        """Everything that is held was read from the file by one of our modules or of s3fs's."""
        if "partNumber=5" in request.path:
            with lock:
                traces = tracemalloc.take_snapshot().traces
                ours = (each for each in traces if re.search("feedline/_io|s3fs", each.traceback[0].filename))
                bodies.append(sum(each.size for each in ours))

    proxy.fault = fault
    rows = fl.range(shards * 60).map(lambda row: {"x": np.zeros(80_000 // shards // 4, np.float32)})
    tracemalloc.start()
    try:
        rows.write_tfrecord(f"{bucket.url}/rows", shards=shards)
    finally:
        tracemalloc.stop()
    assert 100_000 <= max(bodies) < 1_500_000


def test_a_sidecar_spares_the_scan_and_is_not_taken_on_trust(bucket, proxy, tmp_path):
    records = [bytes([number]) * 10_000 for number in range(100)]
    fl.from_source([{"record": each} for each in records]).write_tfrecord(tmp_path / "rows")
    size = (tmp_path / "rows").stat().st_size // 100
    lines = [f"{row * size} {size}\n" for row in range(100)]
    (tmp_path / "rows.idx").write_text("".join(lines))
    (tmp_path / "wrong").write_bytes((tmp_path / "rows").read_bytes())
    (tmp_path / "wrong.idx").write_text("".join([*lines[:98], f"{98 * size} {2 * size}\n"]))
    url = bucket.copy(tmp_path)
    dataset = fl.read_tfrecord(f"{url}/rows")
    assert len(dataset) == 100
    assert proxy.downloaded() < 2 * size
    assert dataset[57]["record"][0] == records[57]
    with pytest.raises(fl.FeedlineError, match=r"record 98.*index beside the file"):
        list(fl.read_tfrecord(f"{url}/wrong").shuffle(seed=0).skip_errors())
    bucket.put("data/wrong.idx", "".join(lines).encode())
    assert len(fl.read_tfrecord(f"{url}/wrong")) == 100


def test_a_damaged_block_is_downloaded_again(bucket):
    records = [os.urandom(1000) for _ in range(2)]
    for name, record in zip("ab", records):
        bucket.put(name, record)

    def both_ways():
        dataset = fl.read_fixed_length(f"{bucket.url}/[ab]", 1000)
        return [dataset[0]["record"], dataset[1]["record"]], [row["record"] for row in dataset]

    assert both_ways() == (records, records)
    blocks = filter(Path.is_file, Path(os.environ["FEEDLINE_CACHE"], "objects").iterdir())
    for damage in cache_damages(*blocks):
        assert both_ways() == (records, records), damage


def test_a_store_that_fails_among_the_copies_is_never_read_in_part(bucket, proxy):
    numbered(10).write_tfrecord(url := f"{bucket.url}/data/rows", shards=2)
    before, down = bucket.objects(), []

    def fault(request):
        if request.method == "PUT" and request.path.endswith("rows-00001-of-00002"):
            down.append(request)
        return "refuse" if down else None

    proxy.fault = fault
    with pytest.raises(fl.FeedlineError, match="access was refused"):
        numbered(20).write_tfrecord(url, shards=2, overwrite=True)
    proxy.reset()
    for files in f"{url}-*", f"{bucket.url}/data", f"{bucket.url}/*/rows-*", f"{bucket.url}/**":
        with pytest.raises(fl.FeedlineError, match="may lack some of its files"):
            fl.read_tfrecord(files)
    with pytest.raises(FileExistsError):
        numbered(20).write_tfrecord(url)
    assert before.items() <= bucket.objects().items()
    assert ids(fl.read_tfrecord(f"{url}-*")) == list(range(10))


def test_ranks_that_all_write_one_dataset_leave_the_rows_of_one(bucket):
    def write(rank):
        numbered(6, first=10 * rank).write_tfrecord(f"{bucket.url}/rows", shards=2 + rank, overwrite=True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(2)))
    assert ids(fl.read_tfrecord(f"{bucket.url}/rows-*")) in (list(range(6)), list(range(10, 16)))
    assert not [key for key in bucket.objects() if key.startswith(".")]


def _rank(pickled, rank, results):
    results.put(ids(pickle.loads(pickled).shard(rank, 3)))


@both_formats
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_ranks_share_one_download(format, stored, proxy):
    dataset = READERS[format](stored[1]).shuffle(seed=0)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    ranks = [context.Process(target=_rank, args=(pickle.dumps(dataset), rank, results)) for rank in range(3)]
    for rank in ranks:
        rank.start()
    seen = [row for _ in ranks for row in results.get(timeout=60)]
    for rank in ranks:
        rank.join()
    assert sorted(seen) == list(range(ROWS))
    downloads = [(request.path, request.range) for request in proxy.requests if request.range]
    assert len(downloads) == len(set(downloads))
    assert ids(dataset) == ids(stored[0].shuffle(seed=0))


@pytest.mark.parametrize("format", [*READERS, "parquet"])
def test_written_objects_equal_local_files(format, bucket, proxy, tmp_path):
    write = getattr(numbered(100).filter(lambda row: True), f"write_{format}")
    write(f"{bucket.url}/data/rows")
    faults = itertools.cycle(["busy", None, None])
    proxy.fault = lambda request: next(faults) if request.method == "DELETE" else None
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(f"{bucket.url}/data/rows", shards=2)
    urls = write(f"{bucket.url}/data/rows", shards=2, overwrite=True)
    write(tmp_path / "rows", shards=2)
    assert bucket.objects() == {f"data/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    assert ids(getattr(fl, f"read_{format}")(urls[0] if format == "mindrecord" else urls)) == list(range(100))


@pytest.mark.parametrize("failing", ["-1.tmp", "rows-00001-of-00002"], ids=["uploading", "renaming"])
def test_a_failed_write_leaves_the_old_objects(failing, bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    numbered(10).write_tfrecord(f"{bucket.url}/rows")
    before = bucket.objects()
    proxy.fault = lambda request: "refuse" if request.method == "PUT" and request.path.endswith(failing) else None
    with pytest.raises(fl.FeedlineError, match="access was refused"):
        numbered(20).write_tfrecord(f"{bucket.url}/rows", shards=2, overwrite=True)
    with pytest.raises(KeyError), fl.TFRecordWriter(f"{bucket.url}/other") as writer:
        writer.write({"id": 1})
        raise KeyError
    assert bucket.objects() == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "message"),
    [(None, "bucket does not exist"), ("refuse", "check your credentials"), ("drop", "gave up after 8 attempts")],
)
def test_a_store_that_cannot_be_used_gives_a_clear_error(fault, message, proxy):
    proxy.fault = lambda request: fault
    for use in fl.read_mindrecord, numbered(1).write_tfrecord:
        with pytest.raises(fl.FeedlineError, match=f"s3://absent.*{message}"):
            use("s3://absent/rows")
    assert len(proxy.requests) < 80


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet"])
def test_an_outage_is_never_taken_for_damage(format, bucket, proxy):
    (url,) = getattr(numbered(), f"write_{format}")(f"{bucket.url}/rows")
    dataset = getattr(fl, f"read_{format}")(url, **({} if format == "parquet" else {"on_corrupt": "skip"}))
    proxy.fault = lambda request: "busy" if request.range else None
    with pytest.raises(OSError, match="gave up"):
        list(dataset.skip_errors())


def test_a_missing_extra_names_its_install_command(monkeypatch):
    for protocol, module in ("s3", "s3fs"), ("gs", "gcsfs"):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"pip install {module}"):
            fl.read_tfrecord(f"{protocol}://bucket/rows")
    with pytest.raises(fl.FeedlineError, match="not a URL that fsspec can open"):
        fl.read_tfrecord("nonsense://bucket/rows")


def test_other_file_systems_and_formats(bucket):
    numbered(50).write_tfrecord("memory://folder/rows", shards=2, compression="gzip")
    assert ids(fl.read_tfrecord("memory://folder")) == ids(fl.read_tfrecord("memory://folder/r*")) == list(range(50))
    bucket.put("a.csv", b"id\n1\n2\n")
    bucket.put("a.jsonl", b'{"id": 1}\n{"id": 2}\n')
    for dataset in fl.read_csv(f"{bucket.url}/a.csv"), fl.read_jsonl(f"{bucket.url}/a.jsonl"):
        assert sorted(ids(dataset.shuffle(seed=0))) == [1, 2]
    with pytest.raises(fl.FeedlineError, match="only local paths"):
        numbered(1).cache(f"{bucket.url}/cache")


def test_files_that_wait_to_be_uploaded_are_private(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with fl.TFRecordWriter(f"{bucket.url}/rows") as writer:
        writer.write({"id": 1})
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o700]
    assert not list(tmp_path.iterdir())


def test_the_command_converts_between_urls(bucket):
    def convert(*arguments):
        command = [sys.executable, "-c", "from feedline._cli import main; main()", "convert", *arguments, "--json"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    (source,) = numbered(50).write_tfrecord(f"{bucket.url}/rows.tfrecord")
    done = convert(source, f"{bucket.url}/rows.mindrecord")
    assert done.returncode == 0, done.stderr
    assert ids(fl.read_mindrecord(json.loads(done.stdout)["files"])) == list(range(50))
    assert "is a source" in convert(source, source, "--overwrite").stderr
    assert "is a source" in convert(source, source.replace("s3:", "s3a:"), "--overwrite").stderr


def test_converting_objects_shuffles_them_uniformly(bucket, tmp_path, tune):
    tune(span_bytes=256, window_bytes=2000)
    (source,) = numbered(300).write_tfrecord(f"{bucket.url}/rows.tfrecord")
    fl.convert(source, tmp_path / "shuffled.tfrecord", shuffle=True, seed=1)
    assert ids(fl.read_tfrecord(tmp_path / "shuffled.tfrecord")) == ids(fl.range(300).shuffle(seed=1))


def test_a_doubled_slash_does_not_remove_the_object_with_one(bucket):
    bucket.put("data/rows", b"old")
    with pytest.raises(ValueError, match="two slashes"):
        numbered(1).write_tfrecord(f"{bucket.url}/data//rows", overwrite=True)
    assert bucket.objects() == {"data/rows": b"old"}


SPAN, WINDOW, MANY_ROWS = 64 << 10, 512 << 10, 12_000
with_spans = pytest.mark.parametrize("format", ["plain", "gzip", "parquet"])


class Spread:
    """Four objects, which take many windows. Other programs compress them."""

    def __init__(self, format, rows, bucket, folder):
        if format == "parquet":
            self.read, paths = fl.read_parquet, numbered(rows).write_parquet(folder / "part", shards=4)
            for path in paths:
                pq.write_table(pq.read_table(path), path, row_group_size=100, use_dictionary=False)
        else:
            self.read, paths = fl.read_tfrecord, numbered(rows).write_tfrecord(folder / "part", shards=4)
            for path in map(Path, paths if format == "gzip" else ()):
                # With little memory zlib makes small blocks, in proportion to these small spans.
                stream = zlib.compressobj(1, wbits=31, memLevel=4)
                path.write_bytes(stream.compress(path.read_bytes()) + stream.flush())
        self.url, self.size = bucket.copy(folder), sum(map(os.path.getsize, paths))

    def shuffled(self):
        return self.read(self.url).shuffle(seed=3)


@pytest.fixture
def scale():
    """Rows, and the bytes of a span and of a window."""
    return MANY_ROWS, SPAN, WINDOW


@pytest.fixture
def spread(format, scale, bucket, tmp_path, tune, monkeypatch):
    """It is indexed, and no cache can hold it."""
    rows, span, window = scale
    tune(span_bytes=span, window_bytes=window, remote_block_bytes=4 * BLOCK)
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "0.002")
    made = Spread(format, rows, bucket, tmp_path)
    assert len(made.read(made.url)) == rows
    shutil.rmtree(Path(os.environ["FEEDLINE_CACHE"], "objects"))
    return made


def cached_bytes():
    blocks = Path(os.environ["FEEDLINE_CACHE"], "objects").iterdir()
    return sum(path.stat().st_blocks * 512 for path in blocks if path.is_file())


@with_spans
@pytest.mark.parametrize("scale", [(64_000, 2 * SPAN, 4 << 20)], ids=["a share of many spans"])
def test_each_rank_downloads_its_share_in_whole_spans(spread, scale, proxy):
    seen, (rows, span, _) = [], scale
    for rank in range(16):
        proxy.reset()
        seen += [batch["id"].ravel() for batch in spread.shuffled().shard(rank, 16).batch(500)]
        assert proxy.downloaded() < 1.3 * spread.size / 16
        # The rank's first and last span may be shared with its neighbours.
        assert sum(stop - start for start, stop in proxy.ranges() if stop - start < 0.9 * span) < 2 * span
    assert sorted(np.concatenate(seen)) == list(range(rows))
    assert cached_bytes() < spread.size / 50


@with_spans
def test_spans_that_fit_the_cache_are_downloaded_once(spread, proxy, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "1")
    proxy.reset()
    for rank in range(3):
        ids(spread.shuffled().shard(rank, 3))
    assert proxy.downloaded() < 1.1 * spread.size
    proxy.reset()
    assert sorted(ids(spread.read(spread.url).shuffle(seed=4))) == list(range(MANY_ROWS))
    assert proxy.downloaded() < 0.05 * spread.size
    assert cached_bytes() < 1.1 * spread.size


@with_spans
def test_a_shuffle_of_spans_survives_faults_and_resumes_near_its_place(spread, proxy):
    faults = itertools.cycle(["cut", None, None, "drop", None, "short", None, "busy", None, None, None])
    proxy.fault = lambda request: next(faults) if request.range else None
    rows = iter(spread.shuffled().batch(100))
    seen = [next(rows) for _ in range(108)]
    state, rest = rows.state_dict(), list(rows)
    found = {name: np.concatenate([batch[name] for batch in seen + rest]) for name in ("id", "noise")}
    order = found["id"].ravel().argsort()
    assert (found["noise"][order] == np.random.default_rng(0).random((MANY_ROWS, 100), np.float32)).all()
    proxy.reset()
    (resumed := iter(spread.shuffled().batch(100))).load_state_dict(state)
    assert [batch["id"].tolist() for batch in resumed] == [batch["id"].tolist() for batch in rest]
    assert proxy.downloaded() < spread.size / 10 + 1.5 * WINDOW


@with_spans
def test_an_object_replaced_during_a_shuffle_of_spans(spread, bucket):
    rows = iter(spread.shuffled().skip_errors())
    next(rows)
    key, content = bucket.objects().popitem()
    bucket.put(key, content[::-1])
    with pytest.raises(fl.FeedlineError, match=f"{key} changed while it was being read"):
        list(rows)


def test_a_look_at_many_objects_downloads_little_of_each(bucket, proxy):
    for number in range(20):
        bucket.put(f"data/{number:02}", b"row\n" * 50_000)
    fl.read_text(f"{bucket.url}/data").shuffle(seed=0).explain()
    assert proxy.downloaded() <= 20 * 4096
    assert sum(request.method == "HEAD" for request in proxy.requests) < 5


def test_downloads_share_a_signature_that_no_message_shows(bucket, proxy, caplog):
    bucket.put("blob", content := os.urandom(8 * BLOCK))
    bucket.put("other", content)
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "urllib3")
    caplog.set_level(logging.ERROR, "werkzeug")
    assert [row["record"] for row in fl.read_fixed_length(f"{bucket.url}/blob", len(content))] == [content]
    signatures = [request.signature for request in proxy.requests if request.range]
    assert all("AWS4-HMAC-SHA256" in each for each in signatures)
    assert len(set(signatures)) < len(signatures) / 2
    proxy.fault = lambda request: "refuse" if request.range else None
    with pytest.raises(fl.FeedlineError, match="access was refused") as caught:
        list(fl.read_fixed_length(f"{bucket.url}/other", len(content)))
    assert "X-Amz-" not in caplog.text + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("format", ["tfrecord"])
def test_a_bucket_that_refuses_signed_urls_is_read_by_its_client(stored, proxy):
    proxy.fault = lambda request: "refuse" if request.signature else None
    assert ids(fl.read_tfrecord(stored[1])) == list(range(ROWS))
    assert 0 < sum(bool(request.signature) for request in proxy.requests) <= 4


@pytest.mark.parametrize("format", ["tfrecord"])
@pytest.mark.parametrize("options", [{"requester_pays": True}, {"client_kwargs": {"verify": False}}, None])
def test_options_that_a_signed_url_would_lose_are_left_to_the_client(options, stored, proxy, monkeypatch):
    if options:
        monkeypatch.setitem(pytest.importorskip("fsspec").config.conf, "s3", options)
    else:
        monkeypatch.setenv("https_proxy", proxy.url)
    assert ids(fl.read_tfrecord(stored[1])) == list(range(ROWS))
    assert not any(request.signature for request in proxy.requests)


@pytest.mark.parametrize(("format", "ranks"), [("plain", 1), ("gzip", 1), ("plain", 16), ("gzip", 16)])
@pytest.mark.parametrize("scale", [(32_000, 2 * SPAN, 4 << 20)], ids=["many spans"])
def test_stored_indexes_come_in_bulk_only_within_the_share(ranks, spread, proxy, monkeypatch, tmp_path):
    monkeypatch.setattr("feedline._io.sidecars._FETCHED_WHOLE", 0)
    monkeypatch.setattr("feedline._io.sidecars._FIRST_REQUEST", 2048)
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "0.01")
    fl.build_index(spread.url)
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "another machine"))
    proxy.reset()
    seen = np.concatenate([batch["id"].ravel() for batch in spread.shuffled().shard(0, ranks).batch(500)])
    assert len(set(seen)) == 32_000 // ranks
    of_index = sum(stop - start for start, stop in proxy.ranges(".index"))
    # The history that a gzip span needs is a quarter of these small spans.
    assert of_index < 0.4 * spread.size / ranks
    assert ranks > 1 or len(proxy.ranges(".index")) < len(proxy.ranges()) * 0.6


@pytest.mark.parametrize("format", ["tfrecord"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_scan_that_cannot_fit_the_cache_keeps_blocks_only_for_other_ranks(ranks, stored, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_GB", "0.001")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert ids(fl.read_tfrecord(stored[1])) == list(range(ROWS))
    assert (cached_bytes() > 2 * BLOCK) == (ranks > 1)


@pytest.mark.parametrize("format", ["parquet"])
def test_footers_that_memory_cannot_hold_are_downloaded_once(spread, proxy, monkeypatch):
    monkeypatch.setattr("feedline._formats.parquet.footers._KEPT_BYTES", 0)
    monkeypatch.setattr("feedline._formats.parquet.footers._kept", {})
    proxy.reset()
    assert sorted(ids(spread.shuffled())) == list(range(MANY_ROWS))
    assert proxy.downloaded() < 1.1 * spread.size


@doc_samples.each_sample("s3")
def test_a_sample_of_the_manual_runs(sample, servers, proxy, tmp_path, capsys):
    servers[1].create_bucket(Bucket="bucket")
    doc_samples.run(sample, tmp_path, capsys)
    assert proxy.downloaded()


def test_writing_one_object_lists_its_folder_three_times(bucket, proxy):
    numbered(5).write_tfrecord(f"{bucket.url}/data/one")
    assert sum("prefix=data%2F&" in request.path for request in proxy.requests) == 3


@pytest.mark.parametrize("files", ["data", "data/*/*.parquet"])
def test_a_question_mark_in_the_folder_of_a_partition(files, bucket, tmp_path):
    fl.range(2).write_parquet(tmp_path / "part.parquet")
    for topic in "what?", "why?not=this":
        bucket.put(f"data/topic={topic}/part.parquet", (tmp_path / "part.parquet").read_bytes())
    expected = [{"id": number, "topic": topic} for topic in ("what?", "why?not=this") for number in range(2)]
    assert plain(fl.read_parquet(f"{bucket.url}/{files}")) == expected


def test_loose_files_cost_a_request_each(bucket, proxy):
    contents = {f"{number:02}.wav": bytes([number]) * number for number in range(40)}
    for name, content in contents.items():
        bucket.put(f"clips/{name}", content)
    proxy.reset()
    dataset = fl.read_files(f"{bucket.url}/clips/*.wav", relative_to=f"{bucket.url}/clips")
    assert {row["path"]: row["bytes"] for row in dataset.shuffle(seed=0)} == contents
    assert len(proxy.requests) <= len(contents) + 10


isolation.isolate(globals(), timeout=600)
