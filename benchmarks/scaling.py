#!/usr/bin/env python3
"""How feedline grows with threads and with data, and how much of its time holds the GIL. Run setup.sh first.

Given the names of workloads, it measures only their threads.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from worker import Worker, ratios, take_turns
from workloads import HOME

THREADED = ["tokens", "packed", "clicks", "thumbnails", "images", "text", "table", "gzip", "text_shuffled"]
THREADED += ["mindrecord", "csv", "long_records", "python_map"]
LARGER, GROWTH = ["text", "text_shuffled", "table", "gzip"], 10
SAMPLES_A_SECOND, SAMPLED_SECONDS = 250, 4


def gil_share(worker):
    """The share of py-spy's samples, at random times, that find the GIL held."""

    def sample():
        with tempfile.NamedTemporaryFile("r") as stacks:
            command = [Path(sys.executable).with_name("py-spy"), "record", "--pid", worker.process.pid, "--gil"]
            command += ["--idle", "--rate", SAMPLES_A_SECOND, "--duration", SAMPLED_SECONDS]
            subprocess.run([*map(str, command), "-f", "raw", "-o", stacks.name], check=True, stdout=subprocess.DEVNULL)
            return sum(int(line.split()[-1]) for line in stacks)

    return worker.take_turn(SAMPLED_SECONDS + 1, meanwhile=sample) / (SAMPLES_A_SECOND * SAMPLED_SECONDS)


def with_threads(workload):
    """Doubles the threads up to the machine's cores."""
    cores = len(os.sched_getaffinity(0))
    counts = sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})
    with contextlib.ExitStack() as stack:
        one, *more = workers = [stack.enter_context(Worker("feedline", workload, threads=count)) for count in counts]
        take_turns(workers)
        growth = (f"{statistics.median(ratios(each, one)):.2f}x on {count}" for each, count in zip(more, counts[1:]))
        rates = ", ".join([f"{one.rate:,.0f}/s on one thread", *growth])
        print(f"{workload:15} {rates}; one holds the GIL {gil_share(one):.1%} of the time", flush=True)


def with_data(workload, larger):
    with Worker("feedline", workload) as usual, Worker("feedline", workload, data=larger) as large:
        take_turns([usual, large])
    rows = large.seen[0] / usual.seen[0]
    time = rows * statistics.median(ratios(usual, large))
    print(f"{workload:15} {rows:.0f}x the rows take {time:.1f}x the time, and {large.peak} MB against {usual.peak}")


def main():
    for workload in sys.argv[1:] or THREADED:
        with_threads(workload)
    if sys.argv[1:]:
        return
    with tempfile.TemporaryDirectory(dir=HOME) as larger:
        for path in (HOME / "data").iterdir():
            if path.name.partition("-")[0] in LARGER:
                Path(larger, path.name).write_bytes(path.read_bytes() * GROWTH)
        for workload in LARGER:
            with_data(workload, larger)


if __name__ == "__main__":
    main()
