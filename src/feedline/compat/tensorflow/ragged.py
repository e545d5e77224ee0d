"""`tf.ragged`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.ragged_functions import constant as constant
from feedline.compat.tensorflow._ops.ragged_functions import map_flat_values as map_flat_values
from feedline.compat.tensorflow._ops.ragged_functions import range_
from feedline.compat.tensorflow._ops.ragged_functions import stack as stack
from feedline.compat.tensorflow._ops.ragged_indexing import boolean_mask as boolean_mask

range = range_

__getattr__ = missing_from("tf.ragged")
