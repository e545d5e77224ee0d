"""Who delivers which batch in each step. Every rank works this out alike, from what all have told each other."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from feedline._columns.block import State
from feedline._plan import nodes as n
from feedline._plan import properties


class HeldBatch(NamedTuple):
    """A batch that a rank has made, and that rank's state after it."""

    number: int
    rank: int
    rows: int
    state: State


class BatchSlice(NamedTuple):
    batch: HeldBatch
    start: int
    stop: int


Step: TypeAlias = list[BatchSlice | None]


def cut_up(sizes: Sequence[int], slices: int) -> list[list[tuple[int, int]]]:
    """The bounds of that many slices in all, for each batch. None is empty, and the largest are cut first."""
    parts = [1] * len(sizes)
    largest = [(-float(size), -number) for number, size in enumerate(sizes)]
    heapq.heapify(largest)
    for _ in range(slices - len(sizes)):
        number = -heapq.heappop(largest)[1]
        parts[number] += 1
        heapq.heappush(largest, (-sizes[number] / parts[number], -number))
    return [
        [(size * part // count, size * (part + 1) // count) for part in range(count)]
        for size, count in zip(sizes, parts)
    ]


class Schedule:
    """Each rank's batches are delivered in their order, and both parts of a cut one in the same step.

    So after any step, a position for each rank says exactly which rows are left.
    """

    def __init__(self, world: int, even: n.Even, batched: bool, loader_batch: int) -> None:
        self.queues: list[deque[HeldBatch]] = [deque() for _ in range(world)]
        self.ended = [False] * world
        self.early = [0] * world
        """How many batches each rank delivered before the others came. Those keep their steps."""
        self.steps = 0
        self._world, self._even, self._batched, self._loader_batch = world, even, batched, loader_batch

    @property
    def taking_part(self) -> list[int]:
        """Ranks that accept uneven steps leave once they have delivered their own batches."""
        ranks = range(self._world)
        return [rank for rank in ranks if self._even != "exact" or self.queues[rank] or not self.ended[rank]]

    @property
    def wanted(self) -> int:
        """What each rank that has not ended must hold, for a round to yield a step."""
        return -(-self._reserve // max(self.ended.count(False), 1)) + 1

    @property
    def _reserve(self) -> int:
        """The last step may need rows from the two before it."""
        return 0 if self._even == "exact" else 3 * self._world

    def round(self) -> list[Step]:
        """The steps that can be settled now."""
        groups, last = [], all(self.ended)
        while (held := sum(map(len, self.queues))) and (last or held >= self._reserve):
            if not all(queue or ended for queue, ended in zip(self.queues, self.ended)):
                break
            groups.append(self._next_group())
            if len(groups[-1]) < self._world and any(self.queues) and self._even != "exact":
                raise properties.uneven(
                    "the batches that are left, after some ranks started without the others,", self._world
                )
        if groups and len(groups[-1]) < self._world and self._even != "exact":
            return self._evened(groups)
        return [self._assigned(_whole(group)) for group in groups]

    def _next_group(self) -> list[HeldBatch]:
        self.steps += 1
        group = [queue.popleft() for queue in self.queues if queue]
        kept = [max(early - self.steps, 0) for early in self.early]
        for _ in range(0 if self._even == "exact" else self._world - len(group)):
            spare, rank = max((len(queue) - kept[rank], rank) for rank, queue in enumerate(self.queues))
            if spare > 0:
                group.append(self.queues[rank][kept[rank]])
                del self.queues[rank][kept[rank]]
        return group

    def _evened(self, groups: list[list[HeldBatch]]) -> list[Step]:
        """The last step is short of batches."""
        plain = [self._assigned(_whole(group)) for group in groups]
        if self._even == "drop":
            return plain[:-1]
        if self._batched and (spread := self._spread(groups)) is not None:
            return spread
        if self._even == "pad":
            return [*plain[:-1], self._assigned(_whole(groups[-1] * self._world)[: self._world])]
        if not self._batched and not (self._loader_batch and (self.steps - 1) % self._loader_batch == 0):
            return plain
        raise properties.uneven("the rows that are left", self._world)

    def _spread(self, groups: list[list[HeldBatch]]) -> list[Step] | None:
        """Cut the last step's batches up. If they have too few rows, put off some batches of the step before."""
        groups, index = [sorted(group) for group in groups], len(groups) - 1
        while sum(batch.rows for batch in groups[index]) < self._world:
            if not index:
                return None
            while sum(batch.rows for batch in groups[index]) < self._world:
                groups[index].insert(0, groups[index - 1].pop())
            index -= 1
        if self.steps - len(groups) + index < max(self.early):
            return None
        return [self._assigned(_slices(group, self._world)) for group in groups]

    def _assigned(self, slices: list[BatchSlice]) -> Step:
        """A batch stays with the rank that made it, if that has no other."""
        step: Step = [None] * self._world
        passed = []
        for part in sorted(slices, key=lambda part: part.batch.number):
            if step[part.batch.rank] is None:
                step[part.batch.rank] = part
            else:
                passed.append(part)
        return [part or (passed.pop() if passed else None) for part in step]


def _whole(group: Sequence[HeldBatch]) -> list[BatchSlice]:
    return [BatchSlice(batch, 0, batch.rows) for batch in group]


def _slices(group: Sequence[HeldBatch], count: int) -> list[BatchSlice]:
    bounds = cut_up([batch.rows for batch in group], count)
    return [BatchSlice(batch, *each) for batch, own in zip(group, bounds) for each in own]
