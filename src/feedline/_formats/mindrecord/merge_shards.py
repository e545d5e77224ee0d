"""Making one set of MindRecord files that were written apart."""

from __future__ import annotations

import os
from collections.abc import Sequence

from feedline._formats.mindrecord.database import rebuild_database
from feedline._formats.mindrecord.header import LARGER_PAGES, read_header
from feedline._formats.mindrecord.pages import avoid_trailer
from feedline.errors import FeedlineError


def join_set(paths: Sequence[str]) -> None:
    """Rewrite the headers in place. The files are temporary ones of one schema, with their final base names."""
    headers, names = list(map(read_header, paths)), list(map(os.path.basename, paths))
    saved = sum(header.compression_size for header in headers)
    indexed = [name for name in headers[0].index_fields if all(name in each.index_fields for each in headers)]
    for shard, (path, header) in enumerate(zip(paths, headers)):
        stale, old_length = header.index_fields != indexed, len(header.to_bytes())
        header.shard_id, header.shard_addresses = shard, names
        header.compression_size, header.index_fields = saved, indexed
        start = header.to_bytes()
        if len(start) > header.header_size or header.header_size != headers[0].header_size:
            raise FeedlineError(f"{names[shard]} needs too many pages", LARGER_PAGES)
        with open(path, "r+b") as file:
            file.write(start.ljust(old_length, b"\0"))
        avoid_trailer(path)
        if stale:
            rebuild_database(path)
