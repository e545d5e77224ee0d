"""Products and rearrangements of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph.op_registry import aligned, convert, op
from feedline.compat.tensorflow._graph.shapes import broadcast, merged
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows
from feedline.compat.tensorflow._ops.arithmetic import INEXACT, NUMBER, operands
from feedline.compat.tensorflow._ops.array_utils import batched_op, reduced, unchanged
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.math_functions import conj

__all__ = ["band_part", "einsum", "inv", "matmul", "matrix_transpose", "matvec", "tensordot"]


def _matrices(*arrays: Array) -> None:
    if any(array.ndim < 2 for array in arrays):
        raise ValueError(f"expected matrices; got shapes {[list(array.shape) for array in arrays]}")


def _infer_transpose(a: Static) -> Static:
    return Static(a.dtype, a.dims and (*a.dims[:-2], *a.dims[:-3:-1]))


@batched_op(_infer_transpose)
def _matrix_transpose(rows: Array) -> Array:
    _matrices(rows[0, ...])
    return rows.swapaxes(-1, -2)


def matrix_transpose(a: Any, name: str | None = None, conjugate: bool = False) -> Any:
    return _matrix_transpose(conj(a) if conjugate else convert(a))


def _infer_product(a: Static, b: Static) -> Static:
    if a.dims is None or b.dims is None:
        return Static(a.dtype, None)
    if min(len(a.dims), len(b.dims)) < 2:
        raise ValueError(f"matmul needs matrices; got shapes {a.dims} and {b.dims}")
    merged(a.dims[-1:], b.dims[-2:-1])
    return Static(a.dtype, (*(broadcast(a.dims[:-2], b.dims[:-2]) or ()), a.dims[-2], b.dims[-1]))


def _product_rule(a: Array | Rows, b: Array | Rows) -> Rows | None:
    return Rows(_matmul.kernel(*aligned(a, b))) if min(len(a.shape), len(b.shape)) > 1 else None


@op(_infer_product, _product_rule, in_float32=True)
def _matmul(a: Array, b: Array) -> Any:
    _matrices(a, b)
    # The layout decides the order in which floats are added.
    return np.ascontiguousarray(a) @ np.ascontiguousarray(b)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Any:
    a, b = operands("matmul", *(x if output_type is None else cast(x, output_type) for x in (a, b)), kinds=NUMBER)
    a = matrix_transpose(a, conjugate=adjoint_a) if transpose_a or adjoint_a else a
    return _matmul(a, matrix_transpose(b, conjugate=adjoint_b) if transpose_b or adjoint_b else b)


Tensor.__matmul__ = matmul  # type: ignore[operator]
Tensor.__rmatmul__ = lambda b, a: matmul(a, b)  # type: ignore[attr-defined]


def matvec(a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False, name: str | None = None) -> Any:
    a, b = operands("matvec", a, b)
    return matmul(a, b[..., None], transpose_a, adjoint_a=adjoint_a)[..., 0]


def _infer_tensordot(a: Static, b: Static, *, axes: Any) -> Static:
    if a.dims is None or b.dims is None:
        return Static(a.dtype, None)
    return Static(a.dtype, reduced(a.dims, np.ravel(axes[0]), False) + reduced(b.dims, np.ravel(axes[1]), False))


@op(_infer_tensordot, in_float32=True)
def _tensordot(a: Array, b: Array, *, axes: Any) -> Array:
    return np.tensordot(a, b, axes)


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Any:
    axes = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else np.asarray(axes).tolist()
    return _tensordot(*operands("tensordot", a, b, kinds=NUMBER), axes=axes)


def _infer_einsum(*inputs: Static, equation: str) -> Static:
    shapes = [each.dims for each in inputs if each.dims is not None]
    if len(shapes) < len(inputs):
        return Static(inputs[0].dtype, None)
    # 1 stands in for an unknown size, as it broadcasts against any other.
    known = np.einsum(equation, *(np.zeros([size or 1 for size in dims], bool) for dims in shapes)).shape
    return Static(
        inputs[0].dtype, tuple(None if size == 1 and any(None in d for d in shapes) else size for size in known)
    )


@op(_infer_einsum, in_float32=True)
def _einsum(*inputs: Array, equation: str) -> Any:
    return np.einsum(equation, *inputs)


def einsum(equation: str, *inputs: Any, optimize: Any = None, name: str | None = None) -> Any:
    return _einsum(*operands("einsum", *inputs, kinds=NUMBER), equation=equation)


@op(unchanged)
def _band_part(x: Array, lower: Array, upper: Array) -> Array:
    _matrices(x)
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return np.where(((lower < 0) | (-above <= lower)) & ((upper < 0) | (above <= upper)), x, np.zeros((), x.dtype))


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Any:
    return _band_part(convert(input), convert(num_lower), convert(num_upper))


@op(unchanged)
def _matrix_inverse(x: Array) -> Array:
    return np.linalg.inv(x)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Any:
    [x] = operands("inv", input, kinds=INEXACT)
    return _matrix_inverse(matrix_transpose(x, conjugate=True) if adjoint else x)
