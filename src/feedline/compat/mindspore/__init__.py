"""MindSpore's data API on feedline's engine: put `feedline.compat.` in front of `mindspore` in each import.

Other names, such as `nn` and `Model`, are real MindSpore's where that is installed.
"""

import importlib as _importlib
import sys as _sys

from wrapt import register_post_import_hook as _after_import

from feedline.compat.mindspore import _framework, common, communication, context, dataset, log, mindrecord
from feedline.compat.mindspore.common import dtype, get_seed, set_seed
from feedline.compat.mindspore.common._tensor import Tensor
from feedline.compat.mindspore.common.dtype import *  # noqa: F403
from feedline.compat.mindspore.context import *  # noqa: F403

tensor = Tensor

__all__ = [
    "Tensor", "common", "communication", "context", "dataset", "dtype", "get_seed", "log", "mindrecord", "set_seed",
    "tensor",
]  # fmt: skip
__all__ += context.__all__
__getattr__ = _framework.from_real("mindspore")

_sys.meta_path.insert(0, _framework.RealModules())
_after_import(lambda _: _importlib.import_module(f"{__name__}._real.changed_import").join(), "mindspore")
