"""One value of any type as bytes, for the columns of a cache file that are not plain arrays, bytes or str.

It is a line of JSON that describes the value, and then the bytes of the value's pieces.
"""

from __future__ import annotations

import importlib
import io
import json
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from feedline._columns.column import ABSENT, FeatureList, object_column
from feedline._columns.nested import MapValue
from feedline._columns.ragged import Ragged
from feedline.errors import SchemaError

_SEQUENCES: dict[str, type] = {"steps": FeatureList, "pairs": MapValue, "list": list, "tuple": tuple}
_SEQUENCE_NAMES = {kind: name for name, kind in _SEQUENCES.items()}


def number_type(dtype: np.dtype[Any]) -> str | None:
    """What a file calls a type of number. None for any other type."""
    return dtype.str if dtype.kind in "biufcmM" else dtype.name if dtype.name == "bfloat16" else None


def named_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    return np.dtype(name)


def pack(value: Any) -> bytes:
    pieces = io.BytesIO()
    return json.dumps(_describe(value, pieces)).encode() + b"\n" + pieces.getvalue()


def _describe(value: Any, pieces: BinaryIO) -> list[Any]:
    """Write a value's bytes to `pieces`, and return what else is needed to make it again."""
    kind = type(value)
    if value is None or value is ABSENT:
        return ["none" if value is None else "absent"]
    if kind in (bytes, np.bytes_):
        return ["bytes", pieces.write(value)]
    if kind in (str, np.str_):
        return ["str", pieces.write(value.encode(errors="surrogatepass"))]
    if kind in (bool, int, float):
        return ["number", value]
    if kind in _SEQUENCE_NAMES:
        return [_SEQUENCE_NAMES[kind], [_describe(item, pieces) for item in value]]
    if kind is Ragged:
        return ["ragged", [_describe(part, pieces) for part in (value.values, value.offsets)]]
    if kind is dict:
        return ["dict", [_describe(item, pieces) for pair in value.items() for item in pair]]
    if kind is np.ndarray and value.dtype == object:
        return ["objects", [_describe(item, pieces) for item in value.flat], value.shape]
    numpy = kind is np.ndarray or isinstance(value, np.generic)
    if numpy and (element := number_type(value.dtype)):
        form = "array" if kind is np.ndarray else "scalar"
        return [form, pieces.write(value.tobytes()), element, value.shape]
    raise SchemaError(
        f"holds a value of type {value.dtype if numpy else kind.__name__}, which cannot be kept on disk",
        "turn it into numbers, bytes or str, or leave the column out",
    )


def _rebuild(description: list[Any], pieces: BinaryIO) -> Any:
    match description:
        case ["bytes" | "str" as element, size]:
            return UNPACK[element](pieces.read(size))
        case ["number", number]:
            return number
        case ["dict", items]:
            parts = (_rebuild(item, pieces) for item in items)
            return dict(zip(parts, parts))
        case ["ragged", parts]:
            return Ragged(*(_rebuild(part, pieces) for part in parts))
        case [kind, items]:
            return _SEQUENCES[kind](_rebuild(item, pieces) for item in items)
        case ["objects", items, shape]:
            return object_column(_rebuild(item, pieces) for item in items).reshape(shape)
        case [kind, size, dtype, shape]:
            values = np.frombuffer(bytearray(pieces.read(size)), named_type(dtype)).reshape(shape)
            return values if kind == "array" else values[()]
    return {"none": None, "absent": ABSENT}[description[0]]


def _unpack(data: bytes) -> Any:
    pieces = io.BytesIO(data)
    return _rebuild(json.loads(pieces.readline().decode()), pieces)


UNPACK: dict[str, Callable[[bytes], Any]] = {
    "bytes": bytes,
    "str": lambda data: data.decode("utf-8", "surrogatepass"),
    "any": _unpack,
}
