"""TensorFlow 1.x with one line changed: `import feedline.compat.tensorflow1 as tf`.

Its names are those of `compat.v1`, but it starts in graph mode. The mode is the whole process's, so it begins only
with the first use of a name: importing this module changes nothing for 2.x code.
"""

import functools as _functools
import importlib as _importlib
import typing as _typing

from feedline.compat.tensorflow._importing import alias_submodules as _alias_submodules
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


def _submodule(path: str) -> _typing.Any:
    """That of `compat.v1`, but for the packages that both versions share."""
    if path.partition(".")[0] == "core" or path.startswith("keras."):
        found = _importlib.import_module(f"feedline.compat.tensorflow.{path}")
    else:
        found = _functools.reduce(getattr, path.split("."), _v1)
    _start()
    return found


_alias_submodules(__name__, lambda path: True, _submodule)
