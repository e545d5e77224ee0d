"""Which part of a split each row goes to, given a key for each row.

Saved states rest on these results, so they must never change.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._columns.counter_rng import mix, random_permutation
from feedline.errors import PlanError

_MOST_TRIED, _MOST_SWEEPS = 1 << 16, 100
# Keeps a product such as 0.29 * 100 from falling just short of the whole number that it stands for.
_SLACK = 1e-9


def by_group(keys: Array, shares: Sequence[float], targets: Sequence[int], seed: int, column: str) -> Array:
    """Rows with one key share a part. It depends on the keys and on how often each occurs, and not on their order."""
    _, groups, sizes = np.unique(mix(keys, seed), return_inverse=True, return_counts=True)
    if len(sizes) < len(targets):
        raise PlanError(
            f"split cannot make {len(targets)} parts by {column!r}, which has only {len(sizes)} distinct "
            f"value{'s' * (len(sizes) != 1)}",
            "Split by a column with more values, or use stratify= to share each value among the parts",
        )
    few = len(sizes) * math.log2(len(targets)) <= math.log2(_MOST_TRIED)
    parts = np.zeros(len(sizes), np.int64) if len(targets) == 1 else (_best if few else _good)(sizes, np.array(targets))
    return np.asarray(parts[groups])


def _best(sizes: Array, targets: Array) -> Array:
    """Of all the ways to deal a few groups that leave no part empty, the first with the least squared error."""
    count = len(targets)
    ways = np.arange(count ** len(sizes))[:, None] // count ** np.arange(len(sizes)) % count
    rows = np.stack([(ways == part) @ sizes for part in range(count)], axis=1)
    errors = np.where(rows.all(axis=1), ((rows - targets) ** 2).sum(axis=1), np.iinfo(np.int64).max)
    return np.asarray(ways[errors.argmin()])


def _good(sizes: Array, targets: Array) -> Array:
    """Cut the groups in their random order, and then move or swap groups for as long as that brings two parts nearer.

    Dealing the largest first would come as near, but would put the same groups in the largest part for every seed.
    """
    middles = offsets_of(sizes)[:-1] + sizes // 2
    parts = offsets_of(targets)[1:-1].searchsorted(middles, "right")
    for part in range(len(targets)):
        if not (members := np.bincount(parts, minlength=len(targets)))[part]:
            spare = np.flatnonzero(members[parts] > 1)
            parts[spare[sizes[spare].argmin()]] = part
    distinct, kinds = np.unique(np.append(0, sizes), return_inverse=True)
    kinds = kinds[1:]
    # How many groups of each size each part has. Size 0 stands for giving nothing in return.
    held = np.zeros((len(targets), len(distinct)), np.int64)
    np.add.at(held, (parts, kinds), 1)
    held[:, 0] = 1
    excess = held @ distinct - targets
    for _ in range(_MOST_SWEEPS):
        before = excess.copy()
        for over, under in itertools.permutations(range(len(targets)), 2):
            if (gap := excess[over] - excess[under]) > 1 and (swap := _swap(distinct, held[over], held[under], gap)):
                moves = [(over, under, swap[0]), (under, over, swap[1])][: 1 + bool(swap[1])]
                for source, target, kind in moves:
                    parts[np.argmax((parts == source) & (kinds == kind))] = target
                    held[[source, target], kind] += -1, 1
                    excess[[source, target]] += -distinct[kind], distinct[kind]
        if (before == excess).all():
            break
    return np.asarray(parts)


def _swap(sizes: Array, over: Array, under: Array, gap: int) -> tuple[int, int] | None:
    """The sizes to give and to get that best close a gap between two parts, if any narrow it."""
    given, got = np.flatnonzero(over)[1:], np.flatnonzero(under)[int(over[1:].sum() == 1) :]
    near = (2 * sizes[got]).searchsorted(2 * sizes[given] - gap)
    offers = got[np.stack([near - 1, near], axis=1).clip(0, len(got) - 1)]
    left = abs(gap - 2 * (sizes[given, None] - sizes[offers]))
    row, side = np.unravel_index(left.argmin(), left.shape)
    return (int(given[row]), int(offers[row, side])) if left[row, side] < gap else None


def by_class(keys: Array, shares: Sequence[float], targets: Sequence[int], seed: int, column: str) -> Array:
    """Each part gets its share of the rows with each key, rounded up or down, and those rows are drawn at random."""
    _, classes, sizes = np.unique(mix(keys, seed), return_inverse=True, return_counts=True)
    counts = _rounded(sizes, shares, targets, cautious=False)
    if counts.sum(axis=0).tolist() != list(targets):
        counts = _rounded(sizes, shares, targets, cautious=True)
    order = random_permutation(len(keys), seed)
    order = order[classes[order].astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
    parts = np.empty(len(keys), np.int64)
    parts[order] = np.tile(np.arange(len(targets)), len(sizes)).repeat(counts.ravel())
    return parts


def _rounded(sizes: Array, shares: Sequence[float], targets: Sequence[int], *, cautious: bool) -> Array:
    """The rows of each class in each part. Each part rounds up the classes that are nearest, until it has its rows.

    That can leave the last parts the wrong number. If `cautious`, classes with most rows to spare come first (Ryser's
    method), which cannot if any rounding fits.
    """
    exact = np.outer(sizes, shares)
    counts = np.floor(exact + _SLACK).astype(np.int64)
    spare, owed = sizes - counts.sum(axis=1), 0
    for part, target in enumerate(targets):
        forced = spare == len(targets) - part
        order = np.lexsort((counts[:, part] - exact[:, part], -spare * cautious, ~forced, spare == 0))
        wanted = target + owed - int(counts[:, part].sum())
        raised = order[: np.clip(wanted, forced.sum(), np.count_nonzero(spare))]
        counts[raised, part] += 1
        spare[raised] -= 1
        owed = wanted - len(raised)
    return counts
