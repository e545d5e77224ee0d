"""Random draws for PyTorch's map-style DataLoader, which does not say when its epochs begin."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from feedline._columns.block import Row
from feedline._columns.counter_rng import derive_seed
from feedline._interop.call_stack import called_by
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime import introspection
from feedline._runtime.worker_seeds import reseed_functions


class Fetcher:
    """Reads rows by index. Each fetch of a DataLoader is an epoch of its own for the random steps."""

    def __init__(self) -> None:
        self._fetches = self._worker_seed = 0

    def row(self, plan: n.Node, index: int) -> Row:
        for_loader = "torch" in sys.modules and called_by("torch.utils.data.", "fetch")
        return introspection.row_at(plan, index, self._next_epoch(plan) if for_loader else 0)

    def rows(self, plan: n.Node, indices: list[int]) -> list[Row]:
        rows = introspection.rows_at(plan, indices, self._next_epoch(plan))
        return [{name: _text_as_lists(value) for name, value in row.items()} for row in rows]

    def _next_epoch(self, plan: n.Node) -> int:
        loading = sys.modules.get("torch.utils.data")
        worker = loading and loading.get_worker_info()
        seed = worker.seed if worker else 0
        self._fetches += 1
        if seed != self._worker_seed:
            self._worker_seed = seed
            reseed_functions(plan, seed)
        return 0 if properties.chance_picks_rows(plan) else derive_seed("fetch", seed, self._fetches)


def _text_as_lists(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_text_as_lists, value))
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype.hasobject else value
