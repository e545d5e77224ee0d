"""Accelerate, and with it Hugging Face's Trainer.

Left to itself, Accelerate deals an iterable dataset's rows again, fills the last step with repeated rows and forgets
the epoch in its checkpoints. A dataset has no say in any of that, so `Accelerator.prepare_data_loader` is wrapped. The
wrapper changes nothing for other datasets, and `gather` nothing for an accelerator that has none of feedline's.
"""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.utils.data

from feedline._interop.consumers import ACCELERATE, called_by
from feedline._interop.hf_trainer import epochs_to_skip
from feedline._interop.hooks import fits, wrap
from feedline._interop.ordered_steps import OrderedSteps, as_it_is
from feedline._interop.steps import Steps, dataset_of, note_of, other_layout
from feedline._interop.torch import Controls
from feedline._plan import properties
from feedline._runtime.distributed.peers import find_peers
from feedline.errors import PlanError

_FILE = "feedline.json"
_STAND_IN = "_feedline_skips_stand_in"
_DATA_PARALLEL = ("dp", "dp_replicate", "dp_shard", "fsdp")
_NEEDED = (
    *("Accelerator.prepare_data_loader", "Accelerator.gather", "Accelerator.non_blocking"),
    *("Accelerator.use_stateful_dataloader", "data_loader.DataLoaderShard._update_state_dict"),
)


def adapt(accelerate: Any) -> None:
    if fits(accelerate, _NEEDED, (ACCELERATE,), "0.34 to 1.16"):
        wrap(accelerate.Accelerator, "prepare_data_loader", _prepare)
        wrap(accelerate.Accelerator, "gather", _gather)


def _prepare(original: Callable[..., Any], accelerator: Any, data_loader: Any, *others: Any, **options: Any) -> Any:
    if (steps := _steps_for(accelerator, data_loader)) is None:
        return original(accelerator, data_loader, *others, **options)
    if not hasattr(accelerator, "_feedline_checkpoints"):
        accelerator._feedline_checkpoints = _Checkpoints(accelerator)
    feed = _Feed(steps, data_loader, accelerator._feedline_checkpoints)
    on_device = others[0] if others else options.get("device_placement")
    loader = sys.modules[ACCELERATE].DataLoaderShard(
        feed,
        device=accelerator.device if (accelerator.device_placement if on_device is None else on_device) else None,
        use_stateful_dataloader=accelerator.use_stateful_dataloader,
        _non_blocking=accelerator.non_blocking,
        batch_size=None,
        collate_fn=as_it_is,
    )
    feed.prepared, loader._is_accelerate_prepared = weakref.ref(loader), True
    weakref.finalize(loader, steps.end_workers)
    return original(accelerator, loader)


def _steps_for(accelerator: Any, loader: Any) -> Steps | None:
    """None where Accelerate is left to deal the rows."""
    dataset, world = dataset_of(loader), accelerator.num_processes
    if dataset is None or dataset is loader or getattr(loader, "_is_accelerate_prepared", False):
        return None
    sharing, size, peers = Controls(dataset).sharing, loader.batch_size, find_peers()
    if (peers.world if peers else 1) != world or accelerator.distributed_type in ("XLA", "MEGATRON_LM"):
        return None
    dealt = world == 1 or sharing.sharded or sharing.group is not None
    if not dealt and (not sharing.distributed or _shares_batches(accelerator)):
        return None
    if accelerator.split_batches:
        if size is None or size % world:
            return None
        size //= world
    # The rows of an evaluation are gathered step by step, and must then be in the dataset's order.
    ordered = sharing.even == "pad" or not (properties.reordered(sharing.whole) or properties.endless(sharing.whole))
    if ordered and world > 1 and sharing.automatic and not sharing.group:
        return OrderedSteps(loader, dataclasses.replace(sharing, replicated=True), size)
    return Steps(loader, sharing, size)


def _shares_batches(accelerator: Any) -> bool:
    """Whether some ranks are to get the same rows, as in tensor parallelism."""
    if hasattr(accelerator, "_prepare_device_mesh"):
        mesh = accelerator._prepare_device_mesh()
    elif accelerator.distributed_type == "TP":
        return True
    else:
        mesh = getattr(accelerator, "torch_device_mesh", None)
    return mesh is not None and any(
        name not in _DATA_PARALLEL and size > 1 for name, size in zip(mesh.mesh_dim_names, mesh.shape)
    )


class _Feed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The dataset of a prepared loader, whose rows are this rank's batches.

    `skip_first_batches` builds another loader around the same dataset, so nothing can be kept in the loader.
    """

    def __init__(self, steps: Steps, given: Any, checkpoints: _Checkpoints) -> None:
        self.steps, self.batch_size, self._checkpoints = steps, given.batch_size, checkpoints
        self.prepared: Callable[[], Any] = lambda: None
        self._number = checkpoints.add(self)
        self._epochs_skipped: int | None = None
        """How far Trainer's count of epochs is behind, once that is known."""
        self.load_state_dict = steps.original.dataset.load_state_dict
        steps.original.answer_with(self.state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": self.prepared()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        self.prepared = (lambda: None) if state["prepared"] is None else weakref.ref(state["prepared"])

    def __len__(self) -> int:
        """Steps for the loader. Anyone else who asks, as in `len(loader.dataset)`, means the rows of all ranks."""
        if sys._getframe(1).f_globals["__name__"].startswith(("torch.utils.data.", "torchdata.")):
            return len(self.steps)
        return self.steps.original.length_of_all()

    def set_epoch(self, epoch: int) -> None:
        # Each loader also counts its own passes, from 0 whatever has been loaded.
        if not called_by(ACCELERATE, "__iter__"):
            self.steps.original.dataset.set_epoch(epoch + (self._epochs_skipped or 0))

    def state_dict(self) -> dict[str, Any]:
        # The loader holds one batch more than it has given, but it asks its StatefulDataLoader before reading that.
        done = self.steps.exhausted
        return self.steps.state(not done and not called_by(ACCELERATE, "_update_state_dict"), done=done)

    def record(self) -> dict[str, Any]:
        return {"state": self.state_dict(), "open": self.steps.running}

    def __iter__(self) -> Iterator[Any]:
        loader = sys.modules["accelerate.state"].GradientState().active_dataloader
        if getattr(loader, "dataset", None) is not self:
            loader = SimpleNamespace(dataset=self, skip_batches=0)  # Read as `loader.dataset`, with no loader.
        self.steps.original.answer_with(self.state_dict)
        if vars(loader).pop(_STAND_IN, False):
            loader.skip_batches = 0
        if (start := self._start(loader)) is not None:
            yield from self.steps.run(*start)
        if (start is None or not self.steps.given) and not isinstance(loader, SimpleNamespace):
            # Older releases give None as the batch of an empty pass, so there is one for them to skip.
            vars(loader).update({_STAND_IN: not loader.skip_batches, "skip_batches": loader.skip_batches or 1})
            yield {}
        if start is not None and isinstance(self.steps, OrderedSteps) and self.steps.remainder:
            loader.remainder = self.steps.remainder

    def _start(self, loader: Any) -> tuple[int, Any] | None:
        """The epoch of the pass that begins, and any state. None if the epoch that is asked for has no step left."""
        upcoming, record = self.steps.original.upcoming(), self._checkpoints.loaded.pop(self._number, None)
        prepared, loaded = self.prepared(), upcoming.state
        if loader is not prepared and getattr(prepared, "use_stateful_dataloader", False):
            prepared.base_dataloader.next_iter_state = None  # Or it would be resumed again after this epoch.
        if loaded is None and record is not None and upcoming.named in (None, record["state"]["epoch"]):
            loaded = {"states": [record["state"]], "allow_new_weights": False}
        if loaded is None:
            first = self._epochs_skipped is None
            behind = epochs_to_skip(self.steps, upcoming.epoch, loader) if first else 0
            self._epochs_skipped = (self._epochs_skipped or 0) + behind
            return upcoming.epoch + behind, None
        epoch, note, skip = loaded["states"][0]["epoch"], note_of(loaded), loader.skip_batches
        if skip and skip != note.get("steps"):
            if note and note["layout"] != self.steps.layout:
                raise other_layout(note, self.steps.layout)
            return epoch, None
        if note.get("done"):
            self.steps.original.choose(epoch + 1)
            return None if skip or upcoming.named == epoch else (epoch + 1, None)
        if skip or upcoming.state is not None:
            loader.skip_batches = 0  # The state leads straight there.
            return epoch, loaded
        # The program did not ask to go on, but it may be about to skip the batches in a loop of its own.
        if record["open"] and note["steps"] and loader is prepared:
            raise PlanError(
                f"this checkpoint was saved after {note['steps']} steps of an epoch, whose rows would now come again. "
                f"Go on with accelerator.skip_first_batches(loader, {note['steps']}), or with 0 to repeat them, or "
                "give the dataset to accelerator.register_for_checkpointing in both runs"
            )
        abandoned = not record["open"] and note["steps"] > 0 and upcoming.named is None
        return epoch + abandoned, None


class _Checkpoints:
    """Puts the state of each loader into what `save_state` writes, by the order in which they were prepared."""

    def __init__(self, accelerator: Any) -> None:
        self.loaded: dict[int, Any] = {}
        self._feeds: weakref.WeakValueDictionary[int, _Feed] = weakref.WeakValueDictionary()
        self._count = 0
        self._writes = accelerator.is_main_process or (
            accelerator.is_local_main_process and accelerator.project_configuration.save_on_each_node
        )
        accelerator.register_save_state_pre_hook(self._save)
        accelerator.register_load_state_pre_hook(self._load)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_feeds": dict(self._feeds)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _feeds=weakref.WeakValueDictionary(state["_feeds"]))

    def add(self, feed: _Feed) -> int:
        self._feeds[self._count] = feed
        self._count += 1
        return self._count - 1

    def _save(self, models: Any, weights: Any, folder: str) -> None:
        if self._writes:
            records = {number: self.loaded.get(number) or feed.record() for number, feed in self._feeds.items()}
            with open(os.path.join(folder, _FILE), "w") as file:
                json.dump(records, file)

    def _load(self, models: Any, folder: str) -> None:
        if os.path.exists(path := os.path.join(folder, _FILE)):
            with open(path) as file:
                self.loaded = {int(number): record for number, record in json.load(file).items()}


def _gather(original: Callable[..., Any], accelerator: Any, tensor: Any, *others: Any, **options: Any) -> Any:
    """The ranks' last batches may differ in size, which a collective does not allow."""
    if not hasattr(accelerator, "_feedline_checkpoints") or accelerator.num_processes == 1:
        return original(accelerator, tensor, *others, **options)
    loader = accelerator.gradient_state.active_dataloader
    gather = partial(_gather_uneven, lambda each: original(accelerator, each, *others, **options), loader)
    return sys.modules["accelerate.utils"].recursively_apply(gather, tensor, error_on_other_type=True)


def _gather_uneven(gather: Callable[[Any], Any], loader: Any, tensor: Any) -> Any:
    if not tensor.ndim:
        return gather(tensor)
    feed = getattr(loader, "dataset", None)
    if isinstance(feed, _Feed) and tensor.shape == (feed.batch_size,) and _in_evaluation():
        # Trainer weighs a batch's loss by repeating it for a full batch, however few rows there were.
        tensor = tensor[: feed.steps.sizes[-1 if loader.end_of_dataloader else -2]]
    lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    if min(lengths) == (longest := max(lengths)):
        return gather(tensor)
    padded = torch.cat([tensor, tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))])
    return torch.cat([part[:length] for part, length in zip(gather(padded).split(longest), lengths)])


def _in_evaluation() -> bool:
    return called_by("transformers.trainer", "evaluation_loop")
