"""docs/run.md shows the report that its program gives."""

import subprocess
import sys

from tests.support import doc_samples
from tests.support.paths import ROOT


def test_the_report_is_the_one_shown(tmp_path):
    program, shown = doc_samples.blocks(ROOT / "docs" / "run.md")[:2]
    doc_samples.prepare(program, tmp_path)
    command, report = shown.code.removeprefix("$ ").split("\n", 1)
    done = subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.endswith(report), done.stderr
