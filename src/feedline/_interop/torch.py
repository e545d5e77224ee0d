"""A dataset as a PyTorch IterableDataset that shares its rows out among ranks and DataLoader workers."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import multiprocessing.context
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
import torch.utils.data

from feedline._columns.keyed import derive
from feedline._interop.consumers import Consumer, called_by, called_by_accelerate_itself, find_consumer
from feedline._interop.passes import Passes
from feedline._interop.tensors import Mover, as_tensors
from feedline._plan import facts
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, splits_batches
from feedline._plan.epochs import Epochs
from feedline._plan.passes import lowered
from feedline._runtime import asking, checkpoints
from feedline._runtime.checkpoints import Saved
from feedline._runtime.iterator import DatasetIterator, Host
from feedline._runtime.peers import Peers, call_origin, find_peers
from feedline._runtime.reseeding import reseed_functions
from feedline.errors import PlanError


class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """What `Dataset.to_torch` returns. Each pass is the next epoch, and gives a row to one rank and one worker."""

    def __init__(
        self, plan: n.Node, epochs: Epochs, device: Any, pin_memory: bool, even: n.Even, distributed: bool, group: Any
    ) -> None:
        self._whole, self._even = plan, even
        self._device, self._pin = None if device is None else torch.device(device), pin_memory
        self._distributed = distributed and not facts.contains(plan, n.Distribute | n.Shard)
        self._group = None if group is None else find_peers(group)
        self._origin = call_origin(self._group)
        self._epochs, self._passes = epochs, Passes(epochs.upcoming)
        self._parent: tuple[Peers | None, Consumer] | None = None
        """What a spawned worker cannot find out for itself."""
        self._latest: _Position | None = None
        self._worker_state: Any = None
        self._trainer_heard = False
        epochs.follow(self._passes.next_epoch)
        self._rank_plan(Consumer())

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_latest": None}
        if multiprocessing.context.get_spawning_popen() is None:
            return state | {"_group": None, "_epochs": Epochs(n.Epoch(self._whole, 0))}
        self._rank_plan(consumer := find_consumer(self))
        self._passes.catch_up(self._epochs.upcoming)
        parent = (find_peers(), consumer) if called_by("torch.utils.data.") or called_by("torchdata.") else None
        return state | {"_parent": parent, "_whole": _WithLambdas(self._whole), "_epochs": None}

    def _consumer(self) -> Consumer:
        return find_consumer(self) if self._parent is None else self._parent[1]

    def _all_ranks(self) -> Peers | None:
        return find_peers() if self._parent is None else self._parent[0]

    def _rank_plan(self, consumer: Consumer) -> n.Node:
        peers = self._group or self._all_ranks() or Peers(0, 1)
        if consumer.replays or (self._distributed and peers.world > 1):
            _agree_on_seeds(self._whole)
        if not self._distributed:
            return self._whole.rewritten(partial(_undealt, peers)) if consumer.deals else self._whole
        # Even a world of one has its shard, so that its states and those of larger worlds resume each other.
        rank, world = (0, 1) if consumer.deals else (peers.rank, peers.world)
        even = "drop" if consumer.drop_last and self._even == "steps" and world > 1 else self._even
        return n.Distribute(self._whole, rank, world, even, True, self._group, self._origin)

    def __len__(self) -> int:
        """This rank's rows or batches in an epoch. Under Accelerate, which deals them out itself, all of them."""
        consumer = self._consumer()
        consumer.deals |= called_by("transformers.trainer")
        workers = 1 if consumer.batch_size or consumer.deals else max(consumer.workers, 1)
        plan = self._rank_plan(consumer)
        if workers == 1 or not splits_batches(lowered(plan, 0)):
            return asking.length(plan)
        return sum(asking.length(plan, Worker(number, workers)) for number in range(workers))

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. There is no need to call this, and it keeps a state loaded for that epoch."""
        loaded = self._passes.upcoming()[1]
        if called_by_accelerate_itself():
            # It counts its own passes from 0, whatever has been loaded.
            self._passes.catch_up(epoch)
        elif loaded is not None and epoch == loaded["epoch"]:
            self._passes.set(epoch, {**loaded, "stays": True})
        else:
            self._choose(epoch)

    def _choose(self, epoch: int, loaded: Any = None) -> None:
        self._passes.set(epoch, loaded)
        if self._epochs is not None:
            self._epochs.go_on_after(epoch - 1)
            self._epochs.follow(self._passes.next_epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info, consumer = torch.utils.data.get_worker_info(), self._consumer()
        if info is None:
            return _Pass(self, consumer)
        if self._device or self._pin:
            raise PlanError("device= and pin_memory= cannot be used in a DataLoader's workers; pass num_workers=0")
        if info.num_workers > 1 and not facts.repeatable(self._whole):
            raise PlanError("workers cannot share the iterator given to from_source; pass a function that makes it")
        # A persistent worker still sees the calls that started it.
        if self._trainer_heard:
            consumer = dataclasses.replace(consumer, epoch=None, skip=0)
        self._trainer_heard = True
        found = _Pass(self, consumer)
        # Now, so that a worker which is never asked for a row has still taken part in its epoch.
        found.begin()
        return found

    def _iterator(self, consumer: Consumer, epoch: int, **host: Any) -> DatasetIterator:
        plan = self._rank_plan(consumer)
        plan = plan if torch.utils.data.get_worker_info() is None else plan.rewritten(_in_one_process)
        return DatasetIterator(plan, epoch, lambda epoch: None, Host(peers=self._all_ranks(), **host))

    def _worker(self, consumer: Consumer, whole_rank: bool = False) -> Worker | None:
        if (info := torch.utils.data.get_worker_info()) is None:
            return None
        # The loader asks its first worker first, which on resuming must stand in for the one whose turn it was.
        number = info.id if whole_rank else (info.id + consumer.skip) % info.num_workers
        return Worker(number, info.num_workers, max(consumer.batch_size, 1), whole_rank)

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands, as plain JSON. One rank's state resumes every rank of any world size."""
        consumer, loaded = self._consumer(), self._worker_state
        if torch.utils.data.get_worker_info() is None:
            if self._passes.by_workers:
                raise PlanError(
                    "a DataLoader's workers run ahead, so only they know where the pass stands. Pass num_workers=0 "
                    "(feedline already uses every core), or use torchdata's StatefulDataLoader"
                )
            loaded = self._passes.upcoming()[1]
        if loaded is None and self._latest is not None and not self._passes.chosen:
            return self._latest.state()
        rows = self._iterator(consumer, self._upcoming(), worker=self._worker(consumer))
        if loaded is not None:
            rows.load_state_dict(loaded["states"], allow_new_weights=loaded["allow_new_weights"])
        return rows.state_dict()

    def _upcoming(self) -> int:
        if self._epochs is not None:
            self._passes.catch_up(self._epochs.upcoming)
        return self._passes.next_epoch()

    def load_state_dict(self, state: Saved | Sequence[Saved], *, allow_new_weights: bool = False) -> None:
        """Make the next pass go on from a state, or from the list of all ranks' states.

        The passes after it are the later epochs. If the state's epoch had no batch left, it is the next epoch.
        """
        consumer = self._consumer()
        start = checkpoints.load(self._rank_plan(consumer), state, self._worker(consumer), allow_new_weights)
        states = list(state) if isinstance(state, list | tuple) else [dict(state)]  # type: ignore[arg-type]
        loaded = {"states": states, "allow_new_weights": allow_new_weights, "epoch": start.epoch, "stays": False}
        if torch.utils.data.get_worker_info() is None:
            self._choose(start.epoch, loaded)
        else:
            self._worker_state = loaded
        self._latest = None


class _Pass(Iterator[dict[str, Any]]):
    """It takes its epoch when the first row is wanted, as loaders also make iterators that they never use."""

    def __init__(self, dataset: TorchDataset, consumer: Consumer) -> None:
        self._dataset, self._consumer = dataset, consumer
        self._rows: DatasetIterator | None = None

    def __del__(self) -> None:
        # The dataset keeps the iterator for its state, so leaving a loop would not by itself end its threads.
        if self._rows is not None:
            self._rows.close()

    def begin(self) -> DatasetIterator:
        dataset, consumer, info = self._dataset, self._consumer, torch.utils.data.get_worker_info()
        dataset._upcoming()
        team = () if info is None else (info.seed - info.id, info.id, info.num_workers)
        epoch, loaded = dataset._passes.join(*team, suggested=consumer.epoch)
        own, dataset._worker_state = dataset._worker_state, None
        if own or loaded:
            consumer = self._consumer = dataclasses.replace(consumer, skip=0)
        rows = self._open(epoch, whole_rank=loaded is not None and own is None)
        loaded = own or loaded
        if loaded is not None:
            rows.load_state_dict(loaded["states"], allow_new_weights=loaded["allow_new_weights"])
            epoch = rows._start.epoch
            if consumer.skips:
                rows = self._open(epoch, whole_rank=False)
            if epoch > loaded["epoch"] and (loaded["stays"] or own):
                rows, epoch = self._open(loaded["epoch"], whole_rank=False), loaded["epoch"]
                rows._ended = True
            dataset._passes.go_on_after(epoch, exactly=own is not None)
        self._may_roll = loaded is not None and not loaded["stays"] and info is None and _ends_together(rows)
        self._skip = len(
            range(rows._host.worker.number if rows._host.worker else 0, consumer.skip, consumer.workers or 1)
        )
        return self._use(rows)

    def _open(self, epoch: int, whole_rank: bool) -> DatasetIterator:
        dataset, consumer, info = self._dataset, self._consumer, torch.utils.data.get_worker_info()
        plan, peers = dataset._rank_plan(consumer), dataset._all_ranks()
        # Accelerate loses rows unless the batches that it joins are of one size.
        whole_rank |= info is not None and consumer.deals and (_varies(plan) or splits_batches(lowered(plan, 0)))
        if info is not None:
            reseed_functions(plan, derive(info.seed, epoch, peers.rank if peers else 0))
        self._mover = Mover(dataset._device, dataset._pin) if dataset._device or dataset._pin else None
        return dataset._iterator(
            consumer,
            epoch,
            worker=dataset._worker(consumer, whole_rank),
            workers_agree=None if info is None else partial(dataset._passes.agree, f"{info.seed - info.id}/{epoch}"),
            loader_batch=consumer.batch_size,
            replicas=peers if consumer.deals and not consumer.dispatched and dataset._distributed else None,
            stage=self._mover,
        )

    def _use(self, rows: DatasetIterator) -> DatasetIterator:
        self._rows, self._fetched, self._joined = rows, 0, 0
        self._dataset._latest = _Position(rows, self._consumer)
        self._position = self._dataset._latest
        self._checked = False
        return rows

    def __next__(self) -> dict[str, Any]:
        rows = self._rows or self.begin()
        if not self._checked:
            self._check(rows)
        try:
            row = next(rows)
        except StopIteration:
            if not self._may_roll or self._fetched:
                raise
            self._may_roll = False
            self._use(self._open(self._dataset._passes.join()[0], whole_rank=False))
            return next(self)
        try:
            tensors = as_tensors(row) if self._mover is None else self._mover.hand_over(row)
            if self._consumer.dispatched > 1 and not self._consumer.batch_size:
                self._check_joined(tensors)
            if self._consumer.ahead:
                self._position.note(self._fetched + 1)
            self._fetched += 1
        except KeyboardInterrupt:
            rows._take_back(True)
            raise
        return tensors

    def _check(self, rows: DatasetIterator) -> None:
        consumer, plan = self._consumer, rows._plan
        if consumer.batch_size and isinstance(plan, n.Distribute) and plan.even == "steps" and rows._start.fresh:
            with contextlib.suppress(TypeError):
                total = asking.length(plan.input)
                if total % plan.world and total // plan.world % consumer.batch_size == 0:
                    cause = f"{total} rows, in a DataLoader's batches of {consumer.batch_size} (ds.batch can cut one in two),"
                    raise facts.uneven(cause, plan.world)
        self._checked = True
        deque(itertools.islice(rows, self._skip * max(consumer.batch_size, 1)), 0)

    def _check_joined(self, tensors: dict[str, Any]) -> None:
        ranks = self._consumer.dispatched
        if self._fetched % ranks == 0 and self._joined % ranks:
            raise PlanError(
                f"Accelerate joins {ranks} batches and cuts them into {ranks} equal parts, so it would lose rows of "
                "batches that differ in size. Put batch() last, after any repeat() or shuffle(), or leave this dataset "
                "out of accelerator.prepare: it deals its rows to the ranks by itself"
            )
        self._joined += next((len(value) for value in tensors.values() if getattr(value, "ndim", 0)), 0)


class _Position:
    """Where a pass stands for the trainer, which may have read further than it has trained."""

    def __init__(self, rows: DatasetIterator, consumer: Consumer) -> None:
        self._rows, self._consumer, self._fetched = rows, consumer, 0
        self._snapshots = deque([rows._snapshot()], 2)

    def note(self, fetched: int) -> None:
        self._fetched = fetched
        if fetched % self._consumer.ahead == 0:
            self._snapshots.append(self._rows._snapshot())

    def state(self) -> dict[str, Any]:
        consumer, loader = self._consumer, self._consumer.accelerated
        in_worker = torch.utils.data.get_worker_info() is not None
        if not consumer.ahead or in_worker or (loader.end_of_dataloader if consumer.deals else self._drained):
            return self._rows.state_dict()
        # Accelerate asks a StatefulDataLoader for the state before it reads on.
        before_reading = consumer.deals and called_by("accelerate.data_loader")
        return self._snapshots[-1 if before_reading or self._fetched % consumer.ahead else 0]()

    @property
    def _drained(self) -> bool:
        return self._rows._ended and not self._fetched % self._consumer.ahead


def _ends_together(rows: DatasetIterator) -> bool:
    """Whether a rank that has no row left can tell that the others have none either."""
    plan, worlds = rows._plan, [world for _, world in facts.ranks(rows._plan)]
    if rows._start.version != checkpoints.VERSION or rows._start.fresh:
        return False
    even = all(each.even != "exact" for each in facts.requests(plan)) and facts.batched(plan)
    return max(worlds, default=1) == 1 or (even and not facts.contains(plan, n.Shard))


def _varies(plan: n.Node) -> bool:
    return facts.batched(plan) and not isinstance(facts.beneath(plan, n.Distribute | n.OneToOne | n.Epoch), n.Batch)


def _undealt(peers: Peers, node: n.Node) -> n.Node:
    ours = isinstance(node, n.Distribute) and (node.rank, node.world) == (peers.rank, peers.world)
    return dataclasses.replace(node, rank=0, world=1) if ours else node  # type: ignore[call-arg]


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
    uses_processes = isinstance(node, n.Map) and node.processes
    return dataclasses.replace(node, workers=None, processes=False) if uses_processes else node  # type: ignore[call-arg]
