"""`tf.bitwise`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.arithmetic import bitwise_and as bitwise_and
from feedline.compat.tensorflow._ops.arithmetic import bitwise_or as bitwise_or
from feedline.compat.tensorflow._ops.arithmetic import bitwise_xor as bitwise_xor
from feedline.compat.tensorflow._ops.arithmetic import invert as invert
from feedline.compat.tensorflow._ops.arithmetic import left_shift as left_shift
from feedline.compat.tensorflow._ops.arithmetic import right_shift as right_shift

__getattr__ = _missing_from("tf.bitwise")
