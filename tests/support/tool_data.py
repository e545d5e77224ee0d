"""Files for the tests of `convert`, `verify` and the like, and of the command."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from tests.support.paths import SHARED_SAMPLES
from tests.support.tfrecord_frames import framed

SAMPLES = SHARED_SAMPLES / "tfrecord"
MANIFEST = json.loads((SAMPLES / "manifest.json").read_text("utf-8")) if SAMPLES.exists() else []
TITLES = {"tfrecord": "TFRecord", "mindrecord": "MindRecord", "parquet": "Parquet", "jsonl": "JSON Lines", "csv": "CSV"}
TABLE = [
    {"id": 2**62 + 1, "name": '新闻, "two"\nlines', "score": 0.5},
    {"id": -1, "name": "", "score": float("inf")},
    {"id": 0, "name": "plain", "score": -2.25},
]
PAYLOADS = [bytes([number]) * (20 + number) for number in range(40)]
CONTENT = framed(PAYLOADS)
STARTS = [len(framed(PAYLOADS[:number])) for number in range(41)]


def write(path, rows, **options):
    with fl.TFRecordWriter(path, **options) as writer:
        for row in rows:
            writer.write(row)
    return path


def save(name, text):
    with open(name, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return name


def load(name):
    with open(name, "rb") as file:
        return file.read()


def lines(name):
    return list(map(json.loads, load(name).splitlines()))


def make(format, name):
    if format == "tfrecord":
        write(name, TABLE)
    elif format == "mindrecord":
        fl.from_source(TABLE).write_mindrecord(name)
    elif format == "parquet":
        pq.write_table(pa.Table.from_pylist(TABLE), name)
    elif format == "jsonl":
        save(name, "".join(json.dumps(row) + "\n" for row in TABLE))
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([TABLE[0], *(row.values() for row in TABLE)])
    return name


def table_of(format, name):
    if format == "tfrecord":
        return list(fl.read_tfrecord(name, {"id": "int64", "name": "str", "score": "float32"}))
    rows = pq.read_table(name).to_pylist() if format == "parquet" else getattr(fl, f"read_{format}")(name)
    return [{key: value.decode() if isinstance(value, bytes) else value for key, value in row.items()} for row in rows]
