"""`mindspore.dataset.vision`."""

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset.vision import c_transforms, py_transforms, transforms, utils
from feedline.compat.mindspore.dataset.vision.transforms import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision.utils import *  # noqa: F403

__all__ = ["c_transforms", "py_transforms", "transforms", "utils"]
__all__ += transforms.__all__
__all__ += utils.__all__
__getattr__ = missing_from("mindspore.dataset.vision")
