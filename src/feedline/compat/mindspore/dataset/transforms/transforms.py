"""`mindspore.dataset.transforms.transforms`."""

from feedline.compat.mindspore._failures import missing_from as _missing_from
from feedline.compat.mindspore.dataset._operation import TensorOperation as TensorOperation
from feedline.compat.mindspore.dataset.transforms._arrays import Concatenate as Concatenate
from feedline.compat.mindspore.dataset.transforms._arrays import Duplicate as Duplicate
from feedline.compat.mindspore.dataset.transforms._arrays import Fill as Fill
from feedline.compat.mindspore.dataset.transforms._arrays import Mask as Mask
from feedline.compat.mindspore.dataset.transforms._arrays import OneHot as OneHot
from feedline.compat.mindspore.dataset.transforms._arrays import PadEnd as PadEnd
from feedline.compat.mindspore.dataset.transforms._arrays import Relational as Relational
from feedline.compat.mindspore.dataset.transforms._arrays import Slice as Slice
from feedline.compat.mindspore.dataset.transforms._arrays import TypeCast as TypeCast
from feedline.compat.mindspore.dataset.transforms._arrays import Unique as Unique
from feedline.compat.mindspore.dataset.transforms._lists import Compose as Compose
from feedline.compat.mindspore.dataset.transforms._lists import RandomApply as RandomApply
from feedline.compat.mindspore.dataset.transforms._lists import RandomChoice as RandomChoice
from feedline.compat.mindspore.dataset.transforms._lists import RandomOrder as RandomOrder

PyTensorOperation = TensorOperation

__getattr__ = _missing_from("mindspore.dataset.transforms")
