"""`tf.autograph`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow.autograph import experimental

__all__ = ["experimental"]
__getattr__ = missing_from("tf.autograph")
