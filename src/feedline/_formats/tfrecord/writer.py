"""Writing TFRecord files."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._core import framing
from feedline._formats.tfrecord.damage import FRAME_BYTES, HEADER_BYTES
from feedline._formats.tfrecord.encode import Encoder
from feedline._io.compressing import WRITTEN_CODECS
from feedline._io.compression import parse_codec
from feedline._io.file_names import split_codec
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.paths import PathLike, target_path
from feedline._protocols.row_writer import PlainRow, RowSink, RowWriter
from feedline._protocols.sink import StreamSink, encode_naming_row
from feedline.errors import FeedlineWarning, SchemaError

TFRECORD_CODECS = (*WRITTEN_CODECS, "zlib")


class TFRecordSink(StreamSink, RowSink):
    def __init__(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        compression: str | None = None,
        overwrite: bool = False,
        payload: str = "auto",
    ) -> None:
        path, codec = target_path(path), parse_codec(compression, *TFRECORD_CODECS)
        stem, named = split_codec(path)
        # A compression of "none" or "" shows that a plain file is meant.
        if named not in (None, codec) and (codec or compression is None):
            hint = f'pass compression="{named}"' if named in TFRECORD_CODECS else f"leave out the {path[len(stem) :]}"
            outcome = f"be {codec}" if codec else "not be compressed"
            warnings.warn(FeedlineWarning(f"{path} will {outcome}, despite its name", hint), stacklevel=3)
        self._encoder = Encoder(payload)
        super().__init__(path, shards, overwrite, codec)

    def plain(self, row: dict[str, Any]) -> PlainRow:
        return self._encoder.plain(row)

    def encode(self, block: Block) -> memoryview:
        """The rows as framed records. Several threads may call this at once."""
        buffer, offsets = encode_naming_row(self._encoder.encode, block)
        if offsets[-1] - offsets[0] > LARGEST_RECORD:
            lengths = np.diff(offsets) - FRAME_BYTES
            if lengths[row := int((lengths > LARGEST_RECORD).argmax())] > LARGEST_RECORD:
                raise SchemaError.at(block.where(row), _too_large(int(lengths[row])))
        framing.seal(buffer, offsets)
        return buffer.data[offsets[0] : offsets[-1]]


class TFRecordWriter(RowWriter):
    """Write a TFRecord file one row at a time. `Dataset.write_tfrecord` is much quicker for a whole dataset.

    The file appears, complete and synced, when the writer closes. Until then, and if the `with` body raises, whatever
    was at `path` stays as it was. Use a writer from one thread at a time.

    Args:
        path: The file or URL to write.
        compression: "gzip", "zlib", "zstd" or None. TensorFlow cannot read zstd.
        overwrite: Replace an existing file. Without it, one raises `ExistsError`.
        payload: What the records hold, as for `Dataset.write_tfrecord`.

    Examples:
        ```python
        with fl.TFRecordWriter("train.tfrecord") as writer:
            writer.write({"ids": [4, 8, 15], "label": 1})
        ```
    """

    def __init__(
        self, path: PathLike, *, compression: str | None = None, overwrite: bool = False, payload: str = "auto"
    ) -> None:
        super().__init__(TFRecordSink(path, compression=compression, overwrite=overwrite, payload=payload))

    def write(self, row: Mapping[str, Any] | bytes | bytearray | memoryview) -> None:
        """Add a record. A row that cannot be stored raises an error and changes nothing.

        Args:
            row: A dict from column name to value, or bytes to store as the record's payload.
        """
        self._check_open()
        if isinstance(row, bytes | bytearray | memoryview):
            self._append(_frame(bytes(row)))
        else:
            self._write(row)


def _too_large(length: int) -> SchemaError:
    cause = f"the record would take {length} bytes, and the limit is {amount(LARGEST_RECORD)}"
    return SchemaError(cause, "Write it as several rows")


def _frame(payload: bytes) -> memoryview:
    if len(payload) > LARGEST_RECORD:
        raise _too_large(len(payload))
    record = bytearray(len(payload) + FRAME_BYTES)
    record[HEADER_BYTES : HEADER_BYTES + len(payload)] = payload
    framing.seal(record, np.array([0, len(record)]))
    return memoryview(record)
