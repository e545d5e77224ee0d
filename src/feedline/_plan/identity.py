"""Telling whether a saved state, or a cache file, belongs to a plan and its data."""

from __future__ import annotations

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from feedline._formats.files import is_url, signature
from feedline._plan import facts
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
    return [each for source in facts.sources(plan) for each in source.fingerprints()]


def _groups(files: list[tuple[str, str]]) -> list[list[tuple[str, str]]]:
    size = -(-len(files) // _MOST_FILE_GROUPS) or 1
    return [files[start : start + size] for start in range(0, len(files), size)]


def identity(plan: n.Node) -> dict[str, Any]:
    """The part of a state that says what it belongs to. Files are digested in groups, so that it stays small."""
    files = fingerprints(plan)
    return {
        # A traced function counts only as being there too: how it runs, which its text tells, may improve.
        "plan": ["compute()" if stage.startswith("compute(") else stage for stage in stages(plan)],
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
            same_turns = isinstance(stage, n.Repeat | n.Combined) and not (
                isinstance(stage, n.Mix) and stage.seed.drawn
            )
            if not in_step and not (same_turns and node.even != "exact"):
                return f"{call_text(stage)} after {call_text(node, ('rank', 'world'))}"
    return next(filter(None, (_ties_to_rank(child, (*above, node)) for child in node.children)), None)


def cache_label(node: n.Cache) -> str:
    """Unlike a state, a cache holds data and what functions made of it, so any change to either counts."""
    plan = node.written
    codes = [_code(each.function) for each in plan.walk() if isinstance(each, n.Map | n.Filter | n.FlatMap)]
    files = [
        (
            os.path.basename(name),
            digest,
            signature(name).inode if is_url(name) else os.path.isfile(name) and os.path.getmtime(name),
        )
        for name, digest in fingerprints(plan)
    ]
    checksum = 0
    for piece in _content([getattr(source, "given", None) for source in facts.sources(plan)]):
        checksum = zlib.crc32(piece, checksum)
    return _digest([stages(plan, omit=()), files, codes, checksum])


def _content(value: object) -> Iterator[bytes]:
    """All that a source in memory was given, a few megabytes at a time."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode()
        array = np.atleast_1d(value)
        rows = max(1, (4 << 20) // max(array[:1].nbytes, 1))
        yield from (array[start : start + rows].tobytes() for start in range(0, len(array), rows))
    elif isinstance(value, dict):
        yield from _content(list(value.items()))
    elif isinstance(value, np.ndarray | list | tuple):
        items = value.ravel() if isinstance(value, np.ndarray) else value
        yield b"%d:" % len(items)
        for item in items:
            yield from _content(item)
    else:
        yield value if isinstance(value, bytes) else ascii(_code(value)).encode()


def _code(value: Any, inside: tuple[object, ...] = ()) -> object:
    """A function's code, with the plain values and the functions that are bound to it."""
    if isinstance(value, int | float | str | bytes | np.generic | os.PathLike | None):
        return value
    if isinstance(value, tuple | frozenset):
        items = [_code(item, inside) for item in value]
        return items if isinstance(value, tuple) else sorted(items, key=ascii)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, _code(value.co_consts)]
    if isinstance(value, partial):
        return _code((value.func, value.args, *value.keywords.items()), inside)
    if not isinstance(getattr(value, "__code__", None), CodeType) or any(value is outer for outer in inside):
        return getattr(value, "__name__", type(value).__name__)
    bound = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items()]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            bound.append(cell.cell_contents)
    return _code(tuple(bound), (*inside, value))
