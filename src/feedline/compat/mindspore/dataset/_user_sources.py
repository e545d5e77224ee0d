"""Datasets of the user's own objects and arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.block import Row
from feedline.compat.mindspore._failures import PipelineError, unsupported
from feedline.compat.mindspore.common.dtype import pytype_to_dtype
from feedline.compat.mindspore.dataset._sampling import MappableDataset, select_sampler
from feedline.compat.mindspore.dataset._values import from_user, names_of


class _Named:
    """Gives the items of a source as rows."""

    def __init__(self, source: Any, names: Sequence[str], types: Sequence[Any] | None) -> None:
        self._source, self._names = source, names
        self._types = [pytype_to_dtype(each) for each in types or ()]
        self.__name__ = getattr(source, "__name__", type(source).__name__)

    def row(self, item: Any) -> Row:
        several = isinstance(item, tuple) or (isinstance(item, list) and len(self._names) > 1)
        values = [from_user(value) for value in (item if several else (item,))]
        if len(values) != len(self._names):
            raise PipelineError(f"the source gave {len(values)} values for the columns {list(self._names)}")
        for name, value, wanted in zip(self._names, values, self._types):
            if (found := pytype_to_dtype(np.asarray(value).dtype)) is not wanted:
                raise PipelineError(f"column_types says that {name!r} is {wanted}, but the source gave {found}")
        return dict(zip(self._names, values))


class _Indexed(_Named):
    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Row:
        return self.row(self._source[index])


class _Iterated(_Named):
    def __iter__(self) -> Iterator[Row]:
        return map(self.row, self._source if isinstance(self._source, Iterable) else self._source())


class GeneratorDataset(MappableDataset):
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
        for name, value in {"schema": schema, "batch_sampler": batch_sampler, "collate_fn": collate_fn}.items():
            if value is not None:
                raise unsupported(f"GeneratorDataset's {name}")
        if not (names := names_of(column_names)):
            raise ValueError("GeneratorDataset needs column_names")
        self.source = source
        seeks = hasattr(source, "__getitem__") and hasattr(source, "__len__")
        if not seeks and not (isinstance(source, Iterable) or callable(source)):
            raise TypeError(f"the source must be indexable, iterable or a generator function; got {source!r:.60}")
        if not seeks and (sampler is not None or num_shards is not None):
            raise ValueError("a sampler or shards need a source with __getitem__ and __len__")
        rows = fl.from_source((_Indexed if seeks else _Iterated)(source, names, column_types))
        super().__init__(rows, names, select_sampler(num_samples, sampler, seeks and shuffle, num_shards, shard_id))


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
        columns = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, tuple) else [data]
        default = list(data) if isinstance(data, Mapping) else [f"column_{place}" for place in range(len(columns))]
        names = names_of(column_names) or default
        if len(names) != len(columns):
            raise ValueError(f"there are {len(columns)} columns of data, but {len(names)} column_names")
        if len(lengths := {len(column) for column in columns}) != 1 or 0 in lengths:
            raise ValueError(f"every column must have the same number of rows, and at least one; got {lengths}")
        rows = fl.from_arrays({name: np.asarray(column) for name, column in zip(names, columns)})
        super().__init__(rows, names, select_sampler(num_samples, sampler, shuffle, num_shards, shard_id))


class PaddedDataset(GeneratorDataset):
    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise ValueError("padded_samples cannot be empty")
        names = list(padded_samples[0])
        super().__init__([tuple(sample[name] for name in names) for sample in padded_samples], names, shuffle=False)
