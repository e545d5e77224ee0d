"""Plans that are too deep for Python's stack, as rewrites, operators and checkpoints all recurse."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from feedline._plan import nodes as n
from feedline.errors import PlanError

_FRAMES_A_CONCAT = 3
_MOST_FRAMES_A_STAGE = 16


def concatenated(inputs: tuple[n.Node, ...]) -> n.Concat:
    """A concat. Where `ds = concat(ds, part)` has nested too many to run, it is one concat from then on.

    Until then they stay nested, as saved states and random draws depend on that.
    """
    nesting = 1 + max(each.nesting if isinstance(each, n.Concat) else 0 for each in inputs)
    if nesting * _FRAMES_A_CONCAT < sys.getrecursionlimit():
        return n.Concat(inputs, nesting)
    parts, waiting = [], list(reversed(inputs))
    while waiting:
        if isinstance(node := waiting.pop(), n.Concat):
            waiting += reversed(node.inputs)
        else:
            parts.append(node)
    return n.Concat(tuple(parts), nesting)


@contextlib.contextmanager
def naming_depth(plan: n.Node) -> Iterator[None]:
    """Turn a RecursionError that the plan's depth explains into an error that says so."""
    try:
        yield
    except RecursionError:
        stages, level = 0, {plan}
        while level := {child for node in level for child in node.children}:
            stages += 1
        if stages * _MOST_FRAMES_A_STAGE < sys.getrecursionlimit():
            raise
        raise PlanError(
            f"a chain of {stages} stages is too long for Python's recursion limit of {sys.getrecursionlimit()}",
            "If a loop adds the stages, combine all the datasets in one call, as in interleave(parts), or do the work "
            "of many maps in one function",
            "or raise the limit with sys.setrecursionlimit()",
        ) from None
