"""Who is reading a dataset: a DataLoader, Accelerate or Lightning.

None of them tells a dataset that it deals the rows out itself, reads ahead or is resuming, and each of those would lose
rows. So this looks at who is calling. A forked worker still has its parent's calls beneath its own.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

_LOADERS = ("torch.utils.data.", "torchdata.")
_ACCELERATE = "accelerate.data_loader"
_LIGHTNING = ("lightning.pytorch.loops.", "pytorch_lightning.loops.")


@dataclass
class Consumer:
    batch_size: int = 0
    """That of a DataLoader that batches the dataset's rows."""
    drop_last: bool = False
    workers: int = 0
    deals: bool = False
    """Whether Accelerate divides the rows among the ranks."""
    dispatched: int = 0
    """How many batches Accelerate joins on the first rank and cuts up again. 0 if each rank reads for itself."""
    ahead: int = 0
    """How many of the dataset's rows the trainer holds that it has not used."""
    epoch: int | None = None
    """Lightning's, which it tells only to samplers."""
    skip: int = 0
    """The steps that Lightning had taken in that epoch before its checkpoint."""
    skips: bool = False
    """Whether Accelerate leaves out the first batches itself."""
    accelerated: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "accelerated": None}

    @property
    def replays(self) -> bool:
        """Whether it may resume by making the epoch again, with no state from the dataset."""
        return self.deals or self.epoch is not None


def _callers(*modules: str) -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if (name := str(frame.f_globals.get("__name__"))).startswith(modules):
            yield name, frame
        frame = frame.f_back


def called_by(module: str, function: str | None = None) -> bool:
    return any(function in (None, frame.f_code.co_name) for _, frame in _callers(module))


def called_by_accelerate_itself() -> bool:
    return called_by(_ACCELERATE, "__iter__")


def find_consumer(dataset: object) -> Consumer:
    consumer = Consumer()
    for _, frame in _callers(*_LOADERS):
        loader = frame.f_locals.get("loader", frame.f_locals.get("self"))
        if isinstance(loader, sys.modules["torch.utils.data"].DataLoader):
            consumer.workers = loader.num_workers
            if dataset is loader.dataset or dataset is getattr(loader.dataset, "dataset", None):
                consumer.batch_size, consumer.drop_last = loader.batch_size or 0, loader.drop_last
            break
    _note_accelerate(consumer)
    _note_lightning(consumer)
    return consumer


def _note_accelerate(consumer: Consumer) -> None:
    accelerate: Any = sys.modules.get(_ACCELERATE)
    for _, frame in _callers(_ACCELERATE):
        loader: Any = frame.f_locals.get("self")
        if issubclass(type(loader), accelerate.DataLoaderDispatcher | accelerate.DataLoaderShard):
            ranks = (
                1 if getattr(loader, "split_batches", False) else sys.modules["accelerate"].PartialState().num_processes
            )
            consumer.deals, consumer.accelerated = True, loader
            if issubclass(type(loader), accelerate.DataLoaderDispatcher):
                consumer.dispatched = ranks
            elif isinstance(loader.dataset, accelerate.IterableDatasetShard):
                ranks = 1 if loader.dataset.split_batches else loader.dataset.num_processes
            consumer.ahead = ranks * max(consumer.batch_size, 1)
            consumer.skips = bool(getattr(loader, "skip_batches", 0))
            return


def _note_lightning(consumer: Consumer) -> None:
    frames = [(name.rpartition(".")[2], frame) for name, frame in _callers(*_LIGHTNING)]
    fetching = [frame for name, frame in frames if name == "fetchers" and frame.f_code.co_name == "__iter__"]
    loops = [(name, frame) for name, frame in frames if name.endswith("_loop")]
    if not fetching or not loops or loops[0][0] not in ("fit_loop", "training_epoch_loop"):
        return
    fetcher, trainer = fetching[0].f_locals["self"], loops[0][1].f_locals["self"].trainer
    if _is_unsized(fetcher.combined_loader):
        consumer.ahead = getattr(fetcher, "prefetch_batches", 0) * max(consumer.batch_size, 1)
    epochs, batches = trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_loop.batch_progress
    consumer.epoch = epochs.processed
    if trainer.fit_loop.restarting and loops[0][0] == "fit_loop" and epochs.started > epochs.processed:
        consumer.epoch, consumer.skip = (
            (epochs.started, 0) if batches.is_last_batch else (epochs.processed, batches.current.processed)
        )


def _is_unsized(loaders: Any) -> bool:
    try:
        return not all(len(each) >= 0 for each in loaders.flattened)
    except (TypeError, NotImplementedError):
        return True
