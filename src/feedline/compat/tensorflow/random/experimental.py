"""`tf.random.experimental`."""

from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow._ops.random import Generator, stateless_shuffle
from feedline.compat.tensorflow._ops.random import fold_in as stateless_fold_in
from feedline.compat.tensorflow._ops.random import split as stateless_split

__all__ = ["Generator", "stateless_fold_in", "stateless_shuffle", "stateless_split"]
__getattr__ = missing_from("tf.random.experimental")
