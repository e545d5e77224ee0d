"""Counting epochs across all the datasets that are built on the same random stages."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import key_text
from feedline._plan.seeds import EpochCounter
from feedline._plan.splitting import is_cut

_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_new_lock)


class Epochs:
    """The epochs of one dataset. Its next is the first that neither it nor any of its random stages has had."""

    def __init__(self, plan: n.Node) -> None:
        self._plan = plan

    @classmethod
    def counted_at(cls, counters: Iterable[EpochCounter]) -> Epochs:
        """For the drop-in layers, whose stages hold the counters, as their plans may be made anew for each pass."""
        epochs = cls(n.Node())
        epochs._counters += [(counter, ()) for counter in counters]
        return epochs

    @cached_property
    def _counters(self) -> list[tuple[EpochCounter, Hashable]]:
        return [(EpochCounter(), ()), *_counters(self._plan, ())]

    @property
    def upcoming(self) -> int:
        with _lock:
            return max(counter.get(part) for counter, part in self._counters)

    @property
    def for_writing(self) -> int:
        """What `take` and `skip` write must be cut from one order, whatever else has been taken or skipped."""
        return self._counters[0][0].get(()) if is_cut(self._plan) else self.upcoming

    def take(self, *, for_good: bool = True) -> int:
        """One rank's peek at a first batch must not put its other datasets an epoch ahead of the other ranks'.

        So unless `for_good`, a pass over a shard counts for other datasets only once it is confirmed.
        """
        with _lock:
            epoch = self.upcoming
            self._counters[0][0].set((), epoch + 1)
            if for_good or all(world == 1 for _, world in properties.ranks(self._plan)):
                self.go_on_after(epoch)
            return epoch

    def confirm(self, epoch: int) -> None:
        with _lock:
            for counter, part in self._counters:
                if counter.get(part) <= epoch:
                    counter.set(part, epoch + 1)

    def go_on_after(self, epoch: int) -> None:
        with _lock:
            for counter, part in self._counters:
                counter.set(part, epoch + 1)

    def follow(self, upcoming: Callable[[], int]) -> None:
        """Count the passes that other processes make, too."""
        with _lock:
            for counter, part in self._counters:
                counter.follow(part, upcoming)


def _counters(node: n.Node, part: tuple[str, ...]) -> Iterator[tuple[EpochCounter, Hashable]]:
    """Datasets that choose other parts of the same rows count apart, so that together they make up one epoch."""
    if isinstance(node, n.Epoch | n.Cache):
        return
    if isinstance(node, n.Reorders):
        # The parts of a split share the shuffle that follows it.
        yield node.seed.epochs, (*part, *(key_text(each) for each in node.children if isinstance(each, n.Split)))
    if isinstance(node, n.RandomStep) and node.draws is not None:
        yield node.draws.epochs, part
    if isinstance(node, n.Split | n.Select | n.Drop | n.Skip | n.Stride) or (
        isinstance(node, n.Share) and node.world > 1
    ):
        part = (*part, key_text(node, ("even",)))
    elif isinstance(node, n.Take):
        part = (*part, node.key)
    for child in node.children:
        yield from _counters(child, part)
