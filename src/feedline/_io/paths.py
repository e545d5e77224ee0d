"""The spelling of paths and URLs. Nothing here reads a file or makes a request."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from feedline.errors import FeedlineError

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = PathLike | Iterable[PathLike]

_SYNONYMS = {"s3a": "s3", "gcs": "gs"}
_BEFORE_QUERY = (
    r"(?s)https?://[^?#]*"
    r"|(s3|gs|hf|memory)://.*?(?=\?versionId=|$)"  # Any other "?" is a wildcard or part of a name.
    r"|.*?://.*?(?=\?\w+=[^/]*$|::\w+://|$)"  # After "::" comes the URL of the archive that holds the file.
)


def is_url(path: str) -> bool:
    return "://" in path and not os.path.isabs(path) and not os.path.exists(path.partition("://")[0] + ":")


def split_query(path: str) -> tuple[str, str]:
    """A path, and what follows it in a URL, such as "?download=true". That is no part of a name or a pattern."""
    found = re.match(_BEFORE_QUERY, path) if is_url(path) else None
    return (found[0], path[found.end() :]) if found else (path, "")


def name_of(path: str) -> str:
    return os.path.basename(split_query(path)[0])


def suffixed(path: str, suffix: str) -> str:
    """The path or URL whose name is longer by a suffix."""
    return suffix.join(split_query(path))


def sibling(path: str, name: str) -> str:
    """The path or URL of another name in the same folder. With no name, of the folder."""
    base, query = split_query(path)
    return os.path.join(os.path.dirname(base), name) + query


def child(folder: str, name: str) -> str:
    """The path or URL of a name in a folder."""
    base, query = split_query(folder)
    return os.path.join(base, name) + query


def normalize(name: str) -> str:
    """With "~" expanded, and one spelling for each store, so that a target can be told from a source."""
    if not is_url(name := name.removeprefix("file://")):
        return os.path.expanduser(name)
    protocol, _, rest = name.partition("://")
    return f"{_SYNONYMS.get(protocol, protocol)}://{rest}"


def locate(path: PathLike) -> str:
    """An absolute path, or a normalized URL."""
    return name if is_url(name := normalize(os.fsdecode(path))) else absolute(name)


def target_path(path: PathLike) -> str:
    """Check the argument that says where to write, and make it absolute unless it is a URL."""
    if os.path.basename(name := os.fsdecode(path)) in ("", ".", ".."):
        raise ValueError(f"the path to write must end in a file's name; got {name!r}")
    return locate(name)


def local_only(name: str) -> str:
    if is_url(name):
        raise FeedlineError(f"{name} is a URL, and only local paths are supported here")
    return name


def absolute(path: PathLike) -> str:
    """A local path, in a form that a later change of working folder does not affect."""
    name = local_only(os.path.expanduser(os.fsdecode(path)))
    # Dropping ".." would lead elsewhere after a symbolic link.
    return os.path.join(os.getcwd(), name) if ".." in name.split(os.sep) else os.path.abspath(name)


def describe_files(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{len(paths)} files, {paths[0]} to {name_of(paths[-1])}"
