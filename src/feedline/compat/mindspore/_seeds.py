"""The seed that `set_seed` gives to every pipeline."""

from __future__ import annotations

import os
import random

import numpy as np

DEFAULT_SEED = 5489
chosen: int | None = None


def choose(seed: int) -> None:
    global chosen
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise TypeError(f"a seed must be an int; got {seed!r:.60}")
    if not 0 <= seed < 2**32:
        raise ValueError(f"a seed must be from 0 to 2**32 - 1; got {seed}")
    chosen = seed


def set_seed(seed: int) -> None:
    """Python code in a pipeline draws from the global generators, so MindSpore seeds those too."""
    choose(seed)
    random.seed(seed)
    np.random.seed(seed)


def drawn() -> int:
    return int.from_bytes(os.urandom(6), "little")
