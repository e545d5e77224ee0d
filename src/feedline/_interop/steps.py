"""A user's loader as a trainer's adapter runs it: in the main process, counting steps and knowing where each stood."""

from __future__ import annotations

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch.utils.data

from feedline._interop.shares import Sharing
from feedline._interop.torch import Controls, TorchDataset
from feedline._interop.torch_pass import TRAINER, Snapshot
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.distributed.peers import Peers, find_peers
from feedline.errors import PlanError

_MARKS_KEPT = 4
_PLAIN = ("torch.utils.data.", "torchdata.stateful_dataloader.")
_READING = ("__iter__", "__len__", "_get_iterator", "state_dict")
_LOADER_OPTIONS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "multiprocessing_context"),
    *("generator", "prefetch_factor", "persistent_workers"),
)


def dataset_of(loader: Any) -> TorchDataset | None:
    """What `to_torch()` gave, if this is that or a DataLoader over it that can be made anew."""
    # A subclass that only sets arguments, such as collate_fn, reads as its base does.
    methods = (getattr(type(loader), name) for name in _READING if hasattr(type(loader), name))
    plain = issubclass(type(loader), torch.utils.data.DataLoader) and all(
        str(getattr(each, "__module__", "")).startswith(_PLAIN) for each in methods
    )
    dataset = getattr(loader, "dataset", None) if plain else loader
    return dataset if isinstance(dataset, TorchDataset) else None


def rebuilt(loader: Any, sharing: Sharing, size: int | None, collate: Any = None) -> tuple[Any, TorchDataset]:
    """The same loader with the batching done by the engine, and its dataset. Only the collating is left to it."""
    original = dataset_of(loader)
    assert original is not None
    sharing = dataclasses.replace(sharing, adapted=True)
    dataset = Controls(original).copy(sharing.in_lists(size, loader.drop_last) if size else sharing)
    if loader is original:
        return dataset, dataset
    options = {name: getattr(loader, name) for name in _LOADER_OPTIONS}
    options["collate_fn"] = collate or loader.collate_fn
    return torch.utils.data.DataLoader(dataset, batch_size=None, **options), dataset


@dataclass(frozen=True)
class _Mark:
    """The place after a step: a state, and how many steps beyond it."""

    snapshot: Snapshot
    beyond: int
    steps: int


class Steps:
    """Workers run ahead, so with them a state is that of the epoch's start, and resuming reads the steps again."""

    def __init__(self, loader: Any, sharing: Sharing, size: int | None, collate: Any = None) -> None:
        original = dataset_of(loader)
        assert original is not None
        collate = collate or (partial(_with_size, loader.collate_fn) if size else None)
        self.loader, dataset = rebuilt(loader, sharing, size, collate)
        self.original, self._own = Controls(original), Controls(dataset)
        self.ranks = sharing.group or find_peers() or Peers(0, 1)
        self._workers = getattr(loader, "num_workers", 0)
        sizes = [node.size for node in self._own.sharing.whole.walk() if isinstance(node, n.Batch)]
        self.layout = {"ranks": self.ranks.world, "workers": self._workers, "batch sizes": sizes}
        self._boxed = bool(size)
        self._marks: deque[_Mark] = deque(maxlen=_MARKS_KEPT)
        self._whole_epoch = True
        """Whether the steps so far are the first of an epoch that had this layout from its start."""
        self.sizes: deque[int] = deque(maxlen=2)
        """How many rows the latest batches had, if it is the loader that batches."""
        self.given = 0
        self.running = self.exhausted = False

    def __getstate__(self) -> dict[str, Any]:
        """As with a DataLoader, a copy has no pass under way."""
        return vars(self) | {"_marks": deque(maxlen=_MARKS_KEPT), "running": False, "exhausted": False}

    def __len__(self) -> int:
        return len(self.loader)

    @property
    def sized(self) -> bool:
        try:
            return len(self) >= 0
        except TypeError:
            return False

    @property
    def endless(self) -> bool:
        return properties.endless(self._own.sharing.whole)

    @property
    def depends_on_workers(self) -> bool:
        """Whether another number of workers would put the rows in other steps."""
        return self._own.batches_in_each_worker()

    def _batches(self) -> Iterator[tuple[Any, Snapshot | None]]:
        """Each with the state after it, where there is one."""
        for batch, snapshot in self._read():
            if self._boxed:
                size, batch = batch
                self.sizes.append(size)
            yield batch, snapshot

    def _read(self) -> Iterator[tuple[Any, Snapshot | None]]:
        for batch in self.loader:
            yield batch, None if self._workers else self._own.in_pass()

    def run(self, epoch: int, loaded: Any = None) -> Iterator[Any]:
        """That epoch, or the rest of it after what `load_state_dict` was given."""
        note = note_of(loaded)
        self._marks.clear()
        self.given, self.exhausted, same = 0, False, note.get("layout") == self.layout
        self._whole_epoch = loaded is None or (same and note["whole"])
        steps, again = note.get("steps", 0), note.get("beyond", 0)
        if again and not same:
            raise other_layout(note, self.layout)
        if loaded is not None and self._whole_epoch and self.ranks.world > 1 and not self._own.sharing.automatic:
            # Trainers save one rank's state, which may say nothing of rows that the user has dealt.
            loaded, again = None, steps
        if loaded is not None:
            states = [{key: value for key, value in each.items() if key != TRAINER} for each in loaded["states"]]
            loaded = {**loaded, "states": states}
        self._own.choose(epoch, loaded, named=bool(note) and not again)
        self._marks.append(mark := _Mark(self._own.before_pass(), 0, steps - again))
        self.running = True
        try:
            for number, (batch, snapshot) in enumerate(self._batches()):
                beyond = 0 if snapshot else mark.beyond + 1
                self._marks.append(mark := _Mark(snapshot or mark.snapshot, beyond, mark.steps + 1))
                if number >= again:
                    self.given += 1
                    yield batch
        finally:
            self.running = False
        self.exhausted = True

    def end_workers(self) -> None:
        """Persistent ones that are left to the cycle collector take seconds to stop."""
        if self._workers:
            self.loader._iterator = None

    def count(self, epoch: int, loaded: Any = None, most: int | None = None) -> int:
        """The steps that `run` would give, found by reading them."""
        return sum(1 for _ in itertools.islice(self.run(epoch, loaded), most))

    def state(self, unused: int = 0, *, done: bool = False) -> dict[str, Any]:
        """As of the step before those that the trainer has read but not used. `done` if that ended the epoch."""
        upcoming = self._own.upcoming()
        if upcoming.state is not None:
            return dict(upcoming.state["states"][0])
        if not self._marks or (upcoming.chosen and not self.running):
            mark, done = _Mark(self._own.before_pass(), 0, 0), False
        else:
            mark = self._marks[max(len(self._marks) - 1 - unused, 0)]
        note = {"steps": mark.steps, "beyond": mark.beyond, "done": done, "layout": self.layout}
        note |= {"whole": self._whole_epoch or not mark.steps, "needed": self._boxed or bool(mark.beyond)}
        return {**mark.snapshot(), TRAINER: note}


def _with_size(collate: Callable[[Any], Any], rows: list[Any]) -> tuple[int, Any]:
    return len(rows), collate(rows)


def note_of(loaded: Any) -> dict[str, Any]:
    """What `Steps.state` added. It is empty for a state that was saved without a trainer."""
    return {} if loaded is None else dict(loaded["states"][0].get(TRAINER, {}))


def other_layout(note: dict[str, Any], layout: dict[str, Any]) -> PlanError:
    name = next(name for name in layout if note["layout"][name] != layout[name])
    return PlanError(
        f"this checkpoint counts steps within an epoch, but its {name} ({note['layout'][name]}) differ from this "
        f"run's ({layout[name]}), so rows would be lost or repeated. Finish the epoch as it began; checkpoints made "
        "with num_workers=0 allow the change"
    )
