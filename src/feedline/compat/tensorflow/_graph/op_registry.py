"""The registry of operations. Each is defined once, and serves eager calls, traces and 1.x graphs alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, new_array
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.shapes import broadcast, merged
from feedline.compat.tensorflow._graph.tensor import (
    EagerTensor,
    Static,
    Symbol,
    Tensor,
    array_or_boxed,
    as_array,
    ordinals,
)
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, stacked
from feedline.compat.tensorflow.errors import OpError

AnyFunction = Callable[..., Any]

# From this size on, the page faults of fresh memory cost more than the arithmetic.
LARGE_BYTES = 256 << 10

OPS: dict[str, Op] = {}
_HANDLERS: dict[AnyFunction, dict[type, AnyFunction]] = {}


@dataclass(eq=False)
class Op:
    """Call it with tensors, and attributes by keyword. It gives a tensor, or a tuple of them if `kernel` does."""

    kernel: Callable[..., Any]
    """From arrays (0-d for scalars, never to be changed) and attributes, to an array or a tuple of arrays."""
    infer: Callable[..., Static | tuple[Static, ...]]
    """The same, over `Static`s. It raises for what TensorFlow refuses while tracing."""
    rule: Callable[..., Any] | None = None
    """The same, over a block: each input is `Rows` or a shared array. None, or a result of None, loops over rows."""
    any_form: bool = False
    """`rule` also takes `Uneven` and `Deferred` inputs."""
    keyed: bool = False
    """It is random, or runs traces that may: `kernel` also gets `key`, and `rule` gets `keys`.

    Each node's keys are its own, unless it has a `salt` attribute, with which it makes them so itself.
    """
    outside: bool = False
    """Its result depends on the world outside (a file, a table), so it is never worked out while tracing."""
    effectful: bool = False
    """It acts on the world, so it runs once for each row, in order, used or not."""
    checks: bool = False
    """It is there to raise, so it runs even if unused, though still over blocks."""
    into: Callable[..., object] | None = None
    """`kernel` with an `out`, if it is elementwise. It is used only where the result has the dtype of the inputs."""
    in_float32: bool = False
    """It does arithmetic, for which bfloat16 is widened. As in TensorFlow, each result is rounded once."""
    subgraphs: tuple[str, ...] = ()
    """The attributes that hold a traced function, whose effects and checks count as its own."""
    fused: Callable[..., Value | None] | None = None
    """Like `rule` for any form, but tried before it, and set by a module that can put the work off as a `Deferred`."""

    @property
    def name(self) -> str:
        return self.kernel.__name__.strip("_")

    def has_effects(self, attributes: Any) -> bool:
        return self.effectful or any(attributes[name].has_effects for name in self.subgraphs)

    def has_checks(self, attributes: Any) -> bool:
        return self.checks or any(attributes[name].has_checks for name in self.subgraphs)

    def draws(self, attributes: Any) -> bool:
        """Whether it uses its keys."""
        return any(attributes[name].draws for name in self.subgraphs) if self.subgraphs else self.keyed

    def run(self, arrays: Sequence[Array], attributes: Any, key: int) -> Any:
        """The caller silences NumPy's warnings, as that costs more than most kernels do for one row."""
        try:
            result = self.kernel(*arrays, **attributes, key=key) if self.keyed else self.kernel(*arrays, **attributes)
        except Exception as error:
            raise as_op_error(error)  # noqa: B904
        if type(result) is np.ndarray:
            return result
        return tuple(map(array_or_boxed, result)) if isinstance(result, tuple) else array_or_boxed(result)

    def __call__(self, *inputs: Tensor, **attributes: Any) -> Any:
        if self.in_float32 and any(tensor.dtype is dtypes.bfloat16 for tensor in inputs):
            return self._widened(inputs, attributes)
        arrays = [tensor.array for tensor in inputs if isinstance(tensor, EagerTensor)]
        symbolic = scope.symbolic()
        foldable = not (self.keyed or self.outside or self.has_effects(attributes))
        if len(arrays) == len(inputs) and (foldable or not symbolic):
            try:
                with np.errstate(all="ignore"):
                    result = self.run(arrays, attributes, scope.next_key() if self.keyed else 0)
                return tuple(map(_as_tensor, result)) if isinstance(result, tuple) else _as_tensor(result)
            except OpError:
                # In a trace the error belongs to the rows that get this far, which may be none.
                if not symbolic:
                    raise
        statics = self.infer(*(tensor._static for tensor in inputs), **attributes)
        if isinstance(statics, Static) and statics.value is not None and foldable:
            return EagerTensor(statics.value, statics.dtype)
        node = Node(self, inputs, attributes)
        node.outputs = tuple(Symbol(each, node) for each in (statics if isinstance(statics, tuple) else [statics]))
        if scope.thread.recorder is not None:
            node = scope.thread.recorder.record(node)
        return node.outputs if isinstance(statics, tuple) else node.outputs[0]

    def _widened(self, inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> Any:
        statics = self.infer(*(tensor._static for tensor in inputs), **attributes)
        wide = (_cast(tensor, dtypes.float32) if tensor.dtype is dtypes.bfloat16 else tensor for tensor in inputs)
        results = self(*wide, **attributes)
        if isinstance(statics, tuple):
            return tuple(_cast(result, static.dtype) for result, static in zip(results, statics))
        return _cast(results, statics.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)


def _cast(tensor: Tensor, dtype: DType) -> Any:
    return tensor if tensor.dtype is dtype else OPS["cast"](tensor, dtype=dtype)


def _registered(name: str) -> Op:
    return OPS[name]


@dataclass(eq=False)
class Node:
    """One use of an operation."""

    op: Op
    inputs: tuple[Tensor, ...]
    attributes: Mapping[str, Any]
    outputs: tuple[Symbol, ...] = ()
    ordinal: int = field(default_factory=ordinals.__next__)


def _as_tensor(array: Array) -> EagerTensor:
    is_variant = array.dtype.hasobject and array.size and not isinstance(array.flat[0], bytes)
    return EagerTensor(array, dtypes.variant if is_variant else None)


def op(infer: Callable[..., Any], rule: Callable[..., Any] | None = None, **traits: Any) -> Callable[..., Op]:
    """Register the decorated NumPy function."""

    def define(kernel: Callable[..., Any]) -> Op:
        defined = Op(kernel, infer, rule, **traits)
        assert OPS.setdefault(defined.name, defined) is defined, f"{defined.name} is defined twice"
        return defined

    return define


def elementwise(kernel: Callable[..., Any], dtype: Any = None, name: str | None = None) -> Op:
    """An operation that broadcasts. `dtype` is the result's, or a function like `infer` that gives it."""

    def infer(*inputs: Static, **attributes: Any) -> Static:
        result = dtype(*inputs, **attributes) if callable(dtype) else dtype or inputs[0].dtype
        return Static(result, broadcast(*(each.dims for each in inputs)))

    def named(*arrays: Array, **attributes: Any) -> Any:
        return kernel(*arrays, **attributes)

    def on_block(arrays: list[Array], attributes: Any) -> Any:
        if isinstance(kernel, np.ufunc) and any(each.nbytes >= LARGE_BYTES for each in arrays):
            result_type = kernel(*(each[:0] for each in arrays)).dtype
            return kernel(*arrays, out=new_array(np.broadcast(*arrays).shape, result_type))
        return kernel(*arrays, **attributes)

    def rule(*values: Any, **attributes: Any) -> Rows | Uneven | None:
        if all(isinstance(value, np.ndarray | Rows) for value in values):
            return Rows(on_block(aligned(*values), attributes))
        columns = (value.column for value in values if isinstance(value, Uneven))
        if not isinstance(model := next(columns, None), Ragged):
            return None
        items = [item for value in values if (item := _by_item(value, model)) is not None]
        if len(items) < len(values):
            return None
        return Uneven(Ragged.from_lengths(on_block(aligned(*items), attributes), model.lengths))

    named.__name__ = name or kernel.__name__
    return op(infer, rule, any_form=True, in_float32=True, into=kernel if isinstance(kernel, np.ufunc) else None)(named)


def _by_item(value: Value, model: Ragged) -> Array | Rows | None:
    """The value for each item of the ragged rows, if it has their lengths or broadcasts along them."""
    if isinstance(value, Uneven) and isinstance(column := value.column, Ragged):
        alike = column.values.ndim == model.values.ndim and np.array_equal(column.lengths, model.lengths)
        return Rows(column.flat) if alike else None
    if not isinstance(value, np.ndarray | Rows) or len(value.shape) >= model.values.ndim:
        return None
    return Rows(value.data.repeat(model.lengths, axis=0)) if isinstance(value, Rows) else value


def dispatchable(function: AnyFunction) -> AnyFunction:
    """A public function that a type such as RaggedTensor can take over, when it is an argument or in a list of them."""
    others: dict[type, AnyFunction] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        for argument in (*arguments, *options.values()) if others else ():
            for kind in map(type, argument if isinstance(argument, list | tuple) else [argument]):
                if kind in others:
                    return others[kind](*arguments, **options)
        return function(*arguments, **options)

    _HANDLERS[call] = others
    return call


def dispatch_for(function: AnyFunction, kind: type) -> Callable[[AnyFunction], AnyFunction]:
    """The decorated function gets the calls of a `dispatchable` one that involve `kind`, with the same arguments."""
    return lambda other: _HANDLERS[function].setdefault(kind, other)


def aligned(*values: Array | Rows) -> list[Array]:
    """Arrays that broadcast within each row as the values do, with the rows along the first axis."""
    rank = max(len(value.shape) for value in values)
    arrays = (value.data if isinstance(value, Rows) else value[None] for value in values)
    return [each.reshape(len(each), *[1] * (rank + 1 - each.ndim), *each.shape[1:]) for each in arrays]


def with_row_axis(*values: Array | Rows) -> list[Array]:
    """Every value with a first axis for the rows. Shared ones are repeated without a copy."""
    count = next(len(value.data) for value in values if isinstance(value, Rows))
    return [each.data if isinstance(each, Rows) else np.broadcast_to(each, (count, *each.shape)) for each in values]


def convert(value: Any, dtype: Any = None, hint: DType | None = None) -> Tensor:
    """`tf.convert_to_tensor`. `hint` is the dtype to try for Python and NumPy values when none is required."""
    required = None if dtype is None else as_dtype(dtype)
    if isinstance(value, list | tuple) and (inner := _first_tensor(value)) is not None:
        # Within a list, TensorFlow casts a tensor to the dtype that is asked for.
        items = (_cast(item, required) if required and isinstance(item, Tensor) else item for item in value)
        value = pack_items(*(convert(item, required or inner.dtype) for item in items))
    if isinstance(value, Tensor):
        if required is not None and value.dtype is not required:
            raise ValueError(f"expected a tensor of {required!r}, but it is of {value.dtype!r}; use tf.cast")
        return value
    if hasattr(value, "_packed"):
        raise TypeError(f"a {type(value).__name__} cannot be used where a dense tensor is needed")
    if required is None and hint is not None:
        try:
            return EagerTensor(as_array(value, hint), hint)
        except TypeError:
            pass
    return EagerTensor(as_array(value, required))


def _first_tensor(items: Sequence[Any]) -> Tensor | None:
    if set(map(type, items)) <= {int, float, bool, str, bytes}:
        return None
    found = (_first_tensor(item) if isinstance(item, list | tuple) else item for item in items)
    return next((item for item in found if isinstance(item, Tensor)), None)


def _infer_pack(*items: Static) -> Static:
    dims = items[0].dims
    for item in items:
        dims = merged(dims, item.dims)
    entries = None
    if dims == () and items[0].dtype.is_integer:
        entries = tuple(item.as_int() for item in items)
    return Static(items[0].dtype, None if dims is None else (len(items), *dims), entries=entries)


@op(_infer_pack, lambda *items: Rows(stacked(with_row_axis(*items), axis=1)))
def pack_items(*items: Array) -> Array:
    """A list of tensors, as one."""
    return np.stack(items)
