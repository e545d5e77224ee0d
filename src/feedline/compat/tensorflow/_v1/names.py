"""Building the 1.x namespaces out of the 2.x ones."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from feedline.compat.tensorflow._graph.failures import missing_from


def namespace(name: str, *bases: Any, **names: Any) -> Any:
    """An importable module below `compat.v1`. What it is not given, it looks for in `bases`."""
    module = ModuleType(f"feedline.compat.tensorflow.compat.v1.{name}")

    def inherited(attribute: str) -> Any:
        for base in () if attribute.startswith("_") else bases:
            if hasattr(base, attribute):
                return getattr(base, attribute)
        return missing_from(f"tf.{name}")(attribute)

    vars(module).update(names, __getattr__=inherited, __path__=[])
    sys.modules[module.__name__] = module
    return module


def respelled(module: Any, name: str, parameters: str, **renamed: str | None) -> Callable[..., Any]:
    """A function that takes `parameters` in that order, and calls the module's by keyword.

    `renamed` gives the new name of an old parameter, or None for one that bears on no result.
    """
    order = parameters.split()

    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > len(order) or not options.keys().isdisjoint(order[: len(arguments)]):
            raise TypeError(f"{name} takes ({', '.join(order)}), each at most once")
        keywords: dict[str, Any] = {}
        for old, value in (*zip(order, arguments), *options.items()):
            if new := renamed.get(old, old):
                if value is not None and keywords.get(new) is not None:
                    raise ValueError(f"{name} was given {new} under both its old name and its new one")
                keywords[new] = keywords.get(new) if value is None else value
        return getattr(module, name)(**keywords)

    call.__name__ = call.__qualname__ = name
    return call
