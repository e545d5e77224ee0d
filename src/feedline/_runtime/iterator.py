"""One pass over a dataset."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline._columns.block import Block, Mark, Row, State
from feedline._formats.versions import Versions
from feedline._plan import facts
from feedline._plan import nodes as n
from feedline._plan.identity import check_state, identity
from feedline._plan.passes import prepare
from feedline._runtime.losses import Losses
from feedline._runtime.opening import open_stream
from feedline._runtime.stream import Context, LazyState, Stream, fixed, state_after
from feedline._runtime.threads import Closed, Run
from feedline.errors import PlanError

STATE_VERSION = 1
_STATE_KEYS = {"version", "plan", "ranks", "files", "digests", "seeds", "epoch", "position", "ended"}
_NO_ROWS: Iterator[Row] = iter(())


class DatasetIterator(Iterator[Row]):
    """The rows of one epoch, which can be saved and resumed at any row.

    Its threads and processes end when it is exhausted, closed or dropped. After an error about one row, calling
    `next` again goes on with the row after it; after any other error, Ctrl-C included, it tries the same row again.
    """

    def __init__(self, plan: n.Node, epoch: int, on_resume: Callable[[int], None]) -> None:
        self._run: Run | None = None
        self._stream: Stream | None = None
        self._plan, self._epoch, self._on_resume = plan, epoch, on_resume
        self._identity: dict[str, Any] | None = None
        self._losses = Losses()
        self._lock = threading.Lock()
        self._start_at(None, ended=False)

    def _start_at(self, position: State, *, ended: bool) -> None:
        self._rows = _NO_ROWS
        self._versions: Versions | None = None
        self._delivered = 0
        self._mark: Mark = fixed(position)
        self._past_fault: LazyState | None = None
        self._ended, self._closed = ended, False

    def __next__(self) -> Row:
        # A row is put together from its columns' iterators, so two threads at once could each get a part of it.
        with self._lock:
            while (row := next(self._rows, None)) is None:
                self._advance()
            self._delivered += 1
            return row

    def _advance(self) -> None:
        if self._ended or self._closed:
            raise StopIteration
        try:
            block = self._next_block()
            if block is not None and block.error is None:
                self._rows, self._mark, self._delivered, self._past_fault = block.rows(), block.mark, 0, None
                return
        except Closed:
            raise StopIteration from None
        except BaseException:
            self._suspend()
            raise
        if block is None:
            self._ended = True
            self._suspend()
            raise StopIteration
        self._past_fault = state_after(block)
        # The error usually ends the loop, and its traceback keeps this iterator alive: let go of the threads now.
        sources = (node.source for node in self._plan.walk() if isinstance(node, n.Read))
        if self._run is not None and self._run.busy and all(source.repeatable for source in sources):
            self._suspend()
        assert block.error is not None
        raise block.error

    def _next_block(self) -> Block | None:
        if self._run is not None and (self._run.pid != os.getpid() or self._run.closed):
            self._suspend()
        if self._stream is None:
            if self._versions is None:
                self._versions = self._versions_now()
            else:
                self._versions.check_all()  # A position means nothing in another version of a file.
            self._run = Run()
            context = Context(self._run, self._losses.add_once).at_epoch(self._epoch)
            position = self._past_fault() if self._past_fault else self._mark(self._delivered)
            self._stream = open_stream(prepare(self._plan), context, position)
        for block in self._stream:
            if len(block):
                return block
            assert block.error is not None
            self._losses.add(block.error)
        return None

    def _versions_now(self) -> Versions:
        return Versions(path for source in facts.sources(self._plan) for path in source.paths)

    def _suspend(self) -> None:
        """Let go of threads, processes and files. The next row would start them again from the current state."""
        run, self._run, self._stream = self._run, None, None
        if run is not None:
            run.close()

    @property
    def losses(self) -> list[Exception]:
        """The error behind each row that `on_corrupt="skip"` or `skip_errors()` has passed over so far."""
        return list(self._losses.errors)

    def state_dict(self) -> dict[str, Any]:
        """Where this pass stands, after the last row delivered: small, plain JSON that holds no data."""
        if self._identity is None:
            found = identity(self._plan)
            if self._versions is not None and not self._ended:
                self._versions.check_all()  # Or the state would tie this position to a file that replaced ours.
            self._identity = found
        state = {
            "version": STATE_VERSION,
            **self._identity,
            "seeds": [seed.value for seed in facts.seeds(self._plan) if seed.drawn],
            "epoch": self._epoch,
            "position": self._mark(self._delivered),
            "ended": self._ended,
        }
        return copy.deepcopy(state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on exactly where the state was saved. Later passes over the dataset are the epochs after that one.

        A state from another pipeline, from changed files, or from another rank where the pipeline does not allow
        that, is refused with the reason.
        """
        if not isinstance(state, Mapping) or "version" not in state:
            raise PlanError(f"this is not a state from state_dict(): {state!r:.80}")
        if state["version"] != STATE_VERSION:
            raise PlanError(f"this state has format {state['version']!r}, from a later feedline; upgrade to load it")
        if missing := sorted(_STATE_KEYS - state.keys()):
            raise PlanError(f"this state is incomplete: it lacks {', '.join(missing)}")
        saved, versions = copy.deepcopy(dict(state)), self._versions_now()
        check_state(self._plan, saved)
        self._suspend()
        for seed, value in zip((seed for seed in facts.seeds(self._plan) if seed.drawn), saved["seeds"]):
            seed.agreed = True
            if seed.value != value:
                seed.value = value
                self._plan.forget(seed)
        self._epoch = saved["epoch"]
        self._start_at(saved["position"], ended=saved["ended"])
        self._versions = versions
        self._on_resume(self._epoch)

    def close(self) -> None:
        """End the pass now. `state_dict` still says where it stood."""
        self._closed, self._rows = True, _NO_ROWS
        self._suspend()

    def __enter__(self) -> DatasetIterator:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._suspend()
