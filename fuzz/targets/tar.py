"""A byte of options, then a tar archive in which a word stands for a checksum that holds."""

import gzip
import re
import tarfile

import numpy as np
from common import check_seeking, fenced, on_both_paths, outcome, saved

import feedline as fl
from feedline._core import tar
from tests.support.tar_files import archive

API_EVERY = 8
CHECKSUM = b"CHECKSUM"


def seeds():
    link = {"type": tarfile.SYMTYPE, "link": "b" * 120}
    entries = [("d/a.txt", b"one"), ("d/a.X.y", b""), ("d/l.txt", link), ("é" * 60 + ".txt", b"two"), ("__m__", b"3")]
    for format in tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        content = re.sub(rb"[0-7]{6}\0 ", CHECKSUM, archive(entries, format).rstrip(b"\0"))
        for options in range(2):
            yield bytes([options]) + content + bytes(-len(content) % 512 + 1024)


def sealed(data):
    content = bytearray(data)
    for at in range(0, len(content) - 511, 512):
        if content[at + 148 : at + 156] == CHECKSUM:
            content[at + 148 : at + 156] = b"%06o\0 " % (sum(content[at : at + 512]) - sum(CHECKSUM) + 8 * 32)
    return bytes(content)


def check_core(data):
    """Whatever the walk takes for a sample lists as one, with its files inside it."""
    array, walker = fenced(sealed(data[1:])), tar.Walker(0)
    assert tar.find_header(array) <= len(array)
    tar.list_members(array, np.array([0]), np.array([len(array)]))
    starts, stops = walker.walk(array, len(array))[0].reshape(-1, 2).T.copy()
    table, _, _, key_sizes, misplaced = tar.list_members(array, starts, stops - starts)
    assert misplaced == -1 and len(key_sizes) == len(starts)
    rows, _, firsts, sizes, _ = table.reshape(-1, 5).T
    assert (starts[rows] < firsts).all() and (firsts + sizes <= stops[rows]).all()


def check_api(data):
    content = sealed(data[1:])
    path = saved(gzip.compress(content, 1) if sum(data[:1]) & 1 else content)

    def skipping():
        return fl.read_webdataset(path, on_corrupt="skip")

    rows, error = on_both_paths(lambda: outcome(skipping))
    if not error:
        check_seeking(skipping, rows)
