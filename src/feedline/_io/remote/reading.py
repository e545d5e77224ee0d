"""Reading objects in few, large requests: in order, by span, and in scattered ranges."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import empty
from feedline._io.remote.cache import BlockCache, ObjectRange, Wanted
from feedline._io.store import FileVersion, Gatherer, parts_at_once, requests_at_once, together
from feedline._settings import settings

_BLOCKS_AHEAD, _BLOCKS_HELD = 3, 6
_FIRST_SMALL_READ, _MOST_SMALL_READS = 1 << 10, 6
# Small reads, and gaps that are cheaper to download than to leave out, are this many times smaller than a block.
_SMALL = 32


def read_span(url: str, version: FileVersion, offset: int, out: memoryview, total: int) -> None:
    """See `Store.read_span`. Bytes that would leave the cache before their next use are not kept."""
    cache, count = BlockCache(), -(-len(out) // settings.remote_block_bytes)

    def read(part: tuple[int, int]) -> None:
        start, stop = part
        cache.fill(ObjectRange(url, version, offset + start, offset + stop), out[start:stop], total <= cache.limit)

    together(read, pairwise(len(out) * number // max(count, 1) for number in range(count + 1)))


def _fetched(cache: BlockCache, wanted: ObjectRange, keep: bool = True) -> Array:
    cache.fill(wanted, (data := empty(wanted.stop - wanted.start)).data, keep)
    return data


def _fill(wanted: Wanted, data: Array, start: int) -> None:
    for offset, out in wanted:
        # NumPy copies without the GIL.
        np.frombuffer(out, np.uint8)[:] = data[offset - start : offset - start + len(out)]


class RemoteReader:
    """One version of an object. The first few small reads fetch little more than they ask; any more read ahead."""

    def __init__(self, url: str, version: FileVersion) -> None:
        self._url, self.version, self._cache = url, version, BlockCache()
        self._small: dict[ObjectRange, Array] = {}
        self._start()

    def _start(self) -> None:
        self._owner = os.getpid()
        self._held: dict[ObjectRange, Future[Array]] = {}
        self._pool = ThreadPoolExecutor(_BLOCKS_AHEAD + 1, "feedline-store")

    def read_into(self, offset: int, out: memoryview) -> None:
        wanted = ObjectRange(self._url, self.version, offset, offset + len(out))
        if not out or (not self._held and (self._read_small(wanted, out) or not self._cache.read(wanted, out))):
            return
        for block, start, stop in wanted.by_block():
            _fill([(start, out[start - offset : stop - offset])], self._with_more_ahead(block), block.start)

    def _read_small(self, wanted: ObjectRange, out: memoryview) -> bool:
        found = next((each for each in self._small if each.start <= wanted.start and wanted.stop <= each.stop), None)
        if found is None:
            most = settings.remote_block_bytes // _SMALL
            if len(out) > most or len(self._small) == _MOST_SMALL_READS:
                return False
            # Every rank looks at the start of every file, so the first read is the smallest.
            size = max(len(out), min(_FIRST_SMALL_READ * 4 ** len(self._small), most))
            found = wanted._replace(stop=min(wanted.start + size, self.version.size))
            self._small[found] = _fetched(self._cache, found)
        _fill([(wanted.start, out)], self._small[found], found.start)
        return True

    def _with_more_ahead(self, block: ObjectRange) -> Array:
        if self._owner != os.getpid():
            self._start()
        for offset in range(block.start, self.version.size, settings.remote_block_bytes)[: _BLOCKS_AHEAD + 1]:
            each = ObjectRange.block_at(self._url, self.version, offset)
            self._held[each] = self._held.pop(each, None) or self._pool.submit(_fetched, self._cache, each)
        for old in list(self._held)[:-_BLOCKS_HELD]:
            self._held.pop(old).cancel()
        return self._held[block].result()

    def close(self) -> None:
        if self._owner == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._held, self._small = {}, {}


class RemoteGatherer(Gatherer):
    """Scattered ranges. Objects that fit the cache come in whole blocks, once; others in just the ranges wanted."""

    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> None:
        self._paths, self._versions = paths, versions
        self._total = sum(version.size for version in versions)

    def __call__(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        cache, starts = BlockCache(), offsets_of(sizes)
        buffer, fits = empty(int(starts[-1])), self._total <= cache.limit
        missing: list[tuple[ObjectRange, Wanted]] = []
        for (file, start), wanted in self._by_block(files, offsets, starts, buffer.data).items():
            block = ObjectRange.block_at(self._paths[file], self._versions[file], start)
            if cache.read_block(block, wanted):
                missing += [(block, wanted)] if fits else _covering(block, wanted)
        at_once = parts_at_once() if fits else requests_at_once()
        together(lambda each: _fill(each[1], _fetched(cache, each[0], fits), each[0].start), missing, at_once)
        return buffer, starts[:-1]

    @staticmethod
    def _by_block(files: Array, offsets: Array, starts: Array, out: memoryview) -> dict[tuple[int, int], Wanted]:
        found: defaultdict[tuple[int, int], Wanted] = defaultdict(list)
        size, bounds = settings.remote_block_bytes, starts.tolist()
        for file, offset, start, stop in zip(files.tolist(), offsets.tolist(), bounds, bounds[1:]):
            while start < stop:
                taken = min(stop - start, size - offset % size)
                found[file, offset - offset % size].append((offset, out[start : start + taken]))
                offset, start = offset + taken, start + taken
        return found


def _covering(block: ObjectRange, wanted: Wanted) -> list[tuple[ObjectRange, Wanted]]:
    """The parts of a block that cover what is wanted, with small gaps bridged."""
    groups: list[Wanted] = []
    stops: list[int] = []
    for offset, out in sorted(wanted, key=lambda each: each[0]):
        if not groups or offset - stops[-1] > settings.remote_block_bytes // _SMALL:
            groups.append([])
            stops.append(offset)
        groups[-1].append((offset, out))
        stops[-1] = max(stops[-1], offset + len(out))
    return [(block._replace(start=group[0][0], stop=stop), group) for group, stop in zip(groups, stops)]
