#!/usr/bin/env python3
"""Rows a second of feedline over those of the fastest peer, on the same files in one run.

make bench [WORKLOADS=...]       both of the next two steps
./setup.sh                       once: the peers' environments and the data
python run.py [WORKLOAD ...]     with the Python that has feedline; exits 1 below a target
python run.py --peers-only
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("BENCH_HOME", Path.home() / ".cache" / "feedline-bench"))
TF, MS, DALI = "tensorflow", "mindspore", "dali"

# workload: (least ratio to the fastest peer, peers). A peer that is both slow and far behind is left out.
WORKLOADS = {
    "text": (8, [TF, MS, DALI]),
    "table": (10, [TF]),
    "gzip": (2.5, [TF]),
    "rows": (15, [TF, MS]),
    "write_tfrecord": (8, [TF]),
    "text_shuffled": (6, [TF]),
    "python_map": (10, [MS]),
    "csv": (2.5, [TF]),
    "mindrecord": (25, [MS]),
    "mindrecord_shuffled": (15, [MS]),
    "write_mindrecord": (10, [MS]),
    "images": (1.5, [TF, MS, DALI]),
    "dropin_ms_text": (15, [MS]),
    "dropin_tf_text": (25, [TF]),
    "dropin_tf_images": (1.5, [TF]),
}
WRITTEN_ROWS = 20_000


class Job:
    """What a workload may ask for."""

    mean, std = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]

    def __init__(self, scratch):
        self.scratch = scratch

    def files(self, pattern):
        return sorted(map(str, (HOME / "data").glob(pattern)))

    def output(self, name):
        return os.path.join(self.scratch, name)

    def text_columns(self):
        from make_data import text

        return text(seed=7, rows=WRITTEN_ROWS)

    @staticmethod
    def mask(ids):
        return ids * (ids < 5000)


def columns_of(item):
    return list(item.values() if isinstance(item, dict) else item)


def fingerprint(dataset, workload):
    """One untimed epoch: the row count, the sum of all integers and the mean of all floats."""
    import numpy as np

    rows = integers = floats = count = 0
    for item in dataset:
        arrays = [np.asarray(c.asnumpy() if hasattr(c, "asnumpy") else c) for c in columns_of(item)]
        rows += 1 if workload == "rows" else len(arrays[0])
        integers += sum(int(a.sum()) for a in arrays if a.dtype.kind in "iu")
        floats += sum(float(a.sum(dtype=np.float64)) for a in arrays if a.dtype.kind == "f")
        count += sum(a.size for a in arrays if a.dtype.kind == "f")
    return rows, integers, count, floats / max(count, 1)


def measure(system, workload):
    """In a child process: print the median rate of at least three epochs and a second of work."""
    dropin = system == "feedline" and workload.startswith("dropin_")
    source = (HERE / f"on_{WORKLOADS[workload][1][0] if dropin else system}.py").read_text()
    if dropin:
        source = re.sub(r"^(from |import )(tensorflow|mindspore)", r"\1feedline.compat.\2", source, flags=re.M)
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "program.py")
        program.write_text(source)
        sys.path.insert(0, scratch)
        work = getattr(__import__("program"), workload)(Job(scratch))
        writes = workload.startswith("write_")
        seen = (WRITTEN_ROWS, 0, 0, 0) if writes else fingerprint(work, workload)
        times = []
        while len(times) < 3 or sum(times) < 1:
            start = time.perf_counter()
            if writes:
                work()
            else:
                for _ in work:
                    pass
            times.append(time.perf_counter() - start)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024
    print("\n" + json.dumps({"rate": seen[0] / statistics.median(times), "seen": seen, "peak": peak}), flush=True)


def run(system, workload):
    python = sys.executable if system == "feedline" else HOME / system / "bin" / "python"
    command = [python, "-B", __file__, "--child", system, workload]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    results = [line for line in child.stdout.splitlines() if line.startswith('{"rate"')]
    if not results:
        print(f"{workload} on {system} failed: {child.stderr.strip()[-600:]}")
    return json.loads(results[0]) if results else None


def same_data(ours, theirs, workload):
    slack = 0.15 if workload == "images" else 0.01  # random crops differ
    return ours["seen"][:3] == theirs["seen"][:3] and abs(ours["seen"][3] - theirs["seen"][3]) <= slack


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=" ".join(WORKLOADS))
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return measure(args.child, args.workloads[0])
    verdicts, short = [], False
    for workload in args.workloads or WORKLOADS:
        target, peers = WORKLOADS[workload]
        results = {system: run(system, workload) for system in ["feedline"] * (not args.peers_only) + peers}
        cells = (f"{name} {r['rate']:,.0f}/s {r['peak']} MB" for name, r in results.items() if r)
        print(f"{workload:20}", " | ".join(cells), flush=True)
        if args.peers_only:
            continue
        ours = results.pop("feedline")
        if not ours or not all(results.values()):
            verdict, met = "did not run", False
        elif not all(same_data(ours, theirs, workload) for theirs in results.values()):
            verdict, met = "WRONG DATA", False
        else:
            ratio = ours["rate"] / max(theirs["rate"] for theirs in results.values())
            verdict, met = f"{ratio:.2f}x of {target}x", ratio >= target
        verdicts.append(f"{workload} {verdict}")
        short |= not met
    print("; ".join(verdicts))
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
