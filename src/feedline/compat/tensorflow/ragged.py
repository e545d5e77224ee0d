"""`tf.ragged`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.ragged_functions import constant as constant
from feedline.compat.tensorflow._ops.ragged_functions import map_flat_values as map_flat_values
from feedline.compat.tensorflow._ops.ragged_functions import range_ as _range
from feedline.compat.tensorflow._ops.ragged_functions import stack as stack
from feedline.compat.tensorflow._ops.ragged_indexing import boolean_mask as boolean_mask

range = _range

__getattr__ = _missing_from("tf.ragged")
