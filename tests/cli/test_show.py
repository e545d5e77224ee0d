"""Contact sheets, and images in notebooks."""

import base64
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline._preview import notebook
from tests.cli.test_cli import outcome
from tests.support.image_files import SAMPLES, digits, fill, picture, write_mnist

SIZE, GAP = 100, 8
RED, BLUE = [255, 0, 0], [0, 0, 255]


def records(tmp_path, rows):
    return fl.from_source(rows).write_tfrecord(tmp_path / "rows.tfrecord", overwrite=True)[0]


@pytest.fixture
def show(tmp_path):
    """Gives the report, the top row of tiles, and the whole sheet."""

    def run(*arguments):
        path = tmp_path / "sheet.png"
        status, output, complaints = outcome("show", *arguments, "-o", path, "--size", SIZE, "--json", "--overwrite")
        assert status == 0, complaints
        sheet = np.asarray(Image.open(path))
        tiles = [sheet[GAP : GAP + SIZE, left : left + SIZE] for left in range(GAP, sheet.shape[1], SIZE + GAP)]
        return json.loads(output), tiles, sheet

    return run


def centre(tile):
    return tile[len(tile) // 2, len(tile) // 2].tolist()


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet", "jsonl"])
def test_a_folder_and_its_records_look_alike(tmp_path, show, format):
    folder = fill(tmp_path / "in", {"blue/1.png": picture("blue"), "red/1.bmp": picture("red", (9, 200), "BMP")})
    report, tiles, sheet = show(folder)
    assert (report["labels"], list(map(centre, tiles))) == (["0 blue", "1 red"], [BLUE, RED])
    assert sheet[GAP + SIZE :].min() < 100, "the labels are written under the tiles"
    outcome("convert", folder, tmp_path / f"out.{format}")
    assert np.array_equal(show(tmp_path / f"out.{format}")[2], sheet)


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet", "jsonl"])
def test_arrays_look_alike_in_every_format(tmp_path, show, format):
    images, labels = digits(2)
    write_mnist(tmp_path / "in", images[:, :25, :25], labels)
    outcome("convert", tmp_path / "in", tmp_path / f"out.{format}")
    report, tiles, _ = show(tmp_path / f"out.{format}")
    assert report["labels"] == list(map(str, labels))
    assert np.array_equal(tiles[1][::4, ::4, 0], images[1, :25, :25])


def test_flat_images_take_their_shape_from_columns_or_the_flag(tmp_path, show):
    pixels = np.zeros((10, 20, 3), np.uint8)
    pixels[:, :10], pixels[:, 10:] = RED, BLUE
    _, (tile,), sheet = show(records(tmp_path, [{"image_raw": pixels.tobytes(), "height": 10, "width": 20}]))
    assert [tile[50, 10].tolist(), tile[50, 90].tolist()] == [RED, BLUE]
    file = records(tmp_path, [{"x": pixels.ravel() / np.float32(255)}])
    assert "choose one of 'x' with --image" in outcome("show", file, "-o", tmp_path / "new.png")[2]
    assert show(file, "--image", "x")[0]["marked"] == [0]
    assert np.array_equal(show(file, "--image", "x", "--shape", "10,20,3")[2], sheet)


def test_columns_are_found_by_content_or_chosen(tmp_path, show):
    file = records(tmp_path, [{"image": "BMW.png", "a": picture("red"), "b": picture("blue"), "label": 3, "by": "me"}])
    report, tiles, _ = show(file)
    assert (report["image"], report["labels"], centre(tiles[0])) == ("a", ["3"], RED)
    report, tiles, _ = show(file, "--image", "b", "--label", "by")
    assert (report["labels"], centre(tiles[0])) == (["me"], BLUE)


@pytest.mark.parametrize(("separator", "width", "height"), [("/", 1, 1), ("_", 400, 200)])
def test_boxes_lie_where_their_records_say(tmp_path, show, separator, width, height):
    corners = {"xmin": 0.25 * width, "xmax": 0.75 * width, "ymin": 0.5 * height, "ymax": 0.875 * height}
    row = {f"image/object/bbox/{name}": np.float32([value, np.nan]) for name, value in corners.items()}
    row["image/encoded"] = picture("black", (400, 200))

    def drawn(**more):
        file = records(tmp_path, [{name.replace("/", separator): value for name, value in (row | more).items()}])
        return np.argwhere(show(file)[1][0][25:75].any(axis=2))

    assert (drawn().min(axis=0).tolist(), drawn().max(axis=0).tolist()) == ([25, 25], [43, 75])
    assert drawn(**{"image/object/class/text": "cat"}).min(axis=0)[0] < 15


def test_bad_images_are_marked_and_the_rest_shown(tmp_path, show):
    cut = picture("red", (300, 300), "JPEG")[:-400]
    file = records(tmp_path, [{"image": b""}, {"image": picture("blue")}, {"image": cut}, {"label": 1}])
    report, tiles, _ = show(file)
    assert (report["marked"], centre(tiles[1]), tiles[0][0, 0].tolist()) == ([0, 2, 3], BLUE, [192, 0, 0])


def test_labels_stay_text_and_distinct(tmp_path, show):
    def labelled(label):
        return show(records(tmp_path, [{"image": picture("red"), "label": label}]))

    assert labelled(b"a\n\x1b[2J\0\xff")[0]["labels"] == [r"a\n\x1b[2J\x00\xff"]
    assert np.array_equal(labelled("a\nb")[2], labelled(r"a\nb")[2])
    assert not np.array_equal(labelled("猫")[2], labelled("狗")[2])


def test_show_refuses_mistakes_and_replaces_nothing(tmp_path):
    folder, old = fill(tmp_path / "in", {"a/1.png": picture("red")}), fill(tmp_path, {"old.png": b"old"}) / "old.png"
    for arguments, message in [
        ([], "pass --overwrite"),
        (["--label", "name"], "--label: .*'name'"),
        (["--shape", "28"], "--shape takes"),
        (["--font", old], "cannot be read as a font"),
        (["--size", 100_000], "too large a sheet"),
        (["--split", "test"], "only for MNIST and CIFAR"),
        (["-o", tmp_path / "sheet.txt"], "must end in"),
        (["-o", folder / "a/1.png", "--overwrite"], "is a source"),
    ]:
        status, _, complaint = outcome("show", folder, "-o", old, *arguments)
        assert status == 1 and re.search(message, complaint), complaint
    assert (old.read_bytes(), sorted(os.listdir(tmp_path))) == (b"old", ["in", "old.png"])


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are absent")
def test_real_detection_records(show):
    report = show(SAMPLES / "tfrecord/raccoon_detection.record", "--shuffle")[0]
    assert (report["rows"], report["image"], report["marked"]) == (12, "image/encoded", [])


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
    large = fl.read_tfrecord(records(tmp_path, [{"image": picture("red"), "label": label} for label in range(20)]))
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
