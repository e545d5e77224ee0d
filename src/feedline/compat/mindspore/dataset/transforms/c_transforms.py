"""`mindspore.dataset.transforms.c_transforms`, the name that these had before MindSpore 1.8."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.transforms.transforms import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.transforms.c_transforms")
