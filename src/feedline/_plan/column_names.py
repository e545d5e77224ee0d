"""Checks on the names of columns."""

from __future__ import annotations

from collections.abc import Iterable

from feedline._columns.schema import LEAVE_OUT, no_such_column
from feedline.errors import SchemaError


def renamed(columns: Iterable[str], names: dict[str, str]) -> list[str]:
    columns = list(columns)
    present = set(columns)
    for old in names:
        if old not in present:
            raise SchemaError(no_such_column(old, columns))
    new = [names.get(name, name) for name in columns]
    check_distinct(new)
    return new


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise SchemaError(f"two columns would be called {name!r}", LEAVE_OUT, "or rename one")
        seen.add(name)
