from feedline._columns.column import Array

def pad(
    values: Array,
    entry_bytes: int,
    starts: Array,
    lengths: Array,
    slots: Array,
    fills: Array,
    value_bytes: int,
    out: Array,
    /,
) -> None:
    """See `pad_spans`. `values`, `fills` and `out` are contiguous, and are taken as bytes."""

def place(lengths: Array, slot: int, width: int, /) -> Array:
    """Where each sequence starts on a line of slots, if none may cross a multiple of `width` that it can avoid."""

def best_fit(lengths: Array, width: int, /) -> Array:
    """Where each sequence starts on a line of slots, in as few rows of `width` as it finds. Each must fit a row."""
