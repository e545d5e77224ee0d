"""A dataset as a real `tf.data.Dataset`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from feedline._columns.block import Row
from feedline._columns.ragged import Ragged
from feedline._columns.schema import TEXT_TYPES, Field, Schema, refuse_nested, require_columns, select_fields
from feedline.errors import SchemaError

Columns = str | Sequence[str] | None


def tensorflow_dataset(
    rows: Iterable[Row],
    schema: Schema,
    length: int | None,
    *,
    batched: bool,
    ragged: Collection[str],
    inputs: Columns,
    label: Columns,
) -> Any:
    refuse_nested(schema, "to_tensorflow()")
    labels = _names(label or ())
    inputs = [name for name in schema if name not in labels] if inputs is None else inputs
    fields = select_fields(schema, [*_names(inputs), *labels])

    def spec(name: str, field: Field) -> Any:
        dtype = tf.string if field.type in TEXT_TYPES else field.type
        if name in ragged:
            return tf.TensorSpec((None, *field.shape[2:]), dtype), tf.TensorSpec((None,), tf.int64)
        # The last batch may be short, whatever the first ones were.
        return tf.TensorSpec((None, *field.shape[1:]) if batched and field.shape else field.shape, dtype)

    def arrays() -> Iterator[Row]:
        for row in rows:
            require_columns(row, [name for name in fields if name not in row])
            yield {name: _parts(name, row[name]) if name in ragged else row[name] for name in fields}

    def element(tensors: Row) -> Any:
        # In the graph, as a RaggedTensor that a generator yields costs several eager calls.
        row = {
            name: tf.RaggedTensor.from_row_splits(*each, validate=False) if name in ragged else each
            for name, each in tensors.items()
        }
        return _chosen(row, inputs) if label is None else (_chosen(row, inputs), _chosen(row, label))

    signature = {name: spec(name, field) for name, field in fields.items()}
    dataset = tf.data.Dataset.from_generator(arrays, output_signature=signature)
    dataset = dataset.map(tf.autograph.experimental.do_not_convert(element))
    return dataset if length is None else dataset.apply(tf.data.experimental.assert_cardinality(length))


def _names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _chosen(row: Row, columns: str | Sequence[str]) -> Any:
    """One name gives that column's value, and a list a dict."""
    return row[columns] if isinstance(columns, str) else {name: row[name] for name in columns}


def _parts(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, Ragged):
        raise SchemaError(
            f"column {name!r} is a Ragged in the first batches, but not in a later one", "Batch them all in one way"
        )
    return value.values, value.offsets
