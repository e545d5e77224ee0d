"""A user's loader as a trainer's adapter runs it: in the main process, counting steps and knowing where each stood."""

from __future__ import annotations

import dataclasses
import itertools
import pickle
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from torch.utils.data import DataLoader

from feedline._interop.torch.dataset import TorchDataset
from feedline._interop.torch.epoch_counter import TRAINER_KEY, LoadedState
from feedline._interop.torch.iterator import LazyStateDict
from feedline._interop.torch.loader_info import LOADERS, LoaderInfo
from feedline._interop.torch.sharding import RankPlan
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import splits_batches
from feedline._plan.passes import lowered
from feedline._runtime import introspection
from feedline._runtime.batches import batch_length, slice_batch
from feedline._runtime.distributed.peers import Peers, find_peers
from feedline._runtime.distributed.schedule import cut_up
from feedline.errors import PlanError

_STATES_KEPT = 4
# A subclass that overrides none of these, and only sets arguments such as collate_fn, reads as its base does.
_READING = {"__iter__", "__len__", "state_dict", *(name for name in vars(DataLoader) if re.match("_[a-z]", name))}
_LOADER_OPTIONS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context"),
    *("generator", "prefetch_factor", "persistent_workers"),
)


def dataset_of(loader: Any) -> TorchDataset | None:
    """What `to_torch()` gave, if this is that or a DataLoader over it that can be made anew."""
    overridden = {
        name for kind in type(loader).__mro__ if not kind.__module__.startswith(LOADERS) for name in vars(kind)
    }
    plain = issubclass(type(loader), DataLoader) and not overridden & _READING
    dataset = getattr(loader, "dataset", None) if plain else loader
    return dataset if isinstance(dataset, TorchDataset) else None


class _StepState(NamedTuple):
    """The position after a step: a state, and how many steps beyond it."""

    state: LazyStateDict
    beyond: int
    steps: int


class ResumableLoader:
    """The engine makes the batches, of `size` rows, and only the collating is left to a DataLoader.

    Workers run ahead, so with them a state is that of the epoch's start, and resuming reads the steps again.
    """

    def __init__(self, given: Any, size: int | None, collate: Any = None, *, replicated: bool = False) -> None:
        original = dataset_of(given)
        assert original is not None
        spec = dataclasses.replace(original._spec, under_trainer=True, replicated=replicated)
        self.original = original
        self._dataset = original._with_spec(spec.with_list_batches(size, given.drop_last) if size else spec)
        self.plan = self._dataset._spec.whole
        self.options = {} if given is original else {name: getattr(given, name) for name in _LOADER_OPTIONS}
        if collate or size:
            self.options["collate_fn"] = collate or partial(_with_size, given.collate_fn)
        self.ranks = spec.group or find_peers() or Peers(0, 1)
        self._workers = self.options.get("num_workers", 0)
        sizes = [node.size for node in self.plan.walk() if isinstance(node, n.Batch)]
        self.layout = {"ranks": self.ranks.world, "workers": self._workers, "batch sizes": sizes}
        self._batches_rows = bool(size)
        self._states: deque[_StepState] = deque(maxlen=_STATES_KEPT)
        self._whole_epoch = True
        """Whether the steps so far are the first of an epoch that had this layout from its start."""
        self.sizes: deque[int] = deque(maxlen=2)
        """How many rows the latest batches had, if it is the loader that batches."""
        self.running = self.exhausted = False

    def __getstate__(self) -> dict[str, Any]:
        """As with a DataLoader, a copy has no pass under way."""
        return vars(self) | {"_states": deque(maxlen=_STATES_KEPT), "running": False, "exhausted": False}

    @cached_property
    def loader(self) -> Any:
        return DataLoader(self._dataset, batch_size=None, **self.options) if self.options else self._dataset

    def end_workers(self) -> None:
        """Persistent ones end with their DataLoader, and take seconds to stop if left to the cycle collector."""
        vars(self).pop("loader", None)

    def __len__(self) -> int:
        return len(self.loader)

    @property
    def sized(self) -> bool:
        try:
            return len(self) >= 0
        except TypeError:
            return False

    @property
    def depends_on_workers(self) -> bool:
        """Whether another number of workers would put the rows in other steps."""
        spec = self._dataset._spec
        return not spec.replicated and splits_batches(lowered(RankPlan(spec, LoaderInfo(), find_peers()).plan, 0))

    def _batches(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        """Each with the state after it, where there is one."""
        for batch, state in self._read():
            if self._batches_rows:
                size, batch = batch
                self.sizes.append(size)
            yield batch, state

    def _read(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        for batch in self.loader:
            rows = self._dataset._rows
            yield batch, None if self._workers or rows is None else rows._snapshot()

    def _before_pass(self, steps: int = 0) -> _StepState:
        return _StepState(self._dataset._unstarted(self._dataset._next_pass().loaded), 0, steps)

    def run(self, epoch: int, loaded: LoadedState | None = None) -> Iterator[Any]:
        """That epoch, or the rest of it after what `load_state_dict` was given."""
        info = loaded.trainer_info if loaded else {}
        self._states.clear()
        self.exhausted = False
        self._whole_epoch = loaded is None or (info.get("layout") == self.layout and info["whole"])
        steps, again = info.get("steps", 0), info.get("beyond", 0)
        if again:
            self.check_layout(info)
        if loaded and self._whole_epoch and self.ranks.world > 1 and not self._dataset._spec.automatic:
            # Trainers save one rank's state, which may say nothing of rows that the user has dealt.
            loaded, again = None, steps
        if loaded:
            states = [{key: value for key, value in each.items() if key != TRAINER_KEY} for each in loaded.states]
            loaded = LoadedState(states, loaded.allow_new_weights)
        self._dataset._set_next_pass(epoch, loaded, named=bool(info) and not again)
        self._states.append(step := self._before_pass(steps - again))
        self.running = True
        try:
            for number, (batch, state) in enumerate(self._batches()):
                step = _StepState(state or step.state, 0 if state else step.beyond + 1, step.steps + 1)
                self._states.append(step)
                if number >= again:
                    yield batch
        finally:
            self.running = False
        self.exhausted = True

    def check_layout(self, info: dict[str, Any]) -> None:
        """For a state that can be resumed only by counting steps."""
        for name, ours in self.layout.items():
            if info["layout"][name] != ours:
                raise PlanError(
                    f"this checkpoint counts steps within an epoch, but its {name} ({info['layout'][name]}) differ "
                    f"from this run's ({ours}), so rows would be lost or repeated",
                    "Finish the epoch as it began; checkpoints made with num_workers=0 allow the change",
                )

    def count(self, epoch: int, loaded: LoadedState | None = None, most: int | None = None) -> int:
        """The steps that `run` would give, found by reading them."""
        return sum(1 for _ in itertools.islice(self.run(epoch, loaded), most))

    def state(self, unused: int = 0, *, done: bool = False) -> dict[str, Any]:
        """As of the step before those that the trainer has read but not used. `done` if that ended the epoch."""
        next_pass = self._dataset._next_pass()
        if next_pass.loaded is not None:
            return dict(next_pass.loaded.states[0])
        if not self._states or (next_pass.chosen and not self.running):
            step, done = self._before_pass(), False
        else:
            step = self._states[max(len(self._states) - 1 - unused, 0)]
        info = {"steps": step.steps, "beyond": step.beyond, "done": done, "layout": self.layout}
        info |= {"whole": self._whole_epoch or not step.steps, "needed": self._batches_rows or bool(step.beyond)}
        return {**step.state(), TRAINER_KEY: info}


def _with_size(collate: Callable[[Any], Any], rows: list[Any]) -> tuple[int, Any]:
    return len(rows), collate(rows)


class OrderedLoader(ResumableLoader):
    """Steps in which the ranks hold consecutive rows, so that gathering them gives the dataset's order.

    Every rank reads all the batches and keeps each `world`-th. The last few are cut up so that each gets one.
    """

    def __init__(self, given: Any, size: int | None) -> None:
        # A worker sends its batch as bytes, or the tensors of all its rows would each hold a file descriptor.
        super().__init__(given, size, pickle.dumps if given.num_workers else no_collation, replicated=True)
        self._unpack: Any = pickle.loads if given.num_workers else no_collation
        self._collate, self._even = given.collate_fn, self.original._spec.even
        last = properties.beneath(self.plan, n.KeepsRows)
        if isinstance(last, n.Batch | n.Bucket) and last.drop_remainder and self._even != "exact":
            self._even = "drop"
        self.remainder = 0
        """With even="pad", how many rows of the last step are not repeats."""

    def __len__(self) -> int:
        spare = {"drop": 0, "exact": self.ranks.world - 1 - self.ranks.rank}.get(self._even, self.ranks.world - 1)
        return (len(self.loader) + spare) // self.ranks.world

    def _batches(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        self._refuse_single_rows()
        for batch, state in self._own_batches():
            self.sizes.append(batch_length(batch))
            yield self._collate(batch), state

    def _own_batches(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        rank, world, held = self.ranks.rank, self.ranks.world, []
        self.remainder = 0
        for each in self._read():
            held.append(each)
            # One whole step is held back, in case the last has too few rows to go round.
            if len(held) == 2 * world:
                yield self._unpack(held[rank][0]), held[world - 1][1]
                del held[:world]
        for batch in self._evened([self._unpack(batch) for batch, _ in held])[rank::world]:
            yield batch, None

    def _evened(self, batches: list[Any]) -> list[Any]:
        world, spare = self.ranks.world, len(batches) % self.ranks.world
        if self._even == "pad" and batches:
            return self._padded(batches)
        if not spare or self._even == "exact":
            return batches
        if self._even == "drop":
            return batches[:-spare]
        sizes, slices = list(map(batch_length, batches)), len(batches) + world - spare
        if sum(sizes) < slices or not properties.batched(self.plan):
            raise properties.uneven("the last batches, which are too small to cut,", world)
        return [slice_batch(batch, *each) for batch, bounds in zip(batches, cut_up(sizes, slices)) for each in bounds]

    def _padded(self, batches: list[Any]) -> list[Any]:
        """The repeats come last, where `gather_for_metrics` takes them off."""
        spare = len(batches) % self.ranks.world
        self.remainder = sum(map(batch_length, batches[-(spare or self.ranks.world) :]))
        return [*batches, *itertools.islice(itertools.cycle(batches), -spare % self.ranks.world)]

    def _refuse_single_rows(self) -> None:
        """At the start, where the length tells that the end could not be evened out."""
        plan = self.plan
        batch = properties.beneath(plan, n.KeepsRows)
        if self._even == "steps" and self.sized and (isinstance(batch, n.Batch) or not properties.batched(plan)):
            rows, size = (batch.input, batch.size) if isinstance(batch, n.Batch) else (plan, 1)
            if (count := introspection.length(rows)) < len(self) * self.ranks.world:
                raise properties.uneven(f"{count} rows, in batches of at most {size},", self.ranks.world)


def no_collation(batch: Any) -> Any:
    return batch
