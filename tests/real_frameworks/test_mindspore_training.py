"""Real MindSpore trains on feedline's batches. FEEDLINE_MINDSPORE_PYTHON names a Python that has it."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

PYTHON = os.environ.get("FEEDLINE_MINDSPORE_PYTHON")
EXAMPLE = ROOT / "examples" / "feed_mindspore.py"
# That Python keeps its own packages, and finds feedline among this one's. Both must be the same version of Python.
RUN = "import runpy, site, sys; [*map(site.addsitedir, sys.argv[2:])]; runpy.run_path(sys.argv[1], run_name='__main__')"


@pytest.mark.skipif(not PYTHON, reason="FEEDLINE_MINDSPORE_PYTHON is not set")
def test_the_example_learns():
    result = subprocess.run(
        [PYTHON, "-c", RUN, EXAMPLE, *filter(os.path.isdir, sys.path)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    losses = [float(loss) for loss in re.findall(r"16 steps, loss (\S+)", result.stdout)]
    assert len(losses) == 3
    assert losses[2] < losses[0] / 1.5
