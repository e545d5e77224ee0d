"""`mindspore.common`."""

from __future__ import annotations

from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.common import dtype

__all__ = ["dtype", "get_seed", "set_seed"]


def set_seed(seed: int) -> None:
    """Seed every pipeline. NumPy's global generator is seeded too, as it is by MindSpore."""
    import numpy as np

    _seeds.choose(seed)
    np.random.seed(seed)


def get_seed() -> int | None:
    return _seeds.chosen
