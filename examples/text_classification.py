"""Prepare a folder of text for a classifier: a vocabulary, TFRecord shards, and shuffled batches from them.

The folder has a subfolder for each class and a file for each text, in any language. With no folder, the texts
are passages of Python's standard library, and their classes are the packages that they come from.
"""

import argparse
import shutil
import sys
import sysconfig
import time
from pathlib import Path

import feedline as fl

VOCABULARY_SIZE, LENGTH, BATCH, EPOCHS = 7000, 800, 256, 10
SCHEMA = {"input": f"int64[{LENGTH}]", "class": "int64"}
PACKAGES = ("asyncio", "concurrent", "email", "http", "importlib", "logging", "multiprocessing", "urllib", "xml")


def standard_library_texts(folder):
    """Fill a folder with passages of 20 lines, a subfolder for each package."""
    shutil.rmtree(folder, ignore_errors=True)
    for package in PACKAGES:
        sources = sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py"))
        lines = [line for source in sources for line in source.read_bytes().splitlines(keepends=True)]
        (folder / package).mkdir(parents=True)
        for start in range(0, len(lines), 20):
            (folder / package / f"{start:06}.txt").write_bytes(b"".join(lines[start : start + 20]))
    return folder


def write_shards(texts, output):
    """Write four fifths of the texts for training and the rest for testing. Returns the vocabulary and the former."""
    train, test = texts.split([0.8, 0.2], seed=0)
    vocabulary = fl.text.Vocabulary.build(train, "text", size=VOCABULARY_SIZE)
    print(f"Vocabulary: {len(vocabulary):,} ids (at most {VOCABULARY_SIZE:,})")

    files = {}
    for name, part, shards in ("train", train, 8), ("test", test, 2):
        rows = part.transform("text", vocabulary.encoder(LENGTH)).rename({"text": "input", "label": "class"})
        files[name] = rows.write_tfrecord(output / f"{name}.tfrecord", shards=shards, overwrite=True)
        print(f"Wrote {len(part):,} rows to {shards} shards: {output / name}*")
    vocabulary.save(output / "vocabulary.json", overwrite=True)
    return vocabulary, files["train"]


def read_back(files, vocabulary, classes):
    batches = fl.read_tfrecord(files, schema=SCHEMA).shuffle(seed=0).batch(BATCH)

    first = next(iter(batches))
    ids, label = first["input"][0], first["class"][0]
    print(f"First batch: input {first['input'].shape}, class {first['class'].shape}. Its first row:")
    print(f"  class  {label} ({classes[label]!r})")
    print(f"  input  {' '.join(map(str, ids[:20]))} ...")
    print(f"  text   {vocabulary.decode(ids[:70])!r} ...")

    start = time.perf_counter()
    rows = sum(len(batch["class"]) for _ in range(EPOCHS) for batch in batches)
    rate = rows / (time.perf_counter() - start)
    print(f"Read {rows:,} rows in {EPOCHS} shuffled epochs: {rate:,.0f} rows a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--encoding", default="utf-8", help="the encoding of its files (default: %(default)s)")
    parser.add_argument("--output", type=Path, default="build/demo", help="where to write (default: %(default)s)")
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    folder = args.folder or standard_library_texts(args.output / "standard-library")
    texts = fl.read_text_folder(folder, encoding=args.encoding)
    print(f"Found {len(texts):,} texts in {len(texts.classes)} classes: {texts.classes}")
    vocabulary, train_files = write_shards(texts, args.output)
    read_back(train_files, vocabulary, texts.classes)


if __name__ == "__main__":
    try:
        main()
    except (fl.FeedlineError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
