"""Keeping a dataset's elements, in memory or in a file."""

from __future__ import annotations

import collections
import dataclasses
import json
import os
import uuid
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import feedline as fl
from feedline._internal import Array, CacheFileTable, CacheFileWriter, ShardedSink, migration, properties, write
from feedline._internal import nodes as n
from feedline.compat.tensorflow._data.base import DatasetNode, Name, as_input
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.failures import Unsupported, as_op_error, op_errors
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._ops.files import as_path, file_names
from feedline.ext import Block, Table, TableSource

_SAVED = "elements.feedline"


def _refuse(dataset: DatasetNode, what: str, **arguments: Any) -> None:
    """Any of these arguments that is given, and elements that a cache file cannot hold."""
    for name, value in arguments.items():
        if value is not None:
            raise Unsupported(f"the argument {name} of Dataset.{what} is not supported")
    if not all(isinstance(spec, TensorSpec) for spec in nest.flatten(dataset.element_spec)):
        raise Unsupported(f"{what} supports only dense tensors; got {dataset.element_spec}")


def _in_file(rows: fl.Dataset, path: str, specs: Any, key: str | int | None) -> fl.Dataset:
    if properties.endless(rows._plan):
        return rows
    plan = cast(n.Cache, rows.cache(path, key=key)._plan)
    label = None if key is None else migration.released_cache_label(specs)
    return fl.Dataset(dataclasses.replace(plan, released_label=label))


def cache(dataset: DatasetNode, filename: Any = "", name: Name = None, *, key: str | int | None = None) -> DatasetNode:
    """`key` is that of feedline's own `cache`. TensorFlow has no such argument."""

    def make(rows: fl.Dataset, file: Array) -> fl.Dataset:
        if file.item():
            _refuse(dataset, "a cache file")
            return _in_file(rows, as_path(file.item()), dataset.element_spec, key)
        return rows if properties.endless(rows._plan) else rows.cache()

    return dataset._then("Cache", make, file_names(filename), lineage=dataset._lineage.settled(), cardinality=as_input)


def snapshot(
    dataset: DatasetNode,
    path: Any,
    compression: Any = "AUTO",
    reader_func: Any = None,
    shard_func: Any = None,
    name: Name = None,
) -> DatasetNode:
    """Nothing tells whether another run's pipeline was the same as this one, so the file lasts as long as this does."""
    _refuse(dataset, "snapshot", reader_func=reader_func, shard_func=shard_func)

    def make(rows: fl.Dataset, folder: Array) -> fl.Dataset:
        os.makedirs(as_path(folder.item()), exist_ok=True)
        file = os.path.abspath(os.path.join(as_path(folder.item()), f"{uuid.uuid4().hex}.feedline"))
        kept = _in_file(rows, file, dataset.element_spec, file)
        weakref.finalize(getattr(kept._plan, "kept", kept), Path(file).unlink, missing_ok=True)
        return kept

    return dataset._then("Snapshot", make, file_names(path), lineage=dataset._lineage.settled(), cardinality=as_input)


def save(
    dataset: DatasetNode, path: Any, compression: Any = None, shard_func: Any = None, checkpoint_args: Any = None
) -> None:
    _refuse(dataset, "save", shard_func=shard_func, checkpoint_args=checkpoint_args)
    os.makedirs(folder := as_path(file_names(path).numpy()), exist_ok=True)
    sink = partial(_SavedSink, os.path.join(folder, _SAVED), json.dumps(_described(dataset.element_spec)))
    try:
        write(dataset._now().next_pass()._plan, 0, sink)
    except Exception as error:
        raise as_op_error(error)  # noqa: B904


class _SavedSink(ShardedSink):
    def __init__(self, path: str, label: str) -> None:
        self._label = label
        super().__init__(path, shards=1, overwrite=True)

    def _open(self, shard: int) -> None:
        super()._open(shard)
        self._writer = CacheFileWriter(cast(BinaryIO, self._output), self._label)

    def encode(self, block: Block) -> Block:
        return block

    def _add(self, encoded: Block) -> None:
        self._writer.append(encoded)

    def _finish(self) -> None:
        self._writer.finish()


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
    with op_errors():
        table = CacheFileTable(os.path.join(folder, _SAVED))
    saved = _specs(json.loads(table.label))
    if element_spec is not None:
        ours, theirs = nest.flatten(saved), nest.flatten(element_spec)
        if len(ours) != len(theirs) or not all(map(TensorSpec.is_compatible_with, ours, theirs)):
            raise ValueError(f"{folder} holds elements of {saved}, not of {element_spec}")
    specs = saved if element_spec is None else element_spec
    return DatasetNode("Load", specs, lambda: fl.Dataset(n.Read(_Saved(table))))


def _described(specs: Any) -> dict[str, Any]:
    if isinstance(specs, TensorSpec):
        return {"shape": specs.shape._dims, "dtype": specs.dtype.name}
    if isinstance(specs, Mapping):
        return {"keys": list(specs), "items": list(map(_described, specs.values()))}
    fields = getattr(specs, "_fields", None)
    return {"type": type(specs).__name__, "fields": fields, "items": list(map(_described, specs))}


def _specs(described: dict[str, Any]) -> Any:
    if "dtype" in described:
        return TensorSpec(described["shape"], described["dtype"])
    items = list(map(_specs, described["items"]))
    if "keys" in described:
        return dict(zip(described["keys"], items))
    return collections.namedtuple(described["type"], described["fields"])(*items) if described["fields"] else (*items,)
