"""Globs by the rules of local ones. fsspec's own enter hidden folders, and drop a folder whose listing fails."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable

from feedline._io.remote.concurrency import together

_WILDCARD = re.compile(r"[*?[]")


def matches(root: str, parts: list[str], names: Callable[[str, str], dict[str, str]]) -> dict[str, str]:
    """The kind of everything under `root` whose path has these parts.

    `names(folder, start)` gives the kinds of the names in a folder, at least of those that begin with `start`.
    """
    listed: dict[tuple[str, str], dict[str, str]] = {}

    def within(folders: list[str], part: str) -> dict[str, str]:
        start = _WILDCARD.split(part)[0]
        unlisted = [each for each in folders if (each, "") not in listed]
        listed.update(zip([(each, start) for each in unlisted], together(lambda each: names(each, start), unlisted)))
        return {
            child(folder, name): kind
            for folder in folders
            for name, kind in listed.get((folder, ""), listed.get((folder, start), {})).items()
            if fnmatch.fnmatchcase(name.removesuffix("/"), part) and (part[0] == "." or name[0] != ".")
        }

    found = {root: "directory"}
    for number, part in enumerate(parts, 1):
        found = dict.fromkeys(folders := _folders(found), "directory")
        if part == "**":
            while folders:
                found |= (below := within(folders, "*"))
                folders = _folders(below)
        elif part and (number == len(parts) or _WILDCARD.search(part)):
            found = within(folders, part)
        elif part:
            found = {child(folder, part): "directory" for folder in folders}
    return found


def child(folder: str, name: str) -> str:
    return folder + "/" * (not folder.endswith("/")) + name


def _folders(kinds: dict[str, str]) -> list[str]:
    return [url for url, kind in kinds.items() if kind == "directory"]
