"""A damaged compressed file gives every byte before the damage once, however far in that lies."""

import zlib

import numpy as np
import pytest

import feedline as fl

SIZE = 4096
CONTENT = np.random.default_rng(0).integers(0, 16, 5 << 20, np.uint8).tobytes()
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
