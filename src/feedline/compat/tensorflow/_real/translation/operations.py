"""How a table's entry is called. Recorded stages and the nodes of traced functions go the same way.

An entry takes the operation's inputs by position, a list for each that is several tensors, and the attributes that it
understands as keyword-only parameters. Any other attribute must have its default value. It gives the one output, or
a flat list of them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Symbol, array_or_boxed
from feedline.compat.tensorflow._real.translation.failures import Untranslatable

Table: TypeAlias = dict[str, Callable[..., Any]]

OPERATIONS: Table = {}
"""By their names in `tf.raw_ops`. `stages` fills it from the other modules."""

_NO_EFFECT_ON_VALUES = {
    *("metadata", "output_shapes", "serialized_options", "is_files", "replicate_on_split", "parallel_copy"),
    *("deterministic", "sloppy", "preserve_cardinality", "use_inter_op_parallelism", "use_unbounded_threadpool"),
    *("force_synchronous", "use_default_device", "slack_period", "legacy_autotune", "buffer_size_min", "log_warning"),
    *("config", "config_proto", "executor_type", "parallel_iterations", "grad_a", "grad_b", "grad_x", "grad_y"),
}
_REASONS = {
    "PyFunc": "its function runs Python code, with py_function or numpy_function",
    "Generator": "it is made by from_generator",
    "Variable": "its function uses a Variable",
    "ResourceGather": "its function uses a Variable",
    "RngReadAndSkip": "its function uses a tf.random.Generator",
    "Print": "its function prints",
}


def entry_for(name: str) -> Callable[..., Any]:
    if name not in OPERATIONS:
        reasons = (reason for part, reason in _REASONS.items() if part in name)
        raise Untranslatable(next(reasons, f"feedline does not have TensorFlow's operation {name}"))
    return OPERATIONS[name]


def call(definition: Any, inputs: Sequence[Any], attribute: Callable[[str], Any]) -> list[Any]:
    """`definition` is an OpDef. `attribute` gives an attribute's value, as `plain` does."""
    entry = entry_for(definition.name)
    understood = _keywords(entry)
    counts = {each.number_attr for each in (*definition.input_arg, *definition.output_arg)}
    for each in definition.attr:
        harmless = "type" in each.type or each.name in (*understood, *counts) or each.name in _NO_EFFECT_ON_VALUES
        if not harmless and (value := attribute(each.name)) != default_of(each):
            raise Untranslatable(f"feedline does not have {definition.name} with {each.name}={value!r}")
    result = entry(*inputs, **{each.name: attribute(each.name) for each in definition.attr if each.name in understood})
    return list(result) if isinstance(result, list | tuple) else [] if result is None else [result]


@functools.cache
def _keywords(entry: Callable[..., Any]) -> set[str]:
    return {name for name, each in inspect.signature(entry).parameters.items() if each.kind is each.KEYWORD_ONLY}


def default_of(attribute: Any) -> Any:
    value = attribute.default_value
    if (kind := value.WhichOneof("value")) == "list":
        return [plain(item) for _, items in value.list.ListFields() for item in items]
    return kind and plain(getattr(value, kind))


def plain(value: Any) -> Any:
    """An attribute's value, with text as `str`, the layer's dtypes, and a shape as a list."""
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, tf.DType):
        return as_dtype(value.name)
    if hasattr(value, "tensor_shape"):
        return constant(tf.make_ndarray(value))
    if hasattr(value, "unknown_rank"):
        value = tf.TensorShape(value)
    return (None if value.rank is None else value.as_list()) if isinstance(value, tf.TensorShape) else value


def constant(array: Any) -> EagerTensor:
    return EagerTensor(array_or_boxed(array))


def known(tensor: Any) -> Any:
    """The Python value of a tensor that does not depend on the element, and otherwise None."""
    value = tensor._static.value
    return None if value is None else np.asarray(value).tolist()


def equal_for_sure(one: Any, other: Any) -> bool:
    return one is other or (known(one) is not None and known(one) == known(other))


def fixed(tensor: Any, what: str) -> Any:
    if (value := known(tensor)) is None:
        raise Untranslatable(f"its function computes {what} from the element")
    return value


def made_by(tensor: Any, op: str, **attributes: Any) -> Sequence[Any]:
    """The inputs of the layer's operation that gave a tensor, if it has this name and these attributes."""
    node = tensor.node if isinstance(tensor, Symbol) else None
    if node is None or node.op.name != op or any(node.attributes[name] != attributes[name] for name in attributes):
        return ()
    return node.inputs  # type: ignore[no-any-return]


def named(namespace: Any, names: str) -> Table:
    """Operations that are functions of the layer as they stand: "Op" for one in snake case, or "Op=function"."""
    pairs = (each.partition("=") for each in names.split())
    return {op: getattr(namespace, name or _snake_case(op)) for op, _, name in pairs}


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name).lstrip("_")
