"""`mindspore.dataset.transforms`."""

from feedline.compat.mindspore.dataset.transforms import c_transforms as c_transforms
from feedline.compat.mindspore.dataset.transforms import py_transforms as py_transforms
from feedline.compat.mindspore.dataset.transforms.transforms import *  # noqa: F403
from feedline.compat.mindspore.dataset.transforms.transforms import __getattr__ as __getattr__
