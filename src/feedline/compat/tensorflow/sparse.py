"""`tf.sparse`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.sparse import SparseTensor as SparseTensor
from feedline.compat.tensorflow._ops.sparse import to_dense as to_dense

__getattr__ = missing_from("tf.sparse")
