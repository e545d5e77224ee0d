"""`mindspore.common`."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import also_at, missing_from
from feedline.compat.mindspore.common import dtype

__all__ = ["dtype", "get_seed", "set_seed"]
also_at(sys.modules[__name__], f"{__name__}.seed")


def set_seed(seed: int) -> None:
    """Seed every pipeline. NumPy's global generator is seeded too, as it is by MindSpore."""
    _seeds.choose(seed)
    np.random.seed(seed)


def get_seed() -> int | None:
    return _seeds.chosen


def __getattr__(name: str) -> Any:
    # Tensor imports this package for its types, so it cannot be imported here.
    if name == "Tensor":
        from feedline.compat.mindspore._tensor import Tensor

        return Tensor
    return missing_from("mindspore.common")(name)
