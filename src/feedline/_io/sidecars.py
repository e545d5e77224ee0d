"""Indexes that lie beside their data, for every machine. Each file has one sidecar, with all its kinds of index."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from feedline._io.content_identity import has_identity, identity_of
from feedline._io.disk_cache import hashed_name
from feedline._io.files import store_for
from feedline._io.index_body import BadGranule
from feedline._io.index_file import VERSION, Index, LaterFormat, decode, encode_body, encode_head
from feedline._io.index_folder import SMALL, write_new
from feedline._io.interrupts import ending_with
from feedline._io.paths import split_query
from feedline._io.store import FileVersion, together
from feedline._io.temp_files import hidden_name, remove_files
from feedline.errors import FeedlineError, FeedlineWarning

FOLDER = ".feedline-index"
_MARKER = "README"
"""One request for it tells whether a folder has any sidecars, even in a store that cannot be listed."""
_EXPLANATION = b"Made by `feedline index`. Copy this folder with the data, or delete it: it only saves time.\n"
_LONGEST_NAME = 240
_FETCHED_WHOLE, _FIRST_REQUEST, _HEAD_SHARE = 64 << 10, 16 << 10, 64
_REMEMBERED_SECONDS = 60

_marked: dict[str, tuple[float, bool]] = {}
"""For each remote folder, when it was looked for and whether it was there."""


def location(path: str) -> str:
    folder, name = os.path.split(path)
    name = name if len(os.fsencode(name)) <= _LONGEST_NAME else hashed_name(name)
    return os.path.join(folder, FOLDER, f"{name}.index")


def versions(paths: Iterable[str]) -> dict[str, FileVersion]:
    """Those of the sidecars that there are, by the path of the data."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        if not split_query(path)[1]:  # A query may sign or name just this object.
            by_folder.setdefault(os.path.dirname(location(path)), []).append(path)

    def within(folder: str) -> list[FileVersion | None]:
        # Where one may not list, asking for a missing object is refused.
        with contextlib.suppress(OSError, FeedlineError):
            if _may_have_sidecars(folder):
                return store_for(folder).versions(list(map(location, by_folder[folder])))
        return []

    each = together if any(store_for(folder).slow_requests for folder in by_folder) else map
    found = zip(by_folder.values(), each(within, by_folder))
    return {path: version for own, listed in found for path, version in zip(own, listed) if version}


def _may_have_sidecars(folder: str) -> bool:
    if not store_for(folder).slow_requests:
        return os.path.isdir(folder)
    if (known := _marked.get(folder)) is None or time.monotonic() - known[0] > _REMEMBERED_SECONDS:
        is_there = False
        with contextlib.suppress(OSError, FeedlineError):
            is_there = bool(store_for(folder).version(os.path.join(folder, _MARKER)))
        _marked[folder] = known = time.monotonic(), is_there
    return known[1]


def load(path: str, version: FileVersion, own: FileVersion) -> dict[str, Index]:
    """The indexes in version `own` of a file's sidecar: none if that is stale, damaged, or of a later format."""
    try:
        found = _decoded(path, own)
    except LaterFormat as later:
        cause = f"{os.path.dirname(location(path))} has indexes of format {later}, and this feedline reads {VERSION}"
        warnings.warn(FeedlineWarning(f"{cause}, so it builds its own", "Upgrade feedline"), stacklevel=1)
        return {}
    return found[1] if found and has_identity(path, version, found[0]) else {}


def _decoded(path: str, own: FileVersion) -> tuple[Any, dict[str, Index]] | None:
    store = store_for(sidecar := location(path))

    def read(offset: int, size: int) -> bytes:
        return b"".join(store.read_ranges(sidecar, own, [offset], size)) if size else b""

    first = own.size if own.size <= _FETCHED_WHOLE else max(_FIRST_REQUEST, own.size // _HEAD_SHARE)
    return decode(sidecar, own, read(0, first if store.slow_requests else min(SMALL, own.size)), read)


def prepare(paths: Iterable[str]) -> None:
    """Make the folders that `save` writes to."""
    for folder in dict.fromkeys(os.path.dirname(location(path)) for path in paths):
        store = store_for(marker := os.path.join(folder, _MARKER))
        store.write_bytes(marker, _EXPLANATION)
        store.clear_abandoned(folder)
        _marked.pop(folder, None)


def save(path: str, version: FileVersion, indexes: Mapping[str, Index], *, keeps_others: bool) -> str:
    """With `keeps_others`, the other kinds in a sound sidecar of the same content stay in it. It may run twice."""
    store, identity = store_for(sidecar := location(path)), identity_of(path, version)
    if keeps_others and (own := versions([path]).get(path)):
        indexes = {**dict(_others(path, own, identity["md5"], indexes)), **indexes}

    def parts() -> Iterator[bytes]:
        yield encode_head(identity, indexes)
        for _, _, body in indexes.values():
            yield from encode_body(body.pieces(), body.tag)

    temporary = os.path.join(store.prepare(sidecar), hidden_name())
    with ending_with(partial(remove_files, [temporary])):
        write_new(temporary, parts())
        store.put([temporary], [sidecar])
        if store.can_rename:
            store.move(temporary, sidecar)
    return sidecar


def _others(path: str, own: FileVersion, md5: str, replaced: Mapping[str, Index]) -> Iterator[tuple[str, Index]]:
    with contextlib.suppress(LaterFormat, BadGranule):
        found = _decoded(path, own)
        for kind, index in found[1].items() if found and found[0]["md5"] == md5 else ():
            if kind not in replaced:
                for _ in index.body.pieces():
                    pass
                yield kind, index


def remove(paths: Sequence[str]) -> None:
    """Before these files, which share a folder, are written. Another machine may just have indexed them."""
    _marked.pop(os.path.dirname(location(paths[0])), None)
    store_for(paths[0]).try_remove(list(map(location, versions(paths))))
