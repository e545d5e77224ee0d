"""A byte of options, then a TFRecord file in which two words stand for checksums that hold."""

import gzip
import re
from pathlib import Path

from common import bits, check_seeking, fenced, on_both_paths, outcome, saved

import feedline as fl
from feedline._core import framing
from tests.support.example_messages import load
from tests.support.tfrecord_frames import checksum, framed, raw

API_EVERY = 8
OF_LENGTH, OF_PAYLOAD = b"LCRC", b"PCRC"


def seeds():
    def written(payloads):
        with fl.TFRecordWriter("seed", overwrite=True) as writer:
            for payload in payloads:
                writer.write(payload)
        content, at = bytearray(Path("seed").read_bytes()), 0
        for payload in load("seed"):
            content[at + 8 : at + 12] = OF_LENGTH
            at += len(payload) + 16
            content[at - 4 : at] = OF_PAYLOAD
        return bytes(content)

    small = written([b"one", b"", b"three" * 4, b"4"])
    for content in small, written([b"a", small, b"b", b"c"]), written([bytes(range(256)) * 17, b"after"]):
        for options in range(4):
            yield bytes([options]) + content


def sealed(data):
    content = bytearray(data)
    # From the back, since a payload may hold records.
    for at in reversed([found.start() for found in re.finditer(OF_LENGTH, data) if found.start() >= 8]):
        content[at : at + 4] = checksum(data[at - 8 : at])
        end = at + 4 + int.from_bytes(data[at - 8 : at], "little")
        if content[end : end + 4] == OF_PAYLOAD:
            content[end : end + 4] = checksum(bytes(content[at + 4 : end]))
    return bytes(content)


def sound_records(content):
    """The records before the first damage, and whether there is any."""
    records, at = [], 0
    while at < len(content):
        payload = content[at + 12 : at + 12 + int.from_bytes(content[at : at + 8], "little")]
        if not content.startswith(framed([payload]), at):
            break
        records.append(payload)
        at += len(payload) + 16
    return records, at < len(content)


def check_core(data):
    content = sealed(data[1:])
    array = fenced(content)

    def scan():
        starts, sizes, end, needed = framing.walk(array, len(content))
        damaged = framing.verify(array, starts, sizes)
        return starts.tolist(), sizes.tolist(), damaged, bits([needed, framing.find_header(array[end:])])

    starts, sizes, damaged, _ = on_both_paths(scan)
    found = [content[start : start + size] for start, size in zip(starts, sizes)]
    assert found[: min(damaged, default=None)] == sound_records(content)[0]


def check_api(data):
    options, content = sum(data[:1]), sealed(data[1:])
    compression = "gzip" if options & 1 else None
    path = saved(gzip.compress(content, 1) if compression else content)
    good, damaged = sound_records(content)
    if options & 2:
        rows, error = on_both_paths(lambda: outcome(lambda: raw(path, compression=compression)))
        assert [row["record"] for row in rows] == good and bool(error) == damaged, error
        return

    def skipping():
        return raw(path, compression=compression, on_corrupt="skip")

    rows, error = on_both_paths(lambda: outcome(skipping))
    if error:
        assert not good, error
        return
    assert [row["record"] for row in rows[: len(good)]] == good
    at = 0
    for row in rows:  # None is invented, repeated or out of order.
        at = content.index(frame := framed([row["record"]]), at) + len(frame)
    check_seeking(skipping, rows)
