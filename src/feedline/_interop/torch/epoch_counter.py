"""Counting epochs when each pass is made by several processes that hold copies of a dataset."""

from __future__ import annotations

import contextlib
import fcntl
import json
import multiprocessing.context
import multiprocessing.util
import os
import tempfile
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch.utils.data

from feedline._io.locks import soft_lock

_OPEN_PASSES_KEPT, _VALUES_KEPT = 16, 256
_alive: weakref.WeakSet[SharedEpochCounter] = weakref.WeakSet()
TRAINER_KEY = "trainer"
"""The key under which an adapter adds what it knows to a state."""


class LoadedState(NamedTuple):
    """The arguments of `load_state_dict`."""

    states: list[Any]
    allow_new_weights: bool = False

    @property
    def epoch(self) -> int:
        return int(self.states[0]["epoch"])

    @property
    def trainer_info(self) -> dict[str, Any]:
        """Empty for a state that was saved without a trainer."""
        return dict(self.states[0].get(TRAINER_KEY, {}))


class NextPass(NamedTuple):
    epoch: int
    loaded: LoadedState | None
    chosen: bool
    """Whether it has been set since the latest pass."""
    named: int | None
    """The epoch, if `set_epoch` asked for it. The pass then stays in it, though no batch be left."""
    by_workers: bool
    """Whether the latest pass was made by workers."""
    number: int
    """How many passes came before."""


class SharedEpochCounter:
    """Kept in a small locked file, which a DataLoader's worker reaches however it was started.

    Any other process that inherits it, such as a rank, counts on by itself from where it stood at that moment.
    """

    def __init__(self, epoch: int = 0, loaded: LoadedState | None = None) -> None:
        shared = {
            "epoch": epoch,
            "loaded": loaded,
            "chosen": bool(loaded),
            "named": None,
            "number": 0,
            "resumed": False,
        }
        descriptor, self._path = tempfile.mkstemp(prefix="feedline-epoch-")
        with open(descriptor, "w") as file:
            json.dump(shared | {"open": [], "by_workers": False, "agreed": {}}, file)
        self._owner, self._inherited = os.getpid(), (epoch, loaded)
        multiprocessing.util.Finalize(self, Path(self._path).unlink, kwargs={"missing_ok": True}, exitpriority=0)
        _alive.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self._save_for_children()
        if multiprocessing.context.get_spawning_popen() is None:
            return SharedEpochCounter, self._inherited
        return object.__new__, (SharedEpochCounter,), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _alive.add(self)

    def _save_for_children(self) -> None:
        self._inherited = self.next_pass()[:2]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[dict[str, Any]]:
        if self._owner != os.getpid() and torch.utils.data.get_worker_info() is None:
            SharedEpochCounter.__init__(self, *self._inherited)
        with open(self._path, "r+") as file, contextlib.ExitStack() as held:
            try:
                # Unlike flock, this lock is not inherited by a worker that is forked meanwhile.
                fcntl.lockf(file, fcntl.LOCK_EX)
            except OSError:  # The temporary folder is on a mount without locks.
                held.enter_context(soft_lock(*os.path.split(self._path)))
            shared = json.load(file)
            yield shared
            file.seek(0)
            json.dump(shared, file)
            file.truncate()

    def next_pass(self) -> NextPass:
        with self._locked() as shared:
            return _next_pass(shared)

    def next_epoch(self) -> int:
        return self.next_pass().epoch

    def set(self, epoch: int, loaded: LoadedState | None = None, *, named: bool = False) -> None:
        with self._locked() as shared:
            shared.update(epoch=epoch, loaded=loaded, chosen=True, named=epoch if named else None)
            shared.update(by_workers=False, resumed=False)

    def catch_up(self, epoch: int) -> None:
        """Go on with no earlier epoch than this, unless one has been chosen."""
        with self._locked() as shared:
            if not shared["chosen"] and not shared["resumed"]:
                shared["epoch"] = max(shared["epoch"], epoch)

    def go_on_after(self, epoch: int, *, exactly: bool) -> None:
        """`exactly` is for a worker's own state, of which the counters in the main process never hear."""
        with self._locked() as shared:
            shared["resumed"] |= exactly
            shared["epoch"] = epoch + 1 if exactly else max(shared["epoch"], epoch + 1)

    def join(self, group: int | None = None, worker: int = 0, workers: int = 1) -> NextPass:
        """What the pass that is starting is to be. `group` is the same for all its workers."""
        with self._locked() as shared:
            found = next((each for each in shared["open"] if each["group"] == group and worker in each["due"]), None)
            if found is None:
                found = {
                    "group": group,
                    "due": list(range(workers)),
                    "is": {name: shared[name] for name in NextPass._fields},
                }
                shared.update(epoch=shared["epoch"] + 1, loaded=None, chosen=False, named=None)
                shared.update(number=shared["number"] + 1, by_workers=group is not None, open=[*shared["open"], found])
            found["due"].remove(worker)
            shared["open"] = [each for each in shared["open"] if each["due"]][-_OPEN_PASSES_KEPT:]
            return _next_pass(found["is"])

    def agree(self, group: str, key: str, value: str) -> bool:
        """Whether no other worker of the pass has given another value for this key."""
        with self._locked() as shared:
            first = shared["agreed"].setdefault(f"{group}/{key}", value)
            shared["agreed"] = dict(list(shared["agreed"].items())[-_VALUES_KEPT:])
            return bool(first == value)

    def unanimous(self, key: str, worker: int, workers: int, vote: bool) -> bool:
        """Whether all the workers of a pass vote yes. One that does so waits for the others."""
        self.agree(key, str(worker), str(vote))
        while vote:
            with self._locked() as shared:
                votes = [shared["agreed"].get(f"{key}/{each}") for each in range(workers)]
            if None not in votes:
                return set(votes) == {"True"}
            time.sleep(0.005)
        return False


def _next_pass(shared: dict[str, Any]) -> NextPass:
    epoch, loaded, *others = (shared[name] for name in NextPass._fields)
    return NextPass(epoch, loaded and LoadedState(*loaded), *others)


def _before_fork() -> None:
    for counter in list(_alive):
        counter._save_for_children()


os.register_at_fork(before=_before_fork)
