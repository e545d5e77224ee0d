#!/usr/bin/env python3
"""Rows a second of feedline over those of the fastest peer, on the same files in one run.

`make bench` runs setup.sh, and then this with the Python that has feedline. It exits 1 if a target of speed
or memory is missed.
"""

import argparse
import contextlib
import statistics
import sys
from pathlib import Path

from chart import draw
from worker import Worker, ratios, take_turns
from workloads import MEAN_SLACK, MOST_MB, WORKLOADS


def same_data(ours, theirs, workload):
    if workload == "packed":  # Each side shuffles in its own way, and then drops its last rows.
        return abs(ours.seen[0] - theirs.seen[0]) <= 16
    if workload.endswith("_rank"):  # Each side deals other rows to the rank.
        return ours.seen[0] == theirs.seen[0]
    slack = MEAN_SLACK.get(workload, 0.01)
    return ours.seen[:3] == theirs.seen[:3] and abs(ours.seen[3] - theirs.seen[3]) <= slack


def compare(workload):
    """Prints the workload's line, and returns its ratio and whether it meets the targets."""
    target, peers = WORKLOADS[workload]
    with contextlib.ExitStack() as stack:
        workers = {system: stack.enter_context(Worker(system, workload)) for system in ["feedline", *peers]}
        ours, *theirs = workers.values()
        if not all(same_data(ours, peer, workload) for peer in theirs):
            raise ChildProcessError(f"{workload}: WRONG DATA")
        take_turns(workers.values())
    found = ratios(ours, max(theirs, key=lambda peer: peer.rate))
    ratio = statistics.median(found)
    verdict = f"{ratio:.2f}x ({found[0]:.2f} to {found[-1]:.2f}), target {target or 'none'}"
    cells = (f"{system} {worker.rate:,.0f}/s {worker.peak} MB" for system, worker in workers.items())
    print(f"{workload:20}", " | ".join([verdict, *cells]), flush=True)
    return ratio, ratio >= (target or 0) and ours.peak <= MOST_MB


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=" ".join(WORKLOADS))
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    found, short = {}, []
    for workload in args.workloads or WORKLOADS:
        try:
            found[workload], met = compare(workload)
        except ChildProcessError as error:
            print(error)
            met = False
        if not met:
            short.append(workload)
    if args.chart:
        args.chart.write_text(draw(found))
    print(f"failed or under target: {', '.join(short)}" if short else "every target is met")
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
