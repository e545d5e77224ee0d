"""TensorFlow's input pipelines on feedline's engine: `import feedline.compat.tensorflow as tf`."""

from feedline.compat.tensorflow import compat as compat
from feedline.compat.tensorflow import data as data
from feedline.compat.tensorflow import errors as errors
from feedline.compat.tensorflow import io as io
from feedline.compat.tensorflow import sparse as sparse
from feedline.compat.tensorflow import train as train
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
from feedline.compat.tensorflow._ops.indexing import boolean_mask as boolean_mask
from feedline.compat.tensorflow._ops.indexing import gather as gather
from feedline.compat.tensorflow._ops.indexing import gather_nd as gather_nd
from feedline.compat.tensorflow._ops.indexing import slice_ as slice
from feedline.compat.tensorflow._ops.indexing import strided_slice as strided_slice
from feedline.compat.tensorflow._ops.ragged import RaggedTensor as RaggedTensor
from feedline.compat.tensorflow._ops.ragged import RaggedTensorSpec as RaggedTensorSpec
from feedline.compat.tensorflow._ops.shaping import broadcast_to as broadcast_to
from feedline.compat.tensorflow._ops.shaping import constant as constant
from feedline.compat.tensorflow._ops.shaping import convert_to_tensor as convert_to_tensor
from feedline.compat.tensorflow._ops.shaping import ensure_shape as ensure_shape
from feedline.compat.tensorflow._ops.shaping import expand_dims as expand_dims
from feedline.compat.tensorflow._ops.shaping import identity as identity
from feedline.compat.tensorflow._ops.shaping import is_tensor as is_tensor
from feedline.compat.tensorflow._ops.shaping import rank as rank
from feedline.compat.tensorflow._ops.shaping import reshape as reshape
from feedline.compat.tensorflow._ops.shaping import shape as shape
from feedline.compat.tensorflow._ops.shaping import size as size
from feedline.compat.tensorflow._ops.shaping import squeeze as squeeze
from feedline.compat.tensorflow._ops.shaping import transpose as transpose
from feedline.compat.tensorflow._ops.sparse import SparseTensor as SparseTensor
from feedline.compat.tensorflow._ops.sparse import SparseTensorSpec as SparseTensorSpec

__version__ = "2.21.0"
"""The release whose behaviour this layer follows. Programs choose their code by it."""

newaxis = None

globals().update(_DTYPES, half=_DTYPES["float16"], double=_DTYPES["float64"])
__getattr__ = _missing_from("tf")
