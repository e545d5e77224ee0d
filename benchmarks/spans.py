#!/usr/bin/env python3
"""Compressed files and Parquet: the first epoch, a rank's cost, how well a shuffle mixes, and seeking.

It needs no peer. The first run writes about 2 GB of data, which is kept. It exits 1 if a target is missed.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import mean, median

import make_data
import numpy as np
import on_feedline
from on_feedline import TEXT
from worker import peak_mb
from workloads import HOME, MOST_MB, Job

import feedline as fl

DATA = HOME / "spans"
FIRST_EPOCHS = ["gzip", "gzip_whole", "gzip_shuffled", "gzip_rank", "parquet_shuffled", "parquet_rank"]
TEXT_FILES = {"gzip": "gzip-*", "zstd": "zstd-*", "Parquet": "parquet-*", "plain": "text-*"}
SORTED_FILES = {"gzip": "sorted.tfrecord.gz", "zstd": "sorted.tfrecord.zst", "Parquet": "sorted.parquet"}
SORTED = {"data": "bytes", "label": "int64"}
ROW_BYTES, CLASSES, WINDOW_BYTES = 1024, 40, 128 << 20
SORTED_ROWS, NUMBER_ROWS = 5 * WINDOW_BYTES // ROW_BYTES, 2_000_000
WORLD, OTHER_WORLD, BATCH, ROUNDS = 16, 6, 256, 3
MOST_SHARE, LEAST_CLASSES = 0.15, 30
COMBINERS = {"mix": lambda parts: fl.mix(parts, seed=0), "concat": fl.concat, "interleave": fl.interleave}


def make():
    shutil.rmtree(DATA, ignore_errors=True)
    for folder, rows, pages in (DATA / "small", 800, 800), (DATA, make_data.TEXT_ROWS, make_data.DOCUMENTS):
        text = fl.from_arrays(make_data.text(0, rows))
        text.write_tfrecord(folder / "text", shards=make_data.SHARDS)
        make_data.compressed(folder, 0, pages)
    text.write_tfrecord(DATA / "zstd", shards=make_data.SHARDS, compression="zstd")
    text.write_parquet(DATA / "parquet.parquet", shards=make_data.SHARDS)
    fl.range(2 * NUMBER_ROWS).write_tfrecord(DATA / "numbers", shards=2)

    def sorted_rows():
        rng = np.random.default_rng(0)
        for label in range(CLASSES):
            for row in rng.integers(0, 16, (SORTED_ROWS // CLASSES, ROW_BYTES), np.uint8):
                yield {"data": row.tobytes(), "label": label}

    [plain] = fl.from_source(sorted_rows).write_tfrecord(DATA / "sorted.tfrecord")
    with open(plain, "rb") as source, gzip.open(DATA / SORTED_FILES["gzip"], "wb", 1) as out:
        shutil.copyfileobj(source, out)
    fl.read_tfrecord(plain, SORTED).write_tfrecord(DATA / SORTED_FILES["zstd"], compression="zstd")
    fl.read_tfrecord(plain, SORTED).write_parquet(DATA / SORTED_FILES["Parquet"])
    os.remove(plain)
    (DATA / "ready").touch()


def in_new_process(function, *arguments, python=sys.executable, cache=None):
    """What one of this file's functions returns, as JSON."""
    program = f"import json, spans, sys; print(json.dumps(spans.{function.__name__}(*json.load(sys.stdin))))"
    environment = os.environ | ({"FEEDLINE_CACHE": cache} if cache else {})
    options = {"input": json.dumps(arguments), "cwd": Path(__file__).parent, "env": environment, "text": True}
    return json.loads(subprocess.check_output([python, "-B", "-c", program], **options))


def timed(function, *arguments, clock=time.perf_counter):
    start = clock()
    function(*arguments)
    return clock() - start


def drain(dataset):
    for _ in dataset:
        pass


def read(files, schema):
    return fl.read_parquet(files) if str(files[0]).endswith(".parquet") else fl.read_tfrecord(files, schema)


def judged(words, met):
    print(words + ("" if met else "  MISSED"), flush=True)
    return met


def epoch_seconds(workload):
    """The first epoch, with the making of its dataset, and the median of later ones."""
    warnings.simplefilter("ignore", fl.FeedlineWarning)  # Another version may warn of how it shuffles.
    program = getattr(on_feedline, workload)
    drain(program(Job(DATA / "small", None)))  # feedline imports its modules as it needs them.
    start = time.perf_counter()
    drain(dataset := program(Job(DATA, None)))
    return time.perf_counter() - start, median(timed(drain, dataset) for _ in range(2))


def first_epochs(against):
    print("Seconds of the first epoch, with no index, and of later ones")
    for workload in FIRST_EPOCHS:
        rounds = {python: [] for python in filter(None, [sys.executable, against])}
        for python in [*rounds] * ROUNDS:
            with tempfile.TemporaryDirectory() as cache:
                rounds[python].append(in_new_process(epoch_seconds, workload, python=python, cache=cache))
        (first, later), *others = (np.median(each, axis=0) for each in rounds.values())
        cells = (
            f" | the other version: {one:.3f}, then {two:.3f}; first epoch {one / first:.2f}x" for one, two in others
        )
        print(f"{workload:18} {first:.3f}, then {later:.3f}", *cells, sep="", flush=True)
    return True


def cpu_seconds(*datasets):
    """Medians of alternating epochs."""
    rounds = [[timed(drain, each, clock=time.process_time) for each in datasets] for _ in range(ROUNDS)]
    return np.median(rounds, axis=0)


def ranks():
    print(f"CPU of one rank of {WORLD}, as a share of the same pipeline's in one process; at most {MOST_SHARE:.0%}")
    met = []
    for name, pattern in TEXT_FILES.items():
        files = sorted(DATA.glob(pattern))
        halves = [read(files[::2], TEXT), read(files[1::2], TEXT)]
        pipelines = {"shuffle": read(files, TEXT).shuffle(seed=1)}
        for kind, combine in COMBINERS.items():
            pipelines[f"{kind} of shuffles"] = combine([half.shuffle(seed=seed) for seed, half in enumerate(halves)])
            pipelines[f"shuffle of {kind}"] = combine(halves).shuffle(seed=1)
        for kind, rows in pipelines.items():
            drain(rank := rows.shard(1, WORLD).batch(BATCH))  # This makes the indexes.
            share, whole = cpu_seconds(rank, rows.batch(BATCH))
            words = f"{name:8} {kind:23} {share / whole:6.1%} ({share:.3f} s of {whole:.3f})"
            met.append(judged(words, share <= MOST_SHARE * whole))
    print("CPU for each row of a mix of two shuffled plain files of tiny rows")
    inputs = [read([path], {"id": "int64"}).shuffle(seed=1) for path in sorted(DATA.glob("numbers-*"))]
    shares = {world: fl.mix(inputs, seed=0).shard(0, world).batch(BATCH) for world in (1, 64, 1000)}
    drain(shares[1000])
    costs = cpu_seconds(*shares.values()) * list(shares) / (2 * NUMBER_ROWS)
    for world, cost in zip(shares, costs):
        print(f"one rank of {world:<5,} {cost * 1e6:.2f} µs, {cost / costs[0]:.1f} times that of one process")
    return all(met)


def sorted_batches(name, world):
    return read([DATA / SORTED_FILES[name]], SORTED).shuffle(seed=1).shard(0, world).batch(BATCH)


def class_counts(name, world):
    """Of each full batch of an epoch; and the peak memory."""
    labels = (batch["label"] for batch in sorted_batches(name, world))
    return [len(np.unique(each)) for each in labels if len(each) == BATCH], peak_mb()


def classes():
    print(f"Classes of {CLASSES} in a batch of {BATCH}, from a sorted file five times the window")
    met = []
    for name in SORTED_FILES:
        for world in 1, WORLD:
            counts, peak = in_new_process(class_counts, name, world)
            words = f"{name:8} one rank of {world:<3} mean {mean(counts):.1f}, least {min(counts)}, {peak} MB"
            met.append(judged(words, mean(counts) >= LEAST_CLASSES and peak <= MOST_MB))
    return all(met)


def late_state(name):
    """That of a rank which has had nine tenths of its epoch."""
    batches = iter(sorted_batches(name, WORLD))
    for _ in range(SORTED_ROWS // WORLD // BATCH * 9 // 10):
        next(batches)
    return batches.state_dict()


def seeking_seconds(name):
    rows = read([DATA / SORTED_FILES[name]], SORTED)
    positions = np.random.default_rng(0).integers(0, SORTED_ROWS, 21).tolist()
    return timed(len, rows), median(timed(rows.__getitem__, position) for position in positions)


def resuming_seconds(name, world, state):
    start = time.perf_counter()
    batches = iter(sorted_batches(name, world))
    batches.load_state_dict(state)
    next(batches)
    return time.perf_counter() - start


def seeking():
    print(
        f"Milliseconds in a new process, with an index; resuming is to the first batch, at 90% of {WORLD} ranks' epoch"
    )
    for name in SORTED_FILES:
        state = in_new_process(late_state, name)
        length, row = in_new_process(seeking_seconds, name)
        same, other = (in_new_process(resuming_seconds, name, world, state) for world in (WORLD, OTHER_WORLD))
        resuming = f"resuming {same * 1e3:.0f}, and on {OTHER_WORLD} ranks {other * 1e3:.0f}"
        print(f"{name:8} len {length * 1e3:.1f}, ds[i] {row * 1e3:.1f}, {resuming}", flush=True)
    return True


def main():
    parts = {part.__name__: part for part in (first_epochs, ranks, classes, seeking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    parser.add_argument("--against", metavar="PYTHON", help="also time the first epochs of the feedline that it has")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    against = args.against and os.path.abspath(shutil.which(args.against) or parser.error(f"no {args.against}"))
    with tempfile.TemporaryDirectory() as os.environ["FEEDLINE_CACHE"]:
        if not (DATA / "ready").exists():
            in_new_process(make)
        met = [first_epochs(against) if name == "first_epochs" else parts[name]() for name in args.parts or parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
