"""Where each full shuffle acts, and how it runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from feedline._plan import nodes as n
from feedline._plan import properties

# So few rows are sooner read than their files are indexed.
_FEW_ROWS = 10_000
_MOST_REPETITIONS = 1024


def with_strategies(plan: n.Node, strategies: Iterable[n.Strategy]) -> n.Node:
    """The first shuffles, in the order of `walk`, get the strategies that are given."""
    chosen = iter(strategies)

    def settled(node: n.Node) -> n.Node:
        if isinstance(node, n.Shuffle) and node.strategy is None:
            return dataclasses.replace(node, strategy=next(chosen, None) or _strategy(node))
        return node

    return _in_context(plan, _Later()).rewritten(_placed).rewritten(settled)


def without_spans(plan: n.Node) -> n.Node:
    """For a plan whose strategies no state holds, so that they must not depend on where its files are."""
    return plan.rewritten(
        lambda node: dataclasses.replace(node, by_spans=False) if isinstance(node, n.Shuffle) else node
    )


class _Later(NamedTuple):
    """What the later stages ask of a shuffle."""

    barred: frozenset[type] = frozenset()
    """The kinds of stage for which it must not go by spans."""
    fixed: bool = False
    by_rank: bool = True
    streams: int = 1


def _in_context(node: n.Node, later: _Later) -> n.Node:
    """An order over spans depends on the ranks and on the other shuffles, and is cheap only from start to end.

    So it is barred where the order decides the rows of a split or a pair, and where rows are then picked at random.
    """
    if isinstance(node, n.Shuffle):
        by_spans = node.by_spans and not later.barred
        node = dataclasses.replace(node, by_spans=by_spans, by_rank=later.by_rank, side_by_side=later.streams)
    is_cut = isinstance(node, n.Take | n.Skip) and not properties.endless(node.input)
    if is_cut and (later.fixed or not properties.reordered(node)):
        # The rows on either side of it must be the same whatever is built on each.
        later = _Later(later.barred - {n.Shuffle, n.Cache, n.Split}, later.fixed, by_rank=False)
    elif isinstance(node, n.Share):
        # The ranks must agree on what comes before it, and their later stages may differ.
        later = later._replace(barred=later.barred - {n.Shuffle, n.Cache}, by_rank=True)
    elif isinstance(node, n.Shuffle | n.Cache | n.Split | n.Zip | n.Pick | n.Stride):
        later = later._replace(barred=later.barred | {type(node)})
    elif isinstance(node, n.Mix | n.Interleave):
        later = later._replace(streams=later.streams * len(node.inputs))
    later = later._replace(fixed=later.fixed or node.fixes_order)
    return node.with_children([_in_context(child, later) for child in node.children])


def _placed(node: n.Node) -> n.Node:
    """Move a full shuffle toward the source, where it can more often seek and a window holds more rows.

    It crosses whatever leaves every order equally likely, and an endless repeat, which has no order to draw.
    """
    if not isinstance(node, n.Shuffle) or node.strategy is not None:
        return node
    below = node.input
    if (below.stateless and below.row_by_row) or (isinstance(below, n.Repeat) and not below.count):
        return properties.swapped(node, _placed)
    if isinstance(below, n.Interleave) or (isinstance(below, n.Mix) and all(below.weights) and not below.stop_on_empty):
        joined = n.Concat(below.inputs)
        if properties.seekable(joined) or (node.by_spans and keeps_spans(joined, False)):
            return node.with_children([joined])
    return node


def _strategy(node: n.Shuffle) -> n.Strategy:
    costly = [source for source in properties.table_sources(node) if source.needs_spans]
    if node.by_spans and costly and keeps_spans(node.input, False):
        return "requests" if any(source.remote for source in costly) else "spans"
    return "permutation" if properties.random_access(node) else "window"


def _has_spans(node: n.Node, in_order: bool = False) -> bool:
    """Any table will do, if its rows are cheap in any order."""
    return keeps_spans(node, in_order) or (properties.random_access(node) and not properties.endless(node))


def keeps_spans(node: n.Node, in_order: bool) -> bool:
    """Whether its rows can be had by the spans of its inputs. Unless `in_order`, they may then have another order.

    A state may resume on a copy of its files, so this does not depend on where they are.
    """
    match node:
        case n.Read():
            return node.source.has_spans
        case n.Numbered():
            return False
        case n.Take() if node.count <= _FEW_ROWS:
            return False
        case n.Take() | n.Skip() | n.Split():
            shuffled = isinstance(properties.beneath(node.input, n.OneToOne), n.Shuffle)
            scatters = type(node) is n.Split and node.seed is not None and properties.seekable(node)
            if (in_order and (shuffled or scatters)) or (shuffled and not properties.random_access(node.input)):
                return False
            return _has_spans(unshuffled(node.input), True)
        case n.Shuffle() if in_order:
            return False
        case n.Repeat() if not 0 < (node.count or 0) <= _MOST_REPETITIONS:
            return False
    passes = isinstance(node, n.OneToOne | n.Epoch | n.FixedOrder | n.Concat | n.Repeat | n.Shuffle)
    return passes and all(_has_spans(child, in_order) for child in node.children)


def unshuffled(node: n.Node) -> n.Node:
    """Without any full shuffle that only row-wise stages follow."""
    below, rebuild = properties.replacing_beneath(node, n.OneToOne)
    return rebuild(below.input) if isinstance(below, n.Shuffle) else node
