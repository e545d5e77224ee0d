"""`mindspore.dataset.engine.samplers`."""

from feedline.compat.mindspore._failures import names_from as _names_from
from feedline.compat.mindspore.dataset import samplers as _home

__getattr__ = _names_from(_home)
