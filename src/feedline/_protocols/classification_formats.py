"""Adapters for formats whose rows have class labels, and whose readers take one folder or file."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from feedline._columns.schema import Schema
from feedline._io.files import kind_of
from feedline._io.split_files import SplitOf, splits_in
from feedline._protocols.adapter import FormatAdapter, Sample
from feedline.errors import FeedlineWarning, Hint

CLASS_NAME = "class_name"
"""The column that holds the name of each row's class, as no target has another place for the names."""


class ClassificationAdapter(FormatAdapter):
    """There is one for each path. It is given a folder rather than the files in it."""

    takes_schema = False
    has_class_folders = False
    """Whether it is always a folder, with a subfolder for each class."""

    @classmethod
    def claims_folder(cls, folder: str, sample: Callable[[str], Sample]) -> object:
        raise NotImplementedError

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        return self.read(self.paths[0], **self.reader_options())


class SplitAdapter(ClassificationAdapter):
    """A published dataset, whose files' names tell the train split from the test split."""

    files_argument, option_names = "path", ("split",)
    split_of: ClassVar[SplitOf]

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        if not self.options.split and len(self._splits()) > 1:
            hint = Hint("for the other, pass split='test'", "other_split")
            warnings.warn(FeedlineWarning(f"reading the train split of {self.paths[0]}", hint), stacklevel=1)
        return super().rows()

    def reader_options(self) -> dict[str, Any]:
        split = self.options.split or max(self._splits(), default="train")
        return {} if split == "train" else {"split": split}

    def _splits(self) -> set[str]:
        is_folder = kind_of(self.paths[0]) == "directory"
        return set(splits_in(self.paths[0], type(self).split_of).values()) if is_folder else set()
