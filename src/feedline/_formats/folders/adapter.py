"""Folders with a subfolder for each class, for `inspect`, `convert` and the like."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence

from feedline._formats.folders.source import class_files, is_image, starts_as_image
from feedline._io.file_names import IMAGE_SUFFIXES
from feedline._protocols.adapter import Sample
from feedline._protocols.classification_formats import ClassificationAdapter
from feedline.errors import FeedlineError

_SAMPLED_FILES = 20


class _FolderAdapter(ClassificationAdapter):
    files_argument, has_class_folders = "folder", True

    def codecs(self, path: str) -> set[str]:
        return set()


class ImageFolderAdapter(_FolderAdapter):
    title, option_names, encoded_images = "image folder", ("classes",), ("image",)

    @classmethod
    def claims_folder(cls, folder: str, sample: Callable[[str], Sample]) -> bool:
        """Each image may have a caption or an annotation beside it."""
        files = _first_files(folder)
        return 0 < len(files) <= 3 * sum(map(is_image, files))

    @classmethod
    def check_samples(cls, samples: Sequence[Sample]) -> None:
        images = [each for each in samples if each.path.lower().endswith(IMAGE_SUFFIXES) or starts_as_image(each.head)]
        if 0 < len(samples) <= 3 * len(images):
            expected = "a folder with a subfolder for each class is expected, as in photos/cats/1.jpg"
            raise FeedlineError(f"{images[0].path} is an image, and {expected}", "name such a folder")


class TextFolderAdapter(_FolderAdapter):
    title, option_names = "text folder", ("encoding", "classes")

    @classmethod
    def claims_folder(cls, folder: str, sample: Callable[[str], Sample]) -> bool:
        """Subfolders of tables are more likely partitions or splits than classes."""
        samples = list(map(sample, _first_files(folder)))
        return 2 * sum(each.text is not None or not each.head for each in samples if not each.named_as) > len(samples)


def _first_files(folder: str) -> list[str]:
    """A few files of each of the first classes."""
    classes = itertools.islice(class_files(folder), _SAMPLED_FILES)
    return [file for files in classes for file in itertools.islice(files, _SAMPLED_FILES) if os.path.isfile(file)]
