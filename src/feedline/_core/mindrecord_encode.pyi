"""Columns to MindRecord's records. cpp/mindrecord_encode.h says what each does."""

import enum
from collections.abc import Sequence
from typing import TypeAlias

from feedline._columns.column import Array

class Form(enum.Enum):
    INTEGER = 0
    FLOAT = 1
    STRING = 2
    PLAIN_BLOB = 3
    PACKED_BLOB = 4

_Values: TypeAlias = tuple[str, Form, int, Array, Array]

def scalars(rows: int, columns: Sequence[_Values], /) -> tuple[Array, Array]: ...
def blobs(rows: int, columns: Sequence[_Values], /) -> tuple[Array, Array]: ...
