"""Writing TFRecord files."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import RowCollector
from feedline._columns.origins import origins_of, place_id
from feedline._core import framing
from feedline._formats.compression import parse_codec
from feedline._formats.files import PathLike
from feedline._formats.shards import StreamSink
from feedline._formats.staging import target_path
from feedline._formats.tfrecord.damage import FRAME_BYTES, HEADER_BYTES
from feedline._formats.tfrecord.encode import Encoder
from feedline.errors import FeedlineWarning


class TFRecordSink(StreamSink):
    def __init__(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        compression: str | None = None,
        overwrite: bool = False,
        payload: str = "auto",
    ) -> None:
        path = target_path(path)
        if compression is None and path.lower().endswith(".gz"):
            message = f'{path} will not be compressed, despite its name; pass compression="gzip"'
            warnings.warn(message, FeedlineWarning, stacklevel=3)
        self._encoder = Encoder(payload)
        super().__init__(path, shards, overwrite, parse_codec(compression, auto=False))

    def encode(self, block: Block) -> memoryview:
        """The rows as framed records. Several threads may call this at once."""
        buffer, offsets = self._encoder.encode(block)
        framing.seal(buffer, offsets)
        return buffer.data[offsets[0] : offsets[-1]]


class TFRecordWriter:
    """Writes a TFRecord file a row at a time.

        with fl.TFRecordWriter("train.tfrecord") as writer:
            writer.write({"ids": [4, 8, 15], "label": 1})

    The file appears, complete and synced, when the writer closes. Until then, and if the `with` body raises,
    whatever was at `path` stays as it was. An existing file needs `overwrite=True`. `compression` is "gzip", "zlib"
    or None. `payload` is as for `Dataset.write_tfrecord`. Use a writer from one thread at a time.
    """

    def __init__(
        self, path: PathLike, *, compression: str | None = None, overwrite: bool = False, payload: str = "auto"
    ) -> None:
        self._sink = TFRecordSink(path, compression=compression, overwrite=overwrite, payload=payload)
        self._path = self._sink.paths[0]
        self._records = 0
        self._failed = False
        self._unclosed = weakref.finalize(self, _abandon, self._sink, os.getpid())

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        elif self._unclosed.detach():
            self._sink.discard()

    def write(self, row: Mapping[str, Any] | bytes | bytearray | memoryview) -> None:
        """Add a row, or bytes as one record's payload. A row that cannot be stored raises and changes nothing."""
        if not self._unclosed.alive:
            raise ValueError(f"the writer of {self._path} is closed")
        encoded = _frame(bytes(row)) if isinstance(row, bytes | bytearray | memoryview) else self._encode(row)
        try:
            self._sink.append(0, encoded)
        except BaseException:
            # Part of a record may have been written, so the file must never take its name.
            self._failed = True
            self._unclosed.detach()
            self._sink.discard()
            raise
        self._records += 1

    def close(self) -> None:
        """Finish the file and give it its name. Closing again does nothing."""
        if self._failed:
            self._failed = False
            raise OSError(f"{self._path} was not written, because an earlier write failed")
        if self._unclosed.detach():
            self._sink.commit()

    def _encode(self, row: Mapping[str, Any]) -> memoryview:
        collector = RowCollector(1)
        collector.add(row)
        origins = origins_of(place_id(self._path), 0, np.array([self._records]))
        return self._sink.encode(Block(collector.finish(), origins))


def _frame(payload: bytes) -> memoryview:
    record = bytearray(len(payload) + FRAME_BYTES)
    record[HEADER_BYTES : HEADER_BYTES + len(payload)] = payload
    framing.seal(record, np.array([0, len(record)]))
    return memoryview(record)


def _abandon(sink: TFRecordSink, owner: int) -> None:
    sink.discard()
    if os.getpid() == owner:
        message = f"{sink.paths[0]} was not written, because its TFRecordWriter was never closed; use it in a `with`"
        warnings.warn(message, FeedlineWarning, stacklevel=1)
