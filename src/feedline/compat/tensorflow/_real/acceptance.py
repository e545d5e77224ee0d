"""Making real TensorFlow and Keras accept the layer's objects, once a program has imported both."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from feedline._internal import wrap
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import _sharing, lookup
from feedline.compat.tensorflow._data.base import DatasetNode
from feedline.compat.tensorflow._data.iterators import NumpyIterator, OwnedIterator
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._importing import after_import
from feedline.compat.tensorflow._ops.python import call_through
from feedline.compat.tensorflow._ops.random import set_seed
from feedline.compat.tensorflow._real import dispatch, internals, iterator_state
from feedline.compat.tensorflow._real.counterparts import as_layer, as_real, needs_tensorflow, replaced

Function = Callable[..., Any]

_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "matmul"]
_OPERATORS = [
    f"__{name}__"
    for name in (
        *_BINARY,
        *(f"r{name}" for name in _BINARY),
        *["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "getitem"],
    )
]


def adapt_tensorflow() -> None:
    _share_seeds()
    _share_methods()
    for name in _sharing.MODULES:
        after_import(name, dispatch.share_classes)
    internals.keep_autograph_out_of("feedline")
    internals.pass_for_datasets(DatasetNode, tf.data.Dataset, as_real)
    internals.adapt_loops(_converting, tf.data.Dataset)
    internals.adapt_loops(_converting, internals.OwnedIterator, OwnedIterator)
    for table in (lookup.StaticHashTable, lookup.StaticVocabularyTable):
        internals.track_as(table, as_real, "checkpoint", "savedmodel")
    for iterator in (NumpyIterator, OwnedIterator):
        internals.track_as(iterator, iterator_state.state_of, "checkpoint")
    Tensor.__tf_tensor__ = _as_real_tensor  # type: ignore[attr-defined]
    _Retrying().register()

    function = tf.__internal__.function.Function
    wrap(function, "__call__", _call_function)
    _accept(function, "__init__ get_concrete_function")
    _accept(internals.ConcreteFunction, "__call__")
    _accept(tf.GradientTape, "watch gradient jacobian batch_jacobian")
    _accept(tf.data.Dataset, "concatenate with_options choose_from_datasets sample_from_datasets zip")
    _accept(tf.data.Dataset, "from_generator from_tensor_slices from_tensors")
    _accept(tf.distribute.Strategy, "experimental_distribute_dataset run")
    wrap(_definer(tf.distribute.Strategy, "run"), "distribute_datasets_from_function", _distribute_from_function)
    wrap(tf.train.Checkpoint, "__setattr__", _add_to_checkpoint)
    # Many of these refuse an argument without asking a dispatcher.
    for module in (tf.sparse, tf.data.experimental, tf.experimental.numpy):
        for name in [name for name, value in vars(module).items() if inspect.isfunction(value)]:
            wrap(module, name, _converting)
    scope.process.real = dispatch
    # Each of the two imports the other, and the one that a program asks for is the last to be complete.
    if hasattr(sys.modules.get("keras"), "Model"):
        adapt_keras()


@functools.cache
def adapt_keras() -> None:
    keras = sys.modules["keras"]
    wrap(keras.Layer, "__call__", _call_layer)
    _accept(keras.Model, "fit evaluate predict train_on_batch test_on_batch predict_on_batch export")
    _accept(keras.export.ExportArchive, "add_endpoint")
    layers = {kind for kind in vars(keras.layers).values() if hasattr(kind, "adapt")}
    for kind in {_definer(kind, "adapt") for kind in (*layers, keras.utils.FeatureSpace)}:
        _accept(kind, "adapt")
    # These look at their arguments before they are layers to Keras.
    _accept(keras.utils.FeatureSpace, "__call__")


def _share_seeds() -> None:
    if (seed := internals.global_seed()) is not None:
        set_seed(seed)
    elif scope.process.draws.seed is not None:
        tf.random.set_seed(scope.process.draws.seed)
    internals.on_seed(set_seed)


def _share_methods() -> None:
    """So that `batch * variable` and `table.lookup(real_tensor)` go to TensorFlow too."""
    kinds = {
        "Tensor": Tensor,
        "RaggedTensor": layer.RaggedTensor,
        "SparseTensor": layer.SparseTensor,
        "lookup.StaticHashTable": lookup.StaticHashTable,
        "lookup.StaticVocabularyTable": lookup.StaticVocabularyTable,
        "random.Generator": layer.random.Generator,
    }
    for path, kind in kinds.items():
        methods = (name for name in dir(kind) if inspect.isfunction(inspect.getattr_static(kind, name)))
        public = [name for name in methods if not name.startswith("_") and kind is not Tensor]
        operators = [name for name in _OPERATORS if inspect.isfunction(getattr(kind, name, None))]
        dispatch.share_methods(kind, path, [*set(public) - {"eval", "numpy", "set_shape", "to_list"}, *operators])
    for name in ("__next__", "next", "get_next", "get_next_as_optional"):
        setattr(OwnedIterator, name, dispatch.iterator_method(getattr(OwnedIterator, name), name))
    for kind in (layer.TensorSpec, layer.RaggedTensorSpec, layer.SparseTensorSpec):
        for name in ("__eq__", "is_compatible_with"):
            wrap(kind, name, lambda original, spec, other: original(spec, as_layer(other)))


def _as_real_tensor(tensor: Tensor, dtype: Any = None, name: str | None = None) -> Any:
    real = as_real(tensor)
    # Keras casts a real tensor to the dtype that it needs, but converts anything else to it.
    if dtype not in (None, real.dtype) and np.can_cast(tensor.dtype.numpy, dtype.as_numpy_dtype, "same_kind"):
        real = real if dtype == tf.string else tf.cast(real, dtype)
    return tf.convert_to_tensor(real, dtype, name=name)


class _Retrying(tf.__internal__.dispatch.GlobalOpDispatcher):  # type: ignore[misc]
    """TensorFlow asks this when one of its functions has refused its arguments, such as a ragged tensor of ours."""

    def handle(self, op: Function, args: Any, kwargs: Any) -> Any:
        given = args, kwargs
        return self.NOT_SUPPORTED if (real := as_real(given)) is given else op(*real[0], **real[1])

    NOT_SUPPORTED = tf.__internal__.dispatch.OpDispatcher.NOT_SUPPORTED


def _definer(kind: type, name: str) -> type:
    return next(base for base in kind.__mro__ if name in vars(base))


def _accept(kind: type, names: str) -> None:
    for name in names.split():
        if hasattr(kind, name):
            owner = _definer(kind, name)
            is_static = isinstance(vars(owner)[name], staticmethod)
            wrap(owner, name, _converting)
            if is_static:
                setattr(owner, name, staticmethod(getattr(owner, name)))


def _converting(original: Function, /, *arguments: Any, **options: Any) -> Any:
    return original(*as_real(arguments), **as_real(options))


def _call_layer(original: Function, /, *arguments: Any, **options: Any) -> Any:
    if scope.thread.recorder is not None:
        needs_tensorflow()
    return original(*as_real(arguments), **as_real(options))


def _call_function(original: Function, function: Any, /, *arguments: Any, **options: Any) -> Any:
    """In one of the layer's traces, a tf.function is the Python function that it wraps."""
    if scope.thread.recorder is not None:
        return call_through(function.python_function, as_layer(function.input_signature), arguments, options)
    return original(function, *as_real(arguments), **as_real(options))


def _add_to_checkpoint(original: Function, checkpoint: Any, name: str, value: Any) -> None:
    def held(each: Any) -> Any:
        if isinstance(each, OwnedIterator):
            iterator_state.hold(each)
        return each

    original(checkpoint, name, replaced(value, held))


def _distribute_from_function(original: Function, strategy: Any, dataset_fn: Function, options: Any = None) -> Any:
    return original(strategy, lambda context: as_real(dataset_fn(context)), options)
