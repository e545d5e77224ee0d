"""The passes of several ranks over one dataset find each other, and check that they agree.

Passes meet if their descriptions are equal. Passes that were set up by the same line of the program, and that wait with
different descriptions, disagree. A pass that nobody joins goes on alone.
"""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from feedline._plan import fingerprint
from feedline._runtime.distributed.peers import Peers
from feedline._runtime.threads import Closed, ExecutionScope
from feedline.errors import FeedlineError, PlanError

_GRACE_SECONDS = 3.0
_MET, _CANCELLED = "met", "cancelled"
_CHUNK_BYTES = 4 << 20
"""The store refuses messages of twice this."""
_OWN_DATA = "If each rank has data of its own, pass distributed=False to to_torch() and use no shard()"


class Rendezvous:
    def __init__(self, store: Any, peers: Peers, call_site: str, description: Mapping[str, Any]) -> None:
        self.rank, self.world = peers.rank, peers.world
        self.exchanging = False
        """Whether batches are being passed, which cannot be taken up again in the middle."""
        self._store, self._call_site, self._description = store, call_site, description
        self._verdict: str | None = None
        self._lock = threading.RLock()
        self._arrive()

    def _arrive(self) -> None:
        name = fingerprint.digest(self._description.items())
        while True:
            self._name = f"{name}/{self._store.add(f'{name}/passes of {self.rank}', 1)}"
            if self._store.add(f"{self._name}/arrived", 1) == self.world:
                self._settle(self._name, _MET)
            # Any other verdict is on passes that were over before this one began.
            if self._read(f"{self._name}/verdict") in (None, _MET):
                return

    def _read(self, key: str) -> str | None:
        return self._store.get(key).decode() if self._store.check([key]) else None

    def _settle(self, name: str, verdict: str) -> str:
        """The first verdict on a meeting stands."""
        return self._store.compare_set(f"{name}/verdict", "", verdict).decode()  # type: ignore[no-any-return]

    def _compare_descriptions(self) -> None:
        ours, seen = json.dumps([self._name, self.rank, self._description]), ""
        while (seen := self._store.compare_set(f"call site/{self._call_site}", seen, ours).decode()) != ours:
            name, rank, theirs = json.loads(seen)
            verdict = self._read(f"{name}/verdict")
            if name == self._name:
                return
            # A pass that has ended alone says nothing of the epoch that its rank is in now.
            problem = _disagreement(theirs, self._description, rank, self.rank, when_too=verdict is None)
            if problem and verdict != _MET and rank != self.rank and self._settle(name, json.dumps(problem)) != _MET:
                self._settle(self._name, json.dumps(problem))
                raise PlanError(*problem)

    def met(self) -> bool:
        """Whether all ranks have come. Raises if they disagree."""
        with self._lock:
            if self._verdict is None and (verdict := self._read(f"{self._name}/verdict")) == _CANCELLED:
                self._arrive()
            elif self._verdict is None and verdict is None:
                self._compare_descriptions()
            elif self._verdict is None:
                self._verdict = verdict
        if self._verdict and self._verdict not in (_MET, _CANCELLED):
            raise PlanError(*json.loads(self._verdict))
        return self._verdict == _MET

    def wait(self, scope: ExecutionScope, seconds: float = _GRACE_SECONDS, until: Callable[[], bool] = bool) -> None:
        _poll(lambda: until() or self.met(), scope, seconds)

    def go_on_alone(self) -> bool:
        """Stop waiting for the others, unless they have come."""
        with self._lock:
            self._verdict = self._verdict or self._settle(self._name, _CANCELLED)
        return not self.met()

    def leave(self) -> None:
        # The job may have shut its store by now.
        with contextlib.suppress(RuntimeError, PlanError):
            if not self.go_on_alone() and self.exchanging:
                self._store.set(f"{self._name}/left/{self.rank}", "")

    def agree(self, key: str, value: str) -> bool:
        """Whether no rank has yet given another value for this key, or for any other. It does not wait."""
        if self._store.compare_set(f"{self._name}/{key}", "", value).decode() != value:
            self._store.set(f"{self._name}/differ", "")
        return not self._store.check([f"{self._name}/differ"])

    def gather(self, key: str, message: bytes, ranks: list[int], scope: ExecutionScope) -> list[bytes]:
        """Give a message to these ranks, this one among them, and wait for theirs."""
        keys = {rank: f"{self._name}/{key}/{rank}" for rank in ranks}
        self._store.set(keys[self.rank], message)
        self._await(keys, scope)
        messages: list[bytes] = self._store.multi_get(list(keys.values()))
        if self._store.add(readers := f"{self._name}/{key}/readers", 1) == len(ranks):
            self._delete([*keys.values(), readers])
        return messages

    def send(self, key: str, payload: bytes) -> None:
        starts = range(0, len(payload), _CHUNK_BYTES)
        for number, start in enumerate(starts):
            self._store.set(f"{self._name}/{key}/{number}", payload[start : start + _CHUNK_BYTES])
        self._store.set(f"{self._name}/{key}", str(len(starts)))

    def receive(self, key: str, sender: int, scope: ExecutionScope) -> bytes:
        self._await({sender: (key := f"{self._name}/{key}")}, scope)
        chunks = [f"{key}/{number}" for number in range(int(self._store.get(key)))]
        payload = b"".join(map(self._store.get, chunks))
        self._delete([key, *chunks])
        return payload

    def _delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._store.delete_key(key)

    def _await(self, keys: Mapping[int, str], scope: ExecutionScope) -> None:
        deadline = time.monotonic() + self._store.timeout.total_seconds()
        while not _poll(lambda: self._store.check(list(keys.values())), scope, 0.5):
            for rank, key in keys.items():
                left = self._store.check([f"{self._name}/left/{rank}"])
                if (left or time.monotonic() > deadline) and not self._store.check([key]):
                    raise FeedlineError(
                        f"rank {rank} has {'left' if left else 'stopped taking part in'} this pass, in which the ranks "
                        "pass batches to each other",
                        "Every rank must take the same steps; to read on one rank alone, "
                        "use to_torch(distributed=False)",
                        "No row has been lost: state_dict() resumes from here",
                    )


def _poll(ready: Callable[[], bool], scope: ExecutionScope, seconds: float) -> bool:
    """The store's own `wait` would hold up the trainer's use of it, and log each time that it gives up."""
    deadline, pause = time.monotonic() + seconds, 1e-4
    while not ready():
        if scope.closed:
            raise Closed
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(1.5 * pause, 0.02))
    return True


def _disagreement(
    theirs: Mapping[str, Any], ours: Mapping[str, Any], rank: int, own: int, *, when_too: bool
) -> list[str] | None:
    """The cause and the hints of the error that both ranks raise."""
    harm = "so rows would be lost and repeated"
    if pair := fingerprint.first_difference(theirs["stages"], ours["stages"]):
        cause = f"the ranks disagree, {harm}: rank {rank} has {pair[0]} where rank {own} has {pair[1]}"
        return [cause, "Give every rank the same stages and seeds", _OWN_DATA]
    both = f"ranks {rank} and {own}"
    if theirs["data"] != ours["data"]:
        return [f"{both} read different files or data, {harm}", "Give every rank all of it", _OWN_DATA]
    if theirs["seeds"] != ours["seeds"]:
        return [f"{both} have different seeds, {harm}", "Give them one seed, and load a state on all or none"]
    if theirs["workers"] != ours["workers"]:
        return [f"{both} have different numbers of DataLoader workers", "give them the same"]
    if when_too and theirs != ours:
        return [
            f"the ranks disagree, {harm}: rank {rank} starts epoch {theirs['epoch']} at step {theirs['step']}, and "
            f"rank {own} epoch {ours['epoch']} at step {ours['step']}",
            "Make the same passes and load the same states on every rank",
            "To look at the data on one rank, use a dataset of its own with distributed=False",
        ]
    return None
