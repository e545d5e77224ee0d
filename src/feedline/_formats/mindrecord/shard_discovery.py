"""Finding the other shards of a set from one of them, even after renaming."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from feedline._formats.mindrecord.header import Header, read_header
from feedline._io.files import kind_of, names_in
from feedline._io.paths import name_of, sibling, suffixed
from feedline._io.shard_sets import Found, SetFault, Shard, set_faults
from feedline.errors import CorruptRecordError, FeedlineError, NoFilesError

_GIVE_LIST = "To read only certain files, give them as a list"


def shard_paths(path: str, shards: int) -> list[str]:
    digits = len(str(shards - 1))
    return [path] if shards == 1 else [f"{path}{shard:0{digits}}" for shard in range(shards)]


def numbered_set(path: str) -> list[str]:
    """The shards once written under this name. Only a header can tell them from files such as `part1` and `part2`."""
    for digits in (1, 2, 3):
        with contextlib.suppress(FeedlineError):
            names = read_header(suffixed(path, "0" * digits)).shard_addresses
            paths = shard_paths(path, len(names))
            if names == list(map(os.path.basename, paths)):
                return paths
    return []


def refuse_set_name(path: str) -> None:
    """Raises if `path` is no file, but the name under which several shards were written."""
    if not kind_of(path) and (shards := numbered_set(path)):
        raise NoFilesError(f"{path} was written as {len(shards)} shards", f"to read them all, name {shards[0]}")


def find_set(path: str, key: bytes | None = None) -> tuple[str, ...]:
    """All the shards of the set that the file belongs to, in order. `path` is absolute."""
    header = read_header(path, key)
    if len(header.shard_addresses) == 1:
        return (path,)
    named = tuple(sibling(path, name) for name in header.shard_addresses)
    if named[header.shard_id] == path and all(_may_be(header, *shard, key) for shard in enumerate(named)):
        return named
    return _search_folder(path, header, key)


def readable_headers(found: Sequence[Found], key: bytes | None) -> dict[str, Header]:
    """Those of the files that folders and patterns gave. Reading the other files reports what is wrong with them."""
    headers = {}
    for path in (path for each in found if each.pattern for path in each.paths):
        with contextlib.suppress(CorruptRecordError):
            headers[path] = read_header(path, key)
    return headers


def header_faults(found: Sequence[Found], headers: Mapping[str, Header]) -> Iterator[SetFault]:
    """The sets that their headers show to be mixed or to lack shards. A file with no header could be any shard."""

    def shard_of(path: str) -> Shard | None:
        if not (header := headers.get(path)) or len(names := header.shard_addresses) == 1:
            return None
        # A set that was renamed as a whole keeps the numbers at the ends of its names.
        name, endings = name_of(path), shard_paths("", len(names))
        if name.endswith(number := endings[header.shard_id]):
            family = name.removesuffix(number)
            return Shard(path, family, header.shard_id, len(names), lambda shard: family + endings[shard])
        return Shard(path, names[0].removesuffix(endings[0]), header.shard_id, len(names), names.__getitem__)

    unknown = sum(path not in headers for each in found if each.pattern for path in each.paths)
    return set_faults(found, shard_of, unknown=unknown)


def same_set(one: Header, other: Header) -> bool:
    # An append that was killed while it enlarged the headers leaves them of two sizes.
    return dataclasses.replace(other, shard_id=one.shard_id, pages=one.pages, header_size=one.header_size) == one


def _may_be(header: Header, number: int, path: str, key: bytes | None) -> bool:
    try:
        other = read_header(path, key)
    except CorruptRecordError:
        return True  # It has the right name, and reading it reports the damage.
    except FeedlineError:
        return False
    return other.shard_id == number and same_set(header, other)


def _members(path: str, header: Header, key: bytes | None) -> defaultdict[int, list[str]]:
    """The names of the files beside `path` that could be each shard of its set."""
    found: defaultdict[int, list[str]] = defaultdict(list)
    for name in names_in(sibling(path, "")):
        # Dot files are a writer's unfinished work.
        if name == name_of(path) or not name.startswith("."):
            with contextlib.suppress(FeedlineError, OSError):
                if same_set(header, other := read_header(sibling(path, name), key)):
                    found[other.shard_id].append(name)
    return found


def members_in_folder(path: str, header: Header, key: bytes | None) -> list[str]:
    """The shards of a set that lacks some, in order. Where several files could be one, it takes the one so named."""
    found, paths = _members(path, header, key), []
    for number, name in enumerate(header.shard_addresses):
        named = sibling(path, name)
        if number == header.shard_id or _may_be(header, number, named, key):
            paths.append(path if number == header.shard_id else named)
        elif len(found[number]) == 1:
            paths.append(sibling(path, found[number][0]))
    return paths


def _search_folder(path: str, header: Header, key: bytes | None) -> tuple[str, ...]:
    found = _members(path, header, key)
    about = f"{path} is one of {len(header.shard_addresses)} shards"
    for number, name in enumerate(header.shard_addresses):
        if not found[number]:
            raise NoFilesError(f"{about}, but no file beside it is shard {number}, written as {name!r}", _GIVE_LIST)
        if len(found[number]) > 1:
            raise FeedlineError(f"{about}, and shard {number} could be any of {', '.join(found[number])}", _GIVE_LIST)
    return tuple(sibling(path, found[number][0]) for number in sorted(found))
