"""Parquet files as a table, which is cheap to read a span at a time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from feedline._columns.block import Block
from feedline._columns.column import Array, offsets_of
from feedline._formats.parquet.chunks import RemoteChunks, open_chunks
from feedline._formats.parquet.decoder import Batch, Decoder
from feedline._formats.parquet.footers import Footer, chunk_start
from feedline._formats.parquet.window import Window
from feedline._io.files import File, Snapshot
from feedline._io.store import requests_at_once, together
from feedline._protocols.spans import Spans
from feedline._protocols.table import Held, Table
from feedline._settings import settings

_PAUSED_FOR_WINDOWS, _PAUSED_FOR_READS = 16, 1
# A batch should fit the processor's cache, but each of its columns costs some calls.
_BATCH_BYTES, _BATCH_BYTES_A_COLUMN = 1 << 20, 64 << 10

_Ranges: TypeAlias = list[tuple[int, int, int]]
"""Each range's start and stop as records of its file, and its position in the window."""


class _Paused(dict[int, tuple[Batch, Iterator[Batch]]]):
    """By run, the latest batch of a reader that stopped within it, and those to come. Each holds pages and a file."""

    def __init__(self, most: int) -> None:
        self._most = most

    def keep(self, run: int, batch: Batch, rest: Iterator[Batch]) -> None:
        self[run] = batch, rest
        for oldest in list(self)[: -self._most]:
            self.pop(oldest, None)


class ParquetTable(Table):
    """A reader that stops within a row group is kept, with its file, for the range that follows."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._groups = decoder, decoder.groups
        self.length, self.row_bytes = int(self._groups.bounds[-1]), decoder.row_bytes(0, len(self._groups.rows))
        self._snapshot = Snapshot(self._groups.paths, self._groups.versions)
        self._runs = self._groups.runs()
        self._bounds = self._groups.bounds[self._runs]
        self._for_windows, self._for_reads = _Paused(_PAUSED_FOR_WINDOWS), _Paused(_PAUSED_FOR_READS)
        self._cores = threading.Semaphore(settings.threads)
        """Many jobs may wait for a store, but only these decode."""

    def spans(self, request_bytes: int) -> Spans:
        return self._groups.spans(request_bytes)

    def read(self, positions: Array) -> list[Block]:
        if not len(positions):
            return []
        rows, places = np.unique(positions, return_inverse=True)
        breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(self._bounds.searchsorted(rows, "right")) > 0))
        held = self._hold(rows[np.r_[0, breaks + 1]], rows[np.r_[breaks, -1]] + 1, self._for_reads)
        together(lambda job: job(), held.jobs, held.at_once or 1)
        return held.table.read(places)

    def hold(self, starts: Array, stops: Array) -> Held:
        held = self._hold(starts, stops, self._for_windows)
        if held.table.length * held.table.row_bytes < settings.ahead_bytes:
            return held
        # pyarrow's allocator keeps up to 100 MB that decoding has freed. Releasing it after each job is slow.
        return held._replace(jobs=[*held.jobs, pa.default_memory_pool().release_unused])

    def _hold(self, starts: Array, stops: Array, paused: _Paused) -> Held:
        starts, stops = starts[starts < stops], stops[starts < stops]
        positions = offsets_of(stops - starts)
        firsts, lasts = (self._bounds.searchsorted(rows, "right") - 1 for rows in (starts, stops - 1))
        jobs: list[dict[int, _Ranges]] = []
        nbytes = 0.0
        for start, stop, position, first, last in np.stack([starts, stops, positions[:-1], firsts, lasts], 1).tolist():
            # Ranges that share a run share a reader.
            if not jobs or first not in jobs[-1]:
                jobs.append({})
            for run in range(first, last + 1):
                low, high = max(start, int(self._bounds[run])), min(stop, int(self._bounds[run + 1]))
                if low < high:
                    origin = int(self._groups.first_rows[self._groups.files[self._runs[run]]])
                    jobs[-1].setdefault(run, []).append((low - origin, high - origin, position + low - start))
                    nbytes += (high - low) * self._decoder.row_bytes(*self._runs[run : run + 2])
        window = Window(self._decoder, int(positions[-1]), nbytes / max(positions[-1], 1))
        at_once = requests_at_once() if self._snapshot.slow_requests else 0
        return Held(window, [partial(self._load, window, job, paused) for job in jobs], at_once)

    def _load(self, window: Window, job: dict[int, _Ranges], paused: _Paused) -> None:
        opened = None
        for run, ranges in job.items():
            if (reader := paused.pop(run, None)) and reader[0].first <= ranges[0][0]:
                batch, rest = reader
            else:
                source, footer = opened = opened or self._open(range(self._runs[run], self._runs[max(job) + 1]))
                batch, rest = Batch(0, 0, 0), self._batches(source, footer, run)
            with self._cores:
                for start, stop, position in ranges:
                    while start < stop:
                        while batch.stop <= start:
                            batch = next(rest)
                        window.put(position, part := batch.cut(start, stop))
                        start, position = part.stop, position + part.rows
            if self._groups.first_rows[batch.file] + start < self._bounds[run + 1]:
                paused.keep(run, batch, rest)

    def _batches(self, source: File | RemoteChunks, footer: Footer, run: int) -> Iterator[Batch]:
        groups = range(*self._runs[run : run + 2])
        wide = _BATCH_BYTES_A_COLUMN * len(self._decoder.select(footer).leaves)
        nbytes = min(max(_BATCH_BYTES, wide), settings.block_bytes)
        size = settings.block_rows or int(nbytes / self._decoder.row_bytes(groups.start, groups.stop)) + 1
        return self._decoder.run_batches(source, footer, groups, size)

    def _open(self, groups: range) -> tuple[File | RemoteChunks, Footer]:
        """The file of some groups. It closes when its last reader is dropped."""
        file = int(self._groups.files[groups.start])
        source = open_chunks(self._snapshot, file)
        footer = self._decoder.footer(source)
        if isinstance(source, RemoteChunks):
            first, leaves = int(self._groups.first_groups[file]), self._decoder.select(footer).leaves
            chunks = [chunk for group in groups for chunk in footer.chunks(group - first, leaves)]
            source.expect([(chunk_start(chunk), chunk.total_compressed_size) for chunk in chunks], len(leaves))
            source.waiting = partial(_released, self._cores)
        return source, footer


@contextlib.contextmanager
def _released(semaphore: threading.Semaphore) -> Iterator[None]:
    semaphore.release()
    try:
        yield
    finally:
        semaphore.acquire()
