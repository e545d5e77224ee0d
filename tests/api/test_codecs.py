"""Each codec in the file tools, and in what the names of files tell."""

import bz2
import gzip
import json
import lzma
import os
import struct
import warnings

import lz4.frame
import pytest

import feedline as fl
from tests.io.test_compressing import zstd
from tests.support.command import output, refusal, report
from tests.support.tfrecord_frames import flipped, framed, saved

CODECS = {
    ".gz": ("gzip", gzip),
    ".zst": ("zstd", zstd),
    ".zstd": ("zstd", zstd),
    ".bz2": ("bzip2", bz2),
    ".xz": ("xz", lzma),
    ".lz4": ("lz4", lz4.frame),
}
PAYLOADS = [b"\xff record %d" % number for number in range(30)]
FORMATS = {
    ".jsonl": ("JSON Lines", b"".join(b'{"id": %d}\n' % number for number in range(30))),
    ".csv": ("CSV", b"id,word\n" + b"".join(b"%d,a\n" % number for number in range(30))),
    ".txt": ("text", b"a line of words\n" * 30),
    ".tfrecord": ("TFRecord", framed(PAYLOADS)),
}
each_codec = pytest.mark.parametrize("ending", CODECS)


def compressed(path, content):
    return saved(path, CODECS[path.suffix][1].compress(content))


@each_codec
@pytest.mark.parametrize("suffix", FORMATS)
def test_the_tools_know_a_folder_of_compressed_files(suffix, ending, tmp_path):
    title, content = FORMATS[suffix]
    for name in "ab":
        compressed(tmp_path / "data" / f"{name}{suffix}{ending}", content)
    saved(tmp_path / "data" / "metadata.yaml", b"about: the data\n")
    found = report("inspect", tmp_path / "data")
    assert (found["format"], found["rows"], found["codecs"]) == (title, 60, [CODECS[ending][0]])
    assert report("verify", tmp_path / "data")["rows"] == 60
    assert output("head", tmp_path / "data") == output("head", saved(tmp_path / f"plain{suffix}", content))


@each_codec
def test_a_file_beside_its_compressed_copy_is_refused(ending, tmp_path):
    content = FORMATS[".jsonl"][1]
    both = [saved(tmp_path / "a.jsonl", content), compressed(tmp_path / f"a.jsonl{ending}", content)]
    for files in tmp_path, tmp_path / "a.*":
        with pytest.raises(fl.FeedlineError, match=f"a.jsonl: it and a.jsonl{ending} look like two copies"):
            fl.read_jsonl(files)
    assert (len(list(fl.read_jsonl(both))), len(list(fl.read_jsonl(tmp_path / f"*{ending}")))) == (60, 30)


@each_codec
@pytest.mark.parametrize("rival", ["a-00000-of-00002.jsonl", "a.jsonl", "a.jsonl.gz"])
def test_a_set_of_shards_is_one_whatever_the_codecs(rival, ending, tmp_path):
    compressed(tmp_path / f"a-00000-of-00002.jsonl{ending}", b'{"id": 0}\n')
    with pytest.raises(fl.FeedlineError, match=f"a-00001-of-00002.jsonl{ending}: this shard is missing"):
        fl.read_jsonl(tmp_path)
    saved(tmp_path / "a-00001-of-00002.jsonl", b'{"id": 1}\n')
    assert [row["id"] for row in fl.read_jsonl(tmp_path)] == [0, 1]
    saved(tmp_path / rival, b'{"id": 0}\n')
    with pytest.raises(fl.FeedlineError, match="two writes of one set"):
        fl.read_jsonl(tmp_path)


@each_codec
def test_mnist_is_found_under_each_suffix(ending, tmp_path):
    compressed(tmp_path / f"train-images-idx3-ubyte{ending}", struct.pack(">4I", 0x803, 2, 2, 2) + bytes(range(8)))
    compressed(tmp_path / f"train-labels-idx1-ubyte{ending}", struct.pack(">2I", 0x801, 2) + b"\7\3")
    assert [(row["image"].sum(), row["label"]) for row in fl.read_mnist(tmp_path)] == [(6, 7), (22, 3)]


@pytest.mark.parametrize("ending", [".zst", ".ZSTD"])
def test_convert_writes_zstd_for_such_a_name(ending, tmp_path):
    source = saved(tmp_path / "in.jsonl", FORMATS[".jsonl"][1])

    def converted(name):
        paths = fl.convert(source, tmp_path / name, shards=2, progress=False).files
        return {os.path.basename(path): zstd.decompress((tmp_path / path).read_bytes()) for path in paths}

    lines = converted(f"a.jsonl{ending}")
    assert list(lines) == [f"a-0000{number}-of-00002.jsonl{ending}" for number in (0, 1)]
    assert [json.loads(line)["id"] for line in b"".join(lines.values()).splitlines()] == list(range(30))
    cells = converted(f"a.csv{ending}")[f"a-00001-of-00002.csv{ending}"]
    assert cells.decode().split() == ["id", *map(str, range(15, 30))]
    plain = fl.convert(source, tmp_path / "plain.tfrecord", progress=False).files[0]
    assert b"".join(converted(f"a.tfrecord{ending}").values()) == (tmp_path / plain).read_bytes()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a.jsonl.zst", ["--compression", "gzip"], "would not be zstd, despite its name; leave out the .zst"),
        ("a.csv.gz", ["--compression", "zstd"], "would not be gzip"),
        ("a.csv.bz2", [], "leave out the .bz2. The compression of CSV can be none or gzip or zstd"),
        ("a.mindrecord.zst", [], "would not be zstd"),
        ("a.tfrecord", ["--compression", "xz"], "must be none or gzip or zstd or zlib"),
    ],
)
def test_convert_refuses_a_name_that_would_mislead(name, flags, message, tmp_path):
    assert message in refusal("convert", saved(tmp_path / "in.jsonl", b'{"id": 0}\n'), tmp_path / name, *flags)
    assert os.listdir(tmp_path) == ["in.jsonl"]


@pytest.mark.parametrize(
    ("name", "codec", "message"),
    [
        ("a.zst", None, 'will not be compressed, despite its name; pass compression="zstd"'),
        ("a.gz", "zstd", 'will be zstd, despite its name; pass compression="gzip"'),
        ("a.xz", "gzip", "will be gzip, despite its name; leave out the .xz"),
        ("a.zstd", "zstd", None),
        ("a.zst", "none", None),
        ("a", "zstd", None),
    ],
)
def test_a_writer_warns_of_a_name_that_misleads(name, codec, message, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fl.range(3).write_tfrecord(tmp_path / name, compression=codec)
    assert [str(each.message) for each in caught] == ([f"{tmp_path / name} {message}"] if message else [])


@each_codec
def test_a_repaired_file_keeps_its_codec(ending, tmp_path, tune):
    tune(span_bytes=200)
    source = compressed(tmp_path / f"a.tfrecord{ending}", flipped(framed(PAYLOADS), 8 * len(framed(PAYLOADS[:3])) + 99))
    target = tmp_path / f"b.tfrecord{ending}"
    assert fl.repair(source, target, progress=False).rows == 29
    with CODECS[ending][1].open(target) as file:
        assert file.read() == framed(PAYLOADS[:3] + PAYLOADS[4:])
    assert report("verify", target)["rows"] == 29
