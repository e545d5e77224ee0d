"""What a source of rows offers the engine."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.schema import Schema
from feedline._io.change_detection import ChangeDetector
from feedline._io.files import fingerprint
from feedline._io.paths import name_of
from feedline._protocols.block_sizer import BlockSizer
from feedline.errors import CorruptRecordError, Hint

RESTORE = Hint("Restore the file from a good copy", "restore")
SKIP_DAMAGE = Hint('or pass on_corrupt="skip" to read its other records', "skip_damage")


class Table(abc.ABC):
    """Random access to rows, as they stood when the table was opened."""

    length: int
    row_bytes: float = 1024
    """About what a row takes in memory, which sizes the first reads."""
    damage: Sequence[CorruptRecordError] = ()
    """What opening found. Each has a row's place, unless the source skips damage: then none has."""

    @abc.abstractmethod
    def read(self, positions: Array) -> list[Block]:
        """A row or a fault for each position, in order. Positions may repeat. Several threads call this at once."""


@dataclass(slots=True)
class Chunk:
    """Consecutive rows that have been found, but perhaps not yet checked or decoded."""

    load: Callable[[], list[Block]]
    """Gives a row or a fault for each record. It runs once, on any thread."""
    cursor: Callable[[int], State]
    """From where `scan` goes on after that many records. It outlives the chunk, so must not hold its data."""
    nbytes: int
    """The memory that the chunk holds until it is loaded."""

    @classmethod
    def damaged(cls, error: CorruptRecordError, before: State, after: State) -> Chunk:
        """A stretch that cannot be read, with the cursors on either side of it. It counts as one record."""
        return cls(lambda: [Block.error_row(error)], lambda rows: after if rows else before, 0)


def counting_from(record: int) -> Callable[[int], State]:
    """The `cursor` of a chunk, for a source whose cursors are record numbers."""
    return lambda rows: record + int(rows)


def skips(on_corrupt: str) -> bool:
    """Check an `on_corrupt=` argument."""
    if on_corrupt not in ("raise", "skip"):
        raise ValueError(f"on_corrupt must be 'raise' or 'skip'; got {on_corrupt!r:.60}")
    return on_corrupt == "skip"


class Source(abc.ABC):
    """An immutable, picklable description of some rows. It holds nothing open.

    A source has a sequential form (`scan`), a random-access form (`open_table`), or both. Both give the same rows
    with the same origins.
    """

    name: str
    """The public function that makes it."""
    schema: Schema | None = None
    """The columns, where they are known without reading rows."""
    paths: Sequence[str] = ()
    """The files that it reads, which must stay as they are during a pass. Where there are parts too, one for each."""
    parts: int = 0
    """How many parts (files) `scan` takes. 0 if there is no sequential form."""
    skips_damage = False
    """Whether a fault that is a CorruptRecordError becomes a loss."""
    runs_user_code = False
    """If so, it is read on the caller's thread, and no further than rows are wanted."""
    repeatable = True
    """Whether it can be read more than once."""

    @abc.abstractmethod
    def describe(self) -> str:
        """The arguments, briefly, for `explain`."""

    def options(self) -> str:
        """Every argument, the data's location aside, that decides the rows. A saved state must agree with it."""
        return ""

    def fingerprints(self) -> list[tuple[str, str]]:
        """The name of each file and a digest of it that survives copying. A saved state must agree with them."""
        return [(path, fingerprint(path)) for path in self.paths]

    def first_fingerprints(self) -> list[tuple[str, str]]:
        """Like `fingerprints`, but of one file and without its folder. They salt the draws of random steps."""
        first = [(path, fingerprint(path)) for path in self.paths[:1]] or self.fingerprints()
        return [(name_of(name), sampled) for name, sampled in first]

    def digests(self) -> list[tuple[str, str]]:
        """Like `fingerprints`, but of all the content, or of as much as can be read in a second or two."""
        from feedline._io.digests import file_digests

        return list(zip(self.paths, file_digests(self.paths))) if self.paths else self.fingerprints()

    def stored_schema(self) -> Schema | None:
        """The types that the files declare, for a source that was given no schema. Rows may hold nulls."""
        return None

    def project(self, columns: Sequence[str]) -> Source:
        """A source that may leave out the other columns, to save work. Only their errors may go unnoticed."""
        return self

    @property
    def seekable(self) -> bool:
        """Whether `open_table` works."""
        return True

    def open_table(self) -> Table:
        raise NotImplementedError(f"{self.name} cannot seek")

    def count(self) -> int | None:
        """The rows of one pass, or None if only running user code can tell. Raises damage that it meets."""
        table = self.open_table()
        if table.damage and not self.skips_damage:
            raise table.damage[0]
        return table.length

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        """Walk one part from a cursor (None is its start), going on past any damage as far as that is possible."""
        raise NotImplementedError(f"{self.name} has no sequential form")

    def scanner(self) -> Callable[[int, State, BlockSizer], Iterator[Chunk]]:
        """`scan` for one pass. It refuses a file that has changed since this call."""
        versions = ChangeDetector(self.paths, needed=True)

        def scan(part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
            chunks = self.scan(part, cursor, sizer)
            try:
                first = list(itertools.islice(chunks, 1))
            finally:
                # Only now that the file is open, so that no change can slip in between.
                versions.check(self.paths[part])
            while first:
                yield first.pop()
            yield from chunks

        return scan if self.paths else self.scan

    def slow_to_scan(self, part: int) -> bool:
        """Whether `scan` itself is the costly step (inflating, say), so that several parts should run at once."""
        return False

    def gap(self) -> str | None:
        """Why its rows would not line up with those of a file beside it, if it passes over some without being asked."""
        return None

    def folder_files(self) -> Iterable[str]:
        """The files that are each one row."""
        return ()
