"""The stages that draw on several datasets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.counter_rng import uniform
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.operators.combining import by_weight, dealt, satisfiable
from feedline._runtime.operators.slicing import subset
from feedline._runtime.stream import Context, InputCursor, Stream, resalted
from feedline._settings import settings
from feedline.compat._bridge import blocks_of, over_blocks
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
from feedline.compat.tensorflow.errors import InvalidArgumentError

_TINY_BYTES = 256 << 10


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

        def operator(stream: Stream, context: Context) -> Stream:
            return _interleaved(_Opener(stream, context), width, int(run))

        operator.__name__ = "flat_map" if width == 1 else f"interleave, {width} at a time"
        return over_blocks(rows, operator)

    found = specs if callable(inner._specs) else specs()
    return inner._then(name, make, cycle, run, specs=found, random=True, counted=False)


class _Input(InputCursor):
    def __init__(self, dataset: Bound, context: Context, number: int) -> None:
        self.may_read_ahead = False
        # Each inner dataset shuffles in its own way, and its rows have random numbers of their own.
        super().__init__(resalted(self._blocks(dataset, context.repetition(number, None)), number), None)

    def _blocks(self, dataset: Bound, context: Context) -> Stream:
        try:
            columns = dataset.columns_at_hand()
            if columns and len(columns[0]) and sum(column.nbytes for column in columns) <= _TINY_BYTES:
                self.may_read_ahead = True
                row_ids = make_row_ids(file_id("from_arrays"), 0, np.arange(len(columns[0])))
                yield Block({str(place): column.copy() for place, column in enumerate(columns)}, row_ids)
                return
            rows = dataset.native()
            self.may_read_ahead = not properties.on_demand(rows._plan)
            yield from blocks_of(rows, context)
        except Exception as error:
            yield Block.error_row(error)


class _Opener:
    """Opens the datasets that a stream holds, in turn."""

    def __init__(self, stream: Stream, context: Context) -> None:
        self._outer, self._context, self._opened, self.ended = InputCursor(stream, None), context, 0, False

    def open_into(self, slots: list[_Input | None], place: int) -> Stream:
        """Yields the errors that come before the next dataset."""
        while not self.ended and slots[place] is None:
            yield from self._outer.fill()
            if self._outer.ready is None:
                self.ended = True
            elif (row := self._outer.pop(1)).error is not None:
                yield row
            else:
                slots[place] = _Input(next(iter(row.columns["0"])), self._context, self._opened)  # type: ignore[arg-type]
                self._opened += 1


def _interleaved(opener: _Opener, width: int, run: int) -> Stream:
    """Each slot in turn gives `run` rows. One that runs out loses the rest of its turn, and is refilled at its next."""
    slots: list[_Input | None] = [None] * width
    place = 0
    while not opener.ended or any(slots):
        yield from opener.open_into(slots, place)
        if opener.ended or all(slots):
            yield from _whole_rounds([lane for lane in slots[place:] + slots[:place] if lane], run)
        wanted = run
        while (lane := slots[place]) and wanted:
            yield from lane.fill()
            if lane.ready is None:
                slots[place] = None
            else:
                yield (block := lane.pop(wanted))
                wanted -= len(block) if block.error is None else 0
        place = (place + 1) % width


def _whole_rounds(lanes: list[_Input], run: int) -> Stream:
    """The rounds that follow, many to a block, for as long as every lane has good rows for its turn."""
    while lanes:
        for lane in lanes:
            if lane.may_read_ahead or len(lanes) == 1:
                yield from lane.fill()
        held = min(0 if lane.ready is None or lane.ready.error else len(lane.ready) for lane in lanes)
        if not (rounds := held // run):
            return
        if len(lanes) == 1:
            yield lanes[0].pop(rounds * run)
        else:
            yield dealt(lanes, np.tile(np.repeat(np.arange(len(lanes)), run), rounds))[0]


def choose(datasets: Sequence[DatasetNode], choices: DatasetNode, stop_on_empty: bool) -> DatasetNode:
    if not isinstance(choices, DatasetNode) or not TensorSpec([], dtypes.int64) == choices.element_spec:
        raise TypeError(f"choice_dataset must be a dataset of scalars of tf.int64; got {choices!r:.80}")

    def make(choices: fl.Dataset, *given: fl.Dataset) -> fl.Dataset:
        natives = drawing_apart(given)

        def choose_from_datasets(stream: Stream, context: Context) -> Stream:
            lanes = [
                InputCursor(resalted(blocks_of(rows, context), number), None) for number, rows in enumerate(natives)
            ]
            return _chosen(stream, lanes, stop_on_empty)

        return over_blocks(choices, choose_from_datasets)

    return DatasetNode(
        "DirectedInterleave", _common_specs(datasets), make, [choices, *datasets], counted=_endless_or_not
    )


def _endless_or_not(*totals: int) -> int:
    return INFINITE if set(totals) == {INFINITE} else UNKNOWN


def _chosen(choices: Stream, lanes: list[InputCursor], stop_on_empty: bool) -> Stream:
    empty: list[int] = []
    for block in choices:
        if block.error is not None:
            yield block
            continue
        picks = np.asarray(block.columns["0"])
        while len(picks := picks[~np.isin(picks, empty)] if empty else picks):
            if not 0 <= picks[0] < len(lanes):
                yield Block.error_row(InvalidArgumentError(f"cannot choose dataset {picks[0]} of {len(lanes)}"))
                picks = picks[1:]
                continue
            yield from lanes[picks[0]].fill()
            if lanes[picks[0]].ready is None:
                empty.append(picks[0])
                if stop_on_empty or len(empty) == len(lanes):
                    return
                continue
            count = max(1, satisfiable(lanes, picks))
            count = int(np.logical_and.accumulate((picks[:count] >= 0) & (picks[:count] < len(lanes))).sum())
            yield dealt(lanes, picks[:count])[0]
            picks = picks[count:]


def sample(
    datasets: Sequence[DatasetNode], weights: Any, seed: Any, stop_on_empty: bool, again: bool | None
) -> DatasetNode:
    datasets, chance = list(datasets), sources.pass_seed(seed, again)
    specs = _common_specs(datasets)
    if isinstance(weights, DatasetNode):
        return choose(datasets, _draws(weights, chance), stop_on_empty)
    shares = convert([1.0] * len(datasets) if weights is None else weights)
    if not shares.shape.is_compatible_with([len(datasets)]):
        raise ValueError(f"there must be a weight for each of the {len(datasets)} datasets; got shape {shares.shape}")

    def make(*given: Any) -> fl.Dataset:
        natives, shares = drawing_apart(given[:-1]), given[-1]
        mixed = fl.mix(natives, shares.tolist(), 0)._plan
        assert isinstance(mixed, n.Mix)
        if not stop_on_empty:
            return fl.Dataset(n.Mix(mixed.inputs, mixed.weights, chance))

        def sample_from_datasets(stream: Stream, context: Context) -> Stream:
            key, live = context.order_seed("mix", chance), np.ones(len(natives))
            picks = (each.with_columns({"0": by_weight(shares, key, each.row_ids[:, 1], live)}) for each in stream)
            lanes = [
                InputCursor(resalted(blocks_of(rows, context), number), None) for number, rows in enumerate(natives)
            ]
            return _chosen(picks, lanes, stop_on_empty=True)

        return over_blocks(fl.range(2**63 - 1), sample_from_datasets)

    def counted(*totals: int) -> int:
        return _endless_or_not(*totals[:-1])

    lineage = None if chance.every_epoch else Lineage.of([each._lineage for each in datasets]).shuffled()
    return DatasetNode(
        "DirectedInterleave", specs, make, datasets, [shares], random=True, counted=counted, lineage=lineage
    )


def _draws(weights: DatasetNode, chance: n.Seed) -> DatasetNode:
    """A choice for each vector of weights."""

    def draws(stream: Stream, context: Context) -> Stream:
        key, done = context.order_seed("mix", chance), 0
        for block in stream:
            if block.error is None:
                edges = np.cumsum(np.stack(list(block.columns["0"])), axis=1, dtype=np.float64)
                points = uniform(np.arange(done, done + len(block)), key) * edges[:, -1]
                block = block.with_columns({"0": (edges[:, :-1] <= points[:, None]).sum(axis=1)})
            done += len(block)
            yield block

    return weights._then("Map", lambda rows: over_blocks(rows, draws), specs=TensorSpec([], dtypes.int64), random=True)


_PRIOR_COUNT = 10


def rejection_resample(
    dataset: DatasetNode, class_func: Callable[..., Any], target: Any, initial: Any, seed: Any
) -> DatasetNode:
    function = ElementFunction(class_func, dataset.element_spec, keep_input=True)
    chance, width = n.Seed(seed_for(seed)), len(nest.flatten(dataset.element_spec))
    wanted, known = convert(target).numpy(), None if initial is None else convert(initial).numpy()

    def rejection_resample(stream: Stream, context: Context) -> Stream:
        key, done, counts = context.order_seed("resample", chance), 0, np.full((1, len(wanted)), _PRIOR_COUNT)
        for block in stream:
            if block.error is not None:
                yield block
                continue
            block, classes = split_off(block)
            counts = counts[-1] + np.cumsum(np.eye(len(wanted), dtype=np.int64)[classes], axis=0)
            ratios = np.broadcast_to(wanted / np.maximum(counts if known is None else known, 1e-30), counts.shape)
            odds = ratios[np.arange(len(block)), classes] / ratios.max(axis=1)
            kept = np.flatnonzero(uniform(np.arange(done, done + len(block)), key) < odds)
            done += len(block)
            if len(kept):
                columns = [classes, *(block.columns[name] for name in elements.names(width))]
                yield subset(block.with_columns(dict(zip(elements.names(width + 1), columns))), kept)

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        return over_blocks(function.applied(rows, captured), rejection_resample)

    def specs() -> Any:
        return function.specs_on(dataset)[::-1]

    return dataset._then("Resample", make, *function.captures, specs=specs, random=True, counted=False)
