"""Telling whether a saved state, or a cache file, belongs to a plan and its data."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import key_text
from feedline.errors import PlanError

_MOST_FILE_GROUPS = 32
Files = list[tuple[str, str]]


def digest(texts: Iterable[object]) -> str:
    return hashlib.blake2b(ascii(list(texts)).encode(), digest_size=8).hexdigest()


def stage(node: n.Node, omit: Collection[str] = ()) -> str:
    text = f"{node.source.name}({node.source.options()})" if isinstance(node, n.Read) else key_text(node, omit)
    return text if len(text) <= 100 else f"{text[:80]}... {digest([text])}"


def stages(plan: n.Node, omit: Collection[str] = ()) -> list[str]:
    """What decides the rows, stage by stage. A user's function counts only as being there, even a traced one."""
    return [f"{node.key}()" if type(node) is n.Compute else stage(node, omit) for node in properties.stages(plan)]


def fingerprints(plan: n.Node) -> Files:
    return [each for source in properties.sources(plan) for each in source.fingerprints()]


def digests(plan: n.Node) -> Files:
    return [each for source in properties.sources(plan) for each in source.digests()]


def _groups(files: Files) -> list[Files]:
    size = -(-len(files) // _MOST_FILE_GROUPS) or 1
    return [files[start : start + size] for start in range(0, len(files), size)]


def identity(stages: list[str], files: Files) -> dict[str, Any]:
    """The part of a state that says what it belongs to. Files are digested in groups, so that it stays small."""
    groups = [digest(each for _, each in group) for group in _groups(files)]
    return {"plan": stages, "files": len(files), "digests": groups}


def first_difference(theirs: list[str], ours: list[str]) -> tuple[str, str] | None:
    return next((pair for pair in itertools.zip_longest(theirs, ours, fillvalue="nothing") if pair[0] != pair[1]), None)


def check_identity(state: Mapping[str, Any], stages: list[str], files: Files) -> None:
    """Refuse a state that would not resume exactly, naming the difference."""
    if pair := first_difference(state["plan"], stages):
        raise PlanError(f"this state is from another pipeline: that had {pair[0]} where this has {pair[1]}")
    if state["files"] != len(files):
        raise PlanError(f"this state was saved over {state['files']} files, but there are now {len(files)}")
    for group, theirs, ours in zip(_groups(files), state["digests"], identity(stages, files)["digests"]):
        if theirs != ours:
            which = group[0][0] if len(group) == 1 else f"one of the files from {group[0][0]} to {group[-1][0]}"
            raise PlanError(f"{which} has changed since this state was saved, so its rows cannot be resumed")
