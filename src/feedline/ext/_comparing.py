"""Comparing rows exactly, for the contract checks."""

from __future__ import annotations

import contextlib
import itertools
import pickle
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Exact:
    """A value that equals another only if their types, shapes and bits do."""

    key: Hashable
    text: str = field(compare=False)

    @classmethod
    def of(cls, value: Any, label: str = "") -> Exact:
        return cls((label, _key(value)), f"{label}{value!r:.200}")


def _key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, _key(list(value.flat)) if value.dtype.hasobject else value.tobytes()
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    return tuple(map(_key, value)) if isinstance(value, list | tuple) else repr(value)


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def require_same(found: Sequence[Exact], expected: Sequence[Exact]) -> None:
    for number, pair in enumerate(itertools.zip_longest(found, expected)):
        if pair[0] != pair[1]:
            got, wanted = (each.text if each else "no row" for each in pair)
            raise AssertionError(f"at row {number}, expected {wanted}, but got {got}")


@contextlib.contextmanager
def rule(text: str) -> Iterator[None]:
    """Puts the rule that was being checked before any failure."""
    try:
        yield
    except Exception as error:
        found = str(error) if isinstance(error, AssertionError) else f"it raised {error!r}"
        raise AssertionError(f"{text}: {found}") from error


def pickled_copy(value: _Value) -> _Value:
    import cloudpickle

    copy: _Value = pickle.loads(cloudpickle.dumps(value))
    return copy
