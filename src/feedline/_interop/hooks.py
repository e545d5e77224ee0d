"""Adapting to a library that may be imported before feedline, after it or never."""

from __future__ import annotations

import functools
import importlib.util
import operator
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from feedline._interop.consumers import called_by
from feedline.errors import PlanError

_refusals: dict[tuple[str, ...], str] = {}


def when_imported(name: str, adapt: Callable[[ModuleType], None]) -> None:
    if sys.modules.get(name) is not None:
        adapt(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, adapt))


def fits(library: ModuleType, names: Iterable[str], readers: tuple[str, ...], works: str) -> bool:
    """Whether it has all these dotted names. If not, it is left as it is, and `readers` may not read a dataset."""
    try:
        operator.attrgetter(*names)(library)
    except AttributeError:
        name = readers[0].partition(".")[0]
        version = getattr(sys.modules.get(name), "__version__", "of this version")
        _refusals[readers] = f"{name} {version} would lose or repeat rows of to_torch(). Install {name} {works}"
        return False
    return True


def refuse_unfit_readers() -> None:
    for readers, message in _refusals.items():
        if any(map(called_by, readers)):
            raise PlanError(message)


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
            # A module keeps its loader, which would not pickle with the wrapper.
            getattr(module.__loader__, "__dict__", {}).pop("exec_module", None)
            self._adapt(module)
