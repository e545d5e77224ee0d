"""What one rank of many pays for a dataset of very many tiny rows.

    python benchmarks/billion.py FOLDER --rows 1_000_000_000 --files 1000
    python benchmarks/billion.py FOLDER --rows 100_000_000 --files 10000 --format tfrecord --gzip

It writes the rows under FOLDER, indexes them in one fresh process, and reads one rank's shuffled epoch in another.
A row of text takes 9 bytes and one of TFRecord about 36, and the index 4 more. All is deleted afterwards.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import feedline as fl

ROWS_AT_ONCE, BATCH = 1 << 20, 256


def write_text(path, first, end, compressed):
    """Each line is its row's number, in eight hexadecimal digits."""
    with gzip.open(path, "wb", compresslevel=1) if compressed else open(path, "wb") as file:
        for start in range(first, end, ROWS_AT_ONCE):
            numbers = np.arange(start, min(start + ROWS_AT_ONCE, end)).astype(">u4")
            file.write(numbers.tobytes().hex("\n", 4).encode() + b"\n")


def write(options, folder):
    folder.mkdir()
    if options.format == "tfrecord":
        compression = "gzip" if options.gzip else None
        fl.range(options.rows).write_tfrecord(folder / "rows", shards=options.files, compression=compression)
        return
    bounds = [options.rows * number // options.files for number in range(options.files + 1)]
    paths = [folder / f"{number:06}.txt" for number in range(options.files)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_text, paths, bounds, bounds[1:], [options.gzip] * options.files))


def read(options):
    return (
        fl.read_text(options.folder) if options.format == "text" else fl.read_tfrecord(options.folder, {"id": "int64"})
    )


def peak_megabytes():
    # ru_maxrss would count the parent's peak too.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 // 10**6


def index(options):
    began = time.perf_counter()
    if (rows := len(read(options))) != options.rows:
        sys.exit(f"{options.rows} rows were written, but {rows} were counted")
    return {"seconds": round(time.perf_counter() - began, 2), "peak MB": peak_megabytes()}


def rank(options):
    began, first, found = time.perf_counter(), None, []
    for batch in read(options).shuffle(seed=0).shard(options.ranks // 2, options.ranks).batch(BATCH):
        first = first or time.perf_counter()
        (column,) = batch.values()
        found.append(np.frombuffer(bytes.fromhex("".join(column)), ">u4") if options.format == "text" else column)
    ended, peak, numbers = time.perf_counter(), peak_megabytes(), np.concatenate(found)
    distinct = len(np.unique(numbers[numbers < options.rows]))
    if distinct != len(numbers) or abs(distinct - options.rows / options.ranks) > 1:
        sys.exit(f"the rank got {len(numbers)} rows, {distinct} of them distinct")
    return {
        "seconds to the first batch": round(first - began, 2),
        "seconds for the epoch": round(ended - began, 2),
        "rows/s after the first batch": round(len(numbers) / (ended - first)),
        "peak MB": peak,
    }


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) // 10**6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10**9, help="at most 2**32")
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--ranks", type=int, default=1000)
    parser.add_argument("--format", choices=["text", "tfrecord"], default="text")
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--child", choices=["index", "rank"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps({"index": index, "rank": rank}[options.child](options)))
        return
    if not options.ranks * BATCH < options.rows <= 2**32:
        parser.error("--rows must give each rank more than a batch, and be at most 2**32")
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        data, cache = Path(scratch, "data"), Path(scratch, "cache")
        write(options, data)
        print(f"{options.rows:,} rows in {options.files:,} files, {megabytes(data):,} MB", flush=True)
        flags = [f"--{name}={getattr(options, name)}" for name in ("rows", "ranks", "format")]
        for child in "index", "rank":
            command = [sys.executable, __file__, str(data), *flags, f"--child={child}"]
            print(f"{child}: ", end="", flush=True)
            subprocess.run(command, env=os.environ | {"FEEDLINE_CACHE": str(cache)}, check=True)
        print(f"the index takes {megabytes(cache):,} MB")


if __name__ == "__main__":
    main()
