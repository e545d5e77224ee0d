"""For how many threads the core keeps idle memory: those of the widest pass over a dataset that still exists."""

from __future__ import annotations

import weakref

from feedline._core import recycle_for

# By the id of the owner. A lock would not do, as the garbage collector drops owners at any point.
_threads: dict[int, int] = {}


def keep_buffers(owner: object, threads: int) -> None:
    """Keep what that many threads have under way for the next pass, until `owner` is dropped."""
    if id(owner) not in _threads:
        weakref.finalize(owner, _drop, id(owner)).atexit = False
    _threads[id(owner)] = threads
    _update()


def _drop(owner: int) -> None:
    _threads.pop(owner, None)
    _update()


def _update() -> None:
    recycle_for(max(_threads.copy().values(), default=1))
