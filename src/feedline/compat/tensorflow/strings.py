"""`tf.strings`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.string_conversion import as_string as as_string
from feedline.compat.tensorflow._ops.string_conversion import format_ as _format
from feedline.compat.tensorflow._ops.string_conversion import to_number as to_number
from feedline.compat.tensorflow._ops.string_joins import join as join
from feedline.compat.tensorflow._ops.string_joins import ngrams as ngrams
from feedline.compat.tensorflow._ops.string_joins import reduce_join as reduce_join
from feedline.compat.tensorflow._ops.strings import *  # noqa: F403
from feedline.compat.tensorflow._ops.unicode import *  # noqa: F403

format = _format
__getattr__ = _missing_from("tf.strings")
