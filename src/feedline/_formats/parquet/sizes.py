"""The memory that a file's decoded columns take.

Seeded orders rest on these numbers, so they follow from the file alone, and the rules must stay as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.arrow_types import BINARIES, TEXTS, children, unwrap
from feedline._columns.column import Array
from feedline._formats.parquet.footers import Footer, is_damage

_OFFSET_BYTES = 8
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8, "BYTE_ARRAY": _OFFSET_BYTES}
_CONVERTED_WIDTHS = {"INT_8": 1, "UINT_8": 1, "INT_16": 2, "UINT_16": 2, "DECIMAL": 16}
_SHARING_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
_HEADER_BYTES, _PAGE_VALUES = 32, 20_000
_SHORT_BYTES, _MOST_BYTES = 64, 1 << 40
_SAMPLE_BATCH, _SAMPLE_ROWS, _SAMPLE_BYTES = 64, 1024, 4 << 20

Samples: TypeAlias = dict[tuple[str, int, int], int]
"""The text in a row, by leaf. Chunks of about the same sizes share a sample."""


def file_sizes(footer: Footer, file: Any) -> tuple[Array, Array, list[int]]:
    """The bytes of each row group, those of each leaf column, and where each group starts."""
    leaves, samples = Leaves(footer, range(len(footer.leaves))), Samples()
    by_group, by_leaf = np.zeros(footer.metadata.num_row_groups, np.int64), np.zeros(len(footer.leaves), np.int64)
    for group in range(len(by_group)):
        by_leaf += (sizes := leaves.sizes(file, group, samples))
        by_group[group] = sizes.sum()
    return by_group, by_leaf, list(map(footer.start_of, range(len(by_group))))


class Leaves:
    """Some leaf columns of a file."""

    def __init__(self, footer: Footer, numbers: Sequence[int]) -> None:
        self._footer = footer
        self._varying: list[tuple[int, int, bool, int]] = []
        """Each text or list: its place and its leaf, whether it is text, and the width of a value in a list."""
        self._row_widths = np.zeros(len(numbers), np.int64)
        for place, leaf in enumerate(numbers):
            column = footer.metadata.schema.column(leaf)
            width = _CONVERTED_WIDTHS.get(column.converted_type) or _WIDTHS.get(column.physical_type) or column.length
            is_text, is_list = column.physical_type == "BYTE_ARRAY", column.max_repetition_level > 0
            self._row_widths[place] = _OFFSET_BYTES if is_list else width
            if is_text or is_list:
                self._varying.append((place, leaf, is_text, width * is_list))

    def sizes(self, file: Any, group: int, samples: Samples) -> Array:
        """The bytes of each in one row group."""
        footer = self._footer
        sizes = self._row_widths * (count := footer.metadata.row_group(group).num_rows)
        chunks = footer.chunks(group, [leaf for _, leaf, _, _ in self._varying])
        for (place, leaf, is_text, width), chunk in zip(self._varying, chunks):
            if (text := _stated_text_bytes(chunk) if is_text else 0) is None:
                stored, path = chunk.total_uncompressed_size, footer.leaves[leaf]
                if (key := (path, stored.bit_length(), count.bit_length())) not in samples:
                    samples[key] = _sampled_row_bytes(footer, file, group, path)
                text = max(samples[key] * count, stored)
            # A damaged footer may give any number.
            sizes[place] += min(max(text + chunk.num_values * width, 0), _MOST_BYTES)
        return sizes  # type: ignore[no-any-return]


def _stated_text_bytes(chunk: Any) -> int | None:
    """What the footer tells of a chunk's strings. None if they may be long and repeated, as it counts those once."""
    stored, count = int(chunk.total_uncompressed_size), int(chunk.num_values)
    if count <= 0 or _SHARING_ENCODINGS.isdisjoint(chunk.encodings):
        return stored
    index_bits = 0
    if dictionary := chunk.dictionary_page_offset:
        extremes = chunk.statistics
        header = _HEADER_BYTES + (len(extremes.min_raw) + len(extremes.max_raw) if _has_extremes(extremes) else 0)
        pages = chunk.total_compressed_size - (chunk.data_page_offset - dictionary)
        index_bits = min(max(pages - header * (count // _PAGE_VALUES + 1), 0) * 8 // count, count.bit_length())
    # A dictionary has about as many entries as its indexes can tell apart, or more.
    longest = stored >> index_bits
    return max(longest * count, stored) if longest <= _SHORT_BYTES or longest * count <= 2 * stored else None


def _has_extremes(statistics: Any) -> bool:
    return statistics is not None and bool(statistics.has_min_max)


def _sampled_row_bytes(footer: Footer, file: Any, group: int, path: str) -> int:
    """The text of a leaf in the first rows of a group, which costs its dictionary and about a page."""
    rows = total = 0
    try:
        for batch in footer.open(file).iter_batches(_SAMPLE_BATCH, [group], [path], use_threads=False):
            rows, total = rows + len(batch), total + sum(map(_text_bytes, batch.columns))
            if rows >= _SAMPLE_ROWS or total >= _SAMPLE_BYTES:
                break
    except (pa.ArrowException, OSError) as error:
        if not is_damage(error):
            raise
    return total // max(rows, 1)


def _text_bytes(array: Any) -> int:
    if (array := unwrap(array)).type in TEXTS + BINARIES:
        return int(pc.sum(pc.binary_length(array)).as_py() or 0)
    return sum(map(_text_bytes, children(array))) if pa.types.is_nested(array.type) else 0
