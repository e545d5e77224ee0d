"""Saving and restoring the iterators that feedline serves.

TensorFlow saves what it holds: the rest of a group of elements, and the buffers of any stages that fell back.
feedline's position, which is after all those, goes first in the same vector of variants.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from feedline._internal import Reader
from feedline.compat.tensorflow._real import routing
from feedline.compat.tensorflow._real.passes import Pass, beneath, count_real_pass, restored_feed
from feedline.compat.tensorflow._real.recording import wrap_op
from feedline.errors import PlanError

_MARK = b"feedline iterator, format 1"


class _Served(NamedTuple):
    route: routing.Route
    reader: Reader
    original: Any
    """The variant of the program's dataset."""


def initialize(resource: Any, route: routing.Route, reader: Reader, original: Any) -> None:
    tf.raw_ops.MakeIterator(dataset=route.for_reader(reader), iterator=resource)
    resource._feedline_served = _Served(route, reader, original)


def release(resource: Any) -> None:
    """TensorFlow serves this iterator from now on."""
    if served := vars(resource).pop("_feedline_served", None):
        served.reader.in_graph = True


def _serialize(original: Callable[..., Any], resource_handle: Any, *arguments: Any, **options: Any) -> Any:
    if (served := getattr(resource_handle, "_feedline_served", None)) is None:
        return original(resource_handle, *arguments, **options)
    if not tf.executing_eagerly():
        # The handle is an input so that the call keeps its place among the reads.
        return tf.py_function(lambda _: _serialize(original, resource_handle), [resource_handle], tf.variant)
    reader = served.reader
    assert isinstance(reader.current, Pass)
    while True:
        calls = reader.calls
        theirs = original(resource_handle, routing.IGNORE_STATE)
        with reader.lock:
            # Otherwise a thread of TensorFlow's has read ahead meanwhile. It stops when its buffer is full.
            if reader.calls == calls:
                ours = json.dumps(
                    {"in_graph": reader.in_graph, "seeds": served.route.feed.seeds, **reader.current.saved()}
                )
                break
    first = tf.raw_ops.OptionalFromValue(components=[tf.constant([_MARK, ours.encode()])])
    return tf.stack([first, *tf.unstack(theirs)])


def _deserialize(original: Callable[..., Any], resource_handle: Any, serialized: Any, name: str | None = None) -> Any:
    served: _Served | None = getattr(resource_handle, "_feedline_served", None)
    if not tf.executing_eagerly():
        if served is None:
            return original(resource_handle, serialized, name)
        inputs = [resource_handle, serialized]
        return tf.py_function(lambda _, state: _deserialize(original, resource_handle, state), inputs, [])
    first, *theirs = tf.unstack(serialized)
    if _MARK not in tf.io.serialize_tensor(first).numpy():
        if served is not None:
            _leave_to_tensorflow(resource_handle, served)
        return original(resource_handle, serialized, name)
    if served is None:
        problem = "feedline saved this iterator's position, but does not run its pipeline now; see the report for why"
        raise tf.errors.FailedPreconditionError(None, None, problem)
    (text,) = tf.raw_ops.OptionalGetValue(optional=first, output_types=[tf.string], output_shapes=[[2]])
    saved, (route, reader, variant) = json.loads(text.numpy()[1]), served
    route = route._replace(feed=restored_feed(route.last, saved["seeds"]))
    # This ends any thread that reads ahead for the old position.
    initialize(resource_handle, route, reader, variant)
    restored = Pass(route.feed)
    try:
        restored.restore(saved)
    except PlanError as error:
        raise tf.errors.FailedPreconditionError(None, None, str(error)) from error
    reader.feed, reader.in_graph = route.feed, saved["in_graph"]
    reader.go_on_with(restored)
    return original(resource_handle, tf.stack(theirs), name)


def _leave_to_tensorflow(resource: Any, served: _Served) -> None:
    reason = "it was restored from a checkpoint that TensorFlow wrote"
    routing.fall_back(served.original, reason)
    for stage in beneath(served.original):
        # The checkpoint has their seeds for later epochs too, or their rows.
        if stage.op.startswith(("Shuffle", "Random", "Cache")):
            stage.history.kept, stage.history.first_run_on = reason, "TensorFlow"
    count_real_pass(served.original)
    tf.raw_ops.MakeIterator(dataset=served.original, iterator=resource)
    release(resource)


def install() -> None:
    wrap_op("SerializeIterator", _serialize)
    wrap_op("DeserializeIterator", _deserialize)
