"""What `verify` and `repair` find as they walk files that may be damaged."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from feedline._io.files import kind_of
from feedline._io.limits import MOST_FAULTS_KEPT
from feedline._io.paths import locate, target_path
from feedline.errors import CorruptRecordError, FeedlineError, Hint, cause_and_hints, with_hints

Advance: TypeAlias = Callable[[int], None]
"""Hears of each number of rows, or of bytes, that is done."""

_UNLISTED = f"there is more damage from here on, but only {MOST_FAULTS_KEPT:,} faults are listed"


@dataclass(frozen=True)
class Fault:
    """Something that is wrong with a file. An attribute is None where it is unknown, or does not apply."""

    path: str
    """The file."""
    problem: str
    """What is wrong."""
    record: int | None = None
    """The number of the record, counted from 0."""
    offset: int | None = None
    """Where it is, in bytes after decompression."""
    rows: int | None = None
    """How many rows it costs."""
    bytes: int | None = None
    """How many bytes it costs."""
    hints: tuple[Hint, ...] = dataclasses.field(default=(), repr=False, compare=False)
    """What to do about it."""

    @property
    def cause(self) -> str:
        """The problem, after the place where it is."""
        record = "" if self.record is None else f"record {self.record} at offset {self.offset}: "
        return f"{self.path}: {record}{self.problem}"

    def __str__(self) -> str:
        return with_hints(self.cause, self.hints)


def fault_of(path: str, error: Exception, rows: int | None = None, size: int | None = None) -> Fault:
    """For an error that came of reading `path`."""
    cause, hints = cause_and_hints(error)
    if not isinstance(error, CorruptRecordError):
        # Readers start with the path of the file or its folder, which a fault holds apart.
        return Fault(path, cause.removeprefix(path + os.sep).removeprefix(path).lstrip(": "), rows=rows, hints=hints)
    # These two hold for all damage, and a list of faults would repeat them.
    hints = tuple(hint for hint in hints if hint.code not in ("restore", "skip_damage"))
    rows = error.rows if rows is None else rows
    return Fault(error.path, error.problem, error.record, error.offset, rows, size, hints)


@dataclass
class RecoveryLog:
    """Counts the good rows of a walk, and lists its faults."""

    advance: Advance
    run_in_order: Callable[[Iterable[Callable[[], Any]]], Iterable[Any]] = lambda tasks: (task() for task in tasks)
    """Gives the results of some tasks, which it may run on other threads."""
    rows: int = 0
    faults: list[Fault] = dataclasses.field(default_factory=list)

    def keep(self, rows: int, size: int) -> None:
        self.rows += rows
        self.advance(size)

    def add(self, fault: Fault) -> None:
        """Once the list is full, one more entry for each file sums up the rest."""
        if len(self.faults) < MOST_FAULTS_KEPT:
            self.faults.append(fault)
        elif ((last := self.faults[-1]).path, last.problem) != (fault.path, _UNLISTED):
            self.faults.append(Fault(fault.path, _UNLISTED, fault.record, fault.offset, fault.rows))
        else:
            rows = None if last.rows is None or fault.rows is None else last.rows + fault.rows
            self.faults[-1] = dataclasses.replace(last, rows=rows)

    def require_rows(self) -> None:
        if self.faults and not self.rows:
            first = self.faults[0]
            raise FeedlineError(f"no record can be saved, so nothing was written: {first.cause}", *first.hints)


def repaired_path(target: str, name: str, *, in_folder: bool = False) -> str:
    """The target, or `name` within it if it is a folder."""
    in_folder = in_folder or target.endswith("/") or kind_of(locate(target)) == "directory"
    return target_path(os.path.join(target, name) if in_folder else target)
