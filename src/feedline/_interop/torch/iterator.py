"""One pass over what `to_torch()` returns, in the main process or in a DataLoader's worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch.utils.data

from feedline._columns.counter_rng import derive_seed
from feedline._interop.torch.epoch_counter import LoadedState, NextPass, SharedEpochCounter
from feedline._interop.torch.sending import for_sending
from feedline._interop.torch.sharding import RankPlan, in_one_process
from feedline._interop.torch.tensors import DeviceTransfer, as_tensors
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import Worker
from feedline._runtime.checkpoints.format import VERSION
from feedline._runtime.iterator import DatasetIterator, ProcessInfo
from feedline._runtime.worker_seeds import reseed_functions
from feedline.errors import PlanError

LazyStateDict: TypeAlias = Callable[[], dict[str, Any]]
_SECONDS_FOR_RANKS = 300


class RankIterator(DatasetIterator):
    """A rank's rows in one epoch, or in the rest of the one that was loaded."""

    def __init__(
        self, part: RankPlan, epoch: int, loaded: LoadedState | None = None, process: ProcessInfo | None = None
    ) -> None:
        process = dataclasses.replace(process or ProcessInfo(), peers=part.peers)
        plan = part.plan if process.worker is None else part.plan.rewritten(in_one_process)
        super().__init__(plan, epoch, None, process)
        if loaded is not None:
            self.load_state_dict(loaded.states, allow_new_weights=loaded.allow_new_weights)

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


class TorchIterator(Iterator[Any]):
    """It takes its epoch when the first row is wanted, as loaders also make iterators that they never use."""

    def __init__(
        self,
        part: RankPlan,
        counter: SharedEpochCounter,
        transfer: DeviceTransfer | None,
        own: LoadedState | None,
        on_open: Callable[[RankIterator], None],
    ) -> None:
        """`own` is what a StatefulDataLoader has loaded into this worker."""
        self._part, self._counter, self._transfer, self._own, self._on_open = part, counter, transfer, own, on_open
        self._info = torch.utils.data.get_worker_info()
        self._convert = transfer.hand_over if transfer else as_tensors if self._info is None else for_sending
        self._rows: RankIterator | None = None
        self._ready = self._may_advance_epoch = False
        self._joined: NextPass | None = None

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

    def begin(self) -> RankIterator:
        """It can be called again after Ctrl-C."""
        info = self._info
        group = () if info is None else (info.seed - info.id, info.id, info.num_workers)
        next_pass = self._joined = self._joined or self._counter.join(*group)
        rows = self._rows or self._start(next_pass)
        if self._may_advance_epoch and self._all_done(rows, next_pass.number):
            rows = self._open(rows.epoch + 1, first=self._part.loader_info.first_worker)
        self._may_advance_epoch = False
        self._counter.go_on_after(rows.epoch, exactly=self._own is not None)
        if rows.fresh:
            self._part.refuse_uneven_steps()
        if self._part.under_trainer:
            rows.wait_for_ranks()
        self._ready = True
        return rows

    def _start(self, next_pass: NextPass) -> RankIterator:
        loaded = self._own or next_pass.loaded
        if loaded is None:
            return self._open(next_pass.epoch)
        if loaded.trainer_info.get("needed"):
            raise PlanError("this state was saved under Accelerate or Lightning, and resumes only under them")
        rows, epoch = self._open(next_pass.epoch, loaded), loaded.epoch
        stays = next_pass.named == epoch or self._part.loader_info.finished
        if rows.epoch > epoch and (stays or self._own):
            # A worker's own end does not say whether the others have batches left.
            rows = self._open(epoch)
            rows.end()
        elif rows.fresh and not self._own:
            return self._open(rows.epoch)  # Workers can share a whole epoch.
        self._may_advance_epoch = rows.epoch == epoch and not stays
        return rows

    def _all_done(self, rows: RankIterator, number: int) -> bool:
        if (info := self._info) is None:
            return rows.nothing_left()
        done = False
        try:
            done = rows.nothing_left()
        finally:
            done = self._counter.unanimous(f"done/{number}", info.id, info.num_workers, done)
        return done

    def _open(self, epoch: int, loaded: LoadedState | None = None, first: int = 0) -> RankIterator:
        part, info = self._part, self._info
        process = ProcessInfo(loader_batch=part.loader_info.batch_size, replicas=part.replicas, stage=self._transfer)
        if info is not None:
            epoch = epoch if loaded is None else loaded.epoch
            reseed_functions(part.plan, derive_seed(info.seed, epoch, part.peers.rank if part.peers else 0))
            worker = find_worker(part, self._own if loaded else None, first)
            if worker is not None and loaded is not None and self._own is None:
                # A state of the whole rank says nothing of one worker's share.
                worker = dataclasses.replace(worker, alone=True)
            agree = partial(self._counter.agree, f"{info.seed - info.id}/{epoch}")
            process = dataclasses.replace(process, worker=worker, workers_agree=agree)
        self._rows = RankIterator(part, epoch, loaded, process)
        self._on_open(self._rows)
        return self._rows


def find_worker(part: RankPlan, own: LoadedState | None, first: int = 0) -> Worker | None:
    """This worker's number: the one in its own state, or else its turn in a loader that asks worker `first` first."""
    if (info := torch.utils.data.get_worker_info()) is None:
        return None
    default = [(info.id - first) % info.num_workers, info.num_workers]
    saved = default if own is None else own.states[0].get("worker", default)
    number = saved[0] if saved and saved[1] == info.num_workers else default[0]
    return part.worker(number, info.num_workers, alone=saved is None)
