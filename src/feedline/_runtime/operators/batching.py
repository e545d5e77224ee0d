"""Making batches, and taking them apart."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable
from functools import partial

import numpy as np

from feedline._columns import column as col
from feedline._columns import ragged as public
from feedline._columns.block import Block, CheckpointFn, State, concat_blocks
from feedline._columns.builder import column_of
from feedline._columns.collate import Padding, is_dense
from feedline._columns.column import ABSENT, Array, Column, Ragged
from feedline._columns.packed import Packed, values_of
from feedline._columns.ragged_batch import refuse_ragged, rows_of
from feedline._columns.row_ids import salted
from feedline._columns.schema import no_such_column
from feedline._columns.text import Stored, Text
from feedline._plan import nodes as n
from feedline._runtime.batches import batch_tasks, make_batches, reshaped
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.stream import Opener, Stream, drop_rows, from_start, get, nested, spread_checkpoint, state_after
from feedline._runtime.tasks import task_block
from feedline.errors import SchemaError


def batch(node: n.Batch, stream: Stream, state: dict[str, State]) -> Stream:
    size, only_stacks = node.size, not node.pad.ragged and not node.pad.needs_lengths
    pieces: list[Block] = []
    held = 0

    def from_pieces() -> Stream:
        after, fields = state_after(pieces[-1]), {"last": True} if held < size else {}
        return spread_checkpoint(_joined(pieces, node.pad), lambda _: {**fields, "input": after()})

    for block in stream:
        start, rows = 0, len(block)
        if held:
            start = min(size - held, rows)
            pieces.append(block.slice(0, start))
            held += start
            if held < size:
                continue
            yield from from_pieces()
        stop = rows - (rows - start) % size
        if stop > start:
            whole = block.slice(start, stop)
            checkpoint = partial(_batch_state, whole.checkpoint, size)
            if only_stacks and (batches := reshaped(whole, size, checkpoint)) is not None:
                yield batches
            else:
                yield from spread_checkpoint(batch_tasks(whole, size, node.pad), checkpoint)
        held = rows - stop
        pieces = [block.slice(stop, rows)] if held else []
    if held and not node.drop_remainder:
        yield from from_pieces()


def _joined(pieces: list[Block], padding: Padding) -> Iterable[Block]:
    """One batch of all their rows."""
    size = sum(map(len, pieces))
    if len(pieces) == 1:
        return batch_tasks(pieces[0], size, padding)

    def work() -> list[Block]:
        return make_batches(concat_blocks(pieces), [size], padding)

    # Where steps have written straight into the batch, there is nothing to wait for.
    if any(col.adjoining([piece.held.get(name) for piece in pieces]) for name in pieces[0].stored):
        return work()
    return [task_block(work, 1, pieces[0].nbytes * size // len(pieces[0]))]


def checking_pad(node: n.Batch | n.Bucket, open_input: Opener) -> Opener:
    """`pad` and `ragged` must name columns. Few rows may have one, so only a likely typo is an error at once."""
    named = node.pad.columns

    def checked(state: State) -> Stream:
        unseen, columns = set(named), dict[str, object]()
        for block in open_input(state):
            if unseen and block.stored:
                columns |= dict.fromkeys(block.stored)
                unseen -= columns.keys()
                for name in unseen:
                    if difflib.get_close_matches(name, columns.keys() - named.keys(), 1, 0.8):
                        raise SchemaError(f"{named[name]} names no column: {no_such_column(name, columns)}")
            yield block
        if unseen and columns and state is None:
            raise SchemaError(f"{named[min(unseen)]} names no column: {no_such_column(min(unseen), columns)}")

    return checked if named else open_input


def checking_lengths(open_input: Opener, names: tuple[str, ...]) -> Opener:
    """An input in which each row whose columns are not sequences of one length has become an error row."""

    def check(block: Block) -> Block:
        common_lengths(block, names)
        for name in names:
            refuse_ragged(name, values_of(block.held[name]), block.where)
        return block

    return lambda state: on_blocks(check, open_input(state))


def _batch_state(checkpoint: CheckpointFn, size: int, batches: int) -> State:
    return {"input": checkpoint(batches * size)}


def lengths_of(block: Block, name: str) -> Array:
    """The first axis of a column in each row."""
    if name not in block.stored:
        raise SchemaError(no_such_column(name, block.stored))
    if isinstance(held := block.held[name], Packed) and held.present.all():
        return held.rows.lengths
    column = block.stored[name]
    if isinstance(column, Text):
        column = column.spans if isinstance(column.spans, Ragged) or column.spans.ndim > 2 else column.objects()
    if isinstance(column, Ragged):
        return column.lengths
    if column.ndim > 1:
        return np.full(len(block), column.shape[1])
    for value in column:
        if not isinstance(value, np.ndarray | list | public.Ragged):
            found = "is missing" if value is ABSENT else f"is one {type(value).__name__}"
            hint = "Tokenize the text first, with fl.text.Tokenize" if isinstance(value, str) else ""
            raise SchemaError(f"column {name!r} must be an array, but {found}", hint)
    return np.fromiter(map(len, column), np.int64, len(column))


def flattened(column: Column) -> Column:
    """The entries along the first axis of every row, end to end."""
    if isinstance(column, Ragged):
        return column.flat
    if not col.is_object_column(column):
        return column.reshape(column.shape[0] * column.shape[1], *column.shape[2:])
    parts = [rows_of(value) for value in column if len(value)]
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Ragged) else col.concat_columns(parts)


def unbatch(open_input: Opener, state: State) -> Stream:
    start = get(state, "input")
    return drop_rows(_unbatched(from_start(open_input(start), start)), get(state, "skip", 0))


def _unbatched(stream: Stream) -> Stream:
    for block in on_blocks(_even, stream):
        if block.error is not None:
            yield nested(block)
        elif (lengths := common_lengths(block, block.stored)).any():
            columns = {name: _as_rows(column) for name, column in block.stored.items()}
            row_ids = salted(np.repeat(block.row_ids, lengths, axis=0), col.spans(0 * lengths, lengths))
            yield Block(columns, row_ids, partial(_unbatch_state, block.checkpoint, col.offsets_of(lengths)))


def _even(block: Block) -> Block:
    if len(block) == 1:
        block = block.with_columns({name: each for name, each in block.stored.items() if not col.has_absent(each)})
    common_lengths(block, block.stored)
    return block


def _as_rows(batches: Stored) -> Stored:
    if isinstance(batches, Text):
        return batches.with_spans(flattened(batches.spans))
    column = flattened(batches)
    # User code may have put Python values in an object array.
    return column if not col.is_object_column(column) or is_dense(column) else column_of(list(column))


def common_lengths(block: Block, names: Iterable[str]) -> Array:
    lengths = {name: lengths_of(block, name) for name in names}
    for (first, ours), (other, theirs) in itertools.pairwise(lengths.items()):
        if len(differ := np.flatnonzero(ours != theirs)):
            raise SchemaError(
                f"column {first!r} has {ours[differ[0]]} entries but {other!r} has {theirs[differ[0]]}, and they must "
                "have the same number",
                "Leave one out, or even them with a map",
            )
    return next(iter(lengths.values()), np.zeros(len(block), np.int64))


def _unbatch_state(checkpoint: CheckpointFn, offsets: Array, rows: int) -> State:
    finished = int(np.searchsorted(offsets, rows, side="right")) - 1
    return {"input": checkpoint(finished), "skip": rows - int(offsets[finished])}
