"""Finding the files of a published dataset, whose names tell which split each belongs to."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from feedline._io.files import kind_of, names_in
from feedline._io.paths import child, locate, name_of
from feedline.errors import FeedlineError, Hint, NoFilesError

SplitOf = Callable[[str], str | None]
"""Gives "train" or "test" for the name of a data file, and None for any other name."""

_SPLIT = r"(?i)(?<![a-z])(?:(?P<train>train(ing)?)|(?P<val>val(id(ation)?)?|dev|eval)|(?P<test>test(ing)?))(?![a-z])"
_VERSION = r"v\d+(\.\d+)*|\d\.\d{1,2}\.\d{1,2}"


def is_split(name: str) -> bool:
    return bool(re.fullmatch(_SPLIT, name))


def refuse_alternatives(paths: Iterable[str], tops: Collection[str]) -> None:
    """Raises if, in or below the folders `tops`, a subfolder for a split or a version lies beside other data."""
    children: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for path in paths:
        is_folder = False
        while True:
            path, name = os.path.split(path)
            children[path][name], is_folder = is_folder, True
            if path in tops or not name:
                break
    for folder, names in children.items():
        chosen = next((name for name, is_folder in names.items() if is_folder and _alternative(name)), None)
        if chosen and (other := next((name for name in names if _alternative(name) != _alternative(chosen)), None)):
            raise FeedlineError(
                f"{os.path.join(folder, chosen)} looks like one split or version of the data, and lies beside {other}",
                f"Name the one that you want; or, to read them all, write {os.path.join(folder, '**')!r}",
            )


def _alternative(name: str) -> str | None:
    """The split or the version that a name tells. A partition such as split=train keeps that in a column."""
    if "=" not in name and (found := re.search(_SPLIT, name)):
        return found.lastgroup
    return name if re.fullmatch(_VERSION, name) else None


def splits_in(folder: str, split_of: SplitOf) -> dict[str, str]:
    """The path of each data file, in order of name, and its split."""
    paths = (child(folder, name) for name in names_in(folder) if not name.startswith("."))
    return {path: split for path in paths if (split := split_of(name_of(path))) and kind_of(path) != "directory"}


def split_files(where: str | os.PathLike[str], split: str, split_of: SplitOf, wanted: str) -> list[str]:
    """The file itself, or those of a folder that are in `split`, which may be "all". `wanted` describes them."""
    path = locate(where)
    if not (kind := kind_of(path)):
        raise NoFilesError(f"{path} does not exist")
    if kind != "directory":
        # "train" is the default, so only the other way round is surely a mistake.
        if split == "test" and split_of(name_of(path)) == "train":
            raise FeedlineError(f"{path} holds training rows", "for the test split, pass its folder")
        return [path]
    found = splits_in(path, split_of)
    if files := [file for file in found if split in ("all", found[file])]:
        _refuse_gap(path, files)
        return files
    if found:
        other = min(found.values())
        advice = Hint(f"pass split={other!r}", "split", split=other)
        raise NoFilesError(f"{path} has no files of the {split} split", advice)
    below = (file for depth in ("*/*", "*/raw/*") for file in sorted(glob.glob(os.path.join(glob.escape(path), depth))))
    nested = next((file for file in below if split_of(os.path.basename(file))), None)
    hint = f"pass {os.path.dirname(nested)}, which does" if nested else "if they are in an archive, unpack it first"
    raise NoFilesError(f"{path} holds no {wanted}", hint)


def _refuse_gap(folder: str, files: Iterable[str]) -> None:
    """CIFAR-10 numbers its five training files, but their names do not state how many there are."""
    numbers = {int(found[1]) for file in files if (found := re.search(r"/data_batch_([1-5])\.bin$", file))}
    if missing := set(range(1, max(numbers, default=0))) - numbers:
        raise FeedlineError(
            f"{folder} lacks data_batch_{min(missing)}.bin", "restore it, or name one file to read that"
        )
