"""What a TensorArray, and so `map_fn`, is in a graph."""

from __future__ import annotations

from typing import Any

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._ops.tensor_array import TensorArray
from feedline.compat.tensorflow._real.translation.operations import Table, known


class _Unstacked(TensorArray):
    """The rows of a tensor. Until it is written to, reading one is a gather, which runs on whole blocks."""

    def __init__(self, rows: Any) -> None:
        vars(self).update(vars(_reserve(None, 0, element_dtype=rows.dtype).unstack(rows)))
        self._rows = rows

    def read(self, index: Any, name: str | None = None) -> Any:
        return layer.gather(self._rows, index)


def _dims(shape: Any) -> Any:
    sizes = None if shape is None else known(shape)
    return tuple(None if size < 0 else size for size in sizes) if isinstance(sizes, list) else None


def _reserve(shape: Any, size: Any, *, element_dtype: Any) -> Any:
    return TensorArray(element_dtype, size, infer_shape=False, element_shape=_dims(shape))


def _of_shape(array: Any, shape: Any) -> Any:
    """An item that was never written is zeros of this shape."""
    dims = _dims(shape)
    return (
        array if dims is None or isinstance(array, _Unstacked) else array._spec._with(dims, None)._unpacked(array.flow)
    )


def _write(array: Any, index: Any, item: Any, *, resize_if_index_out_of_bounds: bool) -> Any:
    spec = array._spec._with(array._spec.shape._dims, None)
    spec.dynamic_size = resize_if_index_out_of_bounds
    return spec._unpacked(array.flow).write(index, item)


def _stack(array: Any, shape: Any, *, num_elements: int) -> Any:
    return _of_shape(array, shape).stack()


OPERATIONS: Table = {
    "TensorListReserve": _reserve,
    "TensorListFromTensor": lambda rows, shape: _Unstacked(rows),
    "TensorListLength": TensorArray.size,
    "TensorListGetItem": lambda array, index, shape: _of_shape(array, shape).read(index),
    "TensorListSetItem": _write,
    "TensorListStack": _stack,
    "TensorListGather": lambda array, indices, shape: _of_shape(array, shape).gather(indices),
    # The second output, the items' lengths, is only for gradients.
    "TensorListConcatV2": lambda array, shape, leading: (_of_shape(array, shape).concat(), None),
}
