import gzip
import zlib

import pytest

import feedline as fl
from tests.support.line_files import TUNINGS, check_resuming
from tests.support.tfrecord_frames import saved

RECORDS = [bytes([number, 10, 0]) for number in range(20)]


def records(dataset):
    return [row["record"] for row in dataset]


def read(files, **options):
    return fl.read_fixed_length(files, 3, header_bytes=4, footer_bytes=8, **options)


def framed(some):
    return b"head" + b"".join(some) + b"the foot"


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_counting_and_resuming_at_every_row(tmp_path, tune, tuning, pack):
    tune(**tuning)
    for name, some in zip("abc", [RECORDS[:14], [], RECORDS[14:]]):
        saved(tmp_path / name, pack(framed(some)))
    dataset = read(tmp_path)
    assert len(dataset) == 20
    check_resuming(dataset, [{"record": record} for record in RECORDS])
    assert sorted(records(dataset.shuffle(seed=1))) == RECORDS
    assert records(dataset.shard(1, 2)) == RECORDS[1::2]
    assert dataset[15] == {"record": RECORDS[15]}


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_partial_last_record_fails_after_the_whole_ones(tmp_path, pack):
    saved(tmp_path / "a", pack(framed([*RECORDS[:5], b"xy"])))
    saved(tmp_path / "b", pack(framed(RECORDS[5:])))
    dataset = read(tmp_path)
    rows = iter(dataset)
    assert [next(rows)["record"] for _ in range(5)] == RECORDS[:5]
    for fail in lambda: next(rows), lambda: len(dataset), lambda: records(dataset.shuffle(seed=0)):
        with pytest.raises(fl.CorruptRecordError, match="only 2 of its 3 bytes") as caught:
            fail()
        assert (caught.value.path, caught.value.record, caught.value.offset) == (str(tmp_path / "a"), 5, 19)
    check_resuming(dataset.skip_errors(), [{"record": record} for record in RECORDS])
    assert sorted(records(dataset.shuffle(seed=0).skip_errors())) == RECORDS


@pytest.mark.parametrize("data", [b"", b"he", b"head foot", gzip.compress(b"he")])
def test_a_file_too_short_for_its_header_and_footer(tmp_path, data):
    for use in records, len:
        with pytest.raises(fl.CorruptRecordError, match="fewer than header_bytes"):
            use(read(saved(tmp_path / "a", data)))


def test_a_file_that_only_looks_like_gzip(tmp_path):
    path = saved(tmp_path / "a", b"\x1f\x8b\x08" + b"".join(RECORDS))
    with pytest.raises(fl.CorruptRecordError, match="compression=None"):
        records(fl.read_fixed_length(path, 3))
    assert records(fl.read_fixed_length(path, 3, compression=None)) == [b"\x1f\x8b\x08", *RECORDS]


def test_zlib_is_read_only_when_named(tmp_path):
    path = saved(tmp_path / "a", data := zlib.compress(framed(RECORDS)))
    assert records(read(path, compression="zlib")) == RECORDS
    assert records(fl.read_fixed_length(path, len(data))) == [data]


@pytest.mark.parametrize(
    "wrong", [{"record_bytes": 0}, {"record_bytes": 1.5}, {"header_bytes": -1}, {"compression": "rar"}]
)
def test_arguments_are_checked_at_once(tmp_path, wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        fl.read_fixed_length(saved(tmp_path / "a", b""), **{"record_bytes": 3, **wrong})
