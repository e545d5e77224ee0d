"""`mindspore.dataset.transforms.transforms`."""

from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset._operation import TensorOperation
from feedline.compat.mindspore.dataset.transforms._arrays import (
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    OneHot,
    PadEnd,
    Relational,
    Slice,
    TypeCast,
    Unique,
)
from feedline.compat.mindspore.dataset.transforms._lists import Compose, RandomApply, RandomChoice, RandomOrder

PyTensorOperation = TensorOperation

__all__ = [
    "Compose", "Concatenate", "Duplicate", "Fill", "Mask", "OneHot", "PadEnd", "PyTensorOperation", "RandomApply",
    "RandomChoice", "RandomOrder", "Relational", "Slice", "TensorOperation", "TypeCast", "Unique",
]  # fmt: skip
__getattr__ = missing_from("mindspore.dataset.transforms")
