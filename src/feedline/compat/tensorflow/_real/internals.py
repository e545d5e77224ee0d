"""The private names of TensorFlow that the changed import needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorflow.python.autograph.core import config
from tensorflow.python.autograph.operators import control_flow, py_builtins
from tensorflow.python.data.ops import iterator_ops
from tensorflow.python.eager import context, function, record
from tensorflow.python.trackable import base

from feedline._internal import wrap

ConcreteFunction, OwnedIterator = function.ConcreteFunction, iterator_ops.OwnedIterator
tape_is_recording: Callable[[], bool] = record.could_possibly_record
global_seed: Callable[[], int | None] = context.global_seed


def function_of(mapped: Any) -> Any:
    """The concrete function of what `Dataset.map` gave."""
    return mapped._map_func.function


def track_as(kind: type, find_real: Callable[[Any], Any]) -> None:
    """A SavedModel of a module that holds one of these then holds the real object too."""
    kind.__bases__ += (base.Trackable,)
    kind._trackable_children = lambda value, *_, **__: {"real": find_real(value)}  # type: ignore[attr-defined]


def on_seed(listener: Callable[[int | None], None]) -> None:
    """Every public way to set the global seed ends here, however early it was imported."""

    def set_both(original: Callable[[Any], None], seed: Any) -> None:
        original(seed)
        listener(seed)

    wrap(context, "set_global_seed", set_both)


def keep_autograph_out_of(package: str) -> None:
    config.CONVERSION_RULES = (config.DoNotConvert(package), *config.CONVERSION_RULES)


def loop_like(ours: type, theirs: type, adapt: Callable[[Any], Any]) -> None:
    """In a tf.function, `for`, `next`, `enumerate` and the like treat `ours` by the adapted rules for `theirs`."""
    builtins = (value for name, value in vars(py_builtins).items() if name.endswith("_registry"))
    for registry in (control_flow.for_loop_registry, *builtins):
        if (rule := getattr(registry, "_registry", {}).get(theirs)) is not None:
            registry.register(ours, adapt(rule))
