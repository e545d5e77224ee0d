import gzip
import io
import json
import os
import random
import zipfile
import zlib

import pytest

import feedline as fl
from feedline import _core
from feedline._settings import settings
from tests.support.tfrecord_frames import flipped, framed, header, raw, records, saved, skipping, until_damage

PAYLOADS = [b"oak", b"", b"a longer payload", b"\0" * 20, b"last"]
CONTENT = framed(PAYLOADS)
BOUNDS = [len(framed(PAYLOADS[:count])) for count in range(len(PAYLOADS) + 1)]
CODECS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def record_at(offset):
    return sum(bound <= offset for bound in BOUNDS) - 1


def assorted(seed, count, longest):
    rng = random.Random(seed)
    return [rng.randbytes(int(longest ** rng.random()) - 1) for _ in range(count)]


@pytest.fixture(params=[None, 1, 3], ids="block_rows={}".format)
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(settings, "block_rows", request.param)


@pytest.mark.parametrize("portable", [False, True])
def test_checksums_hold_at_every_length(tmp_path, portable):
    payloads = [random.Random(size).randbytes(size) for size in range(1100)]
    _core.force_portable(portable)
    try:
        assert records(raw(saved(tmp_path / "a", framed(payloads)))) == payloads
    finally:
        _core.force_portable(False)


@pytest.mark.parametrize("codec", CODECS)
def test_records_of_very_different_sizes(tmp_path, codec, any_block_size):
    payloads = [*assorted(0, 200, 200_000), bytes(20 << 20), b"end"]
    dataset = raw(saved(tmp_path / "a", CODECS[codec](framed(payloads))))
    assert records(dataset) == payloads
    assert len(dataset) == len(payloads)


@pytest.mark.parametrize("length", [0x9C78, 0x0178, 0x088B1F])
def test_a_length_that_looks_like_a_codec_header(tmp_path, length):
    assert records(raw(saved(tmp_path / "a", framed([bytes(length)])))) == [bytes(length)]


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_joined_streams_read_as_one(tmp_path, codec):
    pieces = [CONTENT[:5], b"", CONTENT[5:40], CONTENT[40:]]
    path = saved(tmp_path / "a", b"".join(map(CODECS[codec], pieces)))
    assert records(raw(path, compression=codec.upper())) == PAYLOADS


@pytest.mark.parametrize("compression", ["auto", None, "", "GZIP", "zlib"])
def test_an_empty_file_has_no_rows(tmp_path, compression):
    dataset = raw(saved(tmp_path / "a", b""), compression=compression)
    assert (records(dataset), len(dataset)) == ([], 0)


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_any_flipped_bit_loses_one_record(tmp_path, codec, any_block_size):
    for bit in range(0, len(CONTENT) * 8, 5):
        path = saved(tmp_path / str(bit), CODECS[codec](flipped(CONTENT, bit)))
        hit = record_at(bit // 8)
        found, error = until_damage(raw(path))
        assert (found, error.path, error.record, error.offset) == (PAYLOADS[:hit], str(path), hit, BOUNDS[hit])
        assert skipping(path) == PAYLOADS[:hit] + PAYLOADS[hit + 1 :]


def test_any_cut_inside_a_record_is_reported(tmp_path, any_block_size):
    for size in set(range(len(CONTENT))) - set(BOUNDS):
        found, error = until_damage(raw(saved(tmp_path / str(size), CONTENT[:size])))
        hit = record_at(size)
        assert (found, error.record, error.offset) == (PAYLOADS[:hit], hit, BOUNDS[hit])
        assert "cut short" in str(error)


def test_a_cut_file_joined_to_another_loses_only_the_cut_record(tmp_path, any_block_size):
    # Missing exactly the bytes of the records that follow, it would pass for a record with a damaged payload.
    for size in set(range(BOUNDS[2], BOUNDS[3])) - {BOUNDS[3] - bound for bound in BOUNDS}:
        assert skipping(saved(tmp_path / str(size), CONTENT[:size] + CONTENT)) == PAYLOADS[:2] + PAYLOADS


def test_records_inside_a_damaged_payload_are_not_rows(tmp_path):
    content = framed([b"first", CONTENT, b"third"])
    for bit in range(21 * 8, (21 + 16 + len(CONTENT)) * 8, 7):
        assert skipping(saved(tmp_path / "flip", flipped(content, bit))) == [b"first", b"third"]
    assert skipping(saved(tmp_path / "cut", content[:105])) == [b"first"]


@pytest.mark.parametrize("codec", CODECS)
def test_reading_resumes_after_a_long_run_of_junk(tmp_path, codec):
    content = CONTENT + random.Random(0).randbytes(1_500_000) + bytes(1_000_000) + CONTENT + bytes(16)
    assert skipping(saved(tmp_path / "a", CODECS[codec](content))) == PAYLOADS * 2


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("length", [1 << 33, 1 << 61, 2**64 - 1])
def test_an_absurd_length_with_a_good_checksum(tmp_path, codec, length):
    path = saved(tmp_path / "a", CODECS[codec](CONTENT + header(length) + CONTENT))
    assert until_damage(raw(path))[1].record == len(PAYLOADS)
    assert skipping(path) == PAYLOADS * 2


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_any_cut_in_a_compressed_stream_is_reported(tmp_path, codec):
    stream = CODECS[codec](CONTENT)
    for size in range(1, len(stream)):
        whole = record_at(len(zlib.decompressobj(47).decompress(stream[:size])))
        assert until_damage(raw(saved(tmp_path / str(size), stream[:size])))[0] == PAYLOADS[:whole]


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_a_bad_stream_end_comes_after_every_row(tmp_path, codec):
    payloads = assorted(1, 300, 20_000)
    stream = CODECS[codec](framed(payloads))
    for content, words in (flipped(stream, (len(stream) - 4) * 8), "is damaged"), (stream + b"junk", "4 bytes that"):
        found, error = until_damage(raw(saved(tmp_path / "a", content)))
        assert found == payloads == skipping(tmp_path / "a")
        assert words in str(error)


@pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")
@pytest.mark.parametrize("codec", CODECS)
def test_resuming_around_damage(tmp_path, codec, any_block_size):
    content = CODECS[codec](flipped(CONTENT, BOUNDS[2] * 8))
    dataset = raw([saved(tmp_path / "a", content[:-2])] * 2, on_corrupt="skip")
    expected = records(dataset)
    assert expected[:3] == [b"oak", b"", b"\0" * 20]
    for stop in range(len(expected) + 1):
        first, second = iter(dataset), iter(dataset)
        head = [next(first)["record"] for _ in range(stop)]
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert head + records(second) == expected


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("train.tfrecord", CONTENT)
    return content.getvalue()


FOREIGN = {
    "Parquet": b"PAR1" + bytes(range(99)),
    "zip": zipped(),
    "JPEG": b"\xff\xd8\xff\xe0\0\x10JFIF" + bytes(50),
    "PNG": b"\x89PNG\r\n\x1a\n" + bytes(50),
    "JSON": b'{"label": 1}\n{"label": 2}\n',
    "text": "HK,标签\n1,2\n".encode(),
    "MindRecord": b'\x1e\x03\0\0\0\0\0\0{"header_size":16777216}' + bytes(900),
    "zstd": b"\x28\xb5\x2f\xfd" + bytes(range(8, 50)),
    "bzip2": b"BZh91AY&SY" + bytes(range(50, 0, -1)),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "another kind": random.Random(0).randbytes(999),
}


@pytest.mark.parametrize("codec", ["plain", "gzip"])
@pytest.mark.parametrize("look", FOREIGN)
def test_another_kind_of_file_is_named(tmp_path, codec, look):
    with pytest.raises(fl.CorruptRecordError, match=f"data.bin: .*not a TFRecord file.*looks like.*{look}"):
        list(raw(saved(tmp_path / "data.bin", CODECS[codec](FOREIGN[look]))))


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize(
    ("codec", "given", "words"),
    [("gzip", None, "with gzip"), ("zlib", "GZIP", "with zlib"), ("plain", "gzip", "not compressed")],
)
def test_a_wrong_compression_argument_is_never_skipped(tmp_path, codec, given, words, on_corrupt):
    with pytest.raises(fl.FeedlineError, match=words):
        records(raw(saved(tmp_path / "a", CODECS[codec](CONTENT)), compression=given, on_corrupt=on_corrupt))


@pytest.mark.parametrize("wrong", [{"compression": "zip"}, {"compression": True}, {"on_corrupt": "ignore"}])
def test_arguments_are_checked_at_once(tmp_path, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        raw(saved(tmp_path / "a", CONTENT), **wrong)


def test_folders_and_globs_are_sorted_and_pass_over_what_is_not_data(tmp_path, monkeypatch):
    for name in "b", "a", "c[1]":
        saved(tmp_path / "data" / name, framed([name.encode()]))
    for name in "_SUCCESS", ".a.crc", "a.idx", "a.tfindex", "info.json", ".more/d":
        saved(tmp_path / "data" / name, b"not records")
    monkeypatch.chdir(tmp_path)
    datasets = [raw("data"), raw("data/*"), raw(["data/b", tmp_path / "data/a"]), raw("data/c[1]")]
    monkeypatch.chdir(tmp_path / "data")
    assert list(map(records, datasets)) == [[b"a", b"b", b"c[1]"]] * 2 + [[b"b", b"a"], [b"c[1]"]]


@pytest.mark.parametrize(("name", "words"), [("nothing", "not exist"), ("x*", "no files match"), ("", "no data files")])
def test_matching_nothing(tmp_path, name, words):
    saved(tmp_path / "train" / ".a", CONTENT)
    with pytest.raises(fl.FeedlineError, match=words) as caught:
        raw(tmp_path / name)
    assert isinstance(caught.value, FileNotFoundError)


def test_an_undecodable_file_name(tmp_path):
    try:
        saved(tmp_path / os.fsdecode(b"caf\xe9"), CONTENT)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert records(raw(tmp_path)) == PAYLOADS
    assert raw(tmp_path)[2]["record"] == PAYLOADS[2]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_file_cut_between_records_while_it_is_read(tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr(settings, "block_rows", 1)
    dataset = raw(path := saved(tmp_path / "a", framed([bytes(5000)] * 1000)))
    rows = iter(dataset.shuffle(seed=0) if shuffle else dataset)
    next(rows)
    os.truncate(path, 5016 * 900)
    with pytest.raises(fl.FeedlineError, match="changed while"):
        list(rows)
