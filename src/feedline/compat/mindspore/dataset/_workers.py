"""Worker threads and processes, started and seeded as MindSpore's are."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import feedline as fl
from feedline._internal import ExecutionScope, RoundRobin, Row, derive_seed, flag, reseed_generators, whole
from feedline._internal import nodes as n
from feedline.compat._run import state
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.dataset import config
from feedline.compat.mindspore.dataset._session import PerIterator, Session, loading_held


@dataclasses.dataclass(frozen=True)
class Workers(PerIterator):
    """Those that a source, a `map` or a `batch` has asked for."""

    count: int | None
    processes: bool
    source: bool = False
    place: int = 0
    token: object = dataclasses.field(default_factory=object)
    """Tells stages apart, so that each finds its own workers in a plan that has been made anew."""

    def __post_init__(self) -> None:
        flag("python_multiprocessing", self.processes)
        if self.count is not None:
            whole("num_parallel_workers", self.count, 1)

    @property
    def parallel(self) -> bool:
        return self.processes or self.count not in (None, 1)

    def map(self, rows: fl.Dataset, function: Callable[[Row], Any], place: int = 0) -> fl.Dataset:
        """`place` counts the earlier calls for the same `map`, whose workers must draw other numbers."""
        if not self.processes:
            return rows.map(function, workers=self.count if self.parallel else None)
        own = dataclasses.replace(self, place=place)
        count = self.count or config.get_num_parallel_workers()
        return fl.Dataset(n.Map(rows._plan, function, count, True, round_robin=own))

    def open(self, node: n.Map, scope: ExecutionScope) -> RoundRobin:
        return scope.shared(node, partial(self._start, node, scope))

    def bind(self, node: n.Map, session: Session) -> n.Node:
        if session.asking:
            return n.Map(node.input, node.function)
        turns = session.kept(self, partial(self._start, node, session.scope), lambda turns: turns.pool.is_healthy())
        return dataclasses.replace(node, round_robin=turns)

    def _start(self, node: n.Map, scope: ExecutionScope) -> RoundRobin:
        from feedline._internal import start_pool

        assert node.workers
        fork = config.get_multiprocessing_start_method() == "fork"
        with loading_held():
            pool = start_pool(node.function, node.workers, partial(_seed_worker, _seeds.chosen, self.place), fork=fork)
        scope.on_close(pool, pool.end)
        return RoundRobin(pool, config.get_prefetch_size(), restarts=self.source)


def _seed_worker(seed: int | None, place: int, number: int, function: Callable[..., Any], key: int) -> None:
    if seed is None:
        # MindSpore's workers would all draw the same numbers, which only `feedline run` must copy.
        if not state.active():
            reseed_generators(function, key)
        return
    seed = ((derive_seed(seed, place) if place else seed) + number) % 2**32
    _seeds.set_seed(seed)
    if real := sys.modules.get("mindspore.dataset"):  # The function may call real transforms.
        real.config.set_seed(seed)
