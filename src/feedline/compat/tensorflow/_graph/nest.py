"""Nests of tuples, named tuples, dicts and (where asked) lists. A dict's leaves go in the order of its keys, sorted."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any


def is_nested(value: Any, *, lists: bool = True) -> bool:
    """In a dataset's elements a list is a leaf, which becomes one tensor."""
    return isinstance(value, tuple | Mapping) or (lists and isinstance(value, list))


def flatten(structure: Any, *, lists: bool = True) -> list[Any]:
    if not is_nested(structure, lists=lists):
        return [structure]
    items = (structure[key] for key in sorted(structure)) if isinstance(structure, Mapping) else structure
    return [leaf for item in items for leaf in flatten(item, lists=lists)]


def pack(structure: Any, leaves: Iterable[Any], *, lists: bool = True) -> Any:
    return _pack(structure, iter(leaves), lists)


def _pack(structure: Any, leaves: Iterator[Any], lists: bool) -> Any:
    if not is_nested(structure, lists=lists):
        return next(leaves)
    if isinstance(structure, Mapping):
        packed = {key: _pack(structure[key], leaves, lists) for key in sorted(structure)}
        return (OrderedDict if isinstance(structure, OrderedDict) else dict)((key, packed[key]) for key in structure)
    items = [_pack(item, leaves, lists) for item in structure]
    return type(structure)(*items) if hasattr(structure, "_fields") else type(structure)(items)


def map_leaves(function: Callable[..., Any], *structures: Any, lists: bool = True) -> Any:
    for other in structures[1:]:
        check_alike(structures[0], other, lists=lists)
    leaves = map(function, *(flatten(structure, lists=lists) for structure in structures))
    return pack(structures[0], list(leaves), lists=lists)


def check_alike(one: Any, other: Any, *, lists: bool = True) -> None:
    if _skeleton(one, lists) != _skeleton(other, lists):
        raise TypeError(f"these have different structures: {one!r:.100} and {other!r:.100}")


def _skeleton(structure: Any, lists: bool) -> Any:
    if not is_nested(structure, lists=lists):
        return None
    if isinstance(structure, Mapping):
        return {key: _skeleton(item, lists) for key, item in structure.items()}
    return [_skeleton(item, lists) for item in structure]
