"""One random dataset in several inputs of a stage. As in TensorFlow, each use has its own order and its own draws.

A random stage is known by a token: its `Seed`, or for a function with no seed, the number that its step has in
`unseeded`. Stages that were built separately have other tokens, so equal seeds keep them paired.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial

import feedline as fl
from feedline._internal import Seed, derive_seed, properties
from feedline._internal import nodes as n
from feedline.ext import Block

Uses = Mapping[Hashable, int]


class RestartingSeed(Seed):
    """That of a stage which starts from its seed in every use."""


class Flatten(n.Flatten):
    inner_tokens: tuple[Hashable, ...] = ()
    """Those of the datasets that it opens, whose plans do not exist yet."""


def drawing_apart(inputs: Sequence[fl.Dataset]) -> list[fl.Dataset]:
    earlier, apart = Counter[Hashable](), []
    for rows in inputs:
        tokens = list(_tokens(rows._plan))
        uses = {token: earlier[token] for token in tokens if token in earlier}
        apart.append(fl.Dataset(_after(uses, rows._plan)) if uses else rows)
        earlier.update(tokens)
    return apart


def _token(node: n.Node) -> Hashable | None:
    if isinstance(node, n.Compute):
        return getattr(node.step, "unseeded", None)
    seed = getattr(node, "seed", None)
    if not isinstance(seed, Seed) or seed.every_epoch or isinstance(seed, RestartingSeed):
        return None
    if isinstance(node, n.Shuffles) and isinstance(properties.beneath(node.input, n.Take | n.Skip), _PINNED):
        # A part of a split is shuffled on behalf of the shuffle that it was cut from.
        seed = [seed, *properties.seeds(node.input)][-1]
    return seed.first_use or seed


_PINNED = n.Epoch, n.FixedOrder


def _tokens(node: n.Node) -> Iterator[Hashable]:
    unvisited = [node]
    while unvisited:
        node = unvisited.pop()
        if (token := _token(node)) is not None:
            yield token
        if isinstance(node, Flatten):
            yield from node.inner_tokens
        if not isinstance(node, n.Cache | n.Epoch):
            unvisited += node.children


def _after(uses: Uses, node: n.Node) -> n.Node:
    """The plan, after that many uses of each of its random stages."""
    if isinstance(node, n.Cache | n.Epoch):
        return node
    if isinstance(node, n.FixedOrder):
        uses = {token: count for token, count in uses.items() if not isinstance(token, Seed)}
    count = uses.get(_token(node))
    node = node.with_children([_after(uses, child) for child in node.children])
    if isinstance(node, Flatten) and (inner := {token: uses[token] for token in node.inner_tokens if token in uses}):
        return dataclasses.replace(node, function=partial(_inner_after, inner, node.function))
    if count and isinstance(node, n.Compute):
        return dataclasses.replace(node, seeds=tuple(derive_seed(seed, count) for seed in node.seeds))
    if count and isinstance(node, n.Reorders | n.Scan) and node.seed is not None:
        return dataclasses.replace(node, seed=node.seed.used_again(count))
    return node


def _inner_after(uses: Uses, function: Callable[[Block], n.Node | Block], row: Block) -> n.Node | Block:
    inner = function(row)
    return inner if isinstance(inner, Block) else _after(uses, inner)
