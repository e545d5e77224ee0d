import gzip
import os
import pickle
import random
import resource

import pytest

import feedline as fl
from feedline._formats.tfrecord import source
from tests.support.tfrecord_frames import flipped, framed, raw, records, saved, skipping, until_damage

PAYLOADS = [str(number).encode() * number for number in range(40)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def by_position(dataset):
    return [dataset[position]["record"] for position in range(len(dataset))]


def test_rows_by_position_across_files(tmp_path):
    for name, payloads in zip("abcde", [[], PAYLOADS[:7], [], PAYLOADS[7:], []]):
        saved(tmp_path / "data" / name, framed(payloads))
    dataset = raw(tmp_path / "data")
    assert by_position(dataset) == PAYLOADS == by_position(pickle.loads(pickle.dumps(dataset)))
    assert sorted(records(dataset.shuffle(seed=0))) == sorted(PAYLOADS)
    assert sorted(os.listdir(tmp_path / "data")) == list("abcde")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_index_is_built_once(tmp_path, monkeypatch, pack):
    path = saved(tmp_path / "a", pack(framed(PAYLOADS)))
    assert len(raw(path)) == 40
    monkeypatch.delattr(source, "scan_file")
    assert len(raw(path)) == 40


def test_a_file_rewritten_with_the_same_size_and_time_is_indexed_again(tmp_path, cache):
    dataset = raw(path := saved(tmp_path / "a", b""))
    for seed in range(5):
        payloads = [bytes(50_000), *random.Random(seed).sample(PAYLOADS, 40), bytes(150_000)]
        path.write_bytes(framed(payloads))
        os.utime(path, (1, 1))
        assert by_position(dataset) == payloads
    assert len(list(cache.glob("index/*"))) == 1


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, cache, monkeypatch):
    path = saved(tmp_path / "a", framed(PAYLOADS))
    assert len(raw(path)) == 40
    (entry,) = cache.glob("index/*")
    for content in flipped(entry.read_bytes(), 900), entry.read_bytes()[:-8], b"":
        entry.write_bytes(content)
        assert by_position(raw(path)) == PAYLOADS
    monkeypatch.setenv("FEEDLINE_CACHE", str(path / "inside a file"))
    assert by_position(raw(path)) == PAYLOADS


@pytest.mark.parametrize("listed", [[90_000, 70_000, 80_000], [70_000, 90_000, 80_000], [160_016, 80_000], [5], None])
def test_large_records_with_a_right_or_wrong_sidecar(tmp_path, listed):
    payloads = [bytes([size % 251]) * size for size in (90_000, 70_000, 80_000)]
    lines = [f"{sum(listed[:row]) + 16 * row} {size + 16}\n" for row, size in enumerate(listed or ())]
    saved(tmp_path / "a.idx", "".join(lines or "not an index").encode())
    assert by_position(raw(saved(tmp_path / "a", framed(payloads)))) == payloads


@pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")
@pytest.mark.parametrize("seed", range(20))
def test_seeking_and_scanning_agree_about_damage(tmp_path, seed):
    rng = random.Random(seed)
    content = bytearray(framed(PAYLOADS))
    for _ in range(3):
        start = rng.randrange(len(content))
        content[start : start + rng.choice([1, 1, 30])] = rng.randbytes(rng.choice([0, 1, 30]))
    path = saved(tmp_path / "a", content)
    kept = skipping(path)
    assert kept == [payload for payload in PAYLOADS if framed([payload]) in content]
    assert by_position(raw(path, on_corrupt="skip")) == kept
    found, error = until_damage(raw(path))
    again, same = until_damage(raw(path).skip(1))
    assert (again, str(same)) == (found[1:], str(error))


def test_len_reports_a_cut_file(tmp_path):
    with pytest.raises(fl.CorruptRecordError, match="record 39"):
        len(raw(saved(tmp_path / "a", framed(PAYLOADS)[:-1])))


def test_more_shards_than_descriptors(tmp_path):
    for number in range(400):
        saved(tmp_path / "data" / f"{number:03}", framed([b"%03d" % number]))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        found = records(raw(tmp_path / "data").shuffle(seed=0))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sorted(found) == [b"%03d" % number for number in range(400)]
