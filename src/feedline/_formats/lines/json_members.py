"""The usual JSON objects as columns, parsed by the core without the GIL."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._columns.schema import TEXT_TYPES, Field, Schema
from feedline._columns.text import Stored, Text
from feedline._core import json_lines


class Member(NamedTuple):
    """What some lines hold under one key."""

    rows: Array
    """The lines where it has a value other than null."""
    sources: Text
    """The JSON of each of those values."""
    column: Stored | None
    """The values, if all are numbers, bools or str of one type, or flat lists of them."""

    def parsed(self, lines: int) -> list[Any]:
        """The value on each line as Python's own, or None."""
        values = [None] * lines
        for row, value in zip(self.rows.tolist(), json.loads(f"[{','.join(self.sources)}]")):
            values[row] = value
        return values


def read_members(lines: Text | None, names: Iterable[str], schema: Schema | None = None) -> dict[str, Member] | None:
    """With no names, all keys. None unless every line is surely sound, and holds the types that a schema expects."""
    if lines is None or (schema and not all(map(_is_simple, schema.values()))):
        return None
    keys = {name.encode(errors="surrogatepass"): schema[name] if schema else None for name in names}
    wanted = [(key, _core_type(field) if field else None, bool(field and field.shape)) for key, field in keys.items()]
    if (found := json_lines.read_members(lines.data, lines.flat, wanted)) is None:
        return None
    return {
        key.decode(errors="surrogatepass"): Member(rows, lines.with_spans(sources), _column(*parts))
        for key, (rows, sources, *parts) in found.items()
    }


def _is_simple(field: Field) -> bool:
    return not field.nested and len(field.shape) <= 1 and field.type != "uint64"


def _core_type(field: Field) -> str:
    return "U" if field.type in TEXT_TYPES else {"b": "?", "f": "d"}.get(field.dtype.kind, "l")


def _column(values: Array | None, text: Array | None, offsets: Array | None) -> Stored | None:
    if values is None:
        return None
    column = values if offsets is None else Ragged(values, offsets)
    return column if text is None else Text(text, column, is_str=True)


def to_arrow(member: Member, lines: int) -> Any:
    """A member that a schema declared, with a null for each line that lacks it."""
    import pyarrow as pa

    from feedline._columns.to_arrow import column_to_arrow

    if member.column is None:
        return pa.nulls(lines)
    array = column_to_arrow(member.column)
    if len(array) == lines:
        return array
    places = np.full(lines, -1)
    places[member.rows] = np.arange(len(array))
    return array.take(pa.array(places, mask=places < 0))
