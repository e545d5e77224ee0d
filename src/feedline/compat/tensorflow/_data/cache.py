"""Keeping a dataset's elements, in memory or in a file."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
import os
import uuid
import weakref
from collections.abc import Mapping
from typing import Any

import feedline as fl
from feedline._internal import (
    LOOKAHEAD,
    Array,
    CacheFileTable,
    CacheFileWriter,
    SkippedRows,
    Table,
    TableSource,
    Transaction,
    open_stream,
    prepare,
    properties,
    released_cache_label,
    short_run,
    target_path,
)
from feedline._internal import nodes as n
from feedline.compat.tensorflow._data.base import DatasetNode
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.failures import Unsupported, as_op_error
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._ops.files import as_path, file_names

_SAVED = "elements.feedline"


def _require_dense(dataset: DatasetNode, what: str) -> None:
    if not all(isinstance(spec, TensorSpec) for spec in nest.flatten(dataset.element_spec)):
        raise Unsupported(f"{what} supports only dense tensors; got {dataset.element_spec}")


def _in_file(rows: fl.Dataset, path: str, specs: Any, key: str | int | None) -> fl.Dataset:
    if properties.endless(rows._plan):
        return rows
    plan = rows.cache(path, key=key)._plan
    assert isinstance(plan, n.Cache)
    return fl.Dataset(plan if key is None else dataclasses.replace(plan, released_label=released_cache_label(specs)))


def cache(dataset: DatasetNode, filename: Any, key: str | int | None) -> DatasetNode:
    def make(rows: fl.Dataset, name: Array) -> fl.Dataset:
        if name.item():
            _require_dense(dataset, "a cache file")
            return _in_file(rows, as_path(name.item()), dataset.element_spec, key)
        return rows if properties.endless(rows._plan) else rows.cache()

    return dataset._then("Cache", make, file_names(filename), lineage=dataset._lineage.settled())


def snapshot(dataset: DatasetNode, path: Any) -> DatasetNode:
    """Nothing tells whether another run's pipeline was the same as this one, so the file lasts as long as this does."""
    _require_dense(dataset, "snapshot")

    def make(rows: fl.Dataset, folder: Array) -> fl.Dataset:
        os.makedirs(as_path(folder.item()), exist_ok=True)
        file = os.path.abspath(os.path.join(as_path(folder.item()), f"{uuid.uuid4().hex}.feedline"))
        kept = _in_file(rows, file, dataset.element_spec, file)
        weakref.finalize(getattr(kept._plan, "kept", kept), _remove, file)
        return kept

    return dataset._then("Snapshot", make, file_names(path), lineage=dataset._lineage.settled())


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def save(dataset: DatasetNode, path: Any) -> None:
    _require_dense(dataset, "save")
    folder, skipped = as_path(file_names(path).numpy()), SkippedRows()
    os.makedirs(folder, exist_ok=True)
    transaction = Transaction([target_path(os.path.join(folder, _SAVED))], overwrite=True)
    try:
        with open(transaction.temporaries[0], "xb") as file, short_run(skipped, batch_hint=LOOKAHEAD) as context:
            writer = CacheFileWriter(file, json.dumps(_described(dataset.element_spec)))
            plan = prepare(dataset._now().next_pass()._plan)
            for block in skipped.good_blocks(open_stream(plan, context, None)):
                writer.append(block)
            writer.finish()
        transaction.commit()
    except Exception as error:
        raise as_op_error(error)  # noqa: B904
    finally:
        transaction.discard()


class _Saved(TableSource):
    name = "load"

    def __init__(self, table: CacheFileTable) -> None:
        self._table, self.schema = table, None

    def describe(self) -> str:
        return self._table.path

    def digests(self) -> list[tuple[str, str]]:
        from feedline._internal import file_digests

        return [(self._table.path, file_digests([self._table.path])[0])]

    def open_table(self) -> Table:
        return self._table


def load(path: Any, element_spec: Any) -> DatasetNode:
    folder = as_path(file_names(path).numpy())
    if os.path.exists(os.path.join(folder, "snapshot.metadata")) and not os.path.exists(os.path.join(folder, _SAVED)):
        raise Unsupported(f"Dataset.load reads only what feedline's Dataset.save wrote; {folder} is from TensorFlow")
    try:
        table = CacheFileTable(os.path.join(folder, _SAVED))
    except Exception as error:
        raise as_op_error(error)  # noqa: B904
    saved = _specs(json.loads(table.label))
    if element_spec is not None:
        ours, theirs = nest.flatten(saved), nest.flatten(element_spec)
        if len(ours) != len(theirs) or not all(map(TensorSpec.is_compatible_with, ours, theirs)):
            raise ValueError(f"{folder} holds elements of {saved}, not of {element_spec}")
    return DatasetNode(
        "Load", saved if element_spec is None else element_spec, lambda: fl.Dataset(n.Read(_Saved(table)))
    )


def _described(specs: Any) -> dict[str, Any]:
    if isinstance(specs, TensorSpec):
        return {"shape": specs.shape._dims, "dtype": specs.dtype.name}
    if isinstance(specs, Mapping):
        return {"keys": list(specs), "items": list(map(_described, specs.values()))}
    return {
        "type": type(specs).__name__,
        "fields": getattr(specs, "_fields", None),
        "items": list(map(_described, specs)),
    }


def _specs(described: dict[str, Any]) -> Any:
    if "dtype" in described:
        return TensorSpec(described["shape"], described["dtype"])
    items = list(map(_specs, described["items"]))
    if "keys" in described:
        return dict(zip(described["keys"], items))
    return collections.namedtuple(described["type"], described["fields"])(*items) if described["fields"] else (*items,)
