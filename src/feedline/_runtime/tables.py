"""Tables made from tables. They move row numbers, and read only the rows that are asked for."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from feedline._columns.block import Block, concat_blocks, scatter
from feedline._columns.column import Array, spans
from feedline._columns.counter_rng import Permutation, derive_seed
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.spans import Spans
from feedline._protocols.table import FunctionTable, Held, IndexedTable, SubsetTable, Table
from feedline._runtime.batches import make_batches
from feedline._runtime.dealing import Deal, dealable, passing_deals, redealt
from feedline._runtime.stream import Context, InputCursor, Stream, noting_positions, resalted
from feedline.errors import CorruptRecordError, PlanError, costing

_MOST_EVEN_SPANS = 4096


class MappedTable(FunctionTable):
    """Row i is what an operator makes of row i of another table."""

    def __init__(self, table: Table, operator: Callable[[Stream], Stream]) -> None:
        super().__init__(table.length, lambda positions: operator(iter(table.read(positions))), table.row_bytes)
        self._table, self._operator = table, operator

    def spans(self, request_bytes: int) -> Spans | None:
        return self._table.spans(request_bytes)

    def hold(self, starts: Array, stops: Array) -> Held:
        held = self._table.hold(starts, stops)
        return held._replace(table=MappedTable(held.table, self._operator))


def spans_of(table: Table, request_bytes: int) -> Spans:
    """A table that has none is cut evenly, and holding its rows takes only their numbers."""
    if (found := table.spans(request_bytes)) is not None:
        return found
    count = min(table.length, _MOST_EVEN_SPANS)
    bounds = np.arange(count + 1) * table.length // max(count, 1)
    return Spans(bounds, 8 * np.diff(bounds), np.ones(count, bool))


def read_from(read: Callable[[int, Array], list[Block]], owners: Array, rows: Array) -> list[Block]:
    """Rows that each have one of several owners. `read` is called once for each owner."""
    if (owners == owners[0]).all():
        return read(int(owners[0]), rows)
    by_owner = np.argsort(owners, kind="stable")
    blocks: list[Block] = []
    for group in np.split(by_owner, np.flatnonzero(np.diff(owners[by_owner])) + 1):
        blocks += read(int(owners[group[0]]), rows[group])
    return blocks if (np.diff(by_owner) > 0).all() else scatter(blocks, by_owner)


def multiplexed(
    table_at: Callable[[int], Table], length: int, route: Callable[[Array], Sequence[Array]], *, salts: bool = True
) -> FunctionTable:
    """Each row comes from one of several tables. `route` gives the table and the row within it."""

    def read(owner: int, rows: Array) -> list[Block]:
        return list(resalted(table_at(owner).read(rows), owner * salts))

    return FunctionTable(length, lambda positions: read_from(read, *route(positions)), table_at(0).row_bytes)


def among_error_rows(good: Table, errors: dict[int, Exception]) -> Table:
    """A key is the error row's position in the result. Keys must rise."""
    places = np.array(list(errors), np.int64)
    failed = FunctionTable(len(places), lambda rows: (Block.error_row(errors[place]) for place in places[rows]), 0)

    def route(positions: Array) -> tuple[Array, Array]:
        is_error, earlier = np.isin(positions, places), places.searchsorted(positions)
        return is_error.astype(np.int64), np.where(is_error, earlier, positions - earlier)

    return multiplexed([good, failed].__getitem__, good.length + len(places), route)


class Concatenated(Table):
    """Tables end to end. With `salts`, the rows of each get other random numbers."""

    def __init__(self, tables: Sequence[Table], *, salts: bool = True) -> None:
        self._tables, self._salts = tables, salts
        edges = itertools.accumulate((table.length for table in tables), initial=0)
        self.starts = starts = np.array([min(edge, n.END) for edge in edges])

        def route(positions: Array) -> tuple[Array, Array]:
            owners = np.searchsorted(starts, positions, side="right") - 1
            return owners, positions - starts[owners]

        self._joined = multiplexed(tables.__getitem__, int(starts[-1]), route, salts=salts)
        self.length, self.row_bytes = self._joined.length, self._joined.row_bytes

    def read(self, positions: Array) -> list[Block]:
        return self._joined.read(positions)

    def spans(self, request_bytes: int) -> Spans:
        return Spans.joined([spans_of(table, request_bytes) for table in self._tables])

    def hold(self, starts: Array, stops: Array) -> Held:
        parts, edges = [], starts.searchsorted(self.starts).tolist()
        for table, first, own in zip(self._tables, self.starts, map(slice, edges, edges[1:])):
            nothing = Held(first_rows(table, 0))
            parts.append(table.hold(starts[own] - first, stops[own] - first) if own.start < own.stop else nothing)
        joined = Concatenated([each.table for each in parts], salts=self._salts)
        return Held(joined, [job for each in parts for job in each.jobs], max(each.at_once for each in parts))


def concatenated(tables: Sequence[Table], *, salts: bool = True) -> Table:
    joined = Concatenated(tables, salts=salts)

    def redeal(start: int, deal: Deal) -> Table:
        dealt = [redealt(table, start - first, deal) for table, first in zip(tables, joined.starts.tolist())]
        return concatenated(dealt, salts=salts)

    return dealable(joined, redeal, tables)


def interleaved(tables: Sequence[Table]) -> Table:
    """Turns go round the tables. In each stretch between two running out, the same ones take part."""
    lengths = np.array([table.length for table in tables])
    rounds = np.unique([0, *lengths])[:-1] if lengths.any() else np.zeros(1, np.int64)
    starts = np.array([np.minimum(lengths, done).sum() for done in rounds])
    taking_part = lengths > rounds[:, None]
    members, counts = np.argsort(~taking_part, axis=1, kind="stable"), taking_part.sum(axis=1)

    def route(positions: Array) -> tuple[Array, Array]:
        stretch = np.searchsorted(starts, positions, side="right") - 1
        turns, seat = np.divmod(positions - starts[stretch], counts[stretch])
        return members[stretch, seat], rounds[stretch] + turns

    return multiplexed(tables.__getitem__, int(lengths.sum()), route)


def repeated(open_repetition: Callable[[int], Table], count: int | None, salts: bool, first: int = 0) -> Table:
    """The repetitions from `first` on."""
    table_at = functools.lru_cache(maxsize=count or 16)(open_repetition)
    each = table_at(first).length
    length = min(n.END, each * (n.END if count is None else count - first))

    def read(number: int, rows: Array) -> list[Block]:
        return list(resalted(table_at(first + number).read(rows), (first + number) * salts))

    def redeal(start: int, deal: Deal) -> Table:
        def dealt(number: int) -> Table:
            return redealt(table_at(number), 0, deal)

        if not start:
            return repeated(dealt, count, salts, first)
        # New weights may change the length of a repetition, so the one that has begun stands apart.
        done, within = divmod(start - 1, each)
        salted = functools.partial(MappedTable, operator=lambda blocks: resalted(blocks, (first + done) * salts))
        parts = [
            first_rows(table, done * each),
            passing_deals(salted, redealt(table_at(first + done), within + 1, deal)),
        ]
        rest = [repeated(dealt, count, salts, first + done + 1)] if first + done + 1 != count else []
        return concatenated([*parts, *rest], salts=False)

    table = FunctionTable(length, lambda rows: read_from(read, *np.divmod(rows, each)), table_at(first).row_bytes)
    return dealable(table, redeal, [table_at(first)])


def first_rows(table: Table, count: int) -> Table:
    return table if count >= table.length else IndexedTable(table, count, lambda rows: rows)


def later_rows(table: Table, count: int) -> Table:
    return IndexedTable(table, table.length - count, lambda rows: rows + count)


def strided(table: Table, step: int) -> Table:
    first = 0 if step > 0 else table.length - 1
    return IndexedTable(table, -(-table.length // abs(step)), lambda rows: first + rows * step)


def numbered(table: Table, epoch: int) -> Table:
    def read(rows: Array) -> Stream:
        return noting_positions(table.read(rows), epoch, lambda start, stop: rows[start:stop])

    return FunctionTable(table.length, read, table.row_bytes)


def picked(table: Table, positions: Array) -> Table:
    if len(positions) and not 0 <= positions.min() <= positions.max() < table.length:
        raise PlanError(f"rows {positions.min()} to {positions.max()} were asked for, of {table.length}")
    return IndexedTable(table, len(positions), positions.__getitem__)


def sharded(table: Table, node: n.Shard, dealt: int = 0) -> Table:
    """This rank's share of the rows after the first `dealt`. Padding wraps round to the first rows."""
    first, total = dealt + node.rank, table.length
    length = node.share_of(max(total - dealt, 0))
    return IndexedTable(table, length, lambda positions: (first + positions * node.world) % total)


def split_places(node: n.Split, total: int) -> Callable[[Array], Array]:
    """The row at each place of the order that a split cuts."""
    return (lambda places: places) if node.seed is None else Permutation(total, derive_seed("split", node.seed))


def split_part(table: Table, node: n.Split) -> Table:
    if isinstance(node, n.KeyedSplit):
        rows = node.find_rows(node)
        assert node.kept.parts is not None
        if (total := sum(map(len, node.kept.parts[1]))) != table.length:
            raise PlanError(f"split dealt {total} rows, but its input now has {table.length}", "Call split() again")
        return SubsetTable.of(table, rows)
    start, stop = node.bounds(table.length)
    row_at = split_places(node, table.length)
    return IndexedTable(table, stop - start, lambda positions: row_at(positions + start))


def batched(table: Table, node: n.Batch, context: Context, cut: bool) -> Table:
    """A batch keeps its number, so one with a skipped row comes out short instead of taking rows from the next."""
    length = table.length // node.size + 1 if cut else node.batches_of(table.length)
    skips_damage = properties.table_skips_damage(node)

    def start_of(batches: Array) -> Array:
        """If the last batch is cut in two, the second part has one row."""
        return np.minimum(batches * node.size, table.length - (cut & (batches < length)))  # type: ignore[no-any-return]

    def read(positions: Array) -> Stream:
        starts = start_of(positions)
        sizes = start_of(positions + 1) - starts
        rows = InputCursor(iter(table.read(spans(starts, sizes))), None)
        for size in sizes.tolist():
            pieces: list[Block] = []
            while (wanted := size - sum(map(len, pieces))) and rows.has_more():
                pieces.append(rows.pop(wanted))
            yield from batch_of(pieces)

    def batch_of(pieces: list[Block]) -> list[Block]:
        good = [piece for piece in pieces if piece.error is None]
        errors = [piece.error for piece in pieces if piece.error is not None]
        for error in errors:
            if not context.skips_errors and not (skips_damage and isinstance(error, CorruptRecordError)):
                return [Block.error_row(error)]
        whole_batch_lost = bool(errors) and (not good or node.drop_remainder)
        for error in errors[whole_batch_lost:]:
            context.report(error)
        if whole_batch_lost:
            return [Block.error_row(costing(errors[0], 1 + sum(map(len, good))))]
        return make_batches(concat_blocks(good), [sum(map(len, good))], node.pad)

    return FunctionTable(length, read, table.row_bytes * node.size)
