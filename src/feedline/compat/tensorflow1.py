"""TensorFlow 1.x with one line changed: `import feedline.compat.tensorflow1 as tf`.

Its names are those of `compat.v1`, but it starts in graph mode. The mode is the whole process's, so it begins only
with the first use of a name: importing this module changes nothing for 2.x code.
"""

import functools as _functools
import importlib as _importlib
import sys as _sys
import typing as _typing
from importlib.machinery import ModuleSpec as _ModuleSpec
from types import ModuleType as _ModuleType

from feedline.compat.tensorflow.compat import v1 as _v1

VERSION = __version__ = "1.15.5"
__path__: list[str] = []

_start = _functools.cache(_v1.disable_eager_execution)


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(_v1, name)
    _start()
    return found


class _Submodules:
    """Imports each submodule as another name for that of `compat.v1`, or else that of the 2.x layer."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> _ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        inner = name.removeprefix(f"{__name__}.")
        try:
            module = _functools.reduce(getattr, inner.split("."), _v1)
        except AttributeError:
            module = _importlib.import_module(f"feedline.compat.tensorflow.{inner}")
        loader: _typing.Any = cls
        return _ModuleSpec(name, loader, loader_state=module) if isinstance(module, _ModuleType) else None

    @staticmethod
    def create_module(spec: _ModuleSpec) -> None:
        """An ordinary module stands in until `exec_module`."""

    @staticmethod
    def exec_module(module: _typing.Any) -> None:
        _start()
        _sys.modules[module.__name__] = module.__spec__.loader_state


# First, or a package's own path would have its files loaded a second time.
_sys.meta_path.insert(0, _Submodules)
