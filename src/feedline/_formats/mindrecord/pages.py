"""Laying records out in the pages of one data file."""

from __future__ import annotations

import array
import dataclasses
import os

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._formats.mindrecord.header import BlobPage, Header, RawPage
from feedline._formats.mindrecord.scanner import records_in
from feedline._io.files import File
from feedline._io.transaction import Output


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
        Output(temporary, target).close()

    def add(self, raw: Ragged, blob: Ragged) -> None:
        """Add rows, none of whose records is larger than a page."""
        self.blob_sizes.frombytes(blob.lengths.astype(np.int64, copy=False).tobytes())
        with self._open() as output:
            while len(raw):
                raw_rows = self._fitting(raw, self._raw)
                rows = min(raw_rows, self._fitting(blob, self._blob))
                if not rows:
                    self._start_group(new_raw_page=not raw_rows)
                    continue
                self._extend(output, self._blob_id, blob[:rows].flat)
                self._extend(output, self._raw_id, raw[:rows].flat)
                self._blob.end_row += rows
                raw, blob = raw[rows:], blob[rows:]
        self._unsent = output.unsent

    def copy(self, file: File, source: Header) -> None:
        """Start with another file's rows, each at its old place in its page, so that one index serves both files."""
        groups = source.groups()
        listed = {group.number for group in groups}
        for page in source.pages:
            if isinstance(page, RawPage):
                self.header.pages.append(RawPage(0, {n: at for n, at in page.offsets.items() if n in listed}))
            else:
                self.header.pages.append(dataclasses.replace(page, size=0))
        with self._open() as output:
            for group in groups:
                raw, blob = records_in(file, group, group.raw), records_in(file, group, group.blob)
                self.blob_sizes.frombytes(blob.lengths.astype(np.int64, copy=False).tobytes())
                for extent, records in (group.raw, raw), (group.blob, blob):
                    start = extent.start - source.page_offset(extent.page)
                    output.seek(self.header.page_offset(extent.page) + start)
                    output.write(records.values)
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
        with self._open() as output:
            output.write(self.header.to_bytes())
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

    def _extend(self, output: Output, number: int, data: Array) -> None:
        page = self.header.pages[number]
        output.seek(self.header.page_offset(number) + page.size)
        page.size += output.write(data)

    def _open(self) -> Output:
        return Output(self.path, self._target, "r+", self._unsent)


def avoid_trailer(path: str) -> None:
    """MindSpore takes a file that ends in certain words for encrypted or hashed, and ignores a byte after the data."""
    with open(path, "r+b") as file:
        file.seek(-len(b"ENCRYPT"), os.SEEK_END)
        if file.read().endswith((b"ENCRYPT", b"HASH")):
            file.write(b"\0")
