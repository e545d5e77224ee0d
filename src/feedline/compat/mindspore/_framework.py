"""Real MindSpore, where it is installed. It is imported only when the program asks for a name that the layer lacks."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

from feedline.compat._errors import Unsupported

F = TypeVar("F", bound=Callable[..., Any])
PREFIX = "feedline.compat."
real: Any = None
"""The package, once the layer has been joined to it."""
settings_made: list[Callable[[], Any]] = []
"""Calls for the real package, should it be imported later."""


def installed() -> bool:
    return importlib.util.find_spec("mindspore") is not None


def _lacking(name: str) -> str:
    return f"{name} is not part of feedline's MindSpore layer, which covers data pipelines; install mindspore to use it"


def from_real(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def find(name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        if not installed():
            raise Unsupported(_lacking(f"{module}.{name}"))
        return getattr(importlib.import_module(module), name)

    return find


def forwarded(function: F) -> F:
    """Once the real package is imported, its function of this name is called instead."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        def on_real() -> Any:
            return getattr(real, function.__name__)(*arguments, **options)

        if real is not None:
            return on_real()
        result = function(*arguments, **options)
        if not function.__name__.startswith("get_"):
            settings_made.append(on_real)
        return result

    return call  # type: ignore[return-value]


class RealModules:
    """Lets `import feedline.compat.mindspore.nn`, and the like, give the real module."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        parts = name.removeprefix(PREFIX).split(".")
        if not name.startswith(f"{PREFIX}mindspore.") or parts[1] in ("dataset", "mindrecord", "_real"):
            return None
        if sys.modules[name.rpartition(".")[0]].__name__.startswith(PREFIX) and PathFinder.find_spec(name, path):
            return None
        if not installed():
            raise ModuleNotFoundError(_lacking(".".join(parts)), name="mindspore")
        return importlib.util.find_spec(".".join(parts)) and ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(PREFIX)
        importlib.import_module(name)
        # Importing a loaded submodule by a new name would set it on its package, perhaps over a function.
        for each, loaded in list(sys.modules.items()):
            if f"{each}.".startswith(f"{name}."):
                sys.modules[PREFIX + each] = loaded
