"""Real Keras's names, under this package's name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from feedline.compat._errors import Unsupported
from feedline.compat.tensorflow._sharing import PACKAGE, installed, not_installed, real_name


def names_of(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""
    path = module.removeprefix(f"{PACKAGE}.")

    def find(name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        if not installed():
            raise Unsupported(not_installed(f"{path}.{name}"))
        if name == "__all__":
            return [each for each in dir(real_name(path)) if not each.startswith("_")]
        return getattr(real_name(path), name)

    return find
