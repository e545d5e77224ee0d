"""`tf.sparse`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.sparse import SparseTensor as SparseTensor
from feedline.compat.tensorflow._ops.sparse import to_dense as to_dense
from feedline.compat.tensorflow._ops.sparse_functions import concat as concat
from feedline.compat.tensorflow._ops.sparse_functions import expand_dims as expand_dims
from feedline.compat.tensorflow._ops.sparse_functions import fill_empty_rows as fill_empty_rows
from feedline.compat.tensorflow._ops.sparse_functions import from_dense as from_dense
from feedline.compat.tensorflow._ops.sparse_functions import map_values as map_values
from feedline.compat.tensorflow._ops.sparse_functions import reorder as reorder
from feedline.compat.tensorflow._ops.sparse_functions import reset_shape as reset_shape
from feedline.compat.tensorflow._ops.sparse_functions import reshape as reshape
from feedline.compat.tensorflow._ops.sparse_functions import retain as retain
from feedline.compat.tensorflow._ops.sparse_functions import slice_ as _slice
from feedline.compat.tensorflow._ops.sparse_functions import to_indicator as to_indicator
from feedline.compat.tensorflow._ops.sparse_functions import transpose as transpose

slice = _slice

__getattr__ = _missing_from("tf.sparse")
