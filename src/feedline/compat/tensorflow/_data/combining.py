"""The stages that draw on several datasets."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

import feedline as fl
from feedline._internal import (
    Array,
    Block,
    ScanInput,
    Seed,
    Stream,
    file_id,
    fixed,
    make_row_ids,
    settings,
    subset,
    uniform,
)
from feedline._internal import nodes as n
from feedline.compat._bridge import scan
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import elements, sources
from feedline.compat.tensorflow._data.base import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    Bound,
    DatasetNode,
    DatasetSpec,
    positive,
    seed_for,
)
from feedline.compat.tensorflow._data.mapping import ElementFunction, drawing_apart, mapped, split_off
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorSpec

_TINY_BYTES = 256 << 10
_PRIOR_COUNT = 10


def zipped(datasets: Any) -> DatasetNode:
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

    def counted(*totals: int) -> int:
        return UNKNOWN if UNKNOWN in totals else min(set(totals) - {INFINITE}, default=INFINITE)

    def at_hand(*parts: list[Array]) -> list[Array]:
        shortest = min(len(columns[0]) for columns in parts)
        return [column[:shortest] for columns in parts for column in columns]

    specs = nest.map_leaves(lambda each: each.element_spec, datasets)
    lineage = Lineage.of([each._lineage for each in inputs]).zipped()
    return DatasetNode("Zip", specs, make, inputs, counted=counted, at_hand=at_hand, lineage=lineage)


def _common_specs(datasets: Sequence[DatasetNode]) -> Any:
    if not all(isinstance(each, DatasetNode) for each in datasets):
        raise TypeError(f"expected datasets; got {datasets!r:.80}")
    if not datasets:
        raise ValueError("expected one or more datasets")
    return functools.reduce(DatasetSpec._either, (each._spec for each in datasets)).element_spec


def concatenate(first: DatasetNode, second: DatasetNode) -> DatasetNode:
    def counted(*totals: int) -> int:
        return INFINITE if INFINITE in totals else UNKNOWN if UNKNOWN in totals else sum(totals)

    def make(*natives: fl.Dataset) -> fl.Dataset:
        return fl.concat(drawing_apart(natives))

    return DatasetNode("Concatenate", _common_specs([first, second]), make, [first, second], counted=counted)


def interleave(
    name: str, dataset: DatasetNode, map_func: Callable[..., Any], cycle_length: Any = 1, block_length: Any = 1
) -> DatasetNode:
    """With a cycle of one, `flat_map`."""
    cycle = positive("cycle_length", AUTOTUNE if cycle_length is None else cycle_length, AUTOTUNE)
    run = positive("block_length", 1 if block_length is None else block_length)
    inner = mapped(dataset, map_func)

    def specs() -> Any:
        if not isinstance(inner.element_spec, DatasetSpec):
            raise TypeError(f"the function must return a dataset; it returns {inner.element_spec}")
        return inner.element_spec.element_spec

    def make(rows: fl.Dataset, cycle: Array, run: Array) -> fl.Dataset:
        width = settings.undivided_threads if cycle == AUTOTUNE else int(cycle)
        if width <= 0 or run <= 0:
            raise ValueError(f"cycle_length and block_length must be greater than zero; got {cycle} and {run}")
        return fl.Dataset(n.Flatten(rows._plan, _inner_dataset, width, int(run)))

    found = specs if callable(inner._specs) else specs()
    return inner._then(name, make, cycle, run, specs=found, random=True, counted=False)


def _inner_dataset(row: Block) -> n.Node | Block:
    dataset = cast(Bound, next(iter(row.columns["0"])))
    columns = dataset.columns_at_hand()
    if not columns or not len(columns[0]) or sum(column.nbytes for column in columns) > _TINY_BYTES:
        return dataset.native()._plan
    row_ids = make_row_ids(file_id("from_arrays"), 0, np.arange(len(columns[0])))
    return Block({str(place): column.copy() for place, column in enumerate(columns)}, row_ids)


def choose(datasets: Sequence[DatasetNode], choices: DatasetNode, stop_on_empty: bool) -> DatasetNode:
    if not isinstance(choices, DatasetNode) or not TensorSpec([], dtypes.int64) == choices.element_spec:
        raise TypeError(f"choice_dataset must be a dataset of scalars of tf.int64; got {choices!r:.80}")

    def make(choices: fl.Dataset, *given: fl.Dataset) -> fl.Dataset:
        return fl.Dataset(n.Choose(tuple(each._plan for each in (choices, *drawing_apart(given))), bool(stop_on_empty)))

    return DatasetNode(
        "DirectedInterleave", _common_specs(datasets), make, [choices, *datasets], counted=_endless_or_not
    )


def _endless_or_not(*totals: int) -> int:
    return INFINITE if set(totals) == {INFINITE} else UNKNOWN


def sample(
    datasets: Sequence[DatasetNode], weights: Any, seed: Any, stop_on_empty: bool, again: bool | None
) -> DatasetNode:
    datasets, order_seed = list(datasets), sources.pass_seed(seed, again)
    specs = _common_specs(datasets)
    if isinstance(weights, DatasetNode):
        return choose(datasets, _draws(weights, order_seed), stop_on_empty)
    shares = convert([1.0] * len(datasets) if weights is None else weights)
    if not shares.shape.is_compatible_with([len(datasets)]):
        raise ValueError(f"there must be a weight for each of the {len(datasets)} datasets; got shape {shares.shape}")

    def make(*given: Any) -> fl.Dataset:
        natives, shares = drawing_apart(given[:-1]), given[-1]
        mixed = fl.mix(natives, shares.tolist(), 0)._plan
        assert isinstance(mixed, n.Mix)
        return fl.Dataset(dataclasses.replace(mixed, seed=order_seed, stop_on_empty=bool(stop_on_empty)))

    def counted(*totals: int) -> int:
        return _endless_or_not(*totals[:-1])

    lineage = None if order_seed.every_epoch else Lineage.of([each._lineage for each in datasets]).shuffled()
    return DatasetNode(
        "DirectedInterleave", specs, make, datasets, [shares], random=True, counted=counted, lineage=lineage
    )


def _draws(weights: DatasetNode, order_seed: Seed) -> DatasetNode:
    """A choice for each vector of weights."""

    def draws(blocks: ScanInput) -> Stream:
        key = blocks.context.order_seed("mix", order_seed)
        for block in blocks:
            if block.error is None:
                edges = np.cumsum(np.stack(list(block.columns["0"])), axis=1, dtype=np.float64)
                points = uniform(blocks.position + np.arange(len(block)), key) * edges[:, -1]
                block = block.with_columns({"0": (edges[:, :-1] <= points[:, None]).sum(axis=1)})
            yield block

    return weights._then(
        "Map", lambda rows: scan(rows, "draws", draws), specs=TensorSpec([], dtypes.int64), random=True
    )


def _counts_after(counts: Array, rows: int) -> Any:
    return counts[rows - 1].tolist()


def rejection_resample(
    dataset: DatasetNode, class_func: Callable[..., Any], target: Any, initial: Any, seed: Any
) -> DatasetNode:
    function = ElementFunction(class_func, dataset.element_spec, keep_input=True)
    order_seed, width = Seed(seed_for(seed)), len(nest.flatten(dataset.element_spec))
    wanted, known = convert(target).numpy(), None if initial is None else convert(initial).numpy()

    def resampled(blocks: ScanInput) -> Stream:
        key, counts = (
            blocks.context.order_seed("resample", order_seed),
            np.array([blocks.carry or [_PRIOR_COUNT] * len(wanted)]),
        )
        for block in blocks:
            if block.error is not None:
                yield blocks.carrying(block, fixed(counts[-1].tolist()))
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
        return scan(function.applied(rows, captured), "rejection_resample", resampled)

    def specs() -> Any:
        return function.specs_on(dataset)[::-1]

    return dataset._then("Resample", make, *function.captures, specs=specs, random=True, counted=False)
