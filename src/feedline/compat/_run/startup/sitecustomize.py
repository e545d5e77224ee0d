"""Python runs this at the start of each process under `feedline run`, which puts this folder on PYTHONPATH.

It leaves feedline and NumPy unimported until a framework is, as a program may first set variables that they read.
"""

import atexit
import importlib
import importlib.util
import json
import os
import sys


def _finish() -> None:
    importlib.import_module("feedline.compat._run.reporting").finish()


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    # A program may start another Python, which has no feedline.
    if "FEEDLINE_RUN" in os.environ and importlib.util.find_spec("feedline"):
        from wrapt import register_post_import_hook

        for framework in "tensorflow", "mindspore":
            register_post_import_hook("feedline.compat._run.activation:adapt", framework)
        if json.loads(os.environ["FEEDLINE_RUN"])["owner"] == os.getpid():
            atexit.register(_finish)
    # The one that this hides, if any.
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, this)


_start()
