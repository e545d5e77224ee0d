"""Questions about a dataset that need some of it run."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools

import numpy as np

from feedline._columns.block import Row
from feedline._columns.ragged import Ragged
from feedline._columns.schema import Field, Schema, field_of, type_string
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import Worker, for_worker
from feedline._plan.explain import call_text
from feedline._plan.passes import lowered, optimized, prepare
from feedline._plan.schemas import is_shortened, static_schema
from feedline._runtime.compiler import open_stream, open_table
from feedline._runtime.counting import Unknown, count_rows
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline.errors import CorruptRecordError, PlanError

_SAMPLED_ROWS, _SAMPLED_BATCHES = 100, 2
_FIRST_ROWS = 100


class _DamagedLength(CorruptRecordError, TypeError):
    """`list(ds)` and `extend` ask for a length first, and go on without one only after a TypeError."""


def length(plan: n.Node, worker: Worker | None = None) -> int:
    try:
        with short_run(SkippedRows()) as context:
            dealt = worker is not None or properties.contains(plan, n.Distribute)
            return count_rows(for_worker(lowered(plan, 0), worker) if dealt else plan, context)
    except Unknown as unknown:
        if properties.endless(plan):
            raise TypeError("this dataset repeats for ever, so it has no length") from None
        raise TypeError(
            f"the length is unknown until {call_text(unknown.stage)} has run. Count with sum(1 for _ in ds), or put "
            "cache() at the end and read it once"
        ) from None
    except CorruptRecordError as error:
        raise _DamagedLength(error.path, error.record, error.offset, error.problem, *error.hints) from None


def check_split(part: n.Node) -> None:
    """Refuse sizes that do not add up, if that can be told now. Otherwise the first pass will."""
    with contextlib.suppress(TypeError):
        length(part)


def row_at(plan: n.Node, index: int, draws: int = 0) -> Row:
    """A row in the order of epoch 0, with the random draws of epoch `draws`."""
    missing = IndexError(f"there is no row {index}")
    if index < 0 and (index := index + length(plan)) < 0:
        raise missing
    skipped, prepared = SkippedRows(), prepare(plan)
    with short_run(skipped) as context:
        context = dataclasses.replace(context, epoch=draws)
        if _has_table(prepared, index):
            table = open_table(prepared, dataclasses.replace(context, scattered=True))
            stream = iter(table.read(np.array([index])) if index < table.length else ())
        else:
            stream = open_stream(optimized(n.Skip(lowered(plan), index)), context, None)
        for block in skipped.good_blocks(stream):
            return next(block.slice(0, 1).copy().rows())
    raise missing


def rows_at(plan: n.Node, indices: list[int], draws: int) -> list[Row]:
    skipped, prepared = SkippedRows(), prepare(plan)
    if indices and _has_table(prepared, max(indices)):
        with short_run(skipped, batch_hint=len(indices)) as context:
            table = open_table(prepared, dataclasses.replace(context, epoch=draws, scattered=True))
            if min(indices) >= 0 and max(indices) < table.length:
                blocks = skipped.good_blocks(iter(table.read(np.array(indices))))
                return [row for block in blocks for row in block.rows()]
    return [row_at(plan, index, draws) for index in indices]


def _has_table(plan: n.Node, index: int) -> bool:
    """Files with spans give a row for the price of its span. Their first rows are had sooner than their index."""
    return properties.seekable(plan, spans=index >= _FIRST_ROWS or (properties.batched(plan) and index > 0))


def schema(plan: n.Node) -> Schema:
    known = static_schema(plan)
    return _schema_of(plan, _first_rows(plan)) if known is None else known


def schema_and_ragged(plan: n.Node) -> tuple[Schema, set[str]]:
    """The schema, and the columns that come as a `Ragged`, which a type does not tell."""
    known = static_schema(plan)
    named = {name for node in plan.walk() if isinstance(node, n.Batch | n.Bucket) for name in node.pad.ragged}
    rows = _first_rows(plan) if known is None or named else []
    found = {name for row in rows for name, value in row.items() if isinstance(value, Ragged)}
    return _schema_of(plan, rows) if known is None else known, found if rows else named


def head(plan: n.Node, count: int, epoch: int) -> list[Row]:
    """The rows with which a pass over that epoch would begin."""
    _refuse_using_up(plan)
    skipped, rows = SkippedRows(), list[Row]()
    with short_run(skipped, epoch, max(count, 1)) as context:
        blocks = skipped.good_blocks(open_stream(prepare(plan), context, None))
        while len(rows) < count and (block := next(blocks, None)) is not None:
            rows += block.slice(0, count - len(rows)).copy().rows()
    return rows


def _refuse_using_up(plan: n.Node) -> None:
    if not properties.repeatable(plan):
        raise PlanError(
            "looking at rows would use up the iterator given to from_source", "pass a function that makes it"
        )


def _first_rows(plan: n.Node) -> list[Row]:
    _refuse_using_up(plan)
    skipped, sample = SkippedRows(), n.Take(plan, _SAMPLED_BATCHES if properties.batched(plan) else _SAMPLED_ROWS)
    with short_run(skipped) as context:
        blocks = skipped.good_blocks(open_stream(prepare(sample), context, None))
        return [row for block in blocks for row in block.rows()]


def _schema_of(plan: n.Node, rows: list[Row]) -> Schema:
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    fields = {name: field_of(name, [row[name] for row in rows if name in row]) for name in names}
    for name, field in fields.items():
        if field.shape and is_shortened(plan, name):
            fields[name] = Field(type_string(field.type, (None, *field.shape[1:])))
    return fields
