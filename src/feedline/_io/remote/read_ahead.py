"""Reading objects in order, in large requests that are made ahead of use."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

from feedline._columns.column import Array
from feedline._io.remote.cache import BlockCache, ObjectRange
from feedline._io.remote.reading import SMALL, copy_out
from feedline._io.store import FileVersion, requests_at_once
from feedline._settings import settings

_Blocks: TypeAlias = dict[ObjectRange, Future[Array]]

_BLOCKS_AHEAD, _BLOCKS_HELD = 3, 6
_MOST_OBJECTS_AHEAD = 16
_START_SHARE = 16
"""The start of a scan is often read again, so it may take this part of a cache that cannot hold the rest."""
_FIRST_SMALL_READ, _MOST_SMALL_READS = 1 << 10, 6


class ReadAhead:
    """Opens the objects of one scan. Their readers share blocks, and reading ahead goes on into the next objects."""

    def __init__(self, versions: Mapping[str, FileVersion]) -> None:
        self.cache, self._files = BlockCache(), list(versions.items())
        self._numbers = {url: number for number, url in enumerate(versions)}
        self._starts = [0, *itertools.accumulate(version.size for version in versions.values())]
        self._opened: set[int] = set()
        self.small_reads: Counter[str] = Counter()
        """By object, as each of many readers may read only a small row group."""
        self.footer_bytes = 0
        """How far from an object's end its readers have looked first."""
        self._last_opened, self._owner = 0, 0

    def _locked(self) -> contextlib.AbstractContextManager[object]:
        if self._owner != os.getpid():  # A fork leaves the threads behind.
            self._lock, self._pool = threading.Lock(), ThreadPoolExecutor(requests_at_once(), "feedline-store")
            self._live: weakref.WeakValueDictionary[ObjectRange, Future[Array]] = weakref.WeakValueDictionary()
            self._unopened: _Blocks = {}
            self._left: _Blocks = {}
            self._owner = os.getpid()
        return self._lock

    def open(self, url: str) -> RemoteReader:
        with self._locked():
            self._opened.add(number := self._numbers[url])
            self._last_opened = max(self._last_opened, number)
            own = {block: self._unopened.pop(block) for block in list(self._unopened) if block.url == url}
        return RemoteReader(self, *self._files[number], own)

    def has(self, block: ObjectRange) -> bool:
        with self._locked():
            return block in self._live

    def blocks_from(self, block: ObjectRange) -> _Blocks:
        """This block and the next few of its object, all on their way."""
        with self._locked():
            own = list(_blocks(block.url, block.version, block.start, 1 + _BLOCKS_AHEAD))
            found = {each: self._request(each) for each in own}
            # A scan that has passed over an object may pass over more.
            if own[-1].stop == block.version.size and self._last_opened - 1 in self._opened:
                self._start_next_objects()
            return found

    def _start_next_objects(self) -> None:
        room = (1 + _BLOCKS_AHEAD) * settings.remote_block_bytes
        following: _Blocks = {}
        for url, version in self._files[self._last_opened + 1 : self._last_opened + 1 + _MOST_OBJECTS_AHEAD]:
            if 0 < room < version.size and 0 < self.footer_bytes < self.cache.limit // _START_SHARE:
                footer = ObjectRange(url, version, max(version.size - self.footer_bytes * 5 // 4, 0), version.size)
                following[footer] = self._unopened.get(footer) or self._pool.submit(self.cache.get, footer)
            for block in _blocks(url, version, 0, 1 + _BLOCKS_AHEAD):
                if (room := room - (block.stop - block.start)) >= 0:
                    following[block] = self._unopened.get(block) or self._request(block)
        self._unopened = following

    def _request(self, block: ObjectRange) -> Future[Array]:
        future = self._live.get(block)
        if future is None or (future.done() and future.exception()):
            future = self._live[block] = self._pool.submit(self.cache.get, block, self._is_worth_keeping(block))
        return future

    def _is_worth_keeping(self, block: ObjectRange) -> bool:
        """Not if it would leave the cache before the next pass, unless others are reading the same just now."""
        is_early = self._starts[self._numbers[block.url]] + block.start < self.cache.limit // _START_SHARE
        return is_early or self._starts[-1] <= self.cache.limit or settings.shares_machine

    def leave(self, blocks: _Blocks) -> None:
        """Hold what a reader had ahead of it, for one that goes on from there, as at the next row group."""
        with self._locked():
            self._left = max(
                blocks, self._left, key=lambda held: [(self._numbers[each.url], each.start) for each in held]
            )


def _blocks(url: str, version: FileVersion, start: int, most: int) -> Iterator[ObjectRange]:
    for offset in range(start, version.size, settings.remote_block_bytes)[:most]:
        yield ObjectRange.block_at(url, version, offset)


class RemoteReader:
    """One version of an object. The first few small reads fetch little more than they ask; any more read ahead."""

    def __init__(self, ahead: ReadAhead, url: str, version: FileVersion, held: _Blocks) -> None:
        self._ahead, self._url, self.version = ahead, url, version
        self._held = held
        """The most recently wanted come last."""
        self._next: _Blocks = {}
        self._small: dict[ObjectRange, Array] = {}

    def read_into(self, offset: int, out: memoryview) -> None:
        wanted = ObjectRange(self._url, self.version, offset, offset + len(out))
        if not out or self._read_alone(wanted, out):
            return
        for block, start, stop in wanted.by_block():
            self._next = self._ahead.blocks_from(block)
            earlier = [each for each in self._held.items() if each[0] not in self._next]
            self._held = dict([*earlier, *self._next.items()][-_BLOCKS_HELD:])
            copy_out([(start, out[start - offset : stop - offset])], self._next[block].result(), block.start)

    def _read_alone(self, wanted: ObjectRange, out: memoryview) -> bool:
        """Without reading ahead, if it is small or cached."""
        if self._ahead.has(ObjectRange.block_at(self._url, self.version, wanted.start)):
            return False
        found = next((each for each in self._small if each.start <= wanted.start and wanted.stop <= each.stop), None)
        if found is None:
            most = settings.remote_block_bytes // SMALL
            if len(out) > most or self._ahead.small_reads[self._url] >= _MOST_SMALL_READS:
                return not self._ahead.cache.read(wanted, out)
            self._ahead.small_reads[self._url] += 1
            if wanted.start and (from_end := self.version.size - wanted.start) <= 2 * len(out):
                self._ahead.footer_bytes = max(self._ahead.footer_bytes, from_end)
            # Every rank looks at the start of every file, so the first read is the smallest.
            size = max(len(out), min(_FIRST_SMALL_READ * 4 ** len(self._small), most))
            found = wanted._replace(stop=min(wanted.start + size, self.version.size))
            self._small[found] = self._ahead.cache.get(found)
        copy_out([(wanted.start, out)], self._small[found], found.start)
        return True

    def close(self) -> None:
        if self._next:
            self._ahead.leave(self._next)
        # A closed file may outlive its scan, and must not keep the scan's blocks and threads.
        self._held, self._next, self._small = {}, {}, {}
        vars(self).pop("_ahead", None)
