"""Indexes beside the objects of a bucket."""

import itertools

import pytest

import feedline as fl
from tests.support import isolation, s3_server
from tests.support.sidecar_data import by_position, lines, new_machine, new_process, with_a_line_split, words

pytest.importorskip("s3fs")
pytest.importorskip("moto")

WORDS, MANY = words(300), words(60_000)
_numbers = itertools.count()


@pytest.fixture(scope="module")
def servers():
    with s3_server.serving() as (proxy, client), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy, client


class Bucket:
    def __init__(self, proxy, client):
        self.proxy, self.client, self.name = proxy, client, f"indexed{next(_numbers)}"
        self.url = f"s3://{self.name}/data"
        client.create_bucket(Bucket=self.name)

    def put(self, name, content, first_part=None):
        """With `first_part`, the ETag is one that feedline cannot compute."""
        where = {"Bucket": self.name, "Key": f"data/{name}"}
        if first_part is None:
            return self.client.put_object(**where, Body=content)
        where["UploadId"] = self.client.create_multipart_upload(**where)["UploadId"]
        parts = [
            {"PartNumber": number, "ETag": self.client.upload_part(**where, PartNumber=number, Body=part)["ETag"]}
            for number, part in enumerate([content[:first_part], content[first_part:]], 1)
        ]
        return self.client.complete_multipart_upload(**where, MultipartUpload={"Parts": parts})

    def copy(self, folder):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(path.relative_to(folder), path.read_bytes())

    def requests(self, word):
        return [each for each in self.proxy.requests if self.name in each.path and word in each.path]


@pytest.fixture
def bucket(servers, monkeypatch):
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    return Bucket(*servers)


def test_heads_take_one_request_each_and_once_for_a_machine(bucket, save, tmp_path, monkeypatch):
    for part in range(20):
        save(lines(WORDS[part * 15 :][:15]), f"{part:02}.txt")
    fl.build_index(tmp_path)
    bucket.copy(tmp_path)
    built, dataset = new_machine(monkeypatch), fl.read_text(bucket.url)
    bucket.proxy.reset()
    assert len(dataset) == len(WORDS)
    assert [each.method for each in bucket.requests(".txt.index")] == ["GET"] * 20
    assert len(bucket.requests("feedline-index")) <= 22
    new_process()
    bucket.proxy.reset()
    assert by_position(fl.read_text(bucket.url)) == WORDS
    assert not built and not bucket.requests("feedline-index")


def test_with_no_sidecars_only_the_folder_is_asked_about(bucket):
    for part in range(20):
        bucket.put(f"{part:02}.txt", b"a\n")
    assert len(fl.read_text(bucket.url)) == 20
    assert 0 < len(bucket.requests("feedline-index")) <= 2


def test_objects_are_indexed_in_place_and_a_large_body_is_read_by_range(bucket, monkeypatch):
    bucket.put("a.txt", lines(MANY), first_part=1000)
    (written,) = fl.build_index(bucket.url)
    assert written["index"] == f"{bucket.url}/.feedline-index/a.txt.index"
    built = new_machine(monkeypatch)
    bucket.proxy.reset()
    assert len(dataset := fl.read_text(bucket.url)) == len(MANY)
    assert bucket.proxy.ranges(".index") == [(0, 16 << 10)]
    assert by_position(dataset) == MANY and not built
    bucket.put("a.txt", lines(changed := with_a_line_split(MANY)), first_part=1000)
    assert len(fl.read_text(bucket.url)) == len(changed)


@pytest.mark.filterwarnings("ignore:shuffle.. can start")
def test_ranks_fetch_the_list_of_spans_once_and_then_only_their_own_bounds(bucket, save, tmp_path, monkeypatch, tune):
    tune(span_bytes=32 << 10, window_bytes=128 << 10)
    fl.build_index(save(lines(MANY), "a.txt"))
    bucket.copy(tmp_path)
    new_machine(monkeypatch)
    bucket.proxy.reset()
    shares = [list(fl.read_text(bucket.url).shuffle(seed=0).shard(rank, 8)) for rank in (0, 1)]
    assert len({row["text"] for share in shares for row in share}) == len(MANY) // 4
    ranges, size = bucket.proxy.ranges(".index"), (tmp_path / ".feedline-index" / "a.txt.index").stat().st_size
    assert sum(stop == size for _, stop in ranges) == 1
    assert sum(stop - start for start, stop in ranges) < size / 2


@pytest.mark.parametrize("first_part", [None, 1000])
@pytest.mark.parametrize("is_faithful", [True, False])
def test_a_copy_is_judged_by_its_etag_or_as_it_is_read(bucket, save, tmp_path, monkeypatch, first_part, is_faithful):
    fl.build_index(save(lines(MANY), "a.txt"))
    bucket.copy(tmp_path)
    bucket.put("a.txt", lines(expected := MANY if is_faithful else with_a_line_split(MANY)), first_part)
    built = new_machine(monkeypatch)
    if first_part and not is_faithful:
        with pytest.raises(fl.FeedlineError):
            list(fl.read_text(bucket.url).shuffle(seed=0))
        new_process()
    assert by_position(fl.read_text(bucket.url)) == expected
    assert len(built) == (not is_faithful)


def test_overwriting_removes_the_sidecar(bucket):
    fl.build_index(fl.range(9).write_parquet(f"{bucket.url}/a.parquet"))
    fl.range(9).write_parquet(f"{bucket.url}/a.parquet", overwrite=True)
    keys = [each["Key"] for each in bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]]
    assert keys == ["data/.feedline-index/README", "data/a.parquet"]


isolation.isolate(globals())
