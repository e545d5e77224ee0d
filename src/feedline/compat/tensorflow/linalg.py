"""`tf.linalg`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.matrices import band_part as band_part
from feedline.compat.tensorflow._ops.matrices import einsum as einsum
from feedline.compat.tensorflow._ops.matrices import inv as inv
from feedline.compat.tensorflow._ops.matrices import matmul as matmul
from feedline.compat.tensorflow._ops.matrices import matrix_transpose as matrix_transpose
from feedline.compat.tensorflow._ops.matrices import matvec as matvec
from feedline.compat.tensorflow._ops.matrices import tensordot as tensordot
from feedline.compat.tensorflow._ops.reductions import l2_normalize as l2_normalize
from feedline.compat.tensorflow._ops.reductions import norm as norm
from feedline.compat.tensorflow._ops.reductions import normalize as normalize

__getattr__ = _missing_from("tf.linalg")
