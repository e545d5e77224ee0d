"""The seed that `set_seed` gives to every pipeline."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from feedline._internal import derive_seed

DEFAULT_SEED = 5489
chosen: int | None = None
_calls = itertools.count()
_row_keys: ContextVar[Iterator[int] | None] = ContextVar("row keys", default=None)


def choose(seed: int) -> None:
    global chosen, _calls
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise TypeError(f"a seed must be an int; got {seed!r:.60}")
    if not 0 <= seed < 2**32:
        raise ValueError(f"a seed must be from 0 to 2**32 - 1; got {seed}")
    chosen, _calls = seed, itertools.count()


def set_seed(seed: int) -> None:
    """Python code in a pipeline draws from the global generators, so MindSpore seeds those too."""
    choose(seed)
    random.seed(seed)
    np.random.seed(seed)


def drawn() -> int:
    return int.from_bytes(os.urandom(6), "little")


def next_key() -> int:
    """64 bits for a random transform that is called on one value."""
    if (keys := _row_keys.get()) is not None:
        return next(keys)
    return drawn() if chosen is None else derive_seed(chosen, next(_calls))


@contextlib.contextmanager
def in_row(key: int) -> Iterator[None]:
    """Meanwhile `next_key` follows from this key alone, whichever thread or process has the row."""
    token = _row_keys.set(derive_seed(key, number) for number in itertools.count())
    try:
        yield
    finally:
        _row_keys.reset(token)
