"""Sources that are already in the process: arrays, ranges and the user's own objects."""

from __future__ import annotations

import copy
import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline._columns import column as col
from feedline._columns.block import Block, State, user_error_row, with_error_rows
from feedline._columns.builder import RowCollector, as_value, column_of
from feedline._columns.column import Array, Column, copy_column, has_object_dtype, is_object_column, object_column
from feedline._columns.ragged import Ragged
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._columns.schema import Field, Schema, element_type, field_of, type_string
from feedline._columns.text import Stored, Text, take_stored
from feedline._protocols.block_sizer import BlockSizer, rows_in_bulk
from feedline._protocols.source import Chunk, ScanSource, Source, TableSource
from feedline._protocols.table import FunctionTable, Table
from feedline.errors import FeedlineError, SchemaError

if TYPE_CHECKING:
    from feedline._formats.memory.digests import Replay


def gathered(columns: Mapping[str, Stored], positions: Array) -> dict[str, Stored]:
    """Copies, so that whoever gets them cannot change what later epochs see."""
    taken = {name: take_stored(column, positions) for name, column in columns.items()}
    return {
        name: copy_column(column) if not isinstance(column, Text) and has_object_dtype(column) else column
        for name, column in taken.items()
    }


def _viewed(columns: Mapping[str, Stored], positions: Array) -> dict[str, Stored]:
    """Like `gathered`, but consecutive rows are views."""
    if not len(positions) or (np.diff(positions) != 1).any():
        return gathered(columns, positions)
    return {name: column[positions[0] : positions[-1] + 1] for name, column in columns.items()}


class BlockTable(Table):
    def __init__(self, block: Block) -> None:
        self._block, self.length, self.row_bytes = block, len(block), block.nbytes / max(len(block), 1)

    def read(self, positions: Array) -> list[Block]:
        return [Block(gathered(self._block.stored, positions), self._block.row_ids[positions])]


def _computed(name: str, length: int, row_bytes: float, make: Callable[[Array], dict[str, Stored]]) -> Table:
    """A table whose columns are a function of the positions."""
    file = file_id(name)
    return FunctionTable(
        length, lambda positions: [Block(make(positions), make_row_ids(file, 0, positions))], row_bytes
    )


class RangeSource(TableSource):
    name = "range"

    def __init__(self, numbers: range) -> None:
        self._numbers = numbers
        self.schema = {"id": Field("int64")}

    def options(self) -> str:
        return repr(self._numbers)[len("range(") : -1].removeprefix("0, " if self._numbers.step == 1 else "")

    def open_table(self) -> Table:
        start, step = self._numbers.start, self._numbers.step
        return _computed(self.name, len(self._numbers), 32, lambda positions: {"id": start + positions * step})


class ArraySource(TableSource):
    name = "from_arrays"

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        if not hasattr(arrays, "items") or not (items := list(arrays.items())):
            raise TypeError(f"from_arrays takes a dict from column name to array; got {arrays!r:.60}")
        self.given = self._columns = {name: joined(as_column(name, values)) for name, values in items}
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            raise SchemaError(f"every column must have the same number of rows; found {lengths}")
        self._length = next(iter(lengths.values()))
        self.schema = schema_of(self._columns)
        fields = self.schema or {}
        self._typed = {name: with_typed_empties(column, fields.get(name)) for name, column in self._columns.items()}
        self._gather = gathered

    def options(self) -> str:
        return f"{', '.join(self._columns)}; {self._length} rows"

    def fingerprints(self) -> list[tuple[str, str]]:
        sample = sampled_rows(self._length)
        return [(f"column {name!r}", sample_digest(each[sample])) for name, each in self._columns.items()]

    def digests(self) -> list[tuple[str, str]]:
        from feedline._formats.memory.digests import column_digests

        columns = list(self._columns.values())
        return list(zip((f"column {name!r}" for name in self._columns), column_digests(columns)))

    def open_table(self) -> Table:
        first = np.arange(min(self._length, 4))
        row_bytes = Block(gathered(self._columns, first), make_row_ids(0, 0, first)).nbytes / max(len(first), 1)
        return _computed(self.name, self._length, row_bytes, partial(self._gather, self._typed))

    def uncopied(self) -> ArraySource:
        """The same rows, for a consumer that neither changes nor keeps them."""
        source = copy.copy(self)
        source._gather = _viewed
        return source


def sampled_rows(length: int) -> Array:
    return np.arange(0, length, max(1, length // 16))


def sample_digest(values: Iterable[Any]) -> str:
    arrays = (np.asarray(value) for value in values if isinstance(value, np.ndarray | np.generic | bytes | str))
    return f"{zlib.crc32(b''.join(each.tobytes() for each in arrays if each.dtype != object)):08x}"


def as_column(name: str, values: Any) -> Column:
    if not isinstance(name, str):
        raise SchemaError(f"a column's name must be a str; got {name!r}")
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {bool, int, float}:
        return column_of(values)
    column = as_value(values)
    if isinstance(column, Ragged):
        return column_of(list(column))
    if not isinstance(column, np.ndarray):
        raise SchemaError(f"column {name!r} must be an array or a list, with an entry for each row; got {values!r:.60}")
    return column_of(column.tolist()) if is_object_column(column) else column


def with_typed_empties(column: Column, field: Field | None) -> Column:
    """Python's `[]` is float64, but as a row it is of the type that the schema gives the column."""
    if field is None or not is_object_column(column) or len(field.shape) != 1:
        return column
    empty = np.empty(0, field.scalar.dtype)
    return joined(object_column(empty if type(row) is np.ndarray and not len(row) else row for row in column))


def joined(column: Column) -> Column:
    """Rows of several lengths as one array. Those in another byte order stay apart, as batching then converts them."""
    tight = col.tightened(column)
    return tight if isinstance(tight, col.Ragged) and tight.values.dtype.isnative else column


def schema_of(columns: dict[str, Column]) -> Schema | None:
    schema = {}
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and not is_object_column(column) and (element := element_type(column[:1])):
            schema[name] = Field(type_string(element, column.shape[1:]))
            continue
        if isinstance(column, col.Ragged) and not has_object_dtype(column):
            column = column[np.array([column.lengths.argmin(), column.lengths.argmax()])]
        try:
            # One value of each type stands for all, where the type says everything.
            samples = {type(value): value for value in column}
            schema[name] = field_of(name, samples.values() if samples.keys() <= {bytes, str} else column)
        except SchemaError:
            return None
    return schema


class _UserSource(Source):
    name = "from_source"
    runs_user_code = True

    def __init__(self, source: Any) -> None:
        self.given = source

    def describe(self) -> str:
        return str(getattr(self.given, "__name__", type(self.given).__name__))

    def collect(self, records: Array, row_at: Callable[[int], Any], batch_rows: int | None = None) -> list[Block]:
        """Rows for as many of the records as there are, and an error row where the user's code fails.

        Given `batch_rows`, it stops early if the rows are large.
        """
        collector, errors = RowCollector(len(records), batch_rows), {}
        where = f"{self.name}({self.describe()})"
        for number, record in enumerate(records.tolist()):
            try:
                if collector.count >= collector.limit or (row := row_at(record)) is _END:
                    records = records[:number]
                    break
                collector.add(row)
            except Exception as error:
                errors[number] = user_error_row(error, f"{where}: record {record}").error or error
        good = np.delete(records, list(errors)) if errors else records
        return with_error_rows(Block(collector.finish(), make_row_ids(file_id(where), 0, good)), errors)


_END = object()
# Any other `__getitem__` is user code, which may be slow or random, or have side effects.
_LOOKUPS = [kind.__getitem__ for kind in (list, tuple, range, deque, np.ndarray, np.memmap)]


class IndexedSource(_UserSource, TableSource):
    """Anything with `__getitem__` and `__len__`."""

    def __init__(self, source: Any, items: Any = None) -> None:
        """`items` is what the source makes its rows of, if it is a wrapper."""
        super().__init__(source)
        self._items = source if items is None else items

    def options(self) -> str:
        return f"{len(self.given)} rows"

    def digests(self) -> list[tuple[str, str]]:
        from feedline._formats.memory.digests import column_digests

        if getattr(type(self._items), "__getitem__", None) not in _LOOKUPS:
            return []
        items = list(self._items) if isinstance(self._items, deque) else self._items
        return [(f"the {type(self._items).__name__} given to {self.name}", column_digests([items])[0])]

    def open_table(self) -> Table:
        return FunctionTable(len(self.given), partial(self.collect, row_at=self.given.__getitem__))


class IteratedSource(_UserSource, ScanSource):
    """An iterable, or a function that makes one. Resuming runs it again from its start, and checks the rows."""

    def __init__(self, source: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        super().__init__(source)
        self.repeatable = not isinstance(source, Iterator)
        self._used = False

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        from feedline._formats.memory.digests import Replay, stamp

        if self._used and not self.repeatable:
            raise FeedlineError(
                f"from_source was given an iterator ({self.describe()}), which has been read already and would now "
                "give too few rows",
                "Pass the function that makes it, as in from_source(make_rows)",
            )
        self._used = True
        # A chain stays ended, whatever the user's iterator would do if it were asked again.
        rows = itertools.chain(iter(self.given if isinstance(self.given, Iterable) else self.given()))
        self._pass_over(rows, replay := Replay(cursor))
        trail = replay.trail
        while True:
            records = np.arange(trail.rows, trail.rows + min(sizer.batch_hint, _MOST_COLLECTED))
            if not (blocks := self.collect(records, lambda _: next(rows, _END), sizer.batch_rows)):
                return
            for block in blocks:
                checksums, failed = stamp(block), block.error is not None
                yield Chunk(len(block), [block].copy, partial(trail.cursor_after, checksums, failed), 0)
                trail = trail.after(checksums, failed, len(block))

    def _pass_over(self, rows: Iterator[Any], replay: Replay) -> None:
        """A row that failed holds a position too, and has been reported already."""

        def row_at(record: int) -> Any:
            row = next(rows, _END)
            if record in replay.failed and row is not _END:
                raise _FailedBefore
            return row

        cause, wanted = None, 1
        refusal = f"from_source({self.describe()}) cannot resume after row {replay.rows}, as"
        while (start := replay.trail.rows) < replay.rows:
            stop = min(start + wanted, replay.rows)
            for block in self.collect(np.arange(start, stop), row_at):
                replay.add(block)
                if block.error is None:
                    wanted = min(rows_in_bulk(block.nbytes / len(block)), 4 * wanted, _MOST_REPLAYED)
                elif not isinstance(block.error, _FailedBefore):
                    cause = block.error
            if replay.trail.rows < stop:
                raise FeedlineError(f"{refusal} it now ends after {replay.trail.rows}", _SAME_ROWS) from cause
        if changed := replay.changed_columns():
            raise FeedlineError(
                f"{refusal} the rows up to there are now other rows, or in another order (they differ in "
                f"{str(changed)[1:-1]:.200}), so some would be lost and others repeated",
                f"{_SAME_ROWS}: seed its shuffling, or leave that to shuffle()",
                "Floats and arrays may be random if another column, such as an id, tells every row apart",
            ) from cause


class _FailedBefore(Exception):
    """Stands for a row that is sound now, but that the saved digests lack."""


_SAME_ROWS = "It must give the same rows each time"
_MOST_COLLECTED = 1 << 14
_MOST_REPLAYED = 256  # The size of a row of the user's own objects is unknown.
