"""MindSpore's data API on feedline's engine: put `feedline.compat.` in front of `mindspore` in each import."""

from feedline.compat.mindspore import common, dataset, mindrecord
from feedline.compat.mindspore._failures import missing_from
from feedline.compat.mindspore._tensor import Tensor
from feedline.compat.mindspore.common import dtype, get_seed, set_seed
from feedline.compat.mindspore.common.dtype import *  # noqa: F403

__all__ = ["Tensor", "common", "dataset", "dtype", "get_seed", "mindrecord", "set_seed"]
__getattr__ = missing_from("mindspore")
