"""MNIST's idx files: a header of big-endian sizes, and then one array of bytes."""

from __future__ import annotations

import math
import os
import re
import struct
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.schema import Field, type_string
from feedline._io.compression import DecompressingReader
from feedline._io.file_names import split_codec
from feedline._io.files import Snapshot, kind_of, names_in
from feedline._io.limits import LARGEST_INFLATED_IDX, LARGEST_RECORD, amount
from feedline._io.paths import describe_files, name_of, sibling
from feedline._io.split_files import split_files
from feedline._protocols.fixed_size import FixedSizeTable
from feedline._protocols.source import RESTORE, TableSource
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineError, NoFilesError

MAGIC = {"images": b"\0\0\x08\x03", "labels": b"\0\0\x08\x01"}


def _plain_name(path: str) -> str:
    """One spelling for train-images-idx3-ubyte.gz, train-images.idx3-ubyte and the like."""
    return re.sub(r"[._]", "-", split_codec(name_of(path).lower())[0])


def split_of(name: str) -> str | None:
    found = re.fullmatch(r"(?:.*-)?(train|test|t10k)-images(-idx3?)?(-ubyte)?", _plain_name(name))
    return found[1].replace("t10k", "test") if found else None


def is_labels_name(path: str) -> bool:
    return split_of(_plain_name(path).replace("labels", "images").replace("idx1", "idx3")) != split_of(path)


class MnistSource(TableSource):
    """`split` may be "all", which gives the files in the order of their names."""

    name = "read_mnist"

    def __init__(self, path: str | os.PathLike[str], split: str) -> None:
        found = split_files(path, split, split_of, "idx files such as train-images-idx3-ubyte.gz")
        chosen: dict[str | None, str] = {}
        # A plain file comes before the archive that it was unpacked from.
        for file in sorted(found, key=lambda file: (_plain_name(file), bool(split_codec(file)[1]))):
            first = chosen.setdefault(split_of(file), file)
            if _plain_name(first) != _plain_name(file):
                raise FeedlineError(f"{first} and {file} are of different datasets", "pass the images file to read")
        self.pairs = list(map(_pair, chosen.values()))
        self.paths = [file.path for pair in self.pairs for file in pair]
        self.shape = self.pairs[0][0].shape
        if any(images.shape != self.shape for images, _ in self.pairs):
            raise FeedlineError(f"{' and '.join(chosen.values())} hold images of different sizes")
        self.schema = {"image": Field(type_string("uint8", self.shape)), "label": Field("int64")}

    def describe(self) -> str:
        return describe_files(self.paths[::2])

    def open_table(self) -> Table:
        """Damage comes after the rows that both files of a pair hold whole."""
        ends = [min((file.check() for file in pair), key=lambda end: (end[0], not end[1])) for pair in self.pairs]
        return FixedSizeTable(self.paths[::2], ends, math.prod(self.shape) + 8, self._read)

    def _read(self, parts: Array, records: Array, row_ids: Array) -> list[Block]:
        pixels, numbers = np.empty((len(parts), *self.shape), np.uint8), np.empty(len(parts), np.int64)
        for part, (images, labels) in enumerate(self.pairs):
            if (rows := parts == part).any():
                pixels[rows], numbers[rows] = images.read(records[rows]), labels.read(records[rows])
        return [Block({"image": pixels, "label": numbers}, row_ids)]


class _IdxFile:
    """A file whose header has been read."""

    def __init__(self, path: str, holds: str) -> None:
        self.path, self._snapshot = path, Snapshot([path])
        axes = MAGIC[holds][-1]
        self._header_bytes = 4 + 4 * axes
        with DecompressingReader(path, "auto") as content:
            header, self._is_gzipped = content.read(self._header_bytes), content.codec is not None
        if header[:4] == MAGIC["labels"] != MAGIC[holds]:
            raise FeedlineError(f"{path} holds labels", "pass the images file, or their folder")
        if not MAGIC[holds].startswith(header[:4]):
            problem = f"this is not an idx file of {holds}: it starts with {header[:4].hex()}, not {MAGIC[holds].hex()}"
            raise CorruptRecordError(path, 0, 0, problem)
        if len(header) < self._header_bytes:
            raise CorruptRecordError(path, 0, 0, content.broken or "the file is cut short, within its header")
        self.count, *shape = struct.unpack(f">{axes}I", header[4:])
        self.shape, self.row_bytes = tuple(shape), math.prod(shape)
        if not 0 < self.row_bytes <= LARGEST_RECORD:
            problem = f"the header claims images of {shape[0]} x {shape[1]} pixels, where one takes 1 byte to "
            raise CorruptRecordError(path, 0, 8, f"{problem}{amount(LARGEST_RECORD)}", RESTORE)
        if self._is_gzipped and (size := self.count * self.row_bytes) > LARGEST_INFLATED_IDX:
            problem = f"the header counts {self.count} records, or {size} bytes, and the limit for a gzipped file is "
            raise CorruptRecordError(path, 0, 4, problem + amount(LARGEST_INFLATED_IDX), "Unpack it with gunzip")
        self._inflated: tuple[Array, str | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inflated": None}

    def _inflate(self) -> tuple[Array, str | None]:
        if self._inflated is None:
            with DecompressingReader(self.path, "auto") as content:
                content.move_to(self._header_bytes)
                # Asking for one byte more reaches the checksum, or shows that the header counts too few.
                body = content.read(self.count * self.row_bytes + 1)
            self._inflated = np.frombuffer(body, np.uint8), content.broken
        return self._inflated

    def check(self) -> tuple[int, CorruptRecordError | None]:
        """The whole records, and what is wrong after them."""
        size, problem = self._snapshot.versions[0].size - self._header_bytes, None
        if self._is_gzipped:
            body, problem = self._inflate()
            size = len(body)
        whole = min(size // self.row_bytes, self.count)
        if not problem and size != self.count * self.row_bytes:
            how = "is cut short" if whole < self.count else "goes on after them"
            problem = f"the header counts {self.count} records, but the file {how}"
        offset = self._header_bytes + whole * self.row_bytes
        error = CorruptRecordError(self.path, whole, offset, problem, rows=self.count - whole) if problem else None
        return whole, error

    def read(self, records: Array) -> Array:
        starts = records * self.row_bytes
        if self._is_gzipped:
            data = self._inflate()[0]
        else:
            sizes = np.full(len(records), self.row_bytes)
            data, starts = self._snapshot.gather(np.zeros_like(records), self._header_bytes + starts, sizes)
        rows: Array = np.lib.stride_tricks.sliding_window_view(data, self.row_bytes)[starts]
        return rows.reshape(-1, *self.shape)


def _pair(path: str) -> tuple[_IdxFile, _IdxFile]:
    images = _IdxFile(path, "images")
    wanted = "labels".join(_plain_name(path).rsplit("images", 1)).replace("idx3", "idx1")
    beside = (sibling(path, name) for name in names_in(sibling(path, "")) if _plain_name(name) == wanted)
    found = next((file for file in beside if kind_of(file) == "file" and file != path), None)
    if found is None:
        raise NoFilesError(
            f"{path} has no labels beside it",
            "their names must pair up, as train-images-idx3-ubyte and train-labels-idx1-ubyte do",
        )
    labels = _IdxFile(found, "labels")
    if images.count != labels.count:
        raise FeedlineError(f"{path} has {images.count} images, but {found} has {labels.count} labels")
    return images, labels
