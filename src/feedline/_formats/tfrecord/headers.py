"""Knowing bytes features that hold a header before their numbers, which must not be read as numbers too."""

from __future__ import annotations

import re

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._io.varints import VARINT, varint_value

# A TensorProto: its type, the size of its shape, the axes, and unless it is empty the tag and size of its values.
_TENSOR = re.compile(
    rb"\x08[\x01-\x21]\x12(?P<shape>.)(?P<axes>(?:(?P<empty>\x12\0)|\x12.\x08%b)*)"
    rb"(?:(?:[\x22\x2a\x32\x3a\x42\x4a\x52\x5a\x62\x6a]|[\x82\x8a]\x01)(?P<size>%b))?" % (VARINT, VARINT),
    re.DOTALL,
)
# What can follow: nothing, the feature's next tensor, or the tensor's next string.
_AFTER_TENSOR = (b"", b"\x08", b"\x42")
_SHORTEST = 6


def serialized_tensors(features: Ragged) -> Array:
    """Which of the features, given as uint8, `tf.io.serialize_tensor` made."""
    suspects = _starting(features, {0: 0x08, 2: 0x12})
    return np.array([row for row in suspects.tolist() if _is_tensor(_content(features, row))], np.int64)


def npy_files(features: Ragged) -> Array:
    """Which of the features, given as uint8, `np.save` made."""
    return _starting(features, dict(enumerate(b"\x93NUMPY")))


def _starting(features: Ragged, expected: dict[int, int]) -> Array:
    rows = np.flatnonzero(features.lengths >= _SHORTEST)
    for offset, byte in expected.items():
        if len(rows):
            rows = rows[features.values[features.offsets[rows] + offset] == byte]
    return rows


def _content(features: Ragged, row: int) -> memoryview:
    return features.values[features.offsets[row] : features.offsets[row + 1]].data


def _is_tensor(data: memoryview) -> bool:
    found = _TENSOR.match(data)
    if not found or found["shape"][0] != len(found["axes"]) or bool(found["size"]) == bool(found["empty"]):
        return False
    end = found.end() + varint_value(found["size"] or b"")
    return end <= len(data) and data[end : end + 1] in _AFTER_TENSOR
