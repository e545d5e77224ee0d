"""How the commands know and read labelled sets: folders of classes, MNIST and CIFAR."""

from __future__ import annotations

import abc
import csv
import itertools
import os
from collections.abc import Sequence
from typing import Any, ClassVar

import feedline as fl
from feedline._api.dataset import Dataset
from feedline._cli.arguments import Reading
from feedline._cli.census import take_census
from feedline._cli.records import Records, Summary
from feedline._cli.terminal import warn
from feedline._columns.schema import Schema
from feedline._core import framing
from feedline._formats.cifar import source as cifar
from feedline._formats.folders.source import ClassFolders, class_files, is_image
from feedline._formats.mnist import source as mnist
from feedline._io.files import File, kind_of
from feedline._io.split_files import SplitOf, splits_in
from feedline._plan import properties
from feedline._preview.wording import CLASS_NAME
from feedline._protocols.source import Source
from feedline.errors import FeedlineError

_SAMPLED_FILES, _NAMED_CLASSES = 20, 100


def sampled_files(folder: str) -> list[str]:
    """A few files of each of the first classes."""
    classes = itertools.islice(class_files(folder), _SAMPLED_FILES)
    return [file for files in classes for file in itertools.islice(files, _SAMPLED_FILES) if os.path.isfile(file)]


def holds_images(folder: str) -> bool:
    """Each image may have a caption or an annotation beside it."""
    files = sampled_files(folder)
    return 0 < len(files) <= 3 * sum(map(is_image, files))


def is_cifar_or_its_pickle(path: str) -> bool:
    """The pickle is claimed so that its reader can name the cure."""
    with File(path) as file:
        is_pickle = cifar.split_of(os.path.basename(path)) and cifar.is_pickle(file.read_at(0, 4))
        is_tfrecord = framing.stated_length(file.read_at(0, 12)) is not None
        return not is_tfrecord and (bool(is_pickle) or any(layout.evidence(file) > 2 for layout in cifar.LAYOUTS))


class _Labelled(Records):
    """Each row gains its class's name, as no target has another place for the names."""

    takes_schema = False

    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        super().__init__(paths, reading)
        parts = list(map(self.read, paths))
        self._classes: Sequence[str] = getattr(parts[0], "classes", ())
        for path, part in zip(paths, parts):
            if getattr(part, "classes", ()) != self._classes:
                raise FeedlineError(
                    f"{paths[0]} and {path} have different classes, so their labels would disagree"
                    + "; list them all in --classes" * isinstance(self, FolderRecords)
                )
        self._stored = parts[0] if len(parts) == 1 else fl.concat(parts)
        self.paths = [path for source in properties.sources(self._stored._plan) for path in _files(source)]

    @abc.abstractmethod
    def read(self, path: str) -> Dataset: ...

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        # A folder's name need not be UTF-8, but stored text must.
        names = {label: os.fsencode(name).decode(errors="backslashreplace") for label, name in enumerate(self._classes)}
        return self._stored.map(lambda row: row | {CLASS_NAME: names.get(row["label"], "")}) if names else self._stored

    def summarize(self) -> Summary:
        summary = self._summary_of(take_census(self._stored))
        if self._classes:
            named = ", ".join(f"{label} {name!r}" for label, name in enumerate(self._classes[:_NAMED_CLASSES]))
            summary.notes.append(f"Classes: {named}{', ...' * (len(self._classes) > _NAMED_CLASSES)}")
        return summary


def _files(source: Source) -> Sequence[str]:
    return list(map(source.path, range(len(source.files))) if isinstance(source, ClassFolders) else source.paths)


class FolderRecords(_Labelled):
    argument = "folder"

    def read(self, path: str) -> Dataset:
        dataset: Dataset = getattr(fl, self.reader)(path, **self.options())
        return dataset

    def options(self) -> dict[str, Any]:
        names = self.reading.classes
        return {} if names is None else {"classes": next(csv.reader([names], skipinitialspace=True))}


class ImageFolderRecords(FolderRecords):
    title, reader = "image folder", "read_image_folder"


class TextFolderRecords(FolderRecords):
    title, reader = "text folder", "read_text_folder"

    def options(self) -> dict[str, Any]:
        return self.reading.changed("encoding") | super().options()


class _SplitRecords(_Labelled):
    argument, has_splits = "path", True
    split_of: ClassVar[SplitOf]

    def read(self, path: str) -> Dataset:
        self._split = self.reading.split or "train"
        if not self.reading.split and kind_of(path) == "directory":
            splits = set(splits_in(path, type(self).split_of).values())
            self._split = max(splits, default="train")
            if len(splits) > 1:
                warn(f"reading the train split of {path}; for the other, pass --split test")
        dataset: Dataset = getattr(fl, self.reader)(path, self._split)
        return dataset

    def options(self) -> dict[str, Any]:
        return {} if self._split == "train" else {"split": self._split}


class MnistRecords(_SplitRecords):
    title, reader, split_of = "MNIST", "read_mnist", mnist.split_of

    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        # A glob gives the labels files too, which are read with their images.
        super().__init__([path for path in paths if not mnist.is_labels_name(path)] or paths, reading)

    def codecs(self) -> set[str]:
        return self._codecs_by_content()


class CifarRecords(_SplitRecords):
    title, reader, split_of = "CIFAR", "read_cifar", cifar.split_of
