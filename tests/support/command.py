"""Running the feedline command as a user runs it."""

import contextlib
import io
import json
import os
import runpy
import subprocess
import sys
import warnings
from unittest import mock

import pytest

import feedline as fl

COMMAND = [sys.executable, "-m", "feedline"]


def run(*arguments, **environment):
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | environment
    return subprocess.run([*COMMAND, *arguments], capture_output=True, encoding="utf-8", env=environment)


def outcome(*arguments):
    """The status, the output and the complaints of a run. It runs in this process, which is quicker."""
    with (
        mock.patch("sys.argv", ["feedline", *map(str, arguments)]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.redirect_stderr(io.StringIO()) as complaints,
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as ending,
    ):
        warnings.simplefilter("always", fl.FeedlineWarning)
        runpy.run_module("feedline", run_name="__main__")
    return ending.value.code, printed.getvalue(), complaints.getvalue()


def output(*arguments):
    """What a run that succeeds, with no warning, prints."""
    status, printed, complaints = outcome(*arguments)
    assert (status, complaints) == (0, "")
    return printed


def report(*arguments, status=0):
    found, printed, complaints = outcome(*arguments, "--json")
    assert (found, complaints) == (status, "")
    return json.loads(printed)


def refusal(*arguments):
    status, printed, complaints = outcome(*arguments)
    assert (status, printed, complaints.count("\n")) == (1, "", 1)
    return complaints
