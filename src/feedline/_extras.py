"""Importing what feedline does not install by itself."""

from __future__ import annotations

import importlib.util

from feedline.errors import MissingExtraError


def require(module: str, purpose: str, package: str | None = None) -> None:
    """Raise, with the command that installs it, unless a module can be imported."""
    if importlib.util.find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs {module}, which is not installed: pip install {package or module}")
