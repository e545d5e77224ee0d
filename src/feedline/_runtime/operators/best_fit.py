"""Packing the sequences of one window after another into as few rows as will hold them whole.

Every row of a window is given before any of the next, and the input alone decides where a window ends. So a state is
the start of a window and a number of rows, and it still holds when a change of ranks ends the input after that window.
"""

from __future__ import annotations

import itertools
import zlib
from functools import partial

import numpy as np

from feedline._columns.block import Block, State, shifted
from feedline._columns.column import Array, concat_columns, offsets_of, spans
from feedline._columns.counter_rng import random_permutation
from feedline._core import padding
from feedline._plan import nodes as n
from feedline._runtime.operators.packed_rows import Placed, alike_sequences, lay_out, packed_columns, packed_lengths
from feedline._runtime.stream import LazyState, Stream, fixed, state_after, subset
from feedline._runtime.tasks import task_block
from feedline.errors import PlanError

# What is left empty falls with the root of the number of sequences: at this many, to 1% for uniform lengths.
_SEQUENCES = 4096
# A window's last row is half empty on average.
_FEWEST_ROWS = 256
_MOST_TOKENS, _FEWEST_LONG_ROWS = 1 << 25, 64
_TASK_TOKENS, _SMALL_TOKENS = 1 << 19, 1 << 16


def best_fit(node: n.Pack, stream: Stream, state: dict[str, State]) -> Stream:
    reader = _WindowReader(node, stream, state.get("sequences"))
    before, done, saved = fixed(state["input"]), state.get("rows", 0), state.get("checksum")
    while pieces := reader.take():
        after, lengths = state_after(pieces[-1]), np.concatenate([packed_lengths(node, piece) for piece in pieces])
        checksum = zlib.crc32(lengths.astype("<i8").tobytes())
        if saved not in (None, checksum):
            break
        pieces = _with_few_pieces(node, pieces, int(lengths.sum()))
        placed, count = _placed(pieces, lengths, node.width, checksum)
        checkpoint = partial(_state, before, after, {"sequences": len(lengths), "checksum": checksum}, count)
        step = _task_rows(node.width)
        for first in range(done, count, step):
            rows = min(step, count - first)
            task = task_block(partial(_lay_out_rows, node, placed, first, rows), rows)
            yield task.with_checkpoint(shifted(checkpoint, first))
            # The next window fills as this one empties, or the consumer would wait for all of it at once.
            reader.read((first + rows - done) * node.width)
        before, done, saved = after, 0, None
        del pieces, placed
    if saved is not None:
        raise PlanError(
            'resuming reads again the sequences that pack(method="best_fit") held, but their lengths are now others, '
            "so some would be lost and others repeated",
            "Make the stages before pack() give the same rows in each run, and draw with random_map()",
        )


def _task_rows(width: int) -> int:
    """A power of two, so that batches of the usual sizes are views."""
    return 1 << max((_TASK_TOKENS // width).bit_length() - 1, 0)


def _state(before: LazyState, after: LazyState, window: dict[str, int], count: int, rows: int) -> State:
    return {"input": after()} if rows == count else {"input": before(), **window, "rows": rows}


class _WindowReader:
    """Gathers the next window, at once or bit by bit. `first` is the size that a resumed window had."""

    def __init__(self, node: n.Pack, stream: Stream, first: int | None) -> None:
        self._node, self._stream, self._size = node, stream, first or node.buffer
        self._pieces: list[Block] = []
        self._sequences = self._tokens = 0
        self._full = False
        self._rest: Block | None = None

    def take(self) -> list[Block]:
        self.read(n.END)
        pieces, self._pieces = self._pieces, []
        self._size, self._sequences, self._tokens, self._full = self._node.buffer, 0, 0, False
        return pieces

    def read(self, tokens: int) -> None:
        """Until the window has that many tokens, or all that it will have."""
        while not self._full and self._tokens < tokens:
            block, self._rest = self._rest or next(self._stream, None), None
            if block is None:
                return
            lengths = packed_lengths(self._node, block)
            if len(filled := np.flatnonzero(lengths)):
                block = packed_columns(self._node, block)
                self._add(block if len(filled) == len(block) else subset(block, filled), lengths[filled])

    def _add(self, block: Block, lengths: Array) -> None:
        totals, width = self._tokens + lengths.cumsum(), self._node.width
        last = (self._size or _SEQUENCES) - self._sequences - 1
        if self._size is None:
            least, most = totals.searchsorted([_FEWEST_ROWS * width, max(_MOST_TOKENS, _FEWEST_LONG_ROWS * width)])
            last = min(max(last, int(least)), int(most))
        self._full, count = last < len(block), min(last + 1, len(block))
        # A few rows, as a filter leaves, must not keep the whole of the block that was read alive.
        piece, small = block.slice(0, count), totals[count - 1] - self._tokens < _SMALL_TOKENS
        self._pieces.append(piece.copy() if small else piece)
        self._sequences, self._tokens = self._sequences + count, int(totals[count - 1])
        self._rest = block.slice(count, len(block)) if count < len(block) else None


def _with_few_pieces(node: n.Pack, pieces: list[Block], tokens: int) -> list[Block]:
    """Each task copies from every piece, so many small ones are better joined first."""
    columns = {name: alike_sequences(pieces, name)[0] for name in node.columns}
    if tokens >= len(pieces) * _SMALL_TOKENS:
        return [piece.with_columns({name: columns[name][at] for name in columns}) for at, piece in enumerate(pieces)]
    joined = {name: concat_columns(parts) for name, parts in columns.items()}
    return [Block(joined, np.concatenate([piece.row_ids for piece in pieces]))]


def _placed(pieces: list[Block], lengths: Array, width: int, seed: int) -> tuple[list[Placed], int]:
    """The window on a line of slots, and its number of rows. A long sequence is cut into full rows and a rest."""
    rows, skipped = np.arange(len(lengths)), np.zeros_like(lengths)
    if lengths.max() > width:
        parts = -(-lengths // width)
        rows, skipped = np.repeat(rows, parts), spans(skipped, parts) * width
        lengths = np.minimum(lengths[rows] - skipped, width)
    numbers, offsets = np.divmod(padding.best_fit(lengths, width), width)
    count = int(numbers.max()) + 1
    # The rows are made from the longest sequences down, and a model must not meet them in that order.
    starts = random_permutation(count, seed)[numbers] * width + offsets
    placed, firsts = [], offsets_of(list(map(len, pieces)))
    for piece, first, (start, stop) in zip(pieces, firsts, itertools.pairwise(rows.searchsorted(firsts))):
        own = start + starts[start:stop].argsort()
        placed.append(Placed(piece, starts[own], starts[own] + lengths[own], rows[own] - first, skipped[own]))
    return placed, count


def _lay_out_rows(node: n.Pack, placed: list[Placed], first: int, count: int) -> list[Block]:
    origin, pieces = first * node.width, []
    for block, starts, ends, rows, skipped in placed:
        assert isinstance(rows, np.ndarray) and isinstance(skipped, np.ndarray)
        some = slice(*starts.searchsorted([origin, origin + count * node.width]))
        pieces.append(Placed(block, starts[some] - origin, ends[some] - origin, rows[some], skipped[some]))
    return lay_out(node, pieces, count)
