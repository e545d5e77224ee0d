"""`mindspore.dataset.core`."""

from feedline.compat.mindspore._failures import also_at as _also_at
from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset import config

_also_at(config, f"{__name__}.config")
__getattr__ = _missing_from("mindspore.dataset.core")
