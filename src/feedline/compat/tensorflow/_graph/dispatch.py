"""Letting a composite type, such as RaggedTensor, take over a public function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

AnyFunction = Callable[..., Any]
_HANDLERS: dict[AnyFunction, dict[type, AnyFunction]] = {}


def dispatchable(function: AnyFunction) -> AnyFunction:
    """Calls go elsewhere if an argument, or an item of a list that is one, has a type that took the function over."""
    others: dict[type, AnyFunction] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        for argument in (*arguments, *options.values()) if others else ():
            for kind in map(type, argument if isinstance(argument, list | tuple) else [argument]):
                if kind in others:
                    return others[kind](*arguments, **options)
        return function(*arguments, **options)

    _HANDLERS[call] = others
    return call


def dispatch_for(function: AnyFunction, kind: type) -> Callable[[AnyFunction], AnyFunction]:
    """The decorated function gets the calls of a `dispatchable` one that involve `kind`, with the same arguments."""
    return lambda other: _HANDLERS[function].setdefault(kind, other)
