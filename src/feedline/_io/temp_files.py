"""Hidden names for unfinished work. Each says which process made it, so that what a killed one left can be cleared."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable

_NAME = re.compile(r"\.feedline-([0-9a-f]{12})-(\d{1,9})-")
_CROWD = 500
_crowded: set[str] = set()


def hidden_name() -> str:
    """A new start for the names of temporary files and folders."""
    return f".feedline-{_machine()}-{os.getpid()}-{os.urandom(6).hex()}"


def abandoned(paths: Iterable[str]) -> list[str]:
    """Those whose process has surely ended. Of one on another machine or in another container, nothing is known."""
    ours = [(path, found) for path in paths if (found := _NAME.match(os.path.basename(path)))]
    machine = _machine() if ours else None
    return [path for path, found in ours if found[1] == machine and _has_ended(int(found[2]))]


def clear_abandoned(folder: str) -> None:
    """A crowded folder is cleared only once, or writing a file for each example would take quadratic time."""
    import shutil

    if folder in _crowded:
        return
    with contextlib.suppress(OSError):
        if len(names := os.listdir(folder)) > _CROWD:
            _crowded.add(folder)
        for name in abandoned(name for name in names if name.startswith(".")):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)


def remove_files(paths: Iterable[str]) -> None:
    """As far as that is possible."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.unlink(path)


def _machine() -> str:
    """The same only for processes that see the same process ids. Cloned machines share a name, but not a boot."""
    identity = os.uname().nodename
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        identity += boot.read() + os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Sends nothing.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
