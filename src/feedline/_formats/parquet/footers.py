"""Opening Parquet files with pyarrow, and keeping their footers."""

from __future__ import annotations

import io
import itertools
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.arrow_types import describe_type
from feedline._formats.parquet.int96 import holders_of_int96
from feedline._io.store import FileVersion
from feedline.errors import CorruptRecordError, SchemaError

# Each read takes the GIL, but each column has a buffer of its own.
_BUFFER_BYTES, _LEAST_BUFFER_BYTES = 1 << 20, 64 << 10
# Once parsed, a footer takes some ten times its size in the file.
_FEWEST_KEPT, _MOST_KEPT, _KEPT_BYTES = 2, 256, 4 << 20

Tree: TypeAlias = list[tuple[str, str, "Tree | None"]]
"""The name and type string of each column, and its members if it is a struct."""


class Selection(NamedTuple):
    """What to read of a file."""

    columns: list[str] | None
    int96_columns: list[str]
    leaves: list[int]
    """The numbers of the column chunks that hold them."""


class _Unreadable(io.BytesIO):
    """A file of any size that gives no bytes. pyarrow asks for one only once it has accepted the chunks' metadata."""

    was_read = False

    def read(self, size: int | None = -1) -> bytes:
        self.was_read = True
        return b""

    def tell(self) -> int:
        return 1 << 60


class Footer:
    def __init__(self, path: str, metadata: Any) -> None:
        self.path, self.metadata = path, metadata
        columns = list(map(metadata.schema.column, range(metadata.num_columns)))
        self.leaves: list[str] = [column.path for column in columns]
        self._types = [column.physical_type for column in columns]
        self.tree = _tree(metadata.schema.to_arrow_schema())
        self._selections: dict[object, Selection] = {}

    def select(self, whole: frozenset[str], wanted: tuple[str, ...]) -> Selection:
        """No `wanted` columns means all."""
        if (whole, wanted) not in self._selections:
            stored = list(column_types(self.path, self.tree, whole))
            columns = list(filter(set(wanted).__contains__, stored)) if wanted else None
            stamps = holders_of_int96(self.metadata, stored if columns is None else columns)
            self._selections[whole, wanted] = Selection(columns, stamps, leaves_of(self.leaves, frozenset(wanted)))
        return self._selections[whole, wanted]

    def chunks(self, group: int, leaves: Sequence[int]) -> list[Any]:
        """What the footer says of some column chunks of a row group. Nothing, if that is damaged.

        Asking pyarrow about a damaged chunk aborts the process, whereas starting to read one raises.
        """
        if not leaves:
            return []
        try:
            parquet = pq.ParquetFile(file := _Unreadable(), metadata=self.metadata, buffer_size=1, pre_buffer=False)
            next(parquet.iter_batches(1, [group], [self.leaves[leaf] for leaf in leaves], use_threads=False), None)
        except (pa.ArrowException, OSError, UnicodeError):
            if not file.was_read:
                return []
        stored = self.metadata.row_group(group)
        return list(map(stored.column, leaves)) if self.types_agree(group, leaves) else []

    def types_agree(self, group: int, leaves: Sequence[int]) -> bool:
        """Whether some chunks, which pyarrow has started to read, have their columns' types."""
        stored = self.metadata.row_group(group)
        return all(
            leaf < stored.num_columns and stored.column(leaf).physical_type == self._types[leaf] for leaf in leaves
        )

    def start_of(self, group: int) -> int:
        """Where a row group begins in its file, or 0 if that is not known."""
        return sum(map(chunk_start, self.chunks(group, range(len(self.leaves))[:1])))

    def open(self, file: Any, int96_unit: str = "ns") -> Any:
        buffer_bytes = max(_BUFFER_BYTES // max(len(self.leaves), 1), _LEAST_BUFFER_BYTES)
        options = {"buffer_size": buffer_bytes, "pre_buffer": False, "page_checksum_verification": True}
        return pq.ParquetFile(file, metadata=self.metadata, coerce_int96_timestamp_unit=int96_unit, **options)


_kept: dict[tuple[str, FileVersion], tuple[Footer, int]] = {}
"""The most recently used come last. It has no lock, which a fork could leave held."""


def footer_of(file: Any) -> Footer:
    """Of an open `File` or `RemoteChunks`."""
    if entry := _kept.pop(key := (file.path, file.version), None):
        _kept[key] = entry
        return entry[0]
    try:
        footer = Footer(file.path, pq.ParquetFile(file, pre_buffer=False).metadata)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if not is_damage(error):
            raise
        problem = f"the Parquet footer is damaged, encrypted or cut off, so no row can be found ({error})"
        raise CorruptRecordError(file.path, 0, file.version.size, problem) from None
    _kept[key] = footer, max(footer.metadata.serialized_size, _KEPT_BYTES // _MOST_KEPT)
    total = sum(map(itemgetter(1), (kept := _kept.copy()).values()))
    for key, (_, size) in itertools.islice(kept.items(), max(len(kept) - _FEWEST_KEPT, 0)):
        if total <= _KEPT_BYTES:
            break
        total -= size
        _kept.pop(key, None)
    return footer


def is_damage(error: Exception) -> bool:
    """Arrow reports damage as its own errors, or as a bare OSError. Others come from the file or its store."""
    if isinstance(error, OSError):
        return type(error) is OSError and not error.errno
    return not isinstance(error, MemoryError)


def chunk_start(chunk: Any) -> int:
    """Where a column chunk begins in its file."""
    return int(chunk.dictionary_page_offset or chunk.data_page_offset)


def leaves_of(paths: list[str], wanted: frozenset[str]) -> list[int]:
    """The numbers of the leaves that are, or are within, those columns. No columns means all."""

    def is_wanted(path: str) -> bool:
        return path in wanted or ("." in path and is_wanted(path.rpartition(".")[0]))

    return [leaf for leaf, path in enumerate(paths) if not wanted or is_wanted(path)]


def _tree(fields: Any) -> Tree:
    return [
        (field.name, describe_type(field.type), _tree(field.flatten()) if pa.types.is_struct(field.type) else None)
        for field in fields
    ]


def column_types(path: str, tree: Tree, whole: Container[str]) -> dict[str, str]:
    """With a struct's members as `struct.member`, unless it is wanted whole."""
    waiting, types = tree[::-1], {}
    while waiting:
        name, kind, members = waiting.pop()
        if members is not None and name not in whole:
            waiting += members[::-1]
        elif name in types:
            raise SchemaError(f"{path} has two columns called {name!r}", "rename one of them")
        else:
            types[name] = kind
    return types
