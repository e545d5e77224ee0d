#!/usr/bin/env python3
"""A whole `model.fit` and a whole `Model.train`, as they are and under `feedline run --strict`.

Run it with a Python that has feedline and the frameworks. It exits 1 if a loss differs.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PROGRAMS = "keras", "mindspore"
WAYS = {"original": [], "feedline": ["-m", "feedline", "run", "--strict"]}


def run(way, program, data):
    command = [sys.executable, *WAYS[way], HERE / f"train_{program}.py", data / program]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{program}, {way}:\n{result.stderr}")
    return json.loads(next(line for line in reversed(result.stdout.splitlines()) if line.startswith("{")))


def compare(program, data, rounds):
    """Prints the program's line, and returns whether the losses agree."""
    turns = [{way: run(way, program, data) for way in WAYS} for _ in range(rounds)]
    ratios = sorted(turn["original"]["seconds"] / turn["feedline"]["seconds"] for turn in turns)
    cells = [f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"]
    for way, last in turns[-1].items():
        seconds = statistics.median(turn[way]["seconds"] for turn in turns)
        cells.append(f"{way} {seconds:.2f} s, {last['rows'] / seconds:,.0f} rows/s, loss {last['loss']:.6f}")
    print(f"{program:10}", " | ".join(cells), flush=True)
    return all(math.isclose(turn["original"]["loss"], turn["feedline"]["loss"], rel_tol=1e-4) for turn in turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=" ".join(PROGRAMS))
    parser.add_argument("--data", type=Path, default=HERE.parent / "build" / "training", help="where they keep theirs")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.programs) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    differing = [program for program in args.programs or PROGRAMS if not compare(program, args.data, args.rounds)]
    print(f"another loss: {', '.join(differing)}" if differing else "every loss is the original's")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
