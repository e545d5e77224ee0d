"""`feedline run` for TensorFlow: wherever a pass over a real dataset starts, feedline serves it if it can."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

from feedline._internal import FeedIterator, Reader, flat_specs, wrap
from feedline.compat._errors import FallbackError
from feedline.compat._run import reporting, state
from feedline.compat.tensorflow._real import checkpoints, internals, recording, routing

_CONSUMERS = {
    "MakeIterator": "dataset",
    "MultiDeviceIteratorInit": "dataset",
    "ReduceDataset": "input_dataset",
    "DatasetToSingleElement": "dataset",
    "DatasetToTFRecord": "input_dataset",
    "SaveDataset": "input_dataset",
    "InitializeTableFromDataset": "dataset",
}
"""The operations that start a pass, each with the name of its dataset."""
_NEEDS_REAL_STAGES = re.compile(
    "AutoShard|ComputeBatchSize|DatasetToGraph|DatasetFingerprint|GetElementAtIndex|GlobalShuffle|RegisterDataset"
    "|SerializeIterator|DeserializeIterator|SnapshotDataset"
)
_REOPENING_STAGE = re.compile(r"\w*(Repeat|FlatMap|Interleave)Dataset")
# What AutoGraph and the strategies make of a loop is not the program's.
_ADDED_STAGE = re.compile(r"(?!Reduce|Scan|TakeWhile|Options|Generator|Prefetch)\w+Dataset(V\d)?")


def install() -> None:
    internals.keep_autograph_out_of("feedline")
    recording.start()
    checkpoints.install()
    for op in _CONSUMERS:
        recording.wrap_op(op, functools.partial(_consume, op))
    recording.wrap_op("WrapDatasetVariant", _copy_to_device)
    recording.wrap_op("OneShotIterator", _one_shot)
    wrap(tf.compat.v2.data.Dataset, "__iter__", _iterate)
    wrap(ConcreteFunction, "_call_flat", _call_function)
    wrap(tf.data.DatasetSpec, "_to_batched_tensor_list", _stack_datasets)


def _is_ours_to_serve(variant: Any) -> bool:
    return state.active() and not recording.is_internal(variant)


# Eager code


class _Iterator(FeedIterator):
    def __init__(self, route: routing.Route, dataset: Any) -> None:
        super().__init__(Reader(route.feed), dataset)
        self._route = route

    def _initialize(self, resource: Any) -> None:
        checkpoints.initialize(resource, self._route, self._reader, self._dataset._variant_tensor)

    _save = OwnedIterator._save


def _iterate(original: Callable[[Any], Any], dataset: Any) -> Any:
    variant = dataset._variant_tensor
    if tf.executing_eagerly() and _is_ours_to_serve(variant) and flat_specs(dataset.element_spec):
        route = routing.route(variant)
        if route is not None and not route.tail:
            return _Iterator(route, dataset)
    return original(dataset)


def _consume(op: str, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(original).bind(*arguments, **options).arguments
    variant = given[_CONSUMERS[op]]
    if not tf.executing_eagerly():
        _report_graph(op, variant)
        return original(**given)
    if op == "MakeIterator":
        checkpoints.release(given["iterator"])
    if not _is_ours_to_serve(variant):
        return original(**given)
    route = routing.route(variant)
    if route is not None and op == "MakeIterator":
        return checkpoints.initialize(given["iterator"], route, Reader(route.feed), variant)
    served = routing.on_tensorflow(variant) if route is None else route.for_reader(Reader(route.feed))
    return original(**given | {_CONSUMERS[op]: served})


def _copy_to_device(original: Callable[..., Any], input_handle: Any, name: str | None = None) -> Any:
    """`prefetch_to_device` makes its iterators in a function, of the dataset that it wraps here."""
    if tf.executing_eagerly() and _is_ours_to_serve(input_handle):
        input_handle = _for_any_reader(input_handle)
    return original(input_handle, name)


def _for_any_reader(variant: Any, note: str = "", *, alone: bool = False) -> Any:
    if (route := routing.route(variant, note)) is None:
        return routing.on_tensorflow(variant)
    # Kept, because making and rewriting a dataset takes TensorFlow longer than a short pass does.
    made = vars(variant).setdefault("_feedline_stand_ins", {})
    if (route.feed, alone) not in made:
        made[route.feed, alone] = route.for_any_reader(alone=alone)
    return made[route.feed, alone]


def _stack_datasets(original: Callable[..., Any], spec: Any, datasets: Any) -> Any:
    """`from_tensor_slices` packs a list of datasets into one tensor, which only TensorFlow can read."""

    def for_tensorflow(dataset: Any) -> Any:
        variant = routing.on_tensorflow(dataset._variant_tensor)
        return tf.data.experimental.from_variant(variant, dataset.element_spec)

    if state.active() and tf.executing_eagerly() and isinstance(datasets, list):
        datasets = tf.nest.map_structure(for_tensorflow, datasets)
    return original(spec, datasets)


# Graphs


def _call_function(
    original: Callable[..., Any], function: Any, tensor_inputs: Sequence[Any], captured_inputs: Sequence[Any]
) -> Any:
    """A tf.function gets datasets that feedline serves in place of those that it is given or has captured."""
    if state.active() and tf.executing_eagerly():
        if (found := vars(function).get("_feedline_datasets")) is None:
            found = function._feedline_datasets = _datasets_read(function)
        places, ops = found
        if places:
            inputs, count = [*tensor_inputs, *captured_inputs], len(tensor_inputs)
            for place in places:
                inputs[place] = _for_function(inputs[place], ops)
            tensor_inputs, captured_inputs = inputs[:count], inputs[count:]
    return original(function, tensor_inputs, captured_inputs)


def _datasets_read(function: Any) -> tuple[list[int], set[str]]:
    """Which of its inputs may be datasets, and if any, all its kinds of operation."""
    if not (places := [place for place, each in enumerate(function.inputs) if each.dtype == tf.variant]):
        return [], set()
    graph = function.graph.as_graph_def()
    ops = {node.op for nodes in (graph.node, *(each.node_def for each in graph.library.function)) for node in nodes}
    passes_on = any(each.dtype == tf.variant for each in function.outputs) and any("Dataset" in op for op in ops)
    return places if passes_on or not ops.isdisjoint(_CONSUMERS) else [], ops


def _for_function(variant: Any, ops: set[str]) -> Any:
    stage = recording.stage_of(variant)
    # Optionals and TensorArrays are variants too.
    if not _is_ours_to_serve(variant) or "Dataset" not in (stage.op if stage else repr(variant)):
        return variant
    if ops.isdisjoint(_CONSUMERS):  # It returns a dataset, which is reported when it is read.
        return routing.on_tensorflow(variant)
    if needs := sorted(filter(_NEEDS_REAL_STAGES.match, ops)):
        routing.fall_back(variant, f"a tf.function uses {needs[0]}")
        return routing.on_tensorflow(variant)
    if any(map(_REOPENING_STAGE.match, ops)) and routing.has_counted_draws(variant):
        routing.fall_back(variant, "a tf.function may repeat its map with seeded random numbers")
        return routing.on_tensorflow(variant)
    if any(map(_ADDED_STAGE.fullmatch, ops)):
        return _for_any_reader(variant, "TensorFlow runs the stages that a tf.function adds")
    return _for_any_reader(variant, alone=True)


def _report_graph(op: str, variant: Any) -> None:
    """A pipeline whose source is in a graph has no values to translate."""
    if not state.active() or not tf.is_symbolic_tensor(variant):
        return
    stages = list(_graph_stages(variant.op))
    if "Dataset" not in stages[0].type or _is_library_call(op):
        return
    eager = tf.compat.v1.executing_eagerly_outside_functions()
    reason = "it is made inside a tf.function" if eager else "it is made in the graph mode of 1.x"
    names = routing.joined(re.sub(r"Dataset(V\d)?$", "", each.type) for each in stages)
    try:
        reporting.fell_back(reporting.call_site(), names, "TensorFlow", reason)
    except FallbackError as error:
        vars(error)["ag_pass_through"] = True  # Or AutoGraph raises one of its own in its place.
        raise


def _graph_stages(operation: Any) -> Iterator[Any]:
    inputs = list(operation.inputs)
    if operation.type == "ZipDataset" and inputs[0].op.type == "RewriteDataset":
        del inputs[0]  # The counter of `enumerate`.
    if inputs and inputs[0].dtype == tf.variant:
        yield from _graph_stages(inputs[0].op)
    yield operation


def _is_library_call(op: str) -> bool:
    """Whether this is inside a dataset's own function, or is a strategy's iterator for one device."""
    frames = [each.frame for each in inspect.stack(0)]
    return recording.called_from(frames, "tensorflow.python.data.ops.structured_function") or (
        op == "MakeIterator" and recording.called_from(frames, "tensorflow.python.data.ops.multi_device_iterator_ops")
    )


def _one_shot(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if state.active():
        reason = "it is made in the graph mode of 1.x"
        reporting.fell_back(reporting.call_site(), "make_one_shot_iterator", "TensorFlow", reason)
    return original(*arguments, **options)
