"""Operators that work on whole columns: `select`, `rename` and `transform`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from feedline._columns.block import Block, user_fault
from feedline._columns.column import Array, ever_absent, new_array
from feedline._columns.keyed import derive
from feedline._columns.origins import row_keys
from feedline._columns.schema import Field, no_such_column
from feedline._plan import facts
from feedline._plan import nodes as n
from feedline._plan.schemas import renamed
from feedline._runtime.stream import Context, Stream
from feedline._runtime.threads import in_parallel
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

_SECONDS_A_PIECE = 0.01
# Enough to go on with the next batch while the consumer uses this one.
_PIECES_AHEAD = 12
_LARGEST_BATCH_BYTES = 1 << 30


def row_by_row_on_error(function: Callable[[Block], Block], block: Block) -> list[Block]:
    """Apply a function to a block. If it fails, halve the block until each error has its own row."""
    if block.error is not None:
        return [block]
    try:
        return [function(block)]
    except Exception as error:
        if len(block) == 1:
            return [_fault_at(error, block).marked(block.mark)]
    middle = len(block) // 2
    halves = block.slice(0, middle), block.slice(middle, len(block))
    return [piece for half in halves for piece in row_by_row_on_error(function, half)]


def _fault_at(error: Exception, row: Block) -> Block:
    if isinstance(error, FeedlineError) and not isinstance(error, CorruptRecordError):
        error.args = (f"{row.where(0)}: {error}",)
        return Block.fault(error)
    return user_fault(error, row.where(0))


def _require(block: Block, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in block.columns or ever_absent(block.columns[name]):
            present = [name for name, column in block.columns.items() if not ever_absent(column)]
            raise SchemaError(
                f"{no_such_column(name, present)}. If only some rows lack it, give it a default in the schema"
            )


def select(node: n.Select, stream: Stream) -> Stream:
    def selected(block: Block) -> Block:
        _require(block, node.columns)
        return block.with_columns({name: block.columns[name] for name in node.columns})

    return (piece for block in stream for piece in row_by_row_on_error(selected, block))


def rename(node: n.Rename, stream: Stream) -> Stream:
    def with_new_names(block: Block) -> Block:
        _require(block, tuple(node.names))
        columns = block.columns
        if len(block) == 1:
            columns = {name: column for name, column in columns.items() if not ever_absent(column)}
        return block.with_columns(dict(zip(renamed(columns, node.names), columns.values())))

    return (piece for block in stream for piece in row_by_row_on_error(with_new_names, block))


def transform(node: n.Transform, context: Context, stream: Stream) -> Stream:
    step, seeds = node.step, [derive(seed, context.epoch) for seed in node.seeds]
    rows = 1
    shelf = _Shelf(step.fixed, context.step)

    def applied(out: Array | None, block: Block) -> Block:
        _require(block, (node.column,))
        keys = np.zeros((len(seeds), len(block)), np.uint64)
        if step.random:
            keys = np.stack([row_keys(block.origins, seed) for seed in seeds])
        column, keys = block.columns[node.column], keys[0] if len(seeds) == 1 else keys
        # After an error the block comes again in parts, which have no place in the batch.
        if out is None or len(out) != len(block):
            return block.with_columns({**block.columns, node.column: step.apply(column, keys)})
        step.fill(column, keys, out)
        return block.with_columns({**block.columns, node.column: out})

    def timed(piece: Block, out: Array | None) -> list[Block]:
        nonlocal rows
        start = time.perf_counter()
        blocks = row_by_row_on_error(partial(applied, out), piece)
        if piece.error is None:
            seconds = time.perf_counter() - start + 1e-9
            share = max(seconds / _SECONDS_A_PIECE, sum(block.nbytes for block in blocks) / settings.block_bytes)
            rows = max(1, min(8 * rows, int(len(piece) / share)))
        return blocks

    def tasks(blocks: Iterable[Block]) -> Iterator[Callable[[], list[Block]]]:
        for block in blocks:
            start = 0
            if block.error is not None:
                yield partial(timed, block, None)
            while start < len(block) and block.error is None:
                size, out = shelf.reserve(min(settings.block_rows or rows, len(block) - start))
                yield partial(timed, block.slice(start, start + size), out)
                start += size

    # Pulling ahead would run the user's code upstream ahead of use, so then only each block is shared out.
    for stretch in ([block] for block in stream) if facts.on_demand(node) else [stream]:
        for blocks in in_parallel(context.run, tasks(stretch), least=_PIECES_AHEAD):
            yield from blocks


class _Shelf:
    """Cuts rows into pieces that end on batch boundaries, and hands each its part of the batch's array."""

    def __init__(self, field: Field | None, step: int) -> None:
        self._field, self._step, self._done = field, step, 0
        self._rest: Array | None = None

    def reserve(self, rows: int) -> tuple[int, Array | None]:
        """Up to `rows` rows, and where to write them if their type is known."""
        to_boundary = self._step - self._done % self._step
        rows = min(rows, to_boundary) if rows < self._step or to_boundary < self._step else rows - rows % self._step
        self._done += rows
        if self._field is None:
            return rows, None
        if self._rest is None or len(self._rest) < rows:
            shape = [axis or 0 for axis in self._field.shape]
            whole = to_boundary * math.prod(shape) * self._field.dtype.itemsize <= _LARGEST_BATCH_BYTES
            self._rest = new_array((max(rows, to_boundary * whole), *shape), self._field.dtype)
        out, self._rest = self._rest[:rows], self._rest[rows:]
        return rows, out
