"""`mindspore.dataset.transforms.py_transforms`, the name that these had before MindSpore 1.8."""

from feedline._internal import Array
from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.dataset.transforms.transforms import (
    Compose,
    OneHot,
    PyTensorOperation,
    RandomApply,
    RandomChoice,
    RandomOrder,
)

__all__ = ["Compose", "OneHotOp", "PyTensorOperation", "RandomApply", "RandomChoice", "RandomOrder"]
__getattr__ = missing_from("mindspore.dataset.transforms.py_transforms")


class OneHotOp(OneHot):
    """Like `OneHot`, but always float64, and with every axis of the labels kept."""

    def _encode(self, labels: Array) -> Array:
        return super()._encode(labels.ravel()).astype(float).reshape(*labels.shape, self._classes)
