"""One pass over what `to_torch()` returns, in the main process or in a DataLoader's worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch.utils.data

from feedline._columns.counter_rng import derive
from feedline._interop.epoch_counter import SharedEpochCounter, Upcoming
from feedline._interop.shares import Share, in_one_process
from feedline._interop.tensors import Mover, as_tensors
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.workers import Worker
from feedline._runtime.checkpoints.format import VERSION
from feedline._runtime.iterator import DatasetIterator, ProcessInfo
from feedline._runtime.worker_seeds import reseed_functions
from feedline.errors import PlanError

Snapshot: TypeAlias = Callable[[], dict[str, Any]]
TRAINER = "trainer"
"""The key under which an adapter adds what it knows to a state."""
_SECONDS_FOR_RANKS = 300


class Rows(DatasetIterator):
    """A share's rows in one epoch, or in the rest of the one that was loaded."""

    def __init__(self, share: Share, epoch: int, loaded: Any = None, host: ProcessInfo | None = None) -> None:
        host = dataclasses.replace(host or ProcessInfo(), peers=share.peers)
        plan = share.plan if host.worker is None else share.plan.rewritten(in_one_process)
        super().__init__(plan, epoch, process=host)
        if loaded is not None:
            self.load_state_dict(loaded["states"], allow_new_weights=loaded["allow_new_weights"])

    @property
    def epoch(self) -> int:
        return self._start.epoch

    @property
    def fresh(self) -> bool:
        """Whether it gives what a pass that loaded nothing would. An earlier release's state keeps that one's rules."""
        return self._start.fresh and self._start.version == VERSION

    def wait_for_ranks(self) -> None:
        """Ranks that start apart pass other batches to each other, but a resumed run must take the same steps."""
        if self._stream is None and not self._ended:
            self._stream = self._open()
        if self._rendezvous and self._scope and self._running and properties.contains(self._running, n.Exchange):
            self._rendezvous.wait(self._scope, _SECONDS_FOR_RANKS)

    def snapshot(self) -> Snapshot:
        return self._snapshot()

    def end(self) -> None:
        self._ended = True

    def count(self) -> int:
        return self._steps + self._delivered

    def rewind(self, count: int) -> None:
        """Take back the row, if any, that has been delivered since there were this many."""
        self._take_back(self.count() > count)

    def nothing_left(self) -> bool:
        """Whether it was resumed after the last batch of every rank."""
        plan, world = self._plan, max((world for _, world in properties.ranks(self._plan)), default=1)
        even = all(each.even != "exact" for each in properties.requests(plan)) and properties.batched(plan)
        together = world == 1 or (even and not properties.contains(plan, n.Shard))
        if self._start.version != VERSION or not together:
            return False
        count = self.count()
        try:
            return next(self, None) is None
        finally:
            self.rewind(count)


class Pass(Iterator[Any]):
    """It takes its epoch when the first row is wanted, as loaders also make iterators that they never use."""

    def __init__(
        self, share: Share, passes: SharedEpochCounter, mover: Mover | None, own: Any, on_open: Callable[[Rows], None]
    ) -> None:
        """`own` is what a StatefulDataLoader has loaded into this worker."""
        self._share, self._passes, self._mover, self._own, self._on_open = share, passes, mover, own, on_open
        self._convert = as_tensors if mover is None else mover.hand_over
        self._info = torch.utils.data.get_worker_info()
        self._rows: Rows | None = None
        self._ready = self._may_roll = False
        self._joined: Upcoming | None = None

    def __del__(self) -> None:
        # The dataset keeps the iterator for its state, so leaving a loop would not by itself end its threads.
        if self._rows is not None:
            self._rows.close()

    def __next__(self) -> Any:
        rows = self._rows if self._ready and self._rows is not None else self.begin()
        count = rows.count()
        try:
            return self._convert(next(rows))
        except Exception:
            raise
        except BaseException:
            rows.rewind(count)
            raise

    def begin(self) -> Rows:
        """It can be called again after Ctrl-C."""
        info = self._info
        team = () if info is None else (info.seed - info.id, info.id, info.num_workers)
        upcoming = self._joined = self._joined or self._passes.join(*team)
        rows = self._rows or self._start(upcoming)
        if self._may_roll and self._all_done(rows, upcoming.number):
            rows = self._open(rows.epoch + 1, first=self._share.consumer.first_worker)
        self._may_roll = False
        self._passes.go_on_after(rows.epoch, exactly=self._own is not None)
        if rows.fresh:
            self._share.refuse_uneven_steps()
        if self._share.adapted:
            rows.wait_for_ranks()
        self._ready = True
        return rows

    def _start(self, upcoming: Upcoming) -> Rows:
        loaded = self._own or upcoming.state
        if loaded is None:
            return self._open(upcoming.epoch)
        if loaded["states"][0].get(TRAINER, {}).get("needed"):
            raise PlanError("this state was saved under Accelerate or Lightning, and resumes only under them")
        rows, epoch = self._open(upcoming.epoch, loaded), loaded["states"][0]["epoch"]
        stays = upcoming.named == epoch or self._share.consumer.finished
        if rows.epoch > epoch and (stays or self._own):
            # A worker's own end does not say whether the others have batches left.
            rows = self._open(epoch)
            rows.end()
        elif rows.fresh and not self._own:
            return self._open(rows.epoch)  # Workers can share a whole epoch.
        self._may_roll = rows.epoch == epoch and not stays
        return rows

    def _all_done(self, rows: Rows, number: int) -> bool:
        if (info := self._info) is None:
            return rows.nothing_left()
        done = False
        try:
            done = rows.nothing_left()
        finally:
            done = self._passes.unanimous(f"done/{number}", info.id, info.num_workers, done)
        return done

    def _open(self, epoch: int, loaded: Any = None, first: int = 0) -> Rows:
        share, info = self._share, self._info
        host = ProcessInfo(loader_batch=share.consumer.batch_size, replicas=share.replicas, stage=self._mover)
        if info is not None:
            epoch = epoch if loaded is None else loaded["states"][0]["epoch"]
            reseed_functions(share.plan, derive(info.seed, epoch, share.peers.rank if share.peers else 0))
            worker = seat(share, self._own if loaded else None, first)
            if worker is not None and loaded is not None and self._own is None:
                # A state of the whole rank says nothing of one worker's share.
                worker = dataclasses.replace(worker, alone=True)
            agree = partial(self._passes.agree, f"{info.seed - info.id}/{epoch}")
            host = dataclasses.replace(host, worker=worker, workers_agree=agree)
        self._rows = Rows(share, epoch, loaded, host)
        self._on_open(self._rows)
        return self._rows


def seat(share: Share, own: Any, first: int = 0) -> Worker | None:
    """This worker's place: the one in its own state, or else its turn in a loader that asks worker `first` first."""
    if (info := torch.utils.data.get_worker_info()) is None:
        return None
    default = [(info.id - first) % info.num_workers, info.num_workers]
    saved = default if own is None else own["states"][0].get("worker", default)
    number = saved[0] if saved and saved[1] == info.num_workers else default[0]
    return share.worker(number, info.num_workers, alone=saved is None)


def checked_for_joining(batches: Iterator[dict[str, Any]], ranks: int) -> Iterator[dict[str, Any]]:
    rows = 0
    for number, batch in enumerate(batches):
        if number % ranks == 0 and rows % ranks:
            raise PlanError(
                f"Accelerate joins {ranks} batches and cuts them into {ranks} equal parts, so it would lose rows of "
                "batches that differ in size. Put batch() last, after any repeat() or shuffle(), or give "
                "accelerator.prepare a DataLoader over to_torch() itself, with distributed=True"
            )
        rows += next((len(value) for value in batch.values() if getattr(value, "ndim", 0)), 0)
        yield batch
