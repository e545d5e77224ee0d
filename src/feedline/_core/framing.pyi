"""TFRecord framing, and reading ranges of files. cpp/framing.h and cpp/gather.h say what each does."""

from typing import Any, TypeAlias

import numpy as np

_Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_Bytes: TypeAlias = bytes | bytearray | memoryview | _Array

CHANGED: int

def stated_length(data: _Bytes, /) -> int | None: ...
def find_header(data: _Bytes, /) -> int: ...
def walk(data: _Bytes, limit: int, /) -> tuple[_Array, _Array, int, int]: ...
def verify(data: _Bytes, starts: _Array, sizes: _Array, /) -> list[int]: ...
def seal(data: _Bytes, offsets: _Array, /) -> None: ...
def read_at(descriptor: int, file_size: int, mtime_ns: int, offset: int, out: _Bytes, /) -> int: ...
def gather(
    names: bytes,
    name_starts: _Array,
    signatures: _Array,
    files: _Array,
    offsets: _Array,
    sizes: _Array,
    out: _Bytes,
    starts: _Array,
) -> tuple[int, int]: ...
def start_writeback(descriptor: int, /) -> None: ...
