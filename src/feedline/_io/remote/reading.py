"""Reading objects in few, large requests: from start to end, or a row here and a row there."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

from feedline._columns.column import Array, offsets_of
from feedline._core import empty
from feedline._io.files import File, FileVersion, changed_error, describe_files
from feedline._io.remote import store
from feedline._io.remote.block_cache import BlockCache, Piece
from feedline._settings import settings
from feedline.errors import FeedlineWarning

_Wanted: TypeAlias = list[tuple[int, memoryview]]
"""Buffers to fill, each from an offset in an object."""

_PIECES_AHEAD, _PIECES_HELD = 3, 6
_MOST_GLANCES = 6
# A glance, and a gap that is cheaper to download than to leave out, are this many times smaller than a piece.
_SMALL = 32
_MANY_REQUESTS = 32


def _fill(wanted: _Wanted, data: bytearray | memoryview, start: int) -> None:
    view = memoryview(data)
    for offset, out in wanted:
        out[:] = view[offset - start : offset - start + len(out)]


class Reader:
    """One version of an object. The first few small reads are glances; any more start reading ahead."""

    def __init__(self, url: str, version: FileVersion) -> None:
        self._url, self._version, self._cache = url, version, BlockCache()
        self._glances: dict[Piece, memoryview] = {}
        self._start()

    def _start(self) -> None:
        self._owner = os.getpid()
        self._held: dict[Piece, Future[memoryview]] = {}
        self._pool = ThreadPoolExecutor(_PIECES_AHEAD + 1, "feedline-store")

    def read_into(self, offset: int, out: memoryview) -> None:
        is_small = len(out) <= settings.piece_bytes // _SMALL
        while out:
            piece = self._piece(offset)
            if not self._held and self._cache.copy(piece, [(offset, part := out[: piece.stop - offset])]):
                offset, out = offset + len(part), out[len(part) :]
                continue
            piece, data = (is_small and self._glance(offset)) or (piece, self._with_more_ahead(piece))
            _fill([(offset, part := out[: piece.stop - offset])], data, piece.start)
            offset, out = offset + len(part), out[len(part) :]

    def _piece(self, offset: int) -> Piece:
        return Piece.at(self._url, self._version, offset, settings.piece_bytes)

    def _glance(self, offset: int) -> tuple[Piece, memoryview] | None:
        piece = Piece.at(self._url, self._version, offset, settings.piece_bytes // _SMALL)
        if piece not in self._glances:
            if self._held or len(self._glances) == _MOST_GLANCES:
                return None
            self._glances[piece] = self._cache.get(piece)
        return piece, self._glances[piece]

    def _with_more_ahead(self, piece: Piece) -> memoryview:
        if self._owner != os.getpid():
            self._start()
        offsets = range(piece.start, self._version.size, settings.piece_bytes)[: _PIECES_AHEAD + 1]
        for each in map(self._piece, offsets):
            self._held[each] = self._held.pop(each) if each in self._held else self._pool.submit(self._cache.get, each)
        for old in list(self._held)[:-_PIECES_HELD]:
            self._held.pop(old).cancel()
        return self._held[piece].result()

    def close(self) -> None:
        if self._owner == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._held, self._glances = {}, {}


class Gatherer:
    """Scattered ranges. Objects that fit the cache come in whole pieces, once; others in just the ranges wanted."""

    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion], remote: Sequence[bool]) -> None:
        self._paths, self._versions, self._remote = paths, versions, remote
        self._total = sum(version.size for version, is_remote in zip(versions, remote) if is_remote)
        self._warned = False

    def gather(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        cache, starts = BlockCache(), offsets_of(sizes)
        buffer = empty(int(starts[-1]))
        missing: list[tuple[Piece, _Wanted]] = []
        for (file, number), wanted in self._by_piece(files, offsets, starts, buffer.data).items():
            piece = Piece.at(
                self._paths[file], self._versions[file], number * settings.piece_bytes, settings.piece_bytes
            )
            if not self._remote[file]:
                _read_local(piece, wanted)
            elif not cache.copy(piece, wanted):
                missing.append((piece, wanted))
        fits = self._total <= cache.limit
        if not fits:
            missing = [span for piece, wanted in missing for span in _spans(piece, wanted)]
            if len(missing) >= _MANY_REQUESTS:
                self._warn(cache.limit)
        get = cache.get if fits else Piece.download
        store.together(lambda each: _fill(each[1], get(each[0]), each[0].start), missing)
        return buffer, starts[:-1]

    @staticmethod
    def _by_piece(files: Array, offsets: Array, starts: Array, out: memoryview) -> dict[tuple[int, int], _Wanted]:
        found: defaultdict[tuple[int, int], _Wanted] = defaultdict(list)
        size, bounds = settings.piece_bytes, starts.tolist()
        for file, offset, start, stop in zip(files.tolist(), offsets.tolist(), bounds, bounds[1:]):
            while start < stop:
                taken = min(stop - start, size - offset % size)
                found[file, offset // size].append((offset, out[start : start + taken]))
                offset, start = offset + taken, start + taken
        return found

    def _warn(self, limit: int) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{describe_files(self._paths)}: {self._total:,} bytes do not fit the cache of {limit:,}, so reading "
                "out of order costs up to a request for each row. Raise FEEDLINE_CACHE_GB, or use shuffle(buffer=...)",
                FeedlineWarning,
                stacklevel=1,
            )


def _spans(piece: Piece, wanted: _Wanted) -> list[tuple[Piece, _Wanted]]:
    """The parts of a piece that cover what is wanted, with small gaps bridged."""
    groups: list[_Wanted] = []
    stops: list[int] = []
    for offset, out in sorted(wanted, key=lambda each: each[0]):
        if not groups or offset - stops[-1] > settings.piece_bytes // _SMALL:
            groups.append([])
            stops.append(offset)
        groups[-1].append((offset, out))
        stops[-1] = max(stops[-1], offset + len(out))
    return [(piece._replace(start=group[0][0], stop=stop), group) for group, stop in zip(groups, stops)]


def _read_local(piece: Piece, wanted: _Wanted) -> None:
    with File(piece.url) as file:
        if file.version != piece.version:
            raise changed_error(piece.url)
        for offset, out in wanted:
            file.seek(offset)
            file.readinto(out)
