"""Digests of values in memory, sampled as those of files are. Saved states hold them, so no number here may change."""

from __future__ import annotations

import dataclasses
import math
import os
import struct
from collections import UserDict
from collections.abc import Sequence
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from feedline._columns.builder import as_value
from feedline._columns.column import ABSENT, Array, FeatureList
from feedline._io.digests import BUDGET, WINDOW, chained_crc, stride_for, window_starts

# What handling one Python value costs, and one number in a list, in bytes that could be read in that time.
_VALUE_COST, _NUMBER_COST = 1024, 64
_DEEPEST = 8  # A value may contain itself.
_PRINTED_EXACTLY = frozenset({"datetime", "decimal", "fractions", "uuid"})


def column_digests(columns: Sequence[Any]) -> list[str]:
    """Of arrays or lists, which share a budget. A small one, such as of ids, is read whole beside any others."""
    costs = [_column_cost(column) for column in columns]
    stride = stride_for(sum(costs), BUDGET)
    return [
        f"{len(column)}:{_column_checksum(column, stride if cost * len(columns) > BUDGET else 1):08x}"
        for column, cost in zip(columns, costs)
    ]


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def _column_cost(column: Any) -> int:
    if _is_plain(column):
        return int(column.nbytes)
    sample = window_starts(len(column), 1, max(len(column) // 64, 1))
    return sum(_cost(column[row]) for row in sample) * len(column) // max(len(sample), 1)


def _cost(value: Any, depth: int = 0) -> int:
    if dataclasses.is_dataclass(value):
        value = _stand_in(value)
    if isinstance(value, dict | UserDict):
        value = list(value.values())
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.ravel().tolist()
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        if len(value) > 64 and isinstance(value[0], int | float) and isinstance(value[-1], int | float):
            return len(value) * _NUMBER_COST
        return _VALUE_COST + sum(_cost(item, depth + 1) for item in value)
    size = len(value) if isinstance(value, bytes | str) else getattr(value, "nbytes", 0)
    return _VALUE_COST + (size if isinstance(size, int) else 0)


def _column_checksum(column: Any, stride: int) -> int:
    if not _is_plain(column):
        rows = window_starts(len(column), 1, stride)
        return crc32(np.fromiter((value_checksum(column[row]) for row in rows), np.uint64, len(rows)).data)
    window = max(WINDOW // max(column[:1].nbytes, 1), 1)
    parts = (column[start : start + window].tobytes() for start in window_starts(len(column), window, stride))
    return crc32(f"{column.dtype}{column.shape}".encode(), chained_crc(parts))


def value_checksums(column: Array) -> Array | list[int]:
    """64 bits for each row, whichever form the column has. A row that lacks the column has 0."""
    if column.dtype.hasobject:
        return list(map(value_checksum, column))
    if column.ndim == 1 and column.itemsize in (1, 2, 4, 8):
        return column.view(f"u{column.itemsize}")
    rows = np.ascontiguousarray(column).reshape(len(column), math.prod(column.shape[1:]))
    return list(map(crc32, rows.view(np.uint8)))


def value_checksum(value: Any, depth: int = 0) -> int:
    """What `value_checksums` gives for the row that holds this value."""
    if type(value) is np.ndarray and value.ndim and not value.dtype.hasobject:
        return crc32(value.data if value.flags.c_contiguous and value.dtype.kind in "biuf" else value.tobytes())
    if type(value) is np.int64:  # What the general rule below gives, sooner.
        return int(value) % 2**64
    if isinstance(value, str):
        return crc32(value.encode(errors="surrogatepass"))
    if isinstance(value, bytes):
        return crc32(value)
    if type(value) is int:
        return value % 2**64 if value.bit_length() <= 64 else crc32(hex(value).encode())
    if type(value) is float:
        return int.from_bytes(struct.pack("d", value), "little")
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        data = value.tobytes()
        return int.from_bytes(data, "little") if not value.ndim and len(data) in (1, 2, 4, 8) else crc32(data)
    if value is ABSENT or depth == _DEEPEST:
        return 0
    if isinstance(value, dict | UserDict):
        # A sum, as the order of keys may come from a set.
        return sum(crc32(b"%d %d" % (value_checksum(key), value_checksum(value[key], depth + 1))) for key in value)
    if isinstance(value, np.ndarray | FeatureList):
        items = value.flat if isinstance(value, np.ndarray) else value
        return chained_crc(b"%d " % value_checksum(item, depth + 1) for item in items)
    return value_checksum(_stand_in(value), depth + 1)


def _stand_in(value: Any) -> Any:
    """Plain data for any other value. An object's `repr` or pickle may differ between processes, so is not used."""
    try:
        if (converted := as_value(value)) is not value:
            return converted
    except Exception:  # Reading the row reports the cause.
        return type(value).__name__
    if isinstance(value, set | frozenset):
        return dict.fromkeys(value, 0)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, int | complex) or type(value).__module__ in _PRINTED_EXACTLY:
        return str(value)
    return type(value).__name__
