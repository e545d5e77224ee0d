"""Every codec is known by its content, reads in every format, and reports damage."""

import random

import pytest

import feedline as fl
from tests.support.packing import SHAPES, mixed_content, zstd_frame
from tests.support.tfrecord_frames import flipped, framed, raw, records

# What each program made of nine times "one\ntwo\n".
BY_PROGRAM = {
    "zstd": "28b52ffd0458750000406f6e650a74776f0a01009d54b8c85c701d",
    "zstd --long=31": "28b52ffd04a8750000406f6e650a74776f0a01009d54b8c85c701d",
    "pzstd": "502a4d18040000001b00000028b52ffd0458750000406f6e650a74776f0a01009d54b8c85c701d",
    "pigz": "1f8b0800c3d7366b0003cbcf4be52a29cfe7caa79006007a79265b48000000",
    "lz4": "04224d186440a7120000008f6f6e650a74776f0a080028500a74776f0a000000005c6a29b8",
    "lz4 -BX -BD --no-frame-crc": "04224d187040ad120000008f6f6e650a74776f0a080028500a74776f0ad8e87c1700000000",
}
SIZE = 100


@pytest.mark.parametrize("program", BY_PROGRAM)
def test_the_output_of_programs(program, save):
    path = save(bytes.fromhex(BY_PROGRAM[program]) * 2, "a")
    assert [row["text"] for row in fl.read_text(path)] == ["one", "two"] * 18


@pytest.mark.parametrize("shape", ["zstd in frames", "bzip2", "xz", "lz4"])
def test_every_format_reads_every_codec(shape, save):
    pack, numbers = SHAPES[shape], list(range(3000))
    payloads = [b"%04d" % number for number in numbers]
    assert records(raw(save(pack(framed(payloads)), "a"))) == payloads
    assert records(fl.read_fixed_length(save(pack(b"".join(payloads)), "b"), 4)) == payloads
    assert [
        row["n"] for row in fl.read_jsonl(save(pack(b"".join(b'{"n": %d}\n' % n for n in numbers)), "c"))
    ] == numbers
    assert [
        row["n"] for row in fl.read_csv(save(pack(b"n\n" + b"".join(b"%d\n" % n for n in numbers)), "d"))
    ] == numbers


def test_a_record_may_be_far_larger_than_deflate_could_make_it(save):
    assert records(raw(save(zstd_frame(framed([bytes(3 << 20)] * 2)), "a"))) == [bytes(3 << 20)] * 2


@pytest.mark.parametrize(
    "start", [b"\x28\xb5\x2f\xfd", b"BZh91AY&SY", b"\xfd7zXZ\0", b"\x04\x22\x4d\x18", b"P*M\x18\4\0\0\0"]
)
def test_plain_records_may_start_like_a_codec(start, save):
    content = start.ljust(SIZE, b"\xff")
    assert records(fl.read_fixed_length(save(content, "a.bin"), SIZE)) == [content]


def test_a_name_tells_damage_at_the_start_from_plain_records(save):
    with pytest.raises(fl.CorruptRecordError, match="the zstd stream is damaged"):
        list(fl.read_fixed_length(save(b"\x28\xb5\x2f\xfd".ljust(SIZE, b"\xff"), "a.zst"), SIZE))


def outcome(rows):
    found, problem = [], None
    try:
        found.extend(row["record"] for row in rows)
    except fl.CorruptRecordError as error:
        problem = error.problem
    return b"".join(found), problem


@pytest.mark.parametrize("shape", SHAPES)
def test_damage_is_reported_alike_with_and_without_an_index(shape, save, tune):
    content, codec, draw = mixed_content(1, 120_000), shape.split()[0], random.Random(shape)
    packed = SHAPES[shape](content)
    places = [draw.randrange(4), draw.randrange(4, 30), draw.randrange(len(packed)), len(packed) - draw.randrange(1, 9)]
    flips = [flipped(packed, 8 * place + draw.randrange(8)) for place in places]
    for number, damaged in enumerate([*flips, packed[: places[2]], packed[: places[3]], packed + b"junk"]):
        ds = fl.read_fixed_length(save(damaged, str(number)), SIZE, compression=codec)
        tune(span_bytes=1 << 30)
        found, problem = outcome(ds)
        # Headers and padding have bits that mean nothing.
        assert problem.startswith(f"the {codec} stream") if problem else found == content
        if number >= len(flips):
            assert content.startswith(found)
        tune(span_bytes=4000, threads=1 + number % 3, ahead_bytes=50_000)
        assert outcome(ds) == outcome(ds) == outcome(ds) == (found, problem)
    assert (found, problem) == (content, f"the {codec} stream is followed by 4 bytes that are not {codec}")
