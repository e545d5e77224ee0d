"""Writing shards that are each a plain or compressed stream of bytes."""

from __future__ import annotations

import contextlib
from typing import Any

from feedline._formats.compression import Deflater
from feedline._formats.staging import Output, Staging


class StreamSink:
    """Shards that are written one after another. They take their names together, on a clean exit."""

    def __init__(self, paths: list[str], family: str, codec: str | None, overwrite: bool) -> None:
        self.paths, self._codec = paths, codec
        self._staging = Staging(paths, overwrite=overwrite, family=family)
        self._open(0)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    def append(self, shard: int, encoded: memoryview) -> None:
        """Add records to a shard. Earlier shards are then complete."""
        if not self._shard <= shard < len(self.paths):
            raise ValueError(f"shard {shard} is complete or does not exist")
        while self._shard < shard:
            self._finish()
            self._open(self._shard + 1)
        self._deflater.write(encoded)

    def commit(self) -> None:
        try:
            self.append(len(self.paths) - 1, memoryview(b""))
            self._finish()
            self._staging.commit()
        finally:
            self.discard()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._output.close()
        self._staging.discard()

    def _open(self, shard: int) -> None:
        self._shard = shard
        self._output = Output(self._staging.temporaries[shard], self.paths[shard])
        self._deflater = Deflater(self._output.write, self._codec)

    def _finish(self) -> None:
        self._deflater.finish()
        self._output.close()
