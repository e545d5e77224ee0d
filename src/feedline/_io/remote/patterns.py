"""Globs by the rules of local ones. fsspec's own enter hidden folders, and drop a folder whose listing fails."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable

from feedline._io.concurrency import together
from feedline._io.store import Listing

_WILDCARD = re.compile(r"[*?[]")


def matches(root: str, parts: list[str], names: Callable[[str, str], Listing]) -> Listing:
    """Everything under `root` whose path has these parts.

    `names(folder, start)` lists the names in a folder, at least those that begin with `start`.
    """
    listed: dict[tuple[str, str], Listing] = {}

    def within(folders: list[str], part: str) -> Listing:
        start = _WILDCARD.split(part)[0]
        unlisted = [each for each in folders if (each, "") not in listed]
        listed.update(zip([(each, start) for each in unlisted], together(lambda each: names(each, start), unlisted)))
        return {
            os.path.join(folder, name): is_folder
            for folder in folders
            for name, is_folder in listed.get((folder, ""), listed.get((folder, start), {})).items()
            if fnmatch.fnmatchcase(name.removesuffix("/"), part) and (part[0] == "." or name[0] != ".")
        }

    found = {root: True}
    for number, part in enumerate(parts, 1):
        found = dict.fromkeys(folders := _folders(found), True)
        if part == "**":
            while folders:
                found |= (below := within(folders, "*"))
                folders = _folders(below)
        elif part and (number == len(parts) or _WILDCARD.search(part)):
            found = within(folders, part)
        elif part:
            found = {os.path.join(folder, part): True for folder in folders}
    return found


def _folders(listing: Listing) -> list[str]:
    return [url for url, is_folder in listing.items() if is_folder]
