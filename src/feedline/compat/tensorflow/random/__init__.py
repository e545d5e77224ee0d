"""`tf.random`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.random import *  # noqa: F403
from feedline.compat.tensorflow.random import experimental as experimental

__getattr__ = _missing_from("tf.random")
