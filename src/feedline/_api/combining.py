"""Datasets made of several others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from feedline import _arguments as arguments
from feedline._api.dataset import Dataset
from feedline._plan import nodes as n
from feedline._plan.depth import concatenated, naming_depth
from feedline._plan.schemas import classes_of
from feedline._plan.seeds import Seed


def _plans(caller: str, given: Sequence[Dataset | Iterable[Dataset]]) -> tuple[n.Node, ...]:
    listed = len(given) == 1 and isinstance(given[0], Iterable) and not isinstance(given[0], Dataset)
    datasets = list(given[0]) if listed else given
    plans = tuple(each._plan for each in datasets if isinstance(each, Dataset))
    if not plans or len(plans) != len(datasets):
        raise TypeError(f"{caller} takes one or more datasets, or a list of them; got {datasets!r:.80}")
    return plans


def _joined(plan: n.Node) -> Dataset:
    with naming_depth(plan):
        classes_of(plan)
    return Dataset(plan)


def concat(*datasets: Dataset | Iterable[Dataset]) -> Dataset:
    """Give all the rows of each dataset, one dataset after another.

    Args:
        *datasets: The datasets, or one list of them.
    """
    return _joined(concatenated(_plans("concat", datasets)))


def zip(*datasets: Dataset | Iterable[Dataset], strict: bool = True) -> Dataset:
    """Put the columns of several datasets side by side, row by row.

    Args:
        *datasets: The datasets, or one list of them.
        strict: Raise an error if the datasets that end differ in length, or if one leaves out a row that the others
            have. With False, nothing is checked, and the result ends with the shortest dataset.
    """
    return Dataset(n.Zip(_plans("zip", datasets), arguments.flag("strict", strict)))


def interleave(*datasets: Dataset | Iterable[Dataset]) -> Dataset:
    """Take one row from each dataset in turn. When one runs out, the others go on.

    Args:
        *datasets: The datasets, or one list of them.
    """
    return _joined(n.Interleave(_plans("interleave", datasets)))


def mix(
    datasets: Iterable[Dataset],
    weights: Sequence[float] | None = None,
    seed: int | None = None,
    *,
    by: str | None = None,
) -> Dataset:
    """Take each row from one of several datasets, in proportion to their weights.

    Each dataset keeps its own order. When one runs out, the mix goes on with the others. To hold the proportions for
    good, `repeat()` each one.

    Args:
        datasets: The datasets to mix.
        weights: One number for each dataset. They need not add up to 1, and a dataset with weight 0 is not read.
            By default they are equal.
        seed: Fixes the order. Without one, each run has another order.
        by: The column whose tokens the weights share out. It holds arrays, which count by their first axis, or
            lengths, such as durations. By default the weights share out rows. A mix by tokens cannot seek.
    """
    if by is not None and not isinstance(by, str):
        raise TypeError(f'by must name one column, as in by="ids"; got {by!r:.60}')
    plans = _plans("mix", [datasets])
    shares = tuple(map(float, arguments.amounts("weights", [1] * len(plans) if weights is None else weights)))
    if len(shares) != len(plans) or not any(shares):
        raise ValueError(f"mix needs a weight for each of its {len(plans)} datasets, not all zero; got {list(shares)}")
    return _joined(n.Mix(plans, Seed(arguments.seed(seed)), shares, by=by))
