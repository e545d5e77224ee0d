"""A block: many rows, held as columns. Everything in the engine passes blocks."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.column import (
    ABSENT,
    Array,
    Column,
    drain_columns,
    has_absent,
    has_object_dtype,
    is_object_column,
    row_sizes,
    scatter_wide_rows,
)
from feedline._columns.packed import Held, PackedColumns, concat_held, holding, take_held, unpacked, values_of
from feedline._columns.row_ids import describe_row
from feedline._columns.text import (
    Stored,
    Text,
    copy_stored,
    plain,
    plain_if_large,
    stored_row_sizes,
)

Row: TypeAlias = dict[str, Any]
State: TypeAlias = Any
"""Plain JSON that says where a stream stands. None is its start."""
CheckpointFn: TypeAlias = Callable[[int], State]
"""Gives the state of the stream once that many rows (one or more) of a block have been delivered."""


def _no_checkpoint(rows: int) -> State:
    raise AssertionError("this block has no position in a stream")


@dataclass(slots=True)
class _Shifted:
    checkpoint: CheckpointFn
    start: int

    def __call__(self, rows: int) -> State:
        return self.checkpoint(self.start + rows)


def shifted(checkpoint: CheckpointFn, start: int) -> CheckpointFn:
    """For a block's rows from `start` on. Shifting again adds up, so slices of slices do not nest."""
    if isinstance(checkpoint, _Shifted):
        return _Shifted(checkpoint.checkpoint, checkpoint.start + start)
    return _Shifted(checkpoint, start) if start else checkpoint


@dataclass(slots=True, eq=False)
class Block:
    """Some consecutive rows, stored by column. Make blocks with `blocks_from_rows` or `blocks_from_columns`.

    Whoever receives a block owns its arrays, and may hand them to the user.

    A block with an `error` has no columns. With length 1 it is an *error row*: it stands in for the row that could not
    be made, and is raised when that row is due. With length 0 it is a *skipped row*, left by `skip_errors`.
    """

    stored: Mapping[str, Stored]
    """The columns as they are held. What only moves or passes on a column uses these, and makes no objects."""
    row_ids: Array
    checkpoint: CheckpointFn = _no_checkpoint
    error: Exception | None = None
    _is_plain: bool = field(default=False, init=False)

    @property
    def held(self) -> Mapping[str, Held]:
        """Like `stored`, for what can move or batch a `Packed` column too."""
        return self.stored.held if type(self.stored) is PackedColumns else self.stored

    @property
    def columns(self) -> dict[str, Column]:
        """The columns, with text as Python objects."""
        if not self._is_plain:
            if type(self.stored) is PackedColumns or Text in map(type, self.stored.values()):
                self.stored = {name: plain(column) for name, column in self.stored.items()}
            self._is_plain = True
        return self.stored  # type: ignore[return-value]

    @classmethod
    def error_row(cls, error: Exception) -> Block:
        return cls({}, np.zeros((1, 3), np.int64), error=error)

    @classmethod
    def skipped_row(cls, error: Exception) -> Block:
        return cls({}, np.zeros((0, 3), np.int64), error=error)

    @classmethod
    def empty(cls) -> Block:
        return cls({}, np.zeros((0, 3), np.int64))

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def nbytes(self) -> int:
        """About what the block holds in memory. Columns of objects are judged by a few of their rows."""
        total = self.row_ids.nbytes
        for column in map(values_of, self.held.values()):
            if not isinstance(column, Text) and has_object_dtype(column) and len(column):
                sample = row_sizes(column[np.arange(0, len(column), -(-len(column) // 8))])
                total += int(sample.sum()) * len(column) // len(sample)
            else:
                total += column.nbytes
        return total

    def row_sizes(self) -> Array:
        columns = map(values_of, self.held.values())
        return sum(map(stored_row_sizes, columns), np.full(len(self), self.row_ids[:1].nbytes))

    def where(self, row: int) -> str:
        """The file and record of a row, for a message."""
        return describe_row(self.row_ids, row)

    def rows(self) -> Iterator[Row]:
        columns = self.columns
        if not columns:
            return ({} for _ in range(len(self)))
        names, values = tuple(columns), columns.values()
        if any(has_absent(each) for each in values if type(each) is np.ndarray and each.dtype.hasobject):
            return ({name: value for name, value in zip(names, row) if value is not ABSENT} for row in zip(*values))
        return map(_row_maker(len(names))(*names), *values)

    def slice(self, start: int, stop: int) -> Block:
        """A view of some rows, with their checkpoints."""
        if start == 0 and stop >= len(self):
            return self
        columns = {name: column[start:stop] for name, column in self.held.items()}
        return Block(self._holding(columns), self.row_ids[start:stop], shifted(self.checkpoint, start))

    def split_rows(self) -> list[Block]:
        """Each row as a block of its own."""
        return [self.slice(row, row + 1) for row in range(len(self))]

    def take(self, rows: Array) -> Block:
        """The given rows, each at most once, gathered into a block with no checkpoint."""
        columns = {name: take_held(column, rows) for name, column in self.held.items()}
        return Block(self._holding(columns), self.row_ids[rows])

    def _holding(self, columns: Mapping[str, Any]) -> Mapping[str, Stored]:
        """`holding`, for columns of this block's forms."""
        return PackedColumns(columns) if type(self.stored) is PackedColumns else columns

    def copy(self) -> Block:
        columns = {name: copy_stored(column) for name, column in self.stored.items()}
        return Block(columns, self.row_ids.copy(), self.checkpoint, self.error)

    def with_large_objects(self, value_bytes: int = 1 << 10) -> Block:
        """For holding many rows: text with larger values than that becomes objects, which move without a copy."""
        columns = {name: plain_if_large(column, value_bytes) for name, column in self.stored.items()}
        return Block(columns, self.row_ids, self.checkpoint, self.error)

    def with_columns(self, columns: Mapping[str, Stored]) -> Block:
        return Block(columns, self.row_ids, self.checkpoint)

    def with_checkpoint(self, checkpoint: CheckpointFn) -> Block:
        return Block(self.stored, self.row_ids, checkpoint, self.error)


# The time to compile a display grows with the square of its width.
_WIDEST_DISPLAY = 1024


@functools.lru_cache(maxsize=64)
def _row_maker(width: int) -> Callable[..., Callable[..., Row]]:
    """Given names, a function from values to a row. A dict display is three times as quick as `dict(zip())`."""
    if width > _WIDEST_DISPLAY:
        return lambda *names: lambda *values: dict(zip(names, values))
    keys, values = ([f"{letter}{number}" for number in range(width)] for letter in "kv")
    display = ", ".join(f"{key}: {value}" for key, value in zip(keys, values))
    return eval(f"lambda {', '.join(keys)}: lambda {', '.join(values)}: {{{display}}}")  # type: ignore[no-any-return]


_CELLS_PER_ENTRY, _SPARE_CELLS = 32, 1 << 16


def split_if_sparse(rows: int, keys: int, entries: int) -> list[slice]:
    """The parts in which to decode rows that share few keys, or none. `entries` is how many times a row has a key.

    A block has a cell for every row and key, so without this its cost would grow with the square of its rows.
    """
    if rows * keys <= _CELLS_PER_ENTRY * entries + _SPARE_CELLS:
        return []
    step = min(-(-rows // 2), 128)
    return [slice(first, first + step) for first in range(0, rows, step)]


def concat_blocks(blocks: Sequence[Block]) -> Block:
    """Join good blocks. The result has no checkpoint unless there is just one."""
    if len(blocks) == 1:
        return blocks[0]
    columns = holding({name: concat_held(parts) for name, parts in _parts_by_name(blocks)})
    return Block(columns, np.concatenate([block.row_ids for block in blocks]))


def drain_blocks(blocks: list[Block]) -> Block:
    """Join good blocks in arrays that nothing else has, and empty the list, so that the rows are not held twice."""
    row_ids, waiting = np.concatenate([block.row_ids for block in blocks]), dict(_parts_by_name(blocks))
    blocks.clear()
    columns: dict[str, Stored] = {}
    for name, parts in waiting.items():
        if (column := drain_columns(parts)) is None:
            joined = unpacked(concat_held(parts))
            parts.clear()
            columns[name] = joined if is_object_column(joined) else copy_stored(joined)
        else:
            columns[name] = column
    return Block(columns, row_ids)


def _parts_by_name(blocks: Sequence[Block]) -> Iterator[tuple[str, list[Held]]]:
    held = [(block.held, len(block)) for block in blocks]
    for name in dict.fromkeys(name for columns, _ in held for name in columns):
        yield name, [columns[name] if name in columns else np.full(rows, ABSENT) for columns, rows in held]


def scatter(blocks: Sequence[Block], places: Array) -> list[Block]:
    """The rows and error rows of `blocks`, end to end, each moved to its place. `places` is a permutation."""
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    if any(block.error is not None for block in blocks):
        singles = [single for block in blocks for single in block.split_rows()]
        return [singles[row] for row in order.tolist()]
    columns: dict[str, Held] = {}
    for name, parts in _parts_by_name(blocks):
        moved = scatter_wide_rows(parts, places)
        columns[name] = take_held(concat_held(parts), order) if moved is None else moved
    return [Block(holding(columns), np.concatenate([block.row_ids for block in blocks])[order])]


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


def with_error_rows(good: Block, errors: Mapping[int, Exception]) -> list[Block]:
    blocks = [good] if len(good) else []
    return insert_error_rows(blocks, errors) if errors else blocks


def user_error_row(error: Exception, where: str) -> Block:
    """For what user code raised. The error keeps its type and traceback, and gains the row's file and record."""
    if isinstance(error, StopIteration):
        # Raised from `next`, it would pass for the end of the data.
        cause, error = error, RuntimeError("a function given to feedline raised StopIteration")
        error.__cause__ = cause
    if sys.version_info >= (3, 11):
        error.add_note(f"while working on {where}")
    else:
        error.args = (*error.args, f"while working on {where}")
    return Block.error_row(error)
