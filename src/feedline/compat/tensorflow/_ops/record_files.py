"""Writing and walking TFRecord files outside a dataset."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import threading
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import (
    FRAME_BYTES,
    HEADER_BYTES,
    LOCAL,
    absolute,
    clear_abandoned,
    complete,
    ending_with,
    file_version,
    framing,
    hidden_name,
    interrupts_deferred,
    remove_files,
    sync,
)
from feedline.compat.tensorflow._graph.failures import op_errors
from feedline.compat.tensorflow._ops.files import as_bytes, as_path
from feedline.compat.tensorflow.errors import FailedPreconditionError
from feedline.errors import FeedlineWarning, printable

_HELD_BYTES = 256 << 10
_HEADER, _FOOTER = bytes(HEADER_BYTES), bytes(FRAME_BYTES - HEADER_BYTES)
_open_outputs: weakref.WeakValueDictionary[str, _Output] = weakref.WeakValueDictionary()


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = 0, 1, 2


@dataclass
class TFRecordOptions:
    """The buffer sizes and `flush_mode` change no record, and are not used."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.get_compression_type_string(self)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        kind = {None: "", 0: "", 1: "ZLIB", 2: "GZIP"}.get(kind, kind)
        if kind not in ("", "ZLIB", "GZIP"):
            raise ValueError(f"the compression type must be '', 'GZIP' or 'ZLIB'; got {kind!r:.60}")
        return str(kind)


def _compressor(options: TFRecordOptions) -> Any:
    if not (kind := options.get_compression_type_string(options)):
        return None
    from zlib_ng import zlib_ng

    level = -1 if options.compression_level is None else options.compression_level
    bits = options.window_bits or (31 if kind == "GZIP" else 15)
    method, strategy = options.compression_method or zlib_ng.DEFLATED, options.compression_strategy or 0
    return zlib_ng.compressobj(level, method, bits, options.mem_level or 9, strategy)


class _Destination:
    """A file that is staged, and yet can be read under its name while it is open, as TensorFlow's programs expect.

    Write to `file`, `show` it at will, `finish` it if all went well, and always `release` it.
    """

    def __init__(self, path: str) -> None:
        self.path, self._owner = os.path.realpath(path), os.getpid()
        self.guarded = False
        """Whether `release` without `finish` is to bring back what was there."""
        self._began, self._finished = LOCAL.find_version(self.path), False
        stem = os.path.join(folder := os.path.dirname(self.path), hidden_name())
        self._hidden, self._backup = stem + ".tmp", stem + ".old"
        # A pipe or a device cannot be replaced. An empty file has nothing to lose, and its maker may hold it open.
        self.shown = self._in_place = os.path.exists(path) and not (self._began and self._began.size)
        if self._began and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        clear_abandoned(folder)
        try:
            self.file = open(path if self._in_place else self._hidden, "wb")  # noqa: SIM115
        except OSError as error:
            error.filename = path
            raise
        with contextlib.suppress(OSError):
            shutil.copymode(self.path, self._hidden)

    @op_errors()
    def show(self) -> None:
        """Give the file its name, while it goes on growing."""
        if not self.shown:
            with interrupts_deferred():
                self._rename(keep_old=self.guarded)

    def finish(self, *, show: bool) -> None:
        self.file.close()
        # TensorFlow empties the file at the start, so a writer that was never used harms nothing written since.
        with interrupts_deferred():
            if show and not self.shown and (self.guarded or LOCAL.find_version(self.path) == self._began):
                self._rename(keep_old=False)
            self._finished = True

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if os.getpid() == self._owner:
            with contextlib.suppress(OSError):
                if self.guarded and not self._finished:
                    self._undo()
                remove_files([self._backup, self._hidden])

    def _rename(self, *, keep_old: bool) -> None:
        # A forked child may have done it already.
        if os.path.exists(self._hidden) or LOCAL.find_version(self.path) in (None, self._began):
            if self.guarded and os.path.exists(self.path):
                sync(self._hidden)
                if keep_old:
                    os.replace(self.path, self._backup)
            os.replace(self._hidden, self.path)
        self.shown = True

    def _undo(self) -> None:
        if self._in_place:
            os.truncate(self.path, 0)
        elif os.path.lexists(self._backup):
            os.replace(self._backup, self.path)
        elif self.shown:
            os.unlink(self.path)
        self._finished = True


class _Output:
    """An open file and the records that wait to be sealed together."""

    def __init__(self, path: str, options: TFRecordOptions) -> None:
        self._compressor = _compressor(options)
        self.destination = _Destination(path)
        self._file = self.destination.file
        self._write_failed = False
        self._held, self._offsets = bytearray(), [0]
        self._trailer_bytes = 0
        self._lock, self._owner = threading.RLock(), os.getpid()

    def add(self, payload: bytes) -> None:
        with self._lock:
            if not (self.destination.guarded or self.destination.shown):
                self.destination.show()  # A program that never closes its writer must still find the file.
            self._owner = self._owner if self._held else os.getpid()
            self._held += _HEADER + payload + _FOOTER
            self._offsets.append(len(self._held))
            if len(self._held) >= _HELD_BYTES:
                self._send()

    def _send(self) -> None:
        write_failed, self._write_failed = self._write_failed, True
        held, offsets = self._held, np.array(self._offsets)
        self._held, self._offsets = bytearray(), [0]
        framing.seal(held, offsets)
        with op_errors():
            if self._trailer_bytes:
                self._file.truncate(self._file.seek(-self._trailer_bytes, os.SEEK_CUR))
                self._trailer_bytes = 0
            self._file.write(self._compressor.compress(held) if self._compressor else held)
            self._file.flush()
        self._write_failed = write_failed

    def _complete(self) -> None:
        """A compressed stream gets an ending that later records overwrite."""
        if self._held or not self._trailer_bytes:
            self._send()
            self._trailer_bytes = self._file.write(self._compressor.copy().flush() if self._compressor else b"")
            self._file.flush()

    def flush(self) -> None:
        """Leave a complete file under its own name."""
        with self._lock, op_errors():
            if not self._file.closed:
                self._complete()
                self.destination.show()

    def close(self) -> None:
        with self._lock, op_errors(), ending_with(self.destination.release):
            # A forked child must not write its parent's records again.
            if self._owner == os.getpid():
                if self._write_failed and self.destination.guarded:
                    raise OSError(f"{self.destination.path} was not written, because an earlier write failed")
                self._complete()
            self.destination.finish(show=self._owner == os.getpid())


class TFRecordWriter:
    """In a `with` block, the file takes its name on `flush` or at the end, and an exception brings back the old one.

    Otherwise it is written in place. Dropping the writer, or the program's end, closes it.
    """

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        with op_errors():
            self._path = absolute(as_path(path))
            self._output = _open_outputs[self._path] = _Output(self._path, options)
        self._close = weakref.finalize(self, self._output.close)

    def write(self, record: bytes | str) -> None:
        self._opened().add(record if type(record) is bytes else as_bytes(record))

    def flush(self) -> None:
        self._opened().flush()

    def close(self) -> None:
        self._close()

    def _opened(self) -> _Output:
        if not self._close.alive:
            raise FailedPreconditionError(f"the writer of {self._path} is closed")
        return self._output

    def __enter__(self) -> TFRecordWriter:
        self._output.destination.guarded = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        elif self._close.detach():
            complete(self._output.destination.release)
            if issubclass(kind, GeneratorExit | SystemExit):  # These end a block without a word.
                cause = f"{self._path} was not written: {kind.__name__} ended its `with` block"
                warnings.warn(FeedlineWarning(cause, "Call close() first"), stacklevel=2)


def ready_to_read(name: Any) -> str:
    """The path of the one file with that very name, with all that an open writer holds for it."""
    path = absolute(as_path(name))
    if output := _open_outputs.get(path):
        output.flush()
    if os.path.isdir(path):
        raise IsADirectoryError(f"{printable(path)} is a folder; name its files, with tf.io.gfile.glob for instance")
    if not os.path.exists(path) and "*" in path:
        raise FileNotFoundError(f"{printable(path)} does not exist; for a pattern, use tf.data.Dataset.list_files")
    file_version(path)
    return path


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    compression = TFRecordOptions.get_compression_type_string(options)
    with op_errors():
        rows = fl.read_tfrecord(ready_to_read(path), payload="raw", compression=compression)

    def records() -> Iterator[bytes]:
        with op_errors():
            yield from (row["record"] for row in rows)

    return records()
