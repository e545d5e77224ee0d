"""`mindspore.dataset.transforms.transforms`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset._operation import Implementation as Implementation
from feedline.compat.mindspore.dataset._operation import TensorOperation as TensorOperation
from feedline.compat.mindspore.dataset.transforms._arrays import *  # noqa: F403
from feedline.compat.mindspore.dataset.transforms._lists import Compose as Compose
from feedline.compat.mindspore.dataset.transforms._lists import RandomApply as RandomApply
from feedline.compat.mindspore.dataset.transforms._lists import RandomChoice as RandomChoice
from feedline.compat.mindspore.dataset.transforms._lists import RandomOrder as RandomOrder

PyTensorOperation = TensorOperation

__getattr__ = _missing_from("mindspore.dataset.transforms")
