"""`tf.io`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from

__getattr__ = _missing_from("tf.io")
