"""Building the 1.x namespaces out of the 2.x ones."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from feedline.compat.tensorflow._graph.failures import KEEP_A_MODEL, Unsupported
from feedline.compat.tensorflow._sharing import shared

_LAYER = "feedline.compat.tensorflow"
_MAKE_FUNCTIONS = __name__, f"{_LAYER}._v1.functions"
_SAME_IN_BOTH = f"{_LAYER}.compat", f"{_LAYER}.keras"


def namespace(name: str, *bases: Any, **names: Any) -> Any:
    """An importable module below `compat.v1`. What it is not given, it looks for in `bases`."""
    module = ModuleType(f"{_LAYER}.compat.v1.{name}")
    vars(module).update(names, __path__=[])
    vars(module)["__getattr__"] = lambda attribute: found(f"{name}.{attribute}", [(base, attribute) for base in bases])
    sys.modules[module.__name__] = module
    return module


def found(path: str, places: Iterable[tuple[Any, str]]) -> Any:
    """The 1.x name at `path`: the first of these attributes that exists.

    It is never a name of real TensorFlow 2, whose arguments may mean something else, and which would run once where
    the program expects a graph.
    """
    if path.rpartition(".")[2].startswith("_"):
        raise AttributeError(path)
    for base, attribute in places:
        if not hasattr(base, attribute):
            continue
        value = getattr(base, attribute)
        name = value.__name__ if isinstance(value, ModuleType) else ""
        if name.startswith(_LAYER) and not name.startswith(_SAME_IN_BOTH):
            return sys.modules.get(f"{_LAYER}.compat.v1.{path}") or namespace(path, value)
        return value
    raise Unsupported(
        f"tf.{path} is not part of feedline's TensorFlow 1.x layer, which covers input pipelines. {KEEP_A_MODEL}"
    )


def share_functions(names: dict[str, Any]) -> None:
    """Of a 1.x module. As with the 2.x functions, a call that belongs to a real model goes to real TensorFlow."""
    folder = names["__name__"].removeprefix(f"{_LAYER}.")
    for name, value in list(names.items()):
        if not name.startswith("_") and inspect.isfunction(value) and value.__module__ in _MAKE_FUNCTIONS:
            names[name] = shared(value, f"{folder}.{name}")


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
