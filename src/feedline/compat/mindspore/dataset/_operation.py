"""The base of built-in transforms."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from feedline._internal import Array, Column, Ragged, Step, column_of, derive_seed, is_dense
from feedline.compat.mindspore._failures import running
from feedline.compat.mindspore.dataset import _draws
from feedline.compat.mindspore.dataset._values import from_user, to_numpy

_Result = TypeVar("_Result")


class Implementation(enum.IntEnum):
    """The form in which MindSpore runs a transform: C on arrays, or PY, which is mostly on PIL images."""

    C = 0
    PY = 1


finishing_released = ContextVar("finishing_released", default=False)
"""Whether the row belongs to an epoch that 0.1.0 began, whose warps rounded otherwise."""


def as_released(function: Callable[..., _Result], *arguments: Any) -> _Result:
    token = finishing_released.set(True)
    try:
        return function(*arguments)
    finally:
        finishing_released.reset(token)


def is_pil(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def to_pil(value: Any) -> Any:
    from PIL import Image

    if is_pil(value):
        return value
    return Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value)


@dataclass(frozen=True, eq=False)
class ArrayStep(Step):
    """A step made of `function(array)`, or with `_random` of `function(array, key)`, where `key` is the row's int."""

    function: Callable[..., Any]
    _random: bool = False

    def _apply(self, column: Column, keys: Array) -> Column:
        arguments = [map(to_numpy, column), *([keys.tolist()] if self._random else [])]
        return column_of([from_user(result) for result in map(self.function, *arguments)])

    def __repr__(self) -> str:
        return _name_of(self.function)


@dataclass(frozen=True, eq=False)
class StackStep(Step):
    """A step made of a function of like rows, stacked along a first axis. Text comes as an array of objects."""

    function: Callable[[Array], Array]
    elementwise: bool = False
    """Each value of the result depends on one value alone, so rows of unlike lengths go together too."""

    def _apply(self, column: Column, keys: Array) -> Column:
        if isinstance(column, Ragged):
            if self.elementwise:
                return Ragged.from_lengths(self.function(column.flat), column.lengths)
        elif is_dense(column):
            return self.function(column)
        return column_of([self.function(_stack_of_one(value))[0] for value in column])

    def __repr__(self) -> str:
        return _name_of(self.function)


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", function)
    return str(getattr(owner, "__name__", type(owner).__name__))


def _stack_of_one(value: Any) -> Array:
    return np.array([value], object) if isinstance(value, bytes | str) else np.asarray(value)[None]


class TensorOperation:
    """A built-in transform. It gives native `_steps`, which run over whole blocks and fuse, or overrides `_apply`."""

    _steps: Sequence[Step] | None = None
    """From one column to one."""
    _gives_pil = False
    """Its result may be a PIL image, whatever it is given."""
    _keeps_pil = False
    """Given a PIL image, it gives one."""
    _kind_name = ""
    """That of the class whose draws it shares, if that is another."""

    @functools.cached_property
    def implementation(self) -> Implementation | None:
        """None if it has both forms, so that the transform before it decides. A program may set it."""
        return Implementation.PY if self._gives_pil else None if self._keeps_pil else Implementation.C

    @functools.cached_property
    def _kind(self) -> int:
        return derive_seed(self._kind_name or type(self).__name__)

    @property
    def _sharing_steps(self) -> Sequence[Step] | None:
        """The steps, for keys that every transform is given. They draw as `ByKind` would have them."""
        return self._steps

    @property
    def _released_steps(self) -> Sequence[Step] | None:
        return self._steps

    def _on_arrays(self) -> TensorOperation | None:
        """A transform with steps that does to arrays what this one does to PIL images, if there is one."""
        return None

    def _key_source(self, values: Sequence[Any]) -> _draws.KeySource:
        python = self.implementation == Implementation.PY or (self._keeps_pil and any(map(is_pil, values)))
        return _draws.current().in_python if python else _draws.current().in_c

    def _parts(self) -> Sequence[Callable[..., Any]]:
        """What it stands for in a list. `Compose` overrides this."""
        return [self]

    def _apply(self, *values: Any) -> Any:
        """The result for one row: a value, or a tuple of them."""
        if self._steps is None:
            return self._execute_py(*values)
        (value,) = values
        column = column_of([from_user(value)])
        for step in self._steps:
            column = step._apply(column, np.zeros(1, np.uint64))
        return to_numpy(next(iter(column)))

    def _execute_py(self, *values: Any) -> Any:
        """What MindSpore has a program's own subclass override."""
        raise NotImplementedError(f"{type(self).__name__} needs a method __call__ or _execute_py")

    def __call__(self, *values: Any) -> Any:
        with running():
            return self._apply(*values)


def flattened(operations: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
    flat: list[Callable[..., Any]] = []
    for operation in operations:
        if not callable(operation):
            raise TypeError(f"an operation must be a transform or a function; got {operation!r:.60}")
        parts = operation._parts() if isinstance(operation, TensorOperation) else [operation]
        flat += parts if list(parts) == [operation] else flattened(parts)
    return flat


def call_in_turn(operations: Iterable[Callable[..., Any]], values: Sequence[Any]) -> tuple[Any, ...]:
    for operation in operations:
        keys = _draws.current()
        if isinstance(operation, TensorOperation) or keys is _draws.OUTSIDE_ROWS:
            result = operation(*values)
        else:
            # A function may seed `random` to make two Python transforms draw alike.
            result = _draws.Keys(keys.in_c).run(operation, *values)
        values = result if isinstance(result, tuple) else (result,)
    return tuple(values)
