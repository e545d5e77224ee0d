"""Telling whether a cache file holds the rows that a plan would give."""

from __future__ import annotations

import os
import uuid
import warnings
import zlib
from collections.abc import Iterator

import numpy as np

from feedline._columns.column import Ragged
from feedline._io.files import file_versions
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.fingerprint import digest, fingerprints, stage
from feedline._protocols.source import Source
from feedline._runtime.hashing import NoDigest, array_bytes, file_time, value_digest
from feedline.errors import FeedlineWarning

_STEPS_VERSION = 2
"""Raised when a built-in step with the same arguments comes to give other values."""


def holds_rows_of(label: str, node: n.Cache) -> bool:
    return label in _labels(node) or label == node.released_label


def cache_label(node: n.Cache) -> str:
    return next(_labels(node))


def _labels(node: n.Cache) -> Iterator[str]:
    """This release's label, and then that of feedline 0.1.0, which had no separator between values in memory.

    Unlike a state, a cache holds data and what functions made of it, so any change to either counts.
    """
    plan, kept, sources = node.written, node.kept, properties.sources(node.written)
    if kept.code is None:
        # Once, as running the functions may change what they hold.
        kept.code = _code(node) if node.vouched is None else [node.vouched]
    files = [(os.path.basename(name), sampled, file_time(name)) for name, sampled in fingerprints(plan)]
    texts = list(map(stage, properties.stages(plan)))
    texts += [f"steps {_STEPS_VERSION}"] * properties.contains(plan, n.Transform | n.WithColumns)
    versions = [*kept.code, *filter(None, map(_folder_times, sources))]
    for separator in b"\xff%d", b"":
        checksum = 0
        for data in _content([source.cache_identity() for source in sources]):
            checksum = zlib.crc32(separator and separator % len(data), zlib.crc32(data, checksum))
        yield digest([texts, files, versions, checksum])


def _code(node: n.Cache) -> list[str]:
    """A digest of the functions, and of the objects that sources were given. Without one, a text never seen before."""
    nodes = list(node.written.walk())
    values = [each.code for each in nodes]
    values += [each.vouched for each in nodes if isinstance(each, n.Cache)]
    values += [each for source in properties.sources(node.written) for each in _objects(source.cache_identity())]
    # What was written against `ext` is the user's code too.
    values += filter(_is_users, (each.step._unbatched for each in nodes if isinstance(each, n.Transform)))
    try:
        digests = [value_digest(each, may_read=True) for each in filter(_is_users, properties.sources(node.written))]
        return [*digests, value_digest(found)] if (found := [each for each in values if each is not None]) else digests
    except NoDigest as cause:
        warning = FeedlineWarning(
            f"{node.path} will be made again in each run, as nothing tells whether the pipeline's code would give the "
            f"same rows: {cause}",
            'To reuse it, give cache() key="v1", and change that when the rows change',
        )
        warnings.warn(warning, stacklevel=1)
        return [uuid.uuid4().hex]


def _is_users(value: object) -> bool:
    return not type(value).__module__.startswith("feedline.")


def _folder_times(source: Source) -> str | None:
    """A folder's fingerprint has only the names and sizes of its files."""
    paths = list(source.folder_files())
    return digest(version.mtime_ns for version in file_versions(paths)) if paths else None


def _leaves(value: object) -> Iterator[object]:
    """The arrays and single values in a source's data, each container after its length."""
    if isinstance(value, dict):
        yield from _leaves(list(value.items()))
    elif isinstance(value, list | tuple | Ragged) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        items = value.ravel() if isinstance(value, np.ndarray) else value
        yield b"%d:" % len(items)
        for item in items:
            yield from _leaves(item)
    else:
        yield value


def _objects(given: object) -> Iterator[object]:
    plain = np.ndarray | np.generic | int | float | str | bytes | None
    return (leaf for leaf in _leaves(given) if not isinstance(leaf, plain))


def _content(given: object) -> Iterator[bytes]:
    for leaf in _leaves(given):
        if isinstance(leaf, np.ndarray | np.generic):
            yield from array_bytes(np.asarray(leaf))
        elif isinstance(leaf, bytes):
            yield leaf
        else:
            yield ascii(leaf if isinstance(leaf, int | float | str | None) else type(leaf).__name__).encode()
