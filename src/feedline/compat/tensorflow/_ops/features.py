"""The descriptions of features that the parsing functions take."""

from __future__ import annotations

from collections import namedtuple
from typing import Any, NamedTuple

from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import as_dtype


class FixedLenFeature(NamedTuple):
    """A dense tensor. With no default, every record must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one shape. In a batch they are padded with the default."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a sparse tensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A sparse tensor that is stored as a feature of values, and one of indices for each axis."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class RaggedFeature(namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")):
    """Any number of values, cut into rows by `partitions`, the outermost first."""

    class RowSplits(NamedTuple):
        key: str

    class RowLengths(NamedTuple):
        key: str

    class RowStarts(NamedTuple):
        key: str

    class RowLimits(NamedTuple):
        key: str

    class ValueRowIds(NamedTuple):
        key: str

    class UniformRowLength(NamedTuple):
        length: int

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> RaggedFeature:
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"value_key must be a string that is not empty; got {value_key!r}")
        if as_dtype(dtype) not in STORED_TYPES:
            raise ValueError(f"dtype must be tf.int64, tf.float32 or tf.string; got {dtype!r}")
        if as_dtype(row_splits_dtype) not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"row_splits_dtype must be tf.int32 or tf.int64; got {row_splits_dtype!r}")
        kinds = cls.RowSplits, cls.RowLengths, cls.RowStarts, cls.RowLimits, cls.ValueRowIds, cls.UniformRowLength
        if not isinstance(partitions, list | tuple) or not all(isinstance(each, kinds) for each in partitions):
            raise TypeError(f"partitions must be a list of RaggedFeature.RowLengths and the like; got {partitions!r}")
        return super().__new__(cls, as_dtype(dtype), value_key, partitions, as_dtype(row_splits_dtype), validate)


STORED_TYPES = dtypes.string, dtypes.float32, dtypes.int64
"""In the order of the kinds of list that a record holds."""
