"""Salting the seeds of random steps, so that other data, or another view of the same data, gets other draws."""

from __future__ import annotations

import dataclasses
import weakref

from feedline._columns.counter_rng import derive_seed
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.source import Source

_salts: weakref.WeakKeyDictionary[Source, int] = weakref.WeakKeyDictionary()


def data_salt(plan: n.Node) -> int:
    """Rows are keyed by their row ids, which are the same for ranks that each have their own files."""
    if not any(node.draws for node in plan.walk() if isinstance(node, n.RandomStep)):
        return 0
    return derive_seed(*map(_salt_of, properties.sources(plan))) >> 16 or 1


def _salt_of(source: Source) -> int:
    if source not in _salts:
        names = (f"{name!a}{sampled}" for name, sampled in source.first_fingerprints())
        _salts[source] = derive_seed(source.options(), len(source.paths), *names)
    return _salts[source]


def salt_draws(plan: n.Node, salt: int | None) -> n.Node:
    """A salt of 0 leaves the seeds as they are."""
    salt = data_salt(plan) if salt is None else salt
    return _salted(plan, salt, (), ()) if salt else plan


def _salted(node: n.Node, salt: int, joined: tuple[int, ...], views: tuple[int, ...]) -> n.Node:
    """`views` numbers the inputs of each zip on the way, and `joined` those of the other combinations."""
    if isinstance(node, n.Cache):
        salt = data_salt(node)
    if isinstance(node, n.Split):
        # Draws may decide its rows, which must be the same in every pipeline that is built on a part.
        salt, joined, views = data_salt(node), (), ()
    children = []
    for number, child in enumerate(node.children):
        zipped, combined = isinstance(node, n.Zip), isinstance(node, n.Concat | n.Interleave | n.Mix)
        children.append(_salted(child, salt, joined + (number,) * combined, views + (number,) * zipped))
    node = node.with_children(children)
    if isinstance(node, n.RandomStep) and node.draws is not None:
        # Equal seeds that the user wrote in two inputs of a zip ask for equal draws.
        seeds = tuple(
            derive_seed(seed, salt, *joined, "zip", *(() if node.draws.seeded else views)) for seed in node.seeds
        )
        # Only their rows tell two generators apart.
        by_content = not node.draws.seeded and properties.has_generator(node)
        return dataclasses.replace(node, seeds=seeds, draws=None, by_content=by_content)
    return node
