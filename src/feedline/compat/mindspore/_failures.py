"""Errors in MindSpore's terms."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from feedline.compat.mindspore._error_hints import WORDINGS
from feedline.errors import FeedlineError, describe


class PipelineError(FeedlineError, RuntimeError):
    """MindSpore raises a RuntimeError for whatever fails once a pipeline runs. The first error is its cause."""


class Unsupported(NotImplementedError, AttributeError):
    """Names a part of MindSpore that is not here. Being an AttributeError too keeps `hasattr` working."""


def as_pipeline_error(error: Exception) -> Exception:
    if isinstance(error, PipelineError | Unsupported):
        return error
    message = describe(error, WORDINGS)
    translated = PipelineError(" ".join([f"{type(error).__name__}: {message}", *getattr(error, "__notes__", ())]))
    translated.__cause__ = error
    return translated


@contextlib.contextmanager
def running() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise as_pipeline_error(error)  # noqa: B904


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"{what} is not part of feedline's MindSpore layer, which covers data pipelines")


def missing_from(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else unsupported(f"{module}.{name}")

    return refuse


def also_at(module: ModuleType, *paths: str) -> None:
    """Let a module be imported by further paths, where MindSpore spreads its names over several files."""
    for path in paths:
        package, _, name = path.rpartition(".")
        sys.modules[path] = module
        setattr(sys.modules[package], name, module)


def names_from(module: object) -> Callable[[str], Any]:
    """The `__getattr__` of a module that is another path to the same names."""

    def find(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(module, name)

    return find
