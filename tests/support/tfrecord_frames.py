"""TFRecord framing written independently of feedline, and helpers that the TFRecord tests share."""

import struct
import warnings

import google_crc32c

import feedline as fl


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(payloads):
    return b"".join(header(len(payload)) + payload + checksum(payload) for payload in payloads)


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def raw(files, **options):
    return fl.read_tfrecord(files, payload="raw", **options)


def records(dataset):
    return [row["record"] for row in dataset]


def until_damage(dataset):
    """The records that come before a CorruptRecordError, and that error."""
    found = []
    try:
        for row in dataset:
            found.append(row["record"])
    except fl.CorruptRecordError as error:
        return found, error
    raise AssertionError(f"no damage was reported after {len(found)} records")


def skipping(files):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return records(raw(files, on_corrupt="skip"))


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)
