"""Programs recorded on the real frameworks give the same results with only their import lines changed."""

import subprocess
import sys
from pathlib import Path

import google.protobuf
import pytest

FOLDER = Path(__file__).parent / "conformance"
PROGRAMS = sorted(FOLDER.glob("*/*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_recorded_cases(program):
    older = tuple(map(int, google.protobuf.__version__.split(".")[:2])) < (6, 31)
    if older and program.stem in ("example_protos", "more_parsing"):
        pytest.skip("recorded with protobuf 6.31 or later, which takes a plain dict for a message in a map")
    result = subprocess.run([sys.executable, FOLDER / "run.py", "check", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
