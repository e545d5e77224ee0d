"""What is known of the loader that is reading a dataset.

A DataLoader does not tell its dataset how it will batch the rows, nor Accelerate that it deals them to the ranks. So
this looks for them on the call stack.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, cast

import torch.utils.data

from feedline._interop.call_stack import callers

LOADERS = ("torch.utils.data.", "torchdata.")
ACCELERATE = "accelerate.data_loader"


@dataclass
class LoaderInfo:
    batch_size: int = 0
    """That of a DataLoader that batches the dataset's rows."""
    drop_last: bool = False
    workers: int = 0
    first_worker: int = 0
    """The one that a resumed StatefulDataLoader asks first."""
    finished: bool = False
    """Whether a StatefulDataLoader is loading an ended pass, which it will drop for a new one."""
    accelerate_deals: bool = False
    """Whether Accelerate divides the rows among the ranks, as it does when feedline's dataset is inside another."""
    dispatched: int = 0
    """How many batches Accelerate then joins on the first rank and cuts up again. 0 if each rank reads for itself."""


def find_loader(dataset: object) -> LoaderInfo:
    info = LoaderInfo()
    for frame in callers(LOADERS):
        loader = frame.f_locals.get("loader", frame.f_locals.get("self"))
        if isinstance(loader, torch.utils.data.DataLoader):
            _read_loader(info, loader, dataset)
            break
    for frame in callers(ACCELERATE):
        accelerate, loader = sys.modules[ACCELERATE], cast(Any, frame.f_locals.get("self"))
        # Its loaders give a false `__class__`.
        if issubclass(type(loader), accelerate.DataLoaderDispatcher):
            info.accelerate_deals, info.dispatched = True, 1 if loader.split_batches else loader.state.num_processes
            break
        if issubclass(type(loader), accelerate.DataLoaderShard):
            info.accelerate_deals = isinstance(loader.dataset, accelerate.IterableDatasetShard)
            break
    return info


def _read_loader(info: LoaderInfo, loader: Any, dataset: object) -> None:
    info.workers = loader.num_workers
    if dataset is loader.dataset or dataset is getattr(loader.dataset, "dataset", None):
        info.batch_size, info.drop_last = loader.batch_size or 0, loader.drop_last
    # Only these keys of torchdata's checkpoints tell. They decide which epoch comes next, and its workers' turns.
    if (state := getattr(loader, "next_iter_state", None)) and info.workers:
        info.first_worker = (state.get("_snapshot", {}).get("_last_yielded_worker_id", -1) + 1) % info.workers
        info.finished = bool(state.get("_iterator_finished"))
