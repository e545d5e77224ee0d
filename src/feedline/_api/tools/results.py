"""What the file tools return."""

from __future__ import annotations

import dataclasses
import reprlib
from dataclasses import dataclass
from typing import Any

from feedline._columns.schema import Field
from feedline._protocols.recovery import Fault

_BRIEF = reprlib.Repr()
_BRIEF.maxlist, _BRIEF.maxdict, _BRIEF.maxstring, _BRIEF.maxother = 3, 12, 200, 400


@dataclass(frozen=True, repr=False)
class _Result:
    format: str
    """The name of the format, such as "TFRecord" or "JSON Lines"."""
    files: list[str]
    """The paths of the files."""
    rows: int
    """The number of rows."""

    def __repr__(self) -> str:
        """Long lists, as of files and faults, are cut short."""
        fields = (f"{field.name}={_BRIEF.repr(getattr(self, field.name))}" for field in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
class InspectResult(_Result):
    """What `inspect` found: the format, size and features of some files."""

    payload: str | None
    """For TFRecord, "example", "sequence_example" or "raw"."""
    bytes: int
    """The size of the files on disk."""
    codecs: list[str]
    """The compressions in use, such as "gzip" or "none"."""
    features: dict[str, dict[str, Any]]
    """For each column: `kinds`, the fewest and most values (`length`) and `steps`, and a count of rows `missing`."""
    schema: dict[str, str | Field]
    """A schema that the readers take. `notes` names each column that it leaves out."""
    call: str
    """Python that reads the files."""
    notes: list[str]
    """Remarks for the reader, as sentences."""


@dataclass(frozen=True, repr=False)
class StatsResult(_Result):
    """What `stats` found: a summary of the values in each column."""

    columns: dict[str, dict[str, Any]]
    """For each column: `kinds`, `missing`, `numbers`, `length`, `text_length` and `classes`."""


@dataclass(frozen=True, repr=False)
class VerifyResult(_Result):
    """What `verify` found. It is true if the files are sound. `rows` counts the good ones."""

    ok: bool
    """Whether the files are sound."""
    bytes: int
    """The size of the files on disk."""
    faults: list[Fault]
    """Each thing that is wrong with them."""
    repairable: bool
    """Whether there is damage that `repair` can leave behind."""

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True, repr=False)
class RepairResult(_Result):
    """The copy that `repair` wrote, and what is not in it."""

    lost: list[Fault]
    """The damage that was left out of the copy."""


@dataclass(frozen=True, repr=False)
class ConvertResult(_Result):
    """The files that `convert` wrote, and their rows and columns."""

    schema: dict[str, str]
    """The type of each column that has one, under its new name."""
    renamed: dict[str, str]
    """The new name of each column that was renamed, by its old name."""
