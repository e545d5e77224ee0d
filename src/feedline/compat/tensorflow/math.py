"""`tf.math`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops import arithmetic as _arithmetic
from feedline.compat.tensorflow._ops import math_functions as _math_functions
from feedline.compat.tensorflow._ops.arithmetic import *  # noqa: F403
from feedline.compat.tensorflow._ops.counting import *  # noqa: F403
from feedline.compat.tensorflow._ops.math_functions import *  # noqa: F403
from feedline.compat.tensorflow._ops.reductions import *  # noqa: F403

abs, pow, round = _arithmetic.absolute, _arithmetic.power, _math_functions.rounded
mod, truediv = _arithmetic.floormod, _arithmetic.divide
__getattr__ = _missing_from("tf.math")
