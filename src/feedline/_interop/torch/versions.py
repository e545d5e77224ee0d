"""Refusing the releases of a trainer whose public functions cannot be wrapped."""

from __future__ import annotations

import contextlib
import operator
import re
from collections.abc import Iterable
from types import ModuleType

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
