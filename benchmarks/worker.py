"""One system running one workload in a process of its own, a turn at a time."""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import COLD, HOME, WORKLOADS, WRITTEN_ROWS, Job

ROUNDS, TURN_SECONDS = 5, 0.5
# The frameworks print to the same stream.
REPLY = "reply: "


class Worker:
    """It is stopped between its turns, so that no thread of one system runs during another's."""

    def __init__(self, system, workload, data=HOME / "data", threads=None):
        self.name = f"{workload} on {system}"
        python = sys.executable if system == "feedline" else HOME / system / "bin" / "python"
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-B", __file__, system, workload, data],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            errors="replace",
            env=os.environ | ({"FEEDLINE_THREADS": str(threads)} if threads else {}),
            start_new_session=True,
        )
        self.rates, self.peak = [], 0

    def __enter__(self):
        try:
            self.seen = self._reply()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGCONT)
        self.process.communicate()
        self._log.close()

    def take_turn(self, seconds=TURN_SECONDS, meanwhile=lambda: None):
        os.killpg(self.process.pid, signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        result = meanwhile()
        epoch_seconds, self.peak = self._reply()
        self.rates.append(self.seen[0] / epoch_seconds)
        return result

    @property
    def rate(self):
        return statistics.median(self.rates)

    def _reply(self):
        for line in self.process.stdout:
            if line.startswith(REPLY):
                os.killpg(self.process.pid, signal.SIGSTOP)
                return json.loads(line.removeprefix(REPLY))
        self._log.seek(0)
        raise ChildProcessError(f"{self.name} failed: {self._log.read().strip()[-600:]}")


def take_turns(workers):
    """A shared machine's speed drifts, so the sides of a ratio alternate."""
    for _ in range(ROUNDS):
        for worker in workers:
            worker.take_turn()


def ratios(one, other):
    """Of their rates in each round, from the least to the greatest."""
    return sorted(ours / theirs for ours, theirs in zip(one.rates, other.rates))


def fingerprint(dataset, workload):
    """One untimed epoch: the row count, the sum of all integers, and the number and the mean of all floats."""
    import numpy as np

    rows = integers = floats = count = 0
    for item in dataset:
        columns = item.values() if isinstance(item, dict) else item
        arrays = [np.asarray(c.asnumpy() if hasattr(c, "asnumpy") else c) for c in columns]
        rows += 1 if workload == "rows" else len(arrays[0])
        integers += sum(int(a.sum()) for a in arrays if a.dtype.kind in "iu")
        floats += sum(float(a.sum(dtype=np.float64)) for a in arrays if a.dtype.kind == "f")
        count += sum(a.size for a in arrays if a.dtype.kind == "f")
    return rows, integers, count, floats / max(count, 1)


def load_program(system, workload, scratch):
    """A drop-in workload is the framework's own program, with its import lines changed."""
    dropin = system == "feedline" and workload.startswith("dropin_")
    source = Path(__file__).with_name(f"on_{WORKLOADS[workload][1][0] if dropin else system}.py").read_text()
    if dropin:
        source = re.sub(r"^(from |import )(tensorflow|mindspore)", r"\1feedline.compat.\2", source, flags=re.M)
    Path(scratch, "program.py").write_text(source)
    sys.path.insert(0, scratch)
    return getattr(__import__("program"), workload.removeprefix(COLD))


def forget(paths):
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peak_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def serve(system, workload, data, scratch):
    def reply(value):
        print(f"\n{REPLY}{json.dumps(value)}", flush=True)

    job = Job(data, scratch)
    work = load_program(system, workload, scratch)(job)
    writes = workload.startswith("write_")
    reply((WRITTEN_ROWS, 0, 0, 0) if writes else fingerprint(work, workload))
    for seconds in map(float, sys.stdin):
        times = []
        while sum(times) < seconds:
            forget(job.used if workload.startswith(COLD) else ())
            start = time.perf_counter()
            if writes:
                work()
            else:
                for _ in work:
                    pass
            times.append(time.perf_counter() - start)
        reply((statistics.median(times), peak_mb()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        serve(*sys.argv[1:], folder)
