"""Finding the files of a published dataset, whose names tell which split each belongs to."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable

from feedline._formats.files import NoFilesError, kind_of, locate, names_in
from feedline.errors import FeedlineError

SplitOf = Callable[[str], str | None]
"""Gives "train" or "test" for the name of a data file, and None for any other name."""


def splits_in(folder: str, split_of: SplitOf) -> dict[str, str]:
    """The path of each data file, in order of name, and its split."""
    paths = (os.path.join(folder, name) for name in names_in(folder) if not name.startswith("."))
    return {
        path: split for path in paths if (split := split_of(os.path.basename(path))) and kind_of(path) != "directory"
    }


def split_files(where: str | os.PathLike[str], split: str, split_of: SplitOf, wanted: str) -> list[str]:
    """The file itself, or those of a folder that are in `split`, which may be "all". `wanted` describes them."""
    path = locate(where)
    if not (kind := kind_of(path)):
        raise NoFilesError(f"{path} does not exist")
    if kind != "directory":
        # "train" is the default, so only the other way round is surely a mistake.
        if split == "test" and split_of(os.path.basename(path)) == "train":
            raise FeedlineError(f"{path} holds training rows; for split='test', pass its folder")
        return [path]
    found = splits_in(path, split_of)
    if files := [file for file in found if split in ("all", found[file])]:
        return files
    if found:
        raise NoFilesError(f"{path} has no files of the {split} split; pass split={min(found.values())!r}")
    below = (file for depth in ("*/*", "*/raw/*") for file in sorted(glob.glob(os.path.join(glob.escape(path), depth))))
    nested = next((file for file in below if split_of(os.path.basename(file))), None)
    cure = f"pass {os.path.dirname(nested)}, which does" if nested else "if they are in an archive, unpack it first"
    raise NoFilesError(f"{path} holds no {wanted}; {cure}")
