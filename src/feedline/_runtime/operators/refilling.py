"""A state lies before the rows that a later stage holds, so resuming must be given the very same rows again.

After a filter or `skip_errors` that is not certain. A row that failed then is left out again, a bucket passes over one
that fails only now, and any other difference is an error. A generator's cursor has a digest of its rows so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import records_of, row_checksums
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.node_cache import Cursors
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Source, can_scan
from feedline._runtime.operators import caching
from feedline._runtime.stream import Stream, get, state_after
from feedline.errors import PlanError

# A state stays small. An older failure that does not come again is caught as a difference.
_MOST_GAPS = 128


def refill_for(node: n.Node, state: State) -> Refill | None:
    """None for a stage that reads on from its last row, or whose input is always the same."""
    reads_on = isinstance(node, n.Batch | n.Window) or (isinstance(node, n.Pack) and not node.best_fit)
    if reads_on or not properties.contains(node, n.DecidesRows):
        return None
    return Refill(state, allows_holes=isinstance(node, n.Bucket | n.GroupBy | n.Undelivered))


class Refill:
    def __init__(self, state: State, *, allows_holes: bool) -> None:
        """With `allows_holes`, the operator takes an empty block for the place of a row that is missing."""
        self._allows_holes, self._saved = allows_holes, (saved := get(state, "refill"))
        self.rows = sum(state["held"]["input"][2:]) if saved else 0
        """The good rows so far."""
        self._known = {place: (count, checksum) for place, count, checksum in saved["gaps"]} if saved else {}
        self._gaps: tuple[tuple[int, int, int], ...] = ()
        """Where rows were lost, how many, and the checksum of the row after them."""
        self._lost, self._ended, self._last = 0, False, Block.empty().row_ids

    def record(self) -> Callable[[int], State]:
        """Given the row from which resuming would read, what it must find."""
        rows, last, ended, gaps = self.rows, self._last, self._ended, self._gaps
        if self._saved and (rows < self._saved["rows"] or self._saved["ended"]):
            return lambda first: self._saved
        return lambda first: {
            "rows": rows,
            "last": _checksum(last),
            "ended": ended,
            "gaps": [list(gap) for gap in gaps if gap[0] >= first],
        }

    def checked(self, stream: Stream) -> Stream:
        due = self._saved["rows"] if self._saved else 0
        for block in stream:
            if block.error is not None:
                yield from self._holes(due)
                yield block
                continue
            for piece in self._without_revived(block):
                place = due - self.rows
                if 0 < place <= len(piece) and _checksum(piece.row_ids[place - 1 : place]) != self._saved["last"]:
                    raise _other_rows()
                if self._saved and self._saved["ended"]:
                    if place <= 0:
                        return
                    piece = piece.slice(0, place)
                self.rows, self._last = self.rows + len(piece), piece.row_ids[-1:].copy()
                yield piece
        if self.rows < due:
            raise _other_rows()
        self._ended = True

    def _holes(self, due: int) -> Stream:
        count, following = self._known.get(self.rows, (0, 0))
        all_known = len(self._known) < _MOST_GAPS or self.rows >= min(self._known)
        if self._allows_holes and all_known and self.rows < due and self._lost >= count:
            self._note_gap(following)
            self.rows += 1
            yield Block.empty()
        else:
            self._lost += 1

    def _note_gap(self, following: int) -> None:
        if self._lost:
            self._gaps, self._lost = (*self._gaps[1 - _MOST_GAPS :], (self.rows, self._lost, following)), 0

    def _without_revived(self, block: Block) -> Iterator[Block]:
        while len(block):
            count, following = self._known.get(self.rows, (0, None))
            if self._lost < count and _checksum(block.row_ids) != following:
                self._lost, block = self._lost + 1, block.slice(1, len(block))
                continue
            if self._lost:
                self._note_gap(_checksum(block.row_ids))
            size = min((place - self.rows for place in self._known if place > self.rows), default=len(block))
            piece, block = block.slice(0, size), block.slice(size, len(block))
            yield piece


def _checksum(row_ids: Array) -> int:
    """Of the first row, and small enough for any reader of JSON."""
    return int(row_checksums(row_ids[:1]).sum()) & 0xFFFFFFFF


def _other_rows() -> PlanError:
    return PlanError(
        "resuming reads again the rows that shuffle(), bucket() or pack() held, but a filter(), flat_map() or "
        "skip_errors() before it now gives other rows, so some would be lost and others repeated",
        "If a read has just failed, try again",
        "Let a filter decide by a column that random_map() has drawn, or put it after the shuffle",
    )


def noting_cursor(stream: Stream, source: Source, cursors: Cursors) -> Stream:
    """Keep the furthest state of a source, whose cursor has a digest of all the rows before it."""
    for block in stream:
        if block.error is None and (last := int(records_of(block.row_ids)[-1])) >= cursors.get(source, (0,))[0]:
            cursors[source] = last, state_after(block)
        yield block


def _held(
    node: n.Node, cursors: Cursors, held: bool = False, cache: n.Cache | None = None
) -> Iterator[tuple[Source, Cursors, n.Cache | None]]:
    """Each generator whose rows are held, with where its cursor is kept and the first cache after it."""
    if isinstance(node, n.Read) and held and properties.has_generator(node):
        yield node.source, cursors, cache
    if isinstance(node, n.Cache):
        cursors, cache = node.kept.cursors, node
    for child in node.children:
        yield from _held(child, cursors, held or node.holds_rows, cache)


def furthest_cursors(plan: n.Node, cursors: Cursors, saved: Sequence[State]) -> list[State]:
    """A cursor for each generator whose rows are held: the later of the one that was loaded and this pass's."""
    ours = [each[source][1]()["cursor"] if source in each else None for source, each, _ in _held(plan, cursors)]
    pairs = zip(ours, saved or ours)
    return [max(pair, key=lambda cursor: cursor["rows"] if isinstance(cursor, dict) else -1) for pair in pairs]


def check_generators(plan: n.Node, saved: Sequence[State]) -> None:
    """Run each generator as far as it had been read. It raises if its rows were others."""
    for (source, _, cache), cursor in zip(_held(plan, {}), saved):
        if cursor and source.repeatable and not (cache and cache.path and caching.find(cache)):
            assert can_scan(source)
            next(source.scan(0, cursor, BlockSizer(1)), None)
