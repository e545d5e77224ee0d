"""`mindspore.dataset.engine`: the names of `mindspore.dataset`, by the path that older programs import."""

from feedline.compat.mindspore import dataset as _home
from feedline.compat.mindspore._failures import names_from
from feedline.compat.mindspore.dataset.engine import datasets, samplers

__all__ = ["datasets", "samplers"]
__getattr__ = names_from(_home)
