"""One pass over a dataset."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from feedline._columns.block import Block, CheckpointFn, Row
from feedline._io.files import ChangeDetector
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.depth import naming_depth
from feedline._plan.distribution import Worker
from feedline._plan.epochs import Epochs
from feedline._plan.node_cache import Cursors
from feedline._plan.splitting import refuse_leaks
from feedline._runtime.checkpoints.format import VERSION, Saved, Start, header
from feedline._runtime.checkpoints.resuming import load, running_plan
from feedline._runtime.compiler import open_stream
from feedline._runtime.distributed.peers import Peers
from feedline._runtime.distributed.rendezvous import Rendezvous
from feedline._runtime.handshake import meet
from feedline._runtime.operators import refilling
from feedline._runtime.operators.error_skipping import failing_if_all_fail
from feedline._runtime.operators.sharding import compared
from feedline._runtime.skipped_rows import SkippedRows
from feedline._runtime.stream import Agree, Context, LazyState, Stream, fixed, state_after
from feedline._runtime.threads import Closed, ExecutionScope

_NO_ROWS: Iterator[Row] = iter(())
# A rank or a worker whose share is a row or two may lose just those.
_FEWEST_FAILURES_OF_A_SHARE = 3


@dataclass(frozen=True)
class ProcessInfo:
    """What `to_torch()` knows of the process that a pass runs in."""

    worker: Worker | None = None
    peers: Peers | None = None
    workers_agree: Agree | None = None
    loader_batch: int = 0
    replicas: Peers | None = None
    """Ranks that must each get all the same rows, because a trainer deals them out afterwards."""
    stage: Callable[[Stream, ExecutionScope], Stream] | None = None
    """A last stage, which keeps the rows' positions."""


class DatasetIterator(Iterator[Row]):
    """The rows of one epoch, which can be saved and resumed at any row. `iter(ds)` returns one.

    Its threads end when it is exhausted, closed or dropped. After an error about one row, calling `next` again goes on
    with the row after it. After any other error, Ctrl-C included, it tries the same row again.
    """

    def __init__(self, plan: n.Node, epoch: int, epochs: Epochs | None, process: ProcessInfo | None = None) -> None:
        """`epochs` is told when the pass goes beyond its first row, and when it loads a state."""
        self._unconfirmed = True
        self._scope: ExecutionScope | None = None
        self._stream: Stream | None = None
        self._rendezvous: Rendezvous | None = None
        self._plan, self._epochs, self._process = plan, epochs, process or ProcessInfo()
        self._pid = os.getpid()
        self._skipped = SkippedRows()
        self._lock = threading.RLock()  # It knows its owner, which `_take_back` needs.
        self._start_at(Start(epoch))

    def _start_at(self, start: Start) -> None:
        self._start = start
        self._running: n.Node | None = None
        self._cursors: Cursors = {}
        self._header: dict[str, Any] | None = None
        self._block: Block | None = None
        self._rows = _NO_ROWS
        self._versions: ChangeDetector | None = None
        self._steps, self._delivered = start.steps, 0
        """The rows delivered before the current block, and of it."""
        self._checkpoint: CheckpointFn = fixed(start.position)
        self._after_error: LazyState | None = None
        self._ended, self._closed = start.ended, False

    def __next__(self) -> Row:
        counted = False
        try:
            # A row is put together from its columns' iterators, so two threads at once could each get a part of it.
            with self._lock:
                while (row := next(self._rows, None)) is None:
                    self._advance()
                self._delivered += 1
                counted = True
        except BaseException:
            self._take_back(counted)
            raise
        return row

    def _at_hand(self) -> int:
        """How many more rows there are that need no waiting for."""
        return 0 if self._block is None else len(self._block) - self._delivered

    def _take_back(self, counted: bool) -> None:
        """A signal may have come between making a row and handing it over."""
        # On Python 3.14 it can also come just after `with` has taken the lock, which then stays held.
        with contextlib.suppress(RuntimeError):
            self._lock.release()
        with self._lock:
            self._delivered -= counted
            if (block := self._block) is not None:
                self._rows = block.slice(self._delivered, len(block)).rows()

    def _confirm_epoch(self) -> None:
        if self._unconfirmed and self._epochs and (self._ended or self._steps + self._delivered > 1):
            self._epochs.confirm(self._start.epoch)
            self._unconfirmed = False

    def _advance(self) -> None:
        self._block = None
        self._confirm_epoch()
        if self._ended or self._closed:
            raise StopIteration
        try:
            block = self._next_block()
            if block is not None and block.error is None:
                begun = block, block.rows(), block.checkpoint, self._steps + self._delivered, 0
                # One statement, so that Ctrl-C cannot come between these.
                self._block, self._rows, self._checkpoint, self._steps, self._delivered = begun
                self._after_error = None
                return
            self._after_error = None if block is None else state_after(block)
        except Closed:
            raise StopIteration from None
        except BaseException:
            self._suspend()
            with naming_depth(self._plan):
                raise
        if block is None:
            self._ended = True
            self._finish()
            raise StopIteration
        # The error usually ends the loop, and its traceback keeps this iterator alive: let go of the threads now.
        exchanging = self._rendezvous is not None and self._rendezvous.exchanging
        if self._scope is not None and self._scope.busy and properties.repeatable(self._plan) and not exchanging:
            self._suspend()
        elif self._scope is not None:
            self._scope.open_files.clear()
        assert block.error is not None
        raise block.error

    def _next_block(self) -> Block | None:
        if self._scope is not None and (self._scope.pid != os.getpid() or self._scope.closed):
            self._suspend()
        if self._stream is None:
            self._stream = self._open()
        for block in self._stream:
            if len(block):
                return block
            assert block.error is not None
            self._skipped.add(block.error)
        return None

    def _open(self) -> Stream:
        start, process = self._start, self._process
        if self._versions is None:
            self._versions = self._versions_now()
        else:
            self._versions.check_all()  # A position means nothing in another version of a file.
        self._scope = scope = ExecutionScope(owner=properties.sources(self._plan)[0])
        if self._running is None:
            self._running = self._join(scope)
        equal_steps = start.version == VERSION and any(each.even != "exact" for each in properties.requests(self._plan))
        context = Context(
            scope,
            self._skipped.add_once,
            rendezvous=self._rendezvous if process.replicas is None else None,
            workers_agree=process.workers_agree,
            loader_batch=process.loader_batch,
            equal_steps=equal_steps,
            cursors=self._cursors,
            progress=start.progress,
        ).at_epoch(start.epoch)
        position = self._after_error() if self._after_error else self._checkpoint(self._delivered)
        stream = open_stream(self._running, context, position)
        if process.replicas is not None and self._rendezvous is not None:
            stream = compared(stream, self._rendezvous.agree, f"rows/{self._steps + self._delivered}", "rank")
        if start.fresh and position is None and not self._after_error:
            shared = process.worker is not None or any(world > 1 for _, world in properties.ranks(self._plan))
            stream = failing_if_all_fail(stream, context, _FEWEST_FAILURES_OF_A_SHARE if shared else 1)
        return stream if process.stage is None else process.stage(stream, scope)

    def _join(self, scope: ExecutionScope) -> n.Node:
        """Make the plan that runs, and check it against the other ranks'."""
        start, process = self._start, self._process
        running = running_plan(self._plan, start, process.worker)
        if start.version == VERSION:
            refuse_leaks(self._plan)
            refilling.check_generators(self._plan, start.cursors)
            if self._rendezvous is None:
                self._rendezvous = meet(self._plan, running, start, process.worker, process.peers, process.replicas)
        if self._rendezvous is not None:
            self._rendezvous.wait(scope)
        return running

    def _versions_now(self) -> ChangeDetector:
        return ChangeDetector(path for source in properties.sources(self._plan) for path in source.paths)

    def _suspend(self) -> None:
        """Let go of threads and files. The next row would start them again from the current state."""
        scope, self._scope, self._stream = self._scope, None, None
        if scope is not None:
            scope.close()

    def _finish(self) -> None:
        self._confirm_epoch()
        self._suspend()
        rendezvous, self._rendezvous = self._rendezvous, None
        if rendezvous is not None and self._pid == os.getpid():
            rendezvous.leave()

    @property
    def losses(self) -> list[Exception]:
        """The error behind each row that `on_corrupt="skip"` or `skip_errors()` has passed over so far."""
        return self._skipped.errors

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last row that was delivered, as small, plain JSON that holds no data."""
        return self._snapshot()()

    def _snapshot(self) -> Callable[[], dict[str, Any]]:
        """The state as of now, to be worked out if it is ever wanted."""
        return partial(self._state, self._checkpoint, self._delivered, self._steps + self._delivered, self._ended)

    def _state(self, checkpoint: CheckpointFn, rows: int, steps: int, ended: bool) -> dict[str, Any]:
        start = self._start
        if self._header is None:
            found = header(self._plan, start, self._process.worker)
            if self._versions is not None and not self._ended:
                self._versions.check_all()  # Or the state would tie this position to a file that replaced ours.
            self._header = found
        state = {**self._header, "epoch": start.epoch, "position": checkpoint(rows), "ended": ended, "steps": steps}
        state["progress"] = {name: list(reached) for name, reached in list(start.progress.items())}
        state["cursors"] = refilling.furthest_cursors(self._plan, self._cursors, start.cursors)
        return copy.deepcopy(state)

    def load_state_dict(self, state: Saved | Sequence[Saved], *, allow_new_weights: bool = False) -> None:
        """Go on exactly where a state was saved. Later passes over the dataset are the epochs after that one.

        The batch size may have changed. A state from after the end of a pass starts the next epoch. A state from
        another pipeline or from changed data is refused with the reason.

        Args:
            state: What `state_dict` returned, or the list of all ranks' states. The list resumes any pipeline on any
                number of ranks, and one rank's state often does.
            allow_new_weights: Accept a state that was saved when a `mix` had other weights.
        """
        versions = self._versions_now()
        start = load(self._plan, state, self._process.worker, allow_new_weights)
        self._unconfirmed = False
        self._finish()
        self._start_at(start)
        self._versions = versions
        if self._epochs:
            self._epochs.go_on_after(start.epoch)

    def close(self) -> None:
        """End the pass now. `state_dict` still says where it stood."""
        self._closed, self._block, self._rows = True, None, _NO_ROWS
        self._finish()

    def __enter__(self) -> DatasetIterator:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._finish()
