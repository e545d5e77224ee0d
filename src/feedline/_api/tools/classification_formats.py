"""Adapters for the formats whose rows have class labels, and whose readers take one folder or file."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Container, Sequence
from typing import Any, ClassVar

from feedline._api.combining import concat
from feedline._api.dataset import Dataset
from feedline._columns.schema import Schema
from feedline._columns.schema_inference import DatasetProfile
from feedline._core import framing
from feedline._formats.cifar import source as cifar
from feedline._formats.folders import source as folders
from feedline._formats.mnist import source as mnist
from feedline._io.file_names import IMAGE_SUFFIXES, suffix_of
from feedline._io.files import File, kind_of
from feedline._io.split_files import SplitOf, splits_in
from feedline._plan import properties
from feedline._protocols.adapter import CLASS_NAME, Contents, FormatAdapter, Reader, ReadOptions, Sample
from feedline._protocols.recovery import Advance
from feedline._protocols.target import checking
from feedline.errors import FeedlineError, FeedlineWarning, Hint
from feedline.image import Decode

_SAMPLED_FILES, _NAMED_CLASSES = 20, 100


class ClassificationAdapter(FormatAdapter):
    """It is given folders rather than the files in them. Its `paths` are those files."""

    @classmethod
    def claims_folder(cls, folder: str, options: ReadOptions, suffixes: Container[str]) -> object:
        """Whether a folder looks like this format. `suffixes` are those of the other formats."""
        raise NotImplementedError

    def __init__(self, reader: Reader, paths: list[str], options: ReadOptions, advance: Advance) -> None:
        super().__init__(reader, paths, options, advance)
        chosen = list(map(self._options_for, paths))
        with checking(*self.options):
            parts = [reader(path, **each) for path, each in zip(paths, chosen)]
        self.options, self._classes = chosen[0], getattr(parts[0], "classes", ())
        for path, part in zip(paths, parts):
            if getattr(part, "classes", ()) != self._classes:
                hints = [Hint("list them all in classes=", "all_classes")] * ("classes" in self.parameters)
                cause = f"{paths[0]} and {path} have different classes, so their labels would disagree"
                raise FeedlineError(cause, *hints)
        self._stored: Dataset = parts[0] if len(parts) == 1 else concat(parts)
        sources = properties.sources(self._stored._plan)
        self.paths = [path for source in sources for path in source.folder_files() or source.paths]

    def _options_for(self, path: str) -> dict[str, Any]:
        return self.options

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        return with_class_names(self._stored, self._classes, "label")

    def decoded_rows(self) -> Dataset:
        return self._stored

    def inspect(self, profile_of: Callable[[Any], DatasetProfile]) -> Contents:
        contents = super().inspect(lambda _: profile_of(self._stored))
        if self._classes:
            contents.notes.append(f"Classes: {describe_classes(self._classes)}")
        return contents


def with_class_names(rows: Dataset, classes: Sequence[str], label: str) -> Dataset:
    # A folder's name need not be UTF-8, but stored text must.
    names = dict(enumerate(os.fsencode(name).decode(errors="backslashreplace") for name in classes))
    return rows.map(lambda row: row | {CLASS_NAME: names.get(row[label], "")}) if names else rows


def describe_classes(classes: Sequence[str]) -> str:
    named = ", ".join(f"{label} {name!r}" for label, name in enumerate(classes[:_NAMED_CLASSES]))
    return named + ", ..." * (len(classes) > _NAMED_CLASSES)


class SplitAdapter(ClassificationAdapter):
    """A published dataset, whose files' names tell the train split from the test split."""

    split_of: ClassVar[SplitOf]

    def _options_for(self, path: str) -> dict[str, Any]:
        splits = set(splits_in(path, type(self).split_of).values()) if kind_of(path) == "directory" else set()
        if not (split := self.options.get("split")) and len(splits) > 1:
            hint = Hint("for the other, pass split='test'", "other_split")
            warnings.warn(FeedlineWarning(f"reading the train split of {path}", hint), stacklevel=1)
        split = split or max(splits, default="train")
        return {} if split == "train" else {"split": split}


class MnistAdapter(SplitAdapter):
    title, split_of = "MNIST", mnist.split_of

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        return sample.head[:4] in mnist.MAGIC.values()

    @classmethod
    def claims_folder(cls, folder: str, options: ReadOptions, suffixes: Container[str]) -> object:
        return splits_in(folder, mnist.split_of)

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """A glob gives the labels files too, which are read with their images."""
        return [path for path in paths if not mnist.is_labels_name(path)] or paths


class CifarAdapter(SplitAdapter):
    title, split_of = "CIFAR", cifar.split_of

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        """The Python version, a pickle, is claimed so that the reader can say what to download instead."""
        if framing.stated_length(sample.head[:12]) is not None:  # A TFRecord file that is named "train", say.
            return False
        with File(sample.path) as file:
            pickled = cifar.split_of(os.path.basename(sample.path)) and cifar.is_pickle(file.read_at(0, 4))
            return bool(pickled) or any(each.evidence(file) > 2 for each in cifar.VARIANTS)

    @classmethod
    def claims_folder(cls, folder: str, options: ReadOptions, suffixes: Container[str]) -> bool:
        return any(cls.claims(Sample(path, options)) for path in splits_in(folder, cifar.split_of))


class FolderAdapter(ClassificationAdapter):
    """A folder with a subfolder for each class."""

    def codecs(self, path: str) -> set[str]:
        return set()


class ImageFolderAdapter(FolderAdapter):
    title = "image folder"

    @classmethod
    def claims_folder(cls, folder: str, options: ReadOptions, suffixes: Container[str]) -> bool:
        """Each image may have a caption or an annotation beside it."""
        files = _first_files(folder)
        return 0 < len(files) <= 3 * sum(map(folders.is_image, files))

    def decoded_rows(self) -> Dataset:
        return self._stored.transform("image", Decode())


class TextFolderAdapter(FolderAdapter):
    title = "text folder"

    @classmethod
    def claims_folder(cls, folder: str, options: ReadOptions, suffixes: Container[str]) -> bool:
        """Subfolders of tables are more likely partitions or splits than classes."""
        files = _first_files(folder)
        samples = [Sample(file, options) for file in files if suffix_of(file) not in suffixes]
        return 2 * sum(each.text is not None or not each.head for each in samples) > len(files)


def _first_files(folder: str) -> list[str]:
    """A few files of each of the first classes."""
    classes = itertools.islice(folders.class_files(folder), _SAMPLED_FILES)
    return [file for files in classes for file in itertools.islice(files, _SAMPLED_FILES) if os.path.isfile(file)]


def refuse_images_without_classes(samples: Sequence[Sample]) -> None:
    images = [s.path for s in samples if s.path.lower().endswith(IMAGE_SUFFIXES) or folders.starts_as_image(s.head)]
    if 0 < len(samples) <= 3 * len(images):
        expected = "a folder with a subfolder for each class is expected, as in photos/cats/1.jpg"
        as_files = Hint("to read such files as rows of bytes, use fl.read_files", "read_files")
        raise FeedlineError(f"{images[0]} is an image, and {expected}", "name such a folder", as_files)
