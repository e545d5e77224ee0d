"""Fuzzes each target in turn, and prints a line for each. Corpora, logs and findings are kept in build/fuzz/."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from targets import WATCHED

HERE = Path(__file__).resolve().parent
KEPT = HERE.parent / "build/fuzz"
# No input is over 8 KiB, so one that takes this much time or memory is a finding.
LIMITS = ["-max_len=8192", "-len_control=20", "-timeout=20", "-rss_limit_mb=1024", "-malloc_limit_mb=512"]
LINE = "{:20}{:>12}{:>12}{:>10}  {}"


def fuzz(name, seconds):
    """Whether the target held."""
    corpus, log = KEPT / name, KEPT / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, HERE / "sanitized.py", HERE / "engine.py", name, corpus, *LIMITS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={KEPT}/{name}-", "-print_final_stats=1"]
    before = os.times()
    with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
        # Python's pools are quicker, and hide no overrun of an array. Only a JPEG reaches the core as `bytes`.
        options = {"TMPDIR": scratch, "PYTHONMALLOC": "malloc" if name == "jpeg" else "pymalloc"}
        ended = subprocess.run(command, stdout=output, stderr=output, env=os.environ | options)
    after = os.times()
    text = log.read_text(errors="replace")

    def last(pattern):
        return ["-", *re.findall(pattern, text)][-1]

    used = after.children_user + after.children_system - before.children_user - before.children_system
    result = f"FAILED: see {log}; input: {last(r'Test unit written to (.+)')}" if ended.returncode else "ok"
    print(LINE.format(name, round(used), last(r"executed_units: *(\d+)"), last(r" cov: (\d+)"), result), flush=True)
    return not ended.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(WATCHED)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(WATCHED):
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(WATCHED)}")
    print(LINE.format("target", "CPU seconds", "runs", "edges", "result"), flush=True)
    held = [fuzz(name, arguments.seconds) for name in arguments.targets or WATCHED]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
