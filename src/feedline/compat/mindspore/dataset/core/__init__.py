"""`mindspore.dataset.core`."""

from feedline.compat.mindspore._failures import also_at, missing_from
from feedline.compat.mindspore.dataset import config

also_at(config, f"{__name__}.config")
__getattr__ = missing_from("mindspore.dataset.core")
