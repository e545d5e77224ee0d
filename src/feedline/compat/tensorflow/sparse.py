"""`tf.sparse`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.sparse import SparseTensor as SparseTensor
from feedline.compat.tensorflow._ops.sparse import to_dense as to_dense
from feedline.compat.tensorflow._ops.sparse_functions import *  # noqa: F403
from feedline.compat.tensorflow._ops.sparse_functions import slice_ as _slice

slice = _slice

__getattr__ = _missing_from("tf.sparse")
