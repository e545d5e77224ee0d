"""`mindspore.common.tensor`."""

from feedline.compat.mindspore._tensor import Tensor

__all__ = ["Tensor"]
