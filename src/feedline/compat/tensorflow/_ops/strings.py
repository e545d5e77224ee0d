"""Cutting, measuring, matching and hashing strings of bytes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, Text, choice, hash_buckets
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise, op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.list_ops import (
    apply_list_op,
    apply_splitting_op,
    array_op,
    as_strings,
    list_op,
    splitting_op,
)
from feedline.compat.tensorflow._ops.parsing_kernels import sparse_layout
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.sparse import SparseTensor
from feedline.compat.tensorflow.errors import InvalidArgumentError

__all__ = [
    "bytes_split", "length", "lower", "regex_full_match", "regex_replace", "split", "strip", "substr",
    "to_hash_bucket_fast", "upper",
]  # fmt: skip

_BYTES = [bytes([value]) for value in range(256)]
_TRAILING_BYTES = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@splitting_op()
def _string_split(texts: list[bytes], separator: bytes, *, most: int) -> Iterable[list[bytes]]:
    if most == 0:
        return ([text] for text in texts)
    groups = map(bytes.split, texts, itertools.repeat(separator or None), itertools.repeat(most))
    if separator or most < 0:
        return groups
    # The last cut that is allowed leaves a rest, even an empty one.
    return ([*group, b""] if len(group) == most else group for group in groups)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """With no `sep`, runs of ASCII white space separate the pieces."""
    return apply_splitting_op(_string_split, as_strings(input), as_strings("" if sep is None else sep), most=maxsplit)


@splitting_op()
def _split_at_any(texts: list[bytes], delimiters: bytes, *, skip_empty: bool) -> Iterable[Sequence[bytes]]:
    if not delimiters:
        return ([_BYTES[value] for value in text] for text in texts)
    cut = re.compile(b"[%s]" % re.escape(delimiters)).split
    return (list(filter(None, cut(text))) if skip_empty or not text else cut(text) for text in texts)


def bytes_split(input: Any, name: str | None = None) -> Any:
    return apply_splitting_op(_split_at_any, as_strings(input), convert(""), skip_empty=False)


@op(lambda counts: (Static(dtypes.int64, (None, 2)), Static(dtypes.int64, (2,))))
def _places_of_pieces(counts: Array) -> Any:
    if counts.ndim != 1:
        raise ValueError(f"string_split takes a vector of strings, such as [line]; got the shape {list(counts.shape)}")
    return sparse_layout.kernel(counts)


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """The 1.x split: each byte of `sep` is a delimiter, and an empty `sep` gives single bytes."""
    if sep is not None and delimiter is not None:
        raise ValueError("give sep or delimiter, not both")
    delimiters = as_strings(next(each for each in (sep, delimiter, " ") if each is not None))
    pieces, counts = _split_at_any(as_strings(source), delimiters, skip_empty=skip_empty)
    if choice("result_type", result_type, ("SparseTensor", "RaggedTensor")) == "RaggedTensor":
        return RaggedTensor.from_row_lengths(pieces, counts, validate=False)
    places, shape = _places_of_pieces(counts)
    return SparseTensor(places, pieces, shape)


def _counts_characters(unit: str) -> bool:
    return choice("unit", unit, ("BYTE", "UTF8_CHAR")) == "UTF8_CHAR"


@list_op(dtypes.int32)
def _string_length(texts: list[bytes], *, characters: bool) -> Iterable[int]:
    return map(len, (text.translate(None, _TRAILING_BYTES) for text in texts) if characters else texts)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    return apply_list_op(_string_length, as_strings(input), characters=_counts_characters(unit))


@list_op()
def _change_case(texts: list[bytes], *, case: str, encoding: str) -> Iterable[bytes]:
    if not choice("encoding", encoding, ("", "utf-8")):
        return map(getattr(bytes, case), texts)
    return map(str.encode, map(getattr(str, case), (text.decode(errors="replace") for text in texts)))


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Only ASCII letters change, unless `encoding` is "utf-8"."""
    return apply_list_op(_change_case, as_strings(input), case="lower", encoding=encoding)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Only ASCII letters change, unless `encoding` is "utf-8"."""
    return apply_list_op(_change_case, as_strings(input), case="upper", encoding=encoding)


@list_op()
def _string_strip(texts: list[bytes]) -> Iterable[bytes]:
    return map(bytes.strip, texts)


def strip(input: Any, name: str | None = None) -> Any:
    return apply_list_op(_string_strip, as_strings(input))


def _window(size: int, start: int, count: int) -> slice:
    if abs(start) > size:
        raise ValueError(f"position {start} is outside a string of length {size}")
    start += size if start < 0 else 0
    return slice(start, None if count < 0 else start + count)


def _some_bytes(text: bytes, start: int, count: int) -> bytes:
    return text[_window(len(text), start, count)]


def _some_characters(text: bytes, start: int, count: int) -> bytes:
    characters = _CHARACTER.findall(text)
    return b"".join(characters[_window(len(characters), start, max(count, 0))])


def _substrings(texts: Array, starts: Array, counts: Array, *, characters: bool) -> Any:
    return np.frompyfunc(_some_characters if characters else _some_bytes, 3, 1)(texts, starts, counts)


_substr = elementwise(_substrings)


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    starts = convert(pos)
    counts = convert(len, hint=starts.dtype)
    if not starts.shape.is_compatible_with(counts.shape):
        raise InvalidArgumentError(f"pos and len must have one shape; got {starts.shape} and {counts.shape}")
    return apply_list_op(_substr, as_strings(input), starts, counts, characters=_counts_characters(unit))


def as_arrow(texts: list[bytes]) -> Any:
    """Arrow's text, which is not checked to be UTF-8. Its patterns are RE2's, as TensorFlow's are."""
    import pyarrow as pa

    return pa.array(texts, pa.large_binary()).view(pa.large_string())


@list_op()
def _regex_replace(texts: list[bytes], pattern: bytes, rewrite: bytes, *, everywhere: bool) -> Any:
    import pyarrow.compute as pc

    if not everywhere:
        # Arrow's own limit on replacements hides a match's surroundings from `\b` and `$`. So take in all that comes
        # before the first match, as a group which is put back.
        pattern = rb"\A(\C*?)(%s)" % pattern
        rewrite = rb"\1" + re.sub(rb"\\(?:(\d)|\\)", _two_groups_later, rewrite)
    replaced = pc.replace_substring_regex(as_arrow(texts), pattern, rewrite)
    return replaced.view("large_binary").to_numpy(zero_copy_only=False)


def _two_groups_later(escape: re.Match[bytes]) -> bytes:
    if escape[1] in (b"8", b"9"):
        raise Unsupported(r"regex_replace with replace_global=False supports the groups \0 to \7")
    return rb"\%d" % (int(escape[1]) + 2) if escape[1] else escape[0]


def regex_replace(input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None) -> Any:
    settings = as_strings(pattern), as_strings(rewrite)
    return apply_list_op(_regex_replace, as_strings(input), *settings, everywhere=replace_global)


@list_op(dtypes.bool_)
def _regex_full_match(texts: list[bytes], pattern: bytes) -> Any:
    import pyarrow.compute as pc

    return pc.match_substring_regex(as_arrow(texts), rb"\A(?:%s)\z" % pattern).to_numpy(zero_copy_only=False)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    return apply_list_op(_regex_full_match, as_strings(input), as_strings(pattern))


@array_op(dtypes.int64, takes_text=True)
def _hash_buckets(texts: Array | Text, *, buckets: int) -> Array:
    return hash_buckets(texts, buckets=buckets)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """The same buckets as TensorFlow's."""
    if num_buckets < 1:
        raise ValueError(f"num_buckets must be at least 1; got {num_buckets}")
    return apply_list_op(_hash_buckets, as_strings(input), buckets=int(num_buckets))
