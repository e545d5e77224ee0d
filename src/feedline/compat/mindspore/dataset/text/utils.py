"""`mindspore.dataset.text.utils`."""

from __future__ import annotations

import enum
import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline._internal import Array, decode_text, whole
from feedline.compat.mindspore._failures import missing_from, running
from feedline.compat.mindspore.dataset._node import Names
from feedline.compat.mindspore.dataset._values import names_of
from feedline.errors import FeedlineError

__all__ = ["NormalizeForm", "Vocab", "to_bytes", "to_str"]
__getattr__ = missing_from("mindspore.dataset.text.utils")

Tokens = Sequence[str]


class NormalizeForm(enum.IntEnum):
    NONE, NFC, NFKC, NFD, NFKD = range(5)


class Vocab:
    """An id for each token."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Vocab:
        if not isinstance(word_dict, Mapping):
            raise TypeError(f"word_dict must be a dict from token to id; got {word_dict!r:.60}")
        vocab = cls()
        vocab._ids = {token: whole("an id", word_dict[token]) for token in checked_texts(word_dict)}
        vocab._tokens = {number: token for token, number in vocab._ids.items()}
        return vocab

    @classmethod
    def from_list(cls, word_list: Tokens, special_tokens: Tokens | None = None, special_first: bool = True) -> Vocab:
        """Numbers the tokens from 0, in order."""
        if isinstance(word_list, str) or isinstance(special_tokens, str):
            raise TypeError("word_list and special_tokens must be lists of str")
        special = special_tokens or ()
        ids: dict[str, int] = {}
        for number, token in enumerate([*special, *word_list] if special_first else [*word_list, *special]):
            if ids.setdefault(token, number) != number:
                raise ValueError(f"the token {token!r:.60} comes twice, as ids {ids[token]} and {number}")
        return cls.from_dict(ids)

    @classmethod
    def from_file(
        cls,
        file_path: str | os.PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Tokens | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """A token from each line of a UTF-8 file, up to the first of any of the characters in `delimiter`."""
        size = None if vocab_size in (None, -1) else whole("vocab_size", vocab_size, 1)
        rest = f"[{re.escape(delimiter)}].*"
        with running():
            content = Path(file_path).read_bytes()
            try:
                text = decode_text(content, "utf-8", os.fspath(file_path))
            except FeedlineError as error:
                raise ValueError(f"{file_path} is not UTF-8 text; save it as UTF-8") from error
            lines = text.removesuffix("\n").split("\n")[:size] if text else []
            try:
                return cls.from_list(
                    [re.sub(rest, "", line) for line in lines] if delimiter else lines, special_tokens, special_first
                )
            except ValueError as error:
                raise ValueError(f"{file_path}: {error}") from None

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        columns: Names | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Tokens | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """The most frequent tokens come first, and ties go in code point order. `freq_range` includes both ends."""
        least, most = freq_range or (None, None)
        fewest = whole("freq_range", least or 0)
        limit = math.inf if most is None else whole("the end of freq_range", most, fewest)
        size = None if top_k is None else whole("top_k", top_k, 1)
        names = names_of(columns) or dataset.get_col_names()
        with running():
            values = (value for row in dataset._native().select(names).epoch(0) for value in row.values())
            tokens = (value.flat if isinstance(value, np.ndarray) else [value] for value in values)
            counts = Counter(itertools.chain.from_iterable(tokens))
            kept = [token for token in checked_texts(counts) if fewest <= counts[token] <= limit]
            if not kept:
                raise ValueError(f"the columns {names} have no token whose count is from {fewest} to {limit}")
            kept.sort(key=lambda token: (-counts[token], token))
            return cls.from_list(kept[:size], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokens_to_ids(self, tokens: str | Tokens | Array) -> int | list[int]:
        """-1 for an unknown token. One token, even in a list, gives one id."""
        ids = [self._ids.get(token, -1) for token in checked_texts(_listed(tokens))]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: int | Sequence[int] | Array) -> str | list[str]:
        """Empty text for an unknown id. One id, even in a list, gives one token."""
        tokens = [self._tokens.get(whole("an id", number), "") for number in _listed(ids)]
        return tokens[0] if len(tokens) == 1 else tokens


def _listed(given: Any) -> Iterable[Any]:
    return given if isinstance(given, list | tuple) else np.array(given, object).ravel().tolist()


def checked_texts(values: Iterable[Any]) -> list[str]:
    texts = list(values)
    if not all(issubclass(kind, str) for kind in set(map(type, texts))):
        other = next(text for text in texts if not isinstance(text, str))
        raise TypeError(f"expected str, but found {other!r:.60}. To read bytes as text, map text.to_str over them")
    return texts


def checked_vocab(vocab: Any) -> dict[str, int]:
    if not isinstance(vocab, Vocab):
        raise TypeError(f"vocab must be a text.Vocab; got {vocab!r:.60}")
    return vocab._ids


def to_str(array: Array, encoding: str = "utf8") -> Array:
    """An array of bytes, decoded. One of str stays as it is."""
    return array if _checked_array(array).dtype.kind == "U" else np.char.decode(array, encoding)


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    """An array of str, encoded. One of bytes stays as it is."""
    return array if _checked_array(array).dtype.kind == "S" else np.char.encode(array, encoding)


def _checked_array(array: Any) -> Array:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array of text; got {array!r:.60}")
    return array
