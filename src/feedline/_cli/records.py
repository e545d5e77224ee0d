"""What the commands ask of a file format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from feedline.dataset import Dataset


@dataclass
class Feature:
    kinds: list[str]
    length: tuple[int, int]
    """The fewest and the most values, in the rows (or steps) that have it."""
    steps: tuple[int, int] | None
    """The fewest and the most steps, for a feature list."""
    missing: int


@dataclass
class Summary:
    """What `inspect --json` prints, so scripts rely on these names."""

    format: str
    payload: str
    files: list[str]
    rows: int
    bytes: int
    codecs: list[str]
    features: dict[str, Feature]
    schema: dict[str, str]
    defaults: dict[str, Any]
    """For the names in the schema that some rows lack."""
    call: str
    """Python that reads the files."""
    notes: list[str]


class Records(Protocol):
    """Some files of one format."""

    def summarize(self) -> Summary:
        """Read every record."""

    def first_rows(self, count: int) -> Dataset:
        """Up to `count` rows as they are stored, reading little more than those."""
