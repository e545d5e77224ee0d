"""Datasets from folders that have a subfolder for each class."""

from __future__ import annotations

import os
from collections.abc import Sequence

from feedline._api.dataset import Dataset
from feedline._formats.folders.source import TextFolders
from feedline._plan.nodes import Read


def read_text_folder(
    folder: str | os.PathLike[str], *, encoding: str = "utf-8", classes: Sequence[str] | None = None
) -> Dataset:
    """A row for each file under the subfolders of `folder`: its `text` (str) and its `label` (int64).

    Each subfolder is a class. `ds.classes` holds their names in sorted order, or `classes` if that is given, and a
    label is a position in it. Rows come in the order of their paths, nested folders included. Dot files and litter such
    as Thumbs.db are passed over. Without `classes`, a file like the rows that lies directly in `folder` is an error.
    A file is read only when its row is wanted.

    A byte order mark is dropped, and every line ending reads as LF. A file that is not text in `encoding` raises a
    FeedlineError that names it, when its row is due.
    """
    return Dataset(Read(TextFolders(folder, encoding).labelled_by(classes)))
