"""What operators share: the context that they run in, and small tools for streams of blocks."""

from __future__ import annotations

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias

from feedline._columns.block import Block, CheckpointFn, State, shifted
from feedline._columns.column import Array
from feedline._columns.counter_rng import derive_seed
from feedline._columns.row_ids import at_positions, salted
from feedline._plan.node_cache import Cursors
from feedline._plan.nodes import Node, Progress
from feedline._plan.seeds import Seed
from feedline._runtime.threads import ExecutionScope

Stream: TypeAlias = Iterator[Block]
Opener: TypeAlias = Callable[[State], Stream]
"""Starts an input from a state."""
OpenPlan: TypeAlias = Callable[[Node, "Context", State], Stream]
LazyState: TypeAlias = Callable[[], State]
Agree: TypeAlias = Callable[[str, str], bool]
"""Given a key and a value, whether no other process has given another value for that key."""

LOOKAHEAD = 64
"""The batch hint of a consumer that reads ahead by its nature, such as a shuffle buffer."""


class Ranks(Protocol):
    exchanging: bool

    def agree(self, key: str, value: str) -> bool: ...


@dataclass(frozen=True)
class Context:
    scope: ExecutionScope
    report: Callable[[Exception], None]
    """Notes a skipped row that has no place among the rows."""
    epoch: int = 0
    order_epoch: int = 0
    """The epoch for whatever orders rows. Beneath a split it stands still while `epoch` moves on."""
    batch_hint: int = 1
    """How many rows the consumer takes at once. User code runs no further ahead than this."""
    batch_rows: int = 1
    """How many rows a later `batch` holds at once. The rest of the hint gives way if user code makes large rows."""
    batch_start: int = 0
    """The row that begins the consumer's first batch, as a shuffle buffer holds back those before it."""
    share: int = 1
    """How many streams, this one included, are open side by side. They divide the memory for reading ahead."""
    dealt_at_once: int = 0
    """The most rows that a shard passes on in one block, if there is a limit."""
    scattered: bool = False
    """Whether only a few rows of a table will be read, so that nothing is worth holding."""
    skips_errors: bool = False
    """Whether a `skip_errors` downstream will turn error rows into skipped rows."""
    watch: Callable[[Node, Stream], Stream] | None = None
    """Wraps each operator, for `profile`."""
    rendezvous: Ranks | None = None
    """The other ranks' passes, where they can be reached."""
    workers_agree: Agree | None = None
    loader_batch: int = 0
    """The batch size of a DataLoader that batches the rows."""
    equal_steps: bool = False
    """Whether the ranks have been promised the same number of steps."""
    cursors: Cursors = field(default_factory=dict)
    progress: dict[str, Progress] = field(default_factory=dict)
    """How far each place that deals rows, and each mix, has read."""

    def reach(self, name: str, place: Progress) -> None:
        self.progress[name] = max(self.progress.get(name, place), place)

    def with_batch_hint(self, batch_hint: int) -> Context:
        return dataclasses.replace(self, batch_hint=max(batch_hint, 1))

    def among(self, streams: int) -> Context:
        return dataclasses.replace(self, share=self.share * streams)

    def at_epoch(self, epoch: int) -> Context:
        return dataclasses.replace(self, epoch=epoch, order_epoch=epoch)

    def in_order_of(self, epoch: int) -> Context:
        return dataclasses.replace(self, order_epoch=epoch)

    def repetition(self, number: int, count: int | None) -> Context:
        """The repetitions of one pass are consecutive epochs of what is repeated."""
        stride = count or 1 << 32
        return dataclasses.replace(
            self, epoch=self.epoch * stride + number, order_epoch=self.order_epoch * stride + number
        )

    def order_seed(self, operator: str, seed: Seed) -> int:
        return derive_seed(operator, seed.value, 0 if seed.every_epoch else self.order_epoch)


def state_after(block: Block) -> LazyState:
    return partial(block.checkpoint, len(block))


def fixed(state: State) -> Callable[..., State]:
    """A checkpoint function, or a lazy state, that is always this."""
    return lambda *_: state


def spread_checkpoint(blocks: Iterable[Block], checkpoint: CheckpointFn) -> Stream:
    """Spread one checkpoint function over the blocks that its rows became."""
    start = 0
    for block in blocks:
        yield block.with_checkpoint(shifted(checkpoint, start))
        start += len(block)


def with_checkpoints(blocks: list[Block], checkpoint: CheckpointFn) -> list[Block]:
    """`spread_checkpoint` for blocks that are at hand, of which there is usually one."""
    return [blocks[0].with_checkpoint(checkpoint)] if len(blocks) == 1 else list(spread_checkpoint(blocks, checkpoint))


def from_start(stream: Stream, state: State) -> Stream:
    """Blocks whose checkpoint functions also answer for no rows, given the state from which the stream starts."""

    def checkpoint(before: LazyState, after: CheckpointFn, rows: int) -> State:
        return after(rows) if rows else before()

    before = fixed(state)
    for block in stream:
        yield block.with_checkpoint(partial(checkpoint, before, block.checkpoint))
        before = state_after(block) if len(block) else before


def nested(block: Block, **fields: Any) -> Block:
    """The block, with its states placed under "input" beside fields that hold for all its rows."""
    checkpoint = block.checkpoint
    return block.with_checkpoint(lambda rows: {**fields, "input": checkpoint(rows)})


def resalted(blocks: Iterable[Block], salt: int) -> Stream:
    """Give rows other random numbers than their twins in another repetition or input."""
    for block in blocks:
        yield Block(block.stored, salted(block.row_ids, salt), block.checkpoint, block.error) if salt else block


def noting_positions(blocks: Iterable[Block], epoch: int, positions: Callable[[int, int], Array]) -> Stream:
    """The rows as `Numbered` gives them. `positions` gives those of the rows from a start to a stop."""
    done = 0
    for block in blocks:
        row_ids = at_positions(block.row_ids, epoch, positions(done, done := done + len(block)))
        yield Block(block.stored, row_ids, block.checkpoint, block.error)


def for_good_blocks(operator: Callable[[Block], Iterable[Block]], stream: Stream) -> Stream:
    """What an operator makes of each block. Error rows and skipped rows pass it by."""
    for block in stream:
        yield from operator(block) if block.error is None else (block,)


def counted(stream: Stream, done: int) -> Stream:
    """Add the number of rows so far to each state, as "rows"."""
    for block in stream:
        yield numbered(block, done)
        done += len(block)


def numbered(block: Block, done: int, **fields: Any) -> Block:
    """Like `nested`, with the number of rows so far, given how many came before the block."""
    checkpoint = block.checkpoint
    return block.with_checkpoint(lambda rows: {**fields, "rows": done + rows, "input": checkpoint(rows)})


def subset(block: Block, rows: Array) -> Block:
    """Some rows of a block, in their order, keeping their places in the stream."""
    first, last = int(rows[0]), int(rows[-1])
    if last - first + 1 == len(rows):
        return block.slice(first, last + 1)
    checkpoint = block.checkpoint
    return block.take(rows).with_checkpoint(lambda count: checkpoint(int(rows[count - 1]) + 1))


def drop_rows(stream: Stream, count: int) -> Stream:
    """Leave out the first rows, with the error rows and skipped rows among them."""
    for block in stream:
        if count >= len(block) and count:
            count -= len(block)
        else:
            yield block.slice(count, len(block))
            count = 0


def ahead_of_use(open_input: Callable[[Context], Stream], run: Callable[[Stream], Stream], context: Context) -> Stream:
    """What `run` makes of an input. It must give a row for each row, and may read any distance ahead.

    Progress is passed on only with the rows that made it, or saved states would depend on the threads.
    """
    inner = dataclasses.replace(context, progress=dict(context.progress))
    notes: deque[tuple[int, dict[str, Progress]]] = deque()

    def noting() -> Stream:
        rows = 0
        for block in open_input(inner):
            if inner.progress and len(block):
                notes.append((rows, dict(inner.progress)))
            rows += len(block)
            yield block

    given = 0
    for block in run(noting()):
        given += len(block)
        while notes and notes[0][0] < given:
            for name, place in notes.popleft()[1].items():
                context.reach(name, place)
        yield block
    for name, place in inner.progress.items():
        context.reach(name, place)


def get(state: State, key: str, default: Any = None) -> Any:
    return default if state is None else state.get(key, default)


def _failing(error: Exception) -> Stream:
    yield from ()
    raise error


class InputCursor:
    """One input of an operator that has several, taken a few rows at a time."""

    def __init__(self, stream: Stream, state: State, *, reads_ahead: bool = False) -> None:
        self.state: LazyState = fixed(state)
        self.ready: Block | None = None
        self.reads_ahead = reads_ahead
        self._stream = stream
        self._ahead: deque[Block] = deque()

    def fill(self) -> Stream:
        """Make `ready` the next rows or error row (None at the end), and yield the skipped rows that come first."""
        while self.ready is None:
            if (block := self._ahead.popleft() if self._ahead else next(self._stream, None)) is None:
                return
            if len(block):
                self.ready = block
            else:
                yield block

    def good_rows(self, wanted: int) -> int:
        """How many of the rows wanted are at hand, with nothing else due before them. With `reads_ahead`, it reads."""
        held = 0
        for block in itertools.chain(() if self.ready is None else (self.ready,), tuple(self._ahead), self._read_on()):
            if block.error is not None or not len(block):
                break
            if (held := held + len(block)) >= wanted:
                break
        return min(held, wanted)

    def _read_on(self) -> Stream:
        try:
            while self.reads_ahead and (block := next(self._stream, None)) is not None:
                self._ahead.append(block)
                yield block
        except Exception as error:
            self._stream = _failing(error)  # It is raised when it is due.

    def pop_pieces(self, rows: int) -> list[Block]:
        """Rows that are at hand, as a piece of each block that has some."""
        pieces = []
        while rows and self.has_more():
            pieces.append(self.pop(rows))
            rows -= len(pieces[-1])
        return pieces

    def has_more(self) -> bool:
        """`fill`, where skipped rows do not matter."""
        if self.ready is None:
            deque(self.fill(), 0)
        return self.ready is not None

    def pop(self, rows: int) -> Block:
        block, self.ready = self.ready, None
        assert block is not None
        if rows < (held := len(block)):
            block, self.ready = block.slice(0, rows), block.slice(rows, held)
        self.state = partial(block.checkpoint, min(rows, held))
        return block
