"""Rows that user code makes are gathered by bytes, as well as by count."""

import tracemalloc

import numpy as np
import pytest

import feedline as fl
from feedline._settings import settings

ROWS, SIZE = 128, 200_000


def text(number):
    """The first is small, so it tells nothing of the others."""
    return {"x": bytes(SIZE if number else 1)}


def array(number):
    return {"x": np.zeros(SIZE // 8, np.int64)}


class Indexed:
    def __len__(self):
        return ROWS

    def __getitem__(self, number):
        return array(number)


MAKERS = {
    "map": lambda: fl.range(ROWS).map(lambda row: text(row["id"])),
    "map to arrays": lambda: fl.range(ROWS).map(array),
    "flat_map": lambda: fl.range(1).flat_map(lambda row: map(text, range(ROWS))),
    "generator": lambda: fl.from_source(lambda: map(text, range(ROWS))),
    "indexed": lambda: fl.from_source(Indexed()),
    "by position": lambda: fl.concat(fl.range(ROWS).map(array), fl.range(1).map(array)).shuffle(seed=0),
    "workers by position": lambda: fl.concat([fl.range(ROWS).map(array, workers=2)]).shuffle(seed=0),
}
USES = {
    "write": lambda ds, path: ds.write_tfrecord(path),
    "cache": lambda ds, path: ds.cache(path)[0],
    "to_arrow": lambda ds, path: sum(map(len, ds.to_arrow())),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("maker", MAKERS)
def test_few_large_rows_are_held(maker, use, tmp_path, monkeypatch):
    pytest.importorskip("feedline._interop.arrow")
    monkeypatch.setattr("feedline._interop.arrow._DECIDING_BYTES", 2 * SIZE)
    monkeypatch.setattr(settings, "block_bytes", SIZE)
    monkeypatch.setattr(type(settings), "threads", 2)
    USES[use](MAKERS[maker]().take(1), tmp_path / "imports")
    tracemalloc.start()
    try:
        USES[use](MAKERS[maker](), tmp_path / "rows")
        assert tracemalloc.get_traced_memory()[1] < 40 * SIZE
    finally:
        tracemalloc.stop()
