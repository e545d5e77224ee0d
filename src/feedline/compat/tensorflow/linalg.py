"""`tf.linalg`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.matrices import *  # noqa: F403
from feedline.compat.tensorflow._ops.reductions import l2_normalize as l2_normalize
from feedline.compat.tensorflow._ops.reductions import norm as norm
from feedline.compat.tensorflow._ops.reductions import normalize as normalize

__getattr__ = _missing_from("tf.linalg")
