"""From text or integers to ids: `hash_bucket`, `lookup`, and the counting that a vocabulary is built from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._columns.column import FeatureList, object_column
from feedline._columns.ragged import Ragged
from feedline._columns.schema import TEXT_TYPES, Field, type_string
from feedline._columns.text import Stored, Text, plain
from feedline._core import expr as native
from feedline._expr.kernels import KeyIndex, Keys, as_keys
from feedline._expr.op import NativeOp
from feedline._expr.operands import Irregular, alike_rows, element_of, is_empty, regular, regular_row, values_of
from feedline.errors import SchemaError

PADDING_ID, UNKNOWN_ID, FIRST_TOKEN_ID = range(3)
_KINDS = dict.fromkeys(TEXT_TYPES, "text") | {
    f"{sign}int{bits}": "integers" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_NO_KEYS = np.zeros(0, np.int64)


def _kind_of(element: str, expected: str | None = None) -> str:
    if (kind := _KINDS.get(element)) is None or expected not in (None, kind):
        hint = "A vocabulary holds text or integers, not both" if kind else ""
        hint = "Cast whole numbers first, as in cast('int64')" if element.startswith(("float", "bool")) else hint
        raise SchemaError(f"expected {expected or 'text or integers'}, but found {element}", hint)
    return kind


def _keys(column: Stored, expected: str | None) -> Keys:
    try:
        _kind_of(element_of(column), expected)
    except SchemaError:
        if is_empty(column):
            return _NO_KEYS
        raise
    return as_keys(column if isinstance(column, Text) else values_of(column))


class _ToIds(NativeOp):
    kind: str | None = None
    """Text or integers, if it takes only one of them."""

    def field(self, *operands: Field) -> Field:
        _kind_of(operands[0].type, self.kind)
        return Field(type_string("int64", operands[0].shape))


class HashBucket(_ToIds):
    def __init__(self, buckets: int) -> None:
        super().__init__(f"{{}}.hash_bucket({buckets})")
        self.buckets = buckets

    def argument(self, column: Stored) -> tuple[Keys, int]:
        return _keys(column, None), self.buckets

    kernel = staticmethod(native.hash_buckets)


class Lookup(_ToIds):
    def __init__(self, tokens: tuple[Any, ...], digest: str) -> None:
        """The tokens are all int, or all what `token_of` makes of text."""
        super().__init__(f"{{}}.lookup(<vocabulary {digest}>)")
        self.kind = None if not tokens else "text" if isinstance(tokens[0], str) else "integers"
        self.index = KeyIndex(object_column(map(_bytes_of, map(str, tokens))))

    def argument(self, column: Stored) -> tuple[Keys, native.KeyTable]:
        return _keys(column, self.kind), self.index.table

    kernel = staticmethod(lambda arguments: native.find(arguments, FIRST_TOKEN_ID, UNKNOWN_ID))


class HasLookup:
    """What `Expr.lookup` takes. Vocabularies are built from datasets, so this layer cannot import them."""

    @property
    def _lookup(self) -> Lookup:
        raise NotImplementedError


def _bytes_of(token: str) -> bytes:
    return token.encode(errors="surrogateescape")


def token_of(category: object) -> int | str:
    """The one form of a category. Text is a str in which, as in Python's file names, a surrogate is a stray byte."""
    if isinstance(category, int | np.integer) and not isinstance(category, bool):
        return int(category)
    if not isinstance(category, bytes | str):
        raise ValueError(f"a category is a str, bytes or an integer; got {category!r:.60}")
    return (_bytes_of(category) if isinstance(category, str) else category).decode(errors="surrogateescape")


class CategoryCounter:
    """Counts the values of one column."""

    def __init__(self) -> None:
        self._table = native.KeyTable()
        self._kind: str | None = None

    def checked(self, column: Stored) -> list[Keys]:
        """The values, ready for `add`. Raises SchemaError if they are not of the kind that came first."""
        keys = []
        for part in _regular_parts(column):
            if not is_empty(part):
                self._kind = _kind_of(element_of(part), self._kind)
                keys.append(_keys(part, None))
        return keys

    def add(self, keys: list[Keys]) -> None:
        for each in keys:
            self._table.add(each)

    def counts(self, least: int) -> dict[Any, int]:
        """For each token that came at least so many times."""
        keys, counts = self._table.frequent(least)
        return dict(zip(map(token_of if self._kind == "text" else int, keys), counts.tolist()))


def _regular_parts(column: Stored) -> Iterator[Stored]:
    try:
        yield regular(column)
    except Irregular:
        if len(groups := alike_rows([column])) > 1:
            yield from (part for rows in groups for part in _regular_parts(column[rows]))
            return
        for value in plain(column):
            steps = value if isinstance(value, FeatureList) else [value.values if isinstance(value, Ragged) else value]
            yield from map(regular_row, steps)
