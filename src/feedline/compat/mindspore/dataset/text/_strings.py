"""Transforms that take each string by itself."""

from __future__ import annotations

import itertools
import re
import unicodedata
from typing import Any

import numpy as np

from feedline._internal import Array, cast_exactly, object_column
from feedline.compat.mindspore.common import dtype as mstype
from feedline.compat.mindspore.common.dtype import _numpy_type
from feedline.compat.mindspore.dataset._operation import StackStep, TensorOperation
from feedline.compat.mindspore.dataset.text.utils import NormalizeForm, Vocab, checked_texts, checked_vocab

__all__ = ["CaseFold", "Lookup", "NormalizeUTF8", "RegexReplace", "ToNumber"]

_INTEGER = re.compile(r"\s*[-+]?\d+", re.ASCII)
_FLOAT = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)", re.ASCII | re.IGNORECASE)


def compiled(pattern: str) -> Any:
    """MindSpore's patterns are ICU's, whose Unicode properties and nested sets `re` lacks."""
    import regex

    try:
        return regex.compile(pattern, regex.VERSION1)
    except regex.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def normalized(text: str, form: NormalizeForm) -> str:
    return unicodedata.normalize(form.name, text) if form else text  # type: ignore[arg-type]


def checked_form(form: Any) -> NormalizeForm:
    if not isinstance(form, NormalizeForm):
        raise TypeError(f"expected a NormalizeForm; got {form!r:.60}")
    return form


class _EachString(TensorOperation):
    def __init__(self) -> None:
        self._steps = [StackStep(self._on_array, elementwise=True)]

    def _on_array(self, texts: Array) -> Array:
        return self._convert(checked_texts(texts.ravel().tolist())).reshape(texts.shape)

    def _convert(self, texts: list[str]) -> Array:
        return object_column(map(self._rewrite, texts))

    def _rewrite(self, text: str) -> str:
        raise NotImplementedError


class CaseFold(_EachString):
    """Unicode's NFKC case folding, which also drops invisible characters such as the soft hyphen."""

    def __init__(self) -> None:
        super().__init__()
        self._ignorable = compiled(r"\p{Default_Ignorable_Code_Point}")

    def _rewrite(self, text: str) -> str:
        folded = unicodedata.normalize("NFKC", text).casefold()
        return unicodedata.normalize("NFKC", self._ignorable.sub("", folded))


class NormalizeUTF8(_EachString):
    """Puts text in one of Unicode's normal forms."""

    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        super().__init__()
        self._form = checked_form(normalize_form)

    def _rewrite(self, text: str) -> str:
        return normalized(text, self._form)


class RegexReplace(_EachString):
    """In `replace`, `$1` and `${name}` stand for groups, and a backslash takes the next character as it is."""

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        super().__init__()
        self._pattern, self._count = compiled(pattern), 0 if replace_all else 1
        self._template = re.sub(
            r"\$(\d)|\$\{(\w+)\}|\\u([0-9a-fA-F]{4})|\\(.?)", self._translated, replace, flags=re.DOTALL
        )

    @staticmethod
    def _translated(found: re.Match[str]) -> str:
        number, name, code, literal = found.groups()
        if number or name:
            return rf"\g<{number or name}>"
        return (chr(int(code, 16)) if code else literal).replace("\\", r"\\")

    def _rewrite(self, text: str) -> str:
        return str(self._pattern.sub(self._template, text, self._count))


class Lookup(_EachString):
    """Each token's id. One that the vocabulary lacks is an error, unless `unknown_token` stands in."""

    def __init__(self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = mstype.int32) -> None:
        super().__init__()
        self._ids, self._unknown, self._type = checked_vocab(vocab), unknown_token, _numpy_type(data_type)

    def _convert(self, texts: list[str]) -> Array:
        if self._unknown is not None and self._unknown not in self._ids:
            raise ValueError(f"unknown_token {self._unknown!r} is not in the vocabulary; add it to special_tokens")
        fallback = -1 if self._unknown is None else self._ids[self._unknown]
        ids = np.fromiter(map(self._ids.get, texts, itertools.repeat(fallback)), np.int64, len(texts))
        if (ids < 0).any():
            raise ValueError(f"{texts[ids.argmin()]!r:.60} is not in the vocabulary; give Lookup an unknown_token")
        return cast_exactly(ids, self._type)


class ToNumber(_EachString):
    """The number that each string starts with. One that does not fit the type is an error."""

    def __init__(self, data_type: Any) -> None:
        super().__init__()
        self._type = _numpy_type(data_type)
        if self._type.kind not in "iuf":
            raise TypeError(f"ToNumber needs an integer or float type; got {data_type}")

    def _convert(self, texts: list[str]) -> Array:
        pattern, kind = (_FLOAT, float) if self._type.kind == "f" else (_INTEGER, int)
        numbers = []
        for text in texts:
            if not (found := pattern.match(text)):
                raise ValueError(f"{text!r:.60} is not a number")
            numbers.append(kind(found[0]))
        widest = np.array(numbers, np.uint64 if self._type == np.uint64 else kind)
        return cast_exactly(widest, self._type, round_floats=True)
