"""Dataset variants that call a `Reader`. They avoid `from_generator`, which costs several calls for each element."""

from __future__ import annotations

import atexit
import functools
import itertools
import math
import re
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, core

from feedline._columns.column import Array
from feedline._interop.patching import wrap
from feedline._interop.tensorflow.reader import Feed, Reader, part_specs

_ALIGNMENT = 64
_held: weakref.WeakValueDictionary[int, _Key] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class _Key(np.ndarray[Any, Any]):
    value: Any


def _key(value: Feed | Reader) -> Any:
    """A tensor that stands for the value, and keeps it alive for exactly as long as TensorFlow keeps the tensor.

    TensorFlow frees a DLPack tensor at once, and one that was made from an array only at some later conversion.
    """
    memory = np.empty(_ALIGNMENT // 4, np.int64)
    start = -memory.ctypes.data % _ALIGNMENT // 8
    key = memory[start : start + 1].reshape(()).view(_Key)
    key[...], key.value = next(_numbers), value
    _held[int(key)] = key
    return tf.experimental.dlpack.from_dlpack(key.__dlpack__())


def _start(key: Any) -> Any:
    feed = _held[int(key)].value
    return _key(Reader(feed, feed.count))


class _Calls:
    """The process aborts if one of TensorFlow's threads, reading ahead, is in Python when the interpreter ends."""

    def __init__(self) -> None:
        self.running: list[None] = []
        self.last_ended, self.refused = -math.inf, False

    def let_end(self) -> None:
        # A thread stops once its buffer is full. One that does not is told that the data has ended.
        for seconds in 1, 5:
            deadline = time.monotonic() + seconds
            while (now := time.monotonic()) < deadline:
                if not self.running and now - self.last_ended > 0.05:
                    return
                time.sleep(0.01)
            self.refused = True


_calls = _Calls()
atexit.register(_calls.let_end)


def _next_group(number: Array, key: Array) -> list[Array]:
    _calls.running.append(None)
    try:
        if _calls.refused:
            raise StopIteration
        return _held[int(key)].value.group(first=not number)  # type: ignore[no-any-return]
    except tf.errors.OpError as error:
        raise RuntimeError(f"feedline raised {type(error).__name__}: {error.message}") from None
    finally:
        _calls.last_ended = time.monotonic()
        _calls.running.pop()


@functools.cache
def _keep_error_classes() -> None:
    """Nearly whatever a Python function raises in a graph becomes an UnknownError, so the text names the class."""

    def restored(error: Any) -> Any:
        # A graph may run on the main thread, so a signal's handler may raise anywhere in its Python calls.
        if ended := re.search(r"\b(KeyboardInterrupt|SystemExit): (.*)\nTraceback", error.message):
            status = int(ended[2]) if ended[2].removeprefix("-").isdecimal() else ended[2] or None
            return SystemExit(status) if ended[1] == "SystemExit" else KeyboardInterrupt()
        named = re.search(r"feedline raised (\w+Error): (.*?)(\nTraceback|$)", error.message, re.DOTALL)
        return getattr(tf.errors, named[1], type(error))(None, None, named[2]) if named else error

    def call_function(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except tf.errors.UnknownError as error:
            raise restored(error) from None

    wrap(core, "_status_to_exception", lambda original, status: restored(original(status)))
    wrap(context.Context, "call_function", call_function)


def _traced(function: Callable[..., Any], *specs: Any) -> Any:
    # With this attribute TensorFlow takes it for a function of one device, and does not optimise it for each iterator.
    attributes = {"experimental_ints_on_device": True}
    with tf.init_scope():
        return tf.function(function, autograph=False, experimental_attributes=attributes).get_concrete_function(*specs)


def _attributes(specs: Sequence[Any]) -> dict[str, list[Any]]:
    dense = [spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(None, tf.variant) for spec in specs]
    return {"output_types": [spec.dtype for spec in dense], "output_shapes": [spec.shape for spec in dense]}


def _mapped(variant: Any, function: Any, specs: Sequence[Any], *captured: Any) -> Any:
    """The function runs on the thread that asks. StopIteration in it ends the dataset."""
    function.add_to_graph()
    return tf.raw_ops.MapDataset(
        input_dataset=variant,
        other_arguments=captured,
        f=function,
        use_inter_op_parallelism=False,
        preserve_cardinality=False,
        **_attributes(specs),
    )


def _flat_mapped(variant: Any, function: Any, specs: Sequence[Any]) -> Any:
    function.add_to_graph()
    return tf.raw_ops.FlatMapDataset(input_dataset=variant, other_arguments=[], f=function, **_attributes(specs))


_NUMBER = tf.TensorSpec([], tf.int64)


class _Functions:
    """Traced once for each kind of element."""

    def __init__(self, specs: tuple[Any, ...]) -> None:
        _keep_error_classes()
        self._specs = specs
        self._parts = [part for spec in specs for part in part_specs(spec)]
        types = [part.dtype for part in self._parts]
        self._next_group = _traced(lambda *given: tf.numpy_function(_next_group, given, types), _NUMBER, _NUMBER)
        batch = tf.TensorShape([None])
        self._groups = [tf.TensorSpec(batch.concatenate(part.shape), part.dtype) for part in self._parts]
        shapes = [part.shape for part in self._parts]
        # Not UnbatchDataset, which copies, and crashes on an empty tensor.
        self._slices = _traced(
            lambda *group: tf.raw_ops.TensorSliceDataset(components=group, output_shapes=shapes), *self._groups
        )

    @functools.cached_property
    def _encode(self) -> Any:
        def encode(*parts: Any) -> list[Any]:
            rest = iter(parts)
            return [_encoded(spec, [next(rest) for _ in part_specs(spec)]) for spec in self._specs]

        return _traced(encode, *self._parts)

    def elements(self, key: Any) -> Any:
        numbers = tf.raw_ops.RangeDataset(start=0, stop=2**62, step=1, **_attributes([_NUMBER]))
        groups = _mapped(numbers, self._next_group, self._groups, key)
        parts = _flat_mapped(groups, self._slices, self._parts)
        dense = all(isinstance(spec, tf.TensorSpec) for spec in self._specs)
        return parts if dense else _mapped(parts, self._encode, self._specs)

    @functools.cached_property
    def start(self) -> Any:
        return _traced(lambda key: self.elements(tf.py_function(_start, [key], tf.int64)), _NUMBER)


_functions = functools.lru_cache(maxsize=None)(_Functions)


def _encoded(spec: Any, parts: list[Any]) -> Any:
    """In a dataset, a ragged or a sparse tensor is one variant."""
    if isinstance(spec, tf.SparseTensorSpec):
        indices, values, shape = parts
        return tf.raw_ops.SerializeSparse(
            sparse_indices=indices, sparse_values=values, sparse_shape=shape, out_type=tf.variant
        )
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=parts[1:], rt_dense_values=parts[0], batched_input=False
        )
    return parts[0]


def _with_options(variant: Any, specs: Sequence[Any], *, alone: bool) -> Any:
    """If no stage follows, it is `alone`, and is spared rewrites and a thread that reads ahead."""
    return tf.raw_ops.OptionsDataset(input_dataset=variant, serialized_options=_options(alone), **_attributes(specs))


@functools.cache
def _options(alone: bool) -> Any:
    options = tf.data.Options()
    # An iterator that is replaced by a restored one must not have read.
    options.experimental_warm_start = False
    if alone:
        options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
        options.experimental_optimization.inject_prefetch = False
    return options._to_proto().SerializeToString()


def _marked(variant: Any) -> Any:
    variant._feedline_hand_off = True
    return variant


def reader_variant(reader: Reader, *, alone: bool) -> Any:
    """For one iterator."""
    specs = reader.feed.specs
    with tf.device("CPU:0"):
        return _marked(_with_options(_functions(specs).elements(_key(reader)), specs, alone=alone))


def feed_variant(feed: Feed, *, alone: bool = False) -> Any:
    """For any number of iterators, each of which starts a pass when it is first read."""
    attributes, start = _attributes(feed.specs), _functions(feed.specs).start
    with tf.init_scope(), tf.device("CPU:0"):
        key = tf.raw_ops.TensorDataset(components=[_key(feed)], output_shapes=[[]])
        variant = _flat_mapped(key, start, feed.specs)
        if feed.count != tf.data.UNKNOWN_CARDINALITY:
            # States the cardinality. After an error, assert_cardinality would fail for ever at the end of the pass.
            nothing = tf.raw_ops.TakeDataset(input_dataset=variant, count=0, **attributes)
            endless = tf.raw_ops.RepeatDataset(input_dataset=nothing, count=-1, **attributes)
            variant = tf.raw_ops.ConcatenateDataset(input_dataset=variant, another_dataset=endless, **attributes)
            if feed.count != tf.data.INFINITE_CARDINALITY:
                variant = tf.raw_ops.TakeDataset(input_dataset=variant, count=feed.count, **attributes)
        if alone:
            variant = _with_options(variant, feed.specs, alone=True)
    return _marked(variant)
