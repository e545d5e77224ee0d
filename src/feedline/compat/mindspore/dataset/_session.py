"""What one iterator keeps from epoch to epoch: worker processes, copies of samplers, and a thread that loads ahead."""

from __future__ import annotations

import copy
import itertools
import math
import os
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import feedline as fl
from feedline._internal import DatasetIterator, ExecutionScope, Pending, Row, properties
from feedline._internal import nodes as n
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset import config

T = TypeVar("T")

# Large batches are loaded less far ahead than the prefetch size says.
_MOST_BYTES_AHEAD = 64 << 20


class PerIterator:
    """A part of a plan of which each iterator has its own. Unless it is bound, it serves `to_feedline`."""

    pinned_stays = False
    """Whether it stays unbound beneath a split, whose parts must all see the same order."""

    def bind(self, node: Any, session: Session) -> n.Node:
        raise NotImplementedError


class Session:
    def __init__(self, *, asking: bool = False, sizing: bool = False) -> None:
        self.asking = asking or sizing or config.get_debug_mode()
        """Whether all runs on the caller's thread, as it does in MindSpore for a question about the first row."""
        self.sizing = sizing
        """Whether only the number of rows is wanted."""
        self.repetitions_before = 0
        """Those that `set_init_step` passes over."""
        self.scope = ExecutionScope()
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._kept: dict[Hashable, Any] = {}
        self._uses = Counter[object]()

    def copy_of(self, sampler: T) -> T:
        """The same copy for the whole iterator. As in MindSpore, what cannot be copied is shared."""
        if id(sampler) not in self._copies:
            try:
                self._copies[id(sampler)] = sampler, copy.deepcopy(sampler)
            except Exception:
                self._copies[id(sampler)] = sampler, sampler
        return self._copies[id(sampler)][1]  # type: ignore[no-any-return]

    def kept(self, owner: Hashable, make: Callable[[], T], usable: Callable[[T], bool] = lambda _: True) -> T:
        """Something that lasts over the epochs, for each place at which the plan has `owner`."""
        key = owner, self._uses[owner]
        self._uses[owner] += 1
        if key not in self._kept or not usable(self._kept[key]):
            self._kept[key] = make()
        return self._kept[key]  # type: ignore[no-any-return]

    def bound(self, rows: fl.Dataset) -> fl.Dataset:
        """One epoch, with this iterator's own parts. Workers are forked here, before any thread of the pass starts."""
        if self.scope.closed or self.scope.pid != os.getpid():
            self.scope = ExecutionScope()
        self._uses.clear()
        if isinstance(plan := rows._plan, n.Epoch):
            return fl.Dataset(plan.with_children([self._bound(plan.input, False)]))
        return fl.Dataset(self._bound(plan, False))

    def _bound(self, node: n.Node, pinned: bool) -> n.Node:
        children = [self._bound(child, pinned or node.fixes_order) for child in node.children]
        return self.own(node.with_children(children), pinned)

    def own(self, node: n.Node, pinned: bool = False) -> n.Node:
        for part in vars(node).values():
            if isinstance(part, PerIterator) and not (pinned and part.pinned_stays):
                return part.bind(node, self)
        return node

    def rows(self, epoch: fl.Dataset, *, last: bool) -> Iterable[Row]:
        """Where Python code makes the rows, it runs ahead of the consumer, and on one thread in every epoch."""
        plan = self.bound(epoch)._plan
        if self.asking or properties.reads_ahead(plan):
            return fl.Dataset(plan)
        # A block for each row would cost more than most user code.
        ahead, step = config.get_prefetch_size(), 1
        if not properties.contains(plan, n.Window | n.GroupBy | n.Scan | n.Deferred):
            step = max(1, 2 * ahead // math.prod(each.size for each in plan.walk() if isinstance(each, n.Batch)))
        loader = _Loader(iter(fl.Dataset(n.Lookahead(plan, step) if step > 1 else plan)), step)
        return _LoadedRows(self, loader, max(2, ahead // step), last)

    def __del__(self) -> None:
        self.scope.close()


class _Loader:
    """The thread's side. It does not refer to the session, which can therefore be dropped."""

    def __init__(self, rows: DatasetIterator, step: int) -> None:
        self.rows, self._step = rows, step
        self.paused = False
        """Nothing is read after an error until the consumer has had it, nor after the end."""

    def load(self) -> tuple[list[Row], BaseException | None]:
        loaded: list[Row] = []
        if self.paused:
            return loaded, None
        try:
            loaded.extend(itertools.islice(self.rows, self._step))
            ending: BaseException | None = None if len(loaded) == self._step else StopIteration()
        except BaseException as error:
            ending = error
        self.paused = ending is not None
        return loaded, ending


class _LoadedRows(Iterator[Row]):
    """A class, so that it can go on after an error or Ctrl-C."""

    def __init__(self, session: Session, loader: _Loader, most_jobs: int, last: bool) -> None:
        self._session, self._scope, self._loader = session, session.scope, loader
        self._window, self._most_jobs, self._last = 2, most_jobs, last
        self._jobs: deque[Pending[tuple[list[Row], BaseException | None]]] = deque()
        self._ready: deque[Row] = deque()
        self._ending: BaseException | None = None
        self._ended = False
        self._thread = self._scope.pool(_Loader, 1)
        self._scope.on_close(loader, loader.rows.close)

    def __next__(self) -> Row:
        while not self._ready:
            self._refill()
        return self._ready.popleft()

    def _refill(self) -> None:
        if self._ended or isinstance(self._ending, StopIteration):
            self._ended = True
            self._scope.forget(self._loader)
            if self._last:
                self._scope.close()
            raise StopIteration
        if self._ending is not None:
            raise self._take_error()
        if self._scope.pid != os.getpid():
            raise PipelineError("this iterator was started in another process; make a new one after the fork")
        self._submit(self._window)
        loaded, self._ending = self._jobs[0].result()
        self._jobs.popleft()
        self._ready.extend(loaded)
        if loaded and self._ending is None:
            nbytes = len(loaded) * sum(getattr(value, "nbytes", 0) for value in loaded[0].values())
            self._window = max(2, min(self._most_jobs, _MOST_BYTES_AHEAD // max(nbytes, 1)))
            self._submit(self._window - 1)

    def _submit(self, count: int) -> None:
        while len(self._jobs) < count:
            self._jobs.append(self._thread.submit(self._loader.load))

    def _take_error(self) -> BaseException:
        # The jobs in hand find the loader paused. Once they have run, it may go on.
        while self._jobs:
            self._jobs.popleft().result()
        error, self._ending, self._loader.paused = self._ending, None, False
        assert error is not None
        return error

    def __del__(self) -> None:
        if not self._ended:
            self._scope.close()


def skipping(node: n.Node, count: int) -> n.Node:
    """Without the first rows. They are left out as near to the source as can be, so that nothing works on them."""
    if isinstance(node, n.OneToOne | n.Epoch):
        return node.with_children([skipping(node.input, count)])
    if isinstance(node, n.Batch | n.Window) and isinstance(node.size, int):
        return node.with_children([skipping(node.input, count * node.size)])
    return n.Skip(node, count)
