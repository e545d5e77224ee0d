"""`tf.nn`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.counting import top_k
from feedline.compat.tensorflow._ops.math_functions import (
    elu,
    gelu,
    leaky_relu,
    relu,
    relu6,
    sigmoid,
    silu,
    softplus,
    softsign,
    tanh,
)
from feedline.compat.tensorflow._ops.math_functions import silu as swish
from feedline.compat.tensorflow._ops.reductions import l2_normalize, log_softmax, moments, softmax

__all__ = [
    "elu",
    "gelu",
    "l2_normalize",
    "leaky_relu",
    "log_softmax",
    "moments",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "swish",
    "tanh",
    "top_k",
]
__getattr__ = missing_from("tf.nn")
