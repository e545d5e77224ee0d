"""The engine's tuning. Only `window_bytes` can change what a pipeline gives; tests vary the rest to prove it."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass
class Settings:
    block_bytes: int = 5 << 20
    block_rows: int | None = None
    """Overrides `block_bytes`."""
    ahead_bytes: int = 32 << 20
    """What may wait in a prefetch queue, or in the queue of each compressed file that is read ahead."""
    window_bytes: int = 128 << 20
    """The rows that `shuffle` mixes at once where it cannot seek. Seeded orders depend on it."""
    optimize: bool = True

    @property
    def threads(self) -> int:
        if chosen := os.environ.get("FEEDLINE_THREADS"):
            if not chosen.isdecimal() or int(chosen) < 1:
                raise ValueError(f"FEEDLINE_THREADS must be a whole number of at least 1; got {chosen!r}")
            return int(chosen)
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


settings = Settings()
