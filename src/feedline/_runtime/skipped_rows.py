"""The record of what a pass skipped."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from feedline._io.limits import MOST_FAULTS_KEPT
from feedline._runtime.stream import Context, Stream
from feedline._runtime.threads import ExecutionScope
from feedline.errors import FeedlineError, FeedlineWarning, rows_lost

_MOST_WARNINGS = 5


class SkippedRows:
    def __init__(self) -> None:
        self._kept: list[Exception] = []
        self._unkept = 0
        self._reported: set[str] = set()

    @property
    def errors(self) -> list[Exception]:
        """One for each skipped row. Those that were only counted share an error."""
        later = FeedlineError(f"one or more rows were skipped, and only the first {MOST_FAULTS_KEPT:,} errors are kept")
        return self._kept + [later] * self._unkept

    def add(self, error: Exception) -> None:
        if len(self._kept) == MOST_FAULTS_KEPT:
            self._unkept += 1
            return
        _drop_frames(error)
        self._kept.append(error)
        if len(self._kept) <= _MOST_WARNINGS:
            more = " (later losses are only counted, in the iterator's `losses`)" * (len(self._kept) == _MOST_WARNINGS)
            warnings.warn(f"skipped {_cost(error)}: {_text(error)}{more}", FeedlineWarning, stacklevel=4)

    def add_once(self, error: Exception) -> None:
        """For what is found on opening a table, which one pass may do many times."""
        if (text := _text(error)) not in self._reported:
            self._reported.add(text)
            self.add(error)

    def good_blocks(self, stream: Stream) -> Stream:
        """Count the skipped rows of a stream, and raise its first error."""
        for block in stream:
            if block.error is None:
                yield block
            elif len(block):
                raise block.error
            else:
                self.add(block.error)


def _cost(error: Exception) -> str:
    rows = rows_lost(error)
    return "an unknown number of rows" if rows is None else "a row" if rows == 1 else f"{rows:,} rows"


def _text(error: Exception) -> str:
    return " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])


def _drop_frames(error: BaseException | None) -> None:
    """A traceback would keep its frames' blocks alive."""
    while error is not None and error.__traceback__ is not None:
        error.__traceback__, error = None, error.__cause__ or error.__context__


@contextlib.contextmanager
def short_run(skipped: SkippedRows, epoch: int = 0, batch_hint: int = 1) -> Iterator[Context]:
    """A context for work that ends within one call."""
    with contextlib.closing(ExecutionScope()) as scope:
        yield Context(scope, skipped.add_once, epoch, epoch, batch_hint)
