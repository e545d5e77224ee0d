"""A pandas or Polars frame, an Arrow table or a Hugging Face dataset as a source."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from feedline._columns.arrow import coerce_columns
from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.row_ids import describe_row, file_id, make_row_ids
from feedline._formats.memory.frame_columns import ArrowColumn, NumpyColumn, arrow_columns
from feedline._formats.memory.source import sample_digest, sampled_rows
from feedline._io.digests import BUDGET
from feedline._protocols.source import TableSource
from feedline._protocols.table import FunctionTable, Table
from feedline.errors import SchemaError

Named = tuple[str, ArrowColumn | NumpyColumn]
_ROWS_MEASURED = 8


@dataclass
class Frame:
    """The columns of any kind of frame."""

    named: Iterable[Named]
    length: int
    rows: Array | None = None
    """Where each row is stored, if not in order."""
    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    encoded: dict[str, ArrowColumn] = field(default_factory=dict)
    """The files' bytes, for the columns whose values are decoded objects."""
    immutable: bool = False

    def __post_init__(self) -> None:
        self.columns: dict[str, ArrowColumn | NumpyColumn] = {}
        for name, column in self.named:
            if self.columns.setdefault(name, column) is not column:
                raise SchemaError(f"the frame has two columns that would be called {name!r}", "Rename or drop one")
        if not self.columns:
            raise SchemaError("the frame has no columns")
        self._digests: list[tuple[str, str]] | None = None

    def digests(self) -> list[tuple[str, str]]:
        if self._digests is None or not self.immutable:
            # In the order of the files, which may be far larger than memory.
            rows = self.length if self.rows is None else np.sort(self.rows).astype(np.int64)
            budget = BUDGET // len(self.columns)
            self._digests = [(f"column {name!r}", each.digest(rows, budget)) for name, each in self.columns.items()]
            order = 0 if self.rows is None else crc32(self.rows.astype("<i8").data)
            self._digests.append(("the order of the rows", f"{order:08x}"))
        return self._digests


class FrameSource(TableSource):
    """`name` is the public function, and `open_frame` finds the columns of `given`."""

    def __init__(self, name: str, given: Any, open_frame: Callable[[Any], Frame]) -> None:
        self.name, self.given, self._open = name, given, open_frame
        self._undecoded: frozenset[str] = frozenset()
        self._choose(tuple(self._frame.columns))

    @functools.cached_property
    def _frame(self) -> Frame:
        return self._open(self.given)

    def __getstate__(self) -> dict[str, Any]:
        """A memory-mapped dataset is pickled as its files' names, whereas its columns would be copied."""
        return {name: value for name, value in vars(self).items() if name != "_frame"}

    def _choose(self, names: tuple[str, ...]) -> None:
        self._names = names
        fields = {name: column.field for name, column in self._columns().items() if column.field}
        self.schema = fields if len(fields) == len(names) else None

    def _columns(self) -> dict[str, ArrowColumn | NumpyColumn]:
        frame = self._frame
        return {name: (frame.encoded if name in self._undecoded else frame.columns)[name] for name in self._names}

    def _with(self, names: tuple[str, ...], undecoded: frozenset[str]) -> FrameSource:
        source = copy.copy(self)
        vars(source).update(_frame=self._frame, _undecoded=undecoded)
        source._choose(names)
        return source

    def project(self, columns: Sequence[str]) -> FrameSource:
        return self._with(tuple(columns), self._undecoded) if columns and set(columns) < set(self._names) else self

    def known_column_names(self) -> tuple[str, ...]:
        return self._names

    def classes_by_column(self) -> dict[str, tuple[str, ...]]:
        return self._frame.classes

    def undecoded(self, column: str) -> FrameSource:
        return self._with(self._names, self._undecoded | {column}) if column in self._frame.encoded else self

    def describe(self) -> str:
        chosen = f", columns={list(self._names)}" if len(self._names) < len(self._frame.columns) else ""
        return f"{type(self.given).__name__} of {self._frame.length} rows{chosen}"

    # States of 0.1.0 hold the next two, as those of arrays and of an object with `__getitem__` are.

    def options(self) -> str:
        names = f"{', '.join(self._frame.columns)}; " if self.name == "from_arrays" else ""
        return f"{names}{self._frame.length} rows"

    def fingerprints(self) -> list[tuple[str, str]]:
        if self.name != "from_arrays" or self._frame.immutable:
            return []
        blocks = self._read(self._frame.columns, sampled_rows(self._frame.length))
        return [
            (f"column {name!r}", sample_digest(value for block in blocks for value in block.columns.get(name, ())))
            for name in self._frame.columns
        ]

    def digests(self) -> list[tuple[str, str]]:
        return self._frame.digests()

    def cache_identity(self) -> object:
        return [self.digests(), [each.values for each in self._frame.columns.values() if isinstance(each, NumpyColumn)]]

    def open_table(self) -> Table:
        length, read = self._frame.length, partial(self._read, self._columns())
        # One row is enough to size the first block, and more could be costly to decode.
        rows = min(length, 1 if self.schema is None else _ROWS_MEASURED)
        sample = read(np.arange(rows) * length // max(rows, 1))
        return FunctionTable(length, read, sum(block.nbytes for block in sample) / max(rows, 1) or Table.row_bytes)

    def _read(self, columns: dict[str, ArrowColumn | NumpyColumn], positions: Array) -> list[Block]:
        if not len(positions):
            return []
        rows = positions if self._frame.rows is None else self._frame.rows[positions].astype(np.int64)
        row_ids = make_row_ids(file_id(f"{self.name}({type(self.given).__name__})"), 0, positions)
        fitters = {name: column.fitter(rows, positions) for name, column in columns.items()}
        return coerce_columns(fitters, row_ids, partial(describe_row, row_ids))


def arrow_frame(table: Any) -> Frame:
    """Of a table, a record batch or a Polars frame, all of which share their buffers."""
    table = table if isinstance(table, pa.Table) else pa.table(table)
    return Frame(arrow_columns(table.schema, table.columns), table.num_rows)


def pandas_frame(frame: Any, *, as_arrays: bool) -> Frame:
    """With `as_arrays`, values are as NumPy has them. Otherwise they are as in a Parquet file of the frame."""
    index = frame.index
    levels = [] if as_arrays else [name for name in index.names if name is not None and name not in frame.columns]
    series = [*((name, index.get_level_values(name)) for name in levels), *frame.items()]
    return Frame((each for name, values in series for each in _pandas(_name(name), values, as_arrays)), len(frame))


def _name(name: Any) -> str:
    """The levels of a MultiIndex are joined as the members of a struct are."""
    return ".".join(str(level) for level in name if level != "") if isinstance(name, tuple) else str(name)


def _pandas(name: str, values: Any, as_arrays: bool) -> Iterator[Named]:
    in_numpy = isinstance(values.dtype, np.dtype)
    array = None if in_numpy and (as_arrays or values.dtype.kind in "biuf") else _as_arrow(values)
    if array is None or (as_arrays and (array.null_count or not _is_plain(array.type))):
        yield name, NumpyColumn(name, values.to_numpy() if not as_arrays else values)
    else:
        yield from arrow_columns([pa.field(name, array.type)], [array])


def _as_arrow(values: Any) -> Any:
    """None if no Arrow type holds all the values."""
    try:
        if values.dtype == object:
            # A NaN stands for a missing value of the column, but within a list it is a number.
            array = pa.array(values.to_numpy(), mask=np.asarray(values.isna()), from_pandas=False)
        else:
            array = pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _is_plain(kind: Any) -> bool:
    """Whether NumPy and Arrow give the same values for it."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string()) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
