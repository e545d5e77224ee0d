"""`mindspore.common`."""

from __future__ import annotations

import sys

from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import also_at
from feedline.compat.mindspore._framework import forwarded, from_real
from feedline.compat.mindspore.common import _tensor, dtype
from feedline.compat.mindspore.common._tensor import Tensor

__all__ = ["Tensor", "dtype", "get_seed", "set_seed"]
also_at(sys.modules[__name__], f"{__name__}.seed")
also_at(_tensor, f"{__name__}.tensor")


@forwarded
def set_seed(seed: int) -> None:
    """Seed every pipeline, and the global generators of `random` and NumPy."""
    _seeds.set_seed(seed)


@forwarded
def get_seed() -> int | None:
    return _seeds.chosen


__getattr__ = from_real("mindspore.common")
