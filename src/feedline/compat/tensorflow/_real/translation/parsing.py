"""Serialized Examples. The operations' lists of keys, types and shapes become descriptions of features again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import io
from feedline.compat.tensorflow._real.translation.composites import sparse_parts
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, fixed

Features = dict[str, Any]


def sparse_features(keys: Sequence[str], types: Sequence[Any]) -> Features:
    return dict(zip(keys, map(io.VarLenFeature, types), strict=True))


def dense_features(keys: Sequence[str], shapes: Sequence[Any], defaults: Sequence[Any]) -> Features:
    def feature(shape: list[int | None], default: Any) -> Any:
        if shape[:1] == [None]:
            return io.FixedLenSequenceFeature(shape[1:], default.dtype, True, default)
        return io.FixedLenFeature(shape, default.dtype, None if default.shape.num_elements() == 0 else default)

    return dict(zip(keys, map(feature, shapes, defaults), strict=True))


def ragged_features(keys: Sequence[str], types: Sequence[Any], split_types: Sequence[Any]) -> Features:
    """Under other names, as one key may be asked for as a dense or sparse feature too."""
    triples = zip(keys, types, split_types, strict=True)
    return {f"{key} (ragged)": io.RaggedFeature(dtype, key, (), splits) for key, dtype, splits in triples}


def _keys(tensor: Any) -> list[str]:
    return [key.decode() for key in fixed(tensor, "the name of a feature")]


def _joined(*groups: Features) -> Features:
    joined = {key: feature for group in groups for key, feature in group.items()}
    if len(joined) < sum(map(len, groups)):
        raise Untranslatable("its function parses one feature in two ways")
    return joined


def _by_part(parts: Iterable[Sequence[Any]]) -> list[Any]:
    """All the first parts, then all the second, and so on."""
    return [part for column in zip(*parts) for part in column]


def _ragged_parts(value: Any, feature: Any, depth: int) -> list[Any]:
    """The values and `depth` splits. For one record, the outermost splits make one row."""
    if isinstance(value, layer.RaggedTensor):
        values, splits = value.flat_values, list(value.nested_row_splits)
    else:
        values, splits = value, []
    if len(splits) < depth:
        rows = layer.size(splits[0]) - 1 if splits else layer.size(values)
        splits.insert(0, layer.cast(layer.stack([0, rows]), feature.row_splits_dtype))
    return [values, *splits]


def _outputs(found: Features, sparse: Features, dense: Features, ragged: Features, *lengths: Features) -> list[Any]:
    """Only feature lists have `lengths`, and they have one more ragged axis."""
    return [
        *_by_part(sparse_parts(found[key]) for key in sparse),
        *(each[key] for each in (found, *lengths) for key in dense),
        *_by_part(_ragged_parts(found[key], feature, 1 + len(lengths)) for key, feature in ragged.items()),
    ]


def _examples(
    records: Any,
    names: Any,
    sparse_keys: Any,
    dense_keys: Any,
    ragged_keys: Any,
    defaults: list[Any],
    *,
    sparse_types: list[Any],
    dense_shapes: list[Any],
    ragged_value_types: list[Any],
    ragged_split_types: list[Any],
) -> list[Any]:
    groups = (
        sparse_features(_keys(sparse_keys), sparse_types),
        dense_features(_keys(dense_keys), dense_shapes, defaults),
        ragged_features(_keys(ragged_keys), ragged_value_types, ragged_split_types),
    )
    parse = io.parse_single_example if records.ndim == 0 else io.parse_example
    return _outputs(parse(records, _joined(*groups)), *groups)


def _sequence_examples(
    records: Any,
    names: Any,
    *inputs: Any,
    context_sparse_types: list[Any],
    context_dense_shapes: list[Any],
    context_ragged_value_types: list[Any],
    context_ragged_split_types: list[Any],
    feature_list_sparse_types: list[Any],
    feature_list_dense_types: list[Any],
    feature_list_dense_shapes: list[Any],
    feature_list_ragged_value_types: list[Any],
    feature_list_ragged_split_types: list[Any],
) -> list[Any]:
    keys, may_lack, defaults = list(map(_keys, inputs[:6])), fixed(inputs[6], "allow_missing"), inputs[7]
    context = (
        sparse_features(keys[0], context_sparse_types),
        dense_features(keys[1], context_dense_shapes, defaults),
        ragged_features(keys[2], context_ragged_value_types, context_ragged_split_types),
    )
    steps = map(io.FixedLenSequenceFeature, feature_list_dense_shapes, feature_list_dense_types, may_lack)
    lists = (
        sparse_features(keys[3], feature_list_sparse_types),
        dict(zip(keys[4], steps, strict=True)),
        ragged_features(keys[5], feature_list_ragged_value_types, feature_list_ragged_split_types),
    )
    first, second, lengths = io.parse_sequence_example(records, _joined(*context), _joined(*lists))
    return [*_outputs(first, *context), *_outputs(second, *lists, lengths)]


OPERATIONS: Table = {"ParseExampleV2": _examples, "ParseSequenceExampleV2": _sequence_examples}
