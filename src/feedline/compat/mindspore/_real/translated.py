"""What a real dataset comes to on the layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import feedline as fl
from feedline.compat._bridge import scan
from feedline.compat.mindspore.dataset import Dataset


class Translated(NamedTuple):
    dataset: Dataset
    stateful: bool = False
    """A row may depend on the rows before it and on earlier passes, so every row must be made, and in order."""
    user_code: bool = False
    batched: bool = False
    notes: tuple[str, ...] = ()
    """For the report."""


def staged(dataset: Dataset, stage: Callable[[fl.Dataset], fl.Dataset]) -> Dataset:
    return dataset._then(lambda rows, _: stage(rows))


def in_order(rows: fl.Dataset) -> fl.Dataset:
    """Nothing moves past this stage or seeks in it, so each pass reads every row, and may have its own length."""
    return scan(rows, "in order", iter)
