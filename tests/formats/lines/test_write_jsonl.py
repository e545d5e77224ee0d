import gzip
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl

ROWS = [{"id": number, "text": "é\n" * number, "scores": [0.1, number]} for number in range(10)]


def unzstd(content):
    return pa.CompressedInputStream(pa.BufferReader(content), "zstd").read()


@pytest.mark.parametrize(
    ("ending", "compression", "unpack"),
    [
        (".jsonl", None, bytes),
        (".jsonl", "none", bytes),
        (".jsonl", "gzip", gzip.decompress),
        (".jsonl.gz", None, gzip.decompress),
        (".jsonl.zst", None, unzstd),
        (".jsonl.zst", "zstd", unzstd),
    ],
)
def test_shards_hold_the_rows_in_order(tmp_path, ending, compression, unpack):
    paths = fl.from_source(ROWS).write_jsonl(tmp_path / f"rows{ending}", shards=3, compression=compression)
    assert paths == [str(tmp_path / f"rows-0000{shard}-of-00003{ending}") for shard in range(3)]
    assert [json.loads(line) for path in paths for line in unpack(Path(path).read_bytes()).splitlines()] == ROWS


@pytest.mark.parametrize(("name", "compression"), [("a.jsonl.gz", "zstd"), ("a.jsonl.xz", None), ("a.jsonl", "rar")])
def test_a_codec_that_cannot_be_written_or_belies_the_name_is_refused(tmp_path, name, compression):
    with pytest.raises(ValueError, match=r"despite its name|must be"):
        fl.range(3).write_jsonl(tmp_path / name, compression=compression)
    assert not os.listdir(tmp_path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    fl.range(2).write_jsonl(path := tmp_path / "a.jsonl")
    with pytest.raises(FileExistsError):
        fl.range(3).write_jsonl(path)
    with pytest.raises(fl.SchemaError, match="record 0: column 'z'"):
        fl.from_source([{"z": np.array([1j])}]).write_jsonl(path, overwrite=True)
    assert path.read_text() == '{"id":0}\n{"id":1}\n' and os.listdir(tmp_path) == ["a.jsonl"]
    assert fl.range(3).write_jsonl(path, shards=2, overwrite=True) == sorted(map(str, tmp_path.iterdir()))
