"""Element types. Strings are object arrays of bytes; a variant is any one Python object, such as a sparse tensor."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

PROTO_TYPES = {
    **dict(enumerate(("float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64", "int64"), 1)),
    **{10: "bool", 17: "uint16", 18: "complex128", 19: "float16", 21: "variant", 22: "uint32", 23: "uint64"},
    14: "bfloat16",
}
"""The numbers that stand for the types in protocol buffers."""


class DType:
    def __init__(self, name: str) -> None:
        self.name = name
        # NumPy takes bfloat16 for raw bytes, so it has its kind and size from a float that NumPy knows.
        model = np.dtype({"string": "O", "variant": "O", "bfloat16": "float16"}.get(name, name))
        self.kind = kind = model.kind
        self.is_bool, self.is_floating, self.is_complex = kind == "b", kind == "f", kind == "c"
        self.is_integer, self.is_unsigned, self.is_numeric = kind in "iu", kind == "u", kind in "iufc"
        self.is_quantized, self.is_numpy_compatible = False, name != "variant"
        self.size = model.itemsize
        self.base_dtype, self.as_datatype_enum = self, next(key for key in PROTO_TYPES if PROTO_TYPES[key] == name)

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
        return np.dtype(object if self.kind == "O" else self.name)

    @property
    def as_numpy_dtype(self) -> Any:
        return object if self.kind == "O" else self.numpy.type

    @property
    def real_dtype(self) -> DType:
        return as_dtype(np.finfo(self.numpy).dtype) if self.is_complex else self

    @property
    def limits(self) -> tuple[int, int]:
        """The range of intensities in an image of this type."""
        return 0, self.max if self.is_integer else 1

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def _limits(self) -> Any:
        if not (self.is_integer or self.is_floating):
            raise TypeError(f"{self.name} has no least or greatest value")
        if self.name == "bfloat16":
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
        return np.iinfo(self.numpy) if self.is_integer else np.finfo(self.numpy)

    def is_compatible_with(self, other: Any) -> bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> bool:
        try:
            return self is other or self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        # As real TensorFlow's, whose tables then find these too.
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


DTYPES = {name: DType(name) for name in PROTO_TYPES.values()}
bool_, uint8, int32, int64, float32, float64, string, variant = (
    DTYPES[name] for name in ("bool", "uint8", "int32", "int64", "float32", "float64", "string", "variant")
)
bfloat16 = DTYPES["bfloat16"]
_SPELLINGS: dict[Any, DType] = {
    **DTYPES,
    **{number: DTYPES[name] for number, name in PROTO_TYPES.items()},
    **{dtype.numpy: dtype for dtype in DTYPES.values() if dtype is not variant and dtype is not bfloat16},
    **{"float": float32, "double": float64, "half": DTYPES["float16"], float: float32, int: int64},
}


def as_dtype(type_value: Any) -> DType:
    if isinstance(type_value, DType):
        return type_value
    type_value = getattr(type_value, "as_datatype_enum", type_value)
    if isinstance(type_value, str | int | type | np.dtype):
        if type_value in _SPELLINGS:
            return _SPELLINGS[type_value]
        if not isinstance(type_value, str | int):
            numpy = np.dtype(type_value)
            if numpy.kind in "SUTO" or numpy.name in DTYPES:
                return DTYPES.get(numpy.name, string)
    raise TypeError(f"{type_value!r} is not a TensorFlow dtype that feedline has")
