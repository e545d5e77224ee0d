"""The layer's part in Python's imports: other names for modules, and work that waits for one."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from feedline.compat._errors import Unsupported


def after_import(name: str, hook: Callable[[ModuleType], object]) -> None:
    """As wrapt's post-import hooks do. Importing wrapt would take as long as importing the whole layer."""
    if (module := sys.modules.get(name)) is not None:
        hook(module)
    else:
        _waiting.hooks.setdefault(name, []).append(hook)


class _Waiting:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Callable[[ModuleType], object]]] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.hooks or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Notifying(spec.loader, lambda: self.hooks.pop(name, []))
        return spec  # type: ignore[no-any-return]


class _Notifying:
    def __init__(self, loader: Any, hooks: Callable[[], list[Callable[[ModuleType], object]]]) -> None:
        self._loader, self._hooks = loader, hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in self._hooks():
            hook(module)


_waiting = _Waiting()
sys.meta_path.insert(0, _waiting)


def alias_submodules(package: str, is_alias: Callable[[str], bool], find: Callable[[str], Any]) -> None:
    """Makes `import package.path` give `find(path)`, for each path that `is_alias`."""

    class Finder:
        def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            rest = name.removeprefix(f"{package}.")
            return ModuleSpec(name, self) if rest != name and is_alias(rest) else None  # type: ignore[arg-type]

        def create_module(self, spec: ModuleSpec) -> None:
            """An ordinary module stands in until `exec_module`."""

        def exec_module(self, module: ModuleType) -> None:
            name = module.__name__
            try:
                found = find(name.removeprefix(f"{package}."))
            except Unsupported as error:
                # With no `name`, so that `from package import submodule` keeps the reason too.
                raise ModuleNotFoundError(f"No module named {name!r}: {error}") from None
            except AttributeError:
                found = None
            if not isinstance(found, ModuleType):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            sys.modules[name] = found

    # First, or the files on the `__path__` of what an alias stands for would be loaded a second time.
    sys.meta_path.insert(0, Finder())
