"""Whether a call through one of the layer's public names goes to the layer or to real TensorFlow.

Data stays with the layer. What belongs to a model goes to TensorFlow: a call in a real graph, under a GradientTape, or
with a real tensor or variable among its arguments.
"""

from __future__ import annotations

import contextlib
import copyreg
import enum
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import tensorflow as tf
from wrapt import ObjectProxy

from feedline.compat.tensorflow._data.base import DatasetNode
from feedline.compat.tensorflow._data.iterators import OwnedIterator
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._real import internals, moved
from feedline.compat.tensorflow._real.counterparts import any_leaf, as_real, is_real, replaced
from feedline.compat.tensorflow._real.counterparts import as_layer as as_layer
from feedline.compat.tensorflow._sharing import (
    MODULES,
    NeedsTensorFlow,
    called_by_feedline,
    public_names,
    real_name,
    shared,
)

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Options = dict[str, Any]

_DRAWS = "categorical gamma normal poisson set_seed shuffle truncated_normal uniform"
_ALWAYS_REAL = {
    *("autograph.experimental.do_not_convert", "autograph.set_verbosity"),
    *("device", "function", "get_logger", "init_scope", "name_scope"),
    # With a seed, a model's first weights are then the original's.
    *(f"random.{name}" for name in _DRAWS.split()),
}


def call(path: str, ours: Function, theirs: Callable[[], Any], arguments: Arguments, options: Options) -> Any:
    if scope.thread.recorder is None and _belongs_to_model(path, (arguments, options)):
        try:
            real = theirs()
        except AttributeError:
            pass
        else:
            return real(*as_real(arguments), **as_real(options))
    return ours(*as_layer(arguments), **as_layer(options))


def _belongs_to_model(path: str, given: Any) -> bool:
    if tf.inside_function():
        return True
    if path.startswith("lookup.") and not path.endswith(("lookup", "__getitem__")):
        # The layer's tables serve both sides.
        return any_leaf(as_layer(given), is_real)
    is_data = scope.thread.draws is not None or scope.process.graph_mode or not tf.executing_eagerly()
    return (not is_data and (path in _ALWAYS_REAL or internals.tape_is_recording())) or any_leaf(given, is_real)


def call_named(ours: Function, *arguments: Any) -> Any:
    return call(ours.__name__, ours, lambda: real_name(ours.__name__), arguments, {})


def compiled(function: Function, arguments: Arguments, options: Options) -> Any:
    return tf.function(function, *as_real(arguments), **options)


def call_for_data(ours: Function, theirs: Callable[[], Any], arguments: Arguments, options: Options) -> Any:
    """A dataset stays with the layer, unless it is made in a real graph or from one that TensorFlow runs."""
    given = arguments, options
    if scope.thread.recorder is None:
        if tf.inside_function() or any_leaf(given, _is_real_dataset):
            return on_tensorflow(theirs(), arguments, options)
        arguments, options = replaced(given, _present_value)
    return ours(*as_layer(arguments), **as_layer(options))


def _is_real_dataset(value: Any) -> bool:
    return isinstance(value, tf.data.Dataset | tf.data.Iterator | OwnedIterator) and is_real(value)


def _present_value(value: Any) -> Any:
    return tf.convert_to_tensor(value) if is_real(value) and hasattr(value, "assign") else value


def on_tensorflow(real: Function, arguments: Arguments, options: Options) -> Any:
    if real is tf.data.Dataset.apply and tf.executing_eagerly() and isinstance(arguments[0], DatasetNode):
        return (*arguments[1:], *options.values())[0](arguments[0])
    return moved.stage(real, arguments, options)


def retraced(real: Function, arguments: Arguments, options: Options) -> Any:
    """A stage whose function needs TensorFlow."""
    result = on_tensorflow(real, arguments, options)
    if real is not tf.data.Dataset.map:
        return result
    from feedline.compat.tensorflow._real.interpreting import on_feedline

    return on_feedline(arguments[0], as_real(result)) or result


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Real operations go into a scratch graph, where they are seen, in place of running once."""
    graph = tf.__internal__.FuncGraph("scratch")
    try:
        with graph.as_default():
            yield
    except NotImplementedError:
        # The layer lacks something, or the function took the value of a Variable.
        raise NeedsTensorFlow from None
    finally:
        if graph.get_operations():
            raise NeedsTensorFlow


class _SharedClass(ObjectProxy):  # type: ignore[type-arg]
    """One of the layer's classes as the program sees it: real instances count too, and it may make them."""

    def __init__(self, ours: type, path: str) -> None:
        super().__init__(ours)
        self._self_path, self._self_real = path, real_name(path)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if called_by_feedline():
            return self.__wrapped__(*arguments, **options)
        if self._self_path.startswith("data."):
            return call_for_data(self.__wrapped__, lambda: self._self_real, arguments, options)
        return call(self._self_path, self.__wrapped__, lambda: self._self_real, arguments, options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__ if hasattr(self.__wrapped__, name) else self._self_real, name)
        return shared(found, f"{self._self_path}.{name}") if inspect.ismethod(found) else found

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, (self.__wrapped__, self._self_real))

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, (self.__wrapped__, self._self_real))

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | self._self_real | other

    __ror__ = __or__

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _SharedClass, (self.__wrapped__, self._self_path)

    def __deepcopy__(self, memo: Any) -> _SharedClass:
        return self


def share_classes(module: ModuleType) -> None:
    """They become properties of the module, so that feedline's own code still gets the plain classes."""
    properties = {}
    for name, path, value in public_names(module):
        if isinstance(value, type) and not issubclass(value, tuple | enum.Enum) and not path.startswith("train."):
            with contextlib.suppress(AttributeError):
                is_error = issubclass(value, Exception)
                properties[name] = _error(value, real_name(path)) if is_error else _class(value, path)
    module.__class__ = type("module", (ModuleType,), properties)


def _class(ours: type, path: str) -> property:
    both = _SharedClass(ours, path)
    if ours.__module__ in MODULES:
        # Pickle would look the class up in its module, and refuse what it found there.
        copyreg.pickle(ours, lambda value: (_blank, (ours.__module__, ours.__name__), _own_state(value)))
    return property(lambda module: ours if called_by_feedline() else both)


def _own_state(value: Any) -> dict[str, Any]:
    return {name: each for name, each in vars(value).items() if not name.startswith(("_real", "_self_"))}


def _blank(module: str, name: str) -> Any:
    return object.__new__(getattr(importlib.import_module(module), name))


def _error(ours: type, theirs: type) -> property:
    """`except tf.errors.X` looks the name up while it has the error in hand, so it can catch either side's."""
    return property(
        lambda module: theirs if isinstance(sys.exc_info()[1], theirs) and not called_by_feedline() else ours
    )


def share_methods(kind: type, path: str, names: list[str]) -> None:
    for name in names:
        setattr(kind, name, shared(getattr(kind, name), f"{path}.{name}", functools.partial(_real_method, name)))


def iterator_method(ours: Function, name: str) -> Function:
    """As `share_methods` does, with less work for each element."""

    def method(iterator: Any) -> Any:
        if iterator._moved or (tf.inside_function() and not called_by_feedline()):
            return getattr(as_real(iterator), name)()
        return ours(iterator)

    return method


def _real_method(name: str) -> Function:
    return lambda value, *arguments, **options: getattr(value, name)(*arguments, **options)
