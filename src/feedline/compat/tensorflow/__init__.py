"""TensorFlow's input pipelines on feedline's engine: `import feedline.compat.tensorflow as tf`."""

from feedline.compat.tensorflow import data as data
from feedline.compat.tensorflow import errors as errors
from feedline.compat.tensorflow import io as io
from feedline.compat.tensorflow._graph.dtypes import DTYPES as _DTYPES
from feedline.compat.tensorflow._graph.dtypes import DType as DType
from feedline.compat.tensorflow._graph.dtypes import as_dtype as as_dtype
from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._graph.shapes import TensorShape as TensorShape
from feedline.compat.tensorflow._graph.shapes import TensorSpec as TensorSpec
from feedline.compat.tensorflow._graph.tensor import Tensor as Tensor
from feedline.compat.tensorflow._ops.casting import bitcast as bitcast
from feedline.compat.tensorflow._ops.casting import cast as cast
from feedline.compat.tensorflow._ops.casting import saturate_cast as saturate_cast

__version__ = "2.21.0"
"""The release whose behaviour this layer follows. Programs choose their code by it."""

globals().update(_DTYPES, half=_DTYPES["float16"], double=_DTYPES["float64"])
__getattr__ = _missing_from("tf")
