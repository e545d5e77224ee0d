"""A dataset as a real `tf.data.Dataset`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import tensorflow as tf

from feedline._columns.block import Row
from feedline._columns.ragged import Ragged
from feedline._columns.schema import TEXT_TYPES, Schema, refuse_nested, require_columns, select_fields
from feedline._interop.tensorflow.dataset import FeedDataset
from feedline._interop.tensorflow.reader import Feed
from feedline._runtime.iterator import DatasetIterator
from feedline.errors import SchemaError

Columns = str | Sequence[str] | None


def tensorflow_dataset(
    rows: Callable[[], DatasetIterator],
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

    def spec(name: str) -> Any:
        field = fields[name]
        dtype = tf.string if field.type in TEXT_TYPES else field.type
        if name in ragged:
            return tf.RaggedTensorSpec((None, None, *field.shape[2:]), dtype, 1)
        # The last batch may be short, whatever the first ones were.
        return tf.TensorSpec((None, *field.shape[1:]) if batched and field.shape else field.shape, dtype)

    layout = _layout(inputs) if label is None else (_layout(inputs), _layout(label))
    names = tf.nest.flatten(layout)
    feed = _Columns(rows, names, list(map(spec, names)), tf.data.UNKNOWN_CARDINALITY if length is None else length)
    return FeedDataset(feed, tf.nest.map_structure(spec, layout))


class _Columns(Feed):
    def __init__(self, rows: Callable[[], DatasetIterator], names: list[str], specs: list[Any], count: int) -> None:
        super().__init__(specs, count)
        self._rows, self._names = rows, names
        self._ragged = {name for name, spec in zip(names, specs) if isinstance(spec, tf.RaggedTensorSpec)}

    def start(self) -> Callable[[], DatasetIterator]:
        return self._rows

    def values(self, row: Row) -> Sequence[Any]:
        require_columns(row, [name for name in self._names if name not in row])
        if not self._ragged:
            return [row[name] for name in self._names]
        parts = (_parts(name, row[name]) if name in self._ragged else (row[name],) for name in self._names)
        return [part for each in parts for part in each]


def _names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _layout(columns: str | Sequence[str]) -> Any:
    """One name gives that column's value, and a list a dict."""
    return columns if isinstance(columns, str) else {name: name for name in columns}


def _parts(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, Ragged):
        raise SchemaError(
            f"column {name!r} is a Ragged in the first batches, but not in a later one", "Batch them all in one way"
        )
    return value.values, value.offsets
