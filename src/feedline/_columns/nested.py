"""Nested values (structs, maps, and lists that hold those or nulls) and the finding of their type."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.column import ABSENT, FeatureList
from feedline.errors import Hint, InvalidValueError


class MapValue(list[tuple[Any, Any]]):
    """A map's keys and values. It has a type of its own so that it is not taken for an array."""


def struct_string(members: Mapping[str, object]) -> str:
    names = (name if name.isascii() and name.isidentifier() else json.dumps(name) for name in members)
    return "{" + ", ".join(f"{name}: {kind}" for name, kind in zip(names, members.values())) + "}"


def holds_objects(values: Iterable[Any]) -> bool:
    """Whether the values of a column are more than numbers, text, arrays of those and feature lists."""
    return any(map(_is_object, values))


def _is_object(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.hasobject and not set(map(type, value.flat)) <= {bytes, str}
    if isinstance(value, FeatureList):
        return any(not isinstance(step, np.ndarray) or _is_object(step) for step in value)
    return isinstance(value, dict | list)


def as_python(value: Any) -> Any:
    """The value with Python's lists and numbers in place of NumPy's."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return {name: as_python(item) for name, item in value.items()}
    if isinstance(value, MapValue):
        return [(as_python(key), as_python(item)) for key, item in value]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.tolist()
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(as_python, value))
    return None if value is ABSENT else value


def stored_size(value: Any) -> int:
    """About how many bytes a nested value takes in a file."""
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.nbytes
    if isinstance(value, dict | list | tuple | np.ndarray):
        return sum(map(stored_size, value.values() if isinstance(value, dict) else value))
    return 8


def common_number(types: Iterable[str]) -> str | None:
    """The type for numbers of all these types. Whether it holds each one exactly is for the cast to check."""
    if "bool" in (types := set(types)) and len(types) > 1:
        return None
    whole = all("int" in name for name in types)
    return "uint64" if whole and "uint64" in types else np.result_type(*types).name


class TypeInference:
    """Finds one type for all the values that are added. Every axis is taken to vary."""

    def __init__(self) -> None:
        self._kinds: set[str] = set()
        self._nulls = False
        self._members: dict[str, TypeInference] = {}
        self._parts: dict[str, TypeInference] = {}
        """The items of lists, and the keys and values of maps."""

    def add(self, values: Iterable[Any]) -> TypeInference:
        groups: dict[type, list[Any]] = {}
        for value in values:
            groups.setdefault(type(value), []).append(value)
        self._nulls |= groups.pop(type(None), None) is not None
        groups.pop(type(ABSENT), None)
        for kind, group in groups.items():
            if issubclass(kind, MapValue):
                self._add_pairs(list(itertools.chain.from_iterable(group)))
            elif issubclass(kind, dict):
                self._add_dicts(group)
            elif issubclass(kind, list | tuple | np.ndarray):
                self._kinds.add("list")
                self._part("items").add(itertools.chain.from_iterable(map(_telling_items, group)))
            else:
                self._kinds.add(_scalar_type(kind, group))
        return self

    def _part(self, name: str) -> TypeInference:
        return self._parts.setdefault(name, TypeInference())

    def _add_pairs(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        self._kinds.add("map")
        self._part("keys").add(key for key, _ in pairs)
        self._part("values").add(value for _, value in pairs)

    def _add_dicts(self, dicts: Sequence[dict[Any, Any]]) -> None:
        members: dict[Any, list[Any]] = {}
        for name, value in itertools.chain.from_iterable(each.items() for each in dicts):
            members.setdefault(name, []).append(value)
        if not all(isinstance(name, str) for name in members):
            return self._add_pairs([(key, value) for key, values in members.items() for value in values])
        # An empty dict may be a map as well.
        self._kinds.add("struct" if members else "{}")
        for name, values in members.items():
            self._members.setdefault(name, TypeInference()).add(values)

    def type_string(self, path: str = "") -> str:
        """Raises ValueError, naming the place within the values, if they have no one type."""
        inner, depth, nulls = self, 0, False
        while inner._kinds == {"list"}:
            inner, depth = inner._parts["items"], depth + 1
            nulls |= inner._nulls
        element = inner._element(path + "[]" * depth)
        # Within a struct or a map anything may be null, so it goes without saying.
        suffix = "?" * (nulls and not path and element.isalnum() and element != "null")
        return element + suffix + (f"[{','.join('?' * depth)}]" if depth else "")

    def _element(self, path: str) -> str:
        kinds = self._kinds - {"{}"} if self._kinds & {"struct", "map"} else self._kinds
        if kinds in ({"struct"}, {"{}"}):
            return struct_string({name: each.type_string(f"{path}.{name}") for name, each in self._members.items()})
        if kinds == {"map"}:
            keys, values = (self._parts[name].type_string(f"{path}.{name}") for name in ("keys", "values"))
            return f"map<{keys}, {values}>"
        if kinds in (set(), {"str"}, {"bytes"}):
            return min(kinds, default="null")
        if kinds <= _NUMBERS and (number := common_number(kinds)):
            return number
        found = " and ".join(sorted(kind.replace("{}", "struct") for kind in kinds))
        remedy = "give them one type" if len(kinds) > 1 else "make them numbers or text"
        raise InvalidValueError(
            f"its values{f' at {path}' if path else ''} are {found}", Hint(f"{remedy} with map", "map")
        )


_NUMBERS = {np.dtype(code).name for code in "?bhiqBHIQefd"}


def _telling_items(items: Any) -> Any:
    """Of an array of numbers, the first entry tells all."""
    return np.atleast_1d(items)[:1] if isinstance(items, np.ndarray) and not items.dtype.hasobject else items


def _scalar_type(kind: type, values: list[Any]) -> str:
    for python, name in (str, "str"), (bytes, "bytes"), (bool, "bool"), (float, "float64"):
        if issubclass(kind, python):
            return name
    if issubclass(kind, int):
        return "int64" if max(values) < 2**63 else "uint64"
    return np.dtype(kind).name if issubclass(kind, np.generic) else kind.__name__
