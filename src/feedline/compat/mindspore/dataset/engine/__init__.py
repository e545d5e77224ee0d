"""`mindspore.dataset.engine`: the names of `mindspore.dataset`, by the path that older programs import."""

from feedline.compat.mindspore import dataset as _home
from feedline.compat.mindspore._failures import also_at, names_from
from feedline.compat.mindspore.dataset import _iterators
from feedline.compat.mindspore.dataset.engine import datasets, samplers

also_at(_iterators, f"{__name__}.iterators")
also_at(datasets, *(f"{__name__}.datasets_{kind}" for kind in ("standard_format", "text", "user_defined", "vision")))

__all__ = ["datasets", "samplers"]
__getattr__ = names_from(_home)
