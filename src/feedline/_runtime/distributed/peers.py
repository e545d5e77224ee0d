"""The other ranks of a `torch.distributed` job, reached through its key-value store.

The store is not a collective, so using it can neither block a rank that works alone nor get between a trainer's calls.
"""

from __future__ import annotations

import inspect
import os
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedline._plan.fingerprint import digest

_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_FRAMES = 4
_calls: Counter[str] = Counter()


@dataclass
class Peers:
    rank: int
    world: int
    name: str = ""
    address: tuple[Any, ...] | None = None
    """A host and port, or a file. None if the store is of a kind that other processes cannot reach."""
    _store: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_store": None}

    def connect(self) -> Any:
        """The store, or None if the ranks cannot talk."""
        if self.address is None or self.world == 1:
            return None
        import torch.distributed as distributed
        import torch.utils.data

        store = self._store
        if store is None and (ours := find_peers()) is not None and ours.address == self.address:
            store = ours._store  # This is a copy.
        if torch.utils.data.get_worker_info() is not None:
            # A worker must not share its parent's connection.
            store = (distributed.TCPStore if len(self.address) == 2 else distributed.FileStore)(*self.address)
        return store and distributed.PrefixStore(f"feedline/{self.name}", store)


def find_peers(group: Any = None) -> Peers | None:
    """The ranks of a process group, by default of all. None outside `torch.distributed`."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        if group is not None:
            raise TypeError(f"group must be a process group of torch.distributed; got {group!r:.60}")
        return None
    if group is None:
        rank, world, group = distributed.get_rank(), distributed.get_world_size(), distributed.group.WORLD
    elif isinstance(group, distributed.ProcessGroup):
        rank, world = distributed.get_rank(group), distributed.get_world_size(group)
    else:
        raise TypeError(f"group must be a process group that this rank is in; got {group!r:.60}")
    store = group and _default_store(distributed)
    while isinstance(store, distributed.PrefixStore):
        store = store.underlying_store
    if not isinstance(store, distributed.TCPStore | distributed.FileStore):
        return Peers(rank, world)
    address = (store.host, store.port) if isinstance(store, distributed.TCPStore) else (store.path,)
    # torchrun keeps its store when it restarts the ranks.
    name = digest([os.environ.get("TORCHELASTIC_RESTART_COUNT"), distributed.get_process_group_ranks(group)])
    return Peers(rank, world, name, address, store)


def _default_store(distributed: Any) -> Any:
    if hasattr(distributed.ProcessGroup, "get_group_store"):
        return distributed.group.WORLD.get_group_store()
    # Before PyTorch 2.9 it has no public name, and the environment names it only for init_method="env://".
    return distributed.distributed_c10d._get_default_store()


def find_call_site(group: Peers | None = None) -> str:
    """Names the program's call that led here. It is the same on all ranks that run the same lines."""
    frame, lines = inspect.currentframe(), list[tuple[str, int]]()
    while (frame := frame and frame.f_back) and len(lines) < _FRAMES:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            lines.append((os.path.basename(frame.f_code.co_filename), frame.f_lineno))
    site = digest([lines, group and group.name])
    _calls[site] += 1
    return f"{site}/{_calls[site]}"
