"""Transforms that are made of others."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Step, random_permutation, within
from feedline.compat.mindspore.dataset import _draws
from feedline.compat.mindspore.dataset._operation import (
    ArrayStep,
    Implementation,
    TensorOperation,
    as_released,
    call_in_turn,
    flattened,
)

Operations = Sequence[Callable[..., Any]]

# Every key has at least this many random bits.
_KEY_RANGE = 1 << 48


class _TransformList(TensorOperation):
    def __init__(self, transforms: Operations) -> None:
        if not isinstance(transforms, list | tuple):
            raise TypeError(f"{type(self).__name__} takes a list of transforms; got {transforms!r:.60}")
        if not flattened(transforms):
            raise ValueError(f"{type(self).__name__} needs at least one transform")
        self.transforms, parts = list(transforms), flattened(transforms)
        self._gives_pil = any(getattr(part, "_gives_pil", False) for part in parts)
        self._keeps_pil = all(
            getattr(part, "_keeps_pil", False) or getattr(part, "_gives_pil", False) for part in parts
        )

    @functools.cached_property
    def implementation(self) -> Implementation | None:
        forms = {getattr(each, "implementation", Implementation.C) for each in self.transforms}
        if len(stated := forms - {None}) == 1:
            return Implementation(stated.pop() or 0)
        return None if None in forms else Implementation.C

    def _on_arrays(self) -> TensorOperation | None:
        parts: list[Any] = [
            each._on_arrays() if isinstance(each, TensorOperation) else None for each in self.transforms
        ]
        if None in parts or self._gives_pil or not self._keeps_pil:
            return None
        copied = copy.copy(self)
        copied.transforms = parts
        return copied

    def _apply(self, *values: Any) -> Any:
        return self._apply_each(self.transforms, values)

    def _apply_each(self, transforms: Operations, values: Sequence[Any]) -> Any:
        results = [
            np.asarray(result) if isinstance(result, int | float | list) else result
            for result in call_in_turn(transforms, values)
        ]
        return results[0] if len(results) == 1 else tuple(results)


class Compose(_TransformList):
    """Applies transforms and functions in turn."""

    def _parts(self) -> Operations:
        return self.transforms


class RandomList(_TransformList):
    def _chosen(self, key: int) -> Operations:
        raise NotImplementedError

    def _apply(self, *values: Any) -> Any:
        source = self._key_source(values)
        key = source(self._kind)
        return _draws.current().within(key, source).run(self._apply_each, self._chosen(key), values)

    @property
    def _steps(self) -> Sequence[Step] | None:  # type: ignore[override]
        built_in = (
            isinstance(part, TensorOperation) and part._steps is not None for part in flattened(self.transforms)
        )
        return [ArrayStep(self._apply_to_row, _random=True)] if all(built_in) else None

    @property
    def _sharing_steps(self) -> Sequence[Step] | None:
        return [ArrayStep(self._apply_sharing, _random=True)]

    @property
    def _released_steps(self) -> Sequence[Step] | None:
        return [ArrayStep(self._apply_released, _random=True)]

    def _apply_released(self, value: Any, key: int) -> Any:
        return as_released(self._apply_to_row, value, key)

    def _apply_to_row(self, value: Any, key: int) -> Any:
        return _draws.Keys(source := _draws.in_turn(key), source).run(self._apply, value)

    def _apply_sharing(self, value: Any, key: int) -> Any:
        return _draws.Keys(source := _draws.ByKind(key), source).run(self._apply, value)


class RandomApply(RandomList):
    """Applies all of the transforms, with probability `prob`, or else none."""

    def __init__(self, transforms: Operations, prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = within("prob", prob, 0, 1)

    def _chosen(self, key: int) -> Operations:
        return self.transforms if key % _KEY_RANGE < self.prob * _KEY_RANGE else []


class RandomChoice(RandomList):
    """Applies one of the transforms."""

    def _chosen(self, key: int) -> Operations:
        return [self.transforms[key % len(self.transforms)]]


class RandomOrder(RandomList):
    """Applies all of the transforms, in a random order."""

    implementation = Implementation.PY

    def _chosen(self, key: int) -> Operations:
        return [self.transforms[index] for index in random_permutation(len(self.transforms), key)]
