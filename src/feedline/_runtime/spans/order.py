"""Which rows each rank holds in each of its windows. Saved states rest on this arithmetic, so it must never change.

The spans are put in a random order and cut into a share for each rank, to the row. Each share is cut into windows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array, offsets_of, spans
from feedline._columns.counter_rng import below, derive_seed, mix, random_permutation, uniform
from feedline._protocols.spans import Spans

OPEN_SPANS = 8
"""A span that would fill more than this part of a window is read a piece at a time, beside others."""


class Share(NamedTuple):
    """One rank's rows, as ranges. Window i has those from `windows[i]` to `windows[i + 1]`, in rising order."""

    starts: Array
    stops: Array
    windows: Array
    bounds: Array
    """The rows of the share before each window, and then all."""


class SpanOrder:
    def __init__(self, given: Spans, world: int, window_bytes: int, seed: int) -> None:
        self._given = given
        edges = np.append(np.flatnonzero(given.begins), len(given.begins))
        kept = np.flatnonzero(np.diff(given.bounds[edges]))
        windows = world * max(-(-int(given.nbytes.sum()) // (world * window_bytes)), 1)
        order = kept[_spread(len(kept), windows, seed)]
        self._firsts, self._ends = edges[order], edges[order + 1]
        self._rows = offsets_of(given.bounds[self._ends] - given.bounds[self._firsts])
        # The turns change too, so that a rank gets other rows even of one long span.
        total, turns = int(self._rows[-1]), random_permutation(world, derive_seed(seed, "turns"))
        self._sizes = total // world + (np.arange(world) < total % world)
        self._starts = offsets_of(self._sizes[turns])[np.argsort(turns)]

    def share(self, number: int, window_bytes: int) -> Share:
        """It must have rows. Smaller windows than those of the whole order leave the share as it is."""
        owners, starts, stops, nbytes = self._pieces(self._starts[number], self._starts[number] + self._sizes[number])
        windows = _windows(owners, nbytes, window_bytes)
        order = np.lexsort((starts, windows))
        owners, starts, stops, windows = owners[order], starts[order], stops[order], windows[order]
        firsts = np.flatnonzero(_changes(owners) | _changes(windows))
        starts, stops = starts[firsts], np.maximum.reduceat(stops, firsts)
        edges = np.append(np.flatnonzero(_changes(windows[firsts])), len(firsts))
        return Share(starts, stops, edges, offsets_of(stops - starts)[edges])

    def _pieces(self, start: int, stop: int) -> tuple[Array, Array, Array, Array]:
        """The span, first row, end and bytes of each piece that lies between two places in the order."""
        chosen = np.arange(self._rows.searchsorted(start, "right") - 1, self._rows.searchsorted(stop))
        counts = self._ends[chosen] - self._firsts[chosen]
        pieces = spans(self._firsts[chosen], counts)
        firsts = self._given.bounds[pieces]
        rows = self._given.bounds[pieces + 1] - firsts
        places = self._rows[chosen[0]] + offsets_of(rows)[:-1]
        starts, stops = (firsts + np.clip(edge - places, 0, rows) for edge in (start, stop))
        nbytes = self._given.nbytes[pieces] * (stops - starts) // np.maximum(rows, 1)
        kept = starts < stops
        return np.repeat(chosen, counts)[kept], starts[kept], stops[kept], np.maximum(nbytes[kept], 1)


def _spread(count: int, windows: int, seed: int) -> Array:
    """A random order of spans in which each window's worth is spread evenly over the data, which may be sorted.

    Each stratum of neighbours gives one span to every window.
    """
    numbers = np.arange(count)
    shift = below(np.zeros(1, np.int64), derive_seed(seed, "strata"), windows) if count > windows else 0
    strata = (numbers + shift) // windows
    shuffled = np.lexsort((mix(numbers, derive_seed(seed, "spans")), strata))
    places = numbers - strata.searchsorted(strata) + uniform(strata, derive_seed(seed, "places"))
    return shuffled[np.argsort(places / np.bincount(strata)[strata], kind="stable")]


def _windows(owners: Array, nbytes: Array, window_bytes: int) -> Array:
    """The window of each piece. Short spans stay whole. Long ones are stretched, so that several overlap."""
    offsets, begins = offsets_of(nbytes), _changes(owners)
    total, span_of = int(offsets[-1]), np.cumsum(begins) - 1
    before, size = offsets[:-1][begins][span_of], np.add.reduceat(nbytes, np.flatnonzero(begins))[span_of]
    is_long, stretch = size * OPEN_SPANS > window_bytes, np.minimum(size * OPEN_SPANS, total)
    stretched = np.minimum(before // stretch * stretch, total - stretch) + (offsets[:-1] - before) * (stretch / size)
    order = np.argsort(np.where(is_long, stretched, before), kind="stable")
    passed = np.maximum.accumulate(offsets_of(nbytes[order])[:-1] * (is_long | begins)[order])
    count = -(-total // window_bytes)
    windows = np.empty_like(order)
    windows[order] = passed // -(-total // count)
    return windows


def _changes(values: Array) -> Array:
    return np.diff(values, prepend=-1) != 0  # type: ignore[no-any-return]
