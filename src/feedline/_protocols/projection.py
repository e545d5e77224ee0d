"""What the sources that take `columns=` share."""

from __future__ import annotations

import abc
import copy
from collections.abc import Collection, Sequence
from typing import TypeVar

from feedline._io.paths import describe_files
from feedline._protocols.source import Source

_Self = TypeVar("_Self", bound="ProjectingSource")


class ProjectingSource(Source):
    """Files of which only some columns need be decoded. A projection is a shallow copy, and so shares every cache."""

    _columns: tuple[str, ...] | None = None

    @abc.abstractmethod
    def _choose(self, columns: tuple[str, ...]) -> None:
        """Narrow `schema`, and whatever decodes rows, to these columns."""

    def _known_columns(self) -> Collection[str] | None:
        return self._columns if self.schema is None else self.schema

    def project(self: _Self, columns: Sequence[str]) -> _Self:
        known = self._known_columns()
        # A name that is not there is left for its user to complain of.
        if not columns or (known is not None and not set(columns) < set(known)):
            return self
        narrower = copy.copy(self)
        narrower._columns = tuple(columns)
        narrower._choose(narrower._columns)
        return narrower

    def describe(self, *details: str) -> str:
        columns = [f"columns={list(self._columns)}"] if self._columns else []
        return ", ".join([describe_files(self.paths), *columns, *details, *["on_corrupt='skip'"] * self.skips_damage])
