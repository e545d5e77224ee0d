"""Checking the rows of a generator that a later stage holds. The position in a state lies before those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from feedline._columns.block import State
from feedline._columns.row_ids import records_of
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.node_cache import Cursors
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Source, can_scan
from feedline._runtime.operators import caching
from feedline._runtime.stream import Stream, state_after


def noting_cursor(stream: Stream, source: Source, cursors: Cursors) -> Stream:
    """Keep the furthest state of a source, whose cursor has a digest of all the rows before it."""
    for block in stream:
        if block.error is None and (last := int(records_of(block.row_ids)[-1])) >= cursors.get(source, (0,))[0]:
            cursors[source] = last, state_after(block)
        yield block


def _held(node: n.Node, cursors: Cursors, held: bool = False) -> Iterator[tuple[Source, Cursors, n.Node | None]]:
    if isinstance(node, n.Read) and held and properties.has_generator(node):
        yield node.source, cursors, None
    for child in node.children:
        for source, found, cache in _held(child, cursors, held or node.holds_rows):
            yield (
                (source, node.kept.cursors, node) if isinstance(node, n.Cache) and not cache else (source, found, cache)
            )


def furthest(plan: n.Node, cursors: Cursors, saved: Sequence[State]) -> list[State]:
    """A cursor for each generator whose rows are held: the later of the one that was loaded and this pass's."""
    ours = [each[source][1]()["cursor"] if source in each else None for source, each, _ in _held(plan, cursors)]
    pairs = zip(ours, saved or ours)
    return [max(pair, key=lambda cursor: cursor["rows"] if isinstance(cursor, dict) else -1) for pair in pairs]


def check(plan: n.Node, saved: Sequence[State]) -> None:
    """Run each generator as far as it had been read. It raises if its rows were others."""
    for (source, _, cache), cursor in zip(_held(plan, {}), saved):
        if cursor and source.repeatable and not (isinstance(cache, n.Cache) and cache.path and caching.find(cache)):
            assert can_scan(source)
            next(source.scan(0, cursor, BlockSizer(1)), None)
