"""Reading objects in few, large requests, through a cache of blocks in the user's cache folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar, NamedTuple, TypeAlias

from feedline._columns.column import Array, offsets_of
from feedline._core import empty
from feedline._io import disk_cache
from feedline._io.locks import file_lock
from feedline._io.paths import describe_files
from feedline._io.remote.requests import download
from feedline._io.store import FileVersion, Gatherer, together
from feedline._settings import settings
from feedline.errors import FeedlineWarning, Hint

_TRIMS_FOR_EACH_FILL = 64
_Wanted: TypeAlias = list[tuple[int, memoryview]]
"""Buffers to fill, each from an offset in an object."""

_BLOCKS_AHEAD, _BLOCKS_HELD = 3, 6
_MOST_SMALL_BLOCKS = 6
# Small blocks, and gaps that are cheaper to download than to leave out, are this many times smaller than a block.
_SMALL = 32
_MANY_REQUESTS = 32


class ObjectBlock(NamedTuple):
    url: str
    version: FileVersion
    start: int
    stop: int

    @classmethod
    def at(cls, url: str, version: FileVersion, offset: int, size: int) -> ObjectBlock:
        """The one that holds an offset, when the object is cut into blocks of this size."""
        start = offset - offset % size
        return cls(url, version, start, min(start + size, version.size))

    def download(self) -> memoryview:
        return memoryview(download(*self))


class BlockCache:
    """Shared by all who use the cache folder. When it outgrows `limit`, the blocks that were fetched first leave."""

    _verified: ClassVar[dict[str, FileVersion]] = {}
    """The files that this process has checked, so that reading a few bytes need not mean reading a whole block."""

    _untrimmed = float("inf")
    """What this process has added since it last looked at the folder's size."""

    def __init__(self) -> None:
        self._folder = os.path.join(disk_cache.cache_folder(), "objects")
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            room = shutil.disk_usage(self._folder).total // 2 if os.access(self._folder, os.W_OK) else 0
        except OSError:
            room = 0
        self.limit = min(settings.cache_bytes, room)

    def _location(self, block: ObjectBlock) -> str:
        return os.path.join(self._folder, disk_cache.hashed_name(repr(block)))

    def copy(self, block: ObjectBlock, wanted: Iterable[tuple[int, memoryview]]) -> bool:
        """Fill buffers, each from an offset in the object. False if the block is not here, or not sound."""
        try:
            with open(location := self._location(block), "rb", buffering=0) as file:
                if self._verified.get(location) != (version := FileVersion.of(os.fstat(file.fileno()))):
                    if disk_cache.checked(file.readall(), repr(block)) is None:
                        return False
                    self._verified[location] = version
                return all(os.preadv(file.fileno(), [out], at - block.start) == len(out) for at, out in wanted)
        except OSError:
            return False

    def get(self, block: ObjectBlock) -> memoryview:
        """From here, or else from the store. Of all who want it at once, one downloads it."""
        if block.stop - block.start > self.limit:
            return block.download()
        location = self._location(block)
        # Blocks share lock files, so that there are never more than 256.
        with file_lock(os.path.join(self._folder, "locks", location[-2:])):
            if (data := disk_cache.load(location, repr(block))) is not None:
                return data
            disk_cache.save(location, repr(block), data := block.download())
        BlockCache._untrimmed += len(data)
        if BlockCache._untrimmed * _TRIMS_FOR_EACH_FILL > self.limit:
            BlockCache._untrimmed = 0
            with contextlib.suppress(OSError):
                self._trim()
        return data

    def _trim(self) -> None:
        found = []
        for entry in list(os.scandir(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                if entry.is_file():
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        held = 0
        for _, size, path in sorted(found, reverse=True):
            if (held := held + size) > self.limit:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)


def _fill(wanted: _Wanted, data: memoryview, start: int) -> None:
    for offset, out in wanted:
        out[:] = data[offset - start : offset - start + len(out)]


class RemoteReader:
    """One version of an object. The first few small reads fetch small blocks; any more start reading ahead."""

    def __init__(self, url: str, version: FileVersion) -> None:
        self._url, self.version, self._cache = url, version, BlockCache()
        self._small_blocks: dict[ObjectBlock, memoryview] = {}
        self._start()

    def _start(self) -> None:
        self._owner = os.getpid()
        self._held: dict[ObjectBlock, Future[memoryview]] = {}
        self._pool = ThreadPoolExecutor(_BLOCKS_AHEAD + 1, "feedline-store")

    def read_into(self, offset: int, out: memoryview) -> None:
        is_small = len(out) <= settings.remote_block_bytes // _SMALL
        while out:
            block = self._block(offset)
            if not self._held and self._cache.copy(block, [(offset, part := out[: block.stop - offset])]):
                offset, out = offset + len(part), out[len(part) :]
                continue
            block, data = (is_small and self._small_block(offset)) or (block, self._with_more_ahead(block))
            _fill([(offset, part := out[: block.stop - offset])], data, block.start)
            offset, out = offset + len(part), out[len(part) :]

    def _block(self, offset: int) -> ObjectBlock:
        return ObjectBlock.at(self._url, self.version, offset, settings.remote_block_bytes)

    def _small_block(self, offset: int) -> tuple[ObjectBlock, memoryview] | None:
        block = ObjectBlock.at(self._url, self.version, offset, settings.remote_block_bytes // _SMALL)
        if block not in self._small_blocks:
            if self._held or len(self._small_blocks) == _MOST_SMALL_BLOCKS:
                return None
            self._small_blocks[block] = self._cache.get(block)
        return block, self._small_blocks[block]

    def _with_more_ahead(self, block: ObjectBlock) -> memoryview:
        if self._owner != os.getpid():
            self._start()
        offsets = range(block.start, self.version.size, settings.remote_block_bytes)[: _BLOCKS_AHEAD + 1]
        for each in map(self._block, offsets):
            self._held[each] = self._held.pop(each) if each in self._held else self._pool.submit(self._cache.get, each)
        for old in list(self._held)[:-_BLOCKS_HELD]:
            self._held.pop(old).cancel()
        return self._held[block].result()

    def close(self) -> None:
        if self._owner == os.getpid():
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._held, self._small_blocks = {}, {}


class RemoteGatherer(Gatherer):
    """Scattered ranges. Objects that fit the cache come in whole blocks, once; others in just the ranges wanted."""

    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> None:
        self._paths, self._versions = paths, versions
        self._total = sum(version.size for version in versions)
        self._warned = False

    def __call__(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        cache, starts = BlockCache(), offsets_of(sizes)
        buffer = empty(int(starts[-1]))
        missing: list[tuple[ObjectBlock, _Wanted]] = []
        for (file, start), wanted in self._by_block(files, offsets, starts, buffer.data).items():
            block = ObjectBlock.at(self._paths[file], self._versions[file], start, settings.remote_block_bytes)
            if not cache.copy(block, wanted):
                missing.append((block, wanted))
        fits = self._total <= cache.limit
        if not fits:
            missing = [span for block, wanted in missing for span in _spans(block, wanted)]
            if len(missing) >= _MANY_REQUESTS and not self._warned:
                self._warned = True
                cause = (
                    f"{describe_files(self._paths)}: {self._total:,} bytes do not fit the cache of {cache.limit:,}, "
                    "so reading out of order costs up to a request for each row"
                )
                hint = Hint("or use shuffle(buffer=...)", "shuffle_buffer")
                warnings.warn(FeedlineWarning(cause, "Raise FEEDLINE_CACHE_GB", hint), stacklevel=1)
        get = cache.get if fits else ObjectBlock.download
        together(lambda each: _fill(each[1], get(each[0]), each[0].start), missing)
        return buffer, starts[:-1]

    @staticmethod
    def _by_block(files: Array, offsets: Array, starts: Array, out: memoryview) -> dict[tuple[int, int], _Wanted]:
        found: defaultdict[tuple[int, int], _Wanted] = defaultdict(list)
        size, bounds = settings.remote_block_bytes, starts.tolist()
        for file, offset, start, stop in zip(files.tolist(), offsets.tolist(), bounds, bounds[1:]):
            while start < stop:
                taken = min(stop - start, size - offset % size)
                found[file, offset - offset % size].append((offset, out[start : start + taken]))
                offset, start = offset + taken, start + taken
        return found


def _spans(block: ObjectBlock, wanted: _Wanted) -> list[tuple[ObjectBlock, _Wanted]]:
    """The parts of a block that cover what is wanted, with small gaps bridged."""
    groups: list[_Wanted] = []
    stops: list[int] = []
    for offset, out in sorted(wanted, key=lambda each: each[0]):
        if not groups or offset - stops[-1] > settings.remote_block_bytes // _SMALL:
            groups.append([])
            stops.append(offset)
        groups[-1].append((offset, out))
        stops[-1] = max(stops[-1], offset + len(out))
    return [(block._replace(start=group[0][0], stop=stop), group) for group, stop in zip(groups, stops)]
