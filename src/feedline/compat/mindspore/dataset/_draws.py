"""Where a random transform gets its key.

MindSpore's C++ transforms each start a generator from the seed, so like ones draw alike and an image stays aligned
with its mask. Its Python transforms all take turns at `random`, so no two draw alike.
"""

from __future__ import annotations

import dataclasses
import enum
import itertools
import random
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

import feedline as fl
from feedline._internal import Array, Draws, PositionSeed, derive_seed, migration, mix, properties
from feedline._internal import nodes as n
from feedline.compat._bridge import AddKeys
from feedline.compat.mindspore import _seeds

KeySource = Callable[[int], int]
"""From the number of a kind of transform to 64 random bits."""
_Result = TypeVar("_Result")


@dataclasses.dataclass(slots=True)
class ByKind:
    """The same key for all transforms of one kind."""

    key: int

    def __call__(self, kind: int) -> int:
        return int(self.of_each(np.array([self.key], np.uint64), kind)[0])

    @staticmethod
    def of_each(keys: Array, kind: int) -> Array:
        return mix(keys, kind)


def in_turn(key: int) -> KeySource:
    """Another key at each call."""
    numbers = itertools.count()
    return lambda kind: derive_seed(key, next(numbers))


def _from_random(kind: int) -> int:
    return random.getrandbits(64)


def _outside_rows(kind: int) -> int:
    return _seeds.drawn() if _seeds.chosen is None else derive_seed(_seeds.chosen, _item.get(), kind)


class Keys(NamedTuple):
    """For the transforms that MindSpore runs in C++, and for those that it runs in Python."""

    in_c: KeySource = _outside_rows
    in_python: KeySource = _from_random

    def within(self, key: int, source: KeySource) -> Keys:
        """For the parts of a transform that took this key, so that they draw apart from it."""
        return Keys(*(ByKind(key) if each is source and isinstance(each, ByKind) else each for each in self))

    def run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Meanwhile transforms draw from these, whichever thread or process has the row."""
        token = _current.set(self)
        try:
            return function(*arguments)
        finally:
            _current.reset(token)


OUTSIDE_ROWS = Keys()
_current = ContextVar("keys", default=OUTSIDE_ROWS)
current = _current.get
_item = ContextVar("item", default=-1)


def for_item(number: int, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a source, so that the transforms that it calls agree within an item, and differ between items."""
    token = _item.set(number)
    try:
        return function(*arguments)
    finally:
        _item.reset(token)


class Seeding(enum.Enum):
    """How a stage's keys follow from the row."""

    SHARED = enum.auto()
    """By the seed, the epoch and the row's position, so that every such stage of every dataset has the same ones."""
    OWN = enum.auto()
    RELEASED = enum.auto()
    """As in 0.1.0, for the rest of an epoch that it saved."""

    def fields(self, plan: n.Node, seed: int) -> dict[str, Any]:
        """Those of a random stage that follows this plan."""
        if self is Seeding.SHARED:
            shared = PositionSeed(derive_seed("shared", _seeds.chosen or 0))
            return {"seeds": (shared,), "draws": Draws(seeded=True, salted=False)}
        plan = migration.released_plan(plan, None) if self is Seeding.RELEASED else plan
        return {"seeds": (derive_seed("step", seed, properties.random_steps(plan)),), "draws": Draws(seeded=False)}

    def with_keys(self, rows: fl.Dataset, column: str, seed: int) -> fl.Dataset:
        step, fields = AddKeys(column, "random keys"), self.fields(rows._plan, seed)
        if self is Seeding.RELEASED:
            return fl.Dataset(n.Compute(rows._plan, step, fields["seeds"]))
        return fl.Dataset(_AddKeys(input=rows._plan, step=step, **fields))


class _AddKeys(n.RandomStep, n.Compute):
    """Its seeds are salted as a transform's are."""


def numbered(node: n.Node) -> n.Node:
    """The input for `SHARED` stages. Maps with only other maps and repeats between them find the same positions."""
    if isinstance(node, n.Repeat):
        return dataclasses.replace(node, input=numbered(node.input), salts=False)
    if isinstance(node, n.OneToOne):
        return node.with_children([numbered(node.input)])
    return node if isinstance(node, n.Numbered) else n.Numbered(node)


def for_new_pass(rows: fl.Dataset) -> fl.Dataset:
    """With a seed every iterator starts from the first epoch, but Python transforms go on with `random`."""

    def draws_apart(node: n.Node) -> bool:
        return isinstance(node, n.RandomStep) and node.draws is not None and not node.draws.seeded

    def reseeded(node: Any) -> Any:
        return dataclasses.replace(node, seeds=(random.getrandbits(63),)) if draws_apart(node) else node

    if _seeds.chosen is None or not any(map(draws_apart, rows._plan.walk())):
        return rows
    return fl.Dataset(rows._plan.rewritten(reseeded))
