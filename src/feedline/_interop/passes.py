"""Counting epochs when each pass is made by several processes that hold copies of a dataset."""

from __future__ import annotations

import contextlib
import fcntl
import json
import multiprocessing.context
import multiprocessing.util
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import torch.utils.data

_OPEN_PASSES_KEPT, _VALUES_KEPT = 16, 256
_alive: weakref.WeakSet[Passes] = weakref.WeakSet()


class Passes:
    """Kept in a small locked file, which a DataLoader's worker reaches however it was started.

    Any other process that inherits it, such as a rank, counts on by itself from where it stood at that moment.
    """

    def __init__(self, epoch: int = 0, state: Any = None) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="feedline-epoch-")
        with open(descriptor, "w") as file:
            json.dump(
                {"epoch": epoch, "state": state, "chosen": bool(state), "open": [], "by_workers": False, "agreed": {}},
                file,
            )
        self._owner, self._inherited = os.getpid(), (epoch, state)
        multiprocessing.util.Finalize(self, _remove, (self._path,), exitpriority=0)
        _alive.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self._hand_down()
        if multiprocessing.context.get_spawning_popen() is None:
            return Passes, self._inherited
        return object.__new__, (Passes,), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _alive.add(self)

    def _hand_down(self) -> None:
        self._inherited = self.upcoming()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[dict[str, Any]]:
        if self._owner != os.getpid() and torch.utils.data.get_worker_info() is None:
            Passes.__init__(self, *self._inherited)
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

    @property
    def chosen(self) -> bool:
        """Whether `set` has been called since the latest pass."""
        with self._locked() as shared:
            return bool(shared["chosen"])

    def next_epoch(self) -> int:
        return self.upcoming()[0]

    def set(self, epoch: int, state: Any = None) -> None:
        with self._locked() as shared:
            shared.update(epoch=epoch, state=state, chosen=True, by_workers=False)

    def catch_up(self, epoch: int) -> None:
        """Go on with no earlier epoch than this, unless one has been chosen."""
        with self._locked() as shared:
            shared["epoch"] = shared["epoch"] if shared["chosen"] else max(shared["epoch"], epoch)

    def go_on_after(self, epoch: int, *, exactly: bool) -> None:
        with self._locked() as shared:
            shared["epoch"] = epoch + 1 if exactly else max(shared["epoch"], epoch + 1)

    def join(
        self, team: int | None = None, worker: int = 0, workers: int = 1, *, suggested: int | None = None
    ) -> tuple[int, Any]:
        """The epoch of the pass that is starting, and any state to resume. `team` is the same for all its workers."""
        with self._locked() as shared:
            found = next((each for each in shared["open"] if each["team"] == team and worker in each["due"]), None)
            if found is None:
                epoch = shared["epoch"] if suggested is None or shared["chosen"] else suggested
                found = {"team": team, "due": list(range(workers)), "epoch": epoch, "state": shared["state"]}
                shared.update(epoch=epoch + 1, state=None, chosen=False, by_workers=team is not None)
                shared["open"].append(found)
            found["due"].remove(worker)
            shared["open"] = [each for each in shared["open"] if each["due"]][-_OPEN_PASSES_KEPT:]
            return found["epoch"], found["state"]

    def agree(self, team: str, key: str, value: str) -> bool:
        """Whether no other worker of the pass has given another value for this key."""
        with self._locked() as shared:
            first = shared["agreed"].setdefault(f"{team}/{key}", value)
            shared["agreed"] = dict(list(shared["agreed"].items())[-_VALUES_KEPT:])
            return bool(first == value)


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _before_fork() -> None:
    for passes in list(_alive):
        passes._hand_down()


os.register_at_fork(before=_before_fork)
