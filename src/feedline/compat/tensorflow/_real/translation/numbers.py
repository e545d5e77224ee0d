"""Arithmetic, reductions and linear algebra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import aligned, op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows
from feedline.compat.tensorflow._real.translation import composites
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, equal_for_sure, fixed, known, made_by, named

_REDUCTIONS = "Sum", "Prod", "Mean", "Max", "Min", "All", "Any"


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def entry(tensor: Any, axes: Any, *, keep_dims: bool) -> Any:
        axes = None if _is_every_axis(axes, tensor) else fixed(axes, "an axis")
        return tensor if axes == [] else reduce(tensor, axes, keep_dims)

    return entry


def _is_every_axis(axes: Any, tensor: Any) -> bool:
    """For a tensor whose rank is not known, that is `range(rank(tensor))`."""
    bounds = made_by(axes, "number_range")
    shapes = made_by(bounds[1], "size_of") if bounds and (known(bounds[0]), known(bounds[2])) == (0, 1) else ()
    return any(each is tensor for shape in shapes for each in made_by(shape, "shape_of"))


def _comparison(*, same: bool) -> Callable[..., Any]:
    def entry(x: Any, y: Any, *, incompatible_shape_error: bool) -> Any:
        if incompatible_shape_error or _broadcast_for_sure(x, y):
            return (layer.equal if same else layer.not_equal)(x, y)
        return _compared_if_alike(x, y, same=same)

    return entry


def _broadcast_for_sure(x: Any, y: Any) -> bool:
    if x is y or 0 in (x.ndim, y.ndim):
        return True
    pairs = zip(reversed(x.shape.as_list()), reversed(y.shape.as_list())) if x.ndim and y.ndim else [(None, None)]
    return all(1 in (one, other) or one == other is not None for one, other in pairs)


def _alike_rule(x: Array | Rows, y: Array | Rows, *, same: bool) -> Rows | None:
    return Rows((np.equal if same else np.not_equal)(*aligned(x, y))) if x.shape == y.shape else None


@op(lambda x, y, *, same: Static(dtypes.bool_, None), _alike_rule)
def _compared_if_alike(x: Array, y: Array, *, same: bool) -> Any:
    """Python's `==` gives one False for shapes that do not broadcast."""
    if any(1 not in sizes and sizes[0] != sizes[1] for sizes in zip(reversed(x.shape), reversed(y.shape))):
        return np.array(not same)
    return np.asarray((np.equal if same else np.not_equal)(x, y), bool)


def _minimum(x: Any, y: Any) -> Any:
    """Ragged code bounds a count by the same number from both sides."""
    inner = made_by(y, "math_maximum")
    same = inner and x.dtype.is_integer and x.ndim == y.ndim == 0
    return x if same and equal_for_sure(inner[0], x) else layer.minimum(x, y)


def _without(neutral: int, work: Callable[..., Any]) -> Callable[..., Any]:
    """Lowered code often multiplies by one, which would be a pass over the data."""
    return lambda x, y: x if y.ndim == 0 and known(y) == neutral else work(x, y)


def _bincount(values: Any, size: Any, weights: Any, *, binary_output: bool = False) -> Any:
    weighted = weights.shape.num_elements() != 0
    if weighted and not weights.shape.is_fully_defined():
        raise Untranslatable("its function has a bincount whose weights may be empty")
    if not (weighted or binary_output) and (lengths := composites.lengths_behind(values, size)) is not None:
        return layer.cast(lengths, weights.dtype)
    if values.ndim is None:
        raise Untranslatable("its function has a bincount of a tensor of unknown rank")
    given = weights if weighted else None
    bins = layer.math.bincount(values, given, size, size, weights.dtype, axis=-1)
    return layer.minimum(bins, 1) if binary_output else bins


def _ragged_bincount(splits: Any, values: Any, size: Any, weights: Any, *, binary_output: bool) -> Any:
    """Keras encodes a bag of words with it."""
    if weights.shape.num_elements() != 0:
        raise Untranslatable("its function has a weighted bincount of a ragged tensor")
    # Padding falls outside the bins.
    bins = _bincount(composites.ragged([splits], values).to_tensor(size), size, weights)
    return layer.minimum(bins, 1) if binary_output else bins


def _bucketize(values: Any, *, boundaries: list[float]) -> Any:
    compared = values if values.dtype is dtypes.float64 else layer.cast(values, dtypes.float32)
    edges = np.array(boundaries, compared.dtype.numpy)
    return layer.searchsorted(edges, compared[None], "right")[0]


def _select(flags: Any, x: Any, y: Any) -> Any:
    """The older form, in which a vector of flags chooses whole rows."""
    if flags.ndim is None or (flags.ndim == 1 and x.ndim is None):
        raise Untranslatable("its function has a tf.where of tensors of unknown rank")
    return layer.where(flags[(..., *[None] * (x.ndim - 1))] if flags.ndim == 1 < x.ndim else flags, x, y)


def _rfft(signal: Any, length: Any) -> Any:
    return layer.signal.rfft(signal, fixed(length, "the length of a Fourier transform"))


OPERATIONS: Table = {
    **named(layer.math, "Add AddV2=add Sub=subtract RealDiv=divide FloorDiv=floordiv FloorMod=floormod Pow Maximum"),
    **named(layer.math, "Neg=negative Abs ComplexAbs=abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p AddN"),
    **named(layer.math, "Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Erf Erfc Lgamma"),
    **named(layer.math, "Floor Ceil Round Rint IsNan IsInf IsFinite DivNoNan=divide_no_nan MulNoNan=multiply_no_nan"),
    **named(layer.math, "SquaredDifference Xdivy Xlogy Xlog1py Real Imag Angle Conj Less LessEqual Greater"),
    **named(layer.math, "GreaterEqual LogicalAnd LogicalOr LogicalNot SegmentSum SegmentMean SegmentMax SegmentMin"),
    **named(layer.math, "SegmentProd UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd"),
    **named(layer.bitwise, "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift"),
    **named(layer.nn, "Relu Relu6 Elu Softplus Softsign Softmax LogSoftmax"),
    **named(layer, "TruncateDiv=truncatediv TruncateMod=truncatemod Complex SelectV2=where"),
    **named(layer, "HistogramFixedWidth ClipByValue"),
    **{name: _reduction(getattr(layer, f"reduce_{name.lower()}")) for name in _REDUCTIONS},
    "Mul": _without(1, layer.multiply),
    "Minimum": _minimum,
    "Equal": _comparison(same=True),
    "NotEqual": _comparison(same=False),
    "Select": _select,
    "Cast": lambda x, *, DstT: layer.cast(x, DstT),
    "Bitcast": lambda x, *, type: layer.bitcast(x, type),
    "LeakyRelu": lambda x, *, alpha: layer.nn.leaky_relu(x, alpha),
    "BiasAdd": layer.add,
    "CheckNumerics": lambda x, *, message: layer.debugging.check_numerics(x, message),
    "ArgMax": lambda x, axis, *, output_type: layer.argmax(x, axis, output_type),
    "ArgMin": lambda x, axis, *, output_type: layer.argmin(x, axis, output_type),
    "Cumsum": lambda x, axis, *, exclusive, reverse: layer.cumsum(x, axis, exclusive, reverse),
    "Cumprod": lambda x, axis, *, exclusive, reverse: layer.math.cumprod(x, axis, exclusive, reverse),
    "TopKV2": lambda x, k, *, index_type: layer.math.top_k(x, k, index_type=index_type),
    "Bincount": lambda values, size, weights: _bincount(layer.reshape(values, [-1]), size, weights),
    "DenseBincount": _bincount,
    "RaggedBincount": _ragged_bincount,
    "Bucketize": _bucketize,
    "MatMul": lambda a, b, *, transpose_a, transpose_b: layer.matmul(a, b, transpose_a, transpose_b),
    "BatchMatMulV2": lambda a, b, *, adj_x, adj_y: layer.matmul(a, b, adjoint_a=adj_x, adjoint_b=adj_y),
    "Einsum": lambda inputs, *, equation: layer.einsum(equation, *inputs),
    "MatrixBandPart": layer.linalg.band_part,
    "MatrixInverse": lambda x, *, adjoint: layer.linalg.inv(x, adjoint),
    "RFFT": _rfft,
}
