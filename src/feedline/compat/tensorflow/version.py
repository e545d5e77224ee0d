"""`tf.version`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from

VERSION = "2.21.0"
"""The release whose behaviour this layer follows. Programs choose their code by it."""

__getattr__ = _missing_from("tf.version")
