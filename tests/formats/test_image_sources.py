"""Image folders, MNIST and CIFAR: in the library, in the command and in the examples."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline._formats.cifar.source import CifarSource
from feedline._formats.folders.source import ImageFolders
from feedline._formats.mnist.source import MnistSource
from feedline._plan.nodes import Read
from tests.support.command import outcome
from tests.support.image_files import SAMPLES, cifar, colour_images, digits, fill, idx, picture, write_mnist
from tests.support.paths import ROOT

PHOTOS = {
    "cat/a.JPG": picture("red", format="JPEG"),
    "cat/more/b.png": picture("green"),
    "狗/c.WebP": picture("blue", format="WEBP"),
}
STRAYS = dict.fromkeys(["cat/notes.txt", "cat/._a.JPG", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", "cover.jpg"], b"stray")
COLUMNS = "image", "label", "class_name"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are absent")


def column(dataset, name):
    return [np.asarray(row[name]).tolist() for row in dataset]


def check_rows(dataset, **columns):
    """In order, by position, shuffled, resumed and after pickling."""
    expected = list(zip(*(np.asarray(values).tolist() for values in columns.values())))

    def plain(rows):
        return [tuple(row[name].tolist() for name in columns) for row in rows]

    assert list(dataset.schema) == list(columns)
    assert plain(dataset) == plain(dataset[i] for i in range(len(dataset))) == expected
    assert plain(pickle.loads(pickle.dumps(dataset))) == expected
    first, second = iter(dataset.shuffle(seed=1)), iter(dataset.shuffle(seed=1))
    start = next(first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert sorted(plain([start, *second])) == sorted(expected)
    assert start["image"].flags.writeable and start["image"].flags.c_contiguous


def test_a_folder_gives_each_image_unchanged(tmp_path):
    (fill(tmp_path, PHOTOS | STRAYS) / "empty").mkdir()
    photos = fl.read_image_folder(tmp_path)
    assert photos.classes == ("cat", "empty", "狗")
    assert [(row["image"], row["label"]) for row in photos] == list(zip(PHOTOS.values(), [0, 0, 2]))
    assert photos[-1]["image"] == PHOTOS["狗/c.WebP"]
    with pytest.raises(FileNotFoundError, match="a subfolder for each class"):
        fl.read_image_folder(tmp_path / "狗")


def test_classes_and_their_labels_can_be_chosen(tmp_path):
    fill(tmp_path, PHOTOS)
    swapped = fl.Dataset(Read(ImageFolders(tmp_path, {"狗": 0, "cat": 1})))
    assert (swapped.classes, column(swapped, "label")) == (("狗", "cat"), [1, 1, 0])
    sparse = fl.Dataset(Read(ImageFolders(tmp_path, numbering={"cat": 7})))
    assert column(sparse, "label") == [7, 7]
    assert not hasattr(sparse, "classes")


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", ["{}-{{}}-idx{{}}-ubyte", "{}-{{}}.idx{{}}-ubyte", "Fashion_{}_{{}}_idx{{}}_ubyte"])
def test_mnist_under_its_usual_names(tmp_path, name, suffix):
    train, test = digits(9), digits(4, seed=1)
    write_mnist(tmp_path, *train, name.format("train") + suffix)
    file, _ = write_mnist(tmp_path, *test, name.format("t10k") + suffix)
    check_rows(fl.read_mnist(tmp_path), image=train[0], label=train[1])
    check_rows(fl.read_mnist(tmp_path, "test"), image=test[0], label=test[1])
    assert column(fl.read_mnist(file), "label") == test[1].tolist()
    assert fl.read_mnist(file).schema == {"image": "uint8[28,28]", "label": "int64"}
    both = fl.Dataset(Read(MnistSource(tmp_path, "all")))
    check_rows(both, image=[*test[0], *train[0]], label=[*test[1], *train[1]])


def test_mnist_beside_its_archives_is_read_once(tmp_path):
    write_mnist(tmp_path, *digits(3))
    write_mnist(tmp_path, *digits(3), "train-{}-idx{}-ubyte.gz")
    assert len(fl.read_mnist(tmp_path)) == 3


def test_mnist_mistakes_are_named(tmp_path):
    images, labels = write_mnist(tmp_path / "raw", *digits(5))
    for arguments, message in [
        ([tmp_path], "holds no idx files.*pass .*raw"),
        ([tmp_path / "raw", "test"], "no files of the test split"),
        ([images, "test"], "holds training rows"),
        ([labels], "holds labels; pass the images file"),
        ([tmp_path / "other"], "does not exist"),
    ]:
        with pytest.raises(fl.FeedlineError, match=message):
            fl.read_mnist(*arguments)
    with pytest.raises(ValueError, match="split must be one of 'train', 'test'"):
        fl.read_mnist(images, "valid")
    for content, message in [
        (idx(np.zeros(4)), "has 5 images, but .* has 4 labels"),
        (b"<html>", "not an idx file of labels"),
        (b"", "cut short, within its header"),
    ]:
        labels.write_bytes(content)
        with pytest.raises(fl.FeedlineError, match=message):
            fl.read_mnist(images)
    labels.unlink()
    with pytest.raises(FileNotFoundError, match="no labels beside it"):
        fl.read_mnist(images)


@pytest.mark.parametrize(
    ("suffix", "which", "damage", "whole", "message"),
    [
        ("", 0, lambda data: data[:-784], 4, "cut short"),
        ("", 0, lambda data: data[:-800], 3, "cut short"),
        ("", 0, lambda data: data[:16], 0, "cut short"),
        ("", 1, lambda data: data[:-3], 2, "cut short"),
        ("", 1, lambda data: data + b"\1", 5, "goes on after"),
        (".gz", 0, lambda data: data[:-1000], 3, "gzip stream is cut short"),
        (".gz", 0, lambda data: data[:-8] + bytes(8), 5, "gzip stream is damaged"),
    ],
)
def test_damaged_mnist_gives_its_whole_rows_first(tmp_path, suffix, which, damage, whole, message):
    images, labels = digits(5)
    file = write_mnist(tmp_path, images, labels, "train-{}-idx{}-ubyte" + suffix)[which]
    file.write_bytes(damage(file.read_bytes()))
    rows = iter(fl.read_mnist(tmp_path))
    assert [next(rows)["image"].tolist() for _ in range(whole)] == images[:whole].tolist()
    with pytest.raises(fl.CorruptRecordError, match=message) as caught:
        next(rows)
    assert (caught.value.path, caught.value.record) == (str(file), whole)
    with pytest.raises(fl.CorruptRecordError):
        list(fl.read_mnist(tmp_path).shuffle(seed=0))


@needs_samples
def test_the_idx_files_and_the_tfds_shard_hold_the_same_images():
    ours = sorted((row["image"].tobytes(), row["label"]) for row in fl.read_mnist(SAMPLES / "vision/mnist", "test"))
    shard = fl.read_tfrecord(SAMPLES / "tfrecord/tfds_mnist", {"image": "bytes", "label": "int64"})
    theirs = shard.transform("image", fl.image.Decode())
    assert len(ours) == 10_000
    assert sorted((row["image"][..., 0].tobytes(), row["label"]) for row in theirs) == ours


def test_cifar_10(tmp_path):
    images, labels = colour_images(6), [9, 0, 3, 3, 1, 7]
    files = {"data_batch_1.bin": slice(0, 1), "data_batch_2.bin": slice(1, 4), "test_batch.bin": slice(4, 6)}
    fill(tmp_path, {name: cifar(images[rows], labels[rows]) for name, rows in files.items()})
    check_rows(fl.read_cifar(tmp_path), image=images[:4], label=labels[:4])
    check_rows(fl.read_cifar(tmp_path, "test"), image=images[4:], label=labels[4:])
    check_rows(fl.Dataset(Read(CifarSource(tmp_path, "all"))), image=images, label=labels)
    assert not hasattr(fl.read_cifar(tmp_path), "classes")
    fill(tmp_path, {"batches.meta.txt": b"\xef\xbb\xbfplane\r\nsmall car \r\n\r\n"})
    assert fl.read_cifar(tmp_path).classes == ("plane", "small car")


def test_cifar_100(tmp_path):
    images, coarse, fine = colour_images(3), [19, 0, 4], [99, 5, 0]
    fill(tmp_path, {"train.bin": cifar(images, coarse, fine), "fine_label_names.txt": b"apple\nbear\n"})
    check_rows(fl.read_cifar(tmp_path), image=images, label=fine, coarse_label=coarse)
    assert fl.read_cifar(tmp_path).classes == ("apple", "bear")


@pytest.mark.parametrize("name", ["train.bin", "data_batch_1.bin", "mine"])
@pytest.mark.parametrize(("labels", "count"), [(1, 1), (2, 1), (1, 3074), (2, 3073)])
def test_cifar_is_told_by_content_even_where_both_sizes_fit(tmp_path, name, labels, count):
    (tmp_path / name).write_bytes(cifar(colour_images(1), *[[3]] * labels) * count)
    dataset = fl.read_cifar(tmp_path / name)
    assert (len(dataset), len(dataset.schema)) == (count, 1 + labels)


def test_damaged_cifar_names_the_record(tmp_path):
    fill(tmp_path, {"data_batch_1.bin": cifar(colour_images(4), [1, 77, 2, 3])[:-5]})
    rows = iter(fl.read_cifar(tmp_path))
    assert next(rows)["label"] == 1
    with pytest.raises(fl.CorruptRecordError, match=r"record 1 at offset 3073: .*label 77"):
        next(rows)
    assert next(rows)["label"] == 2
    with pytest.raises(fl.CorruptRecordError, match=r"record 3 .*cut short"):
        next(rows)


@pytest.mark.parametrize("name", ["data_batch_1", "train"])
def test_pickled_cifar_is_refused(tmp_path, name):
    fill(tmp_path, {name: pickle.dumps({"labels": [1]}, 2)})
    for path in tmp_path, tmp_path / name:
        with pytest.raises(fl.FeedlineError, match="Download the binary version"):
            fl.read_cifar(path)
        assert "Download the binary version" in outcome("head", path)[2]


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet"])
def test_convert_keeps_the_bytes_of_photos_and_the_names_of_classes(tmp_path, format):
    target = tmp_path / f"out.{format}"
    assert outcome("convert", fill(tmp_path / "in", PHOTOS | STRAYS), target)[::2] == (0, "")
    schema = [{"image": "bytes", "label": "int64", "class_name": "str"}] * (format == "tfrecord")
    rows = [tuple(row.values()) for row in getattr(fl, f"read_{format}")(target, *schema).select(*COLUMNS)]
    assert rows == list(zip(PHOTOS.values(), [0, 0, 1], ["cat", "cat", "狗"]))


def test_convert_takes_a_text_folder(tmp_path):
    fill(tmp_path / "in", {"体育/1.txt": "球赛".encode("gbk"), "财经/1": "股票".encode("gbk"), "README": b"About"})
    assert outcome("convert", tmp_path / "in", tmp_path / "out.csv", "--encoding", "gbk")[0] == 0
    assert [tuple(row.values()) for row in fl.read_csv(tmp_path / "out.csv")] == [
        ("球赛", 0, "体育"),
        ("股票", 1, "财经"),
    ]


def test_convert_takes_mnist_and_cifar(tmp_path):
    (images, labels), photos, mnist = digits(5), colour_images(2), tmp_path / "mnist"
    write_mnist(mnist, *digits(3, seed=1))
    write_mnist(mnist, images, labels, "t10k-{}-idx{}-ubyte.gz")
    assert "--split test" in outcome("head", mnist)[2]
    for source in [mnist, "--split", "test"], [mnist / "t10k-*"]:
        assert outcome("convert", *source, tmp_path / "m.tfrecord", "--overwrite")[0] == 0
        stored = fl.read_tfrecord(tmp_path / "m.tfrecord", {"image": "uint8[28,28]", "label": "int64"})
        check_rows(stored, image=images, label=labels)
    folder = fill(tmp_path / "cifar", {"test.bin": cifar(photos, [1, 2], [1, 0]), "fine_label_names.txt": b"a\nb\n"})
    for source in folder, folder / "test.bin":
        assert outcome("convert", source, tmp_path / "c.mindrecord", "--overwrite")[::2] == (0, "")
        stored = fl.read_mindrecord(tmp_path / "c.mindrecord")
        assert (column(stored, "image"), column(stored, "class_name")) == (photos.tolist(), ["b", "a"])


def test_inspect_names_the_classes_and_the_call(tmp_path):
    summary = json.loads(outcome("inspect", fill(tmp_path, PHOTOS), "--json")[1])
    assert (summary["rows"], summary["bytes"]) == (3, sum(map(len, PHOTOS.values())))
    assert (summary["call"], summary["notes"]) == ("fl.read_image_folder(folder)", ["Classes: 0 'cat', 1 '狗'"])


def test_other_folders_are_not_taken_for_classes(tmp_path):
    fl.range(7).write_tfrecord(fill(tmp_path / "records", PHOTOS) / "train")
    assert json.loads(outcome("inspect", tmp_path / "records", "--json")[1])["rows"] == 7
    parts = fill(tmp_path / "parts", {"day=1/a.csv": b"a,b\n1,2\n"})
    assert json.loads(outcome("inspect", parts, "--json")[1])["format"] == "CSV"


def test_folders_with_different_classes_are_not_joined(tmp_path):
    folders = fill(tmp_path / "a", PHOTOS), fill(tmp_path / "b", {"dog/1.png": picture("red")})
    assert "different classes" in outcome("convert", *folders, tmp_path / "out.tfrecord")[2]


def example(name, *arguments):
    script = ROOT / "examples" / name
    result = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_photo_example_needs_no_data(tmp_path):
    assert "image (8, 64, 64, 3)" in example("photo_folder.py", "--output", tmp_path)
    assert {path.stem[2:] for path in (tmp_path / "first-batch").iterdir()} == {"circle", "square"}


def test_the_photo_example_keeps_each_label_with_its_picture(tmp_path):
    files = {f"{colour}/{size}.png": picture(colour, (size, 70)) for colour in ("red", "blue") for size in (30, 99)}
    example("photo_folder.py", fill(tmp_path / "in", files), "--output", tmp_path)
    saved = list((tmp_path / "first-batch").iterdir())
    assert len(saved) == 4
    for path in saved:
        assert Image.open(path).tobytes() == Image.new("RGB", (64, 64), path.stem[2:]).tobytes()


def last_accuracy(output):
    return float(re.findall(r"accuracy ([\d.]+)%", output)[-1])


def test_the_mnist_example_learns(tmp_path):
    for name, (noise, labels) in ("train", digits(600)), ("t10k", digits(100, seed=1)):
        images = noise // 8
        images[np.arange(len(labels)), labels * 2] = 255
        write_mnist(tmp_path, images, labels, name + "-{}-idx{}-ubyte")
    output = example("mnist.py", tmp_path)
    assert "Training on 600 images, testing on 100" in output
    assert last_accuracy(output) > 95


@needs_samples
def test_the_mnist_example_learns_real_digits():
    assert last_accuracy(example("mnist.py", SAMPLES / "vision/mnist", "--epochs", "2")) > 85
