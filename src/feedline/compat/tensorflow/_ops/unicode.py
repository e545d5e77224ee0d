"""Between encoded strings and code points."""

from __future__ import annotations

import codecs
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from feedline._internal import choice
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._ops.list_ops import (
    apply_list_op,
    apply_splitting_op,
    as_strings,
    known_rank,
    list_op,
    splitting_op,
)
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.string_joins import reduce_join

__all__ = ["unicode_decode", "unicode_encode", "unicode_split", "unicode_transcode"]

_REPLACEMENT = 0xFFFD
_BOMS = {"utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)}


@functools.cache
def _replacing_with(replacement: str) -> str:
    """The name of an error handler for `bytes.decode`."""
    name = f"feedline.replace.{replacement.encode().hex()}"
    codecs.register_error(name, lambda error: (replacement, error.end))
    return name


@dataclass(frozen=True)
class _ErrorPolicy:
    """What becomes of whatever is not a character."""

    errors: str
    replacement_char: int
    controls_too: bool = False

    def __post_init__(self) -> None:
        choice("errors", self.errors, ("strict", "replace", "ignore"))

    @property
    def replacement(self) -> str:
        return "" if self.errors == "ignore" else chr(self.replacement_char)

    def decode(self, texts: list[bytes], encoding: str) -> Iterable[str]:
        codec = codecs.lookup(encoding).name
        handler = "strict" if self.errors == "strict" else _replacing_with(self.replacement)
        # With no byte order mark, the order of bytes is big-endian and not the machine's.
        boms = _BOMS.get(codec, b"")
        decoded = (text.decode(codec if text.startswith(boms) else f"{codec}-be", handler) for text in texts)
        controls = dict.fromkeys(range(32), self.replacement)
        return (text.translate(controls) for text in decoded) if self.controls_too else decoded

    def character(self, code: int) -> str:
        if 0 <= code < 0xD800 or 0xE000 <= code < 0x110000:
            return chr(code)
        if self.errors == "strict":
            raise ValueError(f"{code} is not the code point of a character")
        return self.replacement


def _output(encoding: str) -> str:
    return choice("the encoding", encoding, ("UTF-8", "UTF-16-BE", "UTF-32-BE"))


@splitting_op(dtypes.int32)
def _unicode_decode(texts: list[bytes], *, encoding: str, policy: _ErrorPolicy) -> Iterable[list[int]]:
    return (list(map(ord, text)) for text in policy.decode(texts, encoding))


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    policy = _ErrorPolicy(errors, replacement_char, replace_control_characters)
    return apply_splitting_op(_unicode_decode, as_strings(input), encoding=input_encoding, policy=policy)


@list_op()
def _unicode_encode(codes: list[int], *, encoding: str, policy: _ErrorPolicy) -> Iterable[bytes]:
    encoded = {code: policy.character(code).encode(_output(encoding)) for code in set(codes)}
    return map(encoded.__getitem__, codes)


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    codes: Any = input if isinstance(input, RaggedTensor) else convert(input, hint=dtypes.int32)
    if not isinstance(codes, RaggedTensor) and not known_rank(codes):
        raise ValueError("unicode_encode takes a sequence of code points, not one")
    characters = apply_list_op(
        _unicode_encode, codes, encoding=output_encoding, policy=_ErrorPolicy(errors, replacement_char)
    )
    return reduce_join(characters, axis=-1)


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Any:
    codes = unicode_decode(input, input_encoding, errors, replacement_char)
    return apply_list_op(_unicode_encode, codes, encoding=input_encoding, policy=_ErrorPolicy(errors, replacement_char))


@list_op()
def _unicode_transcode(texts: list[bytes], *, source: str, target: str, policy: _ErrorPolicy) -> Iterable[bytes]:
    return (text.encode(_output(target)) for text in policy.decode(texts, source))


def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    policy = _ErrorPolicy(errors, replacement_char, replace_control_characters)
    return apply_list_op(
        _unicode_transcode, as_strings(input), source=input_encoding, target=output_encoding, policy=policy
    )
