"""The columns of a frame. Each gives rows by position from where the frame holds them."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from feedline._columns.arrow import coerce_column, stored_from_arrow
from feedline._columns.arrow_chunks import ChunkedValues, arrow_checksum
from feedline._columns.arrow_types import describe_type, flattened, is_list
from feedline._columns.column import Array, spans
from feedline._columns.schema import Field, Shape, type_string
from feedline._columns.text import Stored
from feedline._formats.memory.digests import column_digests
from feedline._formats.memory.source import as_column, gathered, joined, schema_of, with_typed_empties
from feedline._io.digests import WINDOW, stride_for, window_starts
from feedline._io.files import File
from feedline.errors import FeedlineError, InvalidValueError, SchemaError

Fitter: TypeAlias = tuple[Any, Callable[[Any], Stored]]
"""An Arrow array with a value for each row, and the function that makes a column of it, or of a part of it."""

_ROWS_MEASURED, _BYTES_AT_ONCE = 64, 8 << 20


class NumpyColumn:
    """What `from_arrays` makes of an array or a list."""

    def __init__(self, name: str, values: Any) -> None:
        column = joined(as_column(name, values))
        self.field = (schema_of({name: column}) or {}).get(name)
        self.values = with_typed_empties(column, self.field)

    def fitter(self, rows: Array, positions: Array) -> Fitter:
        return by_position(rows, lambda rows: gathered({"": self.values}, rows)[""])

    def digest(self, rows: Array | int, budget: int) -> str:
        return column_digests([self.values])[0]


def by_position(rows: Array, read: Callable[[Array], Stored]) -> Fitter:
    # `pa.array` would import pandas.
    numbers = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows, np.int64))])
    return numbers, lambda some: read(np.asarray(stored_from_arrow(some)))


class ArrowColumn:
    """A chunked array, whose values are converted as those of a Parquet file are."""

    def __init__(self, array: Any, metadata: dict[bytes, bytes] | None = None, field: Field | None = None) -> None:
        """With a `field`, the values are given that type."""
        self._array = array
        self.field: Field | None = field or _field_of(array)
        self._fit: Callable[[Any], Stored] = (
            partial(coerce_column, field=field) if field else partial(stored_from_arrow, metadata=metadata)
        )

    @functools.cached_property
    def _values(self) -> ChunkedValues:
        return ChunkedValues(self._array.chunks)

    def fitter(self, rows: Array, positions: Array) -> Fitter:
        """`rows` says where the rows at those `positions` are stored."""
        return self._values.take_rows(rows), self._fit

    def digest(self, rows: Array | int, budget: int) -> str:
        """Of some rising rows or of so many first ones, sampled as files are if they take more than `budget` bytes."""

        def take(positions: Array) -> Any:
            return self._values.take_rows(positions if isinstance(rows, int) else rows[positions])

        if not (count := rows if isinstance(rows, int) else len(rows)):
            return ""
        sample = take(np.arange(_ROWS_MEASURED) * count // _ROWS_MEASURED)
        row_bytes = max(sample.get_total_buffer_size() // _ROWS_MEASURED, 1)
        window, checksum = max(WINDOW // row_bytes, 1), 0
        starts = np.array(window_starts(count, window, stride_for(count * row_bytes, budget)))
        for some in np.array_split(starts, min(len(starts) * window * row_bytes // _BYTES_AT_ONCE + 1, len(starts))):
            checksum = arrow_checksum(take(spans(some, np.minimum(window, count - some))), checksum)
        return f"{describe_type(self._array.type)}:{checksum:08x}"


class MediaColumn(ArrowColumn):
    """The encoded files of a Hugging Face feature such as `Image`. Each row holds either the bytes or a path."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.field, self._fit = Field("bytes"), _file_contents


def _file_contents(files: Any) -> Stored:
    members = dict(zip((member.name for member in files.type), files.flatten()))
    contents = members["bytes"]
    if contents.null_count > files.null_count:
        pairs = zip(contents.to_pylist(), members["path"].to_pylist())
        found = [_read_file(path) if data is None and path else data for data, path in pairs]
        contents = pa.array(found, pa.large_binary())
    return stored_from_arrow(contents)


def _read_file(path: str) -> bytes:
    try:
        with io.BufferedReader(File(path)) as file:
            return file.read()
    except (OSError, FeedlineError) as error:
        raise InvalidValueError(f"its file {path} cannot be read ({error})", "restore the file") from error


def arrow_columns(fields: Any, arrays: Sequence[Any]) -> Iterator[tuple[str, ArrowColumn]]:
    """As in Parquet files, a struct gives a column for each member."""
    for field, array in flattened(fields, arrays, ()):
        if _has_union(field.type):
            raise SchemaError(
                f"column {field.name!r} is a {field.type}, which has no one type", "Leave it out of the table"
            )
        yield field.name, ArrowColumn(array, field.metadata)


def _has_union(kind: Any) -> bool:
    return pa.types.is_union(kind) or any(_has_union(kind.field(number).type) for number in range(kind.num_fields))


def list_shape(array: Any) -> tuple[Shape, bool]:
    """The axes of a row of a chunked array, and whether any list holds a null."""
    kind, chunks = array.type, array.chunks
    if isinstance(kind, pa.FixedShapeTensorType):
        return tuple(kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))), False
    if isinstance(kind, pa.BaseExtensionType):
        kind, chunks = kind.storage_type, [chunk.storage for chunk in chunks]
    shape, holds_nulls = list[int | None](), False
    while is_list(kind):
        # `values` costs nothing, but may hold items of rows that are null or sliced off.
        shape.append(kind.list_size if isinstance(kind, pa.FixedSizeListType) else None)
        kind, chunks = (
            kind.value_type,
            [chunk.flatten() if chunk.values.null_count else chunk.values for chunk in chunks],
        )
        holds_nulls = holds_nulls or any(chunk.null_count for chunk in chunks)
    return tuple(shape), holds_nulls


def _field_of(array: Any) -> Field | None:
    kind = array.type
    with contextlib.suppress(SchemaError):
        field = Field(describe_type(kind.value_type if pa.types.is_run_end_encoded(kind) else kind))
        shape, holds_nulls = list_shape(array)
        element = field.type + "?" * (holds_nulls and not field.nested)
        return Field(type_string(element, shape if len(shape) == len(field.shape) else field.shape))
    return None
