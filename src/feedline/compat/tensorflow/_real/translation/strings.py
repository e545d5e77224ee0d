"""Text, bytes, files and static tables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import io, lookup, strings
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.strings import _split_at_any, _string_split
from feedline.compat.tensorflow._real.translation import composites, traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, constant, fixed, named
from feedline.compat.tensorflow._real.translation.traits import Trait


@dataclass(frozen=True, eq=False)
class StaticTable:
    """A real table that cannot change once it is filled."""

    handle: Any


def _handle(table: Any) -> Any:
    if not isinstance(table, StaticTable):
        raise Untranslatable("its function uses a lookup table that can change")
    return table.handle


def _find(table: Any, keys: Any, default: Any, *, Tin: Any, Tout: Any) -> Any:
    with tf.init_scope():
        entries = tf.raw_ops.LookupTableExportV2(table_handle=_handle(table), Tkeys=Tin.name, Tvalues=Tout.name)
    initializer = lookup.KeyValueTensorInitializer(constant(entries.keys.numpy()), constant(entries.values.numpy()))
    return lookup.StaticHashTable(initializer, default).lookup(keys)


def _size(table: Any) -> Any:
    with tf.init_scope():
        return constant(tf.raw_ops.LookupTableSizeV2(table_handle=_handle(table)).numpy())


def _opening(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def entry(name: Any) -> Any:
        traits.note(Trait.OPENS_FILES | Trait.HEAVY)
        return function(name)

    return entry


def _replace(texts: Any, pattern: Any, rewrite: Any, *, replace_global: bool) -> Any:
    pattern, rewrite = fixed(pattern, "a pattern"), fixed(rewrite, "a pattern")
    # TensorFlow passes over a faulty rewrite, where the layer raises. Trying one here makes that a fallback.
    with scope.eagerly(0):
        strings.regex_replace([b"text"], pattern, rewrite, replace_global)
    return strings.regex_replace(texts, pattern, rewrite, replace_global)


def _ngrams(
    words: Any,
    splits: Any,
    *,
    separator: str,
    ngram_widths: list[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> Any:
    pads, width = (left_pad, right_pad) if pad_width else None, pad_width if pad_width > 0 else None
    found = strings.ngrams(RaggedTensor(words, splits), ngram_widths, separator, pads, width, preserve_short_sequences)
    # Where no row has a word, TensorFlow makes nothing of the padding either.
    kept = layer.cast(found.row_splits, splits.dtype) * layer.cast(layer.size(words) > 0, splits.dtype)
    return found.values[: kept[-1]], kept


def _joined_by_segment(texts: Any, ids: Any, count: Any, *, separator: str) -> Any:
    """It is how a ragged tensor's rows are joined."""
    if texts.ndim != 1:
        raise Untranslatable("its function joins segments of a tensor that is not a vector")
    order = layer.argsort(ids)
    rows = RaggedTensor.from_value_rowids(layer.gather(texts, order), layer.gather(ids, order), count)
    return strings.reduce_join(rows, -1, separator=separator)


def _utf8(encoding: str) -> str:
    """ICU's other encodings are not all Python's."""
    if encoding.upper().replace("-", "") != "UTF8":
        raise Untranslatable(f"its function decodes {encoding}")
    return "UTF-8"


def _code_points(
    texts: Any, *, input_encoding: str, errors: str, replacement_char: int, replace_control_characters: bool
) -> Any:
    flat = texts if texts.ndim == 1 else layer.reshape(texts, [-1])
    found = strings.unicode_decode(flat, _utf8(input_encoding), errors, replacement_char, replace_control_characters)
    return composites.ragged_parts(found, dtypes.int64)


def _encoded(codes: Any, splits: Any, *, errors: str, output_encoding: str, replacement_char: int) -> Any:
    return strings.unicode_encode(RaggedTensor(codes, splits), output_encoding, errors, replacement_char)


def _cells(
    lines: Any, defaults: list[Any], *, field_delim: str, use_quote_delim: bool, na_value: str, select_cols: list[int]
) -> Any:
    return io.decode_csv(lines, defaults, field_delim, use_quote_delim, na_value, select_cols or None)


def _wav(contents: Any, *, desired_channels: int, desired_samples: int) -> Any:
    traits.note(Trait.HEAVY)
    return layer.audio.decode_wav(contents, desired_channels, desired_samples)


OPERATIONS: Table = {
    **named(strings, "StringStrip=strip RegexFullMatch"),
    **named(io, "DecodeBase64"),
    "ReadFile": _opening(io.read_file),
    "MatchingFiles": _opening(io.matching_files),
    "LookupTableFindV2": _find,
    "LookupTableSizeV2": _size,
    "StringSplitV2": lambda texts, separator, *, maxsplit: composites.pieces_as_sparse(
        *_string_split(texts, separator, most=maxsplit)
    ),
    "StringSplit": lambda texts, delimiters, *, skip_empty: composites.pieces_as_sparse(
        *_split_at_any(texts, delimiters, skip_empty=skip_empty)
    ),
    "StringJoin": lambda parts, *, separator: strings.join(parts, separator),
    "ReduceJoin": lambda texts, axes, *, keep_dims, separator: strings.reduce_join(texts, axes, keep_dims, separator),
    "UnsortedSegmentJoin": _joined_by_segment,
    "StringNGrams": _ngrams,
    "StringLength": lambda texts, *, unit: strings.length(texts, unit),
    "StringLower": lambda texts, *, encoding: strings.lower(texts, encoding),
    "StringUpper": lambda texts, *, encoding: strings.upper(texts, encoding),
    "Substr": lambda texts, start, length, *, unit: strings.substr(texts, start, length, unit),
    "RegexReplace": _replace,
    "StaticRegexReplace": lambda texts, *, pattern, rewrite, replace_global: _replace(
        texts, layer.constant(pattern), layer.constant(rewrite), replace_global=replace_global
    ),
    "StaticRegexFullMatch": lambda texts, *, pattern: strings.regex_full_match(texts, pattern),
    "StringToHashBucketFast": lambda texts, *, num_buckets: strings.to_hash_bucket_fast(texts, num_buckets),
    "StringToNumber": lambda texts, *, out_type: strings.to_number(texts, out_type),
    "AsString": lambda values, *, precision, scientific, shortest, width, fill: strings.as_string(
        values, precision, scientific, shortest, width, fill
    ),
    "StringFormat": lambda values, *, template, placeholder, summarize: strings.format(
        template, values, placeholder, summarize
    ),
    "UnicodeDecode": _code_points,
    "UnicodeEncode": _encoded,
    "DecodeCSV": _cells,
    "DecodeRaw": lambda data, *, out_type, little_endian: io.decode_raw(data, out_type, little_endian),
    "DecodePaddedRaw": lambda data, size, *, out_type, little_endian: io.decode_raw(
        data, out_type, little_endian, size
    ),
    "ParseTensor": lambda data, *, out_type: io.parse_tensor(data, out_type),
    "SerializeTensor": io.serialize_tensor,
    "EncodeBase64": lambda data, *, pad: io.encode_base64(data, pad),
    "DecodeCompressed": lambda data, *, compression_type: io.decode_compressed(data, compression_type),
    "DecodeWav": _wav,
}
