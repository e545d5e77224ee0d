"""Reading the content of a file that may be compressed."""

from __future__ import annotations

from feedline._io.compression import HEAD_BYTES, BrokenStreamError, Inflater, detect
from feedline._io.files import File

_READ_BYTES = 16 << 20


class DecompressingReader:
    """Reads a file's content forwards, inflating it if need be."""

    def __init__(self, path: str, compression: str | None) -> None:
        self._file = File(path)
        self.codec = compression
        if compression == "auto":
            # zlib's header is too short to tell from data.
            self.codec = "gzip" if detect(self._file.read_at(0, HEAD_BYTES)) == "gzip" else None
        self._stream = Inflater(self._file, self.codec) if self.codec else self._file
        self._file.seek(0)
        self.offset = 0
        self.broken: str | None = None
        """Why the compressed stream ended where it did, if that is not its proper end."""

    def __enter__(self) -> DecompressingReader:
        return self

    def __exit__(self, *details: object) -> None:
        self._stream.close()

    def read(self, size: int) -> bytes:
        """Short only at the end."""
        pieces, stop = [], self.offset + size
        try:
            while self.offset < stop and (piece := self._read_some(min(stop - self.offset, _READ_BYTES))):
                pieces.append(piece)
                self.offset += len(piece)
        except BrokenStreamError as error:
            self.broken = error.problem
        return b"".join(pieces)

    def _read_some(self, size: int) -> bytes:
        return self._stream.read(size) or b"" if self.codec else self._file.read_at(self.offset, size)

    def move_to(self, offset: int) -> None:
        """Go forward to there, or to the end if that comes first."""
        if not self.codec:
            self.offset = max(self.offset, min(offset, self._file.size))
        while self.read(min(offset - self.offset, _READ_BYTES)):
            pass
