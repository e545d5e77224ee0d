"""Accelerate, and with it Hugging Face's Trainer.

Left to itself, Accelerate deals an iterable dataset's rows again, fills the last step with repeated rows and forgets
the epoch in its checkpoints. A dataset has no say in any of that, so its `prepare_data_loader` is wrapped. The
wrapper changes nothing for other datasets, and `gather` nothing for an accelerator that has none of feedline's.
"""

from __future__ import annotations

import inspect
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import torch
import torch.utils.data

from feedline._interop.call_stack import called_by, caller_locals
from feedline._interop.patching import wrap
from feedline._interop.torch.epoch_counter import LoadedState
from feedline._interop.torch.loader_info import ACCELERATE, LOADERS, LoaderInfo
from feedline._interop.torch.sharding import RankPlan
from feedline._interop.torch.trainers.hf_trainer import epochs_to_skip
from feedline._interop.torch.trainers.resumable_loader import OrderedLoader, ResumableLoader, dataset_of, no_collation
from feedline._interop.torch.versions import is_supported
from feedline._plan import properties
from feedline._runtime.distributed.peers import find_peers
from feedline.errors import PlanError

_FILE = "feedline.json"
_STAND_IN = "_feedline_skips_stand_in"
_DATA_PARALLEL = ("dp", "dp_replicate", "dp_shard", "fsdp")
_NEEDED = ("accelerator.prepare_data_loader", "Accelerator.prepare_data_loader", "Accelerator.gather")


def adapt(accelerate: Any) -> None:
    if is_supported(accelerate, "0.34", "1.16", _NEEDED, ACCELERATE):
        wrap(accelerate.accelerator, "prepare_data_loader", _prepare)
        wrap(accelerate.Accelerator, "gather", _gather)


def _prepare(original: Callable[..., Any], given: Any, *others: Any, **options: Any) -> Any:
    """Accelerate is given a loader of this rank's batches, as if there were one process."""
    if issubclass(type(given), sys.modules[ACCELERATE].DataLoaderShard) and isinstance(given.dataset, _PreparedDataset):
        return given
    accelerator = caller_locals("accelerate.accelerator", "prepare_data_loader").get("self")
    if accelerator is None or (steps := _steps_for(accelerator, given, options.get("torch_device_mesh"))) is None:
        return original(given, *others, **options)
    if not hasattr(accelerator, "_feedline_checkpoints"):
        accelerator._feedline_checkpoints = _Checkpoints(accelerator)
    dataset = _PreparedDataset(steps, given.batch_size, accelerator._feedline_checkpoints)
    batches = torch.utils.data.DataLoader(dataset, batch_size=None, collate_fn=no_collation)
    kept = {name: options[name] for name in ("put_on_device", "non_blocking", "use_stateful_dataloader")}
    loader = original(batches, accelerator.device, num_processes=1, process_index=0, dispatch_batches=False, **kept)
    dataset.prepared = weakref.ref(loader)
    weakref.finalize(loader, steps.end_workers)
    return loader


def _steps_for(accelerator: Any, given: Any, mesh: Any) -> ResumableLoader | None:
    """None where Accelerate is left to deal the rows."""
    dataset, world = dataset_of(given), accelerator.num_processes
    if dataset is None or dataset is given:
        return None
    spec, size, peers = dataset._spec, given.batch_size, find_peers()
    if (peers.world if peers else 1) != world or accelerator.distributed_type in ("XLA", "MEGATRON_LM"):
        return None
    dealt = world == 1 or spec.sharded or spec.group is not None
    if not dealt and (not spec.distributed or _shares_batches(accelerator, mesh)):
        return None
    if accelerator.split_batches:
        if size is None or size % world:
            return None
        size //= world
    # The rows of an evaluation are gathered step by step, and must then be in the dataset's order.
    ordered = spec.even == "pad" or not (properties.reordered(spec.whole) or properties.endless(spec.whole))
    return OrderedLoader(given, size) if ordered and not dealt else ResumableLoader(given, size)


def _shares_batches(accelerator: Any, mesh: Any) -> bool:
    """Whether some ranks are to get the same rows, as in tensor parallelism."""
    if mesh is None:
        return bool(accelerator.distributed_type == "TP")
    return any(name not in _DATA_PARALLEL and size > 1 for name, size in zip(mesh.mesh_dim_names, mesh.shape))


class _PreparedDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The dataset of a prepared loader, whose rows are this rank's batches.

    `skip_first_batches` builds another loader around the same dataset, so nothing can be kept in the loader.
    """

    def __init__(self, steps: ResumableLoader, batch_size: int | None, checkpoints: _Checkpoints) -> None:
        self.steps, self.batch_size, self._checkpoints = steps, batch_size, checkpoints
        self.prepared: Callable[[], Any] = lambda: None
        self._number = checkpoints.add(self)
        self._epochs_skipped: int | None = None
        """How far Trainer's count of epochs is behind, once that is known."""
        self.load_state_dict = steps.original.load_state_dict
        steps.original._trainer_state = self.state_dict

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": self.prepared()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        self.prepared = (lambda: None) if state["prepared"] is None else weakref.ref(state["prepared"])

    def __len__(self) -> int:
        """Steps for the loader. Anyone else who asks, as in `len(loader.dataset)`, means the rows of all ranks."""
        if cast(Any, inspect.currentframe()).f_back.f_globals["__name__"].startswith(LOADERS):
            return len(self.steps)
        return RankPlan(self.steps.original._spec, LoaderInfo(accelerate_deals=True), find_peers()).length()

    def set_epoch(self, epoch: int) -> None:
        # Each loader also counts its own passes, from 0 whatever has been loaded.
        if not called_by(ACCELERATE, "__iter__"):
            self.steps.original.set_epoch(epoch + (self._epochs_skipped or 0))

    def state_dict(self) -> dict[str, Any]:
        # The loader holds one batch more than it has given, but it asks its StatefulDataLoader before reading that.
        done = self.steps.exhausted
        return self.steps.state(not done and not called_by(ACCELERATE, "__iter__"), done=done)

    def record(self) -> dict[str, Any]:
        return {"state": self.state_dict(), "open": self.steps.running}

    def __iter__(self) -> Iterator[Any]:
        loader = sys.modules["accelerate.state"].GradientState().active_dataloader
        if getattr(loader, "dataset", None) is not self:
            loader = SimpleNamespace(dataset=self, skip_batches=0)  # Read as `loader.dataset`, with no loader.
        self.steps.original._trainer_state = self.state_dict
        if vars(loader).pop(_STAND_IN, False):
            loader.skip_batches = 0
        start, empty = self._start(loader), True
        for batch in self.steps.run(*start) if start else ():
            empty = False
            yield batch
        if empty and not isinstance(loader, SimpleNamespace):
            # Older releases give None as the batch of an empty pass, so there is one for them to skip.
            vars(loader).update({_STAND_IN: not loader.skip_batches, "skip_batches": loader.skip_batches or 1})
            yield {}
        if start and isinstance(self.steps, OrderedLoader) and self.steps.remainder:
            loader.remainder = self.steps.remainder

    def _start(self, loader: Any) -> tuple[int, LoadedState | None] | None:
        """The epoch of the pass that begins, and any state. None if the epoch that is asked for has no step left."""
        next_pass, record = self.steps.original._next_pass(), self._checkpoints.loaded.pop(self._number, None)
        prepared, loaded = self.prepared(), next_pass.loaded
        if loader is not prepared and getattr(prepared, "use_stateful_dataloader", False):
            prepared.base_dataloader.next_iter_state = None  # Or it would be resumed again after this epoch.
        if loaded is None and record is not None and next_pass.named in (None, record["state"]["epoch"]):
            loaded = LoadedState([record["state"]])
        if loaded is None:
            if self._epochs_skipped is not None:
                return next_pass.epoch, None
            self._epochs_skipped = epochs_to_skip(self.steps, next_pass.epoch, loader)
            return next_pass.epoch + self._epochs_skipped, None
        epoch, info, skip = loaded.epoch, loaded.trainer_info, loader.skip_batches
        if skip and skip != info.get("steps"):
            if info:
                self.steps.check_layout(info)
            return epoch, None
        if info.get("done"):
            self.steps.original._set_next_pass(epoch + 1)
            return None if skip or next_pass.named == epoch else (epoch + 1, None)
        if skip or next_pass.loaded is not None:
            loader.skip_batches = 0  # The state leads straight there.
            return epoch, loaded
        # The program did not ask to go on, but it may be about to skip the batches in a loop of its own.
        if record["open"] and info["steps"] and loader is prepared:
            raise PlanError(
                f"this checkpoint was saved after {info['steps']} steps of an epoch, whose rows would now come again",
                f"Go on with accelerator.skip_first_batches(loader, {info['steps']}), or with 0 to repeat them",
                "or give the dataset to accelerator.register_for_checkpointing in both runs",
            )
        abandoned = not record["open"] and info["steps"] > 0 and next_pass.named is None
        return epoch + abandoned, None


class _Checkpoints:
    """Puts the state of each loader into what `save_state` writes, by the order in which they were prepared."""

    def __init__(self, accelerator: Any) -> None:
        self.loaded: dict[int, Any] = {}
        self._datasets: weakref.WeakValueDictionary[int, _PreparedDataset] = weakref.WeakValueDictionary()
        self._count = 0
        self._writes = accelerator.is_main_process or (
            accelerator.is_local_main_process and accelerator.project_configuration.save_on_each_node
        )
        accelerator.register_save_state_pre_hook(self._save)
        accelerator.register_load_state_pre_hook(self._load)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_datasets": dict(self._datasets)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _datasets=weakref.WeakValueDictionary(state["_datasets"]))

    def add(self, dataset: _PreparedDataset) -> int:
        self._datasets[self._count] = dataset
        self._count += 1
        return self._count - 1

    def _save(self, models: Any, weights: Any, folder: str) -> None:
        if self._writes:
            records = {number: self.loaded.get(number) or each.record() for number, each in self._datasets.items()}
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
    dataset = getattr(loader, "dataset", None)
    evaluating = called_by("transformers.trainer", "evaluation_loop")
    if isinstance(dataset, _PreparedDataset) and tensor.shape == (dataset.batch_size,) and evaluating:
        # Trainer weighs a batch's loss by repeating it for a full batch, however few rows there were.
        tensor = tensor[: dataset.steps.sizes[-1 if loader.end_of_dataloader else -2]]
    lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    if min(lengths) == (longest := max(lengths)):
        return gather(tensor)
    padded = torch.cat([tensor, tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))])
    return torch.cat([part[:length] for part, length in zip(gather(padded).split(longest), lengths)])
