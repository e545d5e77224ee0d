"""The engine's tuning. Only `window_bytes` can change what a pipeline gives; tests vary the rest to prove it."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass
class Settings:
    block_bytes: int = 8 << 20
    block_rows: int | None = None
    """Overrides `block_bytes`."""
    ahead_bytes: int = 32 << 20
    """What may wait in a prefetch queue, or in the queue of each compressed file that is read ahead."""
    window_bytes: int = 128 << 20
    """The rows that `shuffle` mixes at once where it cannot seek. Seeded orders depend on it."""
    piece_bytes: int = 8 << 20
    """What one request to an object store asks for."""
    optimize: bool = True

    @property
    def cache_bytes(self) -> int:
        """The disk that pieces of remote objects may take."""
        chosen = os.environ.get("FEEDLINE_CACHE_GB") or "20"
        if not chosen.replace(".", "", 1).isdecimal():
            raise ValueError(f"FEEDLINE_CACHE_GB must be a number of gigabytes, such as 100; got {chosen!r}")
        return int(float(chosen) * 1e9)

    @property
    def threads(self) -> int:
        if chosen := os.environ.get("FEEDLINE_THREADS"):
            if not chosen.isdecimal() or int(chosen) < 1:
                raise ValueError(f"FEEDLINE_THREADS must be a whole number of at least 1; got {chosen!r}")
            return int(chosen)
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


settings = Settings()
