"""`mindspore.dataset.vision`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset.vision import c_transforms as c_transforms
from feedline.compat.mindspore.dataset.vision import py_transforms as py_transforms
from feedline.compat.mindspore.dataset.vision import transforms as transforms
from feedline.compat.mindspore.dataset.vision import utils as utils
from feedline.compat.mindspore.dataset.vision.transforms import *  # noqa: F403
from feedline.compat.mindspore.dataset.vision.utils import *  # noqa: F403

__getattr__ = _missing_from("mindspore.dataset.vision")
