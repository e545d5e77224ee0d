"""`tf.linalg`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.matrices import band_part, einsum, inv, matmul, matrix_transpose, matvec, tensordot
from feedline.compat.tensorflow._ops.reductions import l2_normalize, norm, normalize

__all__ = [
    "band_part",
    "einsum",
    "inv",
    "l2_normalize",
    "matmul",
    "matrix_transpose",
    "matvec",
    "norm",
    "normalize",
    "tensordot",
]
__getattr__ = missing_from("tf.linalg")
