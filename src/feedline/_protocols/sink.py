"""What a writer of files offers the engine, and what sinks share: staged shards, written one after another."""

from __future__ import annotations

import abc
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from feedline._columns.block import Block
from feedline._io.compressing import Compressor
from feedline._io.file_names import CODEC_SUFFIXES
from feedline._io.interrupts import ending_with
from feedline._io.paths import PathLike, target_path
from feedline._io.transaction import Output, Transaction
from feedline.errors import SchemaError

_Encoded = TypeVar("_Encoded")


class Sink(Protocol):
    """A set of files being written. Leaving it without an error gives them their final names."""

    @property
    def paths(self) -> Sequence[str]: ...
    def encode(self, block: Block) -> Any:
        """Called on several threads at once."""

    def append(self, shard: int, encoded: Any) -> None:
        """Called on one thread, with shards in rising order."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> object: ...


class StagedSink(Sink):
    """A sink that can also be ended by hand."""

    paths: list[str] = []  # noqa: RUF012

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    @abc.abstractmethod
    def commit(self) -> None: ...
    @abc.abstractmethod
    def discard(self) -> None: ...


def encode_naming_row(encode: Callable[[Block], _Encoded], block: Block) -> _Encoded:
    """Where `encode` raises a SchemaError, halving finds the first bad row, which the error then names."""
    try:
        return encode(block)
    except SchemaError as error:
        if len(block) > 1:
            encode_naming_row(encode, block.slice(0, len(block) // 2))
            encode_naming_row(encode, block.slice(len(block) // 2, len(block)))
        raise SchemaError.at(block.where(0), error) from None


class ShardedSink(StagedSink):
    """Shards take their names together, on a clean exit. What matches `suffix` stays last in each name."""

    def __init__(self, path: PathLike, shards: int, overwrite: bool, *, suffix: str = "") -> None:
        path = target_path(path)
        found = re.search(f"(?<=.)({suffix})$", os.path.basename(path), re.IGNORECASE)
        ending = found[0] if found else ""
        stem = path.removesuffix(ending)
        if isinstance(shards, bool) or not hasattr(shards, "__index__") or shards < 1:
            raise ValueError(f"shards must be a whole number of at least 1; got {shards!r:.60}")
        self.paths = [f"{stem}-{shard:05}-of-{shards:05}{ending}" for shard in range(shards)] if shards > 1 else [path]
        family = re.escape(os.path.basename(stem)) + r"(-\d{5,}-of-\d{5,})?" + re.escape(ending)
        self.transaction = Transaction(self.paths, overwrite=overwrite, family=family, dataset=path)
        try:
            self._open(0)
        except BaseException:
            self.transaction.discard()
            raise

    def commit(self) -> None:
        try:
            self._advance(len(self.paths) - 1)
            self._finish()
            self._output.close()
            self.transaction.commit()
        finally:
            self.discard()

    @abc.abstractmethod
    def _add(self, encoded: Any) -> None:
        """Add rows to the shard that is open."""

    @abc.abstractmethod
    def _finish(self) -> None:
        """Write what is left of the shard that is open."""

    def append(self, shard: int, encoded: Any) -> None:
        self._advance(shard)
        self._add(encoded)

    def discard(self) -> None:
        with ending_with(self.transaction.discard), contextlib.suppress(OSError):
            self._output.close()

    def _advance(self, shard: int) -> None:
        while self._shard < shard:
            self._finish()
            self._output.close()
            self._open(self._shard + 1)

    def _open(self, shard: int) -> None:
        self._shard = shard
        self._output = Output(self.transaction.temporaries[shard], self.paths[shard])


class StreamSink(ShardedSink):
    """Shards that are each a plain or compressed stream of bytes. With a `suffix`, a codec's stays last too."""

    def __init__(self, path: PathLike, shards: int, overwrite: bool, codec: str | None, *, suffix: str = "") -> None:
        self._codec = codec
        suffix = suffix and f"({suffix})?({'|'.join(map(re.escape, CODEC_SUFFIXES))})|{suffix}"
        super().__init__(path, shards, overwrite, suffix=suffix)

    def _open(self, shard: int) -> None:
        super()._open(shard)
        self._compressor = Compressor(self._output.write, self._codec)

    def _add(self, encoded: Any) -> None:
        self._compressor.write(encoded)

    def _finish(self) -> None:
        self._compressor.finish()
