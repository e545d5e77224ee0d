"""Fixing what a function sees at one moment, as tracing it then would have."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np


def frozen(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy that keeps the present values of the variables that it names, and the contents of those containers."""
    if isinstance(function, functools.partial):
        keywords = {name: _snapshot(value) for name, value in function.keywords.items()}
        return functools.partial(frozen(function.func), *map(_snapshot, function.args), **keywords)
    if isinstance(function, types.MethodType):
        return types.MethodType(frozen(function.__func__), _snapshot_object(function.__self__))
    if not isinstance(function, types.FunctionType):
        return _snapshot_object(function)  # type: ignore[no-any-return]
    names = _names(function.__code__)
    variables = {name: _snapshot(value) if name in names else value for name, value in function.__globals__.items()}
    cells = tuple(map(_snapshot_cell, function.__closure__ or ()))
    result = types.FunctionType(function.__code__, variables, function.__name__, function.__defaults__, cells)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _names(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, types.CodeType)))


def _snapshot_cell(cell: types.CellType) -> types.CellType:
    try:
        return types.CellType(_snapshot(cell.cell_contents))
    except ValueError:
        return cell


def _snapshot(value: Any) -> Any:
    return copy.copy(value) if type(value) in (dict, list, set, np.ndarray, types.SimpleNamespace) else value


def _snapshot_object(owner: Any) -> Any:
    return copy.copy(owner) if hasattr(owner, "__dict__") and not isinstance(owner, type) else owner
