"""Rewrites, from plan to plan."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections.abc import Iterable

from feedline._columns.counter_rng import derive_seed
from feedline._plan import nodes as n
from feedline._plan import properties, shuffles
from feedline._plan.distribution import distribute
from feedline._plan.schemas import column_names_of
from feedline._protocols.source import Source, TableSource
from feedline._settings import settings

_CHOOSES_ROWS = n.Shard | n.Skip | n.Take | n.Stride | n.Split | n.Shuffle | n.Pick
_salts: weakref.WeakKeyDictionary[Source, int] = weakref.WeakKeyDictionary()


def prepare(plan: n.Node) -> n.Node:
    """The plan that is run."""
    return optimized(lowered(plan))


def lowered(plan: n.Node, salt: int | None = None, strategies: Iterable[n.Strategy] = ()) -> n.Node:
    """The rewrites that decide the rows. A saved state supplies `salt` and `strategies`, so they stay as they were."""
    return distribute(_salt_draws(with_strategies(plan, strategies), salt).rewritten(_decode_once))


def optimized(plan: n.Node) -> n.Node:
    """The rewrites that change neither the rows nor the form of a saved state."""
    for rule in (_choose_rows_first, _read_fewer_columns, _fuse_steps) if settings.optimize else ():
        plan = plan.rewritten(rule)
    return plan


def with_strategies(plan: n.Node, strategies: Iterable[n.Strategy] = ()) -> n.Node:
    """Put each full shuffle in its place and choose how it runs, number the mixes, and size pools of processes."""
    numbers = itertools.count()

    def settled(node: n.Node) -> n.Node:
        if isinstance(node, n.Map) and node.processes and node.workers is None:
            return dataclasses.replace(node, workers=settings.threads)
        return dataclasses.replace(node, number=next(numbers)) if isinstance(node, n.Mix) else node

    return shuffles.with_strategies(plan.rewritten(settled), strategies)


def _decode_once(node: n.Node) -> n.Node:
    """A source that would decode images itself gives their bytes to a step that decodes them."""
    if isinstance(node, n.Transform) and node.step._takes_text:
        return node.with_children([_undecoded(node.input, node.column)])
    return node


def _undecoded(node: n.Node, column: str) -> n.Node:
    """It stops at any stage that could see the values."""
    if isinstance(node, n.Read):
        source = node.source.undecoded(column)
        return node if source is node.source else dataclasses.replace(node, source=source)
    if not node.known_columns or (isinstance(node, n.Cache | n.Calls) and not isinstance(node, n.FilterBy)):
        return node
    return node.with_children([_undecoded(child, node.input_column(column)) for child in node.children])


def _choose_rows_first(node: n.Node) -> n.Node:
    """Leave rows out before working on them. Random steps allow it, as their keys travel with the row."""
    if isinstance(node, n.KeyedSplit) and not _works_beside(node.input, node.column):
        return node
    if isinstance(node, _CHOOSES_ROWS) and isinstance(node.input, n.OneToOne):
        return properties.swapped(node, _choose_rows_first)
    return node


def _works_beside(node: n.Node, column: str) -> bool:
    """Whether it is a step that changes only some other column."""
    return type(node) is n.Transform and node.column != column


def one_column(node: n.Node, column: str) -> n.Node:
    """The same rows in the same order, with as little as possible read or computed beside one column."""
    if _works_beside(node, column) or (isinstance(node, n.Select) and column in node.columns):
        return one_column(node.children[0], column)
    if isinstance(node, n.Rename) and (old := node.input_column(column)) != column:
        return n.Rename(n.Select(one_column(node.input, old), (old,)), {old: column})
    if isinstance(node, n.Rename) and column not in node.names:
        return one_column(node.input, column)
    if isinstance(node, n.Drop) and column not in node.columns:
        return one_column(node.input, column)
    if isinstance(node, n.Concat | n.Interleave) or (_passes_columns_on(node) and not isinstance(node, n.KeyedSplit)):
        return node.with_children([one_column(child, column) for child in node.children])
    return _projected(node, (column,))


def _read_fewer_columns(node: n.Node) -> n.Node:
    """Tell a source which columns a later `select` or `drop` needs, and drop the expressions that it does not.

    User code stops this, as it may look at any column.
    """
    if isinstance(node, n.Drop) and (names := column_names_of(node)):
        return dataclasses.replace(node, input=_projected(node.input, names), checked=True)
    return node.with_children([_projected(node.input, node.columns)]) if isinstance(node, n.Select) else node


def _projected(node: n.Node, columns: tuple[str, ...]) -> n.Node:
    if isinstance(node, n.Read):
        # Damage in the other columns decides which records have a position.
        fixed = node.sound and node.source.skips_damage and isinstance(node.source, TableSource)
        return node if fixed else dataclasses.replace(node, source=node.source.project(columns))
    if isinstance(node, n.WithColumns):
        step = node.step.only(set(columns))
        needed = tuple(dict.fromkeys([*(name for name in columns if name not in step.exprs), *step.reads]))
        below = _projected(node.input, needed) if needed else node.input
        return dataclasses.replace(node, input=below, step=step) if step.exprs else below
    if isinstance(node, n.Transform | n.MoveTargets):
        reads = (node.column,) if isinstance(node, n.Transform) else node.step.reads
        return node.with_children([_projected(node.input, tuple(dict.fromkeys(columns + reads)))])
    if isinstance(node, n.FilterBy):
        return node.with_children([_projected(node.input, tuple(dict.fromkeys(columns + node.function.reads)))])
    if isinstance(node, n.Drop) and not set(columns) & set(node.columns):
        return dataclasses.replace(node, input=_projected(node.input, columns), checked=True)
    if isinstance(node, n.KeyedSplit):
        columns = tuple(dict.fromkeys((*columns, node.column)))
    return node.with_children([_projected(node.children[0], columns)]) if _passes_columns_on(node) else node


def _passes_columns_on(node: n.Node) -> bool:
    # A shuffle that cannot seek sizes its window by the rows' bytes, so fewer columns would change its order.
    return isinstance(node, n.Shard | n.Skip | n.Take | n.Stride | n.Split | n.Repeat | n.Epoch | n.Prefetch) or (
        isinstance(node, n.Shuffle) and node.strategy != "window"
    )


def _fuse_steps(node: n.Node) -> n.Node:
    if isinstance(node, n.WithColumns) and isinstance(node.input, n.WithColumns):
        both = node.input.step.fused(node.step)
        return node if both is None else dataclasses.replace(node.input, step=both)
    if isinstance(node, n.MoveTargets) and isinstance(below := node.input, n.Transform):
        early = node.step.before(below.column, below.step)
        return (
            node if early is None else below.with_children([dataclasses.replace(node, input=below.input, step=early)])
        )
    if isinstance(node, n.Transform) and isinstance(below := node.input, n.Transform) and below.column == node.column:
        fused = below.step._fuse(node.step)
        if fused is not None and (below.by_content == node.by_content or not (below.random and node.random)):
            by_content = below.by_content or node.by_content
            return dataclasses.replace(below, step=fused, seeds=below.seeds + node.seeds, by_content=by_content)
    return node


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


def _salt_draws(plan: n.Node, salt: int | None) -> n.Node:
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
    if isinstance(node, n.RandomStep) and node.draws is not None and node.draws.salted:
        # Equal seeds that the user wrote in two inputs of a zip ask for equal draws.
        seeds = tuple(
            derive_seed(seed, salt, *joined, "zip", *(() if node.draws.seeded else views)) for seed in node.seeds
        )
        # Only their rows tell two generators apart.
        by_content = not node.draws.seeded and properties.has_generator(node)
        return dataclasses.replace(node, seeds=seeds, draws=None, by_content=by_content)
    return node
