"""`mindspore.dataset.engine`: the names of `mindspore.dataset`, by the path that older programs import."""

import sys
from typing import Any

from feedline.compat.mindspore._failures import also_at
from feedline.compat.mindspore.dataset import _iterators, samplers

_KINDS = "", "_standard_format", "_text", "_user_defined", "_vision"
# It imports this package, and so is still being filled in.
_dataset = sys.modules[__name__.rpartition(".")[0]]

also_at(_iterators, f"{__name__}.iterators")
also_at(samplers, f"{__name__}.samplers")
also_at(_dataset, *(f"{__name__}.datasets{kind}" for kind in _KINDS))

__all__ = ["datasets", "samplers"]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(_dataset, name)
