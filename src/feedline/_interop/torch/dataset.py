"""A dataset as a PyTorch IterableDataset that shares its rows out among ranks and DataLoader workers."""

from __future__ import annotations

import multiprocessing.context
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.utils.data

from feedline._columns.ragged import Ragged
from feedline._interop.call_stack import called_by
from feedline._interop.torch.epoch_counter import TRAINER_KEY, LoadedState, NextPass, SharedEpochCounter
from feedline._interop.torch.iterator import LazyStateDict, RankIterator, TorchIterator, find_worker
from feedline._interop.torch.loader_info import ACCELERATE, LOADERS, LoaderInfo, find_loader
from feedline._interop.torch.sharding import RankPlan, ShardingSpec
from feedline._interop.torch.tensors import DeviceTransfer
from feedline._interop.torch.versions import refuse_unsupported_readers
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.epochs import Epochs
from feedline._runtime.checkpoints import resuming
from feedline._runtime.checkpoints.format import Saved
from feedline._runtime.distributed.peers import Peers, find_call_site, find_peers
from feedline._runtime.iterator import ProcessInfo
from feedline.errors import PlanError

_PREPARE_DIRECTLY = "give accelerator.prepare a DataLoader over to_torch() itself, with distributed=True"


# Its underscored members are hidden from users, but the trainers' adapters use them.
class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The PyTorch `IterableDataset` that `Dataset.to_torch` returns.

    Each pass is the next epoch, and gives each row to one rank and one worker.
    """

    def __init__(
        self, plan: n.Node, epochs: Epochs, device: Any, pin_memory: bool, even: n.Even, distributed: bool, group: Any
    ) -> None:
        peers = None if group is None else find_peers(group)
        self._spec = ShardingSpec(plan, even, distributed, peers, find_call_site(peers))
        self._device, self._pin = None if device is None else torch.device(device), pin_memory
        self._epochs: Epochs | None = epochs
        self._counter = SharedEpochCounter(epochs.upcoming)
        self._parent: tuple[LoaderInfo, Peers | None] | None = None
        """What a spawned worker cannot find out for itself."""
        self._rows: RankIterator | None = None
        self._trainer_state: LazyStateDict | None = None
        """Set by a trainer's adapter, which knows how much of what it has read has been used."""
        self._worker_state: LoadedState | None = None
        epochs.follow(self._counter.next_epoch)
        # This agrees on seeds now, so that the other parts of a split match what workers will read.
        RankPlan(self._spec, LoaderInfo(), find_peers())

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_rows": None, "_trainer_state": None}
        if multiprocessing.context.get_spawning_popen() is None:
            return state | {"_epochs": Epochs(n.Epoch(self._spec.whole, 0))}
        part = self._rank_plan()
        self._next_pass()
        parent = (part.loader_info, part.peers) if called_by(LOADERS) else None
        return state | {"_parent": parent, "_spec": self._spec.for_spawning(), "_epochs": None}

    def _with_spec(self, spec: ShardingSpec) -> TorchDataset:
        """A copy that is sharded in another way, and has the same count of epochs."""
        other: TorchDataset = object.__new__(TorchDataset)
        other.__dict__ = vars(self) | {"_spec": spec, "_rows": None, "_trainer_state": None}
        return other

    def _rank_plan(self) -> RankPlan:
        refuse_unsupported_readers()
        return RankPlan(self._spec, *(self._parent or (find_loader(self), find_peers())))

    def _next_pass(self) -> NextPass:
        if self._epochs is not None:
            self._counter.catch_up(self._epochs.upcoming)
        return self._counter.next_pass()

    def _set_next_pass(self, epoch: int, loaded: LoadedState | None = None, *, named: bool = False) -> None:
        self._counter.set(epoch, loaded, named=named)
        if self._epochs is not None:
            self._epochs.go_on_after(epoch - 1)
            self._epochs.follow(self._counter.next_epoch)

    def __len__(self) -> int:
        """This rank's rows or batches in an epoch."""
        return self._rank_plan().length()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. You need not call this, since each pass moves on by itself.

        Args:
            epoch: The epoch, counted from 0. A state that was loaded for this epoch is kept.
        """
        next_pass = self._counter.next_pass()
        if called_by(ACCELERATE, "__iter__"):
            # It counts its own passes from 0, whatever has been loaded.
            self._counter.catch_up(epoch)
        else:
            self._set_next_pass(epoch, next_pass.loaded if epoch == next_pass.epoch else None, named=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info, part = torch.utils.data.get_worker_info(), self._rank_plan()
        moves = self._device is not None or self._pin
        if info is not None and moves:
            raise PlanError("device= and pin_memory= cannot be used in a DataLoader's workers", "pass num_workers=0")
        if info is not None and info.num_workers > 1 and not properties.repeatable(part.plan):
            raise PlanError("workers cannot share the iterator given to from_source", "pass a function that makes it")
        self._next_pass()
        own, self._worker_state = self._worker_state, None
        transfer = DeviceTransfer(self._device, self._pin) if moves else None
        rows = TorchIterator(part, self._counter, transfer, own, self._opened)
        if info is not None:
            # Now, so that a worker which is never asked for a row has still taken part in its epoch.
            rows.begin()
        if part.loader_info.dispatched > 1 and not part.loader_info.batch_size:
            return _checked_for_dispatch(rows, part.loader_info.dispatched)
        return rows

    def _opened(self, rows: RankIterator) -> None:
        self._rows, self._trainer_state = rows, _read_ahead if self._rank_plan().loader_info.accelerate_deals else None

    def state_dict(self) -> dict[str, Any]:
        """Return the position of the latest pass, as plain JSON. One rank's state resumes any number of ranks."""
        if torch.utils.data.get_worker_info() is not None:
            return self._rows.state_dict() if self._rows is not None else self._unstarted(self._worker_state)()
        next_pass = self._next_pass()
        if next_pass.loaded is not None and next_pass.loaded.trainer_info:
            return dict(next_pass.loaded.states[0])
        if self._trainer_state is not None and next_pass.loaded is None:
            return self._trainer_state()
        if next_pass.by_workers:
            raise PlanError(
                "a DataLoader's workers run ahead, so only they know where the pass stands",
                "Pass num_workers=0 (feedline already uses every core)",
                "or use torchdata's StatefulDataLoader",
            )
        if self._rows is None or next_pass.chosen:
            return self._unstarted(next_pass.loaded)()
        return self._rows.state_dict()

    def _unstarted(self, loaded: LoadedState | None) -> LazyStateDict:
        part, epoch = self._rank_plan(), self._next_pass().epoch
        rows = cache(partial(RankIterator, part, epoch, loaded, ProcessInfo(find_worker(part, loaded))))
        return lambda: rows().state_dict()

    def load_state_dict(self, state: Saved | Sequence[Saved], *, allow_new_weights: bool = False) -> None:
        """Make the next pass go on from a saved state. The passes after it are the later epochs.

        If the state's epoch had no batch left, the next pass is the next epoch.

        Args:
            state: What `state_dict` returned, or the list of all ranks' states.
            allow_new_weights: Accept a state that was saved when a `mix` had other weights.
        """
        states = _as_list(state)
        loaded = LoadedState(states, allow_new_weights)
        # An adapter checks its own states, as the pass begins.
        if not isinstance(states[0], dict) or TRAINER_KEY not in states[0]:
            part = self._rank_plan()
            resuming.load(part.plan, states, find_worker(part, loaded), allow_new_weights)
        self._rows = None
        if torch.utils.data.get_worker_info() is None:
            self._set_next_pass(loaded.epoch, loaded, named=self._counter.next_pass().named == loaded.epoch)
        else:
            self._worker_state = loaded


def _as_list(state: Any) -> list[Any]:
    states = state if isinstance(state, list | tuple) and state else [state]
    return [dict(each) if isinstance(each, Mapping) else each for each in states]


def _checked_for_dispatch(batches: Iterator[dict[str, Any]], ranks: int) -> Iterator[dict[str, Any]]:
    rows = 0
    for number, batch in enumerate(batches):
        if number % ranks == 0 and rows % ranks:
            raise PlanError(
                f"Accelerate joins {ranks} batches and cuts them into {ranks} equal parts, so it would lose rows of "
                "batches that differ in size",
                "Put batch() last, after any repeat() or shuffle()",
                f"or {_PREPARE_DIRECTLY}",
            )
        if any(isinstance(value, Ragged) for value in batch.values()):
            raise PlanError(
                f"Accelerate joins {ranks} batches and cuts them up again, which it cannot do to a Ragged",
                "Batch with pad= instead",
                f"or {_PREPARE_DIRECTLY}",
            )
        rows += next((len(value) for value in batch.values() if getattr(value, "ndim", 0)), 0)
        yield batch


def _read_ahead() -> dict[str, Any]:
    raise PlanError(
        "Accelerate is dealing these rows and has read ahead, so no state would match the step",
        _PREPARE_DIRECTLY,
        "or use skip_first_batches",
    )
