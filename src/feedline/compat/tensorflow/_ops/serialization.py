"""Tensors to and from bytes: raw, serialized, base64 and compressed."""

from __future__ import annotations

import base64
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, Text, choice, example, take_spans
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.packed_strings import PackedStrings, PackedVectors
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, uneven_rows
from feedline.compat.tensorflow._ops.array_utils import batched_op, rows_from_lengths
from feedline.compat.tensorflow._ops.list_ops import list_op
from feedline.compat.tensorflow.errors import DataLossError

__all__ = ["decode_base64", "decode_compressed", "decode_raw", "encode_base64", "parse_tensor", "serialize_tensor"]


def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: Any = None, name: str | None = None
) -> Any:
    """The numbers that each string holds, along a new last axis. `fixed_length` first cuts or zero-pads the bytes."""
    strings, dtype = convert(input_bytes, dtypes.string), as_dtype(out_type)
    if dtype.numpy.hasobject:
        raise TypeError(f"out_type must be a type of number; got {dtype!r}")
    if fixed_length is None:
        return raw_numbers(strings, dtype=dtype, little_endian=little_endian)
    return padded_raw_numbers(strings, convert(fixed_length), dtype=dtype, little_endian=little_endian)


def _numbers(strings: list[bytes] | Text, dtype: DType, little_endian: bool) -> Ragged:
    if isinstance(strings, Text):
        sizes = strings.flat[:, 1]
        content = take_spans(strings.data, strings.flat[:, 0].copy(), sizes).values
    else:
        content, offsets = example.join(strings)
        content, sizes = content[: offsets[-1]], np.diff(offsets)
    if len(wrong := sizes[sizes % dtype.size != 0]):
        raise ValueError(f"{wrong[0]} bytes are not a whole number of {dtype.name} values, of {dtype.size} bytes each")
    stored = content.view(np.uint8 if dtype.is_bool else dtype.numpy)
    as_stored = little_endian == (sys.byteorder == "little")
    values = (stored if as_stored else stored.byteswap()).astype(dtype.numpy, copy=False)
    return Ragged.from_lengths(values, sizes // dtype.size)


def _infer_raw(strings: Static, *length: Static, dtype: DType, little_endian: bool) -> Static:
    count = int(length[0].value) // dtype.size if length and length[0].value is not None else None
    return Static(dtype, None if strings.dims is None else (*strings.dims, count))


def _as_frames(found: Ragged, counts: Array) -> Rows | Uneven | None:
    alike = counts.all() and (found.lengths == found.lengths[0]).all()
    return rows_from_lengths(found.values.reshape(len(found), found.lengths[0]), counts) if alike else None


def _raw_rule(strings: Value, **options: Any) -> Rows | Uneven | None:
    if isinstance(strings, PackedStrings):
        found, shape = _numbers(strings.text, **options), strings.full_shape
    elif isinstance(strings, Rows):
        found, shape = _numbers(strings.data.reshape(-1).tolist(), **options), strings.data.shape
    elif isinstance(strings, PackedVectors):
        return _as_frames(_numbers(strings.text, **options), strings.lengths)
    elif (rows := uneven_rows(strings)) is not None and rows.values.ndim == 1:
        return _as_frames(_numbers(rows.flat.tolist(), **options), rows.lengths)
    else:
        return None
    if len(found) and (found.lengths == found.lengths[0]).all():
        return Rows(found.values.reshape(*shape, found.lengths[0]))
    return None if shape[1:] else Uneven(found)


@op(_infer_raw, _raw_rule, any_form=True)
def raw_numbers(strings: Array, *, dtype: DType, little_endian: bool) -> Array:
    found = _numbers(strings.reshape(-1).tolist(), dtype, little_endian)
    if (found.lengths != (longest := found.lengths.max(initial=0))).any():
        raise ValueError("decode_raw needs strings of one length; pass fixed_length to pad or cut them")
    return found.values.reshape(*strings.shape, longest)


@batched_op(_infer_raw)
def padded_raw_numbers(strings: Array, length: Array, *, dtype: DType, little_endian: bool) -> Array:
    if (size := int(length)) <= 0:
        raise ValueError(f"fixed_length must be greater than zero; got {size}")
    padded = [each[:size].ljust(size, b"\0") for each in strings.flat]
    return _numbers(padded, dtype, little_endian).values.reshape(*strings.shape, size // dtype.size)


# The field of a TensorProto that may list its values, where that is not the type's name and then "_val".
_VALUE_FIELDS = {
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "int_val"),
    **{"bfloat16": "half_val", "float16": "half_val", "float32": "float_val", "float64": "double_val"},
    **{"complex64": "scomplex_val", "complex128": "dcomplex_val"},
}


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """One string that holds the tensor's type, shape and values."""
    return tensor_to_proto(convert(tensor))


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor that `serialize_tensor` was given, which must be of `out_type`."""
    return tensor_from_proto(convert(serialized, dtypes.string), dtype=as_dtype(out_type))


def _tensor_proto() -> Any:
    from feedline.compat.tensorflow._messages import CLASSES

    return CLASSES["TensorProto"]


@op(lambda tensor: Static(dtypes.string, ()))
def tensor_to_proto(tensor: Array) -> Any:
    values = {"string_val": tensor.flat} if tensor.dtype.hasobject else {"tensor_content": tensor.tobytes()}
    number, shape = as_dtype(tensor.dtype).as_datatype_enum, {"dim": [{"size": size} for size in tensor.shape]}
    return _tensor_proto()(dtype=number, tensor_shape=shape, **values).SerializeToString()


@op(lambda serialized, *, dtype: Static(dtype, None))
def tensor_from_proto(serialized: Array, *, dtype: DType) -> Array:
    if serialized.ndim:
        raise ValueError(f"parse_tensor takes one string; got the shape {serialized.shape}. Call it before batching")
    message, field = _tensor_proto().FromString(serialized[()]), _VALUE_FIELDS.get(dtype.name, f"{dtype.name}_val")
    if message.dtype != dtype.as_datatype_enum:
        held = dtypes.PROTO_TYPES.get(message.dtype, "an unknown type")
        raise ValueError(f"the serialized tensor is of {held}, but out_type is {dtype.name}")
    shape = [dim.size for dim in message.tensor_shape.dim]
    if min(shape, default=0) < 0:
        raise ValueError(f"the serialized tensor has the shape {shape}")
    if content := message.tensor_content:
        return np.frombuffer(content, dtype.numpy).reshape(shape).copy()
    listed = list(getattr(message, field)) or [b"" if dtype is dtypes.string else 0] * 2
    stored = {"half_val": np.uint16, "scomplex_val": np.float32, "dcomplex_val": np.float64}.get(field, dtype.numpy)
    values = np.array(listed, stored).view(dtype.numpy)
    # The last value stands for all that are left out.
    return values.take(np.arange(math.prod(shape)), mode="clip").reshape(shape)


@list_op()
def _to_base64(strings: list[bytes], *, pad: bool) -> Iterable[bytes]:
    return (base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"=") for data in strings)


@list_op()
def _from_base64(texts: list[bytes]) -> Iterable[bytes]:
    for text in texts:
        if not re.fullmatch(rb"[\w-]*" if len(text) % 4 else rb"[\w-]*={0,2}", text):
            raise ValueError(f"{text[:40]!r} is not web-safe base64, which has - and _ in place of + and /")
        yield base64.urlsafe_b64decode(text + b"==")


@list_op()
def _inflated(strings: list[bytes], *, compression: str) -> Iterable[bytes]:
    from zlib_ng import gzip_ng, zlib_ng

    if not choice("compression_type", compression, ("", "GZIP", "ZLIB")):
        return strings
    try:
        return list(map((gzip_ng if compression == "GZIP" else zlib_ng).decompress, strings))
    except (zlib_ng.error, OSError, EOFError) as error:  # type: ignore[misc]
        raise DataLossError(f"the string is not {compression} data: {error}") from error


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    """Each string in web-safe base64."""
    return _to_base64(convert(input, dtypes.string), pad=pad)


def decode_base64(input: Any, name: str | None = None) -> Any:
    """The bytes of each string of web-safe base64, padded or not."""
    return _from_base64(convert(input, dtypes.string))


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Any:
    """Each string, decompressed."""
    return _inflated(convert(bytes, dtypes.string), compression=compression_type)
