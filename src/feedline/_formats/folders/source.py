"""A folder with a subfolder for each class, in which each file is a row."""

from __future__ import annotations

import copy
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from feedline._columns.column import Array, Column
from feedline._columns.schema import Field
from feedline._formats.folders.file_rows import FileRows
from feedline._io.file_names import IMAGE_SUFFIXES, TEXT_SUFFIXES, is_junk, may_describe, suffix_of
from feedline._io.paths import absolute
from feedline._io.split_files import is_split
from feedline._io.text_encoding import check_encoding, decode_text
from feedline.errors import FeedlineError, Hint, NoFilesError

_NOT_IMAGES = (*TEXT_SUFFIXES, ".npy", ".mat", ".bak", ".orig", ".part", ".tmp")
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*|P[1-6]\s+[#\d]|....ftyp(avif|hei[cx])",
    re.DOTALL,
)


class ClassFolders(FileRows):
    """Rows of a file's content and its `label`, which is its class's position in `classes`.

    The folder is listed once, here; a file is opened only when its row is wanted. A subclass says which files
    count and what their bytes become. `numbering` chooses the subfolders to read, and gives each its label.
    """

    def __init__(
        self, folder: str | os.PathLike[str], column: str, field: Field, numbering: Mapping[str, int] | None = None
    ) -> None:
        self.folder = absolute(folder)
        self.column = column
        self.schema = {column: field, "label": Field("int64")}
        names = [name for name in _class_names(self.folder) if numbering is None or name in numbering]
        labels = [label if numbering is None else numbering[name] for label, name in enumerate(names)]
        # Names are offered only where a label is a position among them.
        is_dense = sorted(labels) == list(range(len(labels)))
        self.classes = tuple(name for _, name in sorted(zip(labels, names))) if is_dense else ()
        self.numbering = dict(zip(names, labels))
        found = [list(filter(self.accepts, _walk(self.folder, name))) for name in names]
        self.files = [file for files in found for file in files]
        if not self.files:
            raise NoFilesError(
                f"{self.folder}: {self.name} found no files to read",
                "It takes a folder that has a subfolder for each class, with that class's files inside",
            )
        self.labels = np.repeat(np.array(labels, np.int64), list(map(len, found)))

    def labelled_by(self, classes: Iterable[str] | None) -> ClassFolders:
        """This source, labelled as `classes` lists them. Raises where files would get no label, or a wrong one."""
        if classes is None:
            self._refuse_unclear_layout()
            return self
        names = _checked(classes)
        numbering = {name: label for label, name in enumerate(names)}
        if unknown := [name for label in np.unique(self.labels) if (name := self.classes[label]) not in numbering]:
            raise FeedlineError(
                f"{self.folder} has files of the class {unknown[0]!r}, which is not among the classes given "
                f"({', '.join(map(repr, names)):.200})",
                "add it to them, or move its subfolder away",
            )
        relabelled = copy.copy(self)
        relabelled.labels = np.array([numbering.get(name, -1) for name in self.classes], np.int64)[self.labels]
        relabelled.classes, relabelled.numbering = names, numbering
        return relabelled

    def _refuse_unclear_layout(self) -> None:
        if all(map(is_split, self.classes)):
            raise FeedlineError(
                f"the subfolders of {self.folder} ({', '.join(self.classes)}) look like splits",
                "name one of them",
                Hint("If they are classes, list them in classes=", "splits_are_classes"),
            )
        outside = [entry.name for entry in _entries(self.folder) if entry.is_file() and not may_describe(entry.name)]
        if unlabelled := self._rows_among(outside):
            raise FeedlineError(
                f"{os.path.join(self.folder, unlabelled[0])} is in no subfolder, so it has no class",
                "move it into one",
                Hint("To read only the subfolders, list them in classes=", "only_classes"),
            )

    def _rows_among(self, names: Sequence[str]) -> list[str]:
        """Those of the files beside the subfolders that look like the rows."""
        suffixes = set(map(suffix_of, self.files)) if names else set()
        return [name for name in names if suffix_of(name) in suffixes]

    def accepts(self, file: str) -> bool:
        """Whether a file is a row."""
        return True

    def describe(self) -> str:
        return f"{self.folder!r}, {len(self.files)} files in {len(self.numbering)} classes"

    def _fingerprinted(self) -> Iterable[str]:
        return (f"{file}\0{label}" for file, label in zip(self.files, self.labels.tolist()))

    def _columns(self, positions: Array, contents: dict[str, Column]) -> dict[str, Column]:
        return contents | {"label": self.labels[positions]}


class TextFolders(ClassFolders):
    name = "read_text_folder"

    def __init__(self, folder: str | os.PathLike[str], encoding: str) -> None:
        self.encoding = check_encoding(encoding)
        super().__init__(folder, "text", Field("str"))

    def value(self, content: bytes, path: str) -> str:
        return decode_text(content, self.encoding, path)

    def options(self) -> str:
        return f"encoding={self.encoding!r}"


class ImageFolders(ClassFolders):
    name = "read_image_folder"

    def __init__(self, folder: str | os.PathLike[str], numbering: Mapping[str, int] | None = None) -> None:
        super().__init__(folder, "image", Field("bytes"), numbering)

    def accepts(self, file: str) -> bool:
        return file.lower().endswith(IMAGE_SUFFIXES) or is_image(os.path.join(self.folder, file))

    def _rows_among(self, names: Sequence[str]) -> list[str]:
        return list(filter(self.accepts, names))


def is_image(path: str) -> bool:
    """By its suffix or, where that tells nothing, by its first bytes."""
    if (name := path.lower()).endswith(IMAGE_SUFFIXES + _NOT_IMAGES) or not os.path.isfile(path):
        return name.endswith(IMAGE_SUFFIXES)
    with open(path, "rb") as file:
        return starts_as_image(file.read(16))


def starts_as_image(head: bytes) -> bool:
    return bool(_IMAGE_START.match(head))


def _checked(classes: Iterable[str]) -> tuple[str, ...]:
    # A set has no order, and a dict's labels would be ignored.
    is_ordered = isinstance(classes, Iterable) and not isinstance(classes, str | set | frozenset | Mapping)
    names = tuple(classes) if is_ordered else ()
    if not is_ordered or not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"classes must be a list of subfolders' names, in the order of their labels; got {classes!r:.60}"
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"classes has {repeated[0]!r} more than once")
    return tuple(map(str, names))


def class_files(folder: str) -> Iterator[Iterator[str]]:
    """For each class, the paths of its files. They are listed only as far as they are wanted."""
    for name in _class_names(folder):
        yield (os.path.join(folder, file) for file in _walk(folder, name))


def _class_names(folder: str) -> list[str]:
    return [entry.name for entry in _entries(folder) if entry.is_dir()]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        wanted = [entry for entry in entries if not is_junk(entry.name)]
    return sorted(wanted, key=lambda entry: entry.name)


def _walk(root: str, folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """The files under `root/folder`, relative to `root`. Links are followed, unless they lead back up."""
    ancestors = ancestors or (os.path.realpath(root),)
    path = os.path.realpath(os.path.join(root, folder))
    if path in ancestors:
        return
    for entry in _entries(path):
        name = f"{folder}/{entry.name}"
        if entry.is_dir():
            yield from _walk(root, name, (*ancestors, path))
        # A broken link stands for a missing row, so it is kept, and fails when it is read.
        elif entry.is_file() or not os.path.exists(entry):
            yield name
