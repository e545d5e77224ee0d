"""Reading local files. Each read checks that the file is still the version that was opened."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import empty, framing
from feedline._io.versions import FileVersion, changed_error, deleted_error

_MOST_DESCRIPTORS = 64
_descriptors: set[int] = set()
"""Those held between reads. Hundreds of interleaved files must not use up the process's allowance."""


class LocalReader:
    def __init__(self, path: str, version: FileVersion, hold: bool) -> None:
        self._path, self.version = path, version
        self._descriptor: int | None = None
        if hold or len(_descriptors) < _MOST_DESCRIPTORS:
            self._descriptor = _open(path)
            _descriptors.add(self._descriptor)
            self.version = FileVersion.of(os.fstat(self._descriptor))

    def read_into(self, offset: int, out: memoryview) -> None:
        descriptor = _open(self._path) if (held := self._descriptor) is None else held
        try:
            if held is None and not self.version.is_same_file(FileVersion.of(os.fstat(descriptor))):
                raise changed_error(self._path)
            if code := framing.read_at(descriptor, self.version.size, self.version.mtime_ns, offset, out):
                raise _read_error(self._path, code)
        finally:
            if held is None:
                os.close(descriptor)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor is not None and descriptor >= 0:
            _descriptors.discard(descriptor)
            os.close(descriptor)


class LocalGatherer:
    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> None:
        names = [os.fsencode(path) + b"\0" for path in paths]
        self._paths, self._names = paths, b"".join(names)
        self._name_starts = offsets_of(np.array([len(name) for name in names], np.int64))[:-1]
        wrapped = [[number % 2**64 for number in fields] for fields in versions]
        self._versions = np.array(wrapped, np.uint64).view(np.int64)

    def __call__(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        buffer, starts = empty(int(sizes.sum())), np.empty(len(sizes), np.int64)
        code, file = framing.gather(
            self._names, self._name_starts, self._versions, files, offsets, sizes, buffer, starts
        )
        if code:
            raise _read_error(self._paths[file], code)
        return buffer, starts


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY)
    except OSError as error:
        raise _read_error(path, error.errno or errno.EIO) from None


def _read_error(path: str, code: int) -> Exception:
    if code in (errno.ENOENT, errno.ENOTDIR):
        return deleted_error(path)
    # NFS calls a file stale once another machine has replaced or deleted it.
    if code in (framing.CHANGED, errno.EISDIR, errno.ESTALE):
        return changed_error(path)
    return OSError(code, os.strerror(code), path)
