"""Programs recorded on the real frameworks give the same results with only their import lines changed."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "conformance"
PROGRAMS = sorted(FOLDER.glob("*/*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_recorded_cases(program):
    result = subprocess.run([sys.executable, FOLDER / "run.py", "check", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
