"""What the functions return. `format` is a title such as "TFRecord" or "JSON Lines"."""

from __future__ import annotations

import dataclasses
import reprlib
from dataclasses import dataclass
from typing import Any

from feedline._columns.schema import Field
from feedline._protocols.adapter import FeatureInfo
from feedline._protocols.recovery import Fault

_BRIEF = reprlib.Repr()
_BRIEF.maxlist, _BRIEF.maxdict, _BRIEF.maxstring, _BRIEF.maxother = 3, 12, 200, 400


class _Result:
    def __repr__(self: Any) -> str:
        """Long lists, as of files and faults, are cut short."""
        fields = (f"{field.name}={_BRIEF.repr(getattr(self, field.name))}" for field in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
class InspectResult(_Result):
    """What some files hold. `bytes` is their size on disk."""

    format: str
    payload: str | None
    """For TFRecord, "example", "sequence_example" or "raw"."""
    files: list[str]
    rows: int
    bytes: int
    codecs: list[str]
    features: dict[str, FeatureInfo]
    schema: dict[str, str | Field]
    """As the readers take it. `notes` names each column that it leaves out."""
    call: str
    """Python that reads the files."""
    notes: list[str]


@dataclass(frozen=True, repr=False)
class ColumnStats(_Result):
    """None is for what does not apply."""

    kinds: list[str]
    missing: int
    """How many rows lack the column."""
    numbers: dict[str, Any] | None
    """`min`, `max`, `mean` and `std` of the finite values, and the counts `nan` and `infinite`."""
    length: dict[str, Any] | None
    """Of the number of values in a row: `min`, `max`, `mean`, and a `histogram` of `from`, `to` and `count`."""
    text_length: dict[str, Any] | None
    """The same, of the length of each text."""
    classes: list[dict[str, Any]] | None
    """Each `value` and its `count`, the commonest first. None for floats, long text, or over 10,000 values."""


@dataclass(frozen=True, repr=False)
class StatsResult(_Result):
    """The statistics of each column of some files."""

    format: str
    files: list[str]
    rows: int
    columns: dict[str, ColumnStats]


@dataclass(frozen=True, repr=False)
class VerifyResult(_Result):
    """It is true if the files are sound."""

    format: str
    ok: bool
    files: list[str]
    rows: int
    """The good ones."""
    bytes: int
    faults: list[Fault]
    repairable: bool
    """Whether there is damage that `repair` can leave behind."""

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True, repr=False)
class RepairResult(_Result):
    """The copy that `repair` wrote, and what is not in it."""

    format: str
    files: list[str]
    rows: int
    lost: list[Fault]


@dataclass(frozen=True, repr=False)
class IndexResult(_Result):
    """One data file, and the index that was written for it."""

    path: str
    index: str
    rows: int


@dataclass(frozen=True, repr=False)
class ConvertResult(_Result):
    """The files that `convert` wrote, and their rows and columns."""

    format: str
    files: list[str]
    rows: int
    schema: dict[str, str]
    """The type of each column that has one, under its new name."""
    renamed: dict[str, str]
    """Old name to new."""


@dataclass(frozen=True, repr=False)
class SheetResult(_Result):
    """What `contact_sheet` drew. `labels` has the text under each tile."""

    file: str
    rows: int
    image: str
    """The column that was drawn."""
    labels: list[str]
    marked: list[int]
    """The tiles, from 0, that show an error in place of an image."""
