"""The step that turns a column of text into ids."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from feedline._columns.column import Array, Column
from feedline._columns.schema import Field, type_string
from feedline._columns.step import Step
from feedline.errors import SchemaError
from feedline.text._units import PADDING_ID, Characters, Words


@dataclasses.dataclass(frozen=True, eq=False)
class Encode(Step):
    """What `Vocabulary.encoder` returns. A value that is not a str raises SchemaError."""

    unit: Characters | Words = dataclasses.field(repr=False)
    vocabulary: str
    """A digest of the tokens, by which a saved state knows them."""
    length: int | None

    _takes_single_rows = True

    def _apply(self, column: Column, keys: Array) -> Column:
        ids = self.unit.look_up(list(map(checked_text, column)), self.length)
        return ids if self.length is None else ids.pad_into(np.full((len(ids), self.length), PADDING_ID, np.int64))

    def _field(self, given: Field) -> Field:
        return Field(type_string("int64", [self.length]))


def checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise SchemaError(
            f"a vocabulary takes one str for each row; found {value!r:.60}",
            'To read stored bytes as text, give the column the type "str" in the schema',
        )
    return value
