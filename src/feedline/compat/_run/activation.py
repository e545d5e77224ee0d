"""Putting feedline under the real frameworks' datasets, in this process and in those that it starts."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import tempfile
from pathlib import Path
from types import ModuleType

from feedline._internal import flag
from feedline.compat._run import reporting, state

TESTED = {"tensorflow": ("TensorFlow", "2.21"), "mindspore": ("MindSpore", "2.10")}


def install(*, strict: bool = False) -> None:
    """From now on, run the pipelines of real `tf.data` and `mindspore.dataset` on feedline, as `feedline run` does.

    Call it before you build the pipelines. The framework may be imported before or after. A report is printed when the
    program ends.

    Args:
        strict: Raise `FallbackError` for a pipeline that feedline cannot run. By default, such a pipeline falls back to
            the framework.
    """
    from wrapt import register_post_import_hook

    flag("strict", strict)
    if (run := state.current) is None:
        descriptor, log = tempfile.mkstemp(prefix="feedline-report-")
        os.close(descriptor)
        run = state.Run(log, os.getpid(), strict, active=True)
        atexit.register(reporting.finish)
        startup = str(Path(__file__).with_name("startup"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    state.update(run._replace(strict=strict, active=True))
    for name in TESTED:
        register_post_import_hook(adapt, name)


def uninstall() -> None:
    """Leave the passes that start from now on to the frameworks."""
    if state.current is not None:
        state.update(state.current._replace(active=False))


def adapt(framework: ModuleType) -> None:
    if not state.active():
        return
    title, tested = TESTED[framework.__name__]
    version = str(getattr(framework, "__version__", "of an unknown version"))
    if version.split(".")[:2] == tested.split("."):
        _intercept(framework.__name__)
    else:
        reporting.fell_back(f"{title} {version}", "every pipeline", title, f"feedline is tested with {tested} only")


@functools.cache
def _intercept(name: str) -> None:
    importlib.import_module(f"feedline.compat.{name}._real.interception").install()
