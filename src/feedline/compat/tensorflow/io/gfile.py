"""`tf.io.gfile`, for local files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from feedline.compat.tensorflow._graph.failures import as_op_error, missing_from, op_errors
from feedline.compat.tensorflow._ops.files import as_bytes, as_path, as_text, matches
from feedline.compat.tensorflow.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError

__all__ = [
    "GFile", "copy", "exists", "glob", "isdir", "join", "listdir", "makedirs", "mkdir", "remove", "rename", "rmtree",
    "stat", "walk",
]  # fmt: skip
__getattr__ = missing_from("tf.io.gfile")


class GFile:
    """Opens on first use. Sizes and positions count bytes, even for text, and only LF ends a line."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self.name, self.mode = name, mode.replace("b", "")
        if self.mode not in ("r", "w", "a", "r+", "w+", "a+"):
            raise InvalidArgumentError(f"the mode must be r, w, a, r+, w+ or a+, with or without b; got {mode!r}")
        self._decode: Callable[[bytes], Any] = bytes if "b" in mode else as_text
        self._reading: IO[bytes] | None = None
        self._writing: IO[bytes] | None = None
        self._closed = False

    def _open(self, mode: str, purpose: str) -> IO[bytes]:
        if self._closed or not (self.mode.endswith("+") or (mode == "r") == (self.mode == "r")):
            raise PermissionDeniedError(f"{self.name} is not open for {purpose}")
        with op_errors():
            return open(as_path(self.name), mode + "b")

    def _reader(self) -> IO[bytes]:
        self._reading = self._reading or self._open("r", "reading")
        return self._reading

    def read(self, n: int = -1) -> Any:
        return self._decode(self._reader().read(n))

    def readline(self) -> Any:
        return self._decode(self._reader().readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    @op_errors()
    def write(self, file_content: Any) -> None:
        self._writing = self._writing or self._open("a" if "a" in self.mode else "w", "writing")
        self._writing.write(as_bytes(file_content))

    def size(self) -> int:
        return stat(self.name).length

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._reader().seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        if self.mode in ("w", "a"):
            self.write(b"")
        return (self._reading or self._writing or self._reader()).tell()

    @op_errors()
    def flush(self) -> None:
        if self._writing:
            self._writing.flush()

    @op_errors()
    def close(self) -> None:
        files, self._reading, self._writing, self._closed = (self._reading, self._writing), None, None, True
        for file in filter(None, files):
            file.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_closed"):
            self.close()


class _Statistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@op_errors()
def stat(path: Any) -> _Statistics:
    status = os.stat(as_path(path))
    return _Statistics(status.st_size, status.st_mtime_ns, isdir(path))


@op_errors()
def exists(path: Any) -> bool:
    return os.path.exists(as_path(path))


@op_errors()
def isdir(path: Any) -> bool:
    return os.path.isdir(as_path(path))


def join(path: Any, *paths: Any) -> str:
    return os.path.join(*map(os.fsdecode, (path, *paths)))


@op_errors()
def glob(pattern: Any) -> list[str]:
    """The matches of each pattern in turn, sorted."""
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [path for each in patterns for path in matches(each)]


@op_errors()
def listdir(path: Any) -> list[str]:
    if not isdir(path):
        raise NotFoundError(f"there is no folder {as_path(path)}")
    return os.listdir(as_path(path))


def walk(top: Any, topdown: bool = True, onerror: Any = None) -> Iterator[tuple[str, list[str], list[str]]]:
    report = onerror and (lambda error: onerror(as_op_error(error)))
    return os.walk(as_path(top), topdown, report, followlinks=True)


@op_errors()
def makedirs(path: Any) -> None:
    os.makedirs(as_path(path) or os.curdir, exist_ok=True)


@op_errors()
def mkdir(path: Any) -> None:
    if not exists(path):
        os.mkdir(as_path(path))


@op_errors()
def remove(path: Any) -> None:
    os.remove(as_path(path))


@op_errors()
def rmtree(path: Any) -> None:
    name = as_path(path)
    (shutil.rmtree if os.path.isdir(name) and not os.path.islink(name) else os.remove)(name)


def _target(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise FileExistsError(f"{as_path(path)} already exists; pass overwrite=True to replace it")
    return as_path(path)


@op_errors()
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    shutil.copyfile(as_path(src), _target(dst, overwrite))


@op_errors()
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    os.replace(as_path(src), _target(dst, overwrite))
