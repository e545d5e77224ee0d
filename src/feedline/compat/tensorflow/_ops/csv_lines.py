"""`tf.io.decode_csv`. Arrow converts the cells, and splits the lines that have no quotes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.array_utils import batched_op
from feedline.compat.tensorflow._ops.string_conversion import parse_numbers
from feedline.compat.tensorflow.errors import InvalidArgumentError

_CELL_TYPES = dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string
_SPECIAL = re.compile(rb'["\r\n]')


@dataclass(frozen=True)
class _Format:
    delimiter: bytes
    quoting: bool
    na_value: bytes
    columns: tuple[int, ...] | None


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Any]:
    """A tensor for each column, of the type of its default. An empty default makes the column required."""
    columns = None if select_cols is None else tuple(map(int, select_cols))
    rising = sorted({each for each in columns or () if each >= 0})
    if columns is not None and ([*columns] != rising or len(columns) != len(record_defaults)):
        raise ValueError(f"select_cols must rise from 0 or more, with one for each default; got {select_cols}")
    delimiter, na = (each.encode() if isinstance(each, str) else each for each in (field_delim, na_value))
    defaults = [convert(each) for each in record_defaults]
    if len(delimiter) != 1:
        raise InvalidArgumentError(f"field_delim must be one byte; got {field_delim!r}")
    for default in defaults:
        if default.dtype not in _CELL_TYPES or (default.ndim or 0) > 1 or (default.shape.num_elements() or 0) > 1:
            raise InvalidArgumentError(f"a default must be one number or string, or none; got {default!r}")
    form = _Format(delimiter, bool(use_quote_delim), na, columns)
    return list(csv_columns(convert(records, dtypes.string), *defaults, form=form))


@batched_op(lambda lines, *defaults, form: tuple(Static(each.dtype, lines.dims) for each in defaults))
def csv_columns(lines: Array, *defaults: Array, form: _Format) -> tuple[Array, ...]:
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = lines.reshape(-1).tolist()
    joined = b"".join(texts)
    if b"\n" in joined or b"\r" in joined or (form.quoting and b'"' in joined) or not all(texts):
        rows = pa.array([_split(text, form) for text in texts], pa.list_(pa.large_binary()))
    else:
        rows = pc.split_pattern(pa.array(texts, pa.large_binary()), form.delimiter)
    offsets, indices = rows.offsets.to_numpy(), form.columns or range(len(defaults))
    widths = np.diff(offsets)
    if len(wrong := np.flatnonzero(widths <= indices[-1] if form.columns else widths != len(indices))):
        line = texts[wrong[0]]
        # The datasets of CSV files hand over an empty line as one empty field, in quotes.
        found = "is blank" if line.strip() in (b"", b'""') else f"{line[:80]!r} has {widths[wrong[0]]} fields"
        raise ValueError(f"the line {found}; expected {indices[-1] + 1} fields, with {form.delimiter!r} between them")
    return tuple(
        _column(rows.values.take(offsets[:-1] + index), default, index, form.na_value).reshape(lines.shape)
        for index, default in zip(indices, defaults)
    )


@functools.cache
def _cell_pattern(delimiter: bytes, quoting: bool) -> re.Pattern[bytes]:
    """Matches a cell and its delimiter. Line breaks before a cell are passed over."""
    end = re.escape(delimiter)
    quoted, plain = (rb'"((?:[^"]|"")*)"', rb'[^"\r\n%b]*' % end) if quoting else (rb"(?!)()", rb"[^\r\n%b]*" % end)
    return re.compile(rb"[\r\n]*(?:%b|(%b))(?:%b|\Z)" % (quoted, plain, end))


def _split(line: bytes, form: _Format) -> list[bytes]:
    match, at = _cell_pattern(form.delimiter, form.quoting).match, 0
    cells: list[bytes] = []
    while line[at:].strip(b"\r\n"):
        if form.columns and len(cells) > form.columns[-1]:
            return cells
        special = _SPECIAL.search(line, at)
        if (end := line.rfind(form.delimiter, at, special.start() if special else len(line))) >= 0:
            cells += line[at:end].split(form.delimiter)
            at = end + 1
            continue
        if (found := match(line, at)) is None:
            raise ValueError(
                f"field {len(cells)} of the line {line[:80]!r} has a line break or a stray quote. Quote the whole "
                "field and double the quotes inside it, or pass use_quote_delim=False"
            )
        cells.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
        at = found.end()
    return cells + [b""] * line.endswith(form.delimiter)


def _column(cells: Any, default: Array, index: int, na_value: bytes) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    given = pc.invert(pc.is_in(cells, pa.array([b"", na_value], cells.type)))
    result = np.empty(len(cells), default.dtype)
    if given.false_count:
        if not default.size:
            raise ValueError(f"field {index} is required, but a line lacks it; give it a default")
        result[:] = default.reshape(())
        cells = cells.filter(given)
    dtype = dtypes.as_dtype(default.dtype)
    try:
        values = cells.to_numpy(zero_copy_only=False) if dtype is dtypes.string else parse_numbers(cells, dtype=dtype)
    except ValueError as error:
        raise ValueError(f"field {index} is not a valid {dtype.name} ({error}); change its default's type") from None
    result[given.to_numpy(zero_copy_only=False)] = values
    return result
