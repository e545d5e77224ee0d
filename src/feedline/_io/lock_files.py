"""Taking turns without locks, which a network mount may lack, or keep for each machine apart.

A process makes a hidden file and then lists the folder. Of two that do so at once at least one sees the other's file,
and withdraws to try again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import random
import time
from collections.abc import Iterator
from functools import partial

from feedline._io.interrupts import ending_with
from feedline._io.temp_files import abandoned, hidden_name, remove_files

_LAPSE_SECONDS = 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5


@contextlib.contextmanager
def claimed(folder: str, name: str) -> Iterator[str]:
    """Wait for whoever has claimed this name. Gives the claim's path, which long work must `renew`."""
    suffix = f"-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}.turn"
    pause = _FIRST_PAUSE
    while True:
        claim = os.path.join(folder, hidden_name() + suffix)
        with ending_with(partial(remove_files, [claim])):
            open(claim, "xb").close()
            if not _contested(claim, suffix):
                yield claim
                return
        # Ranks often seed the shared generator alike, and its draws are the user's.
        time.sleep(random.SystemRandom().uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)


def renew(claim: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(claim)


def _contested(claim: str, suffix: str) -> bool:
    folder, own = os.path.split(claim)
    try:
        rivals = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(suffix) and name != own]
    except PermissionError:  # A folder may take files and yet not show them.
        return False
    spent = abandoned(rivals)
    for rival in rivals:
        # Both times are the file server's, so the machines' clocks need not agree.
        with contextlib.suppress(FileNotFoundError):
            if os.path.getmtime(claim) - os.path.getmtime(rival) > _LAPSE_SECONDS:
                spent.append(rival)
    remove_files(spent)
    return bool(set(rivals) - set(spent))
