"""Errors in MindSpore's terms."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import ModuleType

from feedline.compat._errors import PipelineError as PipelineError
from feedline.compat._errors import Unsupported, refusing, reworded
from feedline.compat.mindspore._error_hints import WORDINGS


def as_pipeline_error(error: Exception) -> Exception:
    if isinstance(error, PipelineError | Unsupported):
        return error
    translated = PipelineError(f"{type(error).__name__}: {reworded(error, WORDINGS)}")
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


missing_from = functools.partial(refusing, unsupported)


def also_at(module: ModuleType, *paths: str) -> None:
    """Let a module be imported by further paths, where MindSpore spreads its names over several files."""
    for path in paths:
        package, _, name = path.rpartition(".")
        sys.modules[path] = module
        setattr(sys.modules[package], name, module)
