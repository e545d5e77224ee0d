"""The columns of a Hugging Face dataset, read from its Arrow table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from feedline._columns.arrow_types import unwrap
from feedline._columns.builder import column_of
from feedline._columns.column import Array, Column
from feedline._columns.schema import Field, type_string
from feedline._formats.memory.frame_columns import (
    ArrowColumn,
    Fitter,
    MediaColumn,
    arrow_columns,
    by_position,
    list_shape,
)
from feedline._formats.memory.frames import Frame, Named
from feedline.errors import InvalidValueError

_TABLE_FORMATS = ("arrow", "pandas", "polars")
_FLOATS = {None: "float64", "numpy": "float32", "torch": "float32"}
"""The type that each format gives floats. All of them give integers as int64, except that NumPy's leaves scalars."""


def reads_by_blocks(dataset: Any) -> bool:
    """False if only its own `__getitem__` can tell the rows, as with a transform."""
    format = dataset.format
    known = format["type"] in _TABLE_FORMATS or (format["type"] in _FLOATS and not format["format_kwargs"])
    partly = format["output_all_columns"] and set(format["columns"]) != set(dataset.column_names)
    own_rows = not type(dataset).__getitem__.__module__.startswith("datasets.")
    return known and not partly and not own_rows and hasattr(dataset, "_indices")


def hugging_face_frame(dataset: Any, *, as_rows: bool) -> Frame:
    """With `as_rows`, a dataset that has no format gives the values of `dataset[i]`, and not the stored ones."""
    format, features, table = dataset.format, dataset.features, dataset.data.table
    names = [name for name in table.column_names if name in format["columns"]]
    stored = format["type"] in _TABLE_FORMATS or (format["type"] is None and not as_rows)
    media = {name: MediaColumn(table[name]) for name in names if _is_media(features[name])}
    # No public name gives the mapping that `select`, `shuffle` and `filter` leave.
    rows = None if dataset._indices is None else unwrap(dataset._indices.column(0)).to_numpy()

    def columns() -> Iterator[Named]:
        for name in names:
            array, shape = table[name], getattr(features[name], "shape", None)
            if stored and name in media:
                yield name, media[name]
            elif field := _plain_field(array, shape, "arrow" if stored else format["type"]):
                yield name, ArrowColumn(array, field=field)
            elif stored:
                yield from arrow_columns([table.field(name)], [array])
            else:
                yield name, _FormattedColumn(dataset, name)

    classes = {name: tuple(features[name].names) for name in names if hasattr(features[name], "int2str")}
    return Frame(columns(), len(dataset), rows, classes, {} if stored else dict(media), immutable=True)


def _is_media(feature: Any) -> bool:
    kind = getattr(feature, "pa_type", None)
    members = {member.name for member in kind} if isinstance(kind, pa.StructType) else None
    return members == {"bytes", "path"} and hasattr(feature, "decode")


def _plain_field(array: Any, shape: tuple[int | None, ...] | None, format: str | None) -> Field | None:
    """For a column with no nulls of numbers or text, of lists of those, or of arrays such as `Array2D`."""
    field, (axes, holds_nulls) = ArrowColumn(array).field, list_shape(array)
    kind = array.type.storage_type if isinstance(array.type, pa.BaseExtensionType) else array.type
    for _ in axes:
        kind = kind.value_type
    if field is None or field.nested or holds_nulls or array.null_count or (len(axes) > 1 and not shape):
        return None
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or (not shape and kind != array.type and not axes):
        return None
    if format == "arrow":
        return Field(type_string(field.type, shape)) if shape else None
    if format == "numpy" and not axes:
        return field
    wider = "int64" if pa.types.is_integer(kind) and kind != pa.uint64() else field.type
    return Field(type_string(_FLOATS[format] if pa.types.is_floating(kind) else wider, shape or axes))


class _FormattedColumn(ArrowColumn):
    """Values that the dataset makes as Python objects, such as dicts, dates, None and decoded images."""

    def __init__(self, dataset: Any, name: str) -> None:
        super().__init__(dataset.data.table[name])
        self.field, self._name = None, name
        self._dataset = dataset.with_format(dataset.format["type"], columns=[name])

    def fitter(self, rows: Array, positions: Array) -> Fitter:
        return by_position(positions, self._read)

    def _read(self, rows: Array) -> Column:
        try:
            return column_of(list(self._dataset[rows.tolist()][self._name]))
        except Exception as error:
            raise InvalidValueError(f"the dataset raised {type(error).__name__}: {error}") from error
