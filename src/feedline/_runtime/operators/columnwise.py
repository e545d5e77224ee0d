"""Operators that work on whole columns: `select`, `drop`, `rename` and `transform`."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block, user_error_row
from feedline._columns.column import Array, has_absent, new_array
from feedline._columns.counter_rng import derive_seed
from feedline._columns.packed import holding
from feedline._columns.row_ids import position_keys, row_keys
from feedline._columns.schema import Field, no_such_column, require_columns, type_string
from feedline._columns.step import BlockStep, Step
from feedline._columns.text import Stored, plain
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.column_names import renamed
from feedline._plan.seeds import PositionSeed
from feedline._runtime.stream import Context, Stream
from feedline._runtime.task_sizer import TaskSizer
from feedline._runtime.threads import in_parallel
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError, MissingColumnWarning

# Enough to go on with the next batch while the consumer uses this one.
_PIECES_AHEAD = 5
_ROWS_SEARCHED = 1000
_LARGEST_BATCH_BYTES = 1 << 30
# Less, since results of an open shape are often only on their way to a smaller one.
_LARGEST_GUESSED_BYTES = 160 << 20


def row_by_row_on_error(function: Callable[[Block], Block], block: Block) -> list[Block]:
    """Apply a function to a block. If it fails, halve the block until each error has its own row."""
    if block.error is not None:
        return [block]
    try:
        return [function(block)]
    except Exception as error:
        if len(block) == 1:
            return [_error_row_at(error, block).with_checkpoint(block.checkpoint)]
    middle = len(block) // 2
    halves = block.slice(0, middle), block.slice(middle, len(block))
    return [piece for half in halves for piece in row_by_row_on_error(function, half)]


def on_blocks(function: Callable[[Block], Block], stream: Stream) -> Stream:
    """Each row that the function fails on becomes an error row."""
    return (piece for block in stream for piece in row_by_row_on_error(function, block))


def _error_row_at(error: Exception, row: Block) -> Block:
    if isinstance(error, FeedlineError) and not isinstance(error, CorruptRecordError):
        error.cause = f"{row.where(0)}: {error.cause}"
        return Block.error_row(error)
    return user_error_row(error, row.where(0))


def select(node: n.Select, stream: Stream) -> Stream:
    def selected(block: Block) -> Block:
        require_columns(block.stored, node.columns)
        return block.with_columns(holding({name: block.held[name] for name in node.columns}))

    return on_blocks(selected, stream)


def drop(node: n.Drop, stream: Stream) -> Stream:
    def without(block: Block) -> Block:
        return block.with_columns(
            holding({name: each for name, each in block.held.items() if name not in node.columns})
        )

    return on_blocks(without, stream)


def warning_if_absent(node: n.Drop, stream: Stream, *, fresh: bool) -> Stream:
    """Rows may lack a column that is to be dropped. If all the first ones do, its name may be misspelt."""
    unseen, rows = set(node.columns if fresh else ()), 0
    names: dict[str, None] = {}

    def warn() -> None:
        for name in sorted(unseen):
            warnings.warn(MissingColumnWarning(f"drop: in the first rows, {no_such_column(name, names)}"), stacklevel=2)
        unseen.clear()

    for block in stream:
        if unseen and block.error is None:
            names |= dict.fromkeys(block.held)
            unseen.difference_update(names)
            if (rows := rows + len(block)) >= _ROWS_SEARCHED:
                warn()
        yield block
    if rows:
        warn()


def rename(node: n.Rename, stream: Stream) -> Stream:
    def with_new_names(block: Block) -> Block:
        require_columns(block.stored, tuple(node.names))
        columns = block.stored
        if len(block) == 1:
            columns = {name: column for name, column in columns.items() if not has_absent(column)}
        return block.with_columns(dict(zip(renamed(columns, node.names), columns.values())))

    return on_blocks(with_new_names, stream)


class _OnColumn(BlockStep):
    """Where the step's arguments leave the shape of its results open, `fixed` is a guess: that of the first results."""

    def __init__(self, name: str, step: Step, batch_rows: int) -> None:
        self._name, self._step, self.random, self._batch_rows = name, step, step._random, batch_rows
        self.fixed = {} if step._fixed is None else {name: step._fixed}
        self._guesses = step._writes_into and not self.fixed

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> Mapping[str, Stored]:
        name, step = self._name, self._step
        require_columns(block.stored, (name,))
        given: Any = block.stored[name] if step._takes_text else plain(block.stored[name])
        result = step._apply_into(given, keys, out[name]) if out else step._apply(given, keys)
        if out and result is not out[name]:
            self.fixed = {}
        elif self._guesses:
            self._guesses = False
            small = result[:1].nbytes * self._batch_rows <= _LARGEST_GUESSED_BYTES
            if small and isinstance(result, np.ndarray) and not result.dtype.hasobject:
                self.fixed = {name: Field(type_string(result.dtype.name, result.shape[1:]))}
        return {**block.stored, name: result}


def transform(node: n.Transform | n.Compute, context: Context, stream: Stream) -> Stream:
    step = _OnColumn(node.column, node.step, context.batch_hint) if isinstance(node, n.Transform) else node.step
    seeds = [seed if isinstance(seed, PositionSeed) else derive_seed(seed, context.epoch) for seed in node.seeds]
    sizer, by_content = TaskSizer(step.fewest_rows), isinstance(node, n.RandomStep) and node.by_content
    allocator = _OutputAllocator(step, context.batch_hint, context.batch_start)

    def keys_of(block: Block, seed: int) -> Array:
        if isinstance(seed, PositionSeed):
            return position_keys(block.row_ids, seed)
        return row_keys(block.row_ids, seed, by_content=by_content)

    def applied(out: dict[str, Array], block: Block) -> Block:
        if step.random:
            keys = np.array([keys_of(block, seed) for seed in seeds])
        else:
            keys = np.zeros((len(seeds), len(block)), np.uint64)
        # After an error the block comes again in parts, which have no place in the batch.
        out = {name: array for name, array in out.items() if len(array) == len(block)}
        return block.with_columns(step.apply(block, keys[0] if len(seeds) == 1 else keys, out))

    def timed(piece: Block, out: dict[str, Array]) -> list[Block]:
        start = time.thread_time() if piece.error is None and sizer.is_due() else None
        blocks = row_by_row_on_error(partial(applied, out), piece)
        if start is not None:
            sizer.record(len(piece), time.thread_time() - start, sum(block.nbytes for block in blocks))
        return blocks

    def tasks(blocks: Iterable[Block]) -> Iterator[Callable[[], list[Block]]]:
        for block in blocks:
            start = 0
            if block.error is not None:
                yield partial(timed, block, {})
            while start < len(block) and block.error is None:
                size, out = allocator.reserve(min(settings.block_rows or sizer.rows, len(block) - start))
                yield partial(timed, block.slice(start, start + size), out)
                start += size

    # Pulling ahead would run the user's code upstream ahead of use, so then only each block is shared out.
    for stretch in ([block] for block in stream) if properties.on_demand(node) else [stream]:
        for blocks in in_parallel(context.scope, tasks(stretch), context.share, _PIECES_AHEAD // context.share + 1):
            yield from blocks


class _OutputAllocator:
    """Cuts rows into pieces that end on batch boundaries, and hands each its part of the batch's array."""

    def __init__(self, source: BlockStep, step: int, start: int) -> None:
        self._source, self._step, self._done, self._room = source, step, -start, 0
        self._rest: dict[str, Array] = {}

    def reserve(self, rows: int) -> tuple[int, dict[str, Array]]:
        """Up to `rows` rows, and where to write those of their columns whose type is known."""
        to_boundary = self._step - self._done % self._step
        rows = min(rows, to_boundary) if rows < self._step or to_boundary < self._step else rows - rows % self._step
        if self._room < rows:
            fields = self._source.fixed
            forms = {name: ([axis or 0 for axis in field.shape], field.dtype) for name, field in fields.items()}
            row_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in forms.values())
            self._room = max(rows, to_boundary if to_boundary * row_bytes <= _LARGEST_BATCH_BYTES else 0)
            self._rest = {name: new_array((self._room, *shape), dtype) for name, (shape, dtype) in forms.items()}
        out = {name: array[:rows] for name, array in self._rest.items()}
        self._rest = {name: array[rows:] for name, array in self._rest.items()}
        self._done, self._room = self._done + rows, self._room - rows
        return rows, out
