"""A real dataset and iterator that, in eager code, make tensors of the arrays and run no operation."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.data.ops.optional_ops import _OptionalImpl

from feedline._interop.tensorflow.graph import feed_variant, reader_variant
from feedline._interop.tensorflow.reader import Feed, Reader

_NONE = type(tf.type_spec_from_value(None))
_Build = Callable[[Iterator[Any]], Any]


def flat_specs(element_spec: Any) -> list[Any] | None:
    """Those that hold tensors, or None if one is of a kind that cannot be handed over."""
    specs = [spec for spec in tf.nest.flatten(element_spec) if not isinstance(spec, _NONE)]
    known = all(isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec) for spec in specs)
    return specs if known else None


def _builder(spec: Any) -> _Build:
    """A function that makes an element of the next tensors. The structure is walked once, here."""
    if isinstance(spec, tf.TensorSpec):
        return next
    if isinstance(spec, tf.RaggedTensorSpec):
        return functools.partial(_ragged, spec)
    if isinstance(spec, tf.SparseTensorSpec):
        return lambda tensors: tf.SparseTensor(next(tensors), next(tensors), next(tensors))
    if isinstance(spec, _NONE):
        return lambda tensors: None
    if type(spec) is tuple:
        items = list(map(_builder, spec))
        return lambda tensors: tuple([build(tensors) for build in items])
    if type(spec) is dict:
        by_key = [(key, _builder(each)) for key, each in sorted(spec.items(), key=operator.itemgetter(0))]
        return lambda tensors: spec | {key: build(tensors) for key, build in by_key}
    leaves = _builder(tuple(tf.nest.flatten(spec)))
    return lambda tensors: tf.nest.pack_sequence_as(spec, leaves(tensors))


def _ragged(spec: Any, tensors: Iterator[Any]) -> Any:
    values = next(tensors)
    for splits in reversed([next(tensors) for _ in range(spec.ragged_rank)]):
        values = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    if spec.shape.rank and any(size is not None for size in spec.shape.as_list()[1 : spec.ragged_rank + 1]):
        values._set_shape(spec.shape)
    return values


def _unconverted(method: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGraph leaves it alone. `do_not_convert` would add to the time of each call."""
    vars(method)["autograph_info__"] = None
    return method


class FeedDataset(tf.data.Dataset):  # type: ignore[misc]
    def __init__(self, feed: Feed, element_spec: Any) -> None:
        self._feed, self._element_spec = feed, element_spec
        super().__init__(feed_variant(feed))

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def _inputs(self) -> list[Any]:
        return []

    def __iter__(self) -> Any:
        return FeedIterator(Reader(self._feed), self) if tf.executing_eagerly() else super().__iter__()


class FeedIterator(OwnedIterator):  # type: ignore[misc]
    """Its resource is made when a graph or a checkpoint needs it. Once a graph has read, all reads use it."""

    def __init__(self, reader: Reader, dataset: Any) -> None:
        self._reader, self._dataset, self._element_spec = reader, dataset, dataset.element_spec
        self._flat_output_types, self._flat_output_shapes = dataset._flat_types, dataset._flat_shapes
        self._get_next_call_count = 0
        self._build = _builder(self._element_spec)
        self._types = [part.dtype.as_datatype_enum for part in reader.feed.parts]
        self._devices = [""] * len(self._types)

    @functools.cached_property
    def _iterator_resource(self) -> Any:
        with tf.init_scope(), tf.device("CPU:0"):
            resource = tf.raw_ops.AnonymousIteratorV3(
                output_types=self._flat_output_types, output_shapes=self._flat_output_shapes
            )
            self._initialize(resource)
        return resource

    def _initialize(self, resource: Any) -> None:
        tf.raw_ops.MakeIterator(dataset=reader_variant(self._reader, alone=True), iterator=resource)

    def _save(self) -> Any:
        """`NumpyIterator.save` would leave out the position, with only a warning."""
        raise tf.errors.UnimplementedError(None, None, "use the state_dict() of a feedline iterator to save a position")

    def _direct(self) -> bool:
        return not self._reader.in_graph and tf.executing_eagerly()

    def _element(self) -> Any:
        with self._reader.lock:
            arrays = self._reader.element()
        # Unlike convert_to_tensor, this does not copy the array first.
        tensors = list(map(tf.__internal__.EagerTensor, arrays, self._devices, self._types))
        return self._build(iter(tensors))

    def __next__(self) -> Any:
        return self._element() if self._direct() else super().__next__()

    @_unconverted
    def get_next(self) -> Any:
        try:
            return self._element() if self._direct() else super().get_next()
        except StopIteration:
            raise tf.errors.OutOfRangeError(None, None, "End of sequence") from None

    @_unconverted
    def get_next_as_optional(self) -> Any:
        if not self._direct():
            return super().get_next_as_optional()
        try:
            return _Optional([self._element()], self._element_spec)
        except StopIteration:
            return _Optional([], self._element_spec)


class _Optional(_OptionalImpl):  # type: ignore[misc]
    """Keras asks for one at each step. Its variant is made only if a graph needs it."""

    def __init__(self, held: list[Any], element_spec: Any) -> None:
        self._held, self._element_spec = held, element_spec

    @functools.cached_property
    def _variant_tensor(self) -> Any:
        kind = tf.experimental.Optional
        with tf.init_scope():
            return (kind.from_value(*self._held) if self._held else kind.empty(self._element_spec))._variant_tensor

    @_unconverted
    def has_value(self, name: str | None = None) -> Any:
        return tf.__internal__.EagerTensor(bool(self._held), "") if tf.executing_eagerly() else super().has_value(name)

    @_unconverted
    def get_value(self, name: str | None = None) -> Any:
        return self._held[0] if self._held and tf.executing_eagerly() else super().get_value(name)
