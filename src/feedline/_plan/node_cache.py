"""What a pass learned that later passes reuse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from feedline._columns.block import State
from feedline._columns.column import Array
from feedline._protocols.source import Source
from feedline._protocols.table import Table

Cursors: TypeAlias = dict[Source, tuple[int, Callable[[], State]]]
"""For each generator, the last record that has been read, and the state after it."""


class NodeCache:
    """The mutable part of a `Cache` or `Split` node. A pickled copy starts empty."""

    table: Table | None = None
    code: list[str] | None = None
    """The part of a cache file's label that stands for the user's code."""
    checksums: tuple[object, Array] | None = None
    """A byte for each row that was counted, after what identifies the data."""
    parts: tuple[object, list[Array]] | None = None
    """The rows of each part of a `KeyedSplit`, after what identifies the data."""

    def __init__(self) -> None:
        self.cursors: Cursors = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return NodeCache, ()
