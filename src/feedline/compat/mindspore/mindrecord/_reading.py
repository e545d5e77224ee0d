"""FileReader and MindPage."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Decoder, Files, MindRecordSource, Read, select_fields
from feedline.compat._bridge import pick
from feedline.compat.mindspore._failures import PipelineError, running, unsupported
from feedline.compat.mindspore.mindrecord import config
from feedline.compat.mindspore.mindrecord._writing import unrounded
from feedline.compat.mindspore.mindrecord.common.exceptions import (
    MRMDefineCategoryError,
    ParamTypeError,
    ParamValueError,
)


class _Unrounded(MindRecordSource):
    def _choose(self, columns: Sequence[str]) -> None:
        header = dataclasses.replace(self._model, specs=unrounded(self._model.specs))
        self.schema, self._decoder = select_fields(header.schema, columns), Decoder(header, columns)


class _Records:
    def __init__(self, file_name: Files, num_consumer: int = 4, columns: list[str] | None = None) -> None:
        if not isinstance(num_consumer, int) or num_consumer < 1:
            raise ParamValueError(f"num_consumer must be a positive whole number; got {num_consumer!r:.60}")
        if not isinstance(columns, list | None):
            raise ParamTypeError(f"columns must be a list of field names; got {columns!r:.60}")
        with running():
            source = _Unrounded(file_name, columns or None, key=config._key)
        self._header, self._rows = source._model, fl.Dataset(Read(source))
        self._names = sorted(source.schema, key=lambda name: (self._header.specs[name].is_blob, name))

    def _as_dicts(self, rows: fl.Dataset) -> Iterator[dict[str, Any]]:
        """Scalars come first, as Python's own values."""
        specs = self._header.specs
        numbers = [name for name in self._names if not specs[name].is_blob and specs[name].type != "string"]
        with running():
            for row in rows.select(self._names):
                for name in numbers:
                    row[name] = row[name].item()
                yield row


class FileReader(_Records):
    """The records of a MindRecord dataset, in order."""

    def __init__(
        self, file_name: Files, num_consumer: int = 4, columns: list[str] | None = None, operator: None = None
    ) -> None:
        if operator is not None:
            raise unsupported("FileReader's operator")
        super().__init__(file_name, num_consumer, columns)
        self._unread = self._as_dicts(self._rows)

    def get_next(self) -> Iterator[dict[str, Any]]:
        """The records that no earlier call has given."""
        return (record for record in self._unread)

    def close(self) -> None:
        self._unread = iter(())

    def schema(self) -> dict[str, dict[str, Any]]:
        return {name: spec.to_json() for name, spec in self._header.specs.items()}

    def len(self) -> int:
        with running():
            return len(self._rows)


class MindPage(_Records):
    """Pages of the records that share a value of an index field."""

    def __init__(self, file_name: Files, num_consumer: int = 4) -> None:
        super().__init__(file_name, num_consumer)
        self._field: str | None = None
        self._positions: dict[str, Array] = {}

    @property
    def candidate_fields(self) -> list[str]:
        return list(self._header.index_fields)

    @property
    def category_field(self) -> str | None:
        return self._field

    @category_field.setter
    def category_field(self, name: str) -> None:
        if not name or not isinstance(name, str):
            raise ParamTypeError(f"category_field must be a field's name; got {name!r:.60}")
        if name not in self.candidate_fields:
            raise MRMDefineCategoryError(f"{name!r} is not one of the index fields, {self.candidate_fields}")
        positions: dict[str, list[int]] = {}
        with running():
            for position, row in enumerate(self._rows.select(name)):
                positions.setdefault(str(row[name]), []).append(position)
        self._field, self._positions = name, {value: np.array(positions[value]) for value in sorted(positions)}

    def _categories(self) -> dict[str, Array]:
        if self._field is None:
            raise PipelineError("there is no category_field", f"first set it to one of {self.candidate_fields}")
        return self._positions

    def read_category_info(self) -> str:
        """JSON that gives each category's id, name and number of records."""
        found = [
            {"count": len(rows), "id": n, "name": name} for n, (name, rows) in enumerate(self._categories().items())
        ]
        return json.dumps({"categories": found, "key": f"{self._field}_0"}, ensure_ascii=False, separators=(",", ":"))

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[dict[str, Any]]:
        _check_at_least(0, category_id=category_id)
        if category_id >= len(names := list(self._categories())):
            raise PipelineError(f"there is no category {category_id}, as there are only {len(names)}")
        return self.read_at_page_by_name(names[category_id], page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[dict[str, Any]]:
        if not isinstance(category_name, str):
            raise ParamValueError(f"category_name must be a str; got {category_name!r:.60}")
        _check_at_least(0, page=page)
        _check_at_least(1, num_row=num_row)
        rows = self._categories().get(category_name, np.empty(0))
        if not len(chosen := rows[page * num_row : (page + 1) * num_row]):
            raise PipelineError(f"category {category_name!r} has {len(rows)} records, and so no page {page}")
        return list(self._as_dicts(pick(self._rows, lambda *_: chosen)))


def _check_at_least(least: int, **arguments: int) -> None:
    for name, value in arguments.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise ParamValueError(f"{name} must be a whole number, at least {least}; got {value!r:.60}")
