"""`tf.random`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.random import Generator as Generator
from feedline.compat.tensorflow._ops.random import categorical as categorical
from feedline.compat.tensorflow._ops.random import fold_in as fold_in
from feedline.compat.tensorflow._ops.random import gamma as gamma
from feedline.compat.tensorflow._ops.random import normal as normal
from feedline.compat.tensorflow._ops.random import poisson as poisson
from feedline.compat.tensorflow._ops.random import set_seed as set_seed
from feedline.compat.tensorflow._ops.random import shuffle as shuffle
from feedline.compat.tensorflow._ops.random import split as split
from feedline.compat.tensorflow._ops.random import stateless_categorical as stateless_categorical
from feedline.compat.tensorflow._ops.random import stateless_gamma as stateless_gamma
from feedline.compat.tensorflow._ops.random import stateless_normal as stateless_normal
from feedline.compat.tensorflow._ops.random import stateless_poisson as stateless_poisson
from feedline.compat.tensorflow._ops.random import stateless_truncated_normal as stateless_truncated_normal
from feedline.compat.tensorflow._ops.random import stateless_uniform as stateless_uniform
from feedline.compat.tensorflow._ops.random import truncated_normal as truncated_normal
from feedline.compat.tensorflow._ops.random import uniform as uniform
from feedline.compat.tensorflow.random import experimental as experimental

__getattr__ = _missing_from("tf.random")
