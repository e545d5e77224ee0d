"""Write the benchmark data with the real frameworks' own writers.

python make_data.py tensorflow FOLDER [SEED]    needs tensorflow, pillow, scikit-image
python make_data.py field      FOLDER [SEED]    needs tensorflow
python make_data.py long       FOLDER [SEED]    needs tensorflow
python make_data.py compressed FOLDER [SEED]    needs pyarrow, and the files of `tensorflow`
python make_data.py mindspore  FOLDER [SEED]    needs mindspore
"""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np

TEXT_ROWS, TEXT_WIDTH, VOCABULARY = 80_000, 800, 7000
TABLE_ROWS, DENSE, SPARSE = 300_000, 13, 26
IMAGES, SHARDS = 1536, 8
DOCUMENTS, TOKEN_IDS = 64_000, 128_000
CLICKS, THUMBNAILS, CLIPS = 160_000, 48_000, 4_000
LONG_ROWS, LONG_WIDTH = 256, 1 << 18


def text(seed, rows=TEXT_ROWS):
    """News articles as character ids: Zipf-distributed, zero-padded to 800."""
    rng = np.random.default_rng(seed)
    weights = 1 / (np.arange(VOCABULARY - 2) + 8.0) ** 1.15
    ids = rng.choice(np.arange(2, VOCABULARY), (rows, TEXT_WIDTH), p=weights / weights.sum())
    ids[np.arange(TEXT_WIDTH) >= rng.lognormal(6.6, 0.7, rows)[:, None]] = 0
    return {"input": ids.astype(np.int64), "class": rng.integers(0, 14, rows)}


def table(seed):
    """A click log: a label, 13 floats and 26 ids of mixed cardinality."""
    rng = np.random.default_rng(seed)
    columns = {"label": rng.integers(0, 2, TABLE_ROWS)}
    columns |= {f"I{i}": rng.lognormal(1, 2, TABLE_ROWS).astype(np.float32) for i in range(DENSE)}
    return columns | {f"C{i}": rng.integers(0, 10 ** (1 + i % 9), TABLE_ROWS) for i in range(SPARSE)}


def photos(seed):
    """ImageNet-sized JPEGs, cut from the photographs that ship with scikit-image."""
    from PIL import Image
    from skimage import data

    rng = np.random.default_rng(seed)
    originals = [Image.fromarray(load()) for load in (data.astronaut, data.coffee, data.chelsea, data.rocket)]
    for _ in range(IMAGES):
        original = originals[rng.integers(len(originals))]
        left, top = rng.integers(0, 60, 2)
        size = [(500, 375), (375, 500), (500, 333), (640, 480)][rng.integers(4)]
        pixels = np.asarray(original.crop((left, top, *original.size)).resize(size))
        grainy = np.clip(pixels + rng.normal(0, 5, (*pixels.shape[:2], 1)), 0, 255).astype(np.uint8)
        out = io.BytesIO()
        Image.fromarray(grainy).save(out, "JPEG", quality=93, subsampling=int(rng.choice([0, 2])))
        yield {"image": out.getvalue(), "label": np.int64(rng.integers(1000))}


def documents(rng, count=DOCUMENTS):
    """Tokenised web pages: a long tail of lengths, and ids that take one to three bytes."""
    lengths = np.clip(rng.lognormal(6, 0.9, count), 16, 8192).astype(int)
    weights = 1 / (np.arange(TOKEN_IDS - 1) + 10.0)
    ids = rng.choice(np.arange(1, TOKEN_IDS), lengths.sum(), p=weights / weights.sum())
    return ({"ids": each} for each in np.split(ids, np.cumsum(lengths)[:-1]))


def clicks(rng):
    """A click log as it is collected: counts, ids as text, a history of varying length, and missing values."""
    for _ in range(CLICKS):
        row = {"label": rng.integers(0, 2, 1), "history": rng.integers(0, 10**6, rng.integers(0, 40))}
        row |= {f"I{i}": value for i, value in enumerate(rng.lognormal(1, 2, DENSE)) if rng.random() < 0.85}
        ids = rng.zipf(1.2, SPARSE) * 2654435761 % 2**32
        yield row | {f"C{i}": b"%08x" % value for i, value in enumerate(ids) if rng.random() < 0.9}


def thumbnails(rng):
    return ({"image": rng.bytes(32 * 32 * 3), "label": rng.integers(0, 10, 1)} for _ in range(THUMBNAILS))


def clips(rng):
    """Videos as frame embeddings."""
    for _ in range(CLIPS):
        frames = [rng.random(64) for _ in range(rng.integers(30, 120))]
        yield {"frames": frames, "label": rng.integers(0, 100, 1)}


def rows_of(columns):
    return (dict(zip(columns, values)) for values in zip(*columns.values()))


def feature(value):
    if isinstance(value, bytes):
        return {"bytes_list": {"value": [value]}}
    return {"float_list" if value.dtype.kind == "f" else "int64_list": {"value": np.ravel(value).tolist()}}


def write_examples(folder, name, rows):
    """A row with a list of steps becomes a SequenceExample."""
    import tensorflow as tf

    writers = [tf.io.TFRecordWriter(str(folder / f"{name}-{i}.tfrecord")) for i in range(SHARDS)]
    for number, row in enumerate(rows):
        lists = {key: {"feature": list(map(feature, steps))} for key, steps in row.items() if isinstance(steps, list)}
        context = {"feature": {key: feature(value) for key, value in row.items() if key not in lists}}
        if lists:
            message = tf.train.SequenceExample(context=context, feature_lists={"feature_list": lists})
        else:
            message = tf.train.Example(features=context)
        writers[number % SHARDS].write(message.SerializeToString())
    for writer in writers:
        writer.close()


def field(folder, seed):
    rng = np.random.default_rng(seed)
    for name, rows in {"tokens": documents, "clicks": clicks, "thumbnails": thumbnails, "clips": clips}.items():
        write_examples(folder, name, rows(rng))


def long_records(folder, seed):
    """Such as 16 seconds of sound, or a volume of 64 voxels a side."""
    rng = np.random.default_rng(seed)
    columns = {"wave": rng.random((LONG_ROWS, LONG_WIDTH), np.float32), "label": rng.integers(0, 10, LONG_ROWS)}
    write_examples(folder, "long", rows_of(columns))


def compressed(folder, seed, count=DOCUMENTS):
    """By the usual libraries, which leave no marks for a reader to start from."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    plain = [path.read_bytes() for path in sorted(folder.glob("text-*"))]
    (folder / "whole.tfrecord.gz").write_bytes(gzip.compress(b"".join(plain), 6))
    pages = [page["ids"] for page in documents(np.random.default_rng(seed), count)]
    for i in range(SHARDS):
        (folder / f"gzip-{i}.tfrecord.gz").write_bytes(gzip.compress(plain[i], 6))
        ids = pa.array(pages[i::SHARDS], pa.list_(pa.int64()))
        pq.write_table(pa.table({"ids": ids}), folder / f"pages-{i}.parquet", row_group_size=1000)
        with pa.output_stream(folder / f"lines-{i}.jsonl.zst", compression="zstd") as out:
            out.write("".join(json.dumps({"ids": page.tolist()}) + "\n" for page in pages[i :: 4 * SHARDS]).encode())


def with_tensorflow(folder, seed):
    write_examples(folder, "text", rows_of(text(seed)))
    write_examples(folder, "table", rows_of(table(seed)))
    write_examples(folder, "images", photos(seed))
    columns = table(seed)
    with open(folder / "table.csv", "w") as out:
        print(*columns, sep=",", file=out)
        for values in zip(*columns.values()):
            print(*values, sep=",", file=out)


def with_mindspore(folder, seed):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(folder / "text.mindrecord"), shard_num=SHARDS, overwrite=True)
    writer.add_schema({"input": {"type": "int64", "shape": [TEXT_WIDTH]}, "class": {"type": "int64"}})
    rows = [{"input": row["input"], "class": int(row["class"])} for row in rows_of(text(seed))]
    for start in range(0, len(rows), 4000):
        writer.write_raw_data(rows[start : start + 4000])
    writer.commit()


if __name__ == "__main__":
    target = Path(sys.argv[2])
    target.mkdir(parents=True, exist_ok=True)
    make = {"tensorflow": with_tensorflow, "field": field, "long": long_records, "mindspore": with_mindspore}
    make["compressed"] = compressed
    make[sys.argv[1]](target, int(sys.argv[3]) if len(sys.argv) > 3 else 0)
