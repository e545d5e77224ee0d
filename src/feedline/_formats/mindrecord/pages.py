"""Laying records out in the pages of one data file."""

from __future__ import annotations

import array
import contextlib
import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._core import framing
from feedline._formats.mindrecord.header import BlobPage, Header, RawPage
from feedline._formats.mindrecord.scanner import records_in
from feedline._io.files import File

_WRITEBACK_BYTES = 2 << 20


class PageWriter:
    """Fills `header.pages`. It holds neither rows nor a descriptor, so a thousand can be in use at once.

    A row group ends when its blob page or its raw page is full, so a record never has to move.
    """

    def __init__(self, temporary: str, target: str, header: Header) -> None:
        self.path, self.header, self._target = temporary, header, target
        self.blob_sizes = array.array("q")
        """For each row, so that the index can be made without reading the blobs again."""
        self._raw, self._blob = RawPage(header.page_size, {}), BlobPage(header.page_size, -1, 0, 0)
        self._raw_id = self._blob_id = self._unsent = 0
        with self._opened(os.O_CREAT | os.O_EXCL):
            pass

    def add(self, raw: Ragged, blob: Ragged) -> None:
        """Add rows, none of whose records is larger than a page."""
        self.blob_sizes.frombytes(blob.lengths.astype(np.int64, copy=False).tobytes())
        with self._opened() as descriptor:
            while len(raw):
                raw_rows = self._fitting(raw, self._raw)
                rows = min(raw_rows, self._fitting(blob, self._blob))
                if not rows:
                    self._start_group(new_raw_page=not raw_rows)
                    continue
                self._extend(descriptor, self._blob_id, blob[:rows].flat)
                self._extend(descriptor, self._raw_id, raw[:rows].flat)
                self._blob.end_row += rows
                raw, blob = raw[rows:], blob[rows:]
            if self._unsent >= _WRITEBACK_BYTES:
                framing.start_writeback(descriptor)
                self._unsent = 0

    def copy(self, file: File, source: Header) -> None:
        """Start with another file's rows, each at its old place in its page, so that one index serves both files."""
        groups = source.groups()
        listed = {group.number for group in groups}
        for page in source.pages:
            if isinstance(page, RawPage):
                self.header.pages.append(RawPage(0, {n: at for n, at in page.offsets.items() if n in listed}))
            else:
                self.header.pages.append(dataclasses.replace(page, size=0))
        with self._opened() as descriptor:
            for group in groups:
                raw, blob = records_in(file, group, group.raw), records_in(file, group, group.blob)
                self.blob_sizes.frombytes(blob.lengths.astype(np.int64, copy=False).tobytes())
                for extent, records in (group.raw, raw), (group.blob, blob):
                    start = extent.start - source.page_offset(extent.page)
                    _write_at(descriptor, self.header.page_offset(extent.page) + start, records.values.data)
                    self.header.pages[extent.page].size = source.pages[extent.page].size
        if groups:
            self._raw_id, self._blob_id = groups[-1].raw.page, groups[-1].blob.page
            last_raw, last_blob = self.header.pages[self._raw_id], self.header.pages[self._blob_id]
            assert isinstance(last_raw, RawPage) and isinstance(last_blob, BlobPage)
            self._blob = last_blob
            if list(last_raw.offsets)[-1] == last_blob.group:  # Otherwise the group cannot grow.
                self._raw = last_raw

    def finish(self) -> None:
        """Write the header, which must fit."""
        with self._opened() as descriptor:
            _write_at(descriptor, 0, memoryview(self.header.to_bytes()))
        avoid_trailer(self.path)

    def _fitting(self, records: Ragged, page: RawPage | BlobPage) -> int:
        end = records.offsets[0] + self.header.page_size - page.size
        return int(records.offsets.searchsorted(end, "right")) - 1

    def _start_group(self, *, new_raw_page: bool) -> None:
        pages = self.header.pages
        self._blob_id, self._blob = len(pages), BlobPage(0, self._blob.group + 1, *[self._blob.end_row] * 2)
        pages.append(self._blob)
        if new_raw_page:
            self._raw_id, self._raw = len(pages), RawPage(0, {})
            pages.append(self._raw)
        self._raw.offsets[self._blob.group] = self._raw.size

    def _extend(self, descriptor: int, number: int, data: Array) -> None:
        page = self.header.pages[number]
        _write_at(descriptor, self.header.page_offset(number) + page.size, data.data)
        page.size += len(data)
        self._unsent += len(data)

    @contextlib.contextmanager
    def _opened(self, flags: int = 0) -> Iterator[int]:
        try:
            descriptor = os.open(self.path, os.O_WRONLY | flags, 0o666)
            try:
                yield descriptor
            finally:
                os.close(descriptor)
        except OSError as error:
            error.filename = self._target
            raise


def _write_at(descriptor: int, offset: int, data: memoryview) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        offset, data = offset + written, data[written:]


def avoid_trailer(path: str) -> None:
    """MindSpore takes a file that ends in certain words for encrypted or hashed, and ignores a byte after the data."""
    with open(path, "r+b") as file:
        file.seek(-len(b"ENCRYPT"), os.SEEK_END)
        if file.read().endswith((b"ENCRYPT", b"HASH")):
            file.write(b"\0")
