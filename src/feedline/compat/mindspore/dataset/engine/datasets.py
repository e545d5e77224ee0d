"""`mindspore.dataset.engine.datasets`."""

from feedline.compat.mindspore import dataset as _home
from feedline.compat.mindspore._failures import names_from as _names_from

__getattr__ = _names_from(_home)
