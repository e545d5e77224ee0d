#!/usr/bin/env python3
"""Hold feedline's compat layers against TensorFlow and MindSpore.

A case file is an ordinary program for the real framework. Its `case_*` functions return a
result and its `refuses_*` functions raise. `record` runs it on the real framework and stores
the outcomes in NAME.expected.json beside it. `check` puts `feedline.compat.` in front of its
framework imports, changes nothing else, and compares.

    python run.py check  [FILE_OR_FOLDER ...] [-k TEXT]     needs feedline only
    python run.py record  FILE_OR_FOLDER ...                needs the real framework
    python run.py check --real FILE_OR_FOLDER ...           proves that a recording is stable
"""

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
import types
from pathlib import Path

FRAMEWORK_IMPORT = re.compile(r"^(\s*(?:from|import)\s+)(tensorflow|mindspore)\b", re.MULTILINE)
CASE_SECONDS = 60


def plain(value):
    """Turn a case's result into JSON, keeping dtypes, shapes and container kinds."""
    import numpy as np

    for method in ("asnumpy", "numpy"):
        if hasattr(value, method):
            inner = getattr(value, method)()
            return {"tensor": plain(inner)}
    if isinstance(value, (np.ndarray, np.generic)):
        dtype = {"U": "str", "S": "bytes"}.get(value.dtype.kind, value.dtype.name)
        return {"dtype": dtype, "shape": list(value.shape), "values": plain(value.tolist())}
    if isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    if isinstance(value, dict):
        return {"dict": {str(key): plain(item) for key, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [plain(item) for item in value]}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise TypeError(f"a case may not return a {type(value).__name__}")


def difference(want, got, where="result"):
    """Describe the first difference, or return None."""
    if type(want) is not type(got):
        return f"{where}: expected {want!r:.150}, got {got!r:.150}"
    if isinstance(want, dict):
        if want.keys() != got.keys():
            return f"{where}: expected {want!r:.150}, got {got!r:.150}"
        found = (difference(want[key], got[key], f"{where}.{key}") for key in want)
        return next(filter(None, found), None)
    if isinstance(want, list):
        if len(want) != len(got):
            return f"{where}: expected {len(want)} items, got {len(got)}"
        found = (difference(w, g, f"{where}[{i}]") for i, (w, g) in enumerate(zip(want, got)))
        return next(filter(None, found), None)
    same = math.isclose(want, got, rel_tol=1e-5, abs_tol=1e-6) if isinstance(want, float) else want == got
    return None if same else f"{where}: expected {want!r:.150}, got {got!r:.150}"


def verdict(want, got):
    if "raises" in got and "raises" not in want:
        return got["message"]
    if "raises" in want:
        if "raises" not in got:
            return f"expected {want['raises'][0]}, nothing was raised"
        missing_feature = {"NotImplementedError", "AttributeError", "ImportError", "TimeoutError"}
        wrong = want["raises"][0] not in got["raises"]
        if wrong or (missing_feature & set(got["raises"])) - set(want["raises"]):
            return f"expected {want['raises'][0]}, got {got['message']}"
        return None
    return difference(want["returns"], got["returns"])


def run_cases(path, real, keyword, log):
    """In a child process: append one JSON line to `log` for each case of one file."""

    def too_slow(*_):
        raise TimeoutError(f"no result in {CASE_SECONDS} s")

    # The folders beside this script have the frameworks' names, and would be imported in their place.
    sys.path.remove(str(Path(__file__).resolve().parent))
    source = path.read_text(encoding="utf-8")
    if not real:
        source = FRAMEWORK_IMPORT.sub(r"\1feedline.compat.\2", source)
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, str(path), "exec"), module.__dict__)
    signal.signal(signal.SIGALRM, too_slow)
    for name, case in list(vars(module).items()):
        if not name.startswith(("case_", "refuses_")) or keyword not in f"{path.stem}.{name}":
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            signal.alarm(CASE_SECONDS)
            try:
                outcome = {"returns": plain(case())}
            except Exception as error:
                outcome = {
                    "raises": [kind.__name__ for kind in type(error).__mro__[:-3]] or ["Exception"],
                    "message": traceback.format_exception_only(error)[0].strip()[:300],
                }
            signal.alarm(0)
            os.chdir(path.parent)
        with open(log, "a", encoding="utf-8") as out:
            print(json.dumps([name, outcome]), file=out)


def outcomes(path, real, keyword):
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        command = [sys.executable, __file__, "child", str(path), "-k", keyword, "--log", log.name]
        child = subprocess.run(command + ["--real"] * real, capture_output=True, text=True, errors="replace")
        last_words = (child.stderr.strip().splitlines() or [f"exit status {child.returncode}"])[-1]
        return dict(map(json.loads, log)), last_words if child.returncode else None


def record(path):
    got, died = outcomes(path, real=True, keyword="")
    wrong = [name for name, outcome in got.items() if ("raises" in outcome) != name.startswith("refuses_")]
    if died or wrong:
        sys.exit(f"{path.name}: {died or [(name, got[name].get('message')) for name in wrong]}")
    for outcome in got.values():
        outcome.pop("message", None)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(outcome)}" for name, outcome in got.items())
    path.with_suffix(".expected.json").write_text("{\n" + lines + "\n}\n", encoding="utf-8")
    print(f"{path.name}: {len(got)} recorded")


def check(path, real, keyword):
    expected = json.loads(path.with_suffix(".expected.json").read_text(encoding="utf-8"))
    expected = {name: want for name, want in expected.items() if keyword in f"{path.stem}.{name}"}
    got, died = outcomes(path, real, keyword) if expected else ({}, None)
    failed = 0
    for name, want in expected.items():
        problem = verdict(want, got[name]) if name in got else f"did not run: {died}"
        if problem:
            failed += 1
            print(f"FAIL {path.parent.name}/{path.stem}.{name}: {problem}")
    return len(expected) - failed, failed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["check", "record", "child"])
    parser.add_argument("places", nargs="*", type=Path)
    parser.add_argument("-k", dest="keyword", default="", help="only cases whose FILE.NAME holds this text")
    parser.add_argument("--real", action="store_true", help="check the real framework")
    parser.add_argument("--log", help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    here = Path(__file__).resolve().parent
    places = [place.resolve() for place in args.places] or [here / "tensorflow", here / "mindspore"]
    files = [file for place in places for file in (sorted(place.glob("*.py")) if place.is_dir() else [place])]
    if args.action == "child":
        return run_cases(files[0], args.real, args.keyword, args.log)
    if args.action == "record":
        for file in files:
            record(file)
        return None
    counts = [check(file, args.real, args.keyword) for file in files]
    passed, failed = sum(count[0] for count in counts), sum(count[1] for count in counts)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
