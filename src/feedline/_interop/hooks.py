"""Adapting to a library that may be imported before feedline, after it or never."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, adapt: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        adapt(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, adapt))


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Send the calls of a function or method through `wrapper`, whose first argument is the original."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, wrapped)


class _Watcher:
    """Finds one module as the other finders would, and adapts it once it has run."""

    def __init__(self, name: str, adapt: Callable[[ModuleType], None]) -> None:
        self._name, self._adapt, self._finding = name, adapt, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec is not None and spec.loader is not None:
            wrap(spec.loader, "exec_module", self._run)
        return spec

    def _run(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        # One loader may serve a whole archive.
        if module.__name__ == self._name:
            self._adapt(module)
