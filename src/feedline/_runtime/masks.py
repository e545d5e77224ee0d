"""What padding works out from the rows' lengths: masks, and where the rows lie in a batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.collate import Padding, fill_value, padded_batches
from feedline._columns.column import ABSENT, Array
from feedline._columns.lengths import rounded_up, sequence_lengths
from feedline._columns.text import plain
from feedline.errors import SchemaError

_FALSE = np.zeros(1, bool)


def padded_lengths(block: Block, padding: Padding, rows: Array | None) -> dict[str, Array]:
    """The lengths of the rows, or of those in `rows`, for each column of arrays that is padded."""
    found = ((name, sequence_lengths(column)) for name, column in block.held.items() if padding.pads(name))
    return {name: lengths if rows is None else lengths[rows] for name, lengths in found if lengths is not None}


def masks(
    block: Block, sizes: Sequence[int], padding: Padding, lengths: Mapping[str, Array]
) -> Iterator[tuple[str, list[Array]]]:
    """Each mask's name and batches. A mask is a row of True for each row, padded with False."""
    for name, source in padding.masks:
        if name in block.stored:
            raise SchemaError(
                f"the mask would replace the column {name!r}, from {block.where(0)} on",
                "Give mask= another name, or leave that column out",
            )
        own = _lengths_for(source, block, padding, lengths)
        own = np.zeros(sum(sizes), np.int64) if own is None else own
        ones = np.ones(own.max(), bool)
        yield name, padded_batches(ones, np.zeros_like(own), own, sizes, _FALSE, padding.multiple, padding.left)


def _lengths_for(source: str | None, block: Block, padding: Padding, lengths: Mapping[str, Array]) -> Array | None:
    """None if all the rows lack the column, and so are empty."""
    if (column := source or padding.bucket_column) is not None and column in lengths:
        return lengths[column]
    if source is None:
        return _common(block, lengths) if lengths else None
    if source in block.stored and any(row is not ABSENT for row in plain(block.stored[source])):
        raise SchemaError(f"mask needs a padded column of arrays, but {source!r} has none, from {block.where(0)} on")
    return None


def _common(block: Block, lengths: Mapping[str, Array]) -> Array:
    for (first, ours), (other, theirs) in itertools.pairwise(lengths.items()):
        if len(differ := np.flatnonzero(ours != theirs)):
            row = int(differ[0])
            raise SchemaError(
                f"one mask cannot fit both column {first!r}, with {ours[row]} entries, and {other!r}, with "
                f"{theirs[row]}, in {block.where(row)}",
                f"Say which column it is for, as in mask={{{first!r}: 'attention_mask'}}",
            )
    return next(iter(lengths.values()))


def realigned(name: str, batch: Any, lengths: Array, padding: Padding) -> Any:
    """A batch that `collate` has padded on the right, with the side and the width that were asked for."""
    if batch is ABSENT or batch.ndim < 2:
        return batch
    size, width = batch.shape[:2]
    lengths = np.minimum(lengths, width)
    if width == rounded_up(width, padding.multiple) and not (padding.left and lengths.min() < width):
        return batch
    try:
        fill = fill_value(batch.dtype, padding.value(name), batch)
    except ValueError as error:
        raise SchemaError.at(f"cannot batch column {name!r}", error) from None
    values, starts = batch.reshape(size * width, *batch.shape[2:]), np.arange(size) * width
    return padded_batches(values, starts, lengths, [size], fill, padding.multiple, padding.left)[0]
