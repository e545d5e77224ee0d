"""What users store: how a release writes each kind of file, how it is read, and the rows that it must give.

The rows are plain Python, and owe nothing to a reader. Add entries; never change or remove one that was released.
"""

import collections
import gzip
import io
import json
import struct
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

import feedline as fl
import feedline.compat.mindspore.dataset as ms
import feedline.compat.tensorflow as tf
from feedline.compat.mindspore import mindrecord
from tests.support.mindrecord_files import encrypt

SCHEMA = {"id": "int64", "ids": "int32[?]", "grid": "float32[2,2]", "name": "str", "blob": "bytes"}
ROWS = [
    {
        "id": n,
        "ids": [-70000, 300, 2**31 - 1][: n % 4],
        "grid": [[n / 4, -1.5], [float("inf"), 0.0]],
        "name": f"行 {n}\r\n",
        "blob": b"\0\xff\r\n"[: n % 5],
    }
    for n in range(12)
]
FLAT = [{"id": row["id"], "name": row["name"]} for row in ROWS]
STEPS = [{"id": [n], "frames": [[n, n + 1], [2**40], []][: 1 + n % 3]} for n in range(5)]
PAYLOADS = [b"", b"\r\n", bytes(range(256))]
KEY = "0123456789abcdef"
SMALL_PAGES = {"header_size": 1 << 14, "page_size": 1 << 15}
Pair = collections.namedtuple("Pair", "left right")


class Stored(NamedTuple):
    write: Callable
    """Given a path, in a folder of its own."""
    read: Callable
    rows: list


def plain(value):
    """Python's own values for NumPy's, PyTorch's and the compat layers'."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return plain(value.numpy()) if hasattr(value, "numpy") else value


def typed_rows():
    types = {"id": np.int64, "ids": lambda ids: np.array(ids, np.int32), "grid": np.float32, "name": str, "blob": bytes}
    return fl.from_source([{name: types[name](value) for name, value in row.items()} for row in ROWS])


def command(*arguments):
    subprocess.run([sys.executable, "-m", "feedline", *map(str, arguments)], check=True, capture_output=True)


def write_each(writer, rows):
    with writer:
        for row in rows:
            writer.write(row)


def write_indexed(path):
    typed_rows().write_tfrecord(path)
    command("index", path)


def write_encrypted(path):
    """Only MindSpore encrypts, so a helper of the tests does it here."""
    typed_rows().write_mindrecord(path, **SMALL_PAGES)
    encrypt(path, KEY.encode(), 1 << 16)


def write_appended(path):
    typed_rows().take(5).write_mindrecord(path, schema=SCHEMA, **SMALL_PAGES)
    typed_rows().skip(5).write_mindrecord(path, append=True)


def write_converted(path, suffix):
    fl.from_source(FLAT).write_parquet(source := path.with_suffix(".parquet"))
    command("convert", source, path.with_suffix(suffix))
    source.unlink()


def vocabulary_ids(path, text):
    vocabulary = fl.text.Vocabulary.load(path)
    return [vocabulary.tokens, vocabulary.encode(text, 5)]


def cached(path):
    """Its source has no files and it runs no function, so the cache holds on any machine and Python."""
    return fl.from_arrays({name: [row[name] for row in ROWS] for name in ("id", "name", "blob")}).cache(path)


def write_tf_examples(path):
    def example(number):
        feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[number]))
        return tf.train.Example(features=tf.train.Features(feature={"id": feature})).SerializeToString()

    write_each(tf.io.TFRecordWriter(str(path), "GZIP"), map(example, range(3)))


def read_tf_examples(path):
    features = {"id": tf.io.FixedLenFeature([], tf.int64)}
    return tf.data.TFRecordDataset(str(path), "GZIP").map(lambda record: tf.io.parse_single_example(record, features))


def write_ms_rows(path):
    writer = mindrecord.FileWriter(str(path))
    writer.set_header_size(SMALL_PAGES["header_size"])
    writer.set_page_size(SMALL_PAGES["page_size"])
    writer.add_schema({"id": {"type": "int64"}, "name": {"type": "string"}})
    writer.add_index(["id"])
    writer.write_raw_data(FLAT)
    writer.commit()


def ms_rows(dataset):
    return dataset.create_dict_iterator(num_epochs=1, output_numpy=True)


def write_ms_schema(path):
    typed_rows().write_tfrecord(path)
    schema = ms.Schema()
    schema.add_column("id", "int64", [1])
    path.with_suffix(".json").write_text(schema.to_json())


def with_schema(path):
    return fl.read_tfrecord(path.parent, SCHEMA)


FILES = {
    "tfrecord": Stored(lambda path: typed_rows().write_tfrecord(path, shards=3), with_schema, ROWS),
    "tfrecord_gzip": Stored(
        lambda path: typed_rows().write_tfrecord(path, shards=2, compression="gzip"), with_schema, ROWS
    ),
    "tfrecord_zlib": Stored(
        lambda path: write_each(fl.TFRecordWriter(path, compression="zlib"), ROWS), with_schema, ROWS
    ),
    "tfrecord_idx": Stored(write_indexed, lambda path: [with_schema(path)[n] for n in range(12)], ROWS),
    "tfrecord_raw": Stored(
        lambda path: write_each(fl.TFRecordWriter(path), PAYLOADS),
        lambda path: fl.read_tfrecord(path, payload="raw"),
        [{"record": payload} for payload in PAYLOADS],
    ),
    "sequence_example": Stored(
        lambda path: write_each(
            fl.TFRecordWriter(path), ({**row, "frames": [np.int64(each) for each in row["frames"]]} for row in STEPS)
        ),
        lambda path: fl.read_tfrecord(path, payload="sequence_example"),
        STEPS,
    ),
    "mindrecord": Stored(
        lambda path: typed_rows().write_mindrecord(path, shards=2, index=["id"], schema=SCHEMA, **SMALL_PAGES),
        lambda path: fl.read_mindrecord(f"{path}1"),
        ROWS,
    ),
    "mindrecord_by_row": Stored(
        lambda path: write_each(fl.MindRecordWriter(path, SCHEMA, **SMALL_PAGES), ROWS), fl.read_mindrecord, ROWS
    ),
    "mindrecord_appended": Stored(write_appended, fl.read_mindrecord, ROWS),
    "mindrecord_encrypted": Stored(write_encrypted, lambda path: fl.read_mindrecord(path, key=KEY), ROWS),
    "parquet": Stored(
        lambda path: typed_rows().write_parquet(path, shards=2), lambda path: fl.read_parquet(path.parent), ROWS
    ),
    "csv": Stored(lambda path: write_converted(path, ".csv"), lambda path: fl.read_csv(path.parent), FLAT),
    "jsonl": Stored(lambda path: write_converted(path, ".jsonl"), lambda path: fl.read_jsonl(path.parent), FLAT),
    "vocabulary_of_characters": Stored(
        lambda path: fl.text.Vocabulary.build(["汉汉汉\r\r", "a"]).save(path),
        lambda path: vocabulary_ids(path, "a?汉\r"),
        [["汉", "\r", "a"], [4, 1, 2, 3, 0]],
    ),
    "vocabulary_of_words": Stored(
        lambda path: fl.text.Vocabulary.build(["to be or not to be"], unit="words", size=5).save(path),
        lambda path: vocabulary_ids(path, "not to be or"),
        [["be", "to", "not"], [4, 3, 2, 1, 0]],
    ),
    "cache": Stored(
        lambda path: list(cached(path)),
        cached,
        [{name: row[name] for name in ("id", "name", "blob")} for row in ROWS],
    ),
    "tf_writer": Stored(write_tf_examples, read_tf_examples, [{"id": 0}, {"id": 1}, {"id": 2}]),
    "tf_save": Stored(
        lambda path: tf.data.Dataset.from_tensor_slices({"a": Pair([1, 2], [b"x", b""]), "b": [[0.5], [2]]}).save(
            str(path)
        ),
        lambda path: [[row["a"].left, row["a"].right, row["b"]] for row in tf.data.Dataset.load(str(path))],
        [[1, b"x", [0.5]], [2, b"", [2.0]]],
    ),
    # 0.1.0 did not record what the file was made from, so a key must vouch for it.
    "tf_cache": Stored(
        lambda path: list(tf.data.Dataset.range(3).cache(str(path))),
        lambda path: tf.data.Dataset.range(0).cache(str(path), key="v1"),
        [0, 1, 2],
    ),
    "tf_serialized_tensor": Stored(
        lambda path: tf.io.write_file(str(path), tf.io.serialize_tensor(tf.constant([[1, -2], [3, 4]]))),
        lambda path: tf.io.parse_tensor(tf.io.read_file(str(path)), tf.int32),
        [[1, -2], [3, 4]],
    ),
    "ms_writer": Stored(write_ms_rows, lambda path: ms_rows(ms.MindDataset(str(path), shuffle=False)), FLAT),
    "ms_schema": Stored(
        write_ms_schema,
        lambda path: ms_rows(ms.TFRecordDataset(str(path), str(path.with_suffix(".json")), shuffle=False)),
        [{"id": [n]} for n in range(12)],
    ),
}


def picture(number):
    return (np.arange(9 * 11 * 3).reshape(9, 11, 3) * 7 + number).astype(np.uint8)


def png(number):
    Image.fromarray(picture(number)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def write_inputs(folder):
    """Files that feedline only reads. Saved states know them by their bytes, so they are kept too."""
    numbers = "".join(f"{n}\r\n" for n in range(12)).encode()
    table = b"id;name\n" + b"".join(b'%d;"a\n%d"\n' % (n, n) for n in range(12))
    files = {
        "lines.txt": numbers,
        "lines.gz": gzip.compress(numbers),
        "table.csv": table,
        "table.gz": gzip.compress(table),
        "objects.gz": gzip.compress("\n".join(map(json.dumps, FLAT)).encode()),
        "fixed.bin": b"head" + bytes(range(24)) + b"!",
        "fixed.gz": gzip.compress(bytes(range(24))),
        "mnist/train-images-idx3-ubyte": struct.pack(">4I", 0x803, 6, 28, 28) + bytes(range(6)) * 784,
        "mnist/train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 6) + bytes(range(6)),
        "cifar/data_batch_1.bin": b"".join(bytes([n]) * 3073 for n in range(6)),
    }
    for n in range(6):
        files[f"texts/{'ab'[n % 2]}/{n}.txt"] = b"text %d" % n
        files[f"images/{'ab'[n % 2]}/{n}.png"] = png(n)
    # More files than a shuffle opens at once, and more rows than it takes from one in a turn.
    for part in range(10):
        files[f"parts/{part}.gz"] = gzip.compress(b"".join(b"%d.%d\n" % (part, n) for n in range(70)))
    files["damaged.tfrecord"] = bytearray((folder / "tfrecord_idx" / "data").read_bytes())
    files["damaged.tfrecord"][20] ^= 1
    for name, content in files.items():
        (path := folder / "inputs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
