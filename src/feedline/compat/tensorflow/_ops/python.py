"""Calling back into Python for each element, and the wrappers and scopes that only matter to TensorFlow's compiler."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, derive_seed
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import nest, scope
from feedline.compat.tensorflow._graph.dtypes import as_dtype, bool_, string
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.operation import Operation, acted
from feedline.compat.tensorflow._graph.shapes import TensorSpec, TypeSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.tracing import as_leaf, leaf_static, unpacked
from feedline.compat.tensorflow._ops.string_conversion import format_tensor

__all__ = [
    "control_dependencies", "device", "executing_eagerly", "function", "get_logger", "init_scope", "name_scope",
    "numpy_function", "py_function",
]  # fmt: skip

_FAILURES: tuple[tuple[Any, type[errors.OpError]], ...] = (
    ((ValueError, TypeError), errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (Exception, errors.UnknownError),
)


@contextlib.contextmanager
def user_errors() -> Iterator[None]:
    """Raise what a user's function raises as TensorFlow would."""
    try:
        yield
    except errors.OpError:
        raise
    except Exception as error:
        kind = next(kind for cause, kind in _FAILURES if isinstance(error, cause))
        raise kind(f"{type(error).__name__}: {error}") from error


def _infer_call(*inputs: Static, results: Sequence[TypeSpec], **_: Any) -> tuple[Static, ...]:
    return tuple(map(leaf_static, results))


@op(_infer_call, keyed=True, effectful=True)
def _py_function(
    *arrays: Array, call: Callable[..., Any], given: Any, results: Sequence[TypeSpec], salt: int, key: int
) -> tuple[Array, ...]:
    tensors = [EagerTensor(array, leaf_static(spec).dtype) for array, spec in zip(arrays, given)]
    with user_errors(), scope.eagerly(derive_seed(key, salt)):
        return tuple(leaf._packed().array for leaf in call(*unpacked(given, tensors)))


def _call_back(call: Callable[..., Any], inp: Any, kinds: Any, as_result: Callable[[Any, Any], Any]) -> Any:
    several = isinstance(kinds, list | tuple)
    specs = [kind if isinstance(kind, TypeSpec) else TensorSpec(None, kind) for kind in nest.flatten(kinds)]

    def checked(*arguments: Any) -> list[Any]:
        result = call(*arguments)
        values = [] if result is None or not specs else result if isinstance(result, list | tuple) else [result]
        if len(values) != len(specs):
            raise ValueError(f"the function gave {len(values)} values, but Tout names {len(specs)}")
        return list(map(as_result, values, specs))

    leaves = [as_leaf(value) for value in inp]
    inputs, given = [leaf._packed() for leaf in leaves], [leaf._spec for leaf in leaves]
    results = unpacked(specs, _py_function(*inputs, call=checked, given=given, results=specs, salt=scope.next_salt()))
    return results if several else results[0]


def _converted(value: Any, spec: Any) -> Any:
    return convert(value, spec.dtype) if isinstance(spec, TensorSpec) else value


def py_function(func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None) -> Any:
    """Calls `func` with eager tensors, once for each element as it is reached. With no `inp`, it is a decorator."""
    if inp is None:
        return _decorated(py_function, func, Tout)

    def call(*arguments: Any) -> Any:
        result = func(*arguments)
        return result if isinstance(Tout, list | tuple) or result is None else [_only(result)]

    return _call_back(call, inp, Tout, _converted)


def _only(result: Any) -> Any:
    """Where one result is due, a list is its value, unless it just wraps a tensor."""
    wraps = isinstance(result, list | tuple) and len(result) == 1 and isinstance(result[0], Tensor | np.ndarray)
    return result[0] if wraps else result


def _of_exact_dtype(value: Any, spec: Any) -> Tensor:
    found = np.asarray(value).dtype
    if as_dtype(found) is not spec.dtype:
        raise TypeError(f"the function gave {found.name}, but Tout names {spec.dtype!r}")
    return convert(value, spec.dtype)


def numpy_function(
    func: Any = None, inp: Any = None, Tout: Any = None, stateful: bool = True, name: str | None = None
) -> Any:
    """As `py_function`, with NumPy values. The results must already have the dtypes in `Tout`."""
    if inp is None:
        return _decorated(numpy_function, func, Tout)
    if not scope.symbolic():
        result = func(*(convert(value).numpy() for value in inp))
        tensors = [] if result is None else [convert(_as_numpy(leaf)) for leaf in nest.flatten(result)]
        return tensors[0] if len(tensors) == 1 else tensors or None

    def call(*tensors: EagerTensor) -> Any:
        result = func(*(tensor.numpy() for tensor in tensors))
        is_one = len(nest.flatten(Tout)) == 1 and not (isinstance(result, list | tuple) and len(result) == 1)
        return [result] if is_one and result is not None else result

    return _call_back(call, inp, Tout, _of_exact_dtype)


def _as_numpy(value: Any) -> Any:
    return value if isinstance(value, bytes | str) else np.asarray(value)


def _decorated(caller: Callable[..., Any], func: Any, kinds: Any) -> Any:
    if func is None:
        return functools.partial(caller, Tout=kinds)

    @functools.wraps(func)
    def call(*arguments: Any) -> Any:
        real = scope.process.real
        return real.call_named(caller, func, arguments, kinds) if real else caller(func, arguments, kinds)

    return call


def function(func: Any = None, input_signature: Any = None, *options: Any, **more_options: Any) -> Any:
    """Nothing is compiled, unless the program imports real TensorFlow."""
    if func is None:
        return lambda func: function(func, input_signature, *options, **more_options)
    return _Function(func, (input_signature, *options), more_options)


class _Function:
    """Made before real TensorFlow was imported. After that it is a real one, outside the layer's traces."""

    def __init__(self, func: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, func, updated=())
        self.python_function, self._arguments, self._options = func, arguments, options

    @functools.cached_property
    def _compiled(self) -> Any:
        return scope.process.real.compiled(self.python_function, self._arguments, self._options)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if _may_compile():
            return self._compiled(*arguments, **keywords)
        return call_through(self.python_function, self._arguments[0], arguments, keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return self._compiled.__get__(instance, owner) if _may_compile() else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name == "get_concrete_function" and importlib.util.find_spec("tensorflow"):
            importlib.import_module("tensorflow")
        if name.startswith("_") or scope.process.real is None:
            raise Unsupported(f"a tf.function has no {name} without real TensorFlow")
        return getattr(self._compiled, name)


def _may_compile() -> bool:
    return scope.process.real is not None and not scope.symbolic() and scope.thread.draws is None


def call_through(func: Any, input_signature: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Arrays go in, and results come out, as tensors."""
    if input_signature and len(arguments) >= len(input_signature):
        # A method's signature leaves out `self`.
        own = int(len(arguments) > len(input_signature) and hasattr(type(arguments[0]), func.__name__))
        rest = own + len(input_signature)
        arguments = (*arguments[:own], *map(_by_spec, arguments[own:rest], input_signature), *arguments[rest:])
    result = func(*map(_array_as_tensor, arguments), **{name: _array_as_tensor(v) for name, v in keywords.items()})
    return nest.map_leaves(lambda leaf: leaf if leaf is None else as_leaf(leaf), result)


def _by_spec(value: Any, spec: Any) -> Any:
    if not isinstance(spec, TensorSpec):
        return value
    if not spec.is_compatible_with(tensor := convert(value, hint=spec.dtype)):
        raise TypeError(f"an argument of {tensor._spec} does not fit the input signature {spec}")
    return tensor


def _array_as_tensor(value: Any) -> Any:
    return convert(value) if isinstance(value, np.ndarray) else value


def do_not_convert(func: Any = None) -> Any:
    return do_not_convert if func is None else func


def set_loop_options(**options: Any) -> None:
    """Loops need no hints here."""


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """No source is converted here, so there is nothing to report."""


@functools.cache
def get_logger() -> logging.Logger:
    made = logging.getLogger("feedline.compat.tensorflow")
    if not made.hasHandlers():
        made.addHandler(logging.StreamHandler())
    return made


def executing_eagerly() -> bool:
    return not scope.symbolic()


@contextlib.contextmanager
def name_scope(name: str, *arguments: Any, **options: Any) -> Iterator[str]:
    yield f"{name}/"


def device(device_name: Any) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def init_scope() -> contextlib.AbstractContextManager[None]:
    return scope.entered(None, scope.thread.draws)


def control_dependencies(control_inputs: Any) -> contextlib.nullcontext[None]:
    """Effects and assertions already run in the order that they were written."""
    if control_inputs and scope.symbolic() and scope.thread.recorder is None:
        raise Unsupported("control_dependencies works only inside a dataset's functions; fetch them in Session.run")
    return contextlib.nullcontext()


class _Verbatim(str):
    __repr__ = str.__str__


def print_values(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n", name: Any = None
) -> Operation | None:
    """Prints, by default to standard error, once for each element."""
    if output_stream is not None and not hasattr(output_stream, "write"):
        raise Unsupported(f"tf.print to {output_stream!r} is not supported; use sys.stdout or sys.stderr")
    leaves = nest.flatten(inputs)

    def text(value: Any) -> str:
        if not isinstance(value, EagerTensor):
            return str(value)
        # TensorFlow quotes every string but one that is printed alone.
        alone = inputs[0] is leaves[0] and len(inputs) == 1 and value.dtype is string and not value.array.ndim
        printed: bytes = (
            value.numpy() if alone else format_tensor(value.array, summarize).encode(errors="surrogateescape")
        )
        return printed.decode(errors="backslashreplace")

    def show(*values: Any) -> bool:
        texts = map(text, values)
        shown = [_Verbatim(next(texts)) if hasattr(leaf, "_packed") else leaf for leaf in leaves]
        print(*nest.pack(inputs, shown), sep=sep, end=end, file=output_stream or sys.stderr)
        return True

    return acted(py_function(show, [leaf for leaf in leaves if hasattr(leaf, "_packed")], bool_))
