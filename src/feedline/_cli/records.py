"""What the commands ask of a file format."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from feedline._api.dataset import Dataset
from feedline._cli.arguments import Reading
from feedline._cli.census import Census, take_census
from feedline._columns.schema import Schema
from feedline._io.files import file_version
from feedline._protocols.content import DecompressingReader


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
    payload: str | None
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


class Records(abc.ABC):
    """Some files of one format. A format need only say how to read its rows."""

    title: str
    reader: str
    """The public function that reads them."""
    argument = "files"
    """What that function calls them."""
    has_splits = False
    takes_schema = True
    """Whether `rows` applies a schema. If not, `convert` does."""

    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        self.paths, self.reading = list(paths), reading

    @abc.abstractmethod
    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        """Every row, as it is stored unless there is a schema."""

    @property
    def payload(self) -> str | None:
        """What each record is, in a format that has several kinds."""
        return None

    def codecs(self) -> set[str]:
        return {"none"}

    def _codecs_by_content(self) -> set[str]:
        found = set()
        for path in self.paths:
            with DecompressingReader(path, "auto") as content:
                found.add(content.codec or "none")
        return found

    def options(self) -> dict[str, Any]:
        """The keyword arguments that `reader` needs."""
        return {}

    def first_rows(self, count: int) -> Dataset:
        """Up to `count` rows as they are stored, reading little more than those."""
        return self.rows().take(count)

    def census(self, rows: Dataset, advance: Callable[[int], None], *, as_stored: bool) -> Census:
        """What the result of `rows` holds."""
        return take_census(rows, advance)

    def summarize(self) -> Summary:
        """Read every record."""
        return self._summary_of(take_census(self.rows()))

    def _summary_of(self, census: Census) -> Summary:
        features, schema, notes = {}, {}, []
        for name, found in census.columns.items():
            missing = census.rows - found.present
            kinds = sorted(found.kinds or {found.fallback.type})
            features[name] = Feature(kinds, found.length or (0, 0), found.steps, missing)
            if found.field is None:
                notes.append(f"Left out of the schema: column {name!r} is {found.describe()}.")
            elif missing:
                notes.append(f"Left out of the schema: column {name!r} is {found.field}, and needs a default.")
            else:
                schema[name] = str(found.field)
        # A schema that leaves a column out would hide it.
        arguments = [self.argument, *["schema"] * (self.takes_schema and bool(schema) and not notes)]
        arguments += [f"{name}={value!r}" for name, value in self.options().items()]
        return self._summary(census.rows, features, schema, {}, arguments, notes)

    def _summary(
        self,
        rows: int,
        features: dict[str, Feature],
        schema: dict[str, str],
        defaults: dict[str, Any],
        arguments: list[str],
        notes: list[str],
    ) -> Summary:
        size, call = sum(file_version(path).size for path in self.paths), f"fl.{self.reader}({', '.join(arguments)})"
        codecs = sorted(self.codecs())
        return Summary(
            self.title, self.payload, self.paths, rows, size, codecs, features, schema, defaults, call, notes
        )
