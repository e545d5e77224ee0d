"""Telling whether a saved state, or a cache file, belongs to a plan and its data."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from feedline._formats.files import is_url, signature
from feedline._plan import facts
from feedline._plan import nodes as n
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
    nodes = (node for node in plan.walk() if not isinstance(node, n.Prefetch))
    return [f"{node.key}()" if isinstance(node, n.Compute) else stage(node, omit) for node in nodes]


def fingerprints(plan: n.Node) -> Files:
    return [each for source in facts.sources(plan) for each in source.fingerprints()]


def digests(plan: n.Node) -> Files:
    return [each for source in facts.sources(plan) for each in source.digests()]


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


def cache_label(node: n.Cache) -> str:
    """Unlike a state, a cache holds data and what functions made of it, so any change to either counts."""
    plan = node.written
    codes = [_code(each.function) for each in plan.walk() if isinstance(each, n.Map | n.Filter | n.FlatMap)]
    files = [
        (
            os.path.basename(name),
            sampled,
            signature(name).inode if is_url(name) else os.path.isfile(name) and os.path.getmtime(name),
        )
        for name, sampled in fingerprints(plan)
    ]
    checksum = 0
    for piece in _content([getattr(source, "given", None) for source in facts.sources(plan)]):
        checksum = zlib.crc32(piece, checksum)
    texts = [stage(each) for each in plan.walk() if not isinstance(each, n.Prefetch)]
    return digest([texts, files, codes, checksum])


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
