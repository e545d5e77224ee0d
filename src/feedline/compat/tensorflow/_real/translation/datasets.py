"""The operations that make a dataset of others."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import feedline as fl
from feedline._internal import Array, ScanInput, Stream, subset
from feedline.compat import tensorflow as layer
from feedline.compat._bridge import scan
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import batching, selecting
from feedline.compat.tensorflow._data.base import AUTOTUNE, DatasetNode
from feedline.compat.tensorflow._data.dataset import Dataset, public
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._real.translation import costs, parsing, seeded, sources, traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.graphs import Graph
from feedline.compat.tensorflow._real.translation.operations import Table, fixed, known
from feedline.compat.tensorflow._real.translation.traits import Trait
from feedline.compat.tensorflow.errors import OperatorNotAllowedInGraphError

_UNCHANGED = [
    "Options",
    "Model",
    "Optimize",
    "Finalize",
    "MaxIntraOpParallelism",
    "PrivateThreadPool",
    "NonSerializable",
]
_BLIND_TO_FAILURES = {
    *_UNCHANGED,
    *[
        "Map",
        "ParallelMap",
        "Filter",
        "ParseExample",
        "Prefetch",
        "Repeat",
        "FlatMap",
        "TFRecord",
        "FixedLengthRecord",
        "CSV",
    ],
}


def as_stage(name: str, entry: Callable[..., Any]) -> Callable[..., Any]:
    """The same entry, whose dataset has flat tuples and knows its traits."""

    @functools.wraps(entry)
    def translate(*inputs: Any, **attributes: Any) -> Any:
        with traits.stage(inputs) as own:
            dataset = _flat(entry(*inputs, **attributes))
            if Trait.FAILS in own.traits and name.partition("Dataset")[0] not in _BLIND_TO_FAILURES:
                own.traits |= Trait.HOLDS_FAILURES
        # With no lineage, take and skip go by position alone, as TensorFlow's do.
        dataset._lineage, dataset._traits = Lineage(), own.traits
        return dataset

    return translate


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


def _function(graph: Graph, captured: Sequence[Any], *, scalar: bool = False) -> Callable[..., Any]:
    def function(*element: Any) -> Any:
        traits.context().salt = graph.checksum
        leaves = [_flat(leaf) if isinstance(leaf, DatasetNode) else leaf for leaf in nest.flatten(element)]
        try:
            results = graph([*leaves, *captured])
        except OperatorNotAllowedInGraphError:
            raise Untranslatable("its function computes an axis or another setting from the element") from None
        costs.refuse_if_slower(leaves, results)
        return results[0] if scalar else tuple(results)

    function.__name__ = graph.name
    return function


def _map(dataset: Any, captured: list[Any], calls: Any = None, *, f: Graph) -> Any:
    traits.context().parallel = calls is not None and known(calls) != 1
    traits.note(Trait.FAILS)
    return dataset.map(_function(f, captured))


def _predicate(method: Callable[..., Any]) -> Callable[..., Any]:
    def entry(dataset: Any, captured: list[Any], *, predicate: Graph) -> Any:
        traits.note(Trait.FAILS)
        return method(dataset, _function(predicate, captured, scalar=True))

    return entry


def _scan(dataset: Any, state: list[Any], captured: list[Any], *, f: Graph) -> Any:
    function = _function(f, captured)

    def step(*both: Any) -> Any:
        results = function(*both)
        return results[: len(state)], results[len(state) :]

    traits.note(Trait.FAILS)
    return dataset.scan(tuple(state), step)


def _flat_map(dataset: Any, captured: list[Any], *, f: Graph) -> Any:
    # This is how TensorFlow reads a list of files. One source for them all can seek, and reads across their ends.
    if len(f.work) == 1 and f.steps[0] in sources.FILE_DATASETS and f.argument_of(f.work[0].inputs[0]) == 0:
        if dataset._name == "TensorSlice" and len(names := dataset._arguments) == 1 and names[0].ndim == 1:
            return f([*names, *captured], own_arguments=False)[0]
    return dataset.flat_map(_function(f, captured, scalar=True))


def _interleave(dataset: Any, captured: list[Any], cycle: Any, block: Any, calls: Any = None, *, f: Graph) -> Any:
    if known(cycle) == AUTOTUNE:
        cycle = _default_cycle(None if calls is None else fixed(calls, "num_parallel_calls"))
    return dataset.interleave(_function(f, captured, scalar=True), cycle, block)


@functools.cache
def _default_cycle(calls: int | None) -> int:
    """It depends on the machine and on TensorFlow's build, so TensorFlow is asked."""
    count = (os.cpu_count() or 1) + 1
    with tf.Graph().as_default(), tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"GPU": 0})) as run:
        twice = tf.data.Dataset.range(count).interleave(
            lambda number: tf.data.Dataset.from_tensors(number).repeat(2), num_parallel_calls=calls
        )
        return int(run.run(twice.batch(2 * count).get_single_element()).tolist().index(0, 1))


def _group_by_window(
    dataset: Any, *captured: list[Any], key_func: Graph, reduce_func: Graph, window_size_func: Graph
) -> Any:
    pairs = zip((key_func, reduce_func, window_size_func), captured)
    key, reduce, size = (_function(*pair, scalar=True) for pair in pairs)
    traits.note(Trait.FAILS)
    return dataset.group_by_window(key, reduce, window_size_func=size)


def _batch(dataset: Any, size: Any, drop_remainder: Any = False, *, output_types: list[Any]) -> Any:
    def leaf(spec: Any, dtype: Any) -> Any:
        encoded = dtype is dtypes.variant and isinstance(spec, layer.TensorSpec)
        return layer.RaggedTensorSpec(spec.shape, spec.dtype, 0) if encoded else spec

    _note_batches(size)
    leaves = list(map(leaf, dataset.element_spec, output_types))
    return public(batching._batched)(dataset, "Batch", size, drop_remainder, leaves)


def _padded_batch(dataset: Any, size: Any, shapes: list[Any], values: list[Any], drop_remainder: Any = False) -> Any:
    _note_batches(size)
    return dataset.padded_batch(size, tuple(shapes), tuple(values), drop_remainder)


def _note_batches(size: Any) -> None:
    if (known(size) or costs.LARGE_BATCH) >= costs.LARGE_BATCH:
        traits.note(Trait.LARGE)


def _unbatch(dataset: Any) -> Any:
    traits.context().traits &= ~Trait.LARGE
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


def _cache(dataset: Any, filename: Any, *_: Any) -> Any:
    if known(filename) != b"":
        raise Untranslatable("it has a cache file, which is in TensorFlow's own format")
    if traits.context().in_function:
        raise Untranslatable("a function of it makes a cache")
    return dataset.cache()


def _shard(dataset: Any, count: Any, index: Any) -> Any:
    sharded = dataset.shard(count, index)
    if Trait.FAILS not in traits.context().traits:
        return sharded

    def make(rows: fl.Dataset, count: Array, index: Array) -> fl.Dataset:
        if not 0 <= index < count:
            raise ValueError(f"index must be from 0 to {count - 1}; got {index}")
        return scan(rows, "shard", functools.partial(_every_nth, int(count), int(index)))

    return public(dataset._then)("Shard", make, count, index, cardinality=_shard_length)


def _shard_length(total: int, count: Array, index: Array) -> int:
    return total if total < 0 else len(range(int(index), total, int(count)))


def _every_nth(count: int, first: int, blocks: ScanInput) -> Stream:
    """In TensorFlow a failed element has no position, and every shard raises it."""
    for block in blocks:
        if block.error is not None:
            yield block
            continue
        if first < len(block):
            yield subset(block, np.arange(first, len(block), count))
        first = (first - len(block)) % count


def _ignore_errors(dataset: Any) -> Any:
    own = traits.context()
    if Trait.RECORDS in own.traits:
        raise Untranslatable("it ignores errors in record files, where feedline would keep other records after damage")
    if Trait.HOLDS_FAILURES in own.traits:
        raise Untranslatable("it ignores errors only after a stage that counts or holds elements, such as batch")
    own.traits &= ~Trait.FAILS
    return dataset.ignore_errors()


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
    **{f"{name}Dataset": lambda dataset, *_: dataset for name in _UNCHANGED},
    **dict.fromkeys(("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2"), _map),
    "FilterDataset": _predicate(Dataset.filter),
    "TakeWhileDataset": _predicate(Dataset.take_while),
    "ScanDataset": _scan,
    "FlatMapDataset": _flat_map,
    "InterleaveDataset": _interleave,
    "ParallelInterleaveDatasetV4": lambda *inputs, f: _interleave(*inputs[:4], inputs[6], f=f),
    "LegacyParallelInterleaveDatasetV2": lambda *inputs, f: _interleave(*inputs[:4], f=f),
    "GroupByWindowDataset": _group_by_window,
    "WindowDataset": Dataset.window,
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
    **dict.fromkeys(("ShuffleDataset", "ShuffleDatasetV3"), _shuffle),
    "ShuffleAndRepeatDataset": _shuffle_and_repeat,
    **dict.fromkeys(("CacheDataset", "CacheDatasetV2"), _cache),
    "RepeatDataset": Dataset.repeat,
    "TakeDataset": Dataset.take,
    "SkipDataset": Dataset.skip,
    "ShardDataset": _shard,
    "PrefetchDataset": Dataset.prefetch,
    "UniqueDataset": lambda dataset: _bare(dataset).unique(),
    "IgnoreErrorsDataset": _ignore_errors,
    "AssertCardinalityDataset": public(selecting.assert_cardinality),
    "ZipDataset": lambda datasets: Dataset.zip(tuple(datasets)),
    "ConcatenateDataset": Dataset.concatenate,
    "DirectedInterleaveDataset": lambda choices, datasets, *, stop_on_empty_dataset: Dataset.choose_from_datasets(
        datasets, _bare(choices), stop_on_empty_dataset
    ),
    "ParseExampleDatasetV2": _parse_examples,
}
