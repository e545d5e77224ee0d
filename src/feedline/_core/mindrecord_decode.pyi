from typing import Any, TypeAlias

from feedline._columns.column import Array

_Records: TypeAlias = tuple[Array, Array, Array] | None

class Plan:
    """Each wanted field is (name, type, its place among the blob fields or -1, fixed elements, whether it varies)."""

    def __init__(self, wanted: list[tuple[str, str, int, int, bool]], blob_fields: int, packed: bool, /) -> None: ...

def decode(plan: Plan, rows: int, raw: _Records, blob: _Records, /) -> tuple[list[Any], dict[int, tuple[bool, str]]]:
    """Decode records, given as (data, starts, sizes) with their length prefixes: (columns, problems).

    A column is the (data, spans) of a Text, or (the bytes of its numbers, the elements of each row's array). A problem
    is (whether it lies in the blob record, what is wrong), by row. If there are any, the columns are of no use.
    """

def walk(data: Array, limit: int, /) -> Array:
    """The bounds of the whole records at the start of the data, at most `limit` of them."""
