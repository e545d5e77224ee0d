"""Hugging Face's Trainer saves only a count of steps, and resumes by skipping as many batches."""

from __future__ import annotations

import math
import os
import re
from typing import Any

from feedline._interop.consumers import caller_locals
from feedline._interop.steps import Steps
from feedline.errors import PlanError


def epochs_to_skip(steps: Steps, epoch: int, loader: Any) -> int:
    """For a loader's first pass. If Trainer is resuming, corrects what it skips, or refuses if that cannot be done."""
    names = caller_locals("transformers.trainer", "train")
    trainer, folder = names.get("self"), names.get("resume_from_checkpoint")
    if trainer is None or not folder or trainer.args.ignore_data_skip:
        return 0
    if getattr(trainer.callback_handler.train_dataloader, "dataset", None) is not loader.dataset:
        return 0
    within_epoch = loader.skip_batches or (trainer.state.epoch or 0) % 1
    if within_epoch and (change := _change(trainer, folder, steps, loader.skip_batches)):
        raise PlanError(
            f"Trainer resumes by counting steps, but this checkpoint had {change}, so rows would be lost or repeated. "
            "Resume as it was saved, or pass ignore_data_skip=True to start an epoch from its first row"
        )
    if steps.endless or steps.sized:
        return 0
    # With no length to go by, it skips the steps of all the earlier epochs in the first.
    skipped, accumulated = 0, trainer.args.gradient_accumulation_steps
    while (skip := loader.skip_batches) and 0 < (count := steps.count(epoch + skipped, most=skip + 1)) <= skip:
        # It counts an epoch's last update as a full one.
        loader.skip_batches = max(skip - math.ceil(count / accumulated) * accumulated, 0)
        skipped += 1
    return skipped


def _change(trainer: Any, folder: str, steps: Steps, skip: int) -> str | None:
    if trainer.state.train_batch_size not in (None, trainer._train_batch_size):
        return f"batches of {trainer.state.train_batch_size}"
    # Each rank has left a file, though another host's may not be here.
    saved = {found[1] for name in os.listdir(folder) if (found := re.fullmatch(r"rng_state(_\d+|)\.pth", name))}
    ours = [f"_{rank}" for rank in range(world)] if (world := trainer.args.world_size) > 1 else [""]
    if saved and (ours[trainer.args.process_index] not in saved or saved - set(ours)):
        return "another number of ranks"
    if steps.sized and not math.isclose((trainer.state.epoch or 0) % 1, skip / max(len(steps), 1), abs_tol=1e-9):
        return "another number of steps in an epoch"
    return None
