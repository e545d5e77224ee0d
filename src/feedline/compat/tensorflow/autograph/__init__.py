"""`tf.autograph`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.python import set_verbosity
from feedline.compat.tensorflow.autograph import experimental

__all__ = ["experimental", "set_verbosity"]
__getattr__ = missing_from("tf.autograph")
