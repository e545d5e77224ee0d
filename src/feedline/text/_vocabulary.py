"""A fixed numbering of characters, words or categories."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import json
import numbers
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from feedline._api.dataset import Dataset
from feedline._arguments import whole
from feedline._columns.collate import padded
from feedline._columns.column import Array, Column
from feedline._columns.schema import Field, column_names, type_string
from feedline._columns.step import Step
from feedline._columns.text import Stored, Text
from feedline._expr.categories import FIRST_TOKEN_ID, PADDING_ID, UNKNOWN_ID, HasLookup, Lookup, token_of
from feedline._io.limits import LARGEST_LISTING, check_size, read_whole
from feedline._io.paths import target_path
from feedline._io.transaction import Transaction
from feedline.errors import FeedlineError, SchemaError
from feedline.text._counting import count_categories
from feedline.text._units import Characters, Words, encoded, unit_named

Unit: TypeAlias = Literal["characters", "words", "categories"]

_FORMAT = "feedline vocabulary"
# Only categories need version 2, so the other units are still saved as the first release can read them.
_VERSIONS = {"characters": 1, "words": 1, "categories": 2}
_TEXTS_AT_ONCE = 256


class Vocabulary(HasLookup):
    """Ids for characters, for words between white space, or for categories. It never changes once made.

    Id 0 is padding, and id 1 stands for every unknown token. No token has either id, whatever its spelling. `len`
    counts all the ids, so it is the size of an embedding table.

    Args:
        tokens: The tokens, in the order of their ids: `tokens[i]` has the id `i + 2`. To find them by counting, use
            `build` or `build_categories`.
        unit: What a token is: "characters", "words" or "categories". A category is a whole value, either a text or an
            integer. Bytes count as the str that they spell in UTF-8.

    Examples:
        ```python
        vocabulary = fl.text.Vocabulary.build(ds, "text", size=7000)
        ds = ds.transform("text", vocabulary.encoder(800))

        vocabularies = fl.text.Vocabulary.build_categories(ds, ["site", "user"], min_count=5)
        ds = ds.with_columns({name: fl.col(name).lookup(each) for name, each in vocabularies.items()})
        ```
    """

    padding_id = PADDING_ID
    unknown_id = UNKNOWN_ID

    def __init__(self, tokens: Iterable[str | bytes | int], *, unit: Unit = "characters") -> None:
        self.unit: Unit = unit
        kind = None if unit == "categories" else unit_named(unit)
        self.tokens: tuple[Any, ...] = tuple(tokens if kind else map(token_of, tokens))
        if isinstance(tokens, set | frozenset) and len(set(map(type, self.tokens))) == 1:
            # A set has another order in each process.
            self.tokens = tuple(sorted(self.tokens))
        self._ids: dict[Any, int] = {}
        for number, token in enumerate(self.tokens, FIRST_TOKEN_ID):
            if kind and not (isinstance(token, str) and kind.is_token(token)):
                raise ValueError(f"{token!r:.60} is not one token where unit={unit!r}; Vocabulary.build takes texts")
            if self._ids.setdefault(token, number) != number:
                raise ValueError(f"the token {token!r:.60} is given twice")
        if not kind and len(set(map(type, self.tokens))) > 1:
            raise ValueError("categories must be all text or all integers")
        self._unit = kind(self._ids) if kind else None
        self._digest = hashlib.blake2b(json.dumps([unit, self.tokens]).encode(), digest_size=8).hexdigest()

    @classmethod
    def build(
        cls,
        texts: Dataset | Iterable[str],
        column: str | None = None,
        *,
        unit: Literal["characters", "words"] = "characters",
        size: int | None = None,
        min_count: int = 1,
    ) -> Vocabulary:
        """Make a vocabulary by counting the tokens of some texts, in one pass.

        The most frequent come first, and ties go in code point order, so the order of the texts does not matter.

        Args:
            texts: A dataset, or any iterable of str.
            column: The dataset's column that holds the text.
            unit: What a token is: "characters", or "words" between white space.
            size: The most ids that the vocabulary may have, the two special ids included.
            min_count: Tokens that come fewer times than this are left out.
        """
        if not isinstance(column, str | None) or str(unit) == "categories":
            raise TypeError("for categories, call Vocabulary.build_categories(ds, columns)")
        kind, room, least = unit_named(unit), _room(size), whole("min_count", min_count, 1)
        remaining = map(_checked_text, _texts_of(texts, column))
        counts: Counter[str] = Counter()
        while group := list(itertools.islice(remaining, _TEXTS_AT_ONCE)):
            counts.update(kind.count(group))
        return cls(_ranked({token: count for token, count in counts.items() if count >= least})[:room], unit=unit)

    @classmethod
    def build_categories(
        cls, dataset: Dataset, columns: str | Iterable[str], *, size: int | None = None, min_count: int = 1
    ) -> dict[str, Vocabulary]:
        """Make a vocabulary for each of several columns, in one pass. Use them with `Expr.lookup`.

        Every value of an array counts. The most frequent values come first, as for `build`.

        Args:
            dataset: The rows to count.
            columns: The names of columns that hold text or integers.
            size: The most ids that each vocabulary may have, the two special ids included.
            min_count: Values that come fewer times than this are left out.

        Returns:
            A dict from each column's name to its vocabulary.
        """
        if not isinstance(dataset, Dataset):
            raise TypeError(f"build_categories takes a dataset and its columns' names; got {dataset!r:.60}")
        room, least = _room(size), whole("min_count", min_count, 1)
        counters = count_categories(dataset, column_names(columns))
        return {name: cls(_ranked(counters.pop(name).counts(least))[:room], unit="categories") for name in [*counters]}

    def lookup(self, token: str | bytes | int) -> int:
        """Return the id of a token, or `unknown_id` if the vocabulary lacks it.

        Args:
            token: A character, a word or a category.
        """
        return self._ids.get(_checked_text(token) if self._unit else token_of(token), UNKNOWN_ID)

    @functools.cached_property
    def _lookup(self) -> Lookup:
        if self._unit:
            raise TypeError(f"lookup takes a vocabulary of categories; for {self.unit}, use transform with encoder()")
        return Lookup(self.tokens, self._digest)

    def __getstate__(self) -> dict[str, Any]:
        """Using it must not change the digest of a function that holds it."""
        return {name: value for name, value in vars(self).items() if name != "_lookup"}

    def encoder(self, length: int | None = None) -> Step:
        """Return a step for `Dataset.transform` that does what `encode` does to each row.

        Args:
            length: Cut or pad each row to this many ids. By default, rows keep their own lengths.
        """
        if not self._unit:
            raise TypeError("categories are not cut into tokens; use fl.col(name).lookup(vocabulary)")
        return Encode(self._unit, self._digest, None if length is None else whole("length", length, 1))

    def encode(self, text: str, length: int | None = None) -> Array:
        """Return the int64 ids of a text.

        Args:
            text: The text to encode.
            length: Keep only this many ids from the start, and pad if there are fewer.
        """
        return np.asarray(self.encoder(length)(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text of some ids. Words are joined by a space.

        Args:
            ids: The ids. Padding is left out, and an unknown token becomes U+FFFD.
        """
        tokens: list[str] = []
        for number in ids:
            if not isinstance(number, numbers.Integral) or not 0 <= number < len(self):
                raise ValueError(f"expected the ids of one text, from 0 to {len(self) - 1}; found {number!r:.60}")
            if number != PADDING_ID:
                tokens.append("\ufffd" if number == UNKNOWN_ID else str(self.tokens[number - FIRST_TOKEN_ID]))
        return (self._unit.separator if self._unit else " ").join(tokens)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the vocabulary to a JSON file, whole or not at all.

        Args:
            path: The file to write.
            overwrite: Replace an existing file.
        """
        saved = {"format": _FORMAT, "version": _VERSIONS[self.unit], "unit": self.unit, "tokens": self.tokens}
        # UTF-8 cannot hold a lone surrogate, and its backslash form is JSON's own escape.
        content = (json.dumps(saved, ensure_ascii=False, indent=1) + "\n").encode(errors="backslashreplace")
        check_size(f"the vocabulary for {path}", len(content), LARGEST_LISTING, "build it with a smaller size=")
        with Transaction([target_path(path)], overwrite=overwrite) as transaction:
            Path(transaction.temporaries[0]).write_bytes(content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Vocabulary:
        """Read a vocabulary that `save` wrote, in this release or an earlier one.

        Args:
            path: The file to read. Any other kind of file raises `FeedlineError`.
        """
        content = read_whole(os.path.expanduser(path), LARGEST_LISTING, "name a file that Vocabulary.save wrote")
        try:
            saved = json.loads(content)
            match saved:
                case {"format": name, "version": version} if name == _FORMAT and version not in _VERSIONS.values():
                    raise ValueError(f"it has version {version!r}, which needs a later release of feedline")
                case {"format": name, "version": _, "unit": unit, "tokens": list(tokens)} if name == _FORMAT:
                    return cls(tokens, unit=unit)
            raise ValueError("it is not a file that Vocabulary.save wrote")
        except (ValueError, RecursionError) as error:
            raise FeedlineError.at(f"{os.fspath(path)}: cannot load a vocabulary", error) from None

    def __len__(self) -> int:
        return FIRST_TOKEN_ID + len(self.tokens)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and (self.unit, self.tokens) == (other.unit, other.tokens)

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self.tokens)} {self.unit}, with padding and unknown>"


@dataclasses.dataclass(frozen=True, eq=False)
class Encode(Step):
    """What `Vocabulary.encoder` returns. A value that is not a str raises SchemaError."""

    unit: Characters | Words = dataclasses.field(repr=False)
    vocabulary: str
    """A digest of the tokens, by which a saved state knows them."""
    length: int | None

    _takes_single_rows = _takes_text = True

    def _apply(self, column: Stored, keys: Array) -> Column:
        if not (isinstance(column, Text) and column.is_str and getattr(column.spans, "ndim", None) == 2):
            column = encoded(map(_checked_text, column))
        ids = self.unit.look_up(column, self.length or sys.maxsize)
        return ids if self.length is None else padded(ids, self.length, np.array([PADDING_ID], np.int64))

    def _field(self, given: Field) -> Field:
        return Field(type_string("int64", [self.length]))


def _room(size: int | None) -> int | None:
    return None if size is None else whole("size", size, FIRST_TOKEN_ID + 1) - FIRST_TOKEN_ID


def _ranked(counts: Mapping[Any, int]) -> list[Any]:
    # A reversed sort is still stable, and two plain sorts are quicker than one by pairs.
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def _checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise SchemaError(
            f"a vocabulary takes one str for each row; found {value!r:.60}",
            'To read stored bytes as text, give the column the type "str" in the schema',
        )
    return value


def _texts_of(texts: Dataset | Iterable[str], column: str | None) -> Iterable[object]:
    if isinstance(texts, Dataset):
        if column is None:
            raise TypeError("name the dataset's column of text, as in Vocabulary.build(ds, 'text')")
        return (row.get(column) for row in texts.select(column))
    if column is not None or isinstance(texts, str):
        raise TypeError("Vocabulary.build takes a list or other iterable of texts, or a dataset and a column's name")
    return texts
