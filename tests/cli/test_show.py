"""`feedline show`."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from tests.support.command import outcome, refusal
from tests.support.image_files import SAMPLES, digits, fill, picture, write_mnist

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
SIZE, GAP = 100, 8
RED, BLUE = [255, 0, 0], [0, 0, 255]


def records(tmp_path, rows):
    return fl.from_source(rows).write_tfrecord(tmp_path / "rows.tfrecord", overwrite=True)[0]


@pytest.fixture
def show(tmp_path):
    """Gives the result, the top row of tiles, and the whole sheet."""

    def run(files, **options):
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
        sheet = "-o", tmp_path / "sheet.png", "--size", SIZE, "--overwrite", "--json"
        status, printed, complaints = outcome("show", files, *sheet, *flags)
        assert status == 0, complaints
        result = SimpleNamespace(**json.loads(printed), complaints=complaints)
        sheet = np.asarray(Image.open(result.file))
        tiles = [sheet[GAP : GAP + SIZE, left : left + SIZE] for left in range(GAP, sheet.shape[1], SIZE + GAP)]
        return result, tiles, sheet

    return run


def centre(tile):
    return tile[len(tile) // 2, len(tile) // 2].tolist()


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet", "jsonl"])
def test_a_folder_and_its_records_look_alike(tmp_path, show, format):
    folder = fill(tmp_path / "in", {"blue/1.png": picture("blue"), "red/1.bmp": picture("red", (9, 200), "BMP")})
    report, tiles, sheet = show(folder)
    assert (report.labels, list(map(centre, tiles))) == (["0 blue", "1 red"], [BLUE, RED])
    assert sheet[GAP + SIZE :].min() < 100, "the labels are written under the tiles"
    fl.convert(folder, tmp_path / f"out.{format}")
    assert np.array_equal(show(tmp_path / f"out.{format}")[2], sheet)


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet", "jsonl"])
def test_arrays_look_alike_in_every_format(tmp_path, show, format):
    images, labels = digits(2)
    write_mnist(tmp_path / "in", images[:, :25, :25], labels)
    fl.convert(tmp_path / "in", tmp_path / f"out.{format}")
    report, tiles, _ = show(tmp_path / f"out.{format}")
    assert report.labels == list(map(str, labels))
    assert np.array_equal(tiles[1][::4, ::4, 0], images[1, :25, :25])


def test_flat_images_take_their_shape_from_columns_or_an_argument(tmp_path, show):
    pixels = np.zeros((10, 20, 3), np.uint8)
    pixels[:, :10], pixels[:, 10:] = RED, BLUE
    _, (tile,), sheet = show(records(tmp_path, [{"image_raw": pixels.tobytes(), "height": 10, "width": 20}]))
    assert [tile[50, 10].tolist(), tile[50, 90].tolist()] == [RED, BLUE]
    file = records(tmp_path, [{"x": pixels.ravel() / np.float32(255)}])
    assert "choose one of 'x' with --image" in refusal("show", file, "-o", tmp_path / "other.png")
    report = show(file, image="x")[0]
    assert report.marked == [0] and "row 0 is marked" in report.complaints and "--shape" in report.complaints
    assert np.array_equal(show(file, image="x", shape="10,20,3")[2], sheet)


def test_columns_are_found_by_content_or_chosen(tmp_path, show):
    file = records(tmp_path, [{"image": "BMW.png", "a": picture("red"), "b": picture("blue"), "label": 3, "by": "me"}])
    report, tiles, _ = show(file)
    assert (report.image, report.labels, centre(tiles[0])) == ("a", ["3"], RED)
    report, tiles, _ = show(file, image="b", label="by")
    assert (report.labels, centre(tiles[0])) == (["me"], BLUE)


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
    assert (report.marked, centre(tiles[1]), tiles[0][0, 0].tolist()) == ([0, 2, 3], BLUE, [192, 0, 0])


def test_labels_stay_text_and_distinct(tmp_path, show):
    def labelled(label):
        return show(records(tmp_path, [{"image": picture("red"), "label": label}]))

    assert labelled(b"a\n\x1b[2J\0\xff")[0].labels == [r"a\n\x1b[2J\x00\xff"]
    assert np.array_equal(labelled("a\nb")[2], labelled(r"a\nb")[2])
    assert not np.array_equal(labelled("猫")[2], labelled("狗")[2])


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are absent")
def test_real_detection_records(show):
    report = show(SAMPLES / "tfrecord/raccoon_detection.record", shuffle=True)[0]
    assert (report.rows, report.image, report.marked) == (12, "image/encoded", [])
