"""What one iterator keeps from epoch to epoch: worker processes, copies of samplers, and a thread that loads ahead."""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import os
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import feedline as fl
from feedline._internal import DatasetIterator, ExecutionScope, Row, properties
from feedline._internal import nodes as n
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset import config

T = TypeVar("T")

# Large batches are loaded less far ahead than the prefetch size says.
_MOST_BYTES_AHEAD = 64 << 20
# A source may be waiting for something that never comes.
_MOST_SECONDS_TO_HOLD = 2.0

_loaders: weakref.WeakValueDictionary[int, _Loader] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def loading_held() -> Iterator[None]:
    """For a fork. A lock that another iterator's source holds, even that of a file, would stay held in the worker."""
    deadline = time.monotonic() + _MOST_SECONDS_TO_HOLD
    with contextlib.ExitStack() as held:
        for reference in _loaders.valuerefs():
            if (loader := reference()) and loader.running.acquire(timeout=max(0, deadline - time.monotonic())):
                held.callback(loader.running.release)
        yield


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
        # A block, or a waking of the thread, for each row would cost more than most user code.
        ahead, step = config.get_prefetch_size(), 1
        if ahead > 1 and not properties.contains(plan, n.Window | n.GroupBy | n.Scan | n.Deferred):
            step = max(1, 2 * ahead // math.prod(each.size for each in plan.walk() if isinstance(each, n.Batch)))
        loader = _Loader(iter(fl.Dataset(n.Lookahead(plan, step) if step > 1 else plan)))
        return _LoadedRows(self, loader, step, max(2 * step, ahead), last)

    def __del__(self) -> None:
        self.scope.close()


class _Loader:
    """The thread's side. It does not refer to the session, which can therefore be dropped."""

    def __init__(self, rows: DatasetIterator) -> None:
        self._rows = rows
        self.loaded: SimpleQueue[list[Row] | BaseException] = SimpleQueue()
        """Rows are handed over at once, as the source may wait for the consumer before it gives more."""
        self.running = threading.RLock()
        self.paused = False
        """Nothing is read after an error until the consumer has had it, nor after the end."""
        _loaders[id(self)] = self

    def load(self, count: int) -> None:
        try:
            while count and not self.paused:
                with self.running:
                    rows = [next(self._rows)]
                rows += itertools.islice(self._rows, min(count - 1, self._rows._at_hand()))
                count -= len(rows)
                self.loaded.put(rows)
        except BaseException as ending:
            self.paused = True
            self.loaded.put(ending)

    @staticmethod
    def stop(reference: weakref.ref[_Loader]) -> None:
        if loader := reference():
            loader._rows.close()
            loader.loaded.put(StopIteration())


class _LoadedRows(Iterator[Row]):
    """A class, so that it can go on after an error or Ctrl-C."""

    def __init__(self, session: Session, loader: _Loader, step: int, most_ahead: int, last: bool) -> None:
        self._session, self._scope, self._loader = session, session.scope, loader
        self._step, self._most_ahead, self._last = step, most_ahead, last
        self._ready: deque[Row] = deque()
        self._asked = 0
        """How many rows have been asked for, and have not come."""
        self._ended = False
        self._thread = self._scope.pool(_Loader, 1)
        # The thread holds the scope. The loader may hold an error, whose traceback would keep the session for ever.
        self._key = weakref.ref(loader)
        self._scope.on_close(self._key, partial(_Loader.stop, self._key))

    def __next__(self) -> Row:
        while not self._ready:
            self._refill()
        return self._ready.popleft()

    def _refill(self) -> None:
        if self._ended:
            raise StopIteration
        if self._scope.pid != os.getpid():
            raise PipelineError("this iterator was started in another process; make a new one after the fork")
        if self._asked <= 0:
            self._ask(self._step)
        if isinstance(loaded := self._loader.loaded.get(), BaseException):
            self._after(loaded)
            try:
                raise loaded
            finally:
                del loaded  # The traceback holds this frame.
        self._ready += loaded
        self._asked -= len(loaded)
        nbytes = sum(getattr(value, "nbytes", 0) for value in loaded[0].values())
        ahead = max(2, min(self._most_ahead, _MOST_BYTES_AHEAD // max(nbytes, 1)))
        if (room := ahead - self._asked - len(loaded)) >= ahead // 2:
            self._ask(room)

    def _ask(self, count: int) -> None:
        self._job = self._thread.submit(partial(self._loader.load, count))
        self._asked += count

    def _after(self, ending: BaseException) -> None:
        if isinstance(ending, StopIteration):
            self._ended = True
            self._scope.forget(self._key)
            if self._last:
                self._scope.close()
        else:
            # The jobs in hand find the loader paused. Once they have run, it may go on.
            self._job.result()
            self._asked, self._loader.paused = 0, False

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
