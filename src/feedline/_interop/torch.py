"""A dataset as a PyTorch IterableDataset that shares its rows out among ranks and DataLoader workers."""

from __future__ import annotations

import multiprocessing.context
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
import torch.utils.data

from feedline._interop.consumers import ACCELERATE, Consumer, called_by, called_by_loader, find_consumer
from feedline._interop.epoch_counter import SharedEpochCounter, Upcoming
from feedline._interop.hooks import refuse_unfit_readers, when_imported
from feedline._interop.shares import Share, Sharing
from feedline._interop.tensors import Mover
from feedline._interop.torch_pass import TRAINER, Pass, Rows, Snapshot, checked_for_joining, seat
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.epochs import Epochs
from feedline._plan.passes import lowered
from feedline._runtime.checkpoints import resuming
from feedline._runtime.checkpoints.format import Saved
from feedline._runtime.distributed.peers import Peers, call_origin, find_peers
from feedline._runtime.iterator import ProcessInfo
from feedline.errors import PlanError


class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """What `Dataset.to_torch` returns. Each pass is the next epoch, and gives a row to one rank and one worker."""

    def __init__(
        self, plan: n.Node, epochs: Epochs, device: Any, pin_memory: bool, even: n.Even, distributed: bool, group: Any
    ) -> None:
        peers = None if group is None else find_peers(group)
        self._sharing = Sharing(plan, even, distributed, peers, call_origin(peers))
        self._device, self._pin = None if device is None else torch.device(device), pin_memory
        self._epochs: Epochs | None = epochs
        self._passes = SharedEpochCounter(epochs.upcoming)
        self._parent: tuple[Consumer, Peers | None] | None = None
        """What a spawned worker cannot find out for itself."""
        self._rows: Rows | None = None
        self._trainer_state: Snapshot | None = None
        """Set by a trainer's adapter, which knows how much of what it has read has been used."""
        self._worker_state: Any = None
        epochs.follow(self._passes.next_epoch)
        # This agrees on seeds now, so that the other parts of a split match what workers will read.
        Share(self._sharing, Consumer(), find_peers())

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_rows": None, "_trainer_state": None}
        if multiprocessing.context.get_spawning_popen() is None:
            return state | {"_epochs": Epochs(n.Epoch(self._sharing.whole, 0))}
        share = self._share()
        self._upcoming()
        parent = (share.consumer, share.peers) if called_by_loader() else None
        return state | {"_parent": parent, "_sharing": self._sharing.for_spawning(), "_epochs": None}

    def _share(self) -> Share:
        refuse_unfit_readers()
        return Share(self._sharing, *(self._parent or (find_consumer(self), find_peers())))

    def _upcoming(self) -> Upcoming:
        if self._epochs is not None:
            self._passes.catch_up(self._epochs.upcoming)
        return self._passes.upcoming()

    def _choose(self, epoch: int, loaded: Any = None, *, named: bool = False) -> None:
        self._passes.set(epoch, loaded, named=named)
        if self._epochs is not None:
            self._epochs.go_on_after(epoch - 1)
            self._epochs.follow(self._passes.next_epoch)

    def __len__(self) -> int:
        """This rank's rows or batches in an epoch."""
        return self._share().length()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. There is no need to call this, and it keeps a state loaded for that epoch."""
        upcoming = self._passes.upcoming()
        if called_by(ACCELERATE, "__iter__"):
            # It counts its own passes from 0, whatever has been loaded.
            self._passes.catch_up(epoch)
        else:
            self._choose(epoch, upcoming.state if epoch == upcoming.epoch else None, named=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info, share = torch.utils.data.get_worker_info(), self._share()
        moves = self._device is not None or self._pin
        if info is not None and moves:
            raise PlanError("device= and pin_memory= cannot be used in a DataLoader's workers; pass num_workers=0")
        if info is not None and info.num_workers > 1 and not properties.repeatable(share.plan):
            raise PlanError("workers cannot share the iterator given to from_source; pass a function that makes it")
        self._upcoming()
        own, self._worker_state = self._worker_state, None
        rows = Pass(share, self._passes, Mover(self._device, self._pin) if moves else None, own, self._opened)
        if info is not None:
            # Now, so that a worker which is never asked for a row has still taken part in its epoch.
            rows.begin()
        if share.consumer.joined > 1 and not share.consumer.batch_size:
            return checked_for_joining(rows, share.consumer.joined)
        return rows

    def _opened(self, rows: Rows) -> None:
        self._rows, self._trainer_state = rows, _read_ahead if self._share().consumer.deals else None

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands, as plain JSON. One rank's state resumes every rank of any world size."""
        if torch.utils.data.get_worker_info() is not None:
            return self._rows.state_dict() if self._rows is not None else self._unstarted(self._worker_state)()
        upcoming = self._upcoming()
        if upcoming.state is not None and TRAINER in upcoming.state["states"][0]:
            return dict(upcoming.state["states"][0])
        if self._trainer_state is not None and upcoming.state is None:
            return self._trainer_state()
        if upcoming.by_workers:
            raise PlanError(
                "a DataLoader's workers run ahead, so only they know where the pass stands. Pass num_workers=0 "
                "(feedline already uses every core), or use torchdata's StatefulDataLoader"
            )
        if self._rows is None or upcoming.chosen:
            return self._unstarted(upcoming.state)()
        return self._rows.state_dict()

    def _unstarted(self, loaded: Any) -> Snapshot:
        share = self._share()
        rows = cache(partial(Rows, share, self._upcoming().epoch, loaded, ProcessInfo(seat(share, loaded))))
        return lambda: rows().state_dict()

    def load_state_dict(self, state: Saved | Sequence[Saved], *, allow_new_weights: bool = False) -> None:
        """Make the next pass go on from a state, or from the list of all ranks' states.

        The passes after it are the later epochs. If the state's epoch had no batch left, it is the next epoch.
        """
        states = _as_list(state)
        loaded = {"states": states, "allow_new_weights": allow_new_weights}
        # An adapter checks its own states, as the pass begins.
        if not isinstance(states[0], dict) or TRAINER not in states[0]:
            share = self._share()
            resuming.load(share.plan, states, seat(share, loaded), allow_new_weights)
        self._rows = None
        if torch.utils.data.get_worker_info() is None:
            self._choose(states[0]["epoch"], loaded, named=self._passes.upcoming().named == states[0]["epoch"])
        else:
            self._worker_state = loaded


def _as_list(state: Any) -> list[Any]:
    states = state if isinstance(state, list | tuple) and state else [state]
    return [dict(each) if isinstance(each, Mapping) else each for each in states]


def _read_ahead() -> dict[str, Any]:
    raise PlanError(
        "Accelerate is dealing these rows and has read ahead, so no state would match the step. Give "
        "accelerator.prepare a DataLoader over to_torch() itself, with distributed=True, or use skip_first_batches"
    )


class Controls:
    """What a trainer's adapter may do to a dataset, beyond what a user may."""

    def __init__(self, dataset: TorchDataset) -> None:
        self.dataset, self.sharing = dataset, dataset._sharing
        self.upcoming, self.choose = dataset._upcoming, dataset._choose

    def copy(self, sharing: Sharing) -> TorchDataset:
        """One that is shared in another way, and has the same count of epochs."""
        other: TorchDataset = object.__new__(TorchDataset)
        other.__dict__ = vars(self.dataset) | {"_sharing": sharing, "_rows": None, "_trainer_state": None}
        return other

    def length_of_all(self) -> int:
        return Share(self.sharing, Consumer(deals=True), find_peers()).length()

    def batches_in_each_worker(self) -> bool:
        plan = Share(self.sharing, Consumer(), find_peers()).plan
        return not self.sharing.replicated and splits_batches(lowered(plan, 0))

    def answer_with(self, state: Snapshot) -> None:
        self.dataset._trainer_state = state

    def before_pass(self) -> Snapshot:
        return self.dataset._unstarted(self.upcoming().state)

    def in_pass(self) -> Snapshot:
        assert self.dataset._rows is not None
        return self.dataset._rows.snapshot()


def _adapt_accelerate(module: Any) -> None:
    from feedline._interop.accelerate import adapt

    adapt(module)


def _adapt_lightning(module: Any) -> None:
    from feedline._interop.lightning import adapt

    adapt(module)


when_imported("accelerate", _adapt_accelerate)
when_imported("lightning.pytorch", _adapt_lightning)
when_imported("pytorch_lightning", _adapt_lightning)
