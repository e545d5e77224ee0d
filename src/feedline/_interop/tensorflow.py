"""A dataset as a real `tf.data.Dataset`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from feedline._columns.block import Row
from feedline._columns.schema import TEXT_TYPES, Field, Schema, refuse_nested, select_fields

Columns = str | Sequence[str] | None


def tensorflow_dataset(
    rows: Iterable[Row], schema: Schema, length: int | None, *, batched: bool, inputs: Columns, label: Columns
) -> Any:
    refuse_nested(schema, "to_tensorflow()")

    def spec(field: Field) -> Any:
        # The last batch may be short, whatever the first ones were.
        shape = (None, *field.shape[1:]) if batched and field.shape else field.shape
        return tf.TensorSpec(shape, tf.string if field.type in TEXT_TYPES else field.type)

    labels = [label] if isinstance(label, str) else list(label or ())
    parts = [_chooser(schema, [name for name in schema if name not in labels] if inputs is None else inputs)]
    parts += [] if label is None else [_chooser(schema, label)]

    def element(row: Row) -> Any:
        return parts[0](row) if label is None else tuple(part(row) for part in parts)

    def elements() -> Iterator[Any]:
        return map(element, rows)

    signature = element({name: spec(field) for name, field in schema.items()})
    dataset = tf.data.Dataset.from_generator(elements, output_signature=signature)
    return dataset if length is None else dataset.apply(tf.data.experimental.assert_cardinality(length))


def _chooser(schema: Schema, columns: str | Sequence[str]) -> Callable[[Row], Any]:
    """One name gives that column's value, and a list a dict."""
    names = select_fields(schema, [columns] if isinstance(columns, str) else columns)
    return lambda row: row[columns] if isinstance(columns, str) else {name: row[name] for name in names}
