"""Real Keras's names and modules, under this package's name."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from feedline.compat._errors import Unsupported
from feedline.compat.tensorflow._sharing import PACKAGE, real_name

_OWN = {"_folders", "_listing", "_timeseries", "preprocessing", "utils"}


def _installed() -> bool:
    return sys.modules.get("tensorflow") is not None or importlib.util.find_spec("tensorflow") is not None


def _missing(path: str) -> str:
    return f"tf.{path} is real Keras's, and TensorFlow is not installed; run `pip install tensorflow`"


def names_of(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""
    path = module.removeprefix(f"{PACKAGE}.")

    def find(name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        if not _installed():
            raise Unsupported(_missing(f"{path}.{name}"))
        if name == "__all__":
            return [each for each in dir(_real_module(path)) if not each.startswith("_")]
        return getattr(real_name(path), name)

    return find


def _real_module(path: str) -> ModuleType:
    return importlib.import_module(f"tensorflow.{path}")


class _Finder:
    """Makes `import feedline.compat.tensorflow.keras.layers` give the real module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        rest = name.removeprefix(f"{PACKAGE}.keras.")
        return None if rest == name or rest in _OWN else ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix(f"{PACKAGE}.")
        if not _installed():
            raise ImportError(_missing(path), name=module.__name__)
        try:
            sys.modules[module.__name__] = real_name(path)
        except AttributeError:
            raise ModuleNotFoundError(f"No module named {module.__name__!r}", name=module.__name__) from None


# First, or a real package's `__path__` would have its submodules loaded a second time.
sys.meta_path.insert(0, _Finder())
