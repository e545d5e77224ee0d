"""What the two layers' errors share."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from feedline.errors import FeedlineError, describe


class Unsupported(NotImplementedError, AttributeError):
    """Names a part of the framework that is not here. Being an AttributeError too keeps `hasattr` working."""


class PipelineError(FeedlineError, RuntimeError):
    """MindSpore raises a RuntimeError for whatever fails once a pipeline runs. The first error is its cause."""


class FallbackError(FeedlineError, RuntimeError):
    """In strict mode, a pipeline would have run on the real framework."""


def refusing(unsupported: Callable[[str], Unsupported], module: str, *lazy: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. `lazy` has the full names of submodules that load on first use."""

    def refuse(name: str) -> Any:
        for submodule in lazy:
            if submodule.endswith(f".{name}"):
                return importlib.import_module(submodule)
        raise AttributeError(name) if name.startswith("_") else unsupported(f"{module}.{name}")

    return refuse


def reworded(error: Exception, wordings: Mapping[str, str]) -> str:
    """The message in a framework's terms, with the notes that name the row."""
    return " ".join([describe(error, wordings) or type(error).__name__, *getattr(error, "__notes__", ())])
