"""What the two layers' errors share."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from feedline.errors import FeedlineError, describe


class Unsupported(NotImplementedError, AttributeError):
    """The program uses a part of the framework that the drop-in layer lacks. The message names that part.

    It is an `AttributeError` too, so that `hasattr` keeps working.
    """


class PipelineError(FeedlineError, RuntimeError):
    """A pipeline of the MindSpore layer failed while it ran. The first error is its cause.

    It is a `RuntimeError`, which is what MindSpore raises for any such failure.
    """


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
