"""The 1.x functions that differ from the 2.x ones in more than their arguments' names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from feedline._internal import choice
from feedline.compat import tensorflow
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._image.resizing import resize_v1

tf: Any = tensorflow


def cast_to(dtype: str) -> Callable[..., Any]:
    return lambda x, name=None: tf.cast(x, dtype)


def div(x: Any, y: Any, name: str | None = None) -> Any:
    """Integers give an integer, rounded down."""
    dtype = convert(y if isinstance(y, tf.Tensor) else x).dtype
    x, y = convert(x, dtype), convert(y, dtype)
    return x // y if dtype.is_integer else x / y


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """A vector of conditions chooses whole rows."""
    if x is not None and (condition := convert(condition)).ndim == 1:
        condition = tf.reshape(condition, tf.concat([[-1], tf.ones([tf.rank(x) - 1], tf.int32)], 0))
    return tf.where(condition, x, y)


def py_func(func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    return tf.numpy_function(func, inp, Tout)


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    strings = convert(source if input is None else input, tf.string)
    pieces = tf.strings.split(strings[None] if strings.ndim == 0 else strings, sep, maxsplit)
    return (
        pieces
        if choice("result_type", result_type, ("SparseTensor", "RaggedTensor")) == "RaggedTensor"
        else pieces.to_sparse()
    )


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Any:
    shape = tf.cast(output_shape, tf.int64)
    indices = tf.reshape(tf.cast(sparse_indices, tf.int64), [-1, tf.size(shape)])
    values = tf.broadcast_to(sparse_values, tf.shape(indices)[:1])
    return tf.sparse.to_dense(tf.SparseTensor(indices, values, shape), default_value, validate_indices)


def resize_images(
    images: Any,
    size: Any,
    method: Any = 0,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Any:
    """Images that are known to have the size already keep their dtype."""
    images = convert(images)
    resized = resize_v1(images, size, method, align_corners, preserve_aspect_ratio)
    return images if resized.shape[-3:-1].is_fully_defined() and resized.shape == images.shape else resized


def resize_by(method: str) -> Callable[..., Any]:
    def resize(
        images: Any, size: Any, align_corners: bool = False, name: str | None = None, half_pixel_centers: bool = False
    ) -> Any:
        return resize_v1(images, size, method, align_corners, half_pixel_centers=half_pixel_centers)

    return resize
