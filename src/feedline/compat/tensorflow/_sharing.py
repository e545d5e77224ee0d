"""The layer's public names, shared with real TensorFlow where that is installed.

A name that the layer lacks is the real one. A function that both have asks `_real/dispatch.py` which to call, once the
program has imported TensorFlow. Nothing here imports it sooner, and where it is not installed nothing here applies.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from feedline.compat._errors import Unsupported
from feedline.compat._run import state
from feedline.compat._run.activation import TESTED
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._importing import after_import, alias_submodules

PACKAGE = "feedline.compat.tensorflow"
_SUBMODULES = (
    "audio autograph autograph.experimental bitwise compat data data.experimental debugging distribute dtypes errors "
    "image io io.gfile linalg lookup math nest nn ragged random random.experimental signal sparse strings train"
)
MODULES = [PACKAGE, *(f"{PACKAGE}.{name}" for name in _SUBMODULES.split())]


class NeedsTensorFlow(BaseException):
    """Ends the trace of a function that uses real TensorFlow. Not an Exception, which the function might catch."""


def start() -> None:
    alias_submodules(PACKAGE, _is_alias, _aliased)
    if not installed():
        after_import("tensorflow", lambda _: _share())
    elif state.active():
        # `feedline run` imports the layer for itself. A program that does not use it is left as it is.
        for name in MODULES:
            if name in sys.modules:
                sys.modules[name].__class__ = _Unused
    else:
        _share()


class _Unused(ModuleType):
    """A module of the layer, until the program first takes a name from one."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and not called_by_feedline() and not _called_by_import():
            begin_use()
            return getattr(self, name)
        return super().__getattribute__(name)


def begin_use() -> None:
    """The program uses the layer itself. The 1.x names and Keras's say so when they are imported."""
    if unused := [module for module in map(sys.modules.get, MODULES) if isinstance(module, _Unused)]:
        for module in unused:
            module.__class__ = ModuleType  # type: ignore[assignment]
        _share()


def _called_by_import() -> bool:
    """`from module import name` asks once in importlib, and then again in the code that has the statement."""
    return sys._getframe(2).f_code.co_filename.startswith("<frozen importlib")


def _share() -> None:
    for name, member in [*vars(Dataset).items(), ("__iter__", Dataset.__iter__)]:
        if not name.startswith("_") or name == "__iter__":
            method = _for_datasets(getattr(Dataset, name), _real_method(name))
            setattr(Dataset, name, staticmethod(method) if isinstance(member, staticmethod) else method)
    for name in MODULES:
        after_import(name, _share_module)
    after_import("tensorflow", lambda module: _untested(module) or _load("acceptance").adapt_tensorflow())
    after_import("keras", lambda _: scope.process.real and _load("acceptance").adapt_keras())


def installed() -> bool:
    """A mere folder of that name on the path has no origin."""
    if sys.modules.get("tensorflow") is not None:
        return True
    return getattr(importlib.util.find_spec("tensorflow"), "origin", None) is not None


def _untested(tensorflow: ModuleType) -> Unsupported | None:
    """Sharing needs private names of TensorFlow, which any version may change."""
    version, tested = str(getattr(tensorflow, "__version__", "of an unknown version")), TESTED["tensorflow"][1]
    if version.split(".")[:2] == tested.split("."):
        return None
    return Unsupported(
        f"this needs real TensorFlow, and feedline's layer shares a program only with {tested}, not {version}; run "
        f"`pip install 'tensorflow=={tested}.*'`, or import tensorflow itself for the model and give it "
        "dataset.to_feedline().to_tensorflow()"
    )


def _is_alias(path: str) -> bool:
    """Whether the layer has no file for this submodule."""
    folder, _, name = f"{PACKAGE}.{path}".rpartition(".")
    parent = sys.modules.get(folder)
    if getattr(parent, "__name__", None) != folder:
        return True
    return importlib.machinery.PathFinder.find_spec(name, getattr(parent, "__path__", [])) is None


def _aliased(path: str) -> Any:
    folder, _, name = f"{PACKAGE}.{path}".rpartition(".")
    parent = sys.modules[folder]
    if parent.__name__ != folder and parent.__name__.startswith(PACKAGE):
        return importlib.import_module(f"{parent.__name__}.{name}")
    if path.startswith("compat.v1."):
        return getattr(parent, name)
    if not installed():
        raise Unsupported(not_installed(path))
    if not path.startswith(("core.", "python")) and not _may_exist(path):
        return None
    try:
        return real_name(path)
    except Unsupported:
        raise
    except AttributeError:
        # TensorFlow hides its private packages, though they can be imported.
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(f"tensorflow.{path}")
        raise


def not_installed(path: str) -> str:
    return f"tf.{path} is not part of feedline's layer, and TensorFlow is not installed; run `pip install tensorflow`"


def _load(name: str) -> Any:
    return importlib.import_module(f"{PACKAGE}._real.{name}")


def real_name(path: str) -> Any:
    """What a dotted path, such as "nn.relu", names in TensorFlow, which this imports."""
    tensorflow = importlib.import_module("tensorflow")
    if error := _untested(tensorflow):
        raise error
    return functools.reduce(getattr, filter(None, path.split(".")), tensorflow)


def _real_method(name: str) -> Callable[[], Any]:
    return lambda: real_name(f"data.Dataset.{name}")


def called_by_feedline() -> bool:
    """Whether feedline's own code called the function that asks. It always means the layer's names.

    The methods of a 1.x dataset only pass the program's calls on.
    """
    caller = str(sys._getframe(2).f_globals.get("__name__"))
    return caller.startswith("feedline.") and caller != f"{PACKAGE}._v1.datasets"


def public_names(module: ModuleType) -> Iterator[tuple[str, str, Any]]:
    """The name, dotted path and value of each."""
    for name, value in list(vars(module).items()):
        if not name.startswith("_") and name in vars(module).get("__all__", [name]):
            yield name, _path(module, name), value


def _path(module: ModuleType, name: str) -> str:
    return f"{module.__name__}.{name}".removeprefix(f"{PACKAGE}.")


def _share_module(module: ModuleType) -> None:
    for name, path, value in public_names(module):
        if callable(value) and not isinstance(value, type):
            function = shared(value, path)
            # So that pickle and Keras find it again by name.
            function.__module__, function.__name__, function.__qualname__ = module.__name__, name, name
            setattr(module, name, function)
    if (own := vars(module).get("__getattr__")) is None:
        return

    def ours_or_real(name: str) -> Any:
        try:
            return own(name)
        except Unsupported:
            if called_by_feedline() or not _may_exist(_path(module, name)):
                raise
            real_name("")
            with contextlib.suppress(AttributeError):
                return real_name(_path(module, name))
            raise

    vars(module)["__getattr__"] = ours_or_real


def _may_exist(path: str) -> bool:
    """Looks in TensorFlow's list of exports, so that `hasattr(tf, "contrib")` does not take seconds to import it."""
    if "tensorflow" in sys.modules:
        return True
    spec, (*folders, name) = importlib.util.find_spec("tensorflow"), path.split(".")
    root = Path(str(spec and spec.origin)).parent
    exports = root.joinpath(*(["_api", "v2", *folders] if folders else []), "__init__.py")
    listed = rf'(import|as) {re.escape(name)}( #|$)|setattr\(_current_module, "{re.escape(name)}"'
    return not exports.exists() or bool(re.search(listed, exports.read_text("utf-8"), re.MULTILINE))


def shared(ours: Callable[..., Any], path: str, theirs: Callable[[], Any] | None = None) -> Callable[..., Any]:
    """`theirs` finds the real function, by default at `path`."""
    find = theirs or functools.partial(real_name, path)
    if path.startswith("data."):
        return _for_datasets(ours, find)

    @functools.wraps(ours, updated=())
    def call(*arguments: Any, **options: Any) -> Any:
        if scope.process.real is None or called_by_feedline():
            return ours(*arguments, **options)
        return scope.process.real.call(path, ours, find, arguments, options)

    return call


def _for_datasets(ours: Callable[..., Any], theirs: Callable[[], Any]) -> Callable[..., Any]:
    """A stage whose function turns out to need TensorFlow runs there."""

    @functools.wraps(ours, updated=())
    def call(*arguments: Any, **options: Any) -> Any:
        outer = scope.thread.watch
        if outer is None and called_by_feedline():
            return ours(*arguments, **options)
        scope.thread.watch = _watching
        try:
            real = scope.process.real
            result = real.call_for_data(ours, theirs, arguments, options) if real else ours(*arguments, **options)
        except NeedsTensorFlow:
            if scope.thread.recorder is not None:
                raise
            result = NeedsTensorFlow
        finally:
            scope.thread.watch = outer
        if result is NeedsTensorFlow:
            method = theirs()
            return scope.process.real.retraced(method, arguments, options)
        if inspect.isfunction(result):
            # It is for `Dataset.apply`.
            return _for_datasets(result, lambda: scope.process.real.on_tensorflow(theirs(), arguments, options))
        return result

    return call


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    """Around a trace. A real operation that ran eagerly in it would be frozen at one value."""
    if (real := scope.process.real) is not None:
        with real.watching():
            yield
        return
    # The version is untested, or the function itself may import TensorFlow.
    tensorflow = sys.modules.get("tensorflow")
    is_real = getattr(tensorflow, "__name__", None) == "tensorflow" and hasattr(tensorflow, "Graph")
    graph = tensorflow.Graph() if tensorflow and is_real else None
    try:
        with graph.as_default() if graph else contextlib.nullcontext():
            yield
    finally:
        if sys.modules.get("tensorflow") is not tensorflow or (graph and graph.get_operations()):
            raise NeedsTensorFlow
