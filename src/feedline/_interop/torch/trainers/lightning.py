"""Lightning, which tells the epoch only to samplers, reads ahead of a dataset that has no length, and saves no state
for a plain DataLoader. A dataset has no say in any of that, so `Strategy.process_dataloader` is wrapped, to put another
loader in place of one over feedline's dataset. The wrappers change nothing for other datasets.
"""

from __future__ import annotations

import itertools
import math
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch.utils.data

from feedline._interop.call_stack import called_by
from feedline._interop.patching import wrap
from feedline._interop.torch.dataset import TorchDataset
from feedline._interop.torch.epoch_counter import TRAINER_KEY, LoadedState
from feedline._interop.torch.trainers.resumable_loader import ResumableLoader, dataset_of
from feedline._interop.torch.versions import is_supported
from feedline.errors import PlanError

_CYCLE = 1 << 20
"""Added to the epoch each time that a CombinedLoader starts its shorter loader again, so that no order comes twice."""
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_NEEDED = ("strategies.Strategy.process_dataloader", "strategies.Strategy.connect", "utilities.CombinedLoader.reset")
_LOGGER_STEP = "_batches_that_stepped"
"""The key under which Lightning's checkpoints hold the step that loggers show."""
_wrapped: weakref.WeakSet[type] = weakref.WeakSet()
_resumed: weakref.WeakSet[Any] = weakref.WeakSet()
"""Loops that have loaded a checkpoint and not ended an epoch since. Before 2.5.3, they do not say so themselves."""


def adapt(lightning: Any) -> None:
    readers = tuple(f"{lightning.__name__}.{name}" for name in ("loops.", "trainer."))
    if is_supported(lightning, "2.2", "2.6", _NEEDED, readers):
        _wrap_strategies(lightning.strategies.Strategy)
        wrap(lightning.strategies.Strategy, "connect", _on_connect)
        wrap(lightning.utilities.CombinedLoader, "reset", _on_reset)


def _wrap_strategies(kind: Any) -> None:
    for owner in kind.__mro__:
        if "process_dataloader" in vars(owner) and owner not in _wrapped:
            _wrapped.add(owner)
            wrap(owner, "process_dataloader", _process_dataloader)
    for subclass in kind.__subclasses__():
        _wrap_strategies(subclass)


def _on_connect(original: Callable[..., Any], strategy: Any, *others: Any, **options: Any) -> Any:
    """Its class may have been defined since `adapt`."""
    _wrap_strategies(type(strategy))
    return original(strategy, *others, **options)


def _on_reset(original: Callable[..., Any], combined: Any) -> None:
    original(combined)
    for loader in combined.flattened:
        if isinstance(loader, _TrainingLoader):
            loader._steps.end_workers()


def _process_dataloader(original: Callable[..., Any], strategy: Any, dataloader: Any) -> Any:
    # A CombinedLoader keeps what an earlier fit put in it.
    loader = original(strategy, dataloader._given if isinstance(dataloader, _TrainingLoader) else dataloader)
    if not called_by(tuple(f"{name}.loops.fit_loop" for name in _PACKAGES), "setup_data"):
        size = dataset_of(loader) is not None and getattr(loader, "batch_size", None)
        return ResumableLoader(loader, size, loader.collate_fn).loader if size else loader
    trainer = strategy.lightning_module.trainer
    _wrap_loop(trainer)
    if (datasets := _out_of_reach(loader)) and _is_resuming(trainer.fit_loop):
        _resume_between_epochs(loader, datasets, _Progress(trainer))
    return loader if dataset_of(loader) is None else _TrainingLoader(loader, trainer)


def _wrap_loop(trainer: Any) -> None:
    loop = trainer.fit_loop
    if type(loop) not in _wrapped:
        _wrapped.add(type(loop))
        wrap(type(loop), "load_state_dict", _on_load)
        wrap(type(loop), "on_advance_end", _on_epoch_end)
        if trainer.ckpt_path and loop.epoch_progress.total.ready:
            _resumed.add(loop)


def _is_resuming(loop: Any) -> bool:
    return bool(getattr(loop, "is_resuming", loop in _resumed))


def _on_epoch_end(original: Callable[..., Any], loop: Any, *others: Any, **options: Any) -> Any:
    _resumed.discard(loop)
    return original(loop, *others, **options)


def _on_load(original: Callable[..., Any], loop: Any, *others: Any, **options: Any) -> None:
    """`estimated_stepping_batches` starts the loaders before the checkpoint is read, and they would never get it."""
    original(loop, *others, **options)
    _resumed.add(loop)
    trainer = loop.trainer
    if any(isinstance(each, _TrainingLoader) or _out_of_reach(each) for each in _train_loaders(trainer)):
        loop.teardown()
        # With this, a reload is due in any epoch.
        every, trainer.reload_dataloaders_every_n_epochs = trainer.reload_dataloaders_every_n_epochs, -math.inf
        try:
            loop.setup_data()
        finally:
            trainer.reload_dataloaders_every_n_epochs = every


def _train_loaders(trainer: Any) -> list[Any]:
    lightning = sys.modules[type(trainer.fit_loop).__module__.partition(".loops.")[0]]
    return list(lightning.utilities.CombinedLoader(trainer.train_dataloader).flattened)


def _out_of_reach(loader: Any) -> list[TorchDataset]:
    """feedline's datasets in a loader that cannot be made anew, and that saves no state of its own."""
    if dataset_of(loader) is not None or hasattr(loader, "load_state_dict"):
        return []
    dataset = getattr(loader, "__dict__", {}).get("dataset")
    found = [dataset]
    if isinstance(dataset, torch.utils.data.IterableDataset):
        found += vars(dataset).values()
    if isinstance(dataset, torch.utils.data.ChainDataset) and isinstance(dataset.datasets, list | tuple):
        found += dataset.datasets
    return [each for each in found if isinstance(each, TorchDataset)]


def _resume_between_epochs(loader: Any, datasets: list[TorchDataset], progress: _Progress) -> None:
    progress.settle()
    for dataset in datasets:
        if dataset._next_pass().loaded is not None:
            continue  # The program has loaded a state itself.
        if progress.within_epoch and progress.steps and not progress.no_step_left:
            raise PlanError(
                f"this checkpoint was saved after {progress.steps} steps of an epoch, whose rows would now come again, "
                f"as this {type(loader).__name__} saves no position",
                "Use a checkpoint from an epoch's end",
                "To resume anywhere, give fit a DataLoader that does not override __iter__, over to_torch() itself",
            )
        dataset.set_epoch(progress.epoch)


class _TrainingLoader:
    """Stands in for the user's loader, whose attributes it has."""

    def __init__(self, loader: Any, trainer: Any) -> None:
        self._given, self._trainer, self._progress = loader, trainer, _Progress(trainer)
        self._steps = ResumableLoader(loader, getattr(loader, "batch_size", None))
        self._dataset = self._steps.original
        self._dataset._trainer_state = self.state_dict
        self._resuming, self._foreign = _is_resuming(trainer.fit_loop), False
        self._epoch = self._fetched = 0
        if self._resuming:
            self._progress.settle()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_given"), name)

    @property
    def worker_init_fn(self) -> Any:
        """Lightning sets it afterwards, to seed the workers."""
        return self._given.worker_init_fn

    @worker_init_fn.setter
    def worker_init_fn(self, function: Any) -> None:
        self._given.worker_init_fn = self._steps.options["worker_init_fn"] = function

    def __len__(self) -> int:
        return len(self._steps)

    def state_dict(self) -> dict[str, Any]:
        if self._foreign:
            return dict(self._given.state_dict())
        return self._steps.state(max(self._fetched - self._progress.steps, 0), done=self._progress.no_step_left)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # In a checkpoint from feedline 0.1.0, a StatefulDataLoader has its own kind of state.
        self._foreign = TRAINER_KEY not in state and self._given is not self._dataset
        (self._given if self._foreign else self._dataset).load_state_dict(state)

    def __iter__(self) -> Iterator[Any]:
        resuming, self._resuming = self._resuming and self._progress.within_epoch, False
        self._foreign &= resuming
        if called_by(tuple(f"{name}.utilities.combined_loader" for name in _PACKAGES), "__next__"):
            self._epoch += _CYCLE
            return self._counted(self._run(self._epoch))
        self._epoch, loaded = self._progress.epoch, self._dataset._next_pass().loaded
        if resuming:
            batches = self._resumed(loaded)
        else:
            # A state that the user has loaded stands, and one of Lightning's is from an epoch that has ended.
            batches = self._run(self._epoch, None if _is_resuming(self._trainer.fit_loop) else loaded)
        self._fetched = self._progress.steps if resuming else 0
        return self._counted(batches)

    def _resumed(self, loaded: LoadedState | None) -> Iterable[Any]:
        progress = self._progress
        if self._foreign:
            return self._given  # type: ignore[no-any-return]
        if progress.no_step_left:
            self._dataset._set_next_pass(self._epoch + 1)
            return ()
        if loaded is None:
            # From feedline 0.1.0, a plain DataLoader has only Lightning's count.
            return itertools.islice(self._run(self._epoch), progress.steps, None)
        self._epoch, alone = loaded.epoch, len(_train_loaders(self._trainer)) == 1
        if loaded.trainer_info.get("layout") != self._steps.layout and self._steps.sized and alone:
            # Lightning ends the epoch when its count reaches the length, which is another one now.
            try:
                progress.steps = len(self) - self._steps.count(self._epoch, loaded)
            except Exception as error:
                return _raising(error)
        return self._run(self._epoch, loaded)

    def _run(self, epoch: int, loaded: LoadedState | None = None) -> Iterator[Any]:
        named = self._dataset._next_pass().named
        yield from self._steps.run(loaded.epoch if loaded else epoch if named is None else named, loaded)

    def _counted(self, batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            self._fetched += 1
            yield batch


def _raising(error: Exception) -> Iterator[Any]:
    """Lightning would hide an error from `iter` behind one of its own."""
    yield from ()
    raise error


class _Progress:
    """Lightning's counts of epochs, and of the steps in the current one."""

    def __init__(self, trainer: Any) -> None:
        self._loop, self._limit = trainer.fit_loop, trainer.limit_train_batches
        self._epochs, self._batches = self._loop.epoch_progress, self._loop.epoch_loop.batch_progress

    @property
    def epoch(self) -> int:
        return int(self._epochs.current.processed)

    @property
    def within_epoch(self) -> bool:
        return bool(self._epochs.current.started > self.epoch)

    @property
    def steps(self) -> int:
        """Those that have been trained on. One that was interrupted is taken again."""
        return int(self._batches.current.processed)

    @steps.setter
    def steps(self, steps: int) -> None:
        counts, more = self._batches.current, steps - self.steps
        for name in "ready", "started", "processed", "completed":
            setattr(counts, name, getattr(counts, name) + more)

    @property
    def no_step_left(self) -> bool:
        limited = isinstance(self._limit, int) and self.steps >= self._limit
        return bool(self._batches.is_last_batch or limited) and self._batches.current.ready == self.steps

    def settle(self) -> None:
        """Make a checkpoint's counts say whether its epoch has batches left, or Lightning would leave some out.

        It counts an epoch that `max_steps` cut short as ended. After a checkpoint at an epoch's last batch, it takes
        the next epoch as ended too if it is counting steps or the loader has no length.
        """
        in_step = self._batches.current.completed < self.steps
        if not self.steps or self._epochs.current.ready > self._epochs.current.started:
            return
        if self.no_step_left and (in_step or not self.within_epoch):
            self._batches.total.completed = self._batches.total.processed
            saved = self._loop.epoch_loop.on_save_checkpoint()
            if _LOGGER_STEP in saved:
                self._loop.epoch_loop.on_load_checkpoint(saved | {_LOGGER_STEP: saved[_LOGGER_STEP] + in_step})
            self._batches.reset_on_run()
            self._count_ended_epochs(less=0)
            self._loop.epoch_loop.restarting = False
        elif not self.within_epoch:
            self._count_ended_epochs(less=1)
            self._loop.restarting = True
        elif in_step and not hasattr(self._loop, "update_restart_stage"):
            # Before 2.5, it would forget the step in which it saved, and later checkpoints would be a batch behind.
            for counts in self._batches.total, self._batches.current:
                counts.completed = counts.processed

    def _count_ended_epochs(self, less: int) -> None:
        for counts in self._epochs.total, self._epochs.current:
            counts.processed = counts.completed = counts.started - less
