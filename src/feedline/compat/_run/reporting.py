"""The report of which pipelines ran on feedline, which fell back, and why."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from feedline.compat._errors import FallbackError
from feedline.compat._run import state
from feedline.errors import printable

_LIBRARIES = "feedline", "tensorflow", "keras", "tf_keras", "mindspore", "wrapt", *sys.stdlib_module_names
_MOST_LINES = 20


class _Entry(NamedTuple):
    place: str
    pipeline: str
    outcome: str
    fell_back: bool


_logged: set[_Entry] = set()


def call_site() -> str:
    """The innermost line of the user's own code, as `train.py:12`."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        generated = "__autograph_generated_file" in frame.f_code.co_filename
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES and not generated:
            return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return "a library"


def ran(place: str, pipeline: str, note: str = "") -> None:
    """`place` is a `call_site()`, and `pipeline` names the stages. `note` says how the results may differ."""
    _log(_Entry(place, pipeline, "feedline" + f"; {note}" * bool(note), fell_back=False))


def fell_back(place: str, pipeline: str, where: str, reason: str) -> None:
    """`where` is "TensorFlow", or "feedline up to batch, then TensorFlow". `reason` follows the word "because"."""
    if state.current is not None and state.current.strict:
        _log(_Entry(place, pipeline, f"refused, because {reason}", fell_back=True))
        cause = f"{place} ({pipeline}) would fall back, because {reason}"
        raise FallbackError(cause, f"Without strict mode it runs on {where}")
    _log(_Entry(place, pipeline, f"{where}, because {reason}", fell_back=True))


def _log(entry: _Entry) -> None:
    if state.current is None or entry in _logged:
        return
    _logged.add(entry)
    try:
        # Never created here: a worker may outlive the report, or run on another machine.
        with open(os.open(state.current.log, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as log:
            log.write(json.dumps(entry).encode() + b"\n")
    except OSError:
        print(f"feedline: {_line(entry)}", file=sys.stderr)


def _line(entry: _Entry) -> str:
    return printable(f"{entry.place} ({entry.pipeline}): {entry.outcome}")


def report() -> str:
    """Report which pipelines have run where since `install()`, in this process and those that it has started."""
    entries: list[_Entry] = []
    if state.current is not None:
        with contextlib.suppress(FileNotFoundError):
            lines = Path(state.current.log).read_bytes().splitlines()
            entries = [_Entry(*json.loads(line)) for line in dict.fromkeys(lines)]
    if not entries:
        return "feedline: no pipeline of tf.data or mindspore.dataset was read"
    fallbacks = sum(entry.fell_back for entry in entries)
    shown = sorted(entries, key=lambda entry: not entry.fell_back)[:_MOST_LINES]
    more = [f"and {len(entries) - len(shown)} more"] * (len(entries) > len(shown))
    title = f"feedline: {len(entries) - fallbacks} ran on feedline, {fallbacks} fell back"
    return "\n  ".join([title, *map(_line, shown), *more])


def finish() -> None:
    if state.current is not None and state.current.owner == os.getpid():
        with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
            sys.stdout.flush()
        print(report(), file=sys.stderr)
        Path(state.current.log).unlink(missing_ok=True)
