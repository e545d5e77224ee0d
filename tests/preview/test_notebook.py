"""Images in notebooks."""

import base64
import io
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl
from feedline._preview import notebook
from tests.support.image_files import fill, picture

RED, BLUE = [255, 0, 0], [0, 0, 255]


def centre(tile):
    return tile[len(tile) // 2, len(tile) // 2].tolist()


def shown(dataset):
    """The middle pixel and the caption of each picture."""
    found = re.findall(r'base64,([^"]+)".*?<figcaption>(.*?)<', dataset._repr_html_())
    return [(centre(np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))), text) for data, text in found]


def greys(count):
    return fl.from_arrays(
        {"image": np.arange(count, dtype=np.uint8).repeat(64).reshape(-1, 8, 8), "label": np.arange(count)}
    )


def test_a_notebook_shows_images_and_escapes_text(tmp_path):
    photos = fl.read_image_folder(fill(tmp_path / "<i>", {"<b>猫/1.png": picture("red"), "z/1.png": b"<script>"}))
    assert [text for _, text in shown(photos)] == ["0 &lt;b&gt;猫", "1 z"]
    assert shown(photos)[0][0] == RED
    assert not re.search("<(i|b|script)>", photos._repr_html_())


def test_a_notebook_shows_the_next_epoch_and_leaves_it_next():
    looked_at, twin = (greys(50).split([30, 20], seed=1)[1].shuffle(seed=0).batch(8) for _ in range(2))
    for _ in range(2):
        labels = next(iter(twin))["label"].tolist()
        assert shown(looked_at) == [([label] * 3, str(label)) for label in labels]
        assert next(iter(looked_at))["label"].tolist() == labels


def test_a_notebook_shows_normalised_planes_in_batches():
    planes = np.full((4, 3, 8, 8), -2, np.float32)
    planes[:, 2] = 2
    assert shown(fl.from_arrays({"x": planes}).batch(2).repeat(1)) == [(BLUE, "")] * 4


def test_a_notebook_does_little_work(tmp_path, monkeypatch):
    seen = []
    watched = greys(200).map(lambda row: seen.append(row["label"]) or row)
    assert len(shown(watched.cache(tmp_path / "kept").shuffle(buffer=100).batch(100).prefetch())) == len(seen) == 8
    assert not list(tmp_path.iterdir())
    assert greys(5).repeat().filter(lambda row: False)._repr_html_() is None

    monkeypatch.setattr(notebook, "_MOST_BYTES_INDEXED", 0)
    reds = fl.from_source([{"image": picture("red"), "label": label} for label in range(20)])
    large = fl.read_tfrecord(reds.write_tfrecord(tmp_path / "rows.tfrecord"))
    assert [text for _, text in shown(large.shuffle(seed=0))] == list("01234567")
    assert large.shuffle(seed=0).shard(1, 2)._repr_html_() is None
    files = greys(3).write_mindrecord(tmp_path / "rows.mindrecord")
    assert fl.read_mindrecord(files, where={"label": [1]})._repr_html_() is None
    cache = Path(os.environ["FEEDLINE_CACHE"])
    # Only the writers' locks.
    assert set(cache.rglob("*")) <= {cache / "locks", *cache.glob("locks/committing-*"), *cache.glob("locks/noting-*")}


def test_a_notebook_shows_nothing_rather_than_do_harm():
    once = fl.from_source(iter([{"image": picture("red")}]))
    embeddings = fl.from_arrays({"x": np.zeros((3, 16, 16), np.float32), "image_id": np.zeros((3, 4), int)})
    for dataset in once, embeddings, fl.range(3), greys(3).take(0), greys(3).map(lambda row: 1 / 0):
        assert dataset._repr_html_() is None
    assert len(list(once)) == 1


def test_a_notebook_draws_the_boxes_of_tfds_and_those_that_a_transform_names():
    def outline(dataset):
        (data,) = re.findall(r'base64,([^"]+)"', dataset._repr_html_())
        drawn = np.argwhere(np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))).any(axis=2))
        return [*drawn.min(axis=0)[::-1].tolist(), *drawn.max(axis=0)[::-1].tolist()]

    images = {"image": np.zeros((1, 64, 64, 3), np.uint8)}
    assert outline(fl.from_arrays(images | {"objects/bbox": [[[0.25, 0.125, 0.75, 0.5]]]})) == [16, 32, 64, 96]
    coco = fl.from_arrays(images | {"b": [[[8, 16, 24, 32]]]})
    assert outline(coco.transform("image", fl.image.RandomFlip(1), boxes="b", box_format="coco")) == [64, 32, 112, 96]
