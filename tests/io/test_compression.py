"""A damaged compressed file gives every byte before the damage once, however far in that lies."""

import gzip
import zlib

import numpy as np
import pytest

import feedline as fl
from tests.support.tfrecord_frames import framed

SIZE = 4096
CONTENT = np.random.default_rng(0).integers(0, 16, 10 << 20, np.uint8).tobytes()
WINDOW_BITS = {"gzip": 31, "zlib": 15}


def read_until_damage(path, codec):
    records = []
    with pytest.raises(fl.CorruptRecordError, match=f"the {codec} stream"):
        records.extend(row["record"] for row in fl.read_fixed_length(path, SIZE, compression=codec))
    return b"".join(records)


@pytest.mark.parametrize("codec", WINDOW_BITS)
@pytest.mark.parametrize("ending", [b"", b"\xff" * 100], ids=["cut short", "no such block type"])
def test_damage_in_the_second_member(codec, ending, tmp_path):
    first, second = (zlib.compressobj(1, wbits=WINDOW_BITS[codec]) for _ in range(2))
    whole = first.compress(CONTENT[:SIZE]) + first.flush()
    begun = second.compress(CONTENT[SIZE:] + b"half a record") + second.flush(zlib.Z_SYNC_FLUSH)
    (tmp_path / "a").write_bytes(whole + bytes(5) + begun + ending)
    assert read_until_damage(tmp_path / "a", codec) == CONTENT


def test_a_reserved_flag_of_gzip_is_damage(tmp_path):
    stream = zlib.compressobj(wbits=31)
    packed = bytearray(stream.compress(CONTENT[:SIZE]) + stream.flush())
    packed[3] |= 0x80
    (tmp_path / "a").write_bytes(packed)
    assert read_until_damage(tmp_path / "a", "gzip") == b""


@pytest.mark.parametrize("codec", WINDOW_BITS)
def test_members_of_any_size_and_ratio_read_as_one(codec, tmp_path):
    parts = [*(CONTENT[size : 2 * size] for size in range(200)), bytes(20 << 20), CONTENT, b"", bytes(100)]
    with open(tmp_path / "a", "wb") as file:
        for number, part in enumerate(parts):
            stream = zlib.compressobj(1, wbits=WINDOW_BITS[codec])
            file.write(stream.compress(part) + stream.flush() + bytes(number % 3) + bytes(300_000 * (part is CONTENT)))
    content = b"".join(parts)
    rows = fl.read_fixed_length(tmp_path / "a", len(content) // 16, compression=codec)
    assert b"".join(row["record"] for row in rows) == content


@pytest.mark.parametrize("ending", ["nothing", "itself", "a longer member", "zeros", "its trailer", "a wrong checksum"])
def test_a_gzip_file_is_read_to_its_very_end(ending, save):
    content, longer = CONTENT[: 1 << 20], CONTENT[: 2 << 20]
    member = gzip.compress(content, 1)
    packed, expected, is_damaged = {
        "nothing": (member, content, False),
        "itself": (member * 2, content * 2, False),
        "a longer member": (member + gzip.compress(longer, 1), content + longer, False),
        "zeros": (member + bytes(1), content, False),
        "its trailer": (member + member[-8:], content, True),
        "a wrong checksum": (member[:-8] + bytes(4) + member[-4:], content, True),
    }[ending]
    path = save(packed, "a")
    if is_damaged:
        assert read_until_damage(path, "gzip") == expected
    else:
        assert b"".join(row["record"] for row in fl.read_fixed_length(path, SIZE)) == expected


@pytest.mark.parametrize("bit", range(10))
def test_a_member_with_a_wrong_size_does_not_hide_the_next(bit, save):
    member = gzip.compress(content := CONTENT[: 1 << 19], 1)
    damaged = member[:-4] + (len(content) ^ 1 << bit).to_bytes(4, "little")
    assert read_until_damage(save(damaged + member, "a"), "gzip") == content


def test_only_a_few_gzip_files_are_held_whole_at_once(tmp_path, tune, monkeypatch):
    deflate = pytest.importorskip("deflate")
    tune(threads=1, block_rows=50)
    with gzip.open(tmp_path / "named.gz", "wb", 1) as file:
        file.write(CONTENT[: 1 << 20])
    inflated, inflate = [], deflate.gzip_decompress
    monkeypatch.setattr(deflate, "gzip_decompress", lambda *given: inflated.append(inflate(*given)) or inflated[-1])
    passes = [iter(fl.read_fixed_length(tmp_path / "named.gz", SIZE)) for _ in range(5)]
    rounds = [{row["record"] for row in rows} for rows in zip(*passes)]
    assert rounds == [{CONTENT[start : start + SIZE]} for start in range(0, 1 << 20, SIZE)] and len(inflated) == 2


@pytest.mark.parametrize("block_rows", [1, 37, None])
def test_records_that_straddle_spans_are_whole_and_resume(block_rows, save, tune):
    tune(block_rows=block_rows)
    records = [CONTENT[start : start + start % 7919] for start in range(0, 4_000_000, 9001)]
    ds = fl.read_tfrecord(save(gzip.compress(framed(records), 1), "a"), payload="raw")
    rows, resumed = iter(ds), iter(ds)
    assert [next(rows)["record"] for _ in range(300)] == records[:300]
    resumed.load_state_dict(rows.state_dict())
    assert [row["record"] for row in rows] == [row["record"] for row in resumed] == records[300:]


def test_the_deflate_parts_of_spark_are_read(save):
    path = save(zlib.compress(b"".join(b'{"n": %d}\n' % n for n in range(100))), "part-00000.json.deflate")
    rows = fl.read_jsonl(path)
    assert [row["n"] for row in rows] == sorted(row["n"] for row in rows.shuffle(seed=0)) == list(range(100))
    assert (len(fl.read_text(path)), list(fl.inspect(path).codecs)) == (100, ["zlib"])
