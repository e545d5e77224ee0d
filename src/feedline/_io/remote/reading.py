"""Reading objects out of order: by span, and in scattered ranges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import empty
from feedline._io.remote.cache import BlockCache, ObjectRange, Wanted
from feedline._io.store import FileVersion, Gatherer, parts_at_once, requests_at_once, together
from feedline._settings import settings

SMALL = 32
"""Small reads, and gaps that are cheaper to download than to leave out, are this many times smaller than a block."""
_PAGE_BYTES = 1 << 20


def read_span(path: str, version: FileVersion, offset: int, out: memoryview, total: int) -> None:
    """See `Store.read_span`. Bytes that would leave the cache before their next use are not kept."""
    cache, count = BlockCache(), -(-len(out) // settings.remote_block_bytes)

    def read(part: tuple[int, int]) -> None:
        start, stop = part
        cache.fill(ObjectRange(path, version, offset + start, offset + stop), out[start:stop], total <= cache.limit)

    together(read, pairwise(len(out) * number // max(count, 1) for number in range(count + 1)))


def read_page_wise(body: ObjectRange, offset: int, out: memoryview, total: float) -> None:
    """A little of `body`. If `total` such bytes fit the cache with ease, a megabyte around it goes there too."""
    cache, wanted = BlockCache(), body._replace(start=offset, stop=offset + len(out))
    if total > cache.limit // 2:
        cache.fill(wanted, out, keep=False)
    elif cache.read(wanted, out):
        start = wanted.start - (wanted.start - body.start) % _PAGE_BYTES
        stop = min(wanted.stop + (body.start - wanted.stop) % _PAGE_BYTES, body.stop)
        copy_out([(offset, out)], cache.get(body._replace(start=start, stop=stop)), start)


def copy_out(wanted: Wanted, data: Array, start: int) -> None:
    for offset, out in wanted:
        # NumPy copies without the GIL.
        np.frombuffer(out, np.uint8)[:] = data[offset - start : offset - start + len(out)]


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
        together(lambda each: copy_out(each[1], cache.get(each[0], fits), each[0].start), missing, at_once)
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
        if not groups or offset - stops[-1] > settings.remote_block_bytes // SMALL:
            groups.append([])
            stops.append(offset)
        groups[-1].append((offset, out))
        stops[-1] = max(stops[-1], offset + len(out))
    return [(block._replace(start=group[0][0], stop=stop), group) for group, stop in zip(groups, stops)]
