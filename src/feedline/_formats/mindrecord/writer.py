"""Writing MindRecord datasets."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from feedline._columns.block import Block, concat_blocks
from feedline._columns.schema import Schema, UserSchema, column_names, parse_schema
from feedline._formats.mindrecord.database import check_index, default_index
from feedline._formats.mindrecord.encode import (
    Encoder,
    Records,
    has_storable_shape,
    schema_of_rows,
    stored_schema,
    widened,
)
from feedline._formats.mindrecord.header import LARGEST_HEADER, Header, Spec
from feedline._formats.mindrecord.shard_set import MOST_SHARDS, ShardSet, existing_set
from feedline._io.paths import PathLike, target_path
from feedline._protocols.row_writer import PlainRow, RowSink, RowWriter
from feedline.errors import FeedlineWarning, Hint, SchemaError, printable

# Without a schema, the first rows give one: this many, or those that start within this many bytes.
_SAMPLE_ROWS, _SAMPLE_BYTES = 1000, 16 << 20


class MindRecordSink(RowSink):
    """`known` is what the plan says of the rows. `placement` says where they go:

    - "ordered": in the shard named, or in the last one when appending, so that the rows keep their order;
    - "free": always in the shard named;
    - "apart": likewise, and each shard is a dataset of its own;
    - "spread": all are given for shard 0, and a new set shares them out at the end.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        index: str | Iterable[str] | None = None,
        overwrite: bool = False,
        schema: UserSchema | None = None,
        header_size: int | None = None,
        page_size: int | None = None,
        append: bool = False,
        known: Schema | None = None,
        description: str = "",
        placement: str = "ordered",
    ) -> None:
        path = target_path(path)
        if isinstance(shards, bool) or not hasattr(shards, "__index__") or not 1 <= shards <= MOST_SHARDS:
            raise ValueError(f"shards must be a whole number from 1 to {MOST_SHARDS}; got {shards!r:.60}")
        if append and overwrite:
            raise ValueError("pass append=True or overwrite=True, not both")
        given = None if schema is None else parse_schema(schema)
        names = None if index is None else [index] if isinstance(index, str) else list(index)
        self._index = list(column_names(names)) if names else names
        self._options = size_options(header_size, page_size)
        self._description, self._placement = description, placement
        self._encoder: Encoder | None = None
        self._held: list[tuple[int, Block]] = []
        self._held_rows = self._held_bytes = 0
        self._unindexable: set[str] = set()
        old = existing_set(path) if append else []
        self._appending = bool(old)
        self._files = ShardSet.extend(old) if old else ShardSet.create(path, shards, overwrite=overwrite)
        self.paths = self._files.paths
        self._saved = [0] * len(self.paths)
        if old:
            self._continue(given, shards)
        elif given is not None:
            self._begin(given, guessed=False)
        elif known and all(map(has_storable_shape, known.values())):
            self._begin(known, guessed=False)

    @property
    def has_schema(self) -> bool:
        return self._encoder is not None

    def plain(self, row: dict[str, Any]) -> PlainRow:
        assert self._encoder
        return self._encoder.plain(row)

    def encode(self, block: Block) -> Records | Block:
        """Several threads may call this at once. Rows wait as they are until there is a schema."""
        return self._encoder.encode(block) if self._encoder else block

    def encode_first(self, sample: Block) -> Records:
        """Take the schema from these rows, unless they cannot be stored."""
        try:
            return self._begin(schema_of_rows(sample), guessed=True).encode(sample)
        except BaseException:
            self._encoder = None
            raise

    def append(self, shard: int, encoded: Records | Block) -> None:
        """Shards may come in any order."""
        if isinstance(encoded, Block):
            if not self._encoder:
                self._hold(shard, encoded)
                return
            encoded = self._encoder.encode(encoded)
        if self._appending and self._placement != "free":
            shard = len(self.paths) - 1
        self._files.add(shard, encoded.raw, encoded.blob)
        self._unindexable |= encoded.unindexable
        self._saved[shard] += encoded.saved

    def commit(self) -> None:
        try:
            if not self._encoder:
                self._release()
            header = self._files.header
            asked = header.header_size
            if not self._appending:
                header.compression_size = max(sum(self._saved), 0)
                if self._placement == "apart" and len(self.paths) > 1:
                    self._files.apart = [max(saved, 0) for saved in self._saved]
                if self._index is None:
                    header.index_fields = default_index(set(header.scalar_fields) - self._unindexable)
                if self._placement == "spread" and len(self.paths) > 1:
                    self._files.spread()
            self._files.commit()
        finally:
            self.discard()
        if header.header_size != asked:
            cause = f"the page table of {os.path.basename(self.paths[0])} outgrew its header, so header_size became "
            hint = "MindSpore reads files together only if their sizes agree"
            warnings.warn(FeedlineWarning(f"{cause}{header.header_size}", hint), stacklevel=2)

    def discard(self) -> None:
        self._files.discard()

    def _begin(self, schema: Schema, *, guessed: bool) -> Encoder:
        header = Header(
            specs={name: Spec.of(name, field) for name, field in stored_schema(schema).items()},
            shard_addresses=list(map(os.path.basename, self.paths)),
            index_fields=self._index or [],
            description=self._description,
        )
        for option, size in self._options.items():
            setattr(header, option, size)
        check_index(header)
        self._files.header = header
        return self._use(schema, guessed=guessed)

    def _continue(self, given: Schema | None, shards: int) -> None:
        header = self._files.header
        own: dict[str, Any] = {"shards": len(self.paths), "index": header.index_fields}
        asked = {"shards": None if shards == 1 else shards, "index": self._index, **self._options}
        for option, value in asked.items():
            found = own[option] if option in own else getattr(header, option)
            # The header may have grown since it was first written with these same options.
            if value not in (None, found) and not (option == "header_size" and self._options[option] < found):
                path = printable(self.paths[0])
                raise ValueError(f"{path} has {option}={found}, which appending cannot change to {value}")
        if given is not None and {name: widened(field) for name, field in given.items()} != header.schema:
            found = {name: str(field) for name, field in header.schema.items()}
            raise SchemaError(f"{self.paths[0]} has the schema {found}, which appending cannot change")
        self._use(given or header.schema, guessed=False)

    def _use(self, schema: Schema, *, guessed: bool) -> Encoder:
        self._encoder = Encoder(schema, self._files.header, guessed=guessed)
        return self._encoder

    def _hold(self, shard: int, block: Block) -> None:
        self._held.append((shard, block))
        self._held_rows += len(block)
        self._held_bytes += int(block.row_sizes().sum())
        if self._held_rows >= _SAMPLE_ROWS or self._held_bytes >= _SAMPLE_BYTES:
            self._release()

    def _release(self) -> None:
        if not self._held_rows:
            cause = f"there are no rows to take the schema of {self.paths[0]} from"
            raise SchemaError(cause, Hint("give one with schema=", "give_schema"))
        held, self._held = self._held, []
        sample = concat_blocks([block.slice(0, _SAMPLE_ROWS) for _, block in held if len(block)])
        rows = min(int(sample.row_sizes().cumsum().searchsorted(_SAMPLE_BYTES)) + 1, _SAMPLE_ROWS)
        self._begin(schema_of_rows(sample.slice(0, rows)), guessed=True)
        for shard, block in held:
            self.append(shard, block)


def size_options(header_size: int | None = None, page_size: int | None = None) -> dict[str, int]:
    """Those of the sizes that are given, checked."""
    given = {"header_size": (header_size, 1 << 14, LARGEST_HEADER), "page_size": (page_size, 1 << 15, 1 << 28)}
    for option, (size, least, most) in given.items():
        if size is not None and (not hasattr(size, "__index__") or not least <= size <= most or size % 4):
            raise ValueError(f"{option} must be a multiple of 4 from {least} to {most}; got {size!r:.60}")
    return {option: int(size) for option, (size, _, _) in given.items() if size is not None}


class MindRecordWriter(RowWriter):
    """Write a MindRecord dataset one row at a time.

    The files appear, complete and synced, when the writer closes. Until then, and if the `with` body raises, whatever
    was at `path` stays as it was. Use a writer from one thread at a time.

    Args:
        path: The file to write. Several shards are named `path0`, `path1` and so on.
        schema: The type of each column. Without one, the first row decides.
        shards: The number of files, from 1 to 1,000. Each holds consecutive rows.
        index: The scalar columns to copy into the `.db` index. By default it has all that it can hold.
        overwrite: Replace the dataset of that name, however many shards it has.
        header_size: The bytes kept for each file's header, from 16 KiB to 128 MiB. The default is 16 MiB.
        page_size: The bytes of a page, from 32 KiB to 256 MiB. The default is 32 MiB. A row must fit in a page.
        append: Add the rows to the end of the dataset, or start one if there is none.

    Examples:
        ```python
        with fl.MindRecordWriter("train.mindrecord", {"ids": "int32[?]", "label": "int64"}) as writer:
            writer.write({"ids": [4, 8, 15], "label": 1})
        ```
    """

    _sink: MindRecordSink

    def __init__(
        self,
        path: PathLike,
        schema: UserSchema | None = None,
        *,
        shards: int = 1,
        index: str | Iterable[str] | None = None,
        overwrite: bool = False,
        header_size: int | None = None,
        page_size: int | None = None,
        append: bool = False,
    ) -> None:
        sink = MindRecordSink(
            path,
            shards=shards,
            index=index,
            overwrite=overwrite,
            schema=schema,
            header_size=header_size,
            page_size=page_size,
            append=append,
            placement="spread",
        )
        super().__init__(sink)

    def write(self, row: Mapping[str, Any]) -> None:
        """Add a row. One that cannot be stored raises `SchemaError` and changes nothing.

        Args:
            row: A dict from column name to value.
        """
        self._check_open()
        if self._sink.has_schema:
            self._write(row)
            return
        block = self._block(row)
        for name, value in row.items():
            if isinstance(value, list | tuple) and not value:
                raise SchemaError(
                    f"column {name!r} is an empty list in the first row, and so has no type",
                    Hint("give schema=", "give_schema"),
                )
        self._append(self._sink.encode_first(block))
