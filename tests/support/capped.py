"""Running a program in a process of its own, under caps on memory, time and open files."""

import json
import os
import subprocess
import sys
from typing import Any, NamedTuple

import pytest

_PROGRAM = r"""
import contextlib, io, json, re, resource, runpy, sys, warnings
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
warnings.simplefilter("ignore")
import numpy as np
import feedline as fl

def command(*arguments):
    sys.argv, said, status = ["feedline", *arguments], io.StringIO(), None
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            runpy.run_module("feedline", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    return status, said.getvalue()

def skipping(dataset):
    rows = iter(dataset)
    return [repr(row) for row in rows], list(map(str, rows.losses))

results = []
for expression in sys.argv[1:]:
    try:
        results.append(eval(expression))
    except fl.FeedlineError as error:
        results.append(f"{type(error).__name__}: {error}")
with open("/proc/self/status") as status:
    print(json.dumps([results, int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) >> 10]))
"""


class Outcome(NamedTuple):
    results: list[Any]
    """The value of each expression, or the text of its FeedlineError. Any other exception fails the test."""
    peak_mib: int


def capped(folder, *expressions):
    if sys.platform != "linux":
        pytest.skip("only Linux caps and reports memory this way")
    # Each thread's stack counts as memory, so their number must not follow the machine's.
    environment = os.environ | {"FEEDLINE_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    program = [sys.executable, "-c", _PROGRAM, *expressions]
    done = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Outcome(*json.loads(done.stdout))
