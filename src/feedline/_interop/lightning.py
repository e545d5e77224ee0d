"""Lightning, which tells the epoch only to samplers, reads ahead of a dataset that has no length, and saves no state
for a plain DataLoader. A dataset has no say in any of that, so the function that prepares Lightning's loaders is
wrapped. The wrapper changes nothing for other datasets.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch.utils.data

from feedline._interop.consumers import called_by
from feedline._interop.hooks import fits, wrap
from feedline._interop.steps import Steps, dataset_of, note_of, rebuilt
from feedline._interop.torch import Controls, TorchDataset
from feedline._interop.torch_pass import TRAINER
from feedline.errors import PlanError

_CYCLE = 1 << 20
"""Added to the epoch each time that a CombinedLoader starts its shorter loader again, so that no order comes twice."""
_NEEDED = (
    *(f"loops.{name}_loop._process_dataloader" for name in ("fit", "evaluation", "prediction")),
    *(f"loops.fit_loop._FitLoop.{name}" for name in ("on_load_checkpoint", "on_advance_end")),
    "loops.fit_loop._FitLoop._load_combined_loader_states",
)
_resumed: weakref.WeakSet[Any] = weakref.WeakSet()
"""Loops that have loaded a checkpoint and not ended an epoch since. Before 2.5.3, they do not say so themselves."""


def adapt(lightning: Any) -> None:
    readers = tuple(f"{lightning.__name__}.{name}" for name in ("loops.", "trainer."))
    if not fits(lightning, _NEEDED, readers, "2.2 to 2.6"):
        return
    for name, wrapper in ("fit", _for_training), ("evaluation", _for_evaluation), ("prediction", _for_evaluation):
        wrap(getattr(lightning.loops, f"{name}_loop"), "_process_dataloader", wrapper)
    wrap(lightning.loops.fit_loop._FitLoop, "on_load_checkpoint", _on_load)
    wrap(lightning.loops.fit_loop._FitLoop, "on_advance_end", _on_epoch_end)


def _is_resuming(loop: Any) -> bool:
    return bool(getattr(loop, "is_resuming", loop in _resumed))


def _on_epoch_end(original: Callable[..., Any], loop: Any, *others: Any, **options: Any) -> Any:
    _resumed.discard(loop)
    return original(loop, *others, **options)


def _on_load(original: Callable[..., Any], loop: Any, *others: Any, **options: Any) -> Any:
    """`estimated_stepping_batches` starts the loaders before the checkpoint is read, and they would never get it."""
    _resumed.add(loop)
    loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
    if any(isinstance(each, _TrainingLoader) or _out_of_reach(each) for each in loaders):
        loop._combined_loader.reset()
        loop._combined_loader = loop._data_fetcher = None
    return original(loop, *others, **options)


def _for_training(original: Callable[..., Any], trainer: Any, *others: Any, **options: Any) -> Any:
    loader = original(trainer, *others, **options)
    # A CombinedLoader keeps what an earlier fit put in it.
    loader = loader._given if isinstance(loader, _TrainingLoader) else loader
    if (datasets := _out_of_reach(loader)) and _is_resuming(trainer.fit_loop):
        _resume_between_epochs(loader, datasets, _Progress(trainer))
    return loader if dataset_of(loader) is None else _TrainingLoader(loader, trainer)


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
        if Controls(dataset).upcoming().state is not None:
            continue  # The program has loaded a state itself.
        if progress.within_epoch and progress.steps and not progress.no_step_left:
            raise PlanError(
                f"this checkpoint was saved after {progress.steps} steps of an epoch, whose rows would now come again, "
                f"as this {type(loader).__name__} saves no position. Use a checkpoint from an epoch's end. To resume "
                "anywhere, give fit a DataLoader that does not override __iter__, over to_torch() itself"
            )
        dataset.set_epoch(progress.epoch)


def _for_evaluation(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    loader = original(*arguments, **options)
    if (dataset := dataset_of(loader)) is None or not getattr(loader, "batch_size", None):
        return loader
    return rebuilt(loader, Controls(dataset).sharing, loader.batch_size)[0]


class _TrainingLoader:
    """Stands in for the user's loader, whose attributes it has."""

    def __init__(self, loader: Any, trainer: Any) -> None:
        dataset = dataset_of(loader)
        assert dataset is not None
        self._given, self._loop = loader, trainer.fit_loop
        self._progress = _Progress(trainer)
        self._steps = Steps(loader, Controls(dataset).sharing, getattr(loader, "batch_size", None))
        self._steps.original.answer_with(self.state_dict)
        self._resuming, self._foreign = _is_resuming(self._loop), False
        self._epoch = self._first_step = 0
        if self._resuming:
            self._progress.settle()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_given"), name)

    @property
    def _iterator(self) -> Any:
        """Where Lightning looks for persistent workers to stop."""
        return getattr(self._steps.loader, "_iterator", None)

    @_iterator.setter
    def _iterator(self, nothing: None) -> None:
        self._steps.end_workers()

    def __len__(self) -> int:
        return len(self._steps)

    def state_dict(self) -> dict[str, Any]:
        if self._foreign:
            return dict(self._given.state_dict())
        unused = self._steps.given - (self._progress.steps - self._first_step)
        return self._steps.state(max(unused, 0), done=self._progress.no_step_left)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # In a checkpoint from feedline 0.1.0, a StatefulDataLoader has its own kind of state.
        self._foreign = TRAINER not in state and self._given is not self._steps.original.dataset
        (self._given if self._foreign else self._steps.original.dataset).load_state_dict(state)

    def __iter__(self) -> Iterator[Any]:
        progress, loaded = self._progress, self._steps.original.upcoming().state
        resuming, self._resuming = self._resuming and progress.within_epoch, False
        self._foreign &= resuming
        if self._foreign:
            return itertools.chain(self._given)
        if called_by(type(self._loop._combined_loader).__module__, "__next__"):
            self._epoch, self._first_step = self._epoch + _CYCLE, self._loop._data_fetcher.fetched
            return self._run(self._epoch)
        self._epoch, self._first_step = progress.epoch, 0
        if not resuming:
            # A state that the user has loaded stands, and one of Lightning's is from an epoch that has ended.
            return self._run(self._epoch, None if _is_resuming(self._loop) else loaded)
        if progress.no_step_left:
            self._steps.original.choose(self._epoch + 1)
            return iter(())
        if loaded is None:
            # From feedline 0.1.0, a plain DataLoader has only Lightning's count.
            return itertools.islice(self._run(self._epoch), progress.steps, None)
        self._epoch = loaded["states"][0]["epoch"]
        alone = len(self._loop._combined_loader.flattened) == 1
        if note_of(loaded).get("layout") != self._steps.layout and self._steps.sized and alone:
            # Lightning ends the epoch when its count reaches the length, which is another one now.
            try:
                progress.steps = len(self) - self._steps.count(self._epoch, loaded)
            except Exception as error:
                return _raising(error)
        self._first_step = progress.steps
        return self._run(self._epoch, loaded)

    def _run(self, epoch: int, loaded: Any = None) -> Iterator[Any]:
        if loaded is not None:
            epoch = loaded["states"][0]["epoch"]
        elif (named := self._steps.original.upcoming().named) is not None:
            epoch = named
        yield from self._steps.run(epoch, loaded)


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
            self._loop.epoch_loop._batches_that_stepped += in_step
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
