"""CIFAR's binary files: each record is its labels, and then a plane each of red, green and blue."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

import numpy as np

from feedline._columns.block import Block, with_error_rows
from feedline._columns.column import Array, Column
from feedline._columns.schema import Field
from feedline._io.decompressors import detect
from feedline._io.files import File, kind_of
from feedline._io.limits import LARGEST_LISTING, check_size
from feedline._io.paths import name_of, sibling
from feedline._io.split_files import split_files
from feedline._io.text_encoding import decode_text
from feedline._protocols.fixed_size import FixedSizeSource
from feedline.errors import CorruptRecordError, FeedlineError

_SIDE, _PIXEL_BYTES, _SAMPLED_RECORDS = 32, 3072, 64


@dataclass(frozen=True)
class CifarVariant:
    title: str
    labels: dict[str, int]
    """The columns that a record starts with, and how many classes each has."""
    file_names: str
    classes_file: str

    @property
    def record_bytes(self) -> int:
        return len(self.labels) + _PIXEL_BYTES

    def has_bad_labels(self, records: Array) -> Array:
        return np.asarray((records[:, : len(self.labels)] >= list(self.labels.values())).any(axis=1))

    def evidence(self, file: File) -> int:
        """2 if the size is of whole records, 2 if the first labels are in range, and 1 for the usual name."""
        head = file.read_at(0, _SAMPLED_RECORDS * self.record_bytes)
        rows = len(head) // self.record_bytes
        records = np.frombuffer(head, np.uint8, rows * self.record_bytes).reshape(rows, self.record_bytes)
        content = (file.size % self.record_bytes == 0) + (not self.has_bad_labels(records).any()) if rows else 0
        return 2 * content + bool(re.fullmatch(self.file_names, name_of(file.path), re.IGNORECASE))


VARIANTS = (
    CifarVariant("CIFAR-10", {"label": 10}, r"(data_batch_\d+|test_batch)\.bin", "batches.meta.txt"),
    CifarVariant("CIFAR-100", {"coarse_label": 20, "label": 100}, r"(train|test)\.bin", "fine_label_names.txt"),
)


def split_of(name: str) -> str | None:
    """Without .bin these are the names of the Python version, which is found so that it can be refused."""
    found = re.fullmatch(r"(data_batch_\d+|train|(test)(_batch)?)(\.bin)?", name.lower())
    return ("test" if found[2] else "train") if found else None


def is_pickle(head: bytes) -> bool:
    # No record starts so: the first label is below 20.
    return bool(re.match(rb"\x80[\x02-\x05]|\(dp|\}q", head))


def _variant_of(path: str) -> CifarVariant:
    with File(path) as file:
        head, scores = file.read_at(0, 4), [variant.evidence(file) for variant in VARIANTS]
    if is_pickle(head):
        raise FeedlineError(
            f"{path} is from the Python version of CIFAR, a pickle, and reading one can run any code",
            "Download the binary version (cifar-10-binary.tar.gz or cifar-100-binary.tar.gz) and unpack it",
        )
    if detect(head) == "gzip":
        raise FeedlineError(f"{path} is an archive", "unpack it, and pass the folder of .bin files")
    if scores[0] == scores[1]:
        raise FeedlineError(
            f"{path} cannot be told to be CIFAR-10 or CIFAR-100, whose records have 3073 and 3074 bytes",
            "if it is one of them, give it its usual name, such as data_batch_1.bin or train.bin",
        )
    return VARIANTS[scores.index(max(scores))]


class CifarSource(FixedSizeSource):
    """`split` may be "all", which gives the files in the order of their names."""

    name = "read_cifar"

    def __init__(self, path: str | os.PathLike[str], split: str) -> None:
        found = split_files(path, split, split_of, "CIFAR files such as data_batch_1.bin or train.bin")
        files = [file for file in found if file.lower().endswith(".bin")] or found
        self.variant, *others = map(_variant_of, files)
        for file, other in zip(files[1:], others):
            if other != self.variant:
                raise FeedlineError(
                    f"{files[0]} is {self.variant.title}, but {file} is {other.title}", "keep them apart"
                )
        super().__init__(files, self.variant.record_bytes, 0, 0, None)
        labels = dict.fromkeys(reversed(self.variant.labels), Field("int64"))
        self.schema = {"image": Field(f"uint8[{_SIDE},{_SIDE},3]"), **labels}
        self.classes = _read_names(sibling(files[0], self.variant.classes_file))

    def decode(self, records: Array, row_ids: Array) -> list[Block]:
        bad, names = self.variant.has_bad_labels(records), list(self.variant.labels)
        errors = {row: self._bad_label(records[row], row_ids[row]) for row in np.flatnonzero(bad).tolist()}
        if errors:
            records, row_ids = records[~bad], row_ids[~bad]
        planes = records[:, len(names) :].reshape(-1, 3, _SIDE, _SIDE)
        columns: dict[str, Column] = {"image": np.stack(list(planes.swapaxes(0, 1)), axis=-1)}
        columns |= {name: records[:, names.index(name)].astype(np.int64) for name in reversed(names)}
        return with_error_rows(Block(columns, row_ids), errors)

    def _bad_label(self, record: Array, row_id: Array) -> Exception:
        _, number, part = row_id.tolist()
        found = " and ".join(f"{name} {value}" for name, value in zip(self.variant.labels, record))
        problem = f"{self.variant.title} has no class with {found}"
        return CorruptRecordError(self.paths[part], number, self.offset_of(number), problem, rows=1)

    def size_error(self, path: str, size: int) -> CorruptRecordError | None:
        records, extra = divmod(size, self.record_bytes)
        problem = f"the file is cut short: its last record has only {extra} of {self.record_bytes} bytes"
        return CorruptRecordError(path, records, self.offset_of(records), problem) if extra or not size else None


def _read_names(path: str) -> tuple[str, ...]:
    if kind_of(path) != "file":
        return ()
    with File(path) as file:
        check_size(path, file.size, LARGEST_LISTING, "it should name one class on each line, so restore or delete it")
        try:
            text = decode_text(file.readall(), "utf-8", path)
        except FeedlineError:
            raise FeedlineError(f"{path}, which names the classes, is not UTF-8 text", "save it as UTF-8") from None
    return tuple(filter(None, map(str.strip, text.split("\n"))))
