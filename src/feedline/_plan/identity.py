"""Telling whether a saved state, or a cache file, belongs to a plan and its data."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from types import CodeType
from typing import Any

from feedline._plan import nodes as n
from feedline._plan.explain import call_text
from feedline.errors import PlanError

_MOST_FILE_GROUPS = 32
_FREE_TO_CHANGE = ("function", "workers", "processes", "path")


def _digest(texts: Iterable[object]) -> str:
    return hashlib.blake2b(ascii(list(texts)).encode(), digest_size=8).hexdigest()


def _brief(text: str) -> str:
    return text if len(text) <= 100 else f"{text[:80]}... {_digest([text])}"


def stages(plan: n.Node, omit: tuple[str, ...] = ("rank", "world")) -> list[str]:
    """What decides the rows, stage by stage. A user's function counts only as being there."""
    return [
        _brief(
            f"{node.source.name}({node.source.options()})"
            if isinstance(node, n.Read)
            else call_text(node, _FREE_TO_CHANGE + omit)
        )
        for node in plan.walk()
        if not isinstance(node, n.Prefetch)
    ]


def fingerprints(plan: n.Node) -> list[tuple[str, str]]:
    return [each for node in plan.walk() if isinstance(node, n.Read) for each in node.source.fingerprints()]


def _groups(files: list[tuple[str, str]]) -> list[list[tuple[str, str]]]:
    size = -(-len(files) // _MOST_FILE_GROUPS) or 1
    return [files[start : start + size] for start in range(0, len(files), size)]


def identity(plan: n.Node) -> dict[str, Any]:
    """The part of a state that says what it belongs to. Files are digested in groups, so that it stays small."""
    files = fingerprints(plan)
    return {
        "plan": stages(plan),
        "ranks": [[node.rank, node.world] for node in plan.walk() if isinstance(node, n.Shard)],
        "files": len(files),
        "digests": [_digest(digest for _, digest in group) for group in _groups(files)],
    }


def check_state(plan: n.Node, state: dict[str, Any]) -> None:
    """Refuse a state that would not resume exactly, naming the difference."""
    ours = identity(plan)
    if state["plan"] != ours["plan"]:
        pairs = zip([*state["plan"], "nothing"], [*ours["plan"], "nothing"])
        theirs, here = next(pair for pair in pairs if pair[0] != pair[1])
        raise PlanError(f"this state is from another pipeline: that had {theirs} where this has {here}")
    if state["files"] != ours["files"]:
        raise PlanError(f"this state was saved over {state['files']} files, but there are now {ours['files']}")
    if state["digests"] != ours["digests"]:
        groups = zip(_groups(fingerprints(plan)), state["digests"], ours["digests"])
        group = next(group for group, theirs, here in groups if theirs != here)
        which = group[0][0] if len(group) == 1 else f"one of the files from {group[0][0]} to {group[-1][0]}"
        raise PlanError(f"{which} has changed since this state was saved, so its rows cannot be resumed")
    if state["ranks"] != ours["ranks"] and state["position"] is not None and (stage := _ties_to_rank(plan)):
        (rank, world), *_ = state["ranks"]
        raise PlanError(
            f"this state was saved by rank {rank} of {world}, and resumes only that rank of that world size, because "
            f"{stage} makes each rank's position its own. Resume each rank from its own state, or put shard() after "
            "that stage"
        )


def _ties_to_rank(node: n.Node, above: tuple[n.Node, ...] = ()) -> str | None:
    """The stage, if any, that keeps the ranks from all standing at the same place after the same number of rows."""
    if isinstance(node, n.Shard):
        for stage in reversed(above):
            in_step = isinstance(stage, n.OneToOne | n.Batch | n.Take | n.Epoch)
            if not in_step and not (isinstance(stage, n.Repeat | n.Combined) and node.even != "exact"):
                return f"{call_text(stage)} after {call_text(node, ('rank', 'world'))}"
    return next(filter(None, (_ties_to_rank(child, (*above, node)) for child in node.children)), None)


def cache_label(node: n.Cache) -> str:
    """Unlike a state, a cache holds what functions returned, so their code counts."""
    plan = node.written
    codes = [_code(each.function) for each in plan.walk() if isinstance(each, n.Map | n.Filter | n.FlatMap)]
    files = [(os.path.basename(name), digest) for name, digest in fingerprints(plan)]
    return _digest([stages(plan, omit=()), files, codes])


def _code(function: object) -> object:
    """A function's code, with the plain values that it closes over."""
    if isinstance(function, CodeType):
        return [function.co_code, function.co_names, [_code(constant) for constant in function.co_consts]]
    if isinstance(function, int | float | str | bytes | None):
        return function
    if isinstance(function, tuple):
        return [_code(item) for item in function]
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return getattr(function, "__name__", type(function).__name__)
    values = [*(getattr(function, "__defaults__", None) or ())]
    values += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    return [_code(code), [value for value in values if isinstance(value, int | float | str | bytes)]]
