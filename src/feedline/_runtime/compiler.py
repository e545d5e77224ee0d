"""From a plan to the operators that run it: as a stream, or as a table where rows are wanted by position."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.counter_rng import Permutation
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.fingerprint import fingerprints
from feedline._protocols.source import Table
from feedline._runtime.distributed.even_steps import even_steps
from feedline._runtime.distributed.exchange import exchange
from feedline._runtime.operators import (
    batching,
    caching,
    columnwise,
    combining,
    error_skipping,
    generators,
    sequences,
    sharding,
    shuffling,
    slicing,
    zipping,
)
from feedline._runtime.operators.error_bypass import BufferingOperator, bypass_errors, is_end_of_batch
from feedline._runtime.operators.parallel_map import map_on_workers
from feedline._runtime.operators.reading import scan_parts, skipping_damage, walk_table
from feedline._runtime.operators.refilling import Refill
from feedline._runtime.operators.slicing import Opener
from feedline._runtime.operators.user_code import filter_rows, flat_map, keyed, map_rows
from feedline._runtime.stream import LOOKAHEAD, Context, Stream, drop_rows, get, resalted
from feedline._runtime.tables import index_ops
from feedline._runtime.threads import Prefetcher
from feedline.errors import PlanError

_MOST_PREFETCHED_BYTES = 512 << 20
_EMPTY_REPETITIONS_A_SHARE = 16


def open_stream(node: n.Node, context: Context, state: State) -> Stream:
    """The node's rows from a state on. Nothing happens until the first block is asked for."""

    def lazily() -> Stream:
        yield from _operator(node, context, state)

    return context.watch(node, lazily()) if context.watch else lazily()


def _operator(node: n.Node, context: Context, state: State) -> Stream:
    if isinstance(node, n.Read):
        source = node.source
        if not source.parts:
            return _walk(node, context, state)
        blocks = scan_parts(source, range(source.parts), context, state)
        return generators.noting_cursor(blocks, source, context.cursors) if source.runs_user_code else blocks
    if isinstance(node, n.Combined):
        return _combination(node, context, state)
    assert isinstance(node, n.Unary)

    def upstream(**changes: int | bool) -> Opener:
        return partial(open_stream, node.input, dataclasses.replace(context, **changes))  # type: ignore[arg-type]

    def held(operator: BufferingOperator, open_input: Opener) -> Stream:
        if isinstance(node, n.Batch | n.Pack) or not properties.contains(node, n.Filter | n.FlatMap | n.SkipErrors):
            return bypass_errors(operator, open_input, context.skips_errors, state)
        holes = isinstance(node, n.Bucket | n.Undelivered)
        return bypass_errors(operator, open_input, context.skips_errors, state, Refill(state, allows_holes=holes))

    match node:
        case n.Prefetch():
            return iter(
                Prefetcher(context.scope, upstream()(state), partial(_share_of_queue, node.size * context.batch_hint))
            )
        case n.OneToOne() if context.skips_errors and properties.batched(node):
            return error_skipping.counting_lost_rows(partial(_one_to_one, node, context), upstream()(state))
        case n.OneToOne():
            return _one_to_one(node, context, upstream()(state))
        case n.Filter():
            return filter_rows(node.function, context, upstream()(state))
        case n.FlatMap():
            return flat_map(node.function, context, upstream(), state)
        case n.SkipErrors():
            return error_skipping.skip_errors(node, context, upstream(skips_errors=True)(state))
        case n.Epoch():
            return upstream(epoch=node.number, order_epoch=node.number)(state)
        case n.Take():
            return slicing.take(upstream(batch_hint=max(1, min(context.batch_hint, node.count))), node.count, state)
        case n.Repeat():
            return _repeat(node, context, state)
        case n.Shard() if properties.seekable(node):
            walk = partial(_walk_table, node, context)
            return sharding.shard_table(open_table(node.input, context), node, context, state, walk)
        case n.Shard():
            return sharding.shard_stream(upstream(batch_hint=context.batch_hint * node.world), node, context, state)
        case n.WorkerShard() if properties.seekable(node.input) and getattr(node.input, "even", None) != "steps":
            table = sharding.worker_table(open_table(node.input, context), node)
            return _walk_table(node, context, table, get(state, "rows", 0), lambda rows: {"rows": rows})
        case n.WorkerShard():
            return sharding.worker_stream(upstream(batch_hint=context.batch_hint * node.workers), node, context, state)
        case n.EvenSteps():
            return even_steps(node, context, upstream(), state)
        case n.Exchange():
            return exchange(node, context, upstream(), state)
        case n.Resumed():
            # The other ranks have no part in an earlier rank's pipeline, and its batches are made anew.
            apart = dataclasses.replace(context, rendezvous=None, equal_steps=False, progress={})
            blocks = open_stream(node.input, apart, node.state if state is None else state)
            return (block for block in blocks if not is_end_of_batch(block))
        case n.Undelivered():
            return held(partial(sequences.undelivered, node), sequences.checked(upstream(), (node.column,)))
        case n.Custom():
            rows = node.function(upstream(batch_hint=context.batch_hint * node.step)(None), context)
            return drop_rows(slicing.by_position(rows, 0), get(state, "rows", 0))
        case n.Shuffle() | n.Split() | n.Skip() | n.Pick() if properties.seekable(node):
            return _walk(node, context, state)
        case n.Skip():
            return slicing.skip(upstream(), node.count, state)
        case n.Split():
            return _split_stream(node, context, state)
        case n.Shuffle():
            seed, open_input = context.order_seed("shuffle", node.seed), upstream(batch_hint=LOOKAHEAD)
            if isinstance(node.input, n.Read) and node.input.source.parts > 1:
                open_input = partial(shuffling.mixed_parts, node.input.source, seed, context.with_batch_hint(LOOKAHEAD))
            return held(partial(shuffling.shuffle_windows, seed, context), open_input)
        case n.BufferShuffle():
            seed = context.order_seed("buffer", node.seed)
            step = context.batch_hint if not properties.on_demand(node) else min(node.buffer, LOOKAHEAD)
            return held(partial(shuffling.shuffle_buffer, node.buffer, seed, context), upstream(batch_hint=step))
        case n.Batch():
            return held(
                partial(batching.batch, node),
                batching.checking_pad(node, upstream(batch_hint=context.batch_hint * node.size)),
            )
        case n.Bucket():
            open_input = batching.checking_pad(node, upstream(batch_hint=LOOKAHEAD))
            return held(partial(sequences.bucket, node), sequences.checked(open_input, (node.column,)))
        case n.Pack():
            return held(partial(sequences.pack, node), sequences.checked(upstream(batch_hint=LOOKAHEAD), node.columns))
        case n.Unbatch():
            return batching.unbatch(upstream(batch_hint=1), state)
        case n.Cache() if caching.find(node):
            return _walk(node, context, state)
        case n.Cache():
            rows = caching.fill(node, open_stream(node.input, _filling(node, context), None))
            return drop_rows(slicing.by_position(rows, 0), get(state, "rows", 0))
    raise AssertionError(node)


def _filling(node: n.Cache, context: Context) -> Context:
    return dataclasses.replace(context.at_epoch(0), cursors=node.kept.cursors)


def _share_of_queue(rows: int, block: Block) -> float:
    return max(len(block) / rows, block.nbytes / _MOST_PREFETCHED_BYTES)


def _one_to_one(node: n.OneToOne, context: Context, stream: Stream) -> Stream:
    if isinstance(node, n.RandomMap):
        stream = keyed(node, context, stream)
    match node:
        case n.Map(workers=None):
            return map_rows(node.function, context, stream)
        case n.Map():
            return map_on_workers(node, context, stream)
        case n.Transform() | n.Compute():
            return columnwise.transform(node, context, stream)
        case n.Select():
            return columnwise.select(node, stream)
        case n.Rename():
            return columnwise.rename(node, stream)
    return stream


def _repeat(node: n.Repeat, context: Context, state: State) -> Stream:
    def repetition(number: int, inner: State) -> Stream:
        return resalted(open_stream(node.input, context.repetition(number, node.count), inner), number)

    # After the ranks have changed, dealing may start again in a later repetition.
    sites = properties.sites(node)
    first = max((site.start[0] + 1 for site in sites if site.start != (0, 0)), default=0)
    first -= context.repetition(0, node.count).epoch
    # One share may have no row in a repetition in which others have some.
    shares = max((site.world for site in sites if site.stop == n.NEVER), default=1)
    ranks_share = shares > 1
    shares *= max((each.workers for each in node.walk() if isinstance(each, n.WorkerShard)), default=1)
    by_chance = shares > 1 and (
        properties.reordered(node) or properties.random_steps(node) or properties.contains(node, n.Filter)
    )
    yield from slicing.chain(
        repetition, node.count, state, first, _EMPTY_REPETITIONS_A_SHARE * shares * bool(by_chance)
    )
    passed_batches = context.rendezvous is not None and context.rendezvous.exchanging
    if (
        node.count is None
        and ranks_share
        and context.equal_steps
        and not passed_batches
        and not properties.contains(node, n.WorkerShard)
    ):
        tally = error_skipping.tally(context)
        raise (tally.error if tally.error and not tally.any_good else None) or PlanError(
            "this rank's share of the rows has none left to repeat, so it cannot take as many steps as the others. "
            'Put shuffle(seed=...) before shard(), so that the shares change, or give shard() even="exact"'
        )


def _combination(node: n.Combined, context: Context, state: State) -> Stream:
    openers: list[Opener] = [partial(open_stream, child, context) for child in node.inputs]
    if isinstance(node, n.Zip):
        # So that unequal lengths are refused before the first pair, where they cost little to find.
        if node.strict and properties.seekable(node) and not properties.contains(node, n.Cache):
            open_table(node, context)
        return zipping.zipped(node, openers, state)
    if isinstance(node, n.Mix):
        return combining.mix(node, context, openers, state)
    parts = openers if isinstance(node, n.Remainders) else combining.told_apart(openers)
    if isinstance(node, n.Interleave) or getattr(node, "in_turn", False):
        return combining.merge(parts, combining.in_turn, state)
    return slicing.chain(lambda number, inner: parts[number](inner), len(parts), state)


def _walk(node: n.Node, context: Context, state: State) -> Stream:
    return _walk_table(node, context, open_table(node, context), get(state, "rows", 0), lambda rows: {"rows": rows})


def _walk_table(node: n.Node, context: Context, table: Table, start: int, state_at: Callable[[int], State]) -> Stream:
    parts = list(properties.table_nodes(node))
    reads = [each for each in parts if isinstance(each, n.Read)]
    calls_user = any(each.source.runs_user_code for each in reads) or any(isinstance(each, n.Map) for each in parts)
    # A transform shares its work out by itself, and a job of the pool must never wait for another.
    parallel = not calls_user and not any(isinstance(each, n.Transform | n.Compute) for each in parts)
    stream = walk_table(
        table, context, start, state_at, on_demand=calls_user and properties.on_demand(node), parallel=parallel
    )
    # An index leaves out bad checksums, but cannot know of a record that will not decode.
    if all(each.source.skips_damage for each in reads) and reads:
        stream = skipping_damage(stream)
    # The time goes into reading, not into choosing positions.
    return context.watch(reads[0], stream) if context.watch and len(reads) == 1 and reads[0] is not node else stream


def open_table(node: n.Node, context: Context) -> Table:
    """Random access to a seekable node."""
    match node:
        case n.Read():
            table = node.source.open_table()
            for damage in table.damage if node.source.skips_damage else ():
                context.report(damage)
            return table
        case n.Cache() if caching.find(node) and node.kept.table is not None:
            return node.kept.table
        case n.Cache():
            fresh = _filling(node, context).with_batch_hint(LOOKAHEAD)
            fill = partial(caching.fill_at_once, node, open_stream(node.input, fresh, None), context)
            # Where faults keep the rows from being kept, the repetitions of a pass still share them.
            return context.scope.shared((node.kept, context.skips_errors), fill)
        case n.Epoch():
            return open_table(node.input, context.at_epoch(node.number))
        case n.Split():
            return index_ops.split_part(open_table(node.input, _beneath(node, context)), node)
        case n.Repeat():
            count = node.count
            return index_ops.repeated(lambda number: open_table(node.input, context.repetition(number, count)), count)
    tables = [open_table(child, context) for child in node.children]
    table = tables[0]
    match node:
        case n.OneToOne():
            return index_ops.MappedTable(table, partial(_one_to_one, node, context))
        case n.Shuffle():
            order = Permutation(table.length, context.order_seed("shuffle", node.seed))
            return index_ops.IndexedTable(table, table.length, order)
        case n.Shard():
            return index_ops.sharded(table, node)
        case n.Skip():
            return index_ops.IndexedTable(table, table.length - node.count, lambda rows: rows + node.count)
        case n.Take():
            return index_ops.first_rows(table, node.count)
        case n.Pick():
            chosen = node.function(table.length, context.order_epoch)
            if len(chosen) and not 0 <= chosen.min() <= chosen.max() < table.length:
                raise PlanError(f"rows {chosen.min()} to {chosen.max()} were asked for, of {table.length}")
            return index_ops.IndexedTable(table, len(chosen), chosen.__getitem__)
        case n.Batch():
            site = properties.cutting_site(node)
            cut = site is not None and properties.needs_cut(site, open_table(site.input, context).length)
            return batching.Batched(table, node, context, cut)
        case n.Concat():
            return index_ops.concatenated(tables)
        case n.Interleave():
            return index_ops.interleaved(tables)
        case n.Zip():
            return zipping.Zipped(node, tables)
    raise AssertionError(node)


def _beneath(node: n.Split, context: Context) -> Context:
    """Rows must come to a split in one order in every epoch, or its parts would leak into each other."""
    return context.at_epoch(0) if properties.chance_picks_rows(node) else dataclasses.replace(context, order_epoch=0)


def _split_stream(node: n.Split, context: Context, state: State) -> Stream:
    """The input is counted by one pass that all the parts share, and must give the same rows ever after."""
    data = fingerprints(node)
    if node.kept.checksums is None or node.kept.checksums[0] != data:
        counting = Context(context.scope, lambda loss: None, batch_hint=LOOKAHEAD, skips_errors=context.skips_errors)
        found = [slicing.short_checksums(block) for block in open_stream(node.input, counting, None)]
        node.kept.checksums = data, np.concatenate([np.zeros(0, np.uint8), *found])
    checksums = node.kept.checksums[1]
    start, stop = properties.split_bounds(node, len(checksums))
    place_of = index_ops.split_places(node, len(checksums))

    def wanted(rows: Array) -> Array:
        places = place_of(rows)
        return (start <= places) & (places < stop)

    def open_input(inner: State) -> Stream:
        blocks = open_stream(node.input, _beneath(node, context), inner)
        return slicing.as_counted(blocks, checksums, get(state, "rows", 0))

    return slicing.keep(open_input, wanted, state)
