"""Tensors: eager ones that hold an array, and symbols that stand for one in a trace or a 1.x graph."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from feedline._internal import Arbitrary, Array, object_column
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.shapes import Dims, TensorShape, TensorSpec, as_dims, merged


@dataclass(frozen=True, eq=False)
class Static:
    """What is known of a tensor before any data flows."""

    dtype: DType
    dims: Dims
    value: Array | None = None
    entries: tuple[int | None, ...] | None = None
    """For an integer vector that is only partly known, such as a shape."""

    @property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    def as_int(self) -> int | None:
        """The number that this scalar holds, if it is known."""
        return None if self.value is None else int(self.value)

    def as_shape(self) -> Dims:
        """The shape that this integer vector holds, as far as it is known."""
        if self.value is not None:
            return tuple(self.value.reshape(-1).tolist())
        length = None if self.dims is None else self.dims[0] if self.dims else 1
        return self.entries or (None if length is None else (None,) * length)


class Tensor:
    """Operators and indexing are attached by the modules that define their operations."""

    __array_priority__ = 100
    device = "/job:localhost/replica:0/task:0/device:CPU:0"
    dtype: DType
    _evaluate: ClassVar[Callable[..., Any]]
    """Set by the 1.x sessions, for `eval`."""

    @property
    def _static(self) -> Static:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._static.dims)

    @property
    def ndim(self) -> int | None:
        return self._static.rank

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        merged(self._static.dims, as_dims(shape))

    def ref(self) -> _Reference:
        return _Reference(id(self), self)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return Tensor._evaluate(self, feed_dict, session)

    @property
    def _spec(self) -> TensorSpec:
        return TensorSpec(self._static.dims, self.dtype)

    def _packed(self) -> Tensor:
        return self

    def __hash__(self) -> int:
        return id(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...


TensorSpec.value_type = Tensor


@dataclass(frozen=True)
class _Reference:
    """Stands for a tensor as a key, where its own `==` would compare items."""

    _identity: int
    _tensor: Tensor = field(compare=False)

    def deref(self) -> Tensor:
        return self._tensor


class EagerTensor(Tensor):
    """Its array is never changed, so tensors may share one."""

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        self.array = array
        self.dtype = dtype or as_dtype(array.dtype)

    @property
    def _static(self) -> Static:
        return Static(self.dtype, self.array.shape, self.array)

    def numpy(self) -> Any:
        return self.array.copy() if self.array.ndim else self.array[()]

    def cpu(self) -> EagerTensor:
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype)

    def __bool__(self) -> bool:
        return bool(self.array)

    def __int__(self) -> int:
        return int(self.array)

    def __float__(self) -> float:
        return float(self.array)

    def __index__(self) -> int:
        return operator.index(self.array)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[EagerTensor]:
        return (EagerTensor(self.array[row, ...], self.dtype) for row in range(len(self.array)))

    def __format__(self, spec: str) -> str:
        return format(self.array[()], spec)

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(str)}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={self._text(repr)}>"

    def _text(self, show: Callable[[Any], str]) -> str:
        text = show(self.array) if self.array.ndim else (format if show is repr else str)(self.array[()])
        return "\n" + text if "\n" in text else text


ordinals = map(Arbitrary, itertools.count())
"""Numbers nodes and symbols in the order that they are made."""


class Symbol(Tensor):
    """An output of a `Node` or, with no node, an argument of a traced function."""

    def __init__(self, static: Static, node: Any = None) -> None:
        self._known, self.dtype, self.node = static, static.dtype, node
        self.ordinal = next(ordinals)

    @property
    def _static(self) -> Static:
        return self._known

    @property
    def name(self) -> str:
        return f"{self.node.op.name if self.node else 'args'}_{self.ordinal}:0"

    def set_shape(self, shape: Any) -> None:
        known = self._known
        self._known = Static(known.dtype, merged(known.dims, as_dims(shape)), known.value, known.entries)

    def __bool__(self) -> bool:
        return scope.decide(self)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        scope.give_up("it takes the Python or NumPy value of a tensor")

    numpy = __array__ = __int__ = __float__ = __index__ = _refuse

    def __len__(self) -> int:
        if not self._known.dims or self._known.dims[0] is None:
            scope.give_up("it takes len() of a tensor whose length is not fixed")
        return self._known.dims[0]

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype.name})'


def boxed(value: Any) -> Array:
    """A 0-d object array: the form of one string, or of a variant."""
    return object_column([value]).reshape(())


_NUMPY = np.ndarray, np.generic


def array_or_boxed(value: Any) -> Array:
    """A row's value or an operation's result as an array. NumPy gives a scalar where the shape is empty."""
    return np.asarray(value) if isinstance(value, _NUMPY) else boxed(value)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """Python or NumPy values, by TensorFlow's rules: int32 and float32 by default, and text as UTF-8 bytes."""
    if isinstance(value, TensorShape):
        value, dtype = value.as_list(), dtype or dtypes.int32
    first = _first_leaf(value)
    array = np.array(value, object) if isinstance(first, bytes | str) else np.asarray(value)
    if array.dtype.kind in "SUT":
        array = array.astype(object) if isinstance(value, np.ndarray) else np.array(value, object)
    if array.dtype.hasobject:
        if all(isinstance(item, bytes | str) for item in array.flat) and (array.size or dtype in (None, dtypes.string)):
            if dtype not in (None, dtypes.string):
                raise TypeError(f"cannot convert the text {value!r:.60} to {dtype!r}")
            items = (item.encode() if isinstance(item, str) else bytes(item) for item in array.flat)
            return object_column(items).reshape(array.shape)
        if not all(isinstance(item, int | float | np.number | np.bool_) for item in array.flat):
            raise ValueError(f"cannot convert {value!r:.60} to a tensor: its items are not all numbers or all text")
        array = np.array(array.tolist(), dtype.numpy if dtype else None)
    if dtype is None:
        has_own_type = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
        dtype = as_dtype(array.dtype) if has_own_type else _default_type(array, first)
    elif array.size:
        kinds = "iufcb" if hasattr(first, "__array__") else _CONVERTS_TO.get(array.dtype.kind, "")
        if dtype.kind not in kinds:
            raise TypeError(f"cannot convert {value!r:.60} to {dtype!r}")
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy)


_CONVERTS_TO = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}
"""For Python numbers, by NumPy's letters for kinds of type."""


def _default_type(array: Array, first: Any) -> DType:
    """Of Python numbers, and of lists: even NumPy integers become int32 there, if they fit."""
    if array.dtype.kind in "iuO":
        least, most = (int(array.min()), int(array.max())) if array.size else (0, 0)
        for dtype in (dtypes.int32, dtypes.int64):
            if dtype.min <= least and most <= dtype.max:
                return dtype
        raise ValueError(f"integers from {least} to {most} do not fit int64; name a dtype")
    if array.dtype.kind != "f":
        return as_dtype(array.dtype)
    own = getattr(first, "dtype", None)
    if own is not None and own in (np.float16, np.float64):
        return as_dtype(own)
    if (np.isfinite(array) & (abs(array) >= np.float64(2**128))).any():
        raise ValueError("these numbers do not fit float32; name a dtype")
    return dtypes.float32


def _first_leaf(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value
