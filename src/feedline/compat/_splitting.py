"""`take` and `skip` as a split of a reshuffled dataset.

Alone, either gives other rows in each epoch. Where a take ends at the row at which a skip starts, both are parts: they
are cut from the order of one epoch, and then shuffled on their own. The second may be made at any time, so what a cut
is gets decided anew for each pass.
"""

from __future__ import annotations

import bisect
import contextlib
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from feedline import Dataset
from feedline._internal import Seed, derive_seed, migration, properties
from feedline._internal import nodes as n
from feedline.compat._bridge import skip_rows, take_rows

Build: TypeAlias = Callable[[], Dataset]
Span: TypeAlias = tuple[int, int | None]
"""The first row, and the one after the last. A skip has no end."""

# After a filter or an interleave, rows may be far larger than those that the user sized the shuffle's buffer for.
_BUFFER = 1024
_overrides: ContextVar[Mapping[Cut, bool] | None] = ContextVar("cuts", default=None)


# Which cuts are parts


class _Order:
    """An order that changes with the epoch, and the spans that have been cut from it."""

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.spans: dict[Span, int | None] = {}
        """Each with the epoch in which it was read alone, if it was."""
        self.epoch: int | None = None
        self.derived: dict[Hashable, _Order] = {}
        self.twins = weakref.WeakSet([self])
        """Orders with one seed that have met in a zip. Their rows stay paired only if they are cut alike."""
        self._skips: list[int] = []
        self._stops: list[int] = []
        self._firsts: dict[int | None, int] = {}
        """The start of the longest take that has each stop."""

    def note(self, span: Span, epoch: int | None = None) -> None:
        start, stop = span
        for twin in self.twins:
            if span not in twin.spans and (stop is None or start < stop):
                bisect.insort(*((twin._skips, start) if stop is None else (twin._stops, stop)))
                twin._firsts[stop] = min(start, twin._firsts.get(stop, start))
            if epoch is not None or span not in twin.spans:
                twin.spans[span] = epoch

    def pair_with(self, other: _Order) -> None:
        if other.seed == self.seed and other not in self.twins:
            self.twins.add(other)
            for span, epoch in list(self.spans.items()):
                self.note(span, epoch)

    def is_part(self, span: Span) -> bool:
        """Whether a take is the last to end before a skip starts. Sizes rounded one by one may leave a small gap."""
        start, stop = span
        if (place := bisect.bisect_left(self._skips, start if stop is None else stop)) == len(self._skips):
            return False
        edge = self._skips[place]
        if not (place := bisect.bisect_right(self._stops, edge)):
            return False
        last = self._stops[place - 1]
        return stop in (None, last) and 4 * (edge - last) < last - (self._firsts[last] if stop is None else start)

    def pinned_epoch(self) -> int:
        """A part that was read before its sibling was made keeps the rows that it gave then."""
        if self.epoch is None:
            pinned = [twin.epoch for twin in self.twins if twin.epoch is not None]
            self.epoch = max(
                pinned or [read or 0 for span, read in self.spans.items() if self.is_part(span)], default=0
            )
        return self.epoch


class _Place(NamedTuple):
    """Row i of a dataset starts at row `start + i * step` of an order."""

    order: _Order
    start: int = 0
    step: int = 1


class Cut:
    """A take or a skip, of a dataset that may be reshuffled."""

    def __init__(self, below: Lineage, count: int, takes: bool) -> None:
        self._count, self._takes = count, takes
        self._spans: list[tuple[_Order, Span]] = [
            (order, (start, start + count * step) if takes else (start + count * step, None))
            for order, start, step in below.places
        ]
        self._orders = {order for order, _ in self._spans}
        self._outer = [cut for cut in below.cuts if cut._orders & self._orders]
        for order, span in self._spans:
            order.note(span)

    def _is_part(self) -> bool:
        chosen = (_overrides.get() or {}).get(self)
        return any(order.is_part(span) for order, span in self._spans) if chosen is None else chosen

    def _read_alone(self, epoch: int) -> bool:
        """Note the pass, and say whether to serve it as a part all the same.

        Within a part the order is pinned already, so the first pass must use it, in case a sibling follows.
        """
        nested = any(cut._is_part() for cut in self._outer)
        if nested and any(order.spans[span] not in (None, epoch) for order, span in self._spans):
            return False
        for order, span in self._spans:
            order.note(span, epoch)
        return nested

    def rows(self, build_input: Build) -> Dataset:
        if self._is_part():
            # Counting from the whole order makes skip(a).skip(b) and skip(a + b) the same rows.
            with _overriding(dict.fromkeys(self._outer, False)):
                plan = build_input()._plan
            if not properties.endless(plan):
                start, stop = (0, self._count) if self._takes else (self._count, None)
                return Dataset(_part(plan, start, stop, max(order.pinned_epoch() for order in self._orders)))
        return (take_rows if self._takes else skip_rows)(build_input(), self._count)


@contextlib.contextmanager
def _overriding(parts: Mapping[Cut, bool]) -> Iterator[None]:
    token = _overrides.set(parts)
    try:
        yield
    finally:
        _overrides.reset(token)


@dataclass(frozen=True, eq=False)
class Lineage:
    """Where a dataset's rows stand in the orders beneath it, and the cuts on the way. Each stage makes the next."""

    places: tuple[_Place, ...] = ()
    cuts: Mapping[Cut, bool] = field(default_factory=dict)
    """Each with whether a pass over the dataset reads it at that pass's own epoch."""
    _shuffles: dict[int, _Order] = field(default_factory=dict)

    @staticmethod
    def of(inputs: Sequence[Lineage]) -> Lineage:
        places = dict.fromkeys(place for each in inputs for place in each.places)
        return Lineage(tuple(places), {cut: direct for each in inputs for cut, direct in each.cuts.items()})

    def zipped(self) -> Lineage:
        for order, *_ in self.places:
            for other, *_ in self.places:
                order.pair_with(other)
        return self

    def batched(self, size: int) -> Lineage:
        return Lineage(tuple(place._replace(step=place.step * size) for place in self.places), self.cuts)

    def shuffled(self, seed: int | None = None) -> Lineage:
        """Two shuffles of one dataset with one seed are one order."""
        order = _Order(seed) if seed is None else self._shuffles.setdefault(seed, _Order(seed))
        return Lineage((_Place(order),), self.cuts)

    def rearranged(self, stage: str) -> Lineage:
        """After a stage that moves rows or leaves some out. Each part may have its own copy of that stage."""
        if not self.places:
            return self
        first = self.places[0].order
        return Lineage((_Place(first.derived.setdefault((stage, self.places), _Order(first.seed))),), self.cuts)

    def settled(self) -> Lineage:
        """After a cache, which has one order, or a repeat, whose spans share rows whatever the order."""
        return Lineage((), dict.fromkeys(self.cuts, False))

    def cut(self, count: int, *, takes: bool) -> tuple[Lineage, Cut]:
        cut = Cut(self, count, takes)
        moved = tuple(place._replace(start=place.start + count * place.step) for place in self.places)
        return Lineage(self.places if takes else moved, {**self.cuts, cut: True}), cut

    def parts(self) -> frozenset[Cut]:
        """A native dataset holds for as long as these are the same."""
        return frozenset(cut for cut in self.cuts if cut._is_part())

    def for_pass(self, build: Build, epoch: int) -> Dataset:
        alone = [cut for cut, direct in self.cuts.items() if direct and not cut._is_part()]
        with _overriding({cut: True for cut in alone if cut._read_alone(epoch)}):
            return build().epoch(epoch)


# The plan of a part


def _part(node: n.Node, start: int, stop: int | None, epoch: int) -> n.Node:
    """The span is cut as near to the shuffle as it can be, where rows are small and not yet batched."""
    match node:
        case n.Take():
            return _part(node.input, start, node.count if stop is None else min(stop, node.count), epoch)
        case n.Numbered():
            return node.with_children([_part(node.input, start, stop, epoch)])
        case n.Skip():
            return _part(node.input, start + node.count, None if stop is None else stop + node.count, epoch)
        case n.OneToOne() | n.Batch():
            size = node.size if isinstance(node, n.Batch) else 1
            return node.with_children([_part(node.input, start * size, stop and stop * size, epoch)])
        case n.Zip() if any(map(_is_shuffle, node.inputs)) and all(map(_stays_paired, node.inputs)):
            return node.with_children(
                [
                    _part(each, start, stop, epoch) if _is_shuffle(each) else _slice(_pinned(each, epoch), start, stop)
                    for each in node.inputs
                ]
            )
    rows = _slice(_pinned(node, epoch), start, stop)
    seed = Seed(derive_seed("part", start, *(each.value for each in properties.seeds(node)[-1:])))
    if properties.seekable(rows):
        return n.Shuffle(rows, seed)
    return n.BufferShuffle(rows, seed, node.buffer if isinstance(node, n.BufferShuffle) else _BUFFER)


def _slice(node: n.Node, start: int, stop: int | None) -> n.Node:
    node = n.Skip(node, start) if start else node
    return node if stop is None else n.Take(node, max(stop - start, 0))


def _is_shuffle(node: n.Node) -> bool:
    node = properties.beneath(node, n.OneToOne | n.Batch | n.Take | n.Skip)
    return isinstance(node, n.Shuffle | n.BufferShuffle) and not node.seed.every_epoch


def _stays_paired(node: n.Node) -> bool:
    """Whether an input of a zip can be cut on its own: equal shuffles give equal parts, and a counter needs none."""
    return _is_shuffle(node) or not (properties.seeds(node) or properties.contains(node, n.Pick))


def _pinned(node: n.Node, epoch: int) -> n.Node:
    """The rows in one epoch's order. Random steps go on drawing anew, unless they may decide which rows there are."""
    draws = properties.random_steps(node) or properties.contains(node, n.Flatten)
    return n.FixedOrder(node, epoch) if draws and not properties.chance_picks_rows(node) else n.Epoch(node, epoch)


# Handing over


class Exported(Dataset):
    """What `to_feedline` gives for a dataset with cuts. It follows them if they become parts later."""

    def __init__(self, lineage: Lineage, build: Build) -> None:
        self._lineage, self._build = lineage, build
        super().__init__(self._plan)

    @property
    def _plan(self) -> n.Node:
        plan = self._build()._plan
        if self._lineage.parts():
            with _overriding(dict.fromkeys(self._lineage.cuts, False)):
                migration.note_released_form(plan, self._build()._plan)
        return plan

    @_plan.setter
    def _plan(self, plan: n.Node) -> None:
        pass
