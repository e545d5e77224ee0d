"""The small files that each page of the manual takes its reader to have."""

import gzip
import io
import wave

import numpy as np

import feedline as fl
from tests.support.image_files import digits, fill, picture, write_mnist
from tests.support.tar_files import shard
from tests.support.tfds_folders import write_pets


def _news(rows=300):
    return fl.from_arrays({"input": np.arange(rows * 800).reshape(rows, 800) % 7000, "class": np.arange(rows) % 14})


def news_records(folder):
    _news().write_tfrecord(folder / "news/train", shards=2)


def photos(folder):
    colours = {"cat/1.jpg": "red", "cat/2.jpg": "green", "dog/1.jpg": "blue", "dog/2.jpg": "white"}
    fill(folder / "photos", {name: picture(colour, (320, 280), "JPEG") for name, colour in colours.items()})


def digit_records(folder):
    images, labels = digits(300)
    fl.from_arrays({"image": images, "label": labels}).write_tfrecord(folder / "digits", shards=2)


def _command(folder):
    reviews = [
        {"ids": np.arange(2, 26) * 7 % 50, "label": 1, "stars": np.float32(4.5), "title": "Works well"},
        {"ids": [9, 4, 31], "label": 1, "title": "很好用"},
        {"ids": [3, 17, 8, 22], "label": 0, "stars": np.float32(1), "title": "Broke"},
    ]
    fl.from_source(reviews).write_tfrecord(folder / "reviews.tfrecord")
    train = fl.from_source([{"ids": np.arange(2 + i % 2 + (i % 3 == 2)), "label": i % 5 == 0} for i in range(100)])
    train.write_tfrecord(folder / "train", shards=2)
    train.write_tfrecord(folder / "train.tfrecord")
    damaged = bytearray((folder / "train.tfrecord").read_bytes())
    damaged[1000] ^= 1
    fill(folder, {"damaged.tfrecord": damaged, "table.csv": b"id,price\n1,2.5\n2,\n"})
    np.save(folder / "embeddings.npy", np.zeros(3))
    photos(folder)


def _tfds(folder):
    write_pets(folder / "tensorflow_datasets/pets/1.0.0")


def _images(folder):
    photos(folder)
    write_mnist(folder / "mnist", *digits(10), name="t10k-{}-idx{}-ubyte")


def _line_files(folder):
    row = b'{"ids": [4, 8], "label": 1}\n'
    fill(
        folder,
        {"corpus/a.txt": b"First line\nSecond\n", "train.jsonl.gz": gzip.compress(row), "train.bin": bytes(3073)},
    )


def _mindrecord(folder):
    _news().rename({"class": "label"}).write_mindrecord(folder / "data/news.mindrecord", shards=2)


def _schemas(folder):
    news_records(folder)
    fl.from_source([{"image": np.zeros((28, 28), np.uint8), "name": "zero"}]).write_tfrecord(folder / "digits.tfrecord")


def _tables(folder):
    fill(folder, {"clicks/monday.csv": b"label,price,city\n" + b"1,2.5,Oslo\n0,,Lima\n" * 8})


def _text(folder):
    fill(
        folder / "news", {f"{name}/{i}.txt": f"{name} {i}".encode() for name in ("finance", "sport") for i in range(5)}
    )


def _webdataset(folder):
    for part in range(2):
        image = picture("red", (16, 16), "JPEG")
        rows = [{"__key__": f"{n:04}", "jpg": image, "cls": b"%d" % (n % 2)} for n in range(4 * part, 4 * part + 4)]
        fill(folder, {f"shards/train-{part:03}.tar": shard(rows)})
    with wave.open(clip := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(1600))
    fill(folder / "clips", {f"{word}/{n}.wav": clip.getvalue() for word in ("no", "yes") for n in range(2)})
    for name, format in ("images/{}.jpg", "JPEG"), ("masks/{}.png", "PNG"):
        fill(folder / "scenes", {name.format(n): picture("red", (16, 16), format) for n in range(3)})


def _program(folder):
    """tests/real_frameworks runs `feedline run` with real programs."""
    (folder / "train.py").write_text("")


FOR_PAGE = {
    **dict.fromkeys(["README.md", "mindspore.md", "tensorflow.md"], _program),
    "command.md": _command,
    "file-tools.md": _command,
    "frameworks.md": digit_records,
    "image-decoding.md": photos,
    "image-steps.md": photos,
    "images.md": _images,
    "line-files.md": _line_files,
    "mindrecord.md": _mindrecord,
    "object-stores.md": news_records,
    "scaling.md": digit_records,
    "schemas.md": _schemas,
    "tables.md": _tables,
    "text.md": _text,
    "tfds.md": _tfds,
    "tfrecord.md": news_records,
    "webdataset.md": _webdataset,
}
