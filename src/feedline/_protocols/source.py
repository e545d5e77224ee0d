"""The two protocols of a source: rows by position (`TableSource`), and a scan with a cursor (`ScanSource`)."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np

from feedline._arguments import choice
from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id
from feedline._columns.schema import Schema
from feedline._core import positions
from feedline._io import index_cache, index_store
from feedline._io.files import ChangeDetector, ScanFiles, Snapshot, fingerprint, store_for
from feedline._io.parallel import for_each_file
from feedline._io.paths import describe_files, name_of
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.table import SubsetTable, Table, read_all
from feedline.errors import CorruptRecordError, Hint, PlanError

RESTORE = Hint("Restore the file from a good copy", "restore")
SKIP_DAMAGE = Hint('or pass on_corrupt="skip" to read its other records', "skip_damage")

_Self = TypeVar("_Self", bound="Source")


def skips(on_corrupt: str) -> bool:
    """Check an `on_corrupt=` argument."""
    return choice("on_corrupt", on_corrupt, ("raise", "skip")) == "skip"


class Source(abc.ABC):
    """An immutable, picklable description of some rows. It holds nothing open.

    A format subclasses `TableSource`, `ScanSource` or both. Both then give the same rows with the same row ids.
    """

    name = ""
    """The public function that makes it. By default, the name of its class."""
    schema: Schema | None = None
    """The columns, where they are known without reading rows."""
    paths: Sequence[str] = ()
    """The files that it reads, which must stay as they are during a pass."""
    classes: tuple[str, ...] = ()
    """The name of each label."""
    given: Any = None
    """The user's object that the rows come from, which may change at any time."""
    index_key: str | None = None
    """The format, its version, and the options that decide where records lie. With one, indexes and counts are kept."""
    skips_damage = False
    """Whether an error row that is a CorruptRecordError becomes a skipped row."""
    runs_user_code = False
    """If so, it is read on the caller's thread, and no further than rows are wanted."""
    repeatable = True
    """Whether it can be read more than once."""
    _index_memo: index_cache.Memo[Any]
    _count_memo: index_cache.Memo[int]
    _damage_memo: index_cache.Memo[Array]

    def __new__(cls: type[_Self], *arguments: Any, **options: Any) -> _Self:
        # Here, so that a format's `__init__` need call nothing. Projections share them, and a pickle has them empty.
        source = super().__new__(cls)
        vars(source).update(
            _index_memo=index_cache.Memo(), _count_memo=index_cache.Memo(), _damage_memo=index_cache.Memo()
        )
        source.name = source.name or cls.__name__
        return source

    @property
    def seekable(self) -> bool:
        """Whether it gives rows by position. A `TableSource` may deny it for some files, such as compressed ones."""
        return isinstance(self, TableSource)

    @property
    def has_spans(self) -> bool:
        """Whether it has a table that states its `spans`. It may have one and not be `seekable`."""
        return False

    @property
    def needs_spans(self) -> bool:
        """Whether it has spans, and reading single rows is costly."""
        return (self.remote or not self.seekable) and self.has_spans

    @functools.cached_property
    def remote(self) -> bool:
        """Whether any of its files is in a store where each request is slow."""
        return any(store_for(path).slow_requests for path in self.paths)

    @property
    def scannable(self) -> bool:
        """Whether it can be scanned. A `ScanSource` may deny it for some arguments."""
        return isinstance(self, ScanSource)

    def count(self) -> int | None:
        """The rows of one pass, or None if only running user code can tell. Raises damage that it meets."""
        return None

    def classes_by_column(self) -> dict[str, tuple[str, ...]]:
        """The class names of each column of labels."""
        return {"label": self.classes} if self.classes else {}

    def row_ids(self, part: int, first: int, count: int) -> Array:
        """Return the ids of consecutive records of a file. Errors name rows by them, and random steps draw by them.

        Args:
            part: The file's position in `paths`.
            first: The number of the first record within that file, counted from 0.
            count: How many records there are.
        """
        file = file_id(self.paths[part] if self.paths else self.name)
        return positions.consecutive(file, int(part), int(first), int(count))

    def describe(self) -> str:
        """The arguments, briefly, for `explain`."""
        return ", ".join(filter(None, [describe_files(self.paths) if self.paths else "", self.options()]))

    def options(self) -> str:
        """Every argument, the data's location aside, that decides the rows. A saved state must agree with it."""
        return ""

    def fingerprints(self) -> list[tuple[str, str]]:
        """The name of each file and a digest of it that survives copying. A saved state must agree with them."""
        return list(zip(self.paths, for_each_file(fingerprint, self.paths)))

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
        """Return a source that may leave out some columns, to save work. Only their errors may go unnoticed.

        Args:
            columns: The columns that are needed.
        """
        return self

    def known_column_names(self) -> tuple[str, ...] | None:
        """All the columns that rows may have, where that is known without reading rows."""
        known = self.stored_schema() if self.schema is None else self.schema
        return None if known is None else tuple(known)

    def undecoded(self, column: str) -> Source:
        """Return a source that gives a column as the bytes of its files, if this one gives it as decoded objects.

        Args:
            column: The column that a built-in step is about to decode.
        """
        return self

    def cache_identity(self) -> object:
        """What stands for `given` in the label of a cache file."""
        return self.given

    def gap(self) -> PlanError | None:
        """Why its rows would not line up with those of a file beside it, if it passes over some without being asked."""
        return None

    def folder_files(self) -> Iterable[str]:
        """The files that are each one row."""
        return ()


class TableSource(Source):
    """Rows by position, which gives a full shuffle, and lets each rank read only its own rows."""

    @abc.abstractmethod
    def open_table(self) -> Table:
        """The rows as they stand now. It is called for each pass and each `ds[i]`."""

    def sound_table(self) -> Table:
        """`open_table`, in which no record that is skipped has a position, even if only decoding shows its damage."""
        table = self.open_table()
        if not self.skips_damage:
            return table

        def find(files: Snapshot) -> Array:
            if not (self.index_key and self.paths):
                return np.array(_damaged_positions(table), np.int64)
            key = f"undecodable {self.index_key} {self.options()} {list(zip(self.paths, files.versions))}"
            found = index_store.cached_value(self.paths[0], files.versions[0], key, partial(_damaged_positions, table))
            return np.array(found, np.int64)

        if not len(damaged := self._damage_memo.current(self.paths, find)):
            return table
        before = damaged - np.arange(len(damaged))
        errors = [each.error for each in table.read(damaged) if isinstance(each.error, CorruptRecordError)]
        return SubsetTable(
            table,
            lambda rows: rows + before.searchsorted(rows, "right"),
            lambda rows: rows - damaged.searchsorted(rows),
            [*table.damage, *errors],
        )

    def count(self) -> int | None:
        if not (self.seekable or self.has_spans):
            return super().count()
        table = self.sound_table()
        if table.damage and not self.skips_damage:
            raise table.damage[0]
        return table.length


def _damaged_positions(table: Table) -> list[int]:
    found, position = [], 0
    for block in read_all(table):
        if isinstance(block.error, CorruptRecordError):
            found.append(position)
        position += len(block)
    return found


@dataclass(slots=True)
class Chunk:
    """Consecutive records that `scan` has found, but perhaps not yet checked or decoded.

    Args:
        rows: The number of records.
        load: A function that returns their blocks, with a row or an error row for each record.
        cursor: A function from a number of these records to the cursor from which `scan` goes on after them.
        nbytes: The memory that the chunk holds until it is loaded, which bounds reading ahead.
        damage: The error, if the chunk is a stretch that cannot be read. `Chunk.damaged` sets it.
    """

    rows: int
    load: Callable[[], list[Block]]
    """Gives a row or an error row for each record. It runs once, on any thread."""
    cursor: Callable[[int], State]
    """From where `scan` goes on after that many records. It outlives the chunk, so must not hold its data."""
    nbytes: int
    """The memory that the chunk holds until it is loaded."""
    damage: CorruptRecordError | None = None

    @classmethod
    def damaged(cls, error: CorruptRecordError, after: State) -> Chunk:
        """Make a chunk for a stretch that cannot be read. It counts as one record.

        Args:
            error: What to raise when its row is due.
            after: The cursor from which `scan` goes on after the stretch.
        """
        return cls(1, lambda: [Block.error_row(error)], lambda rows: after, 0, error)


def counting_from(record: int) -> Callable[[int], State]:
    """Return the `cursor` function of a chunk, for a source whose cursors are record numbers.

    Args:
        record: The number of the chunk's first record.
    """
    return lambda rows: record + int(rows)


Scan: TypeAlias = Callable[[int, State, BlockSizer], Iterator[Chunk]]


class ScanSource(Source):
    """Rows in order, a part after another. A part is a file, and a source with no files has one."""

    @abc.abstractmethod
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        """Yield the records of one part in chunks, going on past any damage as far as that is possible.

        Args:
            part: The file's position in `paths`.
            cursor: Where to start: None for the start of the part, or what a chunk's `cursor` gave. It goes into saved
                states, so it must be plain JSON.
            sizer: Says how many records the next chunk may have.
        """

    def count_parts(self) -> int:
        """It is asked as each pass begins, and may read the files."""
        return max(len(self.paths), 1)

    def slow_to_scan(self, part: int) -> bool:
        """Say whether `scan` itself is the costly step, as when it inflates, so that several parts should run at once.

        Args:
            part: The file's position in `paths`.
        """
        return False

    def open_scan(self) -> Scan:
        """`scan` for one pass. It refuses a file that has changed since this call."""
        versions = ChangeDetector(self.paths, needed=True)
        files = ScanFiles(versions.began)

        def scan(part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
            chunks = self.scan(part, cursor, sizer)
            try:
                with files.opening():
                    first = list(itertools.islice(chunks, 1))
            finally:
                # Only now that the file is open, so that no change can slip in between.
                versions.check(self.paths[part])
            while first:
                yield first.pop()
            yield from chunks

        return scan if self.paths else self.scan

    def count(self) -> int | None:
        if self.runs_user_code:
            return None
        return self._count_memo.current(self.paths, self._count_files) if self.paths else self._count_part(0)

    def _count_files(self, files: Snapshot) -> int:
        key = f"count {self.index_key} {self.skips_damage and self.options()}"

        def count_file(part: int) -> int:
            count = partial(self._count_part, part)
            if not self.index_key:
                return count()
            return index_store.cached_value(self.paths[part], files.versions[part], key, count)

        return sum(for_each_file(count_file, range(len(self.paths))))

    def _count_part(self, part: int) -> int:
        rows = 0
        for chunk in self.scan(part, None, BlockSizer(1, urgent=False)):
            if self.skips_damage:
                rows -= sum(isinstance(block.error, CorruptRecordError) for block in chunk.load())
            elif chunk.damage:
                raise chunk.damage
            rows += chunk.rows
        return int(rows)


def can_scan(source: Source) -> TypeGuard[ScanSource]:
    return source.scannable
