"""Hugging Face's Trainer saves only a count of steps, and resumes by skipping as many batches."""

from __future__ import annotations

import contextlib
import math
import os
import pickletools
import re
import sys
import zipfile
from typing import Any

from feedline._interop.call_stack import caller_locals
from feedline._interop.torch.trainers.resumable_loader import ResumableLoader
from feedline._interop.torch.versions import release
from feedline._plan import properties
from feedline.errors import PlanError


def epochs_to_skip(steps: ResumableLoader, epoch: int, loader: Any) -> int:
    """For a loader's first pass. If Trainer is resuming, corrects what it skips, or refuses if that cannot be done."""
    names = caller_locals("transformers.trainer", "train")
    trainer, folder = names.get("self"), names.get("resume_from_checkpoint")
    if trainer is None or getattr(trainer.callback_handler.train_dataloader, "dataset", None) is not loader.dataset:
        return 0
    version = release(sys.modules["transformers"].__version__)
    if version < (4, 52):
        _refuse_rounding_down(trainer, steps)
    if not folder or trainer.args.ignore_data_skip:
        return 0
    within_epoch = loader.skip_batches or (trainer.state.epoch or 0) % 1
    if within_epoch and (change := _change(trainer, folder, steps, loader)):
        raise PlanError(
            f"Trainer resumes by counting steps, but this checkpoint had {change}, so rows would be lost or repeated",
            "Resume as it was saved",
            "or pass ignore_data_skip=True to start an epoch from its first row",
        )
    if properties.endless(steps.plan) or steps.sized:
        return 0
    # With no length to go by, it skips the steps of all the earlier epochs in the first.
    skipped, accumulated = 0, trainer.args.gradient_accumulation_steps
    while (skip := loader.skip_batches) and 0 < (count := steps.count(epoch + skipped, most=skip + 1)) <= skip:
        # It counts an epoch's last update as a full one, which older releases do not.
        if count % accumulated and version < (5, 27):
            raise PlanError(
                "with no length to go by, this Trainer miscounts the accumulated steps of earlier epochs, so rows "
                "would be lost or repeated",
                "Install transformers 5.27",
                "or pass ignore_data_skip=True",
            )
        loader.skip_batches = max(skip - math.ceil(count / accumulated) * accumulated, 0)
        skipped += 1
    return skipped


def _refuse_rounding_down(trainer: Any, steps: ResumableLoader) -> None:
    """Older releases leave an epoch's last, short update out of their count, and so stop or resume elsewhere."""
    accumulated = trainer.args.gradient_accumulation_steps
    if steps.sized and (updates := len(steps) // accumulated) and len(steps) % accumulated:
        raise PlanError(
            f"this Trainer counts {updates} updates of {accumulated} steps in an epoch of {len(steps)} steps, so rows "
            "would be lost or repeated",
            "Install transformers 4.57 to 5.27",
            "or make gradient_accumulation_steps divide the steps",
        )


def _change(trainer: Any, folder: str, steps: ResumableLoader, loader: Any) -> str | None:
    size, skip = trainer.state.train_batch_size, loader.skip_batches
    # A subclass may make its loader with some other size, which then follows the arguments.
    follows_arguments = size == trainer.args.train_batch_size and not trainer.args.auto_find_batch_size
    if size not in (None, loader.dataset.batch_size) and not follows_arguments:
        return f"batches of {size}"
    # Each rank has left a file, though another host's may not be here.
    saved = {found[1] for name in os.listdir(folder) if (found := re.fullmatch(r"rng_state(_\d+|)\.pth", name))}
    ours = [f"_{rank}" for rank in range(world)] if (world := trainer.args.world_size) > 1 else [""]
    if saved and (ours[trainer.args.process_index] not in saved or saved - set(ours)):
        return "another number of ranks"
    workers = _saved_workers(folder) if steps.depends_on_workers else None
    if workers is not None and max(workers, 1) != max(trainer.args.dataloader_num_workers, 1):
        return f"dataloader_num_workers={workers}"
    if steps.sized and not math.isclose((trainer.state.epoch or 0) % 1, skip / max(len(steps), 1), abs_tol=1e-9):
        return "another number of steps in an epoch"
    return None


def _saved_workers(folder: str) -> int | None:
    """Read without unpickling, which would run whatever the file says. Trainer itself never loads it."""
    with contextlib.suppress(OSError, ValueError, StopIteration, zipfile.BadZipFile):
        with zipfile.ZipFile(os.path.join(folder, "training_args.bin")) as archive:
            pickled = archive.read(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
        values = (value for code, value, _ in pickletools.genops(pickled) if not code.name.endswith(("PUT", "MEMOIZE")))
        next(value for value in values if value == "dataloader_num_workers")
        return workers if isinstance(workers := next(values), int) else None
    return None
