"""What is known of a pipeline so far, where that decides whether the layer gives TensorFlow's result."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from feedline.compat.tensorflow._real.translation.failures import Untranslatable


class Trait(enum.Flag):
    NONE = 0
    FAILS = enum.auto()
    """An element may fail."""
    HOLDS_FAILURES = enum.auto()
    """A stage that counts or holds elements has come after one that may fail."""
    RECORDS = enum.auto()
    """It reads files in which TensorFlow does not go on after damage."""
    OPENS_FILES = enum.auto()
    URLS = enum.auto()
    SEEDED = enum.auto()
    """Its order depends on how many passes TensorFlow would have started."""
    REPEATS_SEEDED = enum.auto()
    COUNTS_CALLS = enum.auto()
    """A map's seeded draws follow from how often it has been called in the pass."""
    STOPS_COUNTING = enum.auto()
    """A later stage may not read that map to its end."""
    OTHER_DRAWS = enum.auto()
    """A map has seeded draws, and feedline's are not TensorFlow's."""
    BATCHED = enum.auto()
    HEAVY = enum.auto()
    """An element is so much work that Python's time for each does not count."""


@dataclass
class Context:
    """Of the dataset operation that is being translated."""

    traits: Trait
    in_function: bool
    parallel: bool = False
    """Whether TensorFlow calls its function on several elements at once."""
    salt: int = 0
    """Tells it from the other stages of its pipeline, alike in every run."""
    call: Any = None
    """The number of the call of its function, as a tensor, where `counted_draws` keeps one."""


_current: ContextVar[Context | None] = ContextVar("translation", default=None)


def context() -> Context:
    return _current.get() or Context(Trait.NONE, in_function=False)


def note(traits: Trait) -> None:
    context().traits |= traits


def traits_of(value: Any) -> Trait:
    found = Trait.NONE
    for each in value if isinstance(value, list | tuple) else ():
        found |= traits_of(each)
    array = getattr(value, "__dict__", {}).get("array")
    if array is not None and array.dtype.hasobject and any(map(_is_url, array.flat)):
        found |= Trait.URLS
    return found | getattr(value, "__dict__", {}).get("_traits", Trait.NONE)  # type: ignore[no-any-return]


def _is_url(text: Any) -> bool:
    return isinstance(text, bytes) and b"://" in text[:16] and not text.startswith(b"file://")


@contextlib.contextmanager
def stage(inputs: Any) -> Iterator[Context]:
    """The traits of a dataset inside a function are also those of the stage that has the function."""
    outer = _current.get()
    own = Context(traits_of(inputs), in_function=outer is not None)
    token = _current.set(own)
    try:
        yield own
    finally:
        _current.reset(token)
    if (Trait.OPENS_FILES | Trait.URLS) in own.traits:
        raise Untranslatable("it may read files that are not local")
    note(own.traits)
