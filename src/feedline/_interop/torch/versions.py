"""Wrapping a trainer's public functions, and refusing the releases for which that does not work."""

from __future__ import annotations

import contextlib
import functools
import operator
import re
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from feedline._interop.call_stack import Modules, called_by
from feedline.errors import PlanError

_refusals: dict[Modules, tuple[str, str]] = {}


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_supported(library: ModuleType, oldest: str, newest: str, names: Iterable[str], readers: Modules) -> bool:
    """Whether it is recent enough and has all these dotted names. If not, `readers` may not read a dataset."""
    name, version = library.__name__.partition(".")[0], getattr(library, "__version__", "of this version")
    with contextlib.suppress(AttributeError):
        if release(version) >= release(oldest) and operator.attrgetter(*names)(library):
            return True
    cause = f"{name} {version} would lose or repeat rows of to_torch()"
    _refusals[readers] = cause, f"Install {name} {oldest} to {newest}"
    return False


def refuse_unsupported_readers() -> None:
    for readers, refusal in _refusals.items():
        if called_by(readers):
            raise PlanError(*refusal)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Send the calls of a function or method through `wrapper`, whose first argument is the original."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, wrapped)
