"""Progress bars: on long work in a terminal or a notebook, and nowhere else."""

import contextlib
import os
import subprocess
import sys

import pytest

from tests.support.tool_data import (
    make,
)

# Opening a file is made slow, as that is a step of every function.
SLOW = """
import time, feedline as fl
from feedline._api.tools import progress
from feedline._io.files import File
progress._QUIET_SECONDS, progress._REDRAW_SECONDS, start = 0.01, 0.01, File.__init__
File.__init__ = lambda *arguments, **options: time.sleep(0.1) or start(*arguments, **options)
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drawn_on_terminal(program):
    ours, theirs = os.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([sys.executable, "-c", program], **options) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        drawn = b""
        with contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                drawn += piece
        assert (process.stdout.read(), process.wait()) == (b"", 0), drawn
    return drawn.decode()


def test_a_terminal_shows_long_work():
    make("tfrecord", "in")
    calls = "fl.inspect('in'); fl.verify('in'); fl.convert('in', 'a.csv'); fl.repair('in', 'b'); fl.build_index('in')"
    drawn = drawn_on_terminal(SLOW + calls)
    for activity in "Inspecting", "Verifying", "Checking", "Writing", "Repairing", "Indexing":
        assert activity in drawn
    assert drawn.count("\x1b[?25l") == drawn.count("\x1b[?25h"), "the cursor is shown again"


def test_quick_work_and_progress_false_show_nothing():
    make("tfrecord", "in")
    quick = "import feedline as fl, feedline._api.tools.progress as p; p._QUIET_SECONDS = 60; fl.verify('in')"
    assert drawn_on_terminal(quick + SLOW + "fl.verify('in', progress=False)") == ""


def test_a_pipe_gets_nothing():
    make("tfrecord", "in")
    done = subprocess.run([sys.executable, "-c", SLOW + "fl.verify('in')"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_notebook_gets_one_output_that_is_updated_and_then_cleared():
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    make("tfrecord", "in")
    kernel, client = manager.start_new_kernel(cwd=os.getcwd())
    messages = []
    try:
        client.execute_interactive(SLOW + "result = fl.verify('in')", output_hook=messages.append, timeout=60)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    first, *updates = [each for each in messages if each["msg_type"] not in ("status", "execute_input")]
    assert first["msg_type"] == "display_data" and "Verifying" in first["content"]["data"]["text/html"]
    assert {each["msg_type"] for each in updates} == {"update_display_data"}
    assert updates[-1]["content"]["data"] == {"text/plain": ""}
