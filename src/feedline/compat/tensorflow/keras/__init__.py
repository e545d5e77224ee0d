"""`tf.keras`: real Keras, imported on first use. Only the dataset readers of `utils` and `preprocessing` are ours."""

from feedline.compat.tensorflow._sharing import begin_use as _begin_use
from feedline.compat.tensorflow.keras import _aliases
from feedline.compat.tensorflow.keras import preprocessing as preprocessing
from feedline.compat.tensorflow.keras import utils as utils

__getattr__ = _aliases.names_of(__name__)
_begin_use()
