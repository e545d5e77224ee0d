import dataclasses
import threading

import pytest

from feedline._settings import Settings, settings


@pytest.fixture(autouse=True)
def private_index_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def tune(monkeypatch):
    """Sets the engine's tuning for one test: `tune(block_rows=7, threads=3)`. What is not named is the default."""

    def apply(threads=2, **changes):
        monkeypatch.setenv("FEEDLINE_THREADS", str(threads))
        for name, value in dataclasses.asdict(Settings(**changes)).items():
            monkeypatch.setattr(settings, name, value)

    return apply


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def pytest_make_parametrize_id(val, argname):
    """Bytes make unreadable ids, and compressed ones hold the time, which parallel workers would disagree on."""
    return argname if isinstance(val, bytes | bytearray) else None


@pytest.fixture
def our_threads():
    """Lists the engine's threads that were started during this test."""
    earlier = set(threading.enumerate())
    return lambda: [thread for thread in set(threading.enumerate()) - earlier if thread.name == "feedline"]
