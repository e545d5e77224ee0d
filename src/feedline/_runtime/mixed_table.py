"""`mix` as a table, so that a rank makes the draws but reads only its own rows. With no seed, it is `interleave`."""

from __future__ import annotations

import bisect
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._core import counter_rng as core_rng
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.table import IndexedTable, Table
from feedline._runtime.dealing import Deal, Dealable, moved, redealt
from feedline._runtime.tables import multiplexed

_DRAWS = 1 << 14
# Seeded orders depend on this one.
_DRAWS_FOR_ALL_RANKS = 1 << 10
_ROUNDS_A_BOOKMARK = 16


class _Cursor(NamedTuple):
    position: int
    draw: int
    """The number of the next. With no seed, that of the input whose turn it is."""
    taken: Array
    """The rows of each input so far."""
    live: Array


class _Round(NamedTuple):
    """Some draws. If the last found its input short of rows, those that it had end the round."""

    start: _Cursor
    end: _Cursor
    inputs: Array
    earlier: Array
    """For each draw, how many before it in the round chose the same input."""
    emptied: int


class MixedTable(IndexedTable, Dealable):
    """It has the order of the stream, unless an input is shuffled over spans.

    A rank must then keep to its own share of that input. So each draw takes a row for every rank, and the ranks go
    through a round's draws from different places, lest they all read one input at the same step.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        node: n.Mix | n.Interleave,
        seed: int | None,
        deal: Deal | None = None,
        origin: _Cursor | None = None,
        pick_before: Callable[[Array], Array] | None = None,
    ) -> None:
        count, self._deal = len(tables), deal or Deal(1)
        self._tables, self._node, self._seed, self._pick_before = tables, node, seed, pick_before
        self._weights = np.ones(count)
        if isinstance(node, n.Mix):
            self._weights[:] = self._deal.weights[node.number] if self._deal.weights else node.weights
        self._by_spans = properties.ordered_by_rank(node)
        self._run = self._deal.world if self._by_spans else 1
        self._origin = origin or _Cursor(0, 0, np.zeros(count, np.int64), np.ones(count, bool))
        self._ends = np.where(self._weights > 0, [table.length for table in tables], self._origin.taken)
        self._lock, self._bookmarks = threading.Lock(), [self._origin]
        self._latest: tuple[int, _Round] | None = None
        length = min(self._origin.position + sum((self._ends - self._origin.taken).tolist()), n.END)
        inner = multiplexed(tables.__getitem__, n.END, lambda rows: np.divmod(rows, count)[::-1])
        super().__init__(inner, length, self._pick)
        self.row_bytes = max(table.row_bytes for table in tables)

    def _round(self, start: _Cursor) -> _Round:
        weights, draws = self._weights * start.live, _DRAWS if self._run == 1 else _DRAWS_FOR_ALL_RANKS
        if self._seed is None:
            turns = np.roll(np.arange(len(weights)), -start.draw)
            inputs = np.resize(turns[start.live[turns]], draws)
        else:
            inputs = core_rng.draw_inputs(self._seed, start.draw, draws, np.cumsum(weights))
        met, earlier, counts = core_rng.count_draws(inputs, (self._ends - start.taken) // self._run)
        taken, live, emptied = start.taken + counts * self._run, start.live, -1
        if met < draws:
            emptied = int(inputs[met])
            taken[emptied], live = self._ends[emptied], live & (np.arange(len(live)) != emptied)
        position = start.position + int((taken - start.taken).sum())
        end = _Cursor(position, self._draw_after(start, inputs[: met + 1]), taken, live)
        return _Round(start, end, inputs[:met], earlier, emptied)

    def _draw_after(self, start: _Cursor, inputs: Array) -> int:
        return int(inputs[-1]) + 1 if self._seed is None else start.draw + len(inputs)

    def _round_at(self, position: int) -> _Round:
        with self._lock:
            mark = bisect.bisect(self._bookmarks, position, key=lambda each: each.position) - 1
            number, found = self._latest or (-1, None)
            if found is None or number < mark * _ROUNDS_A_BOOKMARK or found.start.position > position:
                number, found = mark * _ROUNDS_A_BOOKMARK, self._round(self._bookmarks[mark])
            while found.end.position <= position:
                if (number := number + 1) == len(self._bookmarks) * _ROUNDS_A_BOOKMARK:
                    self._bookmarks.append(found.end)
                found = self._round(found.end)
            self._latest = number, found
            return found

    def _pick(self, positions: Array) -> Array:
        """Each row's position in its input, times the number of inputs, plus the number of its input."""
        order = np.argsort(positions, kind="stable")
        positions, picked = positions[order], np.empty(len(positions), np.int64)
        if (done := int(positions.searchsorted(self._origin.position))) and self._pick_before:
            picked[order[:done]] = self._pick_before(positions[:done])
        while done < len(positions):
            found = self._round_at(int(positions[done]))
            own = slice(done, done := int(positions.searchsorted(found.end.position)))
            inputs, rows = self._within(found, positions[own])
            picked[order[own]] = rows * len(self._tables) + inputs
        return picked

    def _within(self, found: _Round, positions: Array) -> tuple[Array, Array]:
        start, run, draws = found.start, self._run, len(found.inputs)
        if run == 1:
            places = positions - start.position
            return (inputs := found.inputs[places]), start.taken[inputs] + found.earlier[places]
        # Unless they are set below, they are the last rows of the input that ran short.
        inputs, rows = (
            np.full(len(positions), found.emptied),
            positions + (self._ends[found.emptied] - found.end.position),
        )
        steps, ranks = (positions - start.position) // run, positions % run
        counts = np.bincount(found.inputs, minlength=len(self._tables))
        for rank in np.unique(ranks[steps < draws]).tolist():
            own, first = (ranks == rank) & (steps < draws), rank * draws // run
            inputs[own] = chosen = found.inputs[places := (steps[own] + first) % draws]
            passed = np.bincount(found.inputs[:first], minlength=len(counts))[chosen]
            taken = start.taken[chosen]
            rows[own] = taken + (found.earlier[places] - passed) % counts[chosen] * run + (rank - taken) % run
        return inputs, rows

    def redealt(self, start: int, deal: Deal) -> Table:
        if not start:
            return MixedTable([redealt(table, 0, deal) for table in self._tables], self._node, self._seed, deal)
        origin = self._origin if start <= self._origin.position else self._cursor_from(start)
        tables = [redealt(table, taken, deal) for table, taken in zip(self._tables, origin.taken.tolist())]
        old, new = self._deal.world, deal.world

        def pick_before(positions: Array) -> Array:
            return self._pick(positions if old == new else moved(start, origin.position, old, new, positions))

        return MixedTable(tables, self._node, self._seed, deal, origin, pick_before)

    def _cursor_from(self, position: int) -> _Cursor:
        """The first one, at a position or after it, by which every rank has had the same draws."""
        found = self._round_at(position - 1)
        if self._run > 1:
            return found.end
        draws = position - found.start.position
        counts = np.bincount(found.inputs[:draws], minlength=len(self._tables))
        return _Cursor(
            position, self._draw_after(found.start, found.inputs[:draws]), found.start.taken + counts, found.start.live
        )
