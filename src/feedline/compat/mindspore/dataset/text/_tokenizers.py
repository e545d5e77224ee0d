"""Transforms that cut text into tokens."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array, Column, Ragged, Step, function, object_column, offsets_of, whole
from feedline.compat.mindspore.dataset._operation import TensorOperation
from feedline.compat.mindspore.dataset.text._strings import CaseFold, checked_form, compiled, normalized
from feedline.compat.mindspore.dataset.text.utils import NormalizeForm, Vocab, checked_texts, checked_vocab

__all__ = [
    "BasicTokenizer", "BertTokenizer", "PythonTokenizer", "RegexTokenizer", "UnicodeCharTokenizer",
    "WhitespaceTokenizer", "WordpieceTokenizer",
]  # fmt: skip

Token = tuple[str, int, int]
"""A token, with the offsets in UTF-8 bytes of its start and its end."""

# Python counts the four separator controls as white space, and Unicode does not.
_WORD = re.compile(r"[\S\x1c-\x1f]+")
_MARKER = r"\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\]"
_STANDS_ALONE = (
    r"[\p{P}$+<=>^`|~\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    r"\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


@dataclass(frozen=True, eq=False)
class _Tokenize(Step):
    tokenizer: _Tokenizer

    def _apply(self, column: Column, keys: Array) -> Column:
        rows = [self.tokenizer._tokens(value) or [""] for value in column]
        return Ragged(object_column(itertools.chain.from_iterable(rows)), offsets_of(list(map(len, rows))))

    def __repr__(self) -> str:
        return type(self.tokenizer).__name__


class _Tokenizer(TensorOperation):
    """Text with no token gives one empty token. `with_offsets` adds two columns: the starts and the ends."""

    def __init__(self, with_offsets: bool = False) -> None:
        self._steps = None if with_offsets else [_Tokenize(self)]

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        raise NotImplementedError

    def _tokens(self, value: Any) -> list[str]:
        return [token for token, _, _ in self._with_offsets(value)]

    def _apply(self, *values: Any) -> Any:
        if self._steps is not None:
            return super()._apply(*values)
        tokens, starts, ends = zip(*(list(self._with_offsets(*values)) or [("", 0, 0)]))
        return np.array(tokens), np.array(starts, np.uint32), np.array(ends, np.uint32)


def _one_text(value: Any) -> str:
    if type(value) is str:
        return value
    if np.ndim(value):
        raise ValueError(f"a tokenizer takes one string; got an array of shape {np.shape(value)}")
    return checked_texts([np.asarray(value).item()])[0]


def _located(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[Token]:
    """The text's parts at these rising spans of characters, less the empty ones."""
    consumed = offset = 0
    for start, end in spans:
        if start < end:
            token, first = text[start:end], offset + len(text[consumed:start].encode())
            consumed, offset = end, first + len(token.encode())
            yield token, first, offset


class WhitespaceTokenizer(_Tokenizer):
    """Cuts at Unicode white space."""

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        return _located(text := _one_text(value), (word.span() for word in _WORD.finditer(text)))

    def _tokens(self, value: Any) -> list[str]:
        return _WORD.findall(_one_text(value))


class UnicodeCharTokenizer(_Tokenizer):
    """Cuts into code points."""

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        return _located(text := _one_text(value), itertools.pairwise(range(len(text) + 1)))

    def _tokens(self, value: Any) -> list[str]:
        return list(_one_text(value))


class RegexTokenizer(_Tokenizer):
    """Cuts at `delim_pattern`. A delimiter is a token too if the whole of it matches `keep_delim_pattern`."""

    def __init__(self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False) -> None:
        super().__init__(with_offsets)
        self._delimiter, self._kept = compiled(delim_pattern), compiled(keep_delim_pattern)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        start = 0
        for found in self._delimiter.finditer(text):
            yield start, found.start()
            if self._kept.fullmatch(found[0]):
                yield found.span()
            start = found.end()
        yield start, len(text)

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        return _located(text := _one_text(value), self._spans(text))


class BasicTokenizer(RegexTokenizer):
    """BERT's first cut: at white space, and round punctuation and Chinese characters.

    `lower_case` also drops accents, and overrides `normalization_form`. Offsets are those of the normalised text.
    """

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        kept = f"{_MARKER}|{_STANDS_ALONE}" if preserve_unused_token else _STANDS_ALONE
        super().__init__(rf"\s+|{kept}", rf"\s+|{kept}" if keep_whitespace else kept, with_offsets)
        self._fold = CaseFold()._rewrite if lower_case else None
        self._form, self._preserve = checked_form(normalization_form), preserve_unused_token
        self._accent, self._control = compiled(r"\p{Mn}"), compiled(r"[\p{Cc}\p{Cf}]")

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        text = _one_text(value)
        if self._fold is None:
            text = normalized(text, self._form)
        else:
            parts = re.split(f"({_MARKER})", text) if self._preserve else [text]
            parts[::2] = map(self._fold, parts[::2])
            text = self._accent.sub("", unicodedata.normalize("NFD", "".join(parts)))
        return super()._with_offsets(self._control.sub(" ", text))


class WordpieceTokenizer(_Tokenizer):
    """Cuts each word into the longest pieces that the vocabulary has. Offsets count from the start of the word."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self._known, self._longest = checked_vocab(vocab), whole("max_bytes_per_token", max_bytes_per_token)
        self._suffix, self._unknown = checked_texts([suffix_indicator, unknown_token])

    def _cut(self, word: str, first: int) -> list[Token]:
        size = len(word.encode())
        unknown = [(self._unknown or word, first, first + size)]
        if size > self._longest:
            return unknown
        pieces, prefix = [], ""
        while word:
            length = next((end for end in range(len(word), 0, -1) if prefix + word[:end] in self._known), 0)
            if not length:
                return unknown
            last = first + len(word[:length].encode())
            pieces.append((prefix + word[:length], first, last))
            word, prefix, first = word[length:], self._suffix, last
        return pieces

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        if np.ndim(value) > 1:
            raise ValueError(f"WordpieceTokenizer takes a word or a vector of them; got the shape {np.shape(value)}")
        return (piece for word in checked_texts(np.ravel(value).tolist()) for piece in self._cut(word, 0))


class BertTokenizer(WordpieceTokenizer):
    """`BasicTokenizer` and then `WordpieceTokenizer`. Offsets are those of the normalised text."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets)
        self._words = BasicTokenizer(lower_case, keep_whitespace, normalization_form, preserve_unused_token)

    def _with_offsets(self, value: Any) -> Iterable[Token]:
        return (piece for word, first, _ in self._words._with_offsets(value) for piece in self._cut(word, first))


class PythonTokenizer(TensorOperation):
    """Cuts with a function from a str to a list of them."""

    def __init__(self, tokenizer: Callable[[str], Sequence[str]]) -> None:
        self._tokenizer = function("PythonTokenizer", tokenizer)

    def _apply(self, *values: Any) -> Array:
        (value,) = values
        text = np.asarray(value).item()
        return np.array(self._tokenizer(text.decode() if isinstance(text, bytes) else _one_text(text)), str)
