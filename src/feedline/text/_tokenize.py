"""A step that runs a Hugging Face tokenizer on whole blocks."""

from __future__ import annotations

import array
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from feedline import _arguments as arguments
from feedline._columns.column import ABSENT, Array, Column, Ragged
from feedline._columns.schema import Field
from feedline._columns.step import Step
from feedline.errors import InvalidValueError, SchemaError
from feedline.text._tokenizers import Options, encoder_for


class Tokenize(Step):
    """Turn a column of text into token ids with a Hugging Face tokenizer: a step for `Dataset.transform`.

    Each text becomes an int64 array of the ids that the tokenizer gives for that text alone. The ids are never padded,
    whatever the tokenizer's own setting is: use `batch(pad=)`, `bucket` or `pack` afterwards. The column may hold
    `str`, or `bytes` in UTF-8. The step works on a copy of the tokenizer, so later changes to yours do not reach it.
    A saved state or a cache file belongs to the tokenizer and to these options.

    Example:
        `ds.transform("text", fl.text.Tokenize("tokenizer.json")).pack("text", 2048, method="best_fit")`

    Args:
        tokenizer: A `tokenizers.Tokenizer`, a fast or slow `transformers` tokenizer, or the path of a `tokenizer.json`
            file or of the folder that holds one. Nothing is downloaded.
        add_special_tokens: Whether the tokenizer adds its usual special tokens, such as BERT's `[CLS]` and `[SEP]`.
        max_length: The most ids that a text may have, special tokens included. Longer texts are truncated.
        truncation: `False` never truncates. `True` truncates to `max_length`, or else to the tokenizer's own limit.
            By default a text is truncated if `max_length` is given, or if the tokenizer would truncate it unasked,
            as a `tokenizers.Tokenizer` with truncation enabled does.
        truncation_side: `"right"` drops the end of a long text, and `"left"` drops its start. The default is the
            tokenizer's own side.
    """

    _takes_single_rows = True

    def __init__(
        self,
        tokenizer: Any,
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
        truncation: bool | None = None,
        truncation_side: Literal["left", "right"] | None = None,
    ) -> None:
        options = Options(
            arguments.flag("add_special_tokens", add_special_tokens),
            None if max_length is None else arguments.whole("max_length", max_length, 1),
            None if truncation is None else arguments.flag("truncation", truncation),
            None if truncation_side is None else arguments.choice("truncation_side", truncation_side, _SIDES),
        )
        if options.max_length and options.truncation is False:
            raise ValueError("max_length truncates, so it cannot be given with truncation=False")
        self._encoder = encoder_for(tokenizer, options)

    def _apply(self, column: Column, keys: Array) -> Column:
        texts: list[Any] = list(column)
        if set(map(type, texts)) != {str}:
            texts = list(map(_as_text, texts))
        try:
            return _ragged(self._encoder(texts))
        except (TypeError, UnicodeError):
            _refuse_surrogates(texts)
            raise

    def _field(self, given: Field) -> Field:
        return Field("int64[?]")

    def __repr__(self) -> str:
        return f"Tokenize({self._encoder.text})"


_SIDES = "left", "right"


def _ragged(rows: Iterable[list[int]]) -> Ragged:
    # An unsigned `array` takes a list several times faster than NumPy does, and this holds the GIL.
    ids, offsets = array.array("Q"), [0]
    for row in rows:
        ids.fromlist(row)
        offsets.append(len(ids))
    return Ragged(np.frombuffer(ids, np.int64), np.array(offsets, np.int64))


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.shape == (1,):  # As a TFRecord without a schema holds one value.
        value = value[0]
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, bytes):
        found = "the row has none" if value is ABSENT or value is None else f"found {value!r:.60}"
        raise SchemaError(
            f"Tokenize takes one str or bytes for each row, but {found}",
            'Give the column the type "str" in the schema, or fl.Field("str", "") if some rows lack it',
        )
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        raise InvalidValueError(
            f"Tokenize takes bytes only in UTF-8, but byte {error.start} of {value!r:.60} is not valid there",
            "Decode the column first, or pass over such rows with skip_errors()",
        ) from None


def _refuse_surrogates(texts: list[str]) -> None:
    """The tokenizer's own message for these says only that it wants a str."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidValueError(
                f"the text cannot be tokenized: character {error.start} is a lone surrogate, {text[error.start]!a}",
                'Clean it with text.encode(errors="replace"), or pass over such rows with skip_errors()',
            ) from None
