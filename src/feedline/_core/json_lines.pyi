from collections.abc import Sequence

from feedline._columns.column import Array

def read_members(
    data: Array, spans: Array, wanted: Sequence[tuple[bytes, str | None, bool]], /
) -> dict[bytes, tuple[Array, Array, Array | None, Array | None, Array | None]] | None:
    """The rows, sources, values, text and offsets of each key. See cpp/json_lines.h.

    `wanted` has each key, any declared type, and whether it is a list. If it is empty, all keys are read.
    """
