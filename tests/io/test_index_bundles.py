"""Many tiny files share entries of the cache."""

import os
import shutil
from pathlib import Path

import pytest

import feedline as fl
from tests.support.sidecar_data import builds, by_position, lines, words


@pytest.fixture
def files(save):
    """Among them are empty ones, and one that is not tiny."""
    counts = [5000 if number == 70 else number % 5 for number in range(300)]
    return [save(lines(words(count)), f"{number:03}.txt") for number, count in enumerate(counts)]


def check(files):
    assert by_position(fl.read_text(files)) == [word for path in files for word in path.read_text().split()]


def cached():
    return [path for path in Path(os.environ["FEEDLINE_CACHE"]).rglob("*") if path.is_file()]


def test_they_are_indexed_once_into_a_few_files(files, monkeypatch):
    check(files)
    assert len(cached()) <= 6
    built = builds(monkeypatch)
    check(files)
    assert not built


def test_a_changed_file_or_list_is_noticed(files):
    check(files)
    status = files[4].stat()
    files[4].write_bytes(files[4].read_bytes().replace(b"xxxw", b"x\nxw"))
    os.utime(files[4], ns=(status.st_atime_ns, status.st_mtime_ns))
    for some in files, files[:200], [files[0], *files[:0:-1]], files:
        check(some)


def test_a_damaged_or_missing_cache_only_costs_time(files):
    check(files)
    for share in 0.1, 0.5, 0.99:
        for path in cached():
            if data := bytearray(path.read_bytes()):
                data[int(len(data) * share)] ^= 1
                path.write_bytes(data)
        check(files)
    shutil.rmtree(cache := Path(os.environ["FEEDLINE_CACHE"]))
    cache.touch()
    check(files)
