"""Counting epochs when each pass is made by several processes that hold copies of a dataset."""

from __future__ import annotations

import contextlib
import fcntl
import json
import multiprocessing.context
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

_OPEN_PASSES_KEPT = 16


class Passes:
    """Kept in a small locked file, which a worker reaches however it was started."""

    def __init__(self, epoch: int = 0, state: Any = None) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="feedline-epoch-")
        with open(descriptor, "w") as file:
            json.dump({"epoch": epoch, "state": state, "open": [], "by_workers": False}, file)
        weakref.finalize(self, _remove, self._path, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is being started shares the count; any other copy goes on by itself."""
        if multiprocessing.context.get_spawning_popen() is not None:
            return object.__new__, (Passes,), {"_path": self._path}
        with self._locked() as shared:
            return Passes, (shared["epoch"], shared["state"])

    @contextlib.contextmanager
    def _locked(self) -> Iterator[dict[str, Any]]:
        with open(self._path, "r+") as file:
            # Unlike flock, this lock is not inherited by a worker that is forked meanwhile.
            fcntl.lockf(file, fcntl.LOCK_EX)
            shared = json.load(file)
            yield shared
            file.seek(0)
            json.dump(shared, file)
            file.truncate()

    @property
    def by_workers(self) -> bool:
        """Whether the latest pass was made by workers."""
        with self._locked() as shared:
            return bool(shared["by_workers"])

    def upcoming(self) -> tuple[int, Any]:
        with self._locked() as shared:
            return shared["epoch"], shared["state"]

    def set(self, epoch: int, state: Any = None) -> None:
        with self._locked() as shared:
            shared.update(epoch=epoch, state=state, by_workers=False)

    def join(self, team: int | None = None, worker: int = 0, workers: int = 1) -> tuple[int, Any]:
        """The epoch of the pass that is starting, and any state to resume. `team` is the same for all its workers."""
        with self._locked() as shared:
            found = next((each for each in shared["open"] if each["team"] == team and worker in each["due"]), None)
            if found is None:
                found = {"team": team, "due": list(range(workers)), "epoch": shared["epoch"], "state": shared["state"]}
                shared.update(epoch=shared["epoch"] + 1, state=None, by_workers=team is not None)
                shared["open"].append(found)
            found["due"].remove(worker)
            shared["open"] = [each for each in shared["open"] if each["due"]][-_OPEN_PASSES_KEPT:]
            return found["epoch"], found["state"]


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            os.unlink(path)
