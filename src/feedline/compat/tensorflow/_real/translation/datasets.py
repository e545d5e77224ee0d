"""The operations that make a dataset of others."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import batching, selecting, windows
from feedline.compat.tensorflow._data.base import AUTOTUNE, DatasetNode
from feedline.compat.tensorflow._data.dataset import Dataset, public
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._real.translation import (
    costs,
    counted_draws,
    failed_elements,
    parsing,
    private_names,
    seeded,
    sliding_windows,
    small_datasets,
    sources,
    traits,
)
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.graphs import Graph
from feedline.compat.tensorflow._real.translation.operations import Table, fixed, known
from feedline.compat.tensorflow._real.translation.traits import Trait
from feedline.compat.tensorflow.errors import OperatorNotAllowedInGraphError

_BLIND_TO_FAILURES = {
    *("Options", "Rewrite", "Map", "ParallelMap", "Filter", "ParseExample", "Prefetch", "Repeat", "FlatMap"),
    *("TFRecord", "FixedLengthRecord", "CSV"),
}


def as_stage(name: str, entry: Callable[..., Any]) -> Callable[..., Any]:
    """The same entry, whose dataset has flat tuples and knows its traits."""

    @functools.wraps(entry)
    def translate(*inputs: Any, **attributes: Any) -> Any:
        with traits.stage(inputs) as own:
            own.salt = _depth(inputs[0]) if inputs else 0
            dataset = _flat(entry(*inputs, **attributes))
            counted_draws.check(name, dataset)
            if own.in_function:
                small_datasets.give_at_hand(dataset)
            if Trait.FAILS in own.traits and name.partition("Dataset")[0] not in _BLIND_TO_FAILURES:
                own.traits |= Trait.HOLDS_FAILURES
        # With no lineage, take and skip go by position alone, as TensorFlow's do.
        dataset._lineage, dataset._traits = Lineage(), own.traits
        return dataset

    return translate


def _depth(dataset: Any) -> int:
    return 1 + max(map(_depth, dataset._inputs), default=0) if isinstance(dataset, DatasetNode) else 0


def _with_specs(dataset: Any, specs: Any) -> Any:
    """A native row is flat whatever its structure, so this costs nothing."""
    changed = copy.copy(dataset)
    changed._specs = specs
    return changed


def _flat(dataset: Any) -> Any:
    return _with_specs(dataset, tuple(nest.flatten(dataset.element_spec)))


def _bare(dataset: Any) -> Any:
    [spec] = dataset.element_spec
    return _with_specs(dataset, spec)


def _function(
    graph: Graph, captured: Sequence[Any], *, before: Sequence[Any] = (), scalar: bool = False, by_row: bool = False
) -> Callable[..., Any]:
    def function(*element: Any) -> Any:
        leaves = [_flat(leaf) if isinstance(leaf, DatasetNode) else leaf for leaf in nest.flatten(element)]
        try:
            results = graph([*before, *leaves, *captured])
        except OperatorNotAllowedInGraphError:
            raise Untranslatable("its function computes an axis or another setting from the element") from None
        costs.refuse_if_slower(leaves, results, by_row=by_row)
        return results[0] if scalar else tuple(results)

    function.__name__ = graph.name
    return function


def _map(dataset: Any, captured: list[Any], calls: Any = None, *, f: Graph) -> Any:
    if not f.work and f.passed_through() == list(range(len(dataset.element_spec))):
        return dataset
    own = traits.context()
    own.parallel = calls is not None and known(calls) != 1 and not private_names.ops_are_deterministic()
    own.traits |= Trait.FAILS
    if not own.parallel and counted_draws.is_countable(f):
        return counted_draws.mapped(dataset, _function(f, captured))
    sides = dataset._inputs if dataset._name == "Zip" else []
    if len(sides) == 2 and any(whole := list(map(_constants, sides))) and not all(whole):
        # Keras cuts windows from an array in this way. As a column, the array would be copied for each of them.
        return sides[bool(whole[0])].map(_function(f, [*whole[1], *captured], before=whole[0]))
    return dataset.map(_function(f, captured))


def _predicate(method: Callable[..., Any]) -> Callable[..., Any]:
    def entry(dataset: Any, captured: list[Any], *, predicate: Graph) -> Any:
        traits.note(Trait.FAILS)
        return method(dataset, _function(predicate, captured, scalar=True))

    return entry


def _scan(dataset: Any, state: list[Any], captured: list[Any], *, f: Graph) -> Any:
    if (step := _step_of_counter(dataset, state, captured, f)) is not None:
        return Dataset.counter(state[0], step, step.dtype)
    function = _function(f, captured, by_row=True)

    def advance(*both: Any) -> Any:
        results = function(*both)
        return results[: len(state)], results[len(state) :]

    traits.note(Trait.FAILS)
    return dataset.scan(tuple(state), advance)


def _step_of_counter(dataset: Any, state: list[Any], captured: list[Any], f: Graph) -> Any:
    """`Dataset.counter` is a scan over an endless constant."""
    adds = f.steps == ["AddV2"] and [f.argument_of(each) for each in f.work[0].inputs] == [0, 2]
    if not (adds and f.passed_through() == [None, 0] and len(_constants(dataset)) == len(state) == 1):
        return None
    return captured[0] if state[0].dtype.is_integer and state[0].ndim == captured[0].ndim == 0 else None


def _constants(dataset: Any) -> list[Any]:
    """The element of a dataset that repeats one for ever, if it is of dense tensors."""
    if dataset._name != "Repeat" or (known(dataset._arguments[0]) or 0) >= 0 or dataset._inputs[0]._name != "Tensor":
        return []
    return dataset._inputs[0]._arguments if all(spec._dense for spec in dataset.element_spec) else []


def _flat_map(dataset: Any, captured: list[Any], *, f: Graph) -> Any:
    # This is how TensorFlow reads a list of files. One source for them all can seek, and reads across their ends.
    reads = len(f.work) == 1 and f.steps[0] in sources.FILE_DATASETS and f.argument_of(f.work[0].inputs[0]) == 0
    if reads and dataset._name == "TensorSlice" and [names.ndim for names in dataset._arguments] == [1]:
        return f([*dataset._arguments, *captured], own_arguments=False)[0]
    return small_datasets.flattened(dataset, _function(f, captured, scalar=True))


def _interleave(dataset: Any, captured: list[Any], cycle: Any, block: Any, calls: Any = None, *, f: Graph) -> Any:
    if known(cycle) == AUTOTUNE:
        cycle = _default_cycle(None if calls is None else fixed(calls, "num_parallel_calls"))
    return small_datasets.flattened(dataset, _function(f, captured, scalar=True), cycle, block)


@functools.cache
def _default_cycle(calls: int | None) -> int:
    """It depends on the machine and on TensorFlow's build, so TensorFlow is asked."""
    count = (os.cpu_count() or 1) + 1
    with tf.init_scope():
        twice = tf.data.Dataset.range(count).interleave(
            lambda number: tf.data.Dataset.from_tensors(number).repeat(2), num_parallel_calls=calls
        )
        # As a raw operation, this pass is not one of the program's.
        whole = tf.data.experimental.to_variant(twice.batch(2 * count))
        [order] = tf.raw_ops.DatasetToSingleElement(dataset=whole, output_types=[tf.int64], output_shapes=[[None]])
    return int(order.numpy().tolist().index(0, 1))


def _group_by_window(
    dataset: Any, *captured: list[Any], key_func: Graph, reduce_func: Graph, window_size_func: Graph
) -> Any:
    pairs = zip((key_func, reduce_func, window_size_func), captured)
    key, reduce, size = (_function(*pair, scalar=True) for pair in pairs)
    traits.note(Trait.FAILS)
    return failed_elements.around(dataset, lambda rows: public(windows.groups)(rows, key, size)).flat_map(reduce)


def _batch(dataset: Any, size: Any, drop_remainder: Any, *, output_types: list[Any]) -> Any:
    def leaf(spec: Any, dtype: Any) -> Any:
        encoded = dtype is dtypes.variant and isinstance(spec, layer.TensorSpec)
        return layer.RaggedTensorSpec(spec.shape, spec.dtype, 0) if encoded else spec

    costs.note_batches(size)
    leaves = list(map(leaf, dataset.element_spec, output_types))
    batches = public(batching._batched)(dataset, "Batch", size, drop_remainder, leaves)
    return failed_elements.whole_batches(batches, size, drop_remainder)


def _padded_batch(dataset: Any, size: Any, shapes: list[Any], values: list[Any], drop_remainder: Any) -> Any:
    costs.note_batches(size)
    batches = dataset.padded_batch(size, tuple(shapes), tuple(values), drop_remainder)
    return failed_elements.whole_batches(batches, size, drop_remainder)


def _unbatch(dataset: Any) -> Any:
    traits.context().traits &= ~Trait.BATCHED
    return dataset.unbatch()


def _shuffle(dataset: Any, size: Any, seed: Any, seed2: Any, *_: Any, reshuffle_each_iteration: bool) -> Any:
    seeds = fixed(seed, "a seed"), fixed(seed2, "a seed")
    if traits.context().in_function and (any(seeds) or not reshuffle_each_iteration):
        raise Untranslatable("a function of it makes a shuffle with a seed or a fixed order")
    if not any(seeds):
        return dataset.shuffle(size, None, reshuffle_each_iteration)
    traits.note(Trait.SEEDED)
    return seeded.shuffled(dataset, fixed(size, "a buffer's size"), *seeds, reshuffle_each_iteration)


def _shuffle_and_repeat(dataset: Any, size: Any, seed: Any, seed2: Any, count: Any, *_: Any) -> Any:
    if known(seed) or known(seed2):
        raise Untranslatable("it has shuffle_and_repeat with a seed")
    return _shuffle(dataset, size, seed, seed2, reshuffle_each_iteration=True).repeat(count)


def _repeat(dataset: Any, count: Any) -> Any:
    own = traits.context()
    if Trait.REPEATS_SEEDED in own.traits:
        raise Untranslatable("it repeats a repeat of a seeded shuffle, whose order depends on TensorFlow's iterators")
    # A finite repeat opens its input once more than it reads it, unless it is fused with the shuffle.
    if Trait.SEEDED in own.traits and (known(count) or 0) > 1 and dataset._name != "Shuffle":
        own.traits |= Trait.REPEATS_SEEDED
    return dataset.repeat(count)


def _cache(dataset: Any, filename: Any, *_: Any) -> Any:
    if known(filename) != b"":
        raise Untranslatable("it has a cache file, which is in TensorFlow's own format")
    if traits.context().in_function:
        raise Untranslatable("a function of it makes a cache")
    return dataset.cache()


def _parse_examples(
    dataset: Any,
    calls: Any,
    defaults: list[Any],
    *,
    sparse_keys: list[str],
    dense_keys: list[str],
    ragged_keys: list[str],
    sparse_types: list[Any],
    dense_shapes: list[Any],
    ragged_value_types: list[Any],
    ragged_split_types: list[Any],
) -> Any:
    features = {
        **parsing.sparse_features(sparse_keys, sparse_types),
        **parsing.dense_features(dense_keys, dense_shapes, defaults),
        **dict(zip(ragged_keys, parsing.ragged_features(ragged_keys, ragged_value_types, ragged_split_types).values())),
    }
    traits.note(Trait.FAILS)
    return dataset.map(lambda records: layer.io.parse_example(records, features))


def _rewrite(dataset: Any, name: Any) -> Any:
    if known(name) != b"replicate_on_split":
        raise Untranslatable(f"it asks for TensorFlow's rewrite {known(name)}")
    return dataset


DATASETS: Table = {
    "RewriteDataset": _rewrite,
    "OptionsDataset": lambda dataset: dataset,
    **dict.fromkeys(("MapDataset", "ParallelMapDatasetV2"), _map),
    "FilterDataset": _predicate(Dataset.filter),
    "TakeWhileDataset": _predicate(Dataset.take_while),
    "ScanDataset": _scan,
    "FlatMapDataset": _flat_map,
    "InterleaveDataset": _interleave,
    "ParallelInterleaveDatasetV4": lambda dataset, captured, cycle, block, buffer, ahead, calls, *, f: _interleave(
        dataset, captured, cycle, block, calls, f=f
    ),
    "LegacyParallelInterleaveDatasetV2": lambda dataset, captured, cycle, block, *_, f: _interleave(
        dataset, captured, cycle, block, f=f
    ),
    "GroupByWindowDataset": _group_by_window,
    "WindowDataset": sliding_windows.window,
    "BatchDatasetV2": _batch,
    "ParallelBatchDataset": lambda dataset, size, calls, drop, *, output_types: _batch(
        dataset, size, drop, output_types=output_types
    ),
    "MapAndBatchDataset": lambda dataset, captured, size, calls, drop, *, f, output_types: _batch(
        _map(dataset, captured, calls, f=f), size, drop, output_types=output_types
    ),
    "PaddedBatchDatasetV2": _padded_batch,
    "DenseToSparseBatchDataset": lambda dataset, size, shape: _bare(dataset).sparse_batch(size, shape),
    "UnbatchDataset": _unbatch,
    "RebatchDatasetV2": Dataset.rebatch,
    "ShuffleDatasetV3": _shuffle,
    "ShuffleAndRepeatDataset": _shuffle_and_repeat,
    "CacheDatasetV2": _cache,
    "RepeatDataset": _repeat,
    "TakeDataset": Dataset.take,
    "SkipDataset": failed_elements.skip,
    "ShardDataset": failed_elements.shard,
    "PrefetchDataset": Dataset.prefetch,
    "UniqueDataset": lambda dataset: _bare(dataset).unique(),
    "IgnoreErrorsDataset": failed_elements.ignore_errors,
    "AssertCardinalityDataset": public(selecting.assert_cardinality),
    "ZipDataset": lambda datasets: Dataset.zip(tuple(datasets)),
    "ConcatenateDataset": Dataset.concatenate,
    "DirectedInterleaveDataset": lambda choices, datasets, *, stop_on_empty_dataset: Dataset.choose_from_datasets(
        datasets, _bare(choices), stop_on_empty_dataset
    ),
    "ParseExampleDatasetV2": _parse_examples,
}
