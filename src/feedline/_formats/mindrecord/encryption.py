"""Random access to files that MindSpore encrypted with AES-GCM. No plain text reaches a disk."""

from __future__ import annotations

import bisect
import contextlib
import functools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from feedline._extras import require
from feedline._io.files import File
from feedline._io.store import FileVersion
from feedline.errors import CorruptRecordError, FeedlineError, Hint

_TRAILERS = {f"\0\0\0\0{mode}ENCRYPT".encode(): mode for mode in ("AES-GCM", "AES-CBC", "SM4-CBC", "UDF-ENC")}
_TRAILER_BYTES = 18
# A chunk's length, magic number, tag, two more lengths, nonce, the unused rest of its IV, and its text's length.
_CHUNK_HEAD = struct.Struct("<4x4s16s8x12s4xI")
_MAGIC = bytes.fromhex("d85e3a7f")
_AES_BLOCK = 16
_READ_BYTES = 1 << 20


class _Chunk(NamedTuple):
    plain_start: int
    start: int
    size: int
    nonce: bytes
    tag: bytes


def parse_key(key: str | bytes | None) -> bytes | None:
    if key is None:
        return None
    if not isinstance(key, str | bytes):
        raise TypeError(f"key must be str or bytes; got {type(key).__name__}")
    encoded = key.encode() if isinstance(key, str) else key
    if len(encoded) not in (16, 24, 32):
        raise ValueError(f"key must be 16, 24 or 32 bytes long; got {len(encoded)}")
    return encoded


def encryption_mode(file: File) -> str | None:
    return _TRAILERS.get(file.read_at(max(file.size - _TRAILER_BYTES, 0), _TRAILER_BYTES))


class Decrypted:
    """The plain text of an open file.

    GCM is counter mode with a tag. So once a chunk's tag has been checked, any range of it decrypts alone.
    """

    def __init__(self, file: File, key: bytes) -> None:
        self.path, self.version, self._file, self._key = file.path, file.version, file, key
        self._chunks: list[_Chunk] = []
        self.size, offset, end = 0, 0, file.size - _TRAILER_BYTES
        while offset < end:
            magic, tag, nonce, size = _CHUNK_HEAD.unpack(file.read_at(offset, _CHUNK_HEAD.size).ljust(_CHUNK_HEAD.size))
            offset += _CHUNK_HEAD.size
            if magic != _MAGIC or offset + size > end:
                raise CorruptRecordError(self.path, 0, self.size, "an encrypted chunk is damaged")
            self._chunks.append(_Chunk(self.size, offset, size, nonce, tag))
            self.size, offset = self.size + size, offset + size

    def read_at(self, offset: int, size: int) -> bytes:
        pieces, stop = [], min(offset + size, self.size)
        while offset < stop:
            chunk = self._chunks[bisect.bisect(self._chunks, offset, key=lambda chunk: chunk.plain_start) - 1]
            if not _is_authentic(self.path, self.version, self._key, chunk):
                problem = "decryption failed: the key is wrong, or the file is damaged"
                raise CorruptRecordError(self.path, 0, chunk.plain_start, problem)
            block, skipped = divmod(offset - chunk.plain_start, _AES_BLOCK)
            wanted = min(stop, chunk.plain_start + chunk.size) - offset
            text = self._file.read_at(chunk.start + block * _AES_BLOCK, skipped + wanted)
            # GCM numbers the blocks of its text from 2.
            counter = chunk.nonce + (block + 2).to_bytes(4, "big")
            pieces.append(_decryptor(self._key, "CTR", counter).update(text)[skipped:])
            offset += wanted
        return b"".join(pieces)


DataFile: TypeAlias = File | Decrypted


@contextlib.contextmanager
def open_data(path: str, key: bytes | None) -> Iterator[DataFile]:
    """A data file's plain content. The key is not used if the file is not encrypted."""
    with File(path) as file:
        mode = encryption_mode(file)
        if mode is None:
            yield file
        elif mode != "AES-GCM":
            raise FeedlineError(f"{path} is encrypted with {mode}, and only AES-GCM is supported")
        elif key is None:
            raise FeedlineError(f"{path} is encrypted", Hint("read it with read_mindrecord(..., key=)", "key"))
        else:
            require("cryptography", f"{path} is encrypted, and reading it")
            yield Decrypted(file, key)


def _decryptor(key: bytes, mode: str, *arguments: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    return Cipher(algorithms.AES(key), getattr(modes, mode)(*arguments)).decryptor()


@functools.lru_cache(maxsize=1 << 14)
def _is_authentic(path: str, version: FileVersion, key: bytes, chunk: _Chunk) -> bool:
    """The version is an argument so that a changed file is checked again."""
    decryptor = _decryptor(key, "GCM", chunk.nonce, chunk.tag)
    from cryptography.exceptions import InvalidTag

    with File(path) as file:
        for done in range(0, chunk.size, _READ_BYTES):
            decryptor.update(file.read_at(chunk.start + done, min(chunk.size - done, _READ_BYTES)))
    try:
        decryptor.finalize()
    except InvalidTag:
        return False
    return True
