"""Who is reading a dataset.

A DataLoader does not tell its dataset how it will batch the rows, nor Accelerate that it deals them to the ranks. So
this looks at who is calling. A forked worker still has its parent's calls beneath its own.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

_LOADERS = ("torch.utils.data.", "torchdata.")
ACCELERATE = "accelerate.data_loader"


@dataclass
class Consumer:
    batch_size: int = 0
    """That of a DataLoader that batches the dataset's rows."""
    drop_last: bool = False
    workers: int = 0
    first_worker: int = 0
    """The one that a resumed StatefulDataLoader asks first."""
    finished: bool = False
    """Whether a StatefulDataLoader is loading an ended pass, which it will drop for a new one."""
    deals: bool = False
    """Whether Accelerate divides the rows among the ranks, as it does when feedline's dataset is inside another."""
    joined: int = 0
    """How many batches Accelerate then joins on the first rank and cuts up again. 0 if each rank reads for itself."""


def _callers(*modules: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(modules):
            yield frame
        frame = frame.f_back


def called_by(module: str, function: str | None = None) -> bool:
    return any(function in (None, frame.f_code.co_name) for frame in _callers(module))


def caller_locals(module: str, function: str) -> dict[str, Any]:
    return next((dict(frame.f_locals) for frame in _callers(module) if frame.f_code.co_name == function), {})


def called_by_loader() -> bool:
    return any(_callers(*_LOADERS))


def find_consumer(dataset: object) -> Consumer:
    consumer = Consumer()
    for frame in _callers(*_LOADERS):
        loader = frame.f_locals.get("loader", frame.f_locals.get("self"))
        if isinstance(loader, sys.modules["torch.utils.data"].DataLoader):
            _note_loader(consumer, loader, dataset)
            break
    for frame in _callers(ACCELERATE):
        if _note_accelerate(consumer, frame.f_locals.get("self")):
            break
    return consumer


def _note_loader(consumer: Consumer, loader: Any, dataset: object) -> None:
    consumer.workers = loader.num_workers
    if dataset is loader.dataset or dataset is getattr(loader.dataset, "dataset", None):
        consumer.batch_size, consumer.drop_last = loader.batch_size or 0, loader.drop_last
    if (state := getattr(loader, "next_iter_state", None)) and consumer.workers:
        consumer.first_worker = (state.get("_snapshot", {}).get("_last_yielded_worker_id", -1) + 1) % consumer.workers
        consumer.finished = bool(state.get("_iterator_finished"))


def _note_accelerate(consumer: Consumer, loader: Any) -> bool:
    accelerate: Any = sys.modules[ACCELERATE]
    # Its loaders give a false `__class__`.
    if issubclass(type(loader), accelerate.DataLoaderDispatcher):
        consumer.deals, consumer.joined = True, 1 if loader.split_batches else loader.state.num_processes
    elif issubclass(type(loader), accelerate.DataLoaderShard):
        consumer.deals = isinstance(loader.dataset, accelerate.IterableDatasetShard)
    else:
        return False
    return True
