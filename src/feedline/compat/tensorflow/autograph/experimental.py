"""`tf.autograph.experimental`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.python import do_not_convert, set_loop_options

__all__ = ["do_not_convert", "set_loop_options"]
__getattr__ = missing_from("tf.autograph.experimental")
