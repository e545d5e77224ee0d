"""The arguments of a call, as real TensorFlow or as the layer needs them."""

from __future__ import annotations

import enum
import operator
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._data.base import DatasetNode
from feedline.compat.tensorflow._data.iterators import OwnedIterator
from feedline.compat.tensorflow._data.options import OptionGroup, merged
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._graph.failures import KEEP_A_MODEL
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Symbol
from feedline.compat.tensorflow._ops.composite import Composite
from feedline.compat.tensorflow._real import conversion, hand_off
from feedline.compat.tensorflow._sharing import NeedsTensorFlow
from feedline.compat.tensorflow.lookup import StaticHashTable, StaticVocabularyTable

_PLAIN = frozenset({bool, int, float, str, bytes, type(None), np.ndarray})
_REAL_VALUES = (tf.__internal__.types.Tensor, tf.__internal__.CompositeTensor, tf.Variable, tf.TensorArray)
_tensors: dict[int, Any] = {}
"""The real tensor for each of the layer's, by its id. A GradientTape knows a tensor by its identity."""


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """Like mapping over a nest, but a container in which nothing changes is kept, since its class may matter."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict):
        new = replaced(old := list(value.values()), change)
        return value if new is old else _like(value, new)
    if not isinstance(value, list | tuple):
        return change(value)
    if _PLAIN.issuperset(map(type, value)):
        return change(value) if hasattr(value, "_fields") else value
    items = [replaced(item, change) for item in value]
    if hasattr(value, "_fields"):
        return change(value if all(map(operator.is_, items, value)) else type(value)(*items))
    return value if all(map(operator.is_, items, value)) else tuple(items) if isinstance(value, tuple) else items


def _like(mapping: dict[Any, Any], values: list[Any]) -> dict[Any, Any]:
    changed = mapping.copy()
    changed.update(zip(mapping, values))
    return changed


def any_leaf(value: Any, test: Callable[[Any], bool]) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return test(value)
    return not _PLAIN.issuperset(map(type, value)) and any(any_leaf(item, test) for item in value)


def _owner(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_real(value: Any) -> bool:
    """Whether it is a tensor, a variable or the like that lives in TensorFlow. Dtypes and specs belong to both."""
    if isinstance(value, DatasetNode) or _owner(type(value)) == "feedline":
        return getattr(value, "_moved", False)
    if isinstance(value, _REAL_VALUES) or hasattr(type(value), "__tf_tensor__"):
        return True
    return isinstance(value, tf.__internal__.tracking.Trackable) and not callable(value)


def needs_tensorflow() -> NoReturn:
    if scope.thread.watch is None:
        remedy = f". {KEEP_A_MODEL}" if scope.process.graph_mode and scope.thread.recorder is None else ""
        scope.give_up(f"it gives the layer's symbolic tensors to real TensorFlow{remedy}")
    raise NeedsTensorFlow


def as_real(structure: Any) -> Any:
    return replaced(structure, _real_leaf)


def as_layer(structure: Any) -> Any:
    return replaced(structure, _layer_leaf)


def _real_leaf(value: Any) -> Any:
    if isinstance(value, EagerTensor):
        if (found := _tensors.get(id(value))) is None:
            with tf.init_scope():
                found = _tensors[id(value)] = conversion.to_real(value)
            weakref.finalize(value, _tensors.pop, id(value), None)
        return found
    if isinstance(value, Symbol):
        needs_tensorflow()
    if isinstance(value, Composite):
        return conversion.with_parts(value, tf, _real_leaf)
    if isinstance(
        value, DatasetNode | OwnedIterator | StaticHashTable | StaticVocabularyTable | layer.random.Generator
    ):
        if "_real" not in vars(value):
            with tf.init_scope():
                vars(value)["_real"] = _real_object(value)
        return vars(value)["_real"]
    return _description(value, "feedline", tf, conversion.to_real)


def _real_object(value: Any) -> Any:
    if scope.thread.recorder is not None:
        needs_tensorflow()
    if isinstance(value, DatasetNode) and value._name == "Window":
        # Datasets cannot be handed over as elements.
        return as_real(value._inputs[0]).window(*as_real(value._arguments))
    if isinstance(value, DatasetNode):
        real = hand_off.real_dataset(value)
        return real.with_options(as_real(merged(value._options))) if value._options else real
    if isinstance(value, StaticHashTable):
        return tf.lookup.StaticHashTable(_initializer(value), value.default_value.numpy())
    if isinstance(value, StaticVocabularyTable):
        entries = _initializer(value) if len(value._index.keys) else None
        return tf.lookup.StaticVocabularyTable(entries, value._buckets, as_real(value.key_dtype))
    # These have a state, which from now on only the real one advances.
    value._moved = True
    if isinstance(value, OwnedIterator):
        return iter(_one_by_one(value) if value._checkpointed else as_real(value._rest()))
    return tf.random.Generator.from_state(value.state.numpy(), "philox")


def _one_by_one(iterator: OwnedIterator) -> Any:
    """Slower than the hand-off, but it never reads ahead of the position that a checkpoint saves."""
    options = tf.data.Options()
    options.autotune.enabled = options.experimental_optimization.inject_prefetch = False
    rows = map(conversion.to_real, map(iterator._read, iterator._started()))
    signature = conversion.to_real(iterator.element_spec)
    return tf.data.Dataset.from_generator(lambda: rows, output_signature=signature).with_options(options)


def _initializer(table: Any) -> Any:
    keys = table._index.keys
    stored = keys if isinstance(table, StaticVocabularyTable) else keys.astype(table.key_dtype.numpy)
    return tf.lookup.KeyValueTensorInitializer(*as_real([EagerTensor(stored), EagerTensor(table._values[:-1])]))


def _layer_leaf(value: Any) -> Any:
    if not is_real(value):
        return _description(value, "tensorflow", layer, conversion.to_layer)
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return conversion.with_parts(value, layer, _layer_leaf)
    if isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value):
        return conversion.to_layer(value)
    if scope.thread.recorder is not None:
        needs_tensorflow()
    return value


def _description(value: Any, source: str, target: Any, convert: Callable[[Any], Any]) -> Any:
    """A dtype, a shape, a spec, an enum, a feature or options. Anything else is left as it is."""
    if _owner(kind := type(value)) != source:
        return value
    if isinstance(value, enum.Enum):
        found = getattr(target.data.experimental, kind.__name__, None)
        return value if found is None else found[value.name]
    if isinstance(value, tuple):
        found = getattr(target.io, kind.__name__, None) or getattr(target.io.RaggedFeature, kind.__name__, None)
        return value if found is None else found(*value)
    if isinstance(value, layer.data.Options | tf.data.Options):
        return _copy_options(value, target.data.Options(), as_real if target is tf else as_layer)
    return convert(value)


def _copy_options(source: Any, target: Any, convert: Callable[[Any], Any]) -> Any:
    for name, kind in (source if isinstance(source, OptionGroup) else target)._kinds.items():
        if issubclass(kind, OptionGroup):
            _copy_options(getattr(source, name), getattr(target, name), convert)
        elif (value := getattr(source, name)) is not None:
            setattr(target, name, convert(value))
    return target
