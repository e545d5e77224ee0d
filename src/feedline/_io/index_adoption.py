"""Taking a sidecar into the cache, so that a machine fetches its heads and checks it against its file only once.

Large bodies stay in the sidecar. An entry that came from one has the sidecar's version as its `origin`.
"""

from __future__ import annotations

import os

from feedline._io import disk_cache, index_cache, index_folder, sidecars
from feedline._io.files import store_for
from feedline._io.index_body import Body
from feedline._io.index_file import Index
from feedline._io.index_folder import SMALL, Entry
from feedline._io.store import FileVersion
from feedline._io.temp_files import remove_files
from feedline.errors import FeedlineError

_VERDICT = "sidecar"
"""The kind of the entry that has a sidecar's version, and the kinds for which it is trusted."""

_refused: set[tuple[str, FileVersion]] = set()
"""For where the cache folder cannot be written."""


def cached(path: str, version: FileVersion, kind: str) -> Index | None:
    """An index in the cache, whether it was built here or adopted."""
    is_there = os.path.exists(index_folder.location(path, kind))  # If not, the file need not be sampled.
    return _load(path, Entry(path, version, kind)) if is_there else None


def _load(path: str, entry: Entry) -> Index | None:
    if not (found := entry.load()):
        return None
    index, origin = found
    if origin and not index.body.path and index.body.granules is None:
        store, own = store_for(sidecar := sidecars.location(path)), FileVersion(*origin)
        # An object that has been replaced shows when it is read.
        if (path, own) in _refused or not (store.slow_requests or store.versions([sidecar]) == [own]):
            return None
        return index._replace(body=index.body._replace(path=sidecar, version=own))
    return None if origin and (path, FileVersion(*origin)) in _refused else index


def adopt(path: str, version: FileVersion, own: FileVersion, kind: str) -> Index | None:
    """From version `own` of the file's sidecar, if that can be trusted. Its other kinds enter the cache too."""
    settled, verdict = index_cache.settle([version]), Entry(path, version, _VERDICT)
    known = verdict.load()
    if (path, own) in _refused or (known and known[0].notes[0] == list(own) and kind not in known[0].notes[1]):
        return None
    try:
        indexes = sidecars.load(path, version, own)
    except (OSError, FeedlineError):  # If the fault is the data's, building meets it too.
        return None
    if settled:
        verdict.save_value([own, list(indexes)])
        for each, index in indexes.items():
            if not _load(path, entry := verdict.of_kind(each)):
                entry.save(index, None if index.body.granules is None else [index.body.granules], own)
    found = indexes.get(kind)
    # A body that came with the heads must not stay in the memory of every process.
    return (found and len(found.body.granules or b"") > SMALL and _load(path, verdict.of_kind(kind))) or found


def read_once(body: Body, offset: int, size: int) -> memoryview:
    """A range of a remote body, through the cache."""
    name = f"range {body.offset} {offset} {size}"
    location, key = index_folder.location(body.path, name), f"{name} {body.path} {body.version}"
    if (data := disk_cache.load(location, key)) is None:
        with index_folder.lock(body.path, name, wait=True):
            if (data := disk_cache.load(location, key)) is None:
                disk_cache.save(location, key, data := body.read(offset, size))
    return data


def refuse(path: str, own: FileVersion) -> None:
    """Never again trust this version of a file's sidecar, nor what the cache has from it."""
    _refused.add((path, own))
    try:
        verdict = Entry(path, store_for(path).version(path), _VERDICT)
    except (OSError, FeedlineError):
        return
    if (known := verdict.load()) and known[0].notes[0] == list(own):
        for kind in known[0].notes[1]:
            if (found := verdict.of_kind(kind).load()) and found[1] == list(own):
                remove_files([index_folder.location(path, kind)])
    elif known:
        return
    verdict.save_value([own, []])
