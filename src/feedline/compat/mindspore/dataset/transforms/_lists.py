"""Transforms that are made of others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import random_permutation, within
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.dataset._operation import ArrayStep, TensorOperation, call_in_turn, flattened

Operations = Sequence[Callable[..., Any]]

# Every key has at least this many random bits.
_KEY_RANGE = 1 << 48


class _TransformList(TensorOperation):
    def __init__(self, transforms: Operations) -> None:
        if not isinstance(transforms, list | tuple):
            raise TypeError(f"{type(self).__name__} takes a list of transforms; got {transforms!r:.60}")
        if not flattened(transforms):
            raise ValueError(f"{type(self).__name__} needs at least one transform")
        self.transforms = list(transforms)

    def _chosen(self) -> Operations:
        return self.transforms

    def _apply(self, *values: Any) -> Any:
        results = [
            np.asarray(result) if isinstance(result, int | float | list) else result
            for result in call_in_turn(self._chosen(), values)
        ]
        return results[0] if len(results) == 1 else tuple(results)


class Compose(_TransformList):
    """Applies transforms and functions in turn."""

    def _parts(self) -> Operations:
        return self.transforms


class _RandomList(_TransformList):
    def __init__(self, transforms: Operations) -> None:
        super().__init__(transforms)
        parts = flattened(transforms)
        self._gives_pil = any(getattr(part, "_gives_pil", False) for part in parts)
        if all(isinstance(part, TensorOperation) and part._steps is not None for part in parts):
            self._steps = [ArrayStep(self._apply_to_row, _random=True)]

    def _apply_to_row(self, value: Any, key: int) -> Any:
        with _seeds.in_row(key):
            return self._apply(value)


class RandomApply(_RandomList):
    """Applies all of the transforms, with probability `prob`, or else none."""

    def __init__(self, transforms: Operations, prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = within("prob", prob, 0, 1)

    def _chosen(self) -> Operations:
        return self.transforms if _seeds.next_key() % _KEY_RANGE < self.prob * _KEY_RANGE else []


class RandomChoice(_RandomList):
    """Applies one of the transforms."""

    def _chosen(self) -> Operations:
        return [self.transforms[_seeds.next_key() % len(self.transforms)]]


class RandomOrder(_RandomList):
    """Applies all of the transforms, in a random order."""

    def _chosen(self) -> Operations:
        return [self.transforms[index] for index in random_permutation(len(self.transforms), _seeds.next_key())]
