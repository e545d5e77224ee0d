"""The files of a MindRecord dataset that is being written or extended."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import partial

from feedline._columns.column import Ragged
from feedline._formats.mindrecord.database import rebuild_database, write_database
from feedline._formats.mindrecord.header import LARGER_PAGES, LARGEST_HEADER, Header, parse_header, read_header
from feedline._formats.mindrecord.pages import PageWriter, avoid_trailer
from feedline._formats.mindrecord.scanner import records_in
from feedline._formats.mindrecord.shard_discovery import find_set, numbered_set, shard_paths
from feedline._io.commit import Folder
from feedline._io.files import File, file_version
from feedline._io.interrupts import ending_with, interrupts_deferred
from feedline._io.local import sync_folder
from feedline._io.paths import absolute
from feedline._io.store import changed_error
from feedline._io.transaction import Transaction
from feedline.errors import FeedlineError

MOST_SHARDS = 1000
# Files that each stand alone have headers like those of a user's own `part0` and `part1`. So the number that were
# written together goes in each index's `user_version`, a field that SQLite leaves to the application.
_USER_VERSION_AT = 60


def existing_set(path: str) -> list[str]:
    """The data files of the dataset that has this name or this shard, if there is one."""
    # Only the first shard tells which files are a set's, and a killed write may have moved it aside.
    real = os.path.realpath(path := absolute(path))
    Folder(real).recover([os.path.basename(real)])
    first = [path] if os.path.lexists(path) else numbered_set(path)
    return list(find_set(os.path.realpath(first[0]))) if first else []


def _family(path: str, paths: Sequence[str]) -> str:
    """A regular expression for the new files, and for those that are there now and were written under this name."""
    found = {path, *paths, *numbered_set(path), *_written_apart(path)}
    return rf"({'|'.join(re.escape(os.path.basename(old)) for old in found)})(\.db(-journal)?)?"


def _written_apart(path: str) -> list[str]:
    counts = {_file_count(path + "0" * digits) for digits in (1, 2, 3)}
    written = ((each, count) for count in counts if 1 < count <= MOST_SHARDS for each in shard_paths(path, count))
    return [each for each, count in written if _file_count(each) == count]


def _file_count(path: str) -> int:
    with contextlib.suppress(FeedlineError, OSError), File(path + ".db") as file:
        return int.from_bytes(file.read_at(_USER_VERSION_AT, 4), "big")
    return 0


class _Replacing(Transaction):
    """Each new file takes the place of an old one in one step, so the old rows are never out of sight."""

    one_gains_rows = True
    """If not, a kill between two such steps would leave a part of the new rows."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(with_databases(paths), overwrite=True, dataset=_name_of(paths))
        self._old = {path: file_version(path) for path in paths}

    def _rename(self, old: list[str]) -> None:
        # Only now that it is this writer's turn, or another append could slip in and lose its rows.
        for path, began in self._old.items():
            if file_version(path) != began:
                raise changed_error(path)
        moves = [move for move in zip(self.temporaries, self.targets) if os.path.getsize(move[0])]
        for temporary, target in moves:
            with contextlib.suppress(OSError):
                shutil.copymode(target, temporary)
        if self.one_gains_rows:
            self._replace(moves)
        else:
            self._folder.publish(self._dataset, [target for _, target in moves if target in old], moves)

    def _replace(self, moves: Sequence[tuple[str, str]]) -> None:
        replaced = False

        def settle() -> None:
            for temporary, target in () if replaced else reversed(moves):
                with contextlib.suppress(OSError):
                    os.replace(temporary + ".old", target)
            self._store.try_remove([temporary + ".old" for temporary, _ in moves])

        with ending_with(settle):
            for temporary, target in moves:
                with contextlib.suppress(OSError):  # The index may be lost, or the file system have no links.
                    os.link(target, temporary + ".old")
            with interrupts_deferred():  # Without links there is no way back.
                for temporary, target in moves:
                    os.replace(temporary, target)
            # If this fails the rows must go, or trying again would add them twice.
            sync_folder(self._folder.path)
            replaced = True


class ShardSet:
    """Takes records for any shard in any order. No file under its own name changes before `commit`.

    To extend a shard is to write a copy with more rows, since a header cannot be safely rewritten in place.
    """

    header: Header
    """What the shards have in common. For a new set, the caller gives it before adding rows."""

    apart: Sequence[int] = ()
    """If each file of a new set is to be a dataset of its own, the `compression_size` of each."""

    def __init__(self, paths: Sequence[str], transaction: Transaction) -> None:
        self.paths, self.transaction = list(paths), transaction
        self._extending = isinstance(transaction, _Replacing)
        self.discard = transaction.discard
        self._writers: dict[int, PageWriter] = {}
        self._gaining: set[int] = set()
        self._outgrown: list[int] = []
        """The shards whose headers a killed append had yet to enlarge."""

    @classmethod
    def create(cls, path: str, shards: int, *, overwrite: bool) -> ShardSet:
        paths = shard_paths(path, shards)
        family = partial(_family, path, paths)
        return cls(paths, Transaction(with_databases(paths), overwrite=overwrite, family=family, dataset=path))

    @classmethod
    def extend(cls, paths: Sequence[str]) -> ShardSet:
        files = cls(paths, _Replacing(paths))
        headers = list(map(read_header, paths))
        files.header = max(headers, key=lambda header: header.header_size)
        files._outgrown = [shard for shard, own in enumerate(headers) if own.header_size < files.header.header_size]
        return files

    def add(self, shard: int, raw: Ragged, blob: Ragged) -> None:
        self._gaining.add(shard)
        self._writer(shard).add(raw, blob)

    def spread(self) -> None:
        """Cut the rows, which are all in shard 0 of a new set, into equal consecutive runs."""
        size, larger = divmod(self._writer(0).header.rows, len(self.paths))
        shard, room = -1, 0
        for raw, blob in self._records_taken_back():
            while len(raw):
                if not room:
                    shard += 1
                    room = size + (larger > shard)
                rows = min(room, len(raw))
                self.add(shard, raw[:rows], blob[:rows])
                raw, blob, room = raw[rows:], blob[rows:], room - rows

    def commit(self) -> None:
        names = list(map(os.path.basename, self.paths))
        if not self._extending or len(self._gaining) > 1 or names != self.header.shard_addresses:
            self.header.shard_addresses = names
            for shard in range(len(names)):
                self._writer(shard)
        for shard in self._outgrown:
            self._writer(shard)
        self._make_headers_fit()
        for shard, writer in self._writers.items():
            writer.finish()
            with self.transaction.syncing(writer.path):
                write_database(writer.path, self.transaction.temporaries[2 * shard], names[shard], writer.blob_sizes)
            if self.apart:
                with open(self.transaction.temporaries[2 * shard], "r+b") as index:
                    index.seek(_USER_VERSION_AT)
                    index.write(len(names).to_bytes(4, "big"))
        for number, temporary in enumerate(self.transaction.temporaries):
            if number // 2 not in self._writers:
                open(temporary, "xb").close()  # It stands for a file that is left as it is.
        if isinstance(self.transaction, _Replacing):
            self.transaction.one_gains_rows = len(self._gaining) < 2
        self.transaction.commit()

    def _make_headers_fit(self) -> None:
        while True:
            for shard, writer in self._writers.items():
                writer.header = dataclasses.replace(self.header, shard_id=shard, pages=writer.header.pages)
                if self.apart:
                    writer.header.shard_id, writer.header.shard_addresses = 0, [self.header.shard_addresses[shard]]
                    writer.header.compression_size = self.apart[shard]
            needed = max((len(writer.header.to_bytes()) for writer in self._writers.values()), default=0)
            if needed <= self.header.header_size:
                return
            if needed > LARGEST_HEADER:
                raise FeedlineError(f"{self.paths[0]} needs too many pages", LARGER_PAGES)
            # All the shards must agree on the size, so the pages of each one move.
            self.header.header_size = 1 << (needed - 1).bit_length()
            for shard in range(len(self.paths)):
                if shard in self._writers:
                    with self._taken_back(shard) as (file, old):
                        self._writers[shard].copy(file, old)
                self._writer(shard)

    def _writer(self, shard: int) -> PageWriter:
        if shard not in self._writers:
            writer = self._start(shard)
            if self._extending:
                with File(self.paths[shard]) as file:
                    writer.copy(file, parse_header(file))
        return self._writers[shard]

    def _start(self, shard: int) -> PageWriter:
        header = dataclasses.replace(self.header, shard_id=shard, pages=[])
        self._writers[shard] = PageWriter(self.transaction.temporaries[2 * shard + 1], self.paths[shard], header)
        return self._writers[shard]

    @contextlib.contextmanager
    def _taken_back(self, shard: int) -> Iterator[tuple[File, Header]]:
        """What was written of a shard, which starts again empty."""
        writer = self._writers[shard]
        with File(writer.path, hold=True) as file:
            os.unlink(writer.path)
            self._start(shard)
            yield file, writer.header

    def _records_taken_back(self) -> Iterator[tuple[Ragged, Ragged]]:
        with self._taken_back(0) as (file, header):
            for group in header.groups():
                yield records_in(file, group, group.raw), records_in(file, group, group.blob)


def _name_of(paths: Sequence[str]) -> str:
    """The path under which these shards were written, unless they have been renamed."""
    name = paths[0][: -len(str(len(paths) - 1))]
    return name if shard_paths(name, len(paths)) == list(paths) else paths[0]


def with_databases(paths: Sequence[str]) -> list[str]:
    # The index goes first, because MindSpore crashes on one that lacks a row of its data file.
    return [name for path in paths for name in (path + ".db", path)]


def join_set(paths: Sequence[str]) -> None:
    """Make one set of temporary files that were written apart, with one schema and their final base names."""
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
