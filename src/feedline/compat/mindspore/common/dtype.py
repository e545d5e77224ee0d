"""`mindspore.common.dtype`."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.compat.mindspore._framework import from_real


class Type:
    def __init__(self, label: str, name: str) -> None:
        self._label, self._name = label, name
        self._numpy: np.dtype[Any] = np.dtype(str if name == "string" else name)

    def __reduce__(self) -> tuple[Any, ...]:
        return pytype_to_dtype, (self._numpy,)

    def __eq__(self, other: object) -> bool:
        return self is other or (_is_real(other) and str(other) == self._label)

    def __hash__(self) -> int:
        return hash(self._label)

    def __str__(self) -> str:
        return self._label

    def __repr__(self) -> str:
        return f"mindspore.{self._name}"


def _is_real(value: object) -> bool:
    return type(value).__module__ == "mindspore._c_expression.typing"


bool_ = Type("Bool", "bool")
int8, int16, int32, int64 = byte, short, intc, intp = [Type(f"Int{bits}", f"int{bits}") for bits in (8, 16, 32, 64)]
uint8, uint16, uint32, uint64 = ubyte, ushort, uintc, uintp = [
    Type(f"UInt{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)
]
float16, float32, float64 = half, single, double = [Type(f"Float{bits}", f"float{bits}") for bits in (16, 32, 64)]
long = int64
string = Type("String", "string")

_BY_NAME = {each._name: each for each in list(globals().values()) if isinstance(each, Type)}
__all__ = [
    "bool_", "byte", "double", "dtype_to_nptype", "float16", "float32", "float64", "half", "int8", "int16", "int32",
    "int64", "intc", "intp", "long", "pytype_to_dtype", "short", "single", "string", "ubyte", "uint8", "uint16",
    "uint32", "uint64", "uintc", "uintp", "ushort",
]  # fmt: skip


def dtype_to_nptype(type_: Type) -> Any:
    return _numpy_type(type_).type


def pytype_to_dtype(obj: Any) -> Type:
    """The type for one of these, a real one, a NumPy or Python type, or a name."""
    obj = str(obj).lower() if _is_real(obj) else obj
    if isinstance(obj, Type) or (isinstance(obj, str) and obj in _BY_NAME):
        return obj if isinstance(obj, Type) else _BY_NAME[obj]
    numpy = np.dtype(obj) if isinstance(obj, type | np.dtype) else None
    if numpy is None or (numpy.kind not in "SU" and numpy.name not in _BY_NAME):
        raise TypeError(f"{obj!r} is not a data type; use one of {', '.join(_BY_NAME)}")
    return _BY_NAME.get(numpy.name, _BY_NAME["string"])


def _numpy_type(data_type: Any) -> np.dtype[Any]:
    return pytype_to_dtype(data_type)._numpy


__getattr__ = from_real("mindspore.common.dtype")
