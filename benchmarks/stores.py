#!/usr/bin/env python3
"""feedline on an S3 server with 30 ms added to each request, beside tuned parallel downloads of the same objects.

It runs in a network namespace that has only loopback. The first run installs SeaweedFS with micromamba.
The server shares the machine's cores with the client, and the downloads decode nothing. So `local`, the rate of the
same pipeline on local files, bounds feedline's too. `--link` makes the network the limit instead, as it usually is.
"""

import argparse
import asyncio
import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import store_server
from make_data import text
from store_server import BUCKET

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))
from tests.support import isolation  # noqa: E402

FORMATS = {"plain": ".tfrecord", "gzip": ".tfrecord.gz", "parquet": ".parquet"}
SCHEMA = {"input": "bytes", "class": "int64"}
ROWS, RANKS, MIB = 60_000, 4, 1 << 20
TUNINGS = [(2, 32), (8, 16), (16, 8)]
"""The MiB of a request, and how many are made at once."""
CACHES = {"fits": "20", "too small": "0.1"}


def epoch(files, format, order):
    """Runs in a process of its own. The time includes finding the files, but not imports or making a client."""
    import feedline as fl

    def read(files):
        return fl.read_parquet(files) if format == "parquet" else fl.read_tfrecord(files, SCHEMA)

    list(read(f"s3://{BUCKET}/warm{FORMATS[format]}").shuffle(seed=0))
    print(flush=True)
    input()
    began, cpu = time.perf_counter(), time.process_time()
    dataset = read(files) if order == "in order" else read(files).shuffle(seed=1)
    dataset = dataset.shard(0, RANKS) if order == "rank" else dataset
    batches = iter(dataset.batch(256))
    rows, first = len(next(batches)["class"]), time.perf_counter() - began
    rows += sum(len(batch["class"]) for batch in batches)
    print(json.dumps([rows, time.perf_counter() - began, time.process_time() - cpu, first]))


def timed(relay, cache, cache_gb, *arguments):
    environment = os.environ | {"FEEDLINE_CACHE": str(cache), "FEEDLINE_CACHE_GB": cache_gb}
    command, pipe = [sys.executable, __file__, "--child", *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as child:
        child.stdout.readline()
        relay.reset()
        answer = child.communicate("\n")[0]
    shutil.rmtree(cache, ignore_errors=True)
    return json.loads(answer)


def best_rate(title, rate):
    rates = {tuning: rate(*tuning) for tuning in TUNINGS}
    print(f"  {title}, MB/s:", ", ".join(f"{n} x {mib} MiB {each / 1e6:.0f}" for (mib, n), each in rates.items()))
    return max(rates.values())


def through_s3fs(keys, size):
    """The best rate of the store's own client, which is what a user could get."""
    import s3fs

    async def rate(mib, at_once):
        options = {"config_kwargs": {"max_pool_connections": at_once}, "skip_instance_cache": True}
        system, turns = s3fs.S3FileSystem(asynchronous=True, **options), asyncio.Semaphore(at_once)
        session = await system.set_session()

        async def get(key, start):
            stop = min(start + mib * MIB, size)
            async with turns:
                assert len(await system._cat_file(f"{BUCKET}/{key}", start=start, end=stop)) == stop - start

        began = time.perf_counter()
        await asyncio.gather(*(get(key, at) for key in keys for at in range(0, size, mib * MIB)))
        seconds = time.perf_counter() - began
        await session.close()
        return size * len(keys) / seconds

    return best_rate("s3fs", lambda *tuning: asyncio.run(rate(*tuning)))


def ceiling(relay, client, keys, size):
    """The best rate of bare ranged requests, signed beforehand and read into buffers that are used again."""
    urls = [urlsplit(client.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": key})) for key in keys]

    def rate(mib, at_once):
        own = threading.local()

        def connect():
            own.connection, own.buffer = http.client.HTTPConnection(*relay.server_address), bytearray(mib * MIB)

        def get(url, start):
            stop = min(start + mib * MIB, size)
            headers = {"Host": url.netloc, "Range": f"bytes={start}-{stop - 1}"}
            own.connection.request("GET", f"{url.path}?{url.query}", headers=headers)
            assert own.connection.getresponse().readinto(own.buffer) == stop - start

        began = time.perf_counter()
        with ThreadPoolExecutor(at_once, initializer=connect) as pool:
            list(pool.map(lambda each: get(*each), [(url, at) for url in urls for at in range(0, size, mib * MIB)]))
        return size * len(urls) / (time.perf_counter() - began)

    return best_rate("bare requests", rate)


def write(dataset, path, format):
    if format == "parquet":
        return dataset.write_parquet(path)
    return dataset.write_tfrecord(path, compression="gzip" if format == "gzip" else None)


def measure(format, options, rows, relay, client, scratch):
    suffix, folder = FORMATS[format], scratch / format
    (warm,) = write(rows.take(10), scratch / f"warm{suffix}", format)
    client.put_object(Bucket=BUCKET, Key=f"warm{suffix}", Body=Path(warm).read_bytes())
    content = Path(write(rows, folder / f"0{suffix}", format)[0]).read_bytes()
    keys = [f"{format}/{number}{suffix}" for number in range(options.files)]
    for key in keys:
        (scratch / key).write_bytes(content)
        client.put_object(Bucket=BUCKET, Key=key, Body=content)
    total, url = len(content) * len(keys), f"s3://{BUCKET}/{format}"
    print(f"{format}: {len(keys)} objects, {total / 1e6:.0f} MB")
    best, usual = ceiling(relay, client, keys, len(content)), through_s3fs(keys, len(content))
    local = {
        each: total / timed(relay, scratch / "cache", "20", folder, format, each)[1] for each in ("in order", "whole")
    }
    print(f"  local, MB/s: in order {local['in order'] / 1e6:.0f}, shuffled {local['whole'] / 1e6:.0f}")
    titles = "MB/s  of bare  of s3fs  first batch  CPU s/GB  downloaded/share  requests  median MiB"
    print(f"  {'':26} {'cache':9}  {titles}")

    def report(title, order, cache):
        seen, seconds, cpu, first = timed(relay, scratch / "cache", CACHES[cache], url, format, order)
        ranks = RANKS if order == "rank" else 1
        assert abs(seen - len(rows) * len(keys) / ranks) < 1
        share, sizes = total / ranks, np.sort(relay.ranges)
        # Half of the bytes came in requests of at least this size.
        median = sizes[sizes.cumsum().searchsorted(sizes.sum() / 2)] / MIB
        rate = f"{share / seconds / 1e6:5.0f} {share / seconds / best:8.0%} {share / seconds / usual:8.0%}"
        rate += f" {first:10.2f} s {cpu / share * 1e9:9.1f}"
        print(
            f"  {title:26} {cache:9} {rate} {sum(relay.replies) / share:17.2f} {len(sizes):9} {median:11.1f}",
            flush=True,
        )

    for cache in CACHES:
        report("in order", "in order", cache)
    report("shuffled, with no index", "whole", "fits")
    direct = {"AWS_ENDPOINT_URL": client.meta.endpoint_url, "FEEDLINE_CACHE": str(scratch / "cache")}
    index = [sys.executable, "-c", "from feedline._cli import main; main()", "index", url]
    subprocess.run(index, env=os.environ | direct, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(scratch / "cache")
    for cache in CACHES:
        report("shuffled", "whole", cache)
    report(f"shuffled, one rank of {RANKS}", "rank", "too small")
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument(
        "--files", type=int, default=12, help=f"how many objects, each of {ROWS:,} rows of the text workload"
    )
    parser.add_argument("--delay", type=float, default=30, help="milliseconds added to each request")
    parser.add_argument("--link", type=float, help="the most MB/s that all replies together may have")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not isolation.inside():
        store_server.install()
        os.execv(sys.executable, [sys.executable, isolation.__file__, sys.executable, *sys.argv])
    if options.child:
        return epoch(*options.child)
    import feedline as fl

    # As bytes, since decoding 800 numbers a row would hide the store.
    columns = text(seed=0, rows=ROWS)
    rows = fl.from_arrays(columns | {"input": np.array(list(map(bytes, columns["input"].astype("<u2"))), object)})
    with (
        tempfile.TemporaryDirectory() as scratch,
        store_server.serving(Path(scratch, "server"), options.delay / 1e3, options.link) as (relay, client),
    ):
        os.environ["AWS_ENDPOINT_URL"] = relay.url
        for format in options.formats:
            measure(format, options, rows, relay, client, Path(scratch))


if __name__ == "__main__":
    main()
