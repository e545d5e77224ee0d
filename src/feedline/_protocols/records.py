"""Records that have been read, on their way to becoming blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.row_ids import name_of_file_id
from feedline.errors import CorruptRecordError, Hint


@dataclass(slots=True)
class Records:
    """Record i is `data[starts[i] : starts[i] + sizes[i]]`. Iterating gives the bytes of each."""

    data: Array
    starts: Array
    sizes: Array
    row_ids: Array
    offsets: Array
    """Where each lies in its file."""

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes]:
        view = self.data.data
        return (bytes(view[start : start + size]) for start, size in zip(self.starts.tolist(), self.sizes.tolist()))

    def take(self, rows: slice | Array) -> Records:
        return Records(self.data, self.starts[rows], self.sizes[rows], self.row_ids[rows], self.offsets[rows])

    @property
    def parts(self) -> Array:
        """The number of each one's file among the source's paths."""
        return self.row_ids[:, 2]

    def corrupt(self, row: int, problem: str, *hints: Hint | str) -> CorruptRecordError:
        """The error for one damaged record."""
        file, record, _ = self.row_ids[row].tolist()
        return CorruptRecordError(name_of_file_id(file), record, self.offsets[row], problem, *hints, rows=1)


def insert_error_rows(blocks: list[Block], errors: Mapping[int, Exception]) -> list[Block]:
    """Put error rows among the rows of some blocks. A key is the error's position in the result."""
    result, waiting, position = [], sorted(errors, reverse=True), 0
    for block in blocks:
        while waiting and (before := waiting[-1] - position) < len(block):
            if before:
                result.append(block.slice(0, before))
                block = block.slice(before, len(block))
            result.append(Block.error_row(errors[waiting.pop()]))
            position += before + 1
        result.append(block)
        position += len(block)
    return result + [Block.error_row(errors[position]) for position in reversed(waiting)]
