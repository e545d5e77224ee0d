"""The operators that start a stream: scanning a source's parts, walking a table, and reading ahead."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.block_sizer import FEW_STREAMS, BlockSizer
from feedline._protocols.source import Chunk, ScanSource, TableSource
from feedline._protocols.table import IndexedTable, Table
from feedline._runtime.operators.refilling import noting_cursor
from feedline._runtime.stream import Context, Stream, get, with_checkpoints
from feedline._runtime.threads import Prefetcher, in_parallel
from feedline._settings import settings
from feedline.errors import CorruptRecordError

# What the parts that are read ahead may hold together, in units of `ahead_bytes`. Small parts take less than one.
_QUEUES_AHEAD = 32
_MOST_PREFETCHED_BYTES = 512 << 20
_BLOCKS_BEFORE_A_THREAD, _MOST_BLOCKS = 3, 16
_REPETITIONS_A_BLOCK = 64
# Positions are worked out many blocks at a time, as NumPy's cost for each call would otherwise dominate.
_FEWEST_POSITIONS, _MOST_POSITIONS = 1 << 10, 1 << 14
# A part that is read ahead can end its blocks on batch boundaries only if the rows before it are known, as they are
# from an earlier pass. A wrong number costs a copy, and nothing else.
_part_rows: weakref.WeakKeyDictionary[ScanSource, dict[int, int]] = weakref.WeakKeyDictionary()


def scan(source: ScanSource, context: Context, state: State) -> Stream:
    blocks = scan_parts(source, range(source.count_parts()), context, state)
    return noting_cursor(blocks, source, context.cursors) if source.runs_user_code else blocks


def scan_parts(source: ScanSource, parts: Sequence[int], context: Context, state: State) -> Stream:
    """The rows of the given parts, in turn."""
    tasks = (partial(_load, source, number, chunk) for number, chunk in _chunks(source, parts, context, state))
    if source.runs_user_code:
        loaded: Iterator[list[Block]] = (task() for task in tasks)
    else:
        quick = not any(map(source.slow_to_scan, parts[get(state, "part", 0) :][:1]))
        loaded = in_parallel(context.scope, tasks, context.share, made_there=quick)
    for blocks in loaded:
        yield from blocks


def _chunks(source: ScanSource, parts: Sequence[int], context: Context, state: State) -> Iterator[tuple[int, Chunk]]:
    first, cursor = get(state, "part", 0), get(state, "cursor")
    share, largest = context.share, 0
    sizer = BlockSizer(context.batch_hint, rows=-context.batch_start, batch_rows=context.batch_rows, share=share)
    started: deque[Prefetcher[Chunk]] = deque()
    known_rows = _part_rows.setdefault(source, {})
    rows_before, scan_part = sizer.rows, source.open_scan()

    def scan(number: int, sizer: BlockSizer) -> Iterator[Chunk]:
        start, earlier = cursor if number == first else None, sizer.rows
        for chunk in scan_part(parts[number], start, sizer):
            sizer.advance(chunk.rows)
            yield chunk
        if start is None:
            known_rows[parts[number]] = sizer.rows - earlier

    try:
        for number in range(first, len(parts)):
            width, budget = _queues_ahead(context.scope.cores, share, largest)
            while context.scope.cores > 1 and len(started) < width and (ahead := number + len(started)) < len(parts):
                if not source.slow_to_scan(parts[ahead]):
                    break
                chunks = scan(
                    ahead, BlockSizer(context.batch_hint, rows=rows_before, urgent=ahead == first, share=share)
                )
                rows_before += known_rows.get(parts[ahead], 0)
                started.append(Prefetcher(context.scope, chunks, partial(_share_of, budget)))
            nbytes = 0
            for chunk in started.popleft() if started else scan(number, sizer):
                nbytes += chunk.nbytes
                yield number, chunk
            largest = max(largest, nbytes, 1)
    finally:
        for waiting in started:
            waiting.stop()


def _queues_ahead(cores: int, share: int, largest: int) -> tuple[int, float]:
    """How many parts to read ahead, and the bytes that each may queue. `largest` is of those so far, if any."""
    total = _QUEUES_AHEAD * settings.ahead_bytes
    queues = min(cores, total // min(largest or total, settings.ahead_bytes))
    return max(1, queues // share), min(settings.ahead_bytes, total / queues) / share


def _share_of(budget: float, chunk: Chunk) -> float:
    return chunk.nbytes / budget


def skipping_damage(blocks: Iterable[Block]) -> Stream:
    """Turn the error rows of damaged records into skipped rows."""
    return (
        Block.skipped_row(block.error) if isinstance(block.error, CorruptRecordError) else block for block in blocks
    )


def _load(source: ScanSource, number: int, chunk: Chunk) -> list[Block]:
    cursor = chunk.cursor
    blocks = with_checkpoints(chunk.load(), lambda rows: {"part": number, "cursor": cursor(rows)})
    return list(skipping_damage(blocks)) if source.skips_damage else blocks


def source_table(node: n.Read, context: Context) -> Table:
    source = node.source
    assert isinstance(source, TableSource)
    table = source.sound_table() if node.sound else source.open_table()
    for damage in table.damage if source.skips_damage else ():
        context.report(damage)
    if (held := table.hold_open()) is not None:
        context.scope.open_files[table] = held
    return table


def walk(node: n.Node, context: Context, table: Table, state: State) -> Stream:
    return walk_from(node, context, table, get(state, "rows", 0), lambda rows: {"rows": rows})


def walk_from(node: n.Node, context: Context, table: Table, start: int, state_at: Callable[[int], State]) -> Stream:
    """The rows of a node's table from `start` on. `state_at` gives the state once a number of them are delivered."""
    parts = list(properties.table_nodes(node))
    reads = [each for each in parts if isinstance(each, n.Read)]
    calls_user = any(each.source.runs_user_code for each in reads) or any(isinstance(each, n.Map) for each in parts)
    # A transform shares its work out by itself, and a job of the pool must never wait for another.
    parallel = not calls_user and not any(each.costly for each in parts)
    on_demand = calls_user and properties.on_demand(node)
    walk = partial(walk_table, table, context, start, state_at, _most_rows(parts, context))
    stream = walk(on_demand=on_demand, parallel=parallel, calls_user=calls_user)
    # Under a state from 0.1.0, a record that will not decode still has a position.
    if properties.table_skips_damage(node):
        stream = skipping_damage(stream)
    # The time goes into reading, not into choosing positions.
    return context.watch(reads[0], stream) if context.watch and len(reads) == 1 and reads[0] is not node else stream


def repetition_rows(context: Context) -> weakref.WeakKeyDictionary[n.Node, int]:
    """Those of each `repeat` whose table has been opened."""
    return context.scope.shared(repetition_rows, weakref.WeakKeyDictionary)


def _most_rows(parts: Sequence[n.Node], context: Context) -> int:
    """Each repetition costs a millisecond or so, and a block of tiny rows could take in thousands."""
    lengths = repetition_rows(context)
    rows = min((lengths[each] for each in parts if lengths.get(each)), default=n.END) * _REPETITIONS_A_BLOCK
    rows //= math.prod(each.world for each in parts if isinstance(each, n.Shard))
    return -(-max(rows, _FEWEST_POSITIONS // 4) // context.batch_hint) * context.batch_hint


def walk_table(
    table: Table,
    context: Context,
    start: int,
    state_at: Callable[[int], State],
    most_rows: int = n.END,
    *,
    on_demand: bool,
    parallel: bool,
    calls_user: bool = False,
) -> Stream:
    hint, row_bytes = context.batch_hint, table.row_bytes
    sizer = BlockSizer(hint, rows=-context.batch_start, share=context.share)
    # Only the rows that user code has made tell how large its rows are.
    most = batch_rows = context.batch_rows

    def read(inner: Table, positions: np.ndarray, first: int) -> list[Block]:
        return with_checkpoints(inner.read(positions), lambda rows: state_at(first + rows))

    def tasks() -> Iterator[Callable[[], list[Block]]]:
        inner, resolved, position, span = table, np.empty(0, np.int64), start, _FEWEST_POSITIONS
        while position < table.length:
            rows = hint - (position - start) % hint if on_demand else sizer.next_rows(row_bytes)
            rows = min(rows, table.length - position, most_rows, most if calls_user else rows)
            if len(resolved) < rows:
                inner, resolved = table, np.arange(position, min(position + max(rows, span), table.length))
                while isinstance(inner, IndexedTable):
                    resolved = inner.pick(resolved)
                    inner = inner.table
                span = min(span * 4, _MOST_POSITIONS)
            yield partial(read, inner, resolved[:rows], position)
            sizer.advance(rows)
            resolved, position = resolved[rows:], position + rows

    for blocks in in_parallel(context.scope, tasks(), context.share) if parallel else (task() for task in tasks()):
        if (not on_demand or hint > batch_rows) and (largest := max(blocks, key=len)).error is None:
            row_bytes = largest.nbytes / len(largest)
            most = max(int(min(settings.block_bytes / row_bytes, 8 * most)) // batch_rows, 1) * batch_rows
        yield from blocks


def in_background(node: n.Node, context: Context, stream: Stream) -> Stream:
    """For a stage that copies rows and must do so in order: on a thread of its own, so that the consumer need not."""
    # A short stream is not worth a thread.
    for _ in range(_BLOCKS_BEFORE_A_THREAD):
        if (block := next(stream, None)) is None:
            return
        yield block
    del block
    if context.share <= FEW_STREAMS and context.scope.cores > 1 and properties.reads_ahead(node):
        budget = 2 * settings.block_bytes / context.share
        stream = iter(Prefetcher(context.scope, stream, lambda block: max(block.nbytes / budget, 1 / _MOST_BLOCKS)))
    yield from stream


def prefetch(node: n.Prefetch, context: Context, stream: Stream) -> Stream:
    def share_of_queue(block: Block) -> float:
        return max(len(block) / rows, block.nbytes / _MOST_PREFETCHED_BYTES)

    rows = node.size * context.batch_hint
    return iter(Prefetcher(context.scope, stream, share_of_queue))
