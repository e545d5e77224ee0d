"""MindSpore's data API on feedline's engine: put `feedline.compat.` in front of `mindspore` in each import."""

from feedline.compat.mindspore import common, communication, context, dataset, log, mindrecord
from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore.common import dtype, get_seed, set_seed
from feedline.compat.mindspore.common._tensor import Tensor
from feedline.compat.mindspore.common.dtype import *  # noqa: F403
from feedline.compat.mindspore.context import GRAPH_MODE, PYNATIVE_MODE, get_context, set_context, set_device

tensor = Tensor

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "Tensor", "common", "communication", "context", "dataset", "dtype",
    "get_context", "get_seed", "log", "mindrecord", "set_context", "set_device", "set_seed", "tensor",
]  # fmt: skip
__getattr__ = missing_from("mindspore")
