"""Locks between processes: `flock` where it works, and soft locks for network mounts, where it may not."""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import time
from collections.abc import Callable, Iterator
from functools import partial

from feedline._io.disk_cache import cache_folder, hashed_name
from feedline._io.interrupts import ending_with
from feedline._io.temp_files import abandoned, hidden_name, remove_files

_LAPSE_SECONDS = 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5


@contextlib.contextmanager
def file_lock(path: str, *, wait: bool = True) -> Iterator[bool]:
    """Wait for any other thread or process that holds this lock file. Where no file can be made, go on without.

    Without `wait`, it gives False if going on would mean waiting.
    The file must hold no data: on SMB, a lock bars reading and writing through every other descriptor.
    """
    with contextlib.ExitStack() as held:
        may_go_on = True
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            try:
                file = held.enter_context(open(path, "ab"))
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Closing is not enough: a child forked meanwhile has the file open too.
                held.callback(fcntl.flock, file, fcntl.LOCK_UN)
            except OSError:
                if may_go_on := wait:
                    held.enter_context(soft_lock(*os.path.split(path)))
        yield may_go_on


def named_lock(job: str, name: str) -> contextlib.AbstractContextManager[bool]:
    """A lock among the processes that share the cache folder. A job's names share 256 files, so hold one at a time."""
    return file_lock(os.path.join(cache_folder(), "locks", f"{job}-{hashed_name(name)[:2]}"))


@contextlib.contextmanager
def soft_lock(folder: str, name: str) -> Iterator[Callable[[], None]]:
    """Wait for whoever holds this name, on any machine. Long work must call the result, or the lock lapses.

    A process makes a hidden file and then lists the folder. Of two that do so at once at least one sees the other's
    file, and withdraws to try again.
    """
    suffix, pause = f"-{hashed_name(name)[:12]}.turn", _FIRST_PAUSE
    while True:
        claim = os.path.join(folder, hidden_name() + suffix)
        with ending_with(partial(remove_files, [claim])):
            open(claim, "xb").close()
            if not _contested(claim, suffix):
                yield partial(_renew, claim)
                return
        # Ranks often seed the shared generator alike, and its draws are the user's.
        time.sleep(random.SystemRandom().uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _renew(claim: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(claim)


def _contested(claim: str, suffix: str) -> bool:
    folder, own = os.path.split(claim)
    try:
        rivals = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(suffix) and name != own]
    except PermissionError:  # A folder may take files and yet not show them.
        return False
    stale = abandoned(rivals)
    for rival in rivals:
        # Both times are the file server's, so the machines' clocks need not agree.
        with contextlib.suppress(FileNotFoundError):
            if os.path.getmtime(claim) - os.path.getmtime(rival) > _LAPSE_SECONDS:
                stale.append(rival)
    remove_files(stale)
    return bool(set(rivals) - set(stale))
