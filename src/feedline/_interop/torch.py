"""A dataset as a PyTorch IterableDataset that shares its rows out among ranks and DataLoader workers."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import multiprocessing.context
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, Literal

import numpy as np
import torch
import torch.distributed
import torch.utils.data

from feedline._columns.block import Row
from feedline._columns.keyed import derive
from feedline._interop.passes import Passes
from feedline._plan import facts
from feedline._plan import nodes as n
from feedline._runtime import asking
from feedline._runtime.iterator import DatasetIterator
from feedline._runtime.threads import Ahead, Run
from feedline.errors import FeedlineWarning, PlanError

Even = Literal["pad", "drop", "exact"]
_BATCHES_AHEAD = 2


class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """What `Dataset.to_torch` returns. Each pass is the next epoch, and gives a row to one rank and one worker."""

    def __init__(self, plan: n.Node, epoch: int, device: Any, pin_memory: bool, even: Even, distributed: bool) -> None:
        self._whole, self._even, self._passes = plan, even, Passes(epoch)
        self._device, self._pin = None if device is None else torch.device(device), pin_memory
        self._distributed = distributed and not any(isinstance(node, n.Shard) for node in plan.walk())
        self._parents_place = (0, 1)
        self._where: Callable[[], dict[str, Any]] | None = None
        self._worker_state: dict[str, Any] | None = None
        # Agree on seeds now, so that the other parts of a split match what workers will read.
        self._rank_plan()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_where": None}
        if multiprocessing.context.get_spawning_popen() is not None:
            self._rank_plan()
            state.update(_parents_place=self._place, _whole=_WithLambdas(self._whole))
        return state

    @property
    def _place(self) -> tuple[int, int]:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        # A spawned worker has no process group to ask.
        return (0, 1) if torch.utils.data.get_worker_info() is None else self._parents_place

    def _rank_plan(self) -> n.Node:
        if not self._distributed:
            return self._whole
        if self._place[1] > 1:
            _agree_on_seeds(self._whole)
        # Even a world of one has its shard, so that its states and those of larger worlds resume each other.
        return _with_shard(self._whole, *self._place, self._even)

    def _own_plan(self) -> n.Node:
        worker = torch.utils.data.get_worker_info()
        plan = self._rank_plan()
        return plan if worker is None else n.Shard(_in_one_process(plan), worker.id, worker.num_workers, "exact")

    def __len__(self) -> int:
        """This rank's rows or batches in an epoch."""
        return asking.length(self._rank_plan())

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. There is no need to call this, and it keeps a state loaded for that epoch."""
        if self._passes.upcoming()[0] != epoch:
            self._passes.set(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = torch.utils.data.get_worker_info()
        if worker is not None and (self._device or self._pin):
            raise PlanError("device= and pin_memory= cannot be used in a DataLoader's workers; pass num_workers=0")
        if worker is not None and worker.num_workers > 1 and not facts.repeatable(self._whole):
            raise PlanError("workers cannot share the iterator given to from_source; pass a function that makes it")
        team = () if worker is None else (worker.seed - worker.id, worker.id, worker.num_workers)
        epoch, state = self._passes.join(*team)
        own_state, self._worker_state = self._worker_state, None
        # A state of the whole rank says nothing of one worker's share, so for that pass each worker reads it all.
        dealt_here = worker is not None and state is not None and own_state is None
        plan = _in_one_process(self._rank_plan()) if dealt_here else self._own_plan()
        rows = DatasetIterator(plan, epoch, lambda epoch: None)
        if state := own_state or state:
            rows.load_state_dict(state)
        if own_state:
            self._passes.set(own_state["epoch"] + 1)
        self._warn_if_uneven()
        self._where = rows.state_dict
        if self._device or self._pin:
            self._where = rows.state_dict().copy
            return self._moved_ahead(rows)
        return _closing(rows, itertools.islice(rows, worker.id, None, worker.num_workers) if dealt_here else rows)

    def _warn_if_uneven(self) -> None:
        rank, world = self._place
        if self._even == "exact" and self._distributed and world > 1 and rank == 0 and facts.seekable(self._whole):
            with contextlib.suppress(TypeError):
                if len(self) != asking.length(_with_shard(self._whole, world - 1, world, "exact")):
                    message = "some ranks have one step fewer, which stalls DistributedDataParallel outside its join()"
                    warnings.warn(f'{message}; for equal steps use to_torch(even="pad")', FeedlineWarning, stacklevel=3)

    def _moved_ahead(self, rows: DatasetIterator) -> Iterator[dict[str, Any]]:
        device = self._device
        stream = torch.cuda.Stream(device) if device is not None and device.type == "cuda" else None
        pin = (self._pin or stream is not None) and torch.cuda.is_available()

        def move(tensor: Any) -> Any:
            tensor = tensor.pin_memory() if pin else tensor
            return tensor if device is None else tensor.to(device, non_blocking=stream is not None)

        def moved() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
            for row in rows:
                with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
                    tensors = _as_tensors(row, move)
                if stream is not None:
                    stream.synchronize()
                yield tensors, rows.state_dict()

        with contextlib.closing(Run()) as run, rows:
            for tensors, state in Ahead(run, moved(), lambda item: 1 / _BATCHES_AHEAD):
                self._where = state.copy
                for value in tensors.values() if stream is not None else ():
                    for tensor in filter(torch.is_tensor, value if isinstance(value, list) else [value]):
                        # Its memory must not be reused for the next copy while the model still reads it.
                        tensor.record_stream(torch.cuda.current_stream(device))
                yield tensors
            self._where = rows.state_dict

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands, as plain JSON. One rank's state resumes every rank of any world size."""
        if torch.utils.data.get_worker_info() is None:
            if self._passes.by_workers:
                raise PlanError(
                    "a DataLoader's workers run ahead, so only they know where the pass stands. Pass num_workers=0 "
                    "(feedline already uses every core), or use torchdata's StatefulDataLoader"
                )
            if (loaded := self._passes.upcoming()[1]) is not None:
                return dict(loaded)
        if self._where is None:
            return DatasetIterator(self._own_plan(), self._passes.upcoming()[0], lambda epoch: None).state_dict()
        return self._where()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a state, and those after it the later epochs."""
        DatasetIterator(self._own_plan(), 0, lambda epoch: None).load_state_dict(state)
        if torch.utils.data.get_worker_info() is None:
            self._passes.set(state["epoch"], dict(state))
        else:
            self._worker_state = dict(state)


class _WithLambdas:
    """Unpickles as the plan, even if it has functions that pickle cannot find by name."""

    def __init__(self, plan: n.Node) -> None:
        self._plan = plan

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return pickle.loads, (bytes(ForkingPickler.dumps(self._plan)),)
        except (pickle.PicklingError, AttributeError):
            import cloudpickle

            return pickle.loads, (cloudpickle.dumps(self._plan),)


def _agree_on_seeds(plan: n.Node) -> None:
    for number, seed in enumerate(facts.seeds(plan)):
        if seed.drawn and not seed.agreed:
            seed.agree(derive("ranks", number) >> 16)
            plan.forget(seed)


def _in_one_process(node: n.Node) -> n.Node:
    """A DataLoader's worker is not allowed processes of its own."""
    node = node.with_children([_in_one_process(child) for child in node.children])
    return (
        dataclasses.replace(node, workers=None, processes=False) if isinstance(node, n.Map) and node.processes else node
    )


def _with_shard(node: n.Node, rank: int, world: int, even: Even) -> n.Node:
    """Deal out rows rather than batches, and before any work on them, as far as all ranks then stay in step."""
    if isinstance(node, n.OneToOne | n.Batch | n.Epoch):
        return node.with_children([_with_shard(node.input, rank, world, even)])
    return n.Shard(node, rank, world, even)


def _closing(owner: DatasetIterator, rows: Iterator[Row]) -> Iterator[dict[str, Any]]:
    """The dataset keeps the iterator for its state, so leaving a loop would not by itself end its threads."""
    with owner:
        for row in rows:
            yield _as_tensors(row, lambda tensor: tensor)


def _as_tensors(row: Row, then: Callable[[Any], Any]) -> dict[str, Any]:
    """Tensors share their arrays' memory. Text, which no tensor can hold, becomes lists."""

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if value.dtype.kind not in "biufc":
            return value.tolist()
        array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        return then(torch.from_numpy(array if array.flags.writeable else array.copy()))

    return {name: convert(value) for name, value in row.items()}
