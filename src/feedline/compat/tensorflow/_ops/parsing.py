"""`tf.io.parse_example` and its kin, and the descriptions of features that they take."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorShape
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._ops import parsing_kernels
from feedline.compat.tensorflow._ops.arithmetic import dtype_error
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.records import (
    STORED_TYPES,
    DenseRequest,
    FeatureListRequest,
    FeatureRequest,
    parse_records,
)
from feedline.compat.tensorflow._ops.sparse import SparseTensor
from feedline.compat.tensorflow.errors import InvalidArgumentError

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "RaggedFeature", "SparseFeature", "VarLenFeature", "parse_example",
    "parse_sequence_example", "parse_single_example", "parse_single_sequence_example",
]  # fmt: skip

Specs = Mapping[str, Any]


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


def parse_example(serialized: Any, features: Specs, example_names: Any = None, name: str | None = None) -> Any:
    """A tensor for each feature of one serialized Example, or of a vector of them."""
    return _Parser(features).parse(serialized, single=False)[0]


def parse_single_example(serialized: Any, features: Specs, example_names: Any = None, name: str | None = None) -> Any:
    """A tensor for each feature of one serialized Example."""
    return _Parser(features).parse(serialized, single=True)[0]


def parse_sequence_example(
    serialized: Any,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> Any:
    """The context, the feature lists, and the number of steps in each of those that are padded."""
    return _Parser(context_features, sequence_features or {}).parse(serialized, single=False)


def parse_single_sequence_example(
    serialized: Any,
    context_features: Specs | None = None,
    sequence_features: Specs | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> Any:
    """The context and the feature lists of one serialized SequenceExample."""
    return _Parser(context_features, sequence_features or {}).parse(serialized, single=True)[:2]


class _Parser:
    """Gathers what must be read from the records, and then builds each feature from the results."""

    def __init__(self, context: Specs | None, lists: Specs | None = None) -> None:
        if not context and not lists:
            raise ValueError("there are no features to parse")
        self._sequences = lists is not None
        self._requests: dict[FeatureRequest, list[Tensor]] = {}
        self._defaults: list[Tensor] = []
        self._step_counts: dict[str, list[Tensor]] = {}
        self._builders = [
            {key: self._plan(key, specs[key], is_list) for key in sorted(specs, key=lambda key: _sort_key(specs, key))}
            for specs, is_list in ((context or {}, False), (lists or {}, True))
        ]

    def parse(self, serialized: Any, single: bool) -> tuple[dict[str, Any], ...]:
        if serialized is None:
            raise ValueError("serialized must not be None")
        records = convert(serialized, dtypes.string)
        if single and records.ndim:
            raise ValueError(f"serialized must be a scalar, but its shape is {records.shape}; parse it as a batch")
        requests = tuple(self._requests)
        found = iter(
            parse_records(records, *self._defaults, requests=requests, sequences=self._sequences, single=single)
        )
        for each, results in self._requests.items():
            results += (next(found) for _ in each.statics(()))
        context, lists = ({key: build() for key, build in builders.items()} for builders in self._builders)
        return context, lists, {key: results[1] for key, results in self._step_counts.items()}

    def _request(self, kind: type[FeatureRequest], key: str, dtype: Any, *options: Any) -> list[Tensor]:
        """A list that will hold the results."""
        if as_dtype(dtype) not in STORED_TYPES:
            raise dtype_error(
                f"feature {key!r} cannot be {dtype!r}: use tf.int64, tf.float32 or tf.string, and then tf.cast"
            )
        return self._requests.setdefault(kind(key, as_dtype(dtype), *options), [])

    def _plan(self, key: str, feature: Any, is_list: bool) -> Callable[[], Any]:
        kind = FeatureListRequest if is_list else FeatureRequest
        if getattr(feature, "dtype", None) is None:
            raise ValueError(f"feature {key!r} needs a description with a dtype; got {feature!r}")
        if isinstance(feature, VarLenFeature):
            found = self._request(kind, key, feature.dtype)
            return lambda: _sparse(*found)
        if isinstance(feature, RaggedFeature):
            values = self._request(kind, feature.value_key or key, feature.dtype)
            stored = [self._request(kind, p.key, dtypes.int64) if hasattr(p, "key") else [] for p in feature.partitions]
            return lambda: _ragged(key, feature, values, stored)
        if isinstance(feature, FixedLenSequenceFeature) and is_list == self._sequences:
            return self._plan_steps(key, feature, is_list)
        if isinstance(feature, FixedLenFeature) and not is_list:
            return self._plan_dense(key, feature)
        if isinstance(feature, SparseFeature) and not self._sequences:
            return self._plan_merged(key, feature)
        raise ValueError(f"feature {key!r} cannot be described here by {feature!r}")

    def _plan_dense(self, key: str, feature: FixedLenFeature) -> Callable[[], Any]:
        shape, default = _fixed_shape(key, feature.shape), feature.default_value
        found = self._request(DenseRequest, key, feature.dtype, shape, default is not None)
        if default is not None:
            self._defaults.append(_default(key, default, feature.dtype, math.prod(shape)))
        return lambda: found[0]

    def _plan_steps(self, key: str, feature: FixedLenSequenceFeature, is_list: bool) -> Callable[[], Any]:
        shape, dtype, default = _fixed_shape(key, feature.shape), as_dtype(feature.dtype), feature.default_value
        if is_list:
            found = self._step_counts[key] = self._request(
                FeatureListRequest, key, dtype, shape, not feature.allow_missing
            )
            if default is not None:
                raise ValueError(f"feature list {key!r} cannot have a default_value; use allow_missing=True")
        elif feature.allow_missing:
            found = self._request(FeatureRequest, key, dtype)
        else:
            raise ValueError(f"the FixedLenSequenceFeature {key!r} needs allow_missing=True in an Example")
        padding = _default(key, (b"" if dtype is dtypes.string else 0) if default is None else default, dtype, 1)
        return lambda: parsing_kernels.padded_steps(*found[:2], padding, shape=shape, key=key, in_steps=is_list)

    def _plan_merged(self, key: str, feature: SparseFeature) -> Callable[[], Any]:
        index_keys = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
        size = tuple(np.ravel(feature.size).tolist())
        if len(size) != len(index_keys):
            raise ValueError(f"feature {key!r} needs a size for each index_key; got {feature.size}")
        found = [self._request(FeatureRequest, feature.value_key, feature.dtype)]
        found += [self._request(FeatureRequest, each, dtypes.int64) for each in index_keys]
        options = {"size": size, "sort": not feature.already_sorted, "key": key}
        return lambda: SparseTensor(
            *parsing_kernels.merged_sparse(*(each for pair in found for each in pair), **options)
        )


def _sort_key(specs: Specs, key: str) -> tuple[int, str]:
    """TensorFlow's results list sparse features, then dense ones, then the rest."""
    if isinstance(specs[key], VarLenFeature):
        return 0, key
    return (2 if isinstance(specs[key], RaggedFeature | SparseFeature) else 1), key


def _fixed_shape(key: str, shape: Any) -> tuple[int, ...]:
    known = TensorShape(shape)
    if not known.is_fully_defined():
        raise ValueError(f"the shape of feature {key!r} must be fully known; got {shape}. Try a RaggedFeature")
    return tuple(size or 0 for size in known)


def _default(key: str, value: Any, dtype: DType, size: int) -> Tensor:
    default = convert(value, dtype)
    if default.shape.num_elements() not in (None, size):
        problem = f"the default_value of feature {key!r} must have {size} values; its shape is {default.shape}"
        raise ValueError(problem) if scope.symbolic() else InvalidArgumentError(problem)
    return default


def _sparse(values: Tensor, *levels: Tensor) -> SparseTensor:
    indices, dense_shape = parsing_kernels.sparse_layout(*levels)
    return SparseTensor(indices, values, dense_shape)


def _ragged(key: str, feature: RaggedFeature, found: list[Tensor], partitions: list[list[Tensor]]) -> Any:
    def cut(values: Any, lengths: Tensor) -> RaggedTensor:
        return RaggedTensor.from_row_lengths(values, cast(lengths, feature.row_splits_dtype))

    # `totals` counts the rows of `values` in each record or, in a feature list, in each step.
    values: Any
    values, *outer, totals = found
    if found[1].ndim is None:
        raise ValueError(f"to parse the RaggedFeature {key!r}, the rank of serialized must be known; use set_shape")
    for partition, stored in reversed(list(zip(feature.partitions, partitions))):
        if stored:
            kind = type(partition).__name__
            lengths, totals = parsing_kernels.stored_partition(
                stored[0], stored[-1], totals, kind=kind, key=partition.key
            )
            values = cut(values, lengths)
            continue
        totals = parsing_kernels.group_counts(totals, size=partition.length, key=key)
        if isinstance(values, Tensor):
            values = parsing_kernels.in_groups(values, totals, size=partition.length)
        else:
            values = RaggedTensor.from_uniform_row_length(values, convert(partition.length, feature.row_splits_dtype))
    for lengths in (totals, *outer):
        values = cut(values, lengths) if lengths.ndim else values
    return values
