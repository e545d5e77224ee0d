"""Finding out which library is calling, where it does not say. A forked worker still has its parent's calls."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, TypeAlias

Modules: TypeAlias = str | tuple[str, ...]
"""The beginnings of modules' names."""


def callers(modules: Modules, function: str | None = None) -> Iterator[FrameType]:
    """Innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if str(frame.f_globals.get("__name__")).startswith(modules) and function in (None, frame.f_code.co_name):
            yield frame


def called_by(modules: Modules, function: str | None = None) -> bool:
    return any(callers(modules, function))


def caller_locals(modules: Modules, function: str) -> dict[str, Any]:
    return next((dict(frame.f_locals) for frame in callers(modules, function)), {})
