"""What the function of a `Scan` is given."""

from __future__ import annotations

from feedline._columns.block import Block, CheckpointFn, State
from feedline._plan.seeds import Seed
from feedline._runtime.stream import Context, Opener, Stream, counted, fixed, get


class ScanInput:
    """The input's blocks, from where the pass resumes.

    The function yields blocks that it has made from these by `with_columns`, `slice` or `subset`, which keep their
    checkpoints. It must pass on those that hold an error.
    """

    def __init__(self, open_input: Opener, context: Context, state: State, seed: Seed | None = None) -> None:
        self.open_input, self.context, self.state, self._seed = open_input, context, state, seed
        self.position: int = get(state, "rows", 0)
        """How many rows, error rows included, come before the current block."""
        self.carry = get(state, "carry")
        """The value that was saved with the state, if any."""
        self.ended: bool = get(state, "ended", False)
        """Whether the state was saved with a block from `after_end`."""

    def __iter__(self) -> Stream:
        for block in () if self.ended else counted(self.open_input(get(self.state, "input")), self.position):
            yield block
            self.position += len(block)

    def order_seed(self, operator: str) -> int:
        """For this epoch, from the stage's seed."""
        assert self._seed is not None
        return self.context.order_seed(operator, self._seed)

    def carrying(self, block: Block, carry: CheckpointFn) -> Block:
        """The block, with plain JSON to be saved after each number of its rows."""
        checkpoint = block.checkpoint
        return block.with_checkpoint(lambda rows: {**(checkpoint(rows) or {}), "carry": carry(rows)})

    def after_end(self, block: Block, carry: State = None) -> Block:
        """A new row, after which none of the input is read."""
        return block.with_checkpoint(fixed({"ended": True, "carry": carry}))
