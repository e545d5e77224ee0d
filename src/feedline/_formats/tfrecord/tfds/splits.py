"""Split strings such as "train[:10%]+test", as ranges of records in files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from feedline.errors import InvalidValueError

_TERM = re.compile(r"(?P<name>[\w-]+)(?:\[(?P<slice>[^\[\]]+)\])?")
_BOUND = re.compile(r"(?:(?P<value>-?[\d_.]+)(?P<unit>%|shard)?)?")
_FORMS = "Write a name with an optional slice, as in train, train[:10%], train[100:200], train[:2shard] or train+test"


class Shard(NamedTuple):
    """A file, the number of records that it should have, and the range of them that is read."""

    path: str
    records: int
    start: int
    stop: int


def choose_shards(spec: str, splits: Mapping[str, Sequence[Shard]]) -> list[list[Shard]]:
    """The shards of each term of a sum. A term with no rows keeps one shard, of which nothing is read."""
    chosen = []
    for term in map(str.strip, spec.split("+")):
        if not (found := _TERM.fullmatch(term)):
            raise InvalidValueError(f"{spec!r:.80} is not a split", _FORMS)
        name, bounds = found["name"], found["slice"]
        if name == "all":
            if bounds:
                raise InvalidValueError(f"{term!r} is not a split: 'all' takes no slice", "slice each split by name")
        elif name not in splits:
            raise InvalidValueError(f"there is no split {name!r}; the splits are {', '.join(map(repr, splits))}")
        for each in splits if name == "all" else [name]:
            if not (shards := splits[each]):
                raise InvalidValueError(f"the split {each!r} has no shardLengths", "Prepare the dataset again")
            chosen.append(_cut(shards, *_rows(term, bounds, [shard.records for shard in shards])))
    return chosen


def _rows(term: str, bounds: str | None, lengths: list[int]) -> tuple[int, int]:
    total = sum(lengths)
    try:
        first, last, unit = _parse_slice(bounds) if bounds else (None, None, None)
    except ValueError:
        raise InvalidValueError(f"{term!r:.80} is not a split", _FORMS) from None
    if unit == "%" and max(abs(first or 0), abs(last or 0)) > 100:
        raise InvalidValueError(f"{term!r}: a percentage must be from -100 to 100")
    if unit == "shard" and last is not None and last <= 0:
        last += len(lengths)  # So that [-1shard], which is from -1 to 0, is the last one.

    def row(bound: float) -> int:
        # The arithmetic is that of TensorFlow Datasets, in which a half rounds to the even row.
        return sum(lengths[: int(bound)]) if unit == "shard" else round(bound * total / 100 if unit else bound)

    start, stop = 0 if first is None else row(first), total if last is None else row(last)
    if max(abs(start), abs(stop)) > total:
        raise InvalidValueError(f"{term!r} goes beyond the split, which has {total:,} rows")
    return start + total * (start < 0), stop + total * (stop < 0)


def _parse_slice(text: str) -> tuple[float | None, float | None, str | None]:
    bounds = [found for each in text.split(":") if (found := _BOUND.fullmatch(each.strip()))]
    units = {bound["unit"] for bound in bounds} - {None}
    if len(bounds) != text.count(":") + 1 or len(units) > 1:
        raise ValueError(text)
    unit = min(units, default=None)
    values = [(float if unit == "%" else int)(bound["value"]) if bound["value"] else None for bound in bounds]
    first, last = (values[0], (values[0] or 0) + 1) if len(values) == 1 and unit == "shard" else values
    return first, last, unit


def _cut(shards: Sequence[Shard], start: int, stop: int) -> list[Shard]:
    kept, before = [], 0
    for shard in shards:
        own = shard._replace(start=max(start - before, 0), stop=min(stop - before, shard.records))
        kept += [own] * (own.start < own.stop)
        before += shard.records
    return kept or [shards[0]._replace(start=0, stop=0)]
