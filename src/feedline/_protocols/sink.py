"""What a writer of files offers the engine, and what sinks share: staged shards, written one after another."""

from __future__ import annotations

import abc
import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from feedline._columns.block import Block
from feedline._io.compression import Deflater
from feedline._io.interrupts import ending_with
from feedline._io.paths import PathLike
from feedline._io.transaction import Output, Transaction, shard_family, shard_paths, target_path

_Self = TypeVar("_Self", bound="StagedSink")


class Sink(Protocol):
    """A set of files being written. Leaving it without an error gives them their final names."""

    @property
    def paths(self) -> Sequence[str]: ...
    def encode(self, block: Block) -> Any:
        """Called on several threads at once."""

    def append(self, shard: int, encoded: Any) -> None:
        """Called on one thread, with shards in rising order."""

    def __enter__(self) -> Any: ...
    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> object: ...


class StagedSink(Sink):
    """A sink that can also be ended by hand."""

    paths: list[str] = []  # noqa: RUF012

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    @abc.abstractmethod
    def commit(self) -> None: ...
    @abc.abstractmethod
    def discard(self) -> None: ...


class ShardedSink(StagedSink):
    """Shards take their names together, on a clean exit. What matches `suffix` stays last in each name."""

    def __init__(self, path: PathLike, shards: int, overwrite: bool, *, suffix: str = "") -> None:
        path = target_path(path)
        found = re.search(f"(?<=.)({suffix})$", os.path.basename(path), re.IGNORECASE)
        ending = found[0] if found else ""
        stem = path.removesuffix(ending)
        self.paths = [name + ending for name in shard_paths(stem, shards)]
        family = shard_family(stem) + re.escape(ending)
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
    """Shards that are each a plain or compressed stream of bytes."""

    def __init__(self, path: PathLike, shards: int, overwrite: bool, codec: str | None, *, suffix: str = "") -> None:
        self._codec = codec
        super().__init__(path, shards, overwrite, suffix=suffix)

    def _open(self, shard: int) -> None:
        super()._open(shard)
        self._deflater = Deflater(self._output.write, self._codec)

    def _add(self, encoded: Any) -> None:
        self._deflater.write(encoded)

    def _finish(self) -> None:
        self._deflater.finish()
