"""Every built-in format passes the check that an outside one is given."""

import gzip
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline import ext
from tests.support import image_files, mindrecord_files
from tests.support.image_files import fill
from tests.support.tar_files import archive
from tests.support.tfrecord_frames import flipped, framed

TEXTS = [f"row {number}" + "é" * (number % 5) for number in range(24)]
PARTS = TEXTS[:9], [], TEXTS[9:]
each_packing = pytest.mark.parametrize("pack", [bytes, gzip.compress])


def files(folder, encode, pack=bytes, suffix=""):
    return fill(folder, {f"{name}{suffix}": pack(encode(part)) for name, part in zip("abc", PARTS)})


@each_packing
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize("damaged", [False, True])
def test_tfrecord(tmp_path, pack, on_corrupt, damaged):
    def encode(texts):
        content = framed([text.encode() for text in texts])
        # The first payload, and the end of the last record.
        return flipped(content, 8 * 13)[:-1] if damaged and texts else content

    kept = [text for part in PARTS for text in (part[1:-1] if damaged else part)]
    ext.check_source(
        lambda path: fl.read_tfrecord(path, payload="raw", on_corrupt=on_corrupt),
        files(tmp_path, encode, pack),
        rows=[{"record": text.encode()} for text in kept],
    )


def test_tfrecord_examples(tmp_path):
    rows = [{"ids": list(range(number % 4 + 1)), "text": text} for number, text in enumerate(TEXTS)]
    fl.from_source(rows).write_tfrecord(tmp_path / "rows", shards=3)
    ext.check_source(lambda path: fl.read_tfrecord(path, {"ids": "int32[?]", "text": "str"}), tmp_path, rows=rows)


@each_packing
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text(tmp_path, pack, encoding):
    files(tmp_path, lambda texts: "".join(f"{text}\n\n" for text in texts).encode(encoding), pack, ".txt")
    rows = [{"text": text} for text in TEXTS]
    ext.check_source(lambda path: fl.read_text(path, encoding=encoding), tmp_path, rows=rows)


@each_packing
@pytest.mark.parametrize("schema", [None, {"text": "str"}])
def test_json_lines_with_bad_lines(tmp_path, pack, schema):
    files(tmp_path, lambda texts: "\n".join(["[", *(json.dumps({"text": text}) for text in texts)]).encode(), pack)
    ext.check_source(lambda path: fl.read_jsonl(path, schema), tmp_path, rows=[{"text": text} for text in TEXTS])


@each_packing
def test_csv_with_bad_rows_and_two_layouts(tmp_path, pack):
    first = "n,text\n" + "".join(f'{number},"{text}\nmore"\n' for number, text in enumerate(TEXTS[:9])) + "1,2,3\n"
    second = "text;n\nbad;x\n" + "".join(f'"{text}\nmore";{number}\n' for number, text in enumerate(TEXTS[9:], 9))
    fill(tmp_path, {"a.csv": pack(first.encode()), "b.csv": pack(b""), "c.csv": pack(second.encode())})
    rows = [{"n": number, "text": f"{text}\nmore"} for number, text in enumerate(TEXTS)]
    ext.check_source(lambda path: fl.read_csv(path, {"n": "int32", "text": "str"}), tmp_path, rows=rows)


@each_packing
def test_fixed_length_with_partial_records(tmp_path, pack):
    files(tmp_path, lambda texts: b"head" + b"".join(text.encode()[:5] for text in texts) + b"xy", pack)
    rows = [{"record": text.encode()[:5]} for text in TEXTS]
    ext.check_source(lambda path: fl.read_fixed_length(path, 5, header_bytes=4), tmp_path, rows=rows)


@pytest.mark.parametrize("cut", [0, 1])
@pytest.mark.parametrize(
    "options", [{}, {"on_corrupt": "skip"}, {"columns": ["data"]}, {"where": {"label": [0, 2]}}], ids=str
)
def test_mindrecord(tmp_path, options, cut):
    rows = [{"data": text.encode(), "label": number % 3} for number, text in enumerate(TEXTS)]
    path = tmp_path / "rows.mindrecord"
    mindrecord_files.write(path, {"data": {"type": "bytes"}, "label": {"type": "int32"}}, rows)
    path.write_bytes(path.read_bytes()[: -cut or None])
    kept = [row for row in rows[: len(rows) - cut] if "where" not in options or row["label"] != 1]
    kept = [{name: row[name] for name in options.get("columns", row)} for row in kept]
    ext.check_source(lambda path: fl.read_mindrecord(path, **options), path, rows=kept)


@each_packing
@pytest.mark.parametrize(("on_corrupt", "damaged"), [("raise", False), ("raise", True), ("skip", True)])
def test_webdataset(tmp_path, pack, on_corrupt, damaged):
    def row(text):
        return {"__key__": text} | ({"png": b"\xff"} if "é" in text else {}) | {"txt": text.encode()}

    def encode(texts):
        files = [(f"{text}.{name}", value) for text in texts for name, value in list(row(text).items())[1:]]
        content = archive(files, tarfile.GNU_FORMAT)
        if not damaged or not texts:
            return content
        # The header of the third sample's last file, and the content of the last file.
        return flipped(content, 8 * content.index(f"{texts[2]}.txt".encode()))[: 1024 * len(files) - 512]

    kept = [text for part in PARTS for text in (part[:2] + part[4:-1] if damaged else part)]
    ext.check_source(
        lambda path: fl.read_webdataset(path, on_corrupt=on_corrupt),
        files(tmp_path, encode, pack, ".tar"),
        rows=list(map(row, kept)),
    )


def test_loose_files(tmp_path):
    contents = {f"part{number // 9}/{number:02}.wav": text.encode() for number, text in enumerate(TEXTS)}
    rows = [{"path": path, "bytes": content} for path, content in contents.items()]
    ext.check_source(lambda path: fl.read_files(path, relative_to=path), fill(tmp_path, contents), rows=rows)


def test_parquet(tmp_path):
    for name, texts in zip("abc", PARTS):
        pq.write_table(pa.table({"text": pa.array(texts, pa.string())}), tmp_path / f"{name}.parquet", 4)
    ext.check_source(fl.read_parquet, tmp_path, rows=[{"text": text} for text in TEXTS])


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_mnist(tmp_path, suffix):
    images, labels = image_files.digits(12)
    image_files.write_mnist(tmp_path, images, labels, "train-{}-idx{}-ubyte" + suffix)
    ext.check_source(fl.read_mnist, tmp_path, rows=[{"image": x, "label": y} for x, y in zip(images, labels)])


def test_cifar(tmp_path):
    images = image_files.colour_images(10)
    fill(tmp_path, {"data_batch_1.bin": image_files.cifar(images, range(10))})
    ext.check_source(fl.read_cifar, tmp_path, rows=[{"image": x, "label": y} for y, x in enumerate(images)])


@pytest.mark.parametrize(("read", "suffix"), [(fl.read_text_folder, "txt"), (fl.read_image_folder, "png")])
def test_folders(tmp_path, read, suffix):
    fill(tmp_path, {f"class{number // 9}/{number:02}.{suffix}": text.encode() for number, text in enumerate(TEXTS)})
    values = {"txt": [{"text": text} for text in TEXTS], "png": [{"image": text.encode()} for text in TEXTS]}[suffix]
    ext.check_source(read, tmp_path, rows=[row | {"label": number // 9} for number, row in enumerate(values)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: fl.range(20),
        lambda: fl.from_arrays({"id": np.arange(20)}),
        lambda: fl.from_source(pa.table({"id": pa.chunked_array([range(7), range(7, 20)])})),
        lambda: fl.from_source([{"id": number} for number in range(20)]),
        lambda: fl.from_source(lambda: ({"id": number} for number in range(20))),
    ],
)
def test_rows_in_memory(make):
    ext.check_source(make, rows=[{"id": number} for number in range(20)])


@pytest.mark.parametrize("step", [fl.image.RandomCrop(4), fl.image.RandomFlip(), fl.image.Resize(4)], ids=repr)
def test_image_steps(step):
    ext.check_step(step, list(np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)))
