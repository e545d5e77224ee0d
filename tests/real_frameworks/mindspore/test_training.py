"""Real MindSpore trains on feedline's batches."""

import re
import subprocess
import sys

from tests.support.paths import ROOT

EXAMPLE = ROOT / "examples" / "feed_mindspore.py"


def test_the_example_learns():
    result = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    losses = [float(loss) for loss in re.findall(r"16 steps, loss (\S+)", result.stdout)]
    assert len(losses) == 3
    assert losses[2] < losses[0] / 1.5
