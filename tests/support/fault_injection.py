"""Runs a piece of work that is killed, or finds the disk full, at its n-th call to the file system."""

import errno
import io
import os
import signal
import sqlite3
import sys
import traceback
import warnings

import pytest

FINISHED, FAILED, UNTOUCHED, KILLED = 0, 1, 2, -signal.SIGKILL
"""The work returned in spite of the fault; it raised OSError; it returned before the fault was due; it was killed."""

_TAKING_ROOM = {"open", "mkdir", "write", "pwrite", "writelines", "flush", "fsync", "link", "replace", "commit"}
_FREEING_ROOM = {"unlink", "rmdir"}


def in_child(work):
    """The exit status of a child that returns what `work` does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 99
    try:
        status = work() or FINISHED
    except OSError:
        status = FAILED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def killed_at(step, work):
    # Syncing and opening change nothing that a later process could see, short of making an empty file.
    calls = (_TAKING_ROOM | _FREEING_ROOM) - {"fsync", "open"}
    return in_child(lambda: _with_fault(step, calls, lambda: os.kill(os.getpid(), signal.SIGKILL), work))


def full_at(step, work):
    def refuse():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    try:
        return _with_fault(step, _TAKING_ROOM, refuse, work)
    except OSError:
        return FAILED


def interrupted_at(step, work, check):
    """Ctrl-C is pressed at that call and held down. `check` runs while the exception is still alive."""

    def press():
        for name in "unlink", "rmdir", "replace":
            patch.setattr(os, name, pressing(getattr(os, name)))
        signal.raise_signal(signal.SIGINT)

    def pressing(function):
        return lambda *arguments, **options: (signal.raise_signal(signal.SIGINT), function(*arguments, **options))[1]

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.MonkeyPatch.context() as patch:
            return _with_fault(step, _TAKING_ROOM | _FREEING_ROOM, press, work)
    except KeyboardInterrupt:
        check()
        return FAILED
    finally:
        signal.signal(signal.SIGINT, handler)


def _with_fault(step, calls, fault, work):
    seen = 0

    def watch(frame, event, function):
        nonlocal seen
        if event == "c_call" and function.__name__ in calls and _reaches_files(function):
            if function is os.open and frame.f_globals["__name__"] in ("shutil", "feedline._io.local"):
                return  # Those open only to read.
            seen += 1
            if seen == step + 1:
                fault()

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return UNTOUCHED if seen <= step else FINISHED


def _reaches_files(function):
    owner = function.__self__
    kinds = io.FileIO | io.BufferedWriter | io.BufferedRandom | sqlite3.Connection
    return function is open or owner is sys.modules["posix"] or isinstance(owner, kinds)


def cache_damages(entry, other):
    """Damages a file in each way in turn, and names the way. `other` is a sound file of the same kind."""
    sound = entry.read_bytes()
    contents = {"cut": sound[:-9], "emptied": b"", "grown": sound + bytes(8), "another's": other.read_bytes()}
    for at in 0, len(sound) // 2, len(sound) - 1:
        contents[f"a bit at {at}"] = sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
    for name, content in contents.items():
        entry.with_name("damaged").write_bytes(content)
        entry.with_name("damaged").replace(entry)
        yield name
    entry.unlink()
    entry.mkdir()
    yield "a folder"
