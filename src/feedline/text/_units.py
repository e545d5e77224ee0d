"""The ways to cut text into tokens. Each counts and looks up the tokens of many texts at once."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.column import Array, Ragged, new_array, object_column
from feedline._columns.text import Text
from feedline._core import expr
from feedline._core import text as native
from feedline._expr.categories import FIRST_TOKEN_ID, UNKNOWN_ID
from feedline._expr.kernels import KeyIndex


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

    def look_up(self, texts: Text, limit: int) -> Ragged:
        points, offsets = native.split(texts.data, texts.flat, limit, False)
        return Ragged(self._table.take(points, mode="clip", out=new_array(points.shape, self._table.dtype)), offsets)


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

    @functools.cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(_utf8(self._ids))

    def __getstate__(self) -> dict[str, Any]:
        """Using it must not change the digest of a function that holds it."""
        return {"_ids": self._ids}

    def look_up(self, texts: Text, limit: int) -> Ragged:
        words, offsets = native.split(texts.data, texts.flat, limit, True)
        return Ragged(expr.find([((texts.data, words), self._index.table)], FIRST_TOKEN_ID, UNKNOWN_ID)[0], offsets)


def unit_named(name: str) -> type[Characters] | type[Words]:
    if name not in ("characters", "words"):
        raise ValueError(f"unit must be 'characters', 'words' or 'categories'; got {name!r:.60}")
    return Characters if name == "characters" else Words


def _code_points(texts: Sequence[str]) -> Array:
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")


def _utf8(texts: Iterable[str]) -> Array:
    return object_column(text.encode(errors="surrogatepass") for text in texts)


def encoded(texts: Iterable[str]) -> Text:
    """For `look_up`. It is bytes, as a lone surrogate is a character too."""
    return Text.from_objects(_utf8(texts)) or Text(np.empty(0, np.uint8), np.empty((0, 2), np.int64))
