"""`tf.dtypes`."""

from feedline.compat.tensorflow._graph.dtypes import DTYPES as _DTYPES
from feedline.compat.tensorflow._graph.dtypes import DType as DType
from feedline.compat.tensorflow._graph.dtypes import as_dtype as as_dtype
from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.casting import cast as cast
from feedline.compat.tensorflow._ops.casting import saturate_cast as saturate_cast

globals().update(_DTYPES, half=_DTYPES["float16"], double=_DTYPES["float64"])
__getattr__ = _missing_from("tf.dtypes")
