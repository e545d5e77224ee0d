"""`tf.nest`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from feedline.compat.tensorflow._graph import nest as _nest
from feedline.compat.tensorflow._graph.failures import Unsupported, missing_from

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]
__getattr__ = missing_from("tf.nest")


def is_nested(seq: Any) -> bool:
    return _nest.is_nested(seq)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    leaves = _nest.flatten(structure)
    if expand_composites and any(not leaf._spec._dense for leaf in leaves if hasattr(leaf, "_packed")):
        raise Unsupported("tf.nest does not expand ragged or sparse tensors")
    return leaves


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but there are {len(flat_sequence)} values")
    return _nest.pack(structure, flat_sequence)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    if check_types and is_nested(nest1) and is_nested(nest2) and isinstance(nest1, list) != isinstance(nest2, list):
        raise TypeError(f"a {type(nest1).__name__} and a {type(nest2).__name__} are different structures")
    try:
        _nest.check_alike(nest1, nest2)
    except TypeError as error:
        raise ValueError(str(error)) from None


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _nest.pack(structure[0], list(map(func, *(flatten(each, expand_composites) for each in structure))))
