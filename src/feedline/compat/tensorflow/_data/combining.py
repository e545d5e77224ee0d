"""The stages that draw on several datasets."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

import feedline as fl
from feedline._internal import Array, ScanInput, Seed, Stream, file_id, make_row_ids, settings, subset, uniform
from feedline._internal import nodes as n
from feedline.compat._bridge import map_blocks, scan
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import base, elements, sources
from feedline.compat.tensorflow._data.base import AUTOTUNE, INFINITE, UNKNOWN, DatasetNode, Function, Name, positive
from feedline.compat.tensorflow._data.mapping import ElementFunction, mapped, split_off
from feedline.compat.tensorflow._data.reuse import Flatten, RestartingSeed, drawing_apart
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.ext import Block

_TINY_BYTES = 256 << 10
_PRIOR_COUNT = 10


def zipped(*args: Any, datasets: Any = None, name: Name = None) -> DatasetNode:
    if bool(args) == (datasets is not None):
        raise TypeError("zip takes its datasets either by position or as `datasets`")
    datasets = args[0] if len(args) == 1 else args or datasets
    inputs = nest.flatten(datasets, lists=False)
    if not inputs or not all(isinstance(each, DatasetNode) for each in inputs):
        raise TypeError(f"zip takes datasets, in tuples and dicts but not lists; got {datasets!r:.80}")
    widths = [len(nest.flatten(each.element_spec)) for each in inputs]

    def make(*natives: fl.Dataset) -> fl.Dataset:
        renamed = [
            rows.rename({str(place): str(sum(widths[:number]) + place) for place in range(widths[number])})
            for number, rows in enumerate(drawing_apart(natives))
        ]
        return fl.zip(renamed, strict=False)

    def at_hand(*parts: list[Array]) -> list[Array]:
        shortest = min(len(columns[0]) for columns in parts)
        return [column[:shortest] for columns in parts for column in columns]

    specs = nest.map_leaves(lambda each: each.element_spec, datasets)
    lineage = Lineage.of([each._lineage for each in inputs]).zipped()
    return DatasetNode("Zip", specs, make, inputs, at_hand=at_hand, lineage=lineage)


def enumerated(dataset: DatasetNode, start: Any = 0, name: Name = None) -> DatasetNode:
    return zipped(sources.counter(start), dataset)


def _common_specs(datasets: Sequence[DatasetNode]) -> Any:
    if not all(isinstance(each, DatasetNode) for each in datasets):
        raise TypeError(f"expected datasets; got {datasets!r:.80}")
    if not datasets:
        raise ValueError("expected one or more datasets")
    return functools.reduce(base.DatasetSpec._either, (each._spec for each in datasets)).element_spec


def concatenate(first: DatasetNode, dataset: DatasetNode, name: Name = None) -> DatasetNode:
    inputs = first, dataset
    return DatasetNode("Concatenate", _common_specs(inputs), lambda *given: fl.concat(drawing_apart(given)), inputs)


def flat_map(dataset: DatasetNode, map_func: Function, name: Name = None) -> DatasetNode:
    return interleave(dataset, map_func, 1)._called("FlatMap")


def interleave(
    dataset: DatasetNode,
    map_func: Function,
    cycle_length: Any = None,
    block_length: Any = None,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: Name = None,
) -> DatasetNode:
    cycle = positive("cycle_length", AUTOTUNE if cycle_length is None else cycle_length, AUTOTUNE)
    run = positive("block_length", 1 if block_length is None else block_length)
    inner = mapped(dataset, map_func)

    def specs() -> Any:
        if not isinstance(inner.element_spec, base.DatasetSpec):
            raise TypeError(f"the function must return a dataset; it returns {inner.element_spec}")
        return inner.element_spec.element_spec

    def make(rows: fl.Dataset, cycle: Array, run: Array) -> fl.Dataset:
        width = settings.undivided_threads if cycle == AUTOTUNE else int(cycle)
        if width <= 0 or run <= 0:
            raise ValueError(f"cycle_length and block_length must be greater than zero; got {cycle} and {run}")
        return fl.Dataset(Flatten(rows._plan, _inner_dataset, width, int(run), tuple(inner._tokens)))

    found = specs if callable(inner._specs) else specs()
    kind = "Interleave" if num_parallel_calls is None else "ParallelInterleave"
    return inner._then(kind, make, cycle, run, specs=found, random=True, cardinality=UNKNOWN)


def _inner_dataset(row: Block) -> n.Node | Block:
    dataset = cast(base.Bound, next(iter(row.columns["0"])))
    columns = dataset.columns_at_hand()
    if not columns or sum(column.nbytes for column in columns) > _TINY_BYTES:
        return dataset.native()._plan
    return Block({str(place): column.copy() for place, column in enumerate(columns)}, _row_ids(len(columns[0])).copy())


@functools.lru_cache(8)
def _row_ids(count: int) -> Array:
    return make_row_ids(file_id("from_arrays"), 0, np.arange(count))


def choose_from_datasets(
    datasets: Sequence[DatasetNode], choice_dataset: DatasetNode, stop_on_empty_dataset: bool = True
) -> DatasetNode:
    if not isinstance(choice_dataset, DatasetNode) or not TensorSpec([], dtypes.int64) == choice_dataset.element_spec:
        raise TypeError(f"choice_dataset must be a dataset of scalars of tf.int64; got {choice_dataset!r:.80}")

    def make(*given: fl.Dataset) -> fl.Dataset:
        plans = tuple(each._plan for each in drawing_apart(given))
        return fl.Dataset(n.Choose(plans, bool(stop_on_empty_dataset)))

    return DatasetNode("DirectedInterleave", _common_specs(datasets), make, [choice_dataset, *datasets])


def sample_from_datasets(
    datasets: Sequence[DatasetNode],
    weights: Any = None,
    seed: Any = None,
    stop_on_empty_dataset: bool = False,
    rerandomize_each_iteration: bool | None = None,
) -> DatasetNode:
    datasets, order_seed = list(datasets), sources.pass_seed(seed, rerandomize_each_iteration)
    specs = _common_specs(datasets)
    if isinstance(weights, DatasetNode):
        return choose_from_datasets(datasets, _draws(weights, order_seed), stop_on_empty_dataset)
    shares = convert([1.0] * len(datasets) if weights is None else weights)
    if not shares.shape.is_compatible_with([len(datasets)]):
        raise ValueError(f"there must be a weight for each of the {len(datasets)} datasets; got shape {shares.shape}")

    def make(*given: Any) -> fl.Dataset:
        natives, shares = drawing_apart(given[:-1]), given[-1]
        mixed = fl.mix(natives, shares.tolist(), 0)._plan
        assert isinstance(mixed, n.Mix)
        return fl.Dataset(dataclasses.replace(mixed, seed=order_seed, stop_on_empty=bool(stop_on_empty_dataset)))

    def count(*totals: int) -> int:
        """TensorFlow does not add the inputs up."""
        return totals[0] if len(datasets) == 1 else INFINITE if INFINITE in totals[:-1] else UNKNOWN

    lineage = None if order_seed.every_epoch else Lineage.of([each._lineage for each in datasets]).shuffled()
    return DatasetNode(
        "DirectedInterleave",
        specs,
        make,
        datasets,
        [shares],
        random=True,
        cardinality=count,
        lineage=lineage,
        tokens=[order_seed],
    )


def _draws(weights: DatasetNode, order_seed: Seed) -> DatasetNode:
    """A choice for each vector of weights."""

    def choices(block: Block, blocks: ScanInput) -> Block:
        edges = np.cumsum(np.stack(list(block.columns["0"])), axis=1, dtype=np.float64)
        points = uniform(blocks.position + np.arange(len(block)), blocks.order_seed("mix"))
        return block.with_columns({"0": (edges[:, :-1] <= points[:, None] * edges[:, -1:]).sum(axis=1)})

    spec = TensorSpec([], dtypes.int64)
    return weights._then(
        "Map", lambda rows: map_blocks(rows, "draws", choices, order_seed), specs=spec, random=True, tokens=[order_seed]
    )


def _counts_after(counts: Array, rows: int) -> Any:
    return counts[rows - 1].tolist()


def rejection_resample(
    dataset: DatasetNode,
    class_func: Function,
    target_dist: Any,
    initial_dist: Any = None,
    seed: Any = None,
    name: Name = None,
) -> DatasetNode:
    function = ElementFunction(class_func, dataset.element_spec, keep_input=True)
    order_seed = (RestartingSeed if base.has_seed(seed) else Seed)(base.seed_for(seed))
    width = len(nest.flatten(dataset.element_spec))
    wanted, known = convert(target_dist).numpy(), None if initial_dist is None else convert(initial_dist).numpy()

    def resampled(blocks: ScanInput) -> Stream:
        key = blocks.order_seed("resample")
        counts = np.array([blocks.carry or [_PRIOR_COUNT] * len(wanted)])
        for block in blocks:
            if block.error is not None:
                yield blocks.carrying(block, functools.partial(_counts_after, counts[-1:]))
                continue
            block, classes = split_off(block)
            done = counts[-1].sum() - _PRIOR_COUNT * len(wanted)
            counts = counts[-1] + np.cumsum(np.eye(len(wanted), dtype=np.int64)[classes], axis=0)
            block = blocks.carrying(block, functools.partial(_counts_after, counts))
            ratios = np.broadcast_to(wanted / np.maximum(counts if known is None else known, 1e-30), counts.shape)
            odds = ratios[np.arange(len(block)), classes] / ratios.max(axis=1)
            kept = np.flatnonzero(uniform(np.arange(done, done + len(block)), key) < odds)
            if len(kept):
                columns = [classes, *(block.columns[name] for name in elements.names(width))]
                yield subset(block.with_columns(dict(zip(elements.names(width + 1), columns))), kept)

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        return scan(function.applied(rows, captured), "rejection_resample", resampled, order_seed)

    def specs() -> Any:
        return function.specs_on(dataset)[::-1]

    return dataset._then(
        "Resample", make, *function.captures, specs=specs, random=True, cardinality=UNKNOWN, tokens=[order_seed]
    )
