"""The private names of TensorFlow that the changed import needs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tensorflow.python.autograph.core import config
from tensorflow.python.autograph.operators import control_flow, py_builtins
from tensorflow.python.data.ops import iterator_ops
from tensorflow.python.data.util import structure
from tensorflow.python.eager import context, function, record
from tensorflow.python.trackable import base

from feedline._internal import wrap

ConcreteFunction, OwnedIterator = function.ConcreteFunction, iterator_ops.OwnedIterator
tape_is_recording: Callable[[], bool] = record.could_possibly_record
global_seed: Callable[[], int | None] = context.global_seed


def function_of(mapped: Any) -> Any:
    """The concrete function of what `Dataset.map` gave."""
    return mapped._map_func.function


def traced_function(mapped: Any) -> Callable[..., Any]:
    """A function for `Dataset.map` that runs the graph which was traced for `mapped`."""
    traced = mapped._map_func

    def call(*element: Any) -> Any:
        specs = traced._input_structure
        tensors = structure.to_tensor_list(specs, element if type(specs) is tuple else element[0])
        return structure.from_compatible_tensor_list(mapped.element_spec, traced.function(*tensors))

    return call


def pass_for_datasets(kind: Any, real_kind: Any, find_real: Callable[[Any], Any]) -> None:
    """Libraries check for a real dataset, and then give it to operations that read these."""
    real_kind.register(kind)
    for name in ("_convert_variables_to_tensors", "_flat_structure", "_graph", "_type_spec", "_variant_tensor"):
        setattr(kind, name, property(lambda dataset, name=name: getattr(find_real(dataset), name)))  # type: ignore[misc]


def track_as(kind: Any, find_real: Callable[[Any], Any], *save_types: str) -> None:
    """A "checkpoint" or a "savedmodel" of an object that holds one of these then holds the real object too."""

    def children(value: Any, save_type: Any = "checkpoint", **_: Any) -> dict[str, Any]:
        return {"real": find_real(value)} if save_type in save_types else {}

    kind.__bases__ += (base.Trackable,)
    kind._trackable_children = children


def on_seed(listener: Callable[[int | None], None]) -> None:
    """Every public way to set the global seed ends here, however early it was imported."""

    def set_both(original: Callable[[Any], None], seed: Any) -> None:
        original(seed)
        listener(seed)

    wrap(context, "set_global_seed", set_both)


def keep_autograph_out_of(package: str) -> None:
    config.CONVERSION_RULES = (config.DoNotConvert(package), *config.CONVERSION_RULES)


def adapt_loops(wrapper: Callable[..., Any], theirs: type, *ours: type) -> None:
    """Wraps the rules of `for`, `next`, `enumerate` and the like in a tf.function, and extends them to `ours`."""
    builtins = (value for name, value in vars(py_builtins).items() if name.endswith("_registry"))
    for registry in (control_flow.for_loop_registry, *builtins):
        if theirs in (rules := getattr(registry, "_registry", {})):
            rules.update(dict.fromkeys((theirs, *ours), functools.partial(wrapper, rules[theirs])))
