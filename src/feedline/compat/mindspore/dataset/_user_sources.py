"""Datasets of the user's own objects and arrays."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import (
    Block,
    IndexedSource,
    IteratedSource,
    Padding,
    Row,
    as_value,
    migration,
    properties,
    whole,
)
from feedline._internal import nodes as n
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.common.dtype import pytype_to_dtype
from feedline.compat.mindspore.dataset._base import MappableDataset
from feedline.compat.mindspore.dataset._batching import stacked
from feedline.compat.mindspore.dataset._draws import for_item
from feedline.compat.mindspore.dataset._schema import Schema
from feedline.compat.mindspore.dataset._session import PerIterator, Session
from feedline.compat.mindspore.dataset._values import from_user, names_of, to_numpy
from feedline.compat.mindspore.dataset._workers import Workers
from feedline.compat.mindspore.dataset.samplers import select_sampler
from feedline.ext import read

_END = object()


def _boxes_array(item: list[Any]) -> bool:
    return len(item) == 1 and isinstance(item[0], np.ndarray)


class _Named:
    """Gives the items of a source as rows."""

    def __init__(self, source: Any, names: Sequence[str], types: Sequence[Any] | None) -> None:
        self._source, self._names = source, names
        self._types = [pytype_to_dtype(each) for each in types or ()]
        self.__name__ = getattr(source, "__name__", type(source).__name__)

    def row(self, item: Any) -> Row:
        several = isinstance(item, tuple) or (isinstance(item, list) and (len(self._names) > 1 or _boxes_array(item)))
        values = list(map(from_user, item)) if several else [from_user(item)]
        if len(values) != len(self._names):
            raise PipelineError(f"the source gave {len(values)} values for the columns {list(self._names)}")
        for name, value, wanted in zip(self._names, values, self._types) if self._types else ():
            if (found := pytype_to_dtype(np.asarray(value).dtype)) is not wanted:
                raise PipelineError(f"column_types says that {name!r} is {wanted}, but the source gave {found}")
        return dict(zip(self._names, values))


class _Indexed(_Named):
    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Row:
        source = self._source
        return self.row(source[index] if _seeds.chosen is None else for_item(index, operator.getitem, source, index))

    def at(self, row: Row) -> Row:
        return self[int(row["id"])]


class _Iterated(_Named):
    def __iter__(self) -> Iterator[Row]:
        source, count = self._source, 0
        items = iter(source if isinstance(source, Iterable) else source())
        if _seeds.chosen is not None:
            items = _each_for_its_item(items)
        for item in items:
            count += 1
            yield self.row(item)
        if isinstance(source, Sized) and count != len(source):
            raise PipelineError(f"the source gave {count} rows, but its __len__ says {len(source)}")


def _each_for_its_item(items: Iterator[Any]) -> Iterator[Any]:
    for number in itertools.count():
        if (item := for_item(number, next, items, _END)) is _END:
            return
        yield item


class _SizedSource(IteratedSource):
    def count(self) -> Any:
        return len(self.given._source)


class _Replayed:
    """Keeps what a generator has given, since it cannot start again for the next epoch."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._failure: Exception | None = None
        (self._start,) = itertools.tee(map(copy.deepcopy, items), 1)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from copy.copy(self._start)
        except Exception as error:
            self._failure = error
        if self._failure is not None:
            raise self._failure


@dataclasses.dataclass
class _Batches:
    """The batches that a batch sampler names, as items of a source."""

    rows: _Indexed
    sampler: Iterable[Iterable[int]]
    collate: Callable[..., Any] | None

    def indices(self) -> Iterator[Iterable[int]]:
        return itertools.islice(self.sampler, len(self.sampler) if isinstance(self.sampler, Sized) else None)

    def item(self, rows: Sequence[Row]) -> Any:
        columns = {name: [to_numpy(as_value(row[name])) for row in rows] for name in self.rows._names}
        return self.collate(*columns.values()) if self.collate else tuple(stacked(columns, Padding()).values())

    def __iter__(self) -> Iterator[Any]:
        return (self.item([self.rows[index] for index in indices]) for indices in self.indices())


class _BatchSource(IteratedSource, PerIterator):
    pinned_stays = True

    def __init__(self, batches: _Batches, workers: Workers) -> None:
        super().__init__(_Iterated(batches, batches.rows._names, None))
        self._batches, self._workers = batches, workers

    def bind(self, node: n.Read, session: Session) -> n.Node:
        if session.sizing and isinstance(self._batches.sampler, Sized):
            return fl.range(len(self._batches.sampler))._plan
        batches = dataclasses.replace(self._batches, sampler=session.copy_of(self._batches.sampler))
        if session.asking or not self._workers.parallel:
            return n.Read(_BatchSource(batches, self._workers))
        fetch = session.own(self._workers.map(fl.range(0), batches.rows.at)._plan)

        def batch(number: int, group: Block) -> Row:
            return self.given.row(batches.item(list(group.rows())))  # type: ignore[no-any-return]

        def epoch(_: int) -> n.Node:
            groups = list(map(list, batches.indices()))
            ids = fl.from_arrays({"id": np.fromiter(itertools.chain(*groups), np.int64)})
            return n.Window(fetch.with_children([ids._plan]), batch, lambda number: len(groups[number]))

        return n.Deferred(node, epoch)


def _streamed(source: Any, names: Sequence[str], types: Sequence[Any] | None) -> fl.Dataset:
    rows = _Iterated(_replayable(source), names, types)
    return read(_SizedSource(rows)) if isinstance(source, Sized) else fl.from_source(rows)


def _replayable(source: Any) -> Any:
    """The user's own iterators start again in `__iter__`; Python's never do."""
    one_shot = isinstance(source, Iterator) and type(source).__module__ in ("builtins", "itertools")
    return _Replayed(source) if one_shot else source


def _indexed(rows: _Indexed, workers: Workers) -> fl.Dataset:
    only_looks_up = type(rows._source) in (list, tuple, range, np.ndarray)
    source = IndexedSource(rows, rows._source)
    if only_looks_up or not workers.parallel:
        return read(source)
    numbers = fl.range(len(rows))
    migration.note_single_reader(properties.sources(numbers._plan)[0], source)
    return workers.map(numbers, rows.at)


def _declared(schema: Any) -> tuple[list[str], list[Any]]:
    """The column names and types of a Schema, or of the file that holds one."""
    columns = (schema if isinstance(schema, Schema) else Schema(schema))._content["columns"] or []
    return [column["name"] for column in columns], [column["type"] for column in columns]


class GeneratorDataset(MappableDataset):
    _batch_sampler: Any = None

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str] | None = None,
        column_types: Sequence[Any] | None = None,
        schema: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: Any = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Any = None,
        collate_fn: Any = None,
    ) -> None:
        names, types = (names_of(column_names), column_types) if schema is None else _declared(schema)
        if not names:
            raise ValueError("GeneratorDataset needs column_names or a schema")
        if types is not None and len(types) != len(names):
            raise ValueError(f"there are {len(names)} column_names, but {len(types)} column_types")
        several = whole("num_parallel_workers", num_parallel_workers, 1) > 1
        workers = Workers(num_parallel_workers, python_multiprocessing and several, source=True)
        seeks = hasattr(source, "__getitem__") and hasattr(source, "__len__")
        if not seeks and not (isinstance(source, Iterable) or callable(source)):
            if hasattr(source, "__getitem__"):
                raise PipelineError("a source with __getitem__ needs __len__ too")
            raise TypeError(f"the source must be indexable, iterable or a generator function; got {source!r:.60}")
        if not seeks and any(each is not None for each in (sampler, batch_sampler, num_shards)):
            raise ValueError("a sampler or shards need a source with __getitem__ and __len__")
        if batch_sampler is not None:
            if any(each is not None for each in (num_samples, shuffle, sampler, num_shards, shard_id)):
                raise ValueError("batch_sampler cannot be given with num_samples, shuffle, a sampler or shards")
            self._batch_sampler = _replayable(batch_sampler)
            batches = _Batches(_Indexed(source, names, types), self._batch_sampler, collate_fn)
            rows, shuffle = read(_BatchSource(batches, workers)), False
        elif collate_fn is not None:
            raise ValueError("collate_fn needs a batch_sampler")
        elif seeks:
            rows = _indexed(_Indexed(source, names, types), workers)
        else:
            rows, shuffle = _streamed(source, names, types), False
        super().__init__(rows, names, select_sampler(num_samples, sampler, shuffle, num_shards, shard_id))
        self.source, self.column_names, self._batch_size = source, names, None if batch_sampler is None else -1
        self.source_len = len(source) if isinstance(source, Sized) else -1

    def _copy_samplers(self, session: Session) -> None:
        super()._copy_samplers(session)
        session.copy_of(self._batch_sampler)


def _sliced(column: Any) -> Any:
    try:
        return np.asarray(column)
    except ValueError:
        return [np.asarray(row) for row in column]


class NumpySlicesDataset(MappableDataset):
    def __init__(
        self,
        data: Any,
        column_names: str | Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: Any = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        data = dict(data.items()) if hasattr(data, "items") else data
        columns = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, tuple) else [data]
        default = list(data) if isinstance(data, Mapping) else [f"column_{place}" for place in range(len(columns))]
        names = names_of(column_names) or default
        if len(names) != len(columns):
            raise ValueError(f"there are {len(columns)} columns of data, but {len(names)} column_names")
        if len(lengths := {len(column) for column in columns}) != 1 or 0 in lengths:
            raise ValueError(f"every column must have the same number of rows, and at least one; got {lengths}")
        rows = fl.from_arrays({name: _sliced(column) for name, column in zip(names, columns)})
        super().__init__(rows, names, select_sampler(num_samples, sampler, shuffle, num_shards, shard_id))


class PaddedDataset(GeneratorDataset):
    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("padded_samples cannot be empty")
        names = list(padded_samples[0])
        super().__init__([tuple(sample[name] for name in names) for sample in padded_samples], names, shuffle=False)
