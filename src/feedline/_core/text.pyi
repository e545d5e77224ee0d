"""`data` is uint8. `spans` is int64 of any shape, whose last axis is a value's start in `data` and its size."""

from feedline._columns.column import Array

def objects(data: Array, spans: Array, is_str: bool, /) -> Array:
    """The values as a 1-D object array."""

def from_objects(objects: Array, /) -> tuple[tuple[Array, Array], bool] | None:
    """((data, spans), whether they are str). None unless all are bytes, or all are str that UTF-8 can hold."""

def own(data: Array, spans: Array, /) -> tuple[Array, Array]:
    """(data, spans) of the same values, which are copied unless they are most of what `data` keeps alive."""

def join(parts: list[tuple[Array, Array]], /) -> tuple[Array, Array]:
    """From and to (data, spans): a copy of all the values, end to end."""

def split(data: Array, spans: Array, most: int, as_words: bool, /) -> tuple[Array, Array]:
    """The first tokens of each UTF-8 value, and their offsets. They are spans of words, or uint32 code points."""

def total_size(spans: Array, /) -> int: ...
def is_utf8(data: Array, spans: Array, /) -> Array: ...
def count_code_points(data: Array, spans: Array, /) -> Array: ...
