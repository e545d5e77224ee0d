"""A shuffle over spans, as a table. Position p lies in share `p % world`, so a shard reads the spans of one share."""

from __future__ import annotations

import warnings
from collections import Counter
from functools import partial

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, offsets_of
from feedline._columns.counter_rng import Permutation, derive_seed
from feedline._plan import nodes as n
from feedline._protocols.table import Held, IndexedTable, Table
from feedline._runtime.dealing import Deal, Dealable, dealable, moved
from feedline._runtime.spans.order import OPEN_SPANS, Share, SpanOrder
from feedline._runtime.spans.windows import WindowCache
from feedline._runtime.stream import Context
from feedline._runtime.tables import read_from, spans_of
from feedline._settings import settings
from feedline.errors import FeedlineWarning

# Data within this part of a window is read whole by every rank. It is also the least part that a shuffle gets.
_SMALL = 16
_REQUESTS_A_WINDOW = 64
# A window is loaded once a row has been asked of it for this many of its ranges. Until then, rows are read singly.
_RANGES_A_ROW = 16
# The next window starts to load when this part of one has been read, so that a look at a few rows loads only one.
_PART_BEFORE_NEXT = 32


class ShuffledSpans(Dealable):
    """`table` has the rows, in any order that has spans."""

    def __init__(self, table: Table, node: n.Shuffle, context: Context) -> None:
        self.length, self.row_bytes = table.length, table.row_bytes
        self._table, self._context, self._seed = table, context, context.order_seed("shuffle", node.seed)
        self._spans, self._in_requests = spans_of(table, 0), node.strategy == "requests"
        self._nbytes = int(self._spans.nbytes.sum())
        self._by_rank = node.by_rank and self._nbytes * _SMALL > settings.window_bytes
        self._window_bytes = max(settings.window_bytes // min(node.side_by_side, _SMALL), 1)
        self._alone: _ForRanks | None = None

    def _for_ranks(self, world: int) -> _ForRanks:
        spans = self._spans
        if self._in_requests:
            # Each request costs time, but a window that holds few would mix badly.
            request_bytes = min(self._nbytes // world, settings.window_bytes) // _REQUESTS_A_WINDOW
            spans = spans_of(self._table, max(request_bytes, settings.span_bytes))
        order = SpanOrder(spans, world, settings.window_bytes, self._seed)
        return _ForRanks(self._table, order, world, self._window_bytes, self._seed, self._context)

    def read(self, positions: Array) -> list[Block]:
        # Two threads may each make one, which only costs time.
        self._alone = self._alone or self._for_ranks(1)
        return self._alone.read(positions)

    def redealt(self, start: int, deal: Deal) -> Table:
        if not self._by_rank or (deal.world == 1 and not start):
            return self
        if start:
            return self._dealt(self, 1, start, deal)
        table = self._for_ranks(deal.world)
        return dealable(table, partial(self._dealt, table, deal.world))

    def _dealt(self, table: Table, world: int, start: int, deal: Deal) -> Table:
        if not start:
            return self.redealt(0, deal)
        if world != deal.world:
            table = IndexedTable(table, table.length, partial(moved, start, table.length, world, deal.world))
        return dealable(table, partial(self._dealt, table, deal.world))


class _ForRanks(Table):
    def __init__(
        self, table: Table, order: SpanOrder, world: int, window_bytes: int, seed: int, context: Context
    ) -> None:
        self.length, self.row_bytes = table.length, table.row_bytes
        self._table, self._order, self._world, self._window_bytes = table, order, world, window_bytes
        self._seed, self._context = seed, context
        self._cache = context.scope.shared(WindowCache, partial(WindowCache, context.scope))
        self._shares: dict[int, Share] = {}
        self._permutations: dict[tuple[int, int], Permutation] = {}
        self._asked: Counter[tuple[int, int]] = Counter()
        self._begun = False

    def read(self, positions: Array) -> list[Block]:
        places, shares = np.divmod(positions, self._world)
        return read_from(self._read_share, shares, places)

    def _read_share(self, number: int, places: Array) -> list[Block]:
        if number not in self._shares:
            self._shares[number] = self._order.share(number, self._window_bytes)
        bounds = self._shares[number].bounds
        windows = bounds.searchsorted(places, "right") - 1
        return read_from(partial(self._read_window, number), windows, places - bounds[windows])

    def _read_window(self, number: int, window: int, places: Array) -> list[Block]:
        key, share, cache = (number, window), self._shares[number], self._cache
        starts, stops, length = self._ranges(*key)
        rows = self._permutation(number, window, length)(places)
        if (found := cache.find(self, key)) is None:
            self._asked[key] += len(places)
            if self._context.scattered or self._asked[key] * _RANGES_A_ROW < len(starts):
                ranges = (offsets := offsets_of(stops - starts)).searchsorted(rows, "right") - 1
                return self._table.read(starts[ranges] + rows - offsets[ranges])
            if len(share.bounds) > 2 and len(starts) < OPEN_SPANS // 2:
                self._context.scope.shared("warned of long spans", self._warn)
            # After resuming, the rows before these will not be asked for.
            passed = self._asked.pop(key, 0) - len(places) if self._begun else int(places[0])
            found = cache.load(self, self._context.share, key, partial(self._hold, *key), length - max(passed, 0))
            self._begun = True
        held = found.loaded()
        if window + 2 < len(share.bounds) and int(places[-1]) * _PART_BEFORE_NEXT >= length and found.leads():
            following = number, window + 1
            unread = self._ranges(*following)[2]
            cache.load(self, self._context.share, following, partial(self._hold, *following), unread)
        cache.note_read(self, key, found, len(places))
        return held.read(rows)

    def _ranges(self, number: int, window: int) -> tuple[Array, Array, int]:
        """With the number of their rows."""
        share = self._shares[number]
        own = slice(share.windows[window], share.windows[window + 1])
        return share.starts[own], share.stops[own], int(share.bounds[window + 1] - share.bounds[window])

    def _hold(self, number: int, window: int) -> Held:
        return self._table.hold(*self._ranges(number, window)[:2])

    def _permutation(self, number: int, window: int, length: int) -> Permutation:
        if (found := self._permutations.get((number, window))) is None:
            # Data that fits one window gets the order that plain files would.
            seed = self._seed if length == self.length else derive_seed(self._seed, number, window)
            found = Permutation(length, seed)
            self._permutations = dict([*list(self._permutations.items())[-2:], ((number, window), found)])
        return found

    def _warn(self) -> None:
        cause = (
            "shuffle() can start reading its input in only a few places, and it is larger than its window of "
            f"{self._window_bytes >> 20} MiB, so rows are mixed only with those stored near them"
        )
        hint = "For a better shuffle, write the files again with `feedline convert`, which makes them divisible"
        warnings.warn(FeedlineWarning(cause, hint), stacklevel=1)
