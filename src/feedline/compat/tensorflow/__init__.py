"""TensorFlow's input pipelines on feedline's engine: `import feedline.compat.tensorflow as tf`."""

import typing as _typing

from feedline.compat.tensorflow import _sharing
from feedline.compat.tensorflow import autograph as autograph
from feedline.compat.tensorflow import bitwise as bitwise
from feedline.compat.tensorflow import compat as compat
from feedline.compat.tensorflow import data as data
from feedline.compat.tensorflow import debugging as debugging
from feedline.compat.tensorflow import distribute as distribute
from feedline.compat.tensorflow import dtypes as dtypes
from feedline.compat.tensorflow import errors as errors
from feedline.compat.tensorflow import io as io
from feedline.compat.tensorflow import linalg as linalg
from feedline.compat.tensorflow import math as math
from feedline.compat.tensorflow import nest as nest
from feedline.compat.tensorflow import nn as nn
from feedline.compat.tensorflow import ragged as ragged
from feedline.compat.tensorflow import random as random
from feedline.compat.tensorflow import sparse as sparse
from feedline.compat.tensorflow import train as train
from feedline.compat.tensorflow import version as version
from feedline.compat.tensorflow._graph.dtypes import DTYPES as _DTYPES
from feedline.compat.tensorflow._graph.dtypes import DType as DType
from feedline.compat.tensorflow._graph.dtypes import as_dtype as as_dtype
from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._graph.shapes import TensorShape as TensorShape
from feedline.compat.tensorflow._graph.shapes import TensorSpec as TensorSpec
from feedline.compat.tensorflow._graph.shapes import TypeSpec as TypeSpec
from feedline.compat.tensorflow._graph.tensor import Tensor as Tensor
from feedline.compat.tensorflow._ops.arithmetic import truncatediv as truncatediv
from feedline.compat.tensorflow._ops.arithmetic import truncatemod as truncatemod
from feedline.compat.tensorflow._ops.casting import bitcast as bitcast
from feedline.compat.tensorflow._ops.casting import cast as cast
from feedline.compat.tensorflow._ops.casting import saturate_cast as saturate_cast
from feedline.compat.tensorflow._ops.control import *  # noqa: F403
from feedline.compat.tensorflow._ops.counting import histogram_fixed_width as histogram_fixed_width
from feedline.compat.tensorflow._ops.counting import where as where
from feedline.compat.tensorflow._ops.creation import *  # noqa: F403
from feedline.compat.tensorflow._ops.creation import range_ as _range
from feedline.compat.tensorflow._ops.indexing import *  # noqa: F403
from feedline.compat.tensorflow._ops.indexing import slice_ as _slice
from feedline.compat.tensorflow._ops.joining import *  # noqa: F403
from feedline.compat.tensorflow._ops.math_functions import clip_by_value as clip_by_value
from feedline.compat.tensorflow._ops.math_functions import complex_from as _complex
from feedline.compat.tensorflow._ops.python import *  # noqa: F403
from feedline.compat.tensorflow._ops.python import print_values as _print
from feedline.compat.tensorflow._ops.ragged import RaggedTensor as RaggedTensor
from feedline.compat.tensorflow._ops.ragged import RaggedTensorSpec as RaggedTensorSpec
from feedline.compat.tensorflow._ops.reductions import clip_by_norm as clip_by_norm
from feedline.compat.tensorflow._ops.reductions import norm as norm
from feedline.compat.tensorflow._ops.shaping import *  # noqa: F403
from feedline.compat.tensorflow._ops.sorting import *  # noqa: F403
from feedline.compat.tensorflow._ops.sparse import SparseTensor as SparseTensor
from feedline.compat.tensorflow._ops.sparse import SparseTensorSpec as SparseTensorSpec
from feedline.compat.tensorflow._ops.string_conversion import as_string as as_string
from feedline.compat.tensorflow._ops.subscripts import *  # noqa: F403
from feedline.compat.tensorflow._ops.tensor_array import TensorArray as TensorArray
from feedline.compat.tensorflow._ops.tensor_array import TensorArraySpec as TensorArraySpec
from feedline.compat.tensorflow._v1.sessions import Graph as Graph
from feedline.compat.tensorflow.debugging import Assert as Assert
from feedline.compat.tensorflow.debugging import assert_equal as assert_equal
from feedline.compat.tensorflow.debugging import assert_greater as assert_greater
from feedline.compat.tensorflow.debugging import assert_less as assert_less
from feedline.compat.tensorflow.debugging import assert_rank as assert_rank
from feedline.compat.tensorflow.linalg import einsum as einsum
from feedline.compat.tensorflow.linalg import matmul as matmul
from feedline.compat.tensorflow.linalg import tensordot as tensordot
from feedline.compat.tensorflow.math import abs as abs
from feedline.compat.tensorflow.math import acos as acos
from feedline.compat.tensorflow.math import acosh as acosh
from feedline.compat.tensorflow.math import add as add
from feedline.compat.tensorflow.math import add_n as add_n
from feedline.compat.tensorflow.math import argmax as argmax
from feedline.compat.tensorflow.math import argmin as argmin
from feedline.compat.tensorflow.math import asin as asin
from feedline.compat.tensorflow.math import asinh as asinh
from feedline.compat.tensorflow.math import atan as atan
from feedline.compat.tensorflow.math import atan2 as atan2
from feedline.compat.tensorflow.math import atanh as atanh
from feedline.compat.tensorflow.math import cos as cos
from feedline.compat.tensorflow.math import cosh as cosh
from feedline.compat.tensorflow.math import cumsum as cumsum
from feedline.compat.tensorflow.math import divide as divide
from feedline.compat.tensorflow.math import equal as equal
from feedline.compat.tensorflow.math import exp as exp
from feedline.compat.tensorflow.math import floor as floor
from feedline.compat.tensorflow.math import greater as greater
from feedline.compat.tensorflow.math import greater_equal as greater_equal
from feedline.compat.tensorflow.math import less as less
from feedline.compat.tensorflow.math import less_equal as less_equal
from feedline.compat.tensorflow.math import logical_and as logical_and
from feedline.compat.tensorflow.math import logical_not as logical_not
from feedline.compat.tensorflow.math import logical_or as logical_or
from feedline.compat.tensorflow.math import maximum as maximum
from feedline.compat.tensorflow.math import minimum as minimum
from feedline.compat.tensorflow.math import multiply as multiply
from feedline.compat.tensorflow.math import negative as negative
from feedline.compat.tensorflow.math import not_equal as not_equal
from feedline.compat.tensorflow.math import pow as pow
from feedline.compat.tensorflow.math import reduce_all as reduce_all
from feedline.compat.tensorflow.math import reduce_any as reduce_any
from feedline.compat.tensorflow.math import reduce_logsumexp as reduce_logsumexp
from feedline.compat.tensorflow.math import reduce_max as reduce_max
from feedline.compat.tensorflow.math import reduce_mean as reduce_mean
from feedline.compat.tensorflow.math import reduce_min as reduce_min
from feedline.compat.tensorflow.math import reduce_prod as reduce_prod
from feedline.compat.tensorflow.math import reduce_sum as reduce_sum
from feedline.compat.tensorflow.math import round as round
from feedline.compat.tensorflow.math import scalar_mul as scalar_mul
from feedline.compat.tensorflow.math import sigmoid as sigmoid
from feedline.compat.tensorflow.math import sign as sign
from feedline.compat.tensorflow.math import sin as sin
from feedline.compat.tensorflow.math import sinh as sinh
from feedline.compat.tensorflow.math import sqrt as sqrt
from feedline.compat.tensorflow.math import square as square
from feedline.compat.tensorflow.math import subtract as subtract
from feedline.compat.tensorflow.math import tan as tan
from feedline.compat.tensorflow.math import tanh as tanh
from feedline.compat.tensorflow.math import truediv as truediv

if _typing.TYPE_CHECKING:
    from feedline.compat.tensorflow import audio as audio
    from feedline.compat.tensorflow import image as image
    from feedline.compat.tensorflow import lookup as lookup
    from feedline.compat.tensorflow import signal as signal
    from feedline.compat.tensorflow import strings as strings

__version__ = version.VERSION

newaxis = None
print, complex, range, slice = _print, _complex, _range, _slice

globals().update(_DTYPES, half=_DTYPES["float16"], double=_DTYPES["float64"])
__getattr__ = _missing_from(
    "tf", *(f"{__name__}.{name}" for name in ("audio", "image", "keras", "lookup", "signal", "strings"))
)
_sharing.start()
