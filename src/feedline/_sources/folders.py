"""Datasets from folders that have a subfolder for each class."""

from __future__ import annotations

import os

from feedline._dataset import Dataset
from feedline._formats.folders import TextFolders
from feedline._plan.nodes import Read


def read_text_folder(folder: str | os.PathLike[str], *, encoding: str = "utf-8") -> Dataset:
    """A row for each file under the subfolders of `folder`: its `text` (str) and its `label` (int64).

    Each subfolder is a class. `ds.classes` holds their names in sorted order, and a label is a place in it. Rows
    come in the order of their paths, nested folders included. Dot files, litter such as Thumbs.db and files that lie
    directly in `folder` are passed over. A file is read only when its row is wanted.

    A byte order mark is dropped, and every line ending reads as LF. A file that is not text in `encoding` raises a
    FeedlineError that names it, when its row is due.
    """
    return Dataset(Read(TextFolders(folder, encoding)))
