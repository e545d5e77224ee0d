"""A program for each source and operator, whose states a release records. Each runs in the folder of its files.

Add entries; never change or remove one that was released.
"""

import hashlib

import numpy as np

import feedline as fl
import feedline.compat.mindspore.dataset as ms
import feedline.compat.tensorflow as tf
from feedline import image
from tests.released.stored import KEY, SCHEMA, picture, plain


def brief(rows):
    """A short text for each row: its values, or a digest of them."""
    texts = (ascii(plain(list(row.values()) if isinstance(row, dict) else row)).replace(" ", "") for row in rows)
    return [text if len(text) <= 24 else hashlib.blake2b(text.encode(), digest_size=4).hexdigest() for text in texts]


def numbers():
    return fl.range(12)


def generated():
    return fl.from_source(lambda: ({"id": n} for n in range(12)))


def sequences():
    return fl.from_source([{"ids": np.arange(n, n + 1 + n * 3 % 5)} for n in range(12)])


def records():
    return fl.read_tfrecord("tfrecord", {"id": "int64", "absent": fl.Field("float32[2]", default=0.5)})


def compressed():
    return fl.read_tfrecord("tfrecord_gzip", columns=["id"])


def more_than_a_window():
    filler = np.zeros(1 << 20, np.uint8)
    return fl.from_source(lambda: ({"id": n, "filler": filler} for n in range(132)))


def augmented(*steps, seed=0):
    return fl.from_arrays({"image": np.stack([picture(n) for n in range(6)])}).transform("image", *steps, seed=seed)


def jittered(**ranges):
    """Coarsely, so that it shows the draws and not the rounding."""
    return augmented(image.ColorJitter(**ranges)).map(lambda row: {"means": row["image"][0].mean(0) // 16})


def fail_on_thirds(row):
    return {"id": 12 // int(row["id"] % 3) + row["id"]}


def tf_records():
    features = {"id": tf.io.FixedLenFeature([], tf.int64)}
    files = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob("tfrecord/*")))
    return files.map(lambda record: tf.io.parse_single_example(record, features))


SOURCES = {
    "range": lambda: fl.range(3, 30, 2),
    "arrays": lambda: fl.from_arrays({"id": np.arange(6, dtype=np.int32), "name": list("abcdef")}),
    "indexed source": sequences,
    "generator": generated,
    "tfrecord": records,
    "tfrecord gzip": compressed,
    "tfrecord zlib": lambda: fl.read_tfrecord("tfrecord_zlib", SCHEMA),
    "tfrecord raw": lambda: fl.read_tfrecord("tfrecord_raw", payload="raw"),
    "tfrecord damaged": lambda: fl.read_tfrecord("inputs/damaged.tfrecord", {"id": "int64"}, on_corrupt="skip"),
    "sequence example": lambda: fl.read_tfrecord("sequence_example", payload="sequence_example"),
    "mindrecord": lambda: fl.read_mindrecord("mindrecord/data0"),
    "mindrecord where": lambda: fl.read_mindrecord("mindrecord", ["id"], where={"id": [1, 4, 7, 10]}),
    "mindrecord encrypted": lambda: fl.read_mindrecord("mindrecord_encrypted/data", ["id"], key=KEY),
    "parquet": lambda: fl.read_parquet("parquet"),
    "csv": lambda: fl.read_csv("inputs/table.csv"),
    "csv gzip": lambda: fl.read_csv("inputs/table.gz", {"id": "int32"}, delimiter=";"),
    "jsonl": lambda: fl.read_jsonl("jsonl", {"id": "int64"}),
    "jsonl gzip": lambda: fl.read_jsonl("inputs/objects.gz"),
    "text": lambda: fl.read_text("inputs/lines.txt"),
    "text gzip": lambda: fl.read_text("inputs/lines.gz", encoding="gbk"),
    "fixed length": lambda: fl.read_fixed_length("inputs/fixed.bin", 3, header_bytes=4, footer_bytes=1),
    "fixed length gzip": lambda: fl.read_fixed_length("inputs/fixed.gz", 4),
    "text folder": lambda: fl.read_text_folder("inputs/texts"),
    "image folder": lambda: fl.read_image_folder("inputs/images").transform("image", image.Decode()),
    "mnist": lambda: fl.read_mnist("inputs/mnist"),
    "cifar": lambda: fl.read_cifar("inputs/cifar"),
}

OPERATORS = {
    "map": lambda: records().map(lambda row: {"id": -row["id"]}, workers=2),
    "filter": lambda: numbers().filter(lambda row: row["id"] % 3),
    "filter by an expression": lambda: numbers().filter(fl.col("id") % 3 > 0),
    "with_columns": lambda: numbers().with_columns(
        id=fl.col("id").lookup(fl.text.Vocabulary([3, 1], unit="categories")), hashed=fl.col("id").hash_bucket(9)
    ),
    "flat_map": lambda: fl.range(3).flat_map(lambda row: [{**row, "copy": n} for n in range(5)]),
    "transform": lambda: fl.read_text("inputs/lines.txt").transform(
        "text", str.strip, fl.text.Vocabulary("0123").encoder(2)
    ),
    "select rename prefetch": lambda: records().select("id").rename(id="number").prefetch(),
    "skip_errors": lambda: numbers().map(fail_on_thirds).skip_errors(),
    "skip take": lambda: numbers().skip(2).take(8),
    "skip take of a stream": lambda: generated().skip(2).take(8),
    "repeat": lambda: fl.range(5).shuffle(seed=1).repeat(3),
    "repeat of a stream": lambda: compressed().repeat().take(30),
    "epoch": lambda: numbers().shuffle(seed=1).epoch(7),
    "batch": lambda: numbers().batch(5),
    "batch padded": lambda: sequences().batch(2, drop_remainder=True, pad={"ids": np.int64(-1)}),
    "bucket": lambda: sequences().bucket("ids", [3], [2, 3]),
    "pack": lambda: sequences().pack("ids", 6),
    "pack split": lambda: sequences().pack("ids", 4, split=True),
    "unbatch": lambda: sequences().unbatch(),
    "map_batches": lambda: numbers().map_batches(lambda batch: {"id": batch["id"][::-1]}, 5),
    "cache": lambda: generated().cache().shuffle(seed=1),
    "cache in a file": lambda: compressed().cache("rows.cache"),
    "concat": lambda: fl.concat(fl.range(5), fl.range(10, 15)),
    "concat of streams": lambda: fl.concat(generated().take(5), generated()),
    "zip": lambda: fl.zip(numbers(), fl.range(20, 30).rename(id="other")),
    "zip of streams": lambda: fl.zip(generated(), fl.read_text("inputs/lines.gz")),
    "interleave": lambda: fl.interleave(fl.range(20, 23), generated()),
}

ORDERS = {
    "shuffle": lambda: fl.range(24).shuffle(seed=0),
    "shuffle of files": lambda: records().select("id").shuffle(seed=-3),
    "shuffle moved over a filter": lambda: numbers().filter(lambda row: row["id"] % 3).shuffle(seed=0),
    "largest drawn shuffle": lambda: fl.range(16384).shuffle(seed=0).take(9),
    "smallest Feistel shuffle": lambda: fl.range(16385).shuffle(seed=0).skip(16370),
    "huge shuffle": lambda: fl.range(10**12).shuffle(seed=2**40).take(9),
    "buffer": lambda: fl.range(24).shuffle(seed=0, buffer=5),
    "buffer over gzip": lambda: compressed().shuffle(seed=0, buffer=5).batch(2),
    "window over gzip": lambda: fl.read_text("inputs/parts").shuffle(seed=0).batch(100),
    "several windows": lambda: (
        more_than_a_window().shuffle(seed=0).map(lambda row: {"id": row["id"] + row["filler"][0]}).batch(13)
    ),
    "split": lambda: numbers().split([0.25, 0.75], seed=0)[1],
    "split of a shuffle": lambda: numbers().shuffle(seed=0).split([8, 4])[0],
    "split of a stream": lambda: compressed().split([0.25, 0.75], seed=0)[1],
    "mix": lambda: fl.mix([numbers(), fl.range(50, 53).repeat()], [3, 1], seed=0).take(24),
    "shard": lambda: fl.range(24).shuffle(seed=0).shard(0, 4),
    "shard padded": lambda: fl.range(13).shuffle(seed=0).shard(2, 3),
    "shard dropped": lambda: generated().shard(1, 5, even="drop"),
    "shard exact": lambda: compressed().shard(1, 5, even="exact"),
    "shard padded of a stream": lambda: generated().shard(4, 5),
    "RandomCrop": lambda: augmented(image.RandomCrop(2, 1)),
    "RandomFlip": lambda: augmented(image.RandomFlip(), image.RandomFlip(0.3, vertical=True), seed=5),
    "RandomResizedCrop": lambda: augmented(image.RandomResizedCrop(4, method="nearest")),
    "ColorJitter": lambda: jittered(brightness=0.5, contrast=0.5, saturation=0.5, hue=0.3),
    "draws follow shuffled files": lambda: (
        fl.read_image_folder("inputs/images").transform("image", image.Decode(), image.RandomCrop(2)).shuffle(seed=0)
    ),
    "steps without chance": lambda: augmented(
        image.Pad(1),
        image.Resize((6, 6), "nearest"),
        image.CenterCrop(2),
        image.Encode("png"),
        image.Decode(),
        image.Rescale(0.5),
        image.Normalize(1, 2),
        image.ChannelsFirst(),
    ),
}

UNSEEDED = {
    "unseeded shuffle": lambda: numbers().shuffle(),
    "unseeded buffer and mix": lambda: fl.mix([numbers().shuffle(buffer=4), fl.range(50, 55)]),
}
"""Only a state, which holds the drawn seeds, gives these rows again."""

COMPAT = {
    "tf to_feedline": lambda: tf_records().shuffle(5, seed=1).batch(2).to_feedline(),
    "ms to_feedline": lambda: ms.MindDataset("mindrecord/data0", ["id"], shuffle=False).batch(2).to_feedline(),
}

TORCH = {
    "to_torch": lambda: records().shuffle(seed=0).batch(2).to_torch(),
    "to_torch with its own shard": lambda: numbers().shuffle(seed=0).shard(1, 2).to_torch(),
}

PIPELINES = SOURCES | OPERATORS | ORDERS | UNSEEDED | COMPAT | TORCH
