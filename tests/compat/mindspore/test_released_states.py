"""States of pipelines that 0.1.0 planned otherwise. `python THIS_FILE`, on that release's code, recorded them."""

import json
import os
import tempfile
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.dataset import transforms, vision

RECORD = Path(__file__).resolve().with_name("released_states.json")
IMAGES = (np.arange(8 * 24 * 24 * 3) ** 2 % 251).astype(np.uint8).reshape(8, 24, 24, 3)


class Source:
    def __init__(self, lock=None):
        self.lock = lock

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return IMAGES[index]


def on_workers(name, lock=None):
    return ds.GeneratorDataset(Source(lock), name, num_parallel_workers=2)


def locked():
    return on_workers("image", threading.Lock())


def table(**options):
    for name in "ab":
        Path(f"{name}.csv").write_text("n,name\n" + "".join(f"{n},{name}\n" + ",\n" * (n % 2) for n in range(5)))
    return ds.CSVDataset(["a.csv", "b.csv"], num_parallel_workers=2, **options)


def images():
    return ds.NumpySlicesDataset({"image": IMAGES, "mask": IMAGES})


def turn():
    return vision.RandomRotation(30, vision.Inter.BILINEAR)


PROGRAMS = {
    "not picklable": lambda: locked().map(vision.RandomCrop(4)),
    "one of two is picklable": lambda: ds.zip((on_workers("other"), locked())),
    "csv, shuffled": table,
    "csv in order": lambda: table(shuffle=False),
    "csv shard": lambda: table(shuffle=ds.Shuffle.FILES, num_shards=2, shard_id=1),
    "rotation": lambda: images().map([turn(), vision.RandomCrop(9)]),
    "rotation of two columns": lambda: images().map(turn(), ["image", "mask"]),
    "rotation in a list": lambda: images().map(transforms.RandomApply([turn()], 0.9)),
    "repeat between maps": lambda: images().map(vision.RandomCrop(4)).repeat(2).map(vision.RandomCrop(4), "mask"),
    "PIL": lambda: images().map([vision.ToPIL(), vision.RandomCrop(4), vision.RandomHorizontalFlip()]),
}


def started(name):
    ds.config.set_seed(3)
    return iter(PROGRAMS[name]().to_feedline().epoch(1))


def digests(rows):
    return [zlib.crc32(repr([np.asarray(row[name]).tolist() for name in sorted(row)]).encode()) for row in rows]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_rest_of_the_epoch_is_as_it_was(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("feedline.compat.mindspore._seeds.chosen", None)
    state, rest = json.loads(RECORD.read_text())[name]
    rows, later = started(name), started(name)
    rows.load_state_dict(state)
    first = next(rows)
    later.load_state_dict(rows.state_dict())
    assert digests([first, *rows]) == rest
    assert digests(later) == rest[1:]


def recorded(name):
    next(rows := started(name))
    return f"{json.dumps(name)}: {json.dumps([rows.state_dict(), digests(rows)])}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        RECORD.write_text("{\n" + ",\n".join(map(recorded, PROGRAMS)) + "\n}\n")
