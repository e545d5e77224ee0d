"""From a plan to the operators that run it: as a stream, or as a table where rows are wanted by position."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from feedline._columns.block import State
from feedline._columns.counter_rng import Permutation
from feedline._plan import nodes as n
from feedline._plan import properties, shuffles
from feedline._protocols.source import can_scan
from feedline._protocols.table import IndexedTable, Table
from feedline._runtime import tables
from feedline._runtime.dealing import Dealable, for_ranks, passing_deals
from feedline._runtime.distributed.even_steps import even_steps
from feedline._runtime.distributed.exchange import exchange
from feedline._runtime.mixed_table import MixedTable
from feedline._runtime.operators import (
    batching,
    bucketing,
    caching,
    columnwise,
    combining,
    error_skipping,
    filtering,
    flattening,
    grouping,
    packing,
    reading,
    sharding,
    shuffling,
    slicing,
    splitting,
    token_mixing,
    user_code,
    zipping,
)
from feedline._runtime.operators.error_bypass import BufferingOperator, bypass_errors
from feedline._runtime.operators.parallel_map import map_on_workers
from feedline._runtime.operators.refilling import refill_for
from feedline._runtime.operators.scanning import ScanInput
from feedline._runtime.spans import subsets
from feedline._runtime.spans.shuffled import ShuffledSpans
from feedline._runtime.stream import LOOKAHEAD, Context, Opener, Stream, ahead_of_use, for_good_blocks
from feedline._runtime.tasks import run_tasks


def open_stream(node: n.Node, context: Context, state: State) -> Stream:
    """The node's rows from a state on. Nothing happens until the first block is asked for."""

    def lazily() -> Stream:
        if run := _on_other_threads(node, context):
            yield from ahead_of_use(partial(_operator, node, state=state), run, context)
        else:
            yield from _operator(node, context, state)

    return context.watch(node, lazily()) if context.watch else lazily()


def _on_other_threads(node: n.Node, context: Context) -> Callable[[Stream], Stream] | None:
    """For a stage that copies rows, what takes that work off the consumer's thread."""
    if isinstance(node, n.Batch | n.Bucket | n.Pack):
        return partial(run_tasks, context=context, ahead=properties.reads_ahead(node))
    if isinstance(node, n.Mix | n.Interleave) or (isinstance(node, n.Shuffles) and not properties.seekable(node)):
        return partial(reading.in_background, node, context)
    return None


def _operator(node: n.Node, context: Context, state: State) -> Stream:
    if isinstance(node, n.Read):
        return reading.scan(node.source, context, state) if can_scan(node.source) else _walk(node, context, state)
    if isinstance(node, n.Combined):
        return _combination(node, context, state)
    assert isinstance(node, n.Unary)
    hint = context.batch_hint

    def upstream(**changes: Any) -> Opener:
        return partial(open_stream, node.input, dataclasses.replace(context, **changes))

    def buffering(operator: BufferingOperator, open_input: Opener) -> Stream:
        return bypass_errors(operator, open_input, context.skips_errors, state, refill_for(node, state))

    match node:
        case n.Prefetch():
            return reading.prefetch(node, context, upstream()(state))
        case n.Lookahead():
            return upstream(batch_hint=hint * node.size)(state)
        case n.Drop(checked=False):
            return columnwise.drop(node, columnwise.warning_if_absent(node, upstream()(state), fresh=state is None))
        case n.OneToOne() if context.skips_errors and properties.batched(node):
            return error_skipping.counting_lost_rows(partial(_one_to_one, node, context), upstream()(state))
        case n.Transform() | n.Compute() if properties.contains(node, n.Mix | n.Shard):
            run = partial(_one_to_one, node, context)
            return ahead_of_use(partial(open_stream, node.input, state=state), run, context)
        case n.OneToOne():
            return _one_to_one(node, context, upstream()(state))
        case n.FilterBy():
            return filtering.filter_by(node, context, upstream()(state))
        case n.Filter(on_blocks=True):
            return for_good_blocks(partial(user_code.filter_block, node.function), upstream()(state))
        case n.Filter():
            return user_code.filter_rows(node.function, context, upstream()(state))
        case n.FlatMap():
            return user_code.flat_map(node.function, context, upstream(), state)
        case n.SkipErrors():
            return error_skipping.skip_errors(node, context, upstream(skips_errors=True)(state))
        case n.Epoch():
            return upstream(epoch=node.number, order_epoch=node.number)(state)
        case n.FixedOrder():
            return upstream(order_epoch=node.epoch)(state)
        case n.Take():
            return slicing.take(upstream(batch_hint=max(1, min(hint, node.count))), node.count, state)
        case n.Repeat():
            return combining.repeat(node, context, open_stream, state)
        case n.Numbered():
            return slicing.number(upstream(), context.epoch, state)
        case n.Shuffle() | n.Split() | n.Skip() | n.Stride() | n.Pick() if properties.seekable(node):
            return _walk(node, context, state)
        case n.Skip():
            return slicing.skip(upstream(), node.count, state)
        case n.Stride():
            return slicing.stride(upstream(), node.step, state)
        case n.Split():
            return splitting.split(node, context, open_stream, state)
        case n.Shuffle():
            open_input = shuffling.mixing_parts(node, context) or upstream(batch_hint=LOOKAHEAD)
            return buffering(partial(shuffling.shuffle_windows, node, context), open_input)
        case n.BufferShuffle():
            if properties.on_demand(node):
                open_input = upstream(batch_hint=min(node.buffer, LOOKAHEAD))
            else:
                direct = isinstance(properties.beneath(node.input, n.OneToOne | n.Shuffle), n.Read)
                open_input = upstream(batch_start=node.buffer if direct else 0)
            return buffering(partial(shuffling.shuffle_buffer, node, context), open_input)
        case n.Cache() if caching.find(node):
            return _walk(node, context, state)
        case n.Cache():
            return slicing.replay(caching.fill(node, context, open_stream), state)
        case n.Batch():
            open_input = upstream(batch_hint=hint * node.size, batch_rows=context.batch_rows * node.size)
            return buffering(partial(batching.batch, node), batching.checking_pad(node, open_input))
        case n.Bucket():
            open_input = batching.checking_pad(node, upstream(batch_hint=LOOKAHEAD))
            return buffering(partial(bucketing.bucket, node), bucketing.with_lengths(open_input, node.column))
        case n.GroupBy():
            operator, open_input = grouping.group_by(node, context.epoch, upstream(batch_hint=LOOKAHEAD))
            return grouping.finished(buffering(operator, open_input), context)
        case n.Window():
            open_input = upstream(batch_hint=hint * (node.shift or (1 if callable(node.size) else node.size)))
            return grouping.finished(buffering(partial(grouping.windows, node), open_input), context)
        case n.Pack():
            open_input = batching.checking_lengths(upstream(batch_hint=LOOKAHEAD), node.columns)
            return buffering(partial(packing.pack, node), open_input)
        case n.Unbatch():
            return batching.unbatch(upstream(batch_hint=1, batch_rows=1), state)
        case n.Flatten():
            return flattening.flatten(node, context, open_stream, state)
        case n.Deferred():
            return flattening.deferred(node, context, open_stream, state)
        case n.Scan():
            return iter(node.function(ScanInput(upstream(), context, state, node.seed)))
        case n.Replay():
            return slicing.replay(upstream()(None), state)
        case n.Shard() if properties.seekable(node):
            return sharding.shard_table(open_table(node.input, context), node, context, state)
        case n.Shard():
            return sharding.shard_stream(upstream(batch_hint=hint * node.world), node, context, state)
        case n.WorkerShard() if sharding.worker_seeks(node):
            return reading.walk(node, context, sharding.worker_table(open_table(node.input, context), node), state)
        case n.WorkerShard():
            return sharding.worker_stream(upstream(batch_hint=hint * node.workers), node, context, state)
        case n.EvenSteps():
            return even_steps(node, context, upstream(), state)
        case n.Exchange():
            return exchange(node, context, upstream(), state)
        case n.Resumed():
            return sharding.resumed(node, context, open_stream, state)
        case n.Undelivered():
            return buffering(partial(bucketing.undelivered, node), bucketing.with_lengths(upstream(), node.column))
    raise AssertionError(node)


def _one_to_one(node: n.OneToOne, context: Context, stream: Stream) -> Stream:
    if isinstance(node, n.RandomMap):
        stream = for_good_blocks(partial(user_code.keyed, node, context.epoch), stream)
    match node:
        case n.Map(workers=None):
            return user_code.map_rows(node.function, context, stream)
        case n.Map():
            return map_on_workers(node, context, stream)
        case n.Transform() | n.Compute():
            return columnwise.transform(node, context, stream)
        case n.Select():
            return columnwise.select(node, stream)
        case n.Drop():
            return columnwise.drop(node, stream)
        case n.Rename():
            return columnwise.rename(node, stream)
        case n.Prefetch() | n.Lookahead():
            return stream
    raise AssertionError(node)


def _combination(node: n.Combined, context: Context, state: State) -> Stream:
    in_turn = isinstance(node, n.Concat) or (isinstance(node, n.Remainders) and not node.in_turn)
    inner = context if in_turn else context.among(len(node.inputs))
    if isinstance(node, n.Mix) and node.by is not None:
        inner = dataclasses.replace(inner, dealt_at_once=token_mixing.DEALT_AT_ONCE)
    ahead = [isinstance(node, n.Mix | n.Interleave) and properties.reads_ahead(child) for child in node.inputs]
    # Those give only a part of each batch, and a whole one from each of hundreds would fill the memory.
    partly = inner.with_batch_hint(context.batch_hint // len(node.inputs))
    openers: list[Opener] = [
        partial(open_stream, child, partly if may else inner) for child, may in zip(node.inputs, ahead)
    ]
    match node:
        case n.Zip():
            # So that unequal lengths are refused before the first pair, where they cost little to find.
            if node.strict and properties.seekable(node) and not properties.contains(node, n.Cache):
                open_table(node, context)
            return zipping.zipped(node, openers, state)
        case n.Concat():
            return combining.concat(combining.told_apart(openers), state)
        case n.Interleave():
            return combining.merge(combining.told_apart(openers), ahead, combining.in_turn, context, state)
        case n.Mix(by=str()):
            return token_mixing.mix_by_tokens(node, context, combining.told_apart(openers), state)
        case n.Mix():
            return combining.mix(node, context, combining.told_apart(openers), ahead, state)
        case n.Choose():
            return combining.choose(node, openers[0], combining.told_apart(openers[1:]), state)
        case n.Remainders(in_turn=True):
            return combining.merge(openers, ahead, combining.in_turn, context, state)
        case n.Remainders():
            return combining.concat(openers, state)
    raise AssertionError(node)


def _walk(node: n.Node, context: Context, state: State) -> Stream:
    return reading.walk(node, context, open_table(node, context), state)


def open_table(node: n.Node, context: Context) -> Table:
    """Random access to a seekable node."""
    match node:
        case n.Read():
            return reading.source_table(node, context)
        case n.Cache():
            return caching.table(node, context, open_stream)
        case n.Shuffle() if node.over_spans:
            return ShuffledSpans(_open_spans(node.input, context), node, context)
        case n.Repeat():
            return tables.repeated(partial(_open_repetition, node, context), node.count, node.salts)
    inputs = [open_table(child, _input_context(node, context)) for child in node.children]
    table = inputs[0]
    match node:
        case n.Epoch() | n.FixedOrder():
            return table
        case n.Split():
            return tables.split_part(table, node)
        case n.OneToOne():
            return passing_deals(partial(tables.MappedTable, operator=partial(_one_to_one, node, context)), table)
        case n.Shuffle():
            order = Permutation(table.length, context.order_seed("shuffle", node.seed))
            return IndexedTable(table, table.length, order)
        case n.Shard():
            return tables.sharded(for_ranks(table, node, context.epoch), node)
        case n.Numbered():
            return passing_deals(partial(tables.numbered, epoch=context.epoch), table)
        case n.Skip():
            return passing_deals(partial(tables.later_rows, count=node.count), table, node.count)
        case n.Take():
            return passing_deals(partial(tables.first_rows, count=node.count), table)
        case n.Stride():
            return tables.strided(table, node.step)
        case n.Mix():
            return MixedTable(inputs, node, context.order_seed("mix", node.seed))
        case n.Pick():
            return tables.picked(table, node.function(table.length, context.order_epoch))
        case n.Batch():
            site = properties.cutting_site(node)
            cut = site is not None and properties.needs_cut(site, open_table(site.input, context).length)
            return tables.batched(table, node, context, cut)
        case n.Concat():
            return tables.concatenated(inputs)
        case n.Interleave() if properties.endless(node) or any(isinstance(each, Dealable) for each in inputs):
            return MixedTable(inputs, node, None)
        case n.Interleave():
            return tables.interleaved(inputs)
        case n.Zip():
            return zipping.zip_tables(node, inputs)
    raise AssertionError(node)


def _open_repetition(node: n.Repeat, context: Context, number: int) -> Table:
    table = open_table(node.input, context.repetition(number, node.count))
    reading.repetition_rows(context)[node] = table.length
    return table


def _open_spans(node: n.Node, context: Context, in_order: bool = False) -> Table:
    """The rows of a node as a table that has its sources' spans. Unless `in_order`, they may be in any order."""
    if isinstance(node, n.Read) or not shuffles.keeps_spans(node, in_order):
        return open_table(node, context)
    inner = _input_context(node, context)
    match node:
        case n.Take() | n.Skip() | n.Split():
            return subsets.cut(node, _open_spans(shuffles.unshuffled(node.input), inner, True), inner)
        case n.Repeat(count=int(count)):
            repetitions = (context.repetition(number, count) for number in range(count))
            return tables.Concatenated([_open_spans(node.input, each, in_order) for each in repetitions])
        case n.Concat():
            return tables.Concatenated([_open_spans(child, inner, in_order) for child in node.inputs])
    table = _open_spans(node.children[0], inner, in_order)
    return tables.MappedTable(table, partial(_one_to_one, node, context)) if isinstance(node, n.OneToOne) else table


def _input_context(node: n.Node, context: Context) -> Context:
    match node:
        case n.Epoch():
            return context.at_epoch(node.number)
        case n.FixedOrder():
            return context.in_order_of(node.epoch)
        case n.Split():
            return splitting.input_context(node, context)
        case n.Mix() | n.Interleave():
            return context.among(len(node.inputs))
    return context
