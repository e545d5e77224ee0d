"""The ways to cut text into tokens. Each counts and looks up the tokens of many texts at once."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._expr.categories import UNKNOWN_ID


class Characters:
    """A token is one Unicode code point, white space included."""

    separator = ""

    def __init__(self, ids: Mapping[str, int]) -> None:
        points = [ord(token) for token in ids]
        # The last entry is unknown, and stands for every higher code point too.
        self._table = np.full(max(points, default=0) + 2, UNKNOWN_ID, np.int64)
        self._table[points] = list(ids.values())

    @staticmethod
    def is_token(text: str) -> bool:
        return len(text) == 1

    @staticmethod
    def count(texts: Sequence[str]) -> Mapping[str, int]:
        counts = np.bincount(_code_points(texts))
        points = np.flatnonzero(counts)
        return dict(zip(map(chr, points.tolist()), counts[points].tolist()))

    def look_up(self, texts: Sequence[str], limit: int | None) -> Ragged:
        kept = [text[:limit] for text in texts]
        return Ragged.from_lengths(self._table.take(_code_points(kept), mode="clip"), _lengths(kept))


class Words:
    """A token is a run of characters between white space. Case and punctuation are kept."""

    separator = " "

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = ids

    @staticmethod
    def is_token(text: str) -> bool:
        return text.split() == [text]

    @staticmethod
    def count(texts: Sequence[str]) -> Mapping[str, int]:
        return Counter(itertools.chain.from_iterable(map(str.split, texts)))

    def look_up(self, texts: Sequence[str], limit: int | None) -> Ragged:
        kept = [text.split(maxsplit=-1 if limit is None else limit)[:limit] for text in texts]
        ids = map(self._ids.get, itertools.chain.from_iterable(kept), itertools.repeat(UNKNOWN_ID))
        return Ragged.from_lengths(np.fromiter(ids, np.int64), _lengths(kept))


def unit_named(name: str) -> type[Characters] | type[Words]:
    if name not in ("characters", "words"):
        raise ValueError(f"unit must be 'characters', 'words' or 'categories'; got {name!r:.60}")
    return Characters if name == "characters" else Words


def _code_points(texts: Sequence[str]) -> Array:
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")


def _lengths(rows: Sequence[Sequence[str]]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))
