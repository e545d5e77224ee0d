"""`mindspore.dataset.engine.datasets`."""

from feedline.compat.mindspore import dataset as _home
from feedline.compat.mindspore._failures import names_from

__getattr__ = names_from(_home)
