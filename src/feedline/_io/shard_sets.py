"""Whether a folder or a pattern gives each set of shards whole, and only once."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from feedline._io.file_names import split_codec
from feedline._io.paths import name_of
from feedline.errors import FeedlineError, Hint

# Hugging Face puts a digest of each shard after its number.
_NUMBERED = r"(?s)(.*?)(?<!\d)(\d{1,6})[-_]of[-_](\d{1,6})(?!\d)([-_][\da-f-]+(?=\.|$))?(.*)"
_MOST_NAMED = 5
_TAKE_ONE = Hint("or give a pattern or a list that takes only one of the two")
_KEEP_ONE = Hint("Delete the older files"), _TAKE_ONE
_RESTORE_SET = Hint("Restore the set"), Hint("or, to read only some shards, give them as a list")


class Found(NamedTuple):
    """The files that one path, folder or pattern gives."""

    paths: Sequence[str]
    pattern: str | None = None
    """What chose among the names in a folder. None for a file that was named in full."""


class Shard(NamedTuple):
    path: str
    family: str
    """The name of its set, which is the same whatever its codec and its number of shards."""
    number: int
    total: int
    name_of: Callable[[int], str]
    """The name of any shard of its set."""


class SetFault(NamedTuple):
    path: str
    problem: str
    hints: tuple[Hint, ...]


def refuse(fault: SetFault) -> None:
    raise FeedlineError(f"{fault.path}: {fault.problem}", *fault.hints)


def refuse_copies(paths: Sequence[str]) -> None:
    """Raises if a file lies beside its compressed copy, as zstd and lz4 leave it. `set_faults` tells that of shards."""
    first_of: dict[str, str] = {}
    for path in paths:
        if (first := first_of.setdefault(split_codec(path)[0], path)) != path and not numbered_shard(path):
            problem = f"it and {os.path.basename(path)} look like two copies of one file, so rows would repeat"
            refuse(SetFault(first, problem, (Hint("Delete one"), _TAKE_ONE)))


def numbered_shard(path: str) -> Shard | None:
    """For a name such as train-00003-of-00008."""
    if not (parts := re.fullmatch(_NUMBERED, name := name_of(path))) or int(parts[2]) > int(parts[3]):
        return None
    start, end = parts.span(2)
    family = split_codec(parts[1].rstrip("-_") + parts[5])[0]
    return Shard(path, family, int(parts[2]), int(parts[3]), lambda n: f"{name[:start]}{n:0{end - start}}{name[end:]}")


def set_faults(
    found: Sequence[Found], shard_of: Callable[[str], Shard | None] = numbered_shard, *, unknown: int = 0
) -> Iterator[SetFault]:
    """The sets that are mixed or lack shards. There are `unknown` files that could be any shard."""
    if not any(each.pattern for each in found):
        return
    shards = {path: shard for each in found for path in each.paths if (shard := shard_of(path))}
    everywhere: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for shard in shards.values():
        everywhere[shard.family, shard.total].append(shard.number)
    for paths, pattern in found:
        if pattern is None:
            continue
        sets: defaultdict[str, list[Shard]] = defaultdict(list)
        for shard in filter(None, map(shards.get, paths)):
            sets[os.path.join(os.path.dirname(shard.path), shard.family)].append(shard)
        unsharded = {split_codec(path)[0]: path for path in paths if path not in shards}
        for name, members in sets.items():
            first, numbers = members[0], [shard.number for shard in members]
            if rival := unsharded.get(name) or _rival(members):
                problem = f"it and {os.path.basename(rival)} come from two writes of one set, so rows would repeat"
                yield SetFault(first.path, problem, _KEEP_ONE)
                continue
            # Some writers count from 1.
            expected = range(0 if 0 in numbers or first.total not in numbers else 1, max(first.total, max(numbers) + 1))
            is_spread = sorted(everywhere[first.family, first.total]) == list(range(first.total))
            missing, names = sorted(set(expected) - set(numbers)), map(first.name_of, expected)
            if len(missing) > unknown and not is_spread and all(fnmatch.fnmatchcase(n, pattern) for n in names):
                yield _lacking(first, missing)


def _rival(members: Sequence[Shard]) -> str | None:
    """A file that cannot have been written together with the others."""
    seen = set()
    for shard in members:
        if shard.total != members[0].total or shard.number in seen:
            return shard.path
        seen.add(shard.number)
    return None


def _lacking(member: Shard, missing: Sequence[int]) -> SetFault:
    first, *others = map(member.name_of, missing[:_MOST_NAMED])
    more = f" and {len(missing) - _MOST_NAMED} more" * (len(missing) > _MOST_NAMED)
    also = f", and so is each of {', '.join(others)}{more}" * bool(others)
    path = os.path.join(os.path.dirname(member.path), first)
    return SetFault(path, f"this shard is missing from its set of {member.total}{also}", _RESTORE_SET)
