"""MindDataset."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Column, Files, MindRecordSource, Step, below, derive_seed, whole
from feedline._internal import nodes as n
from feedline.compat._bridge import pick, take_rows
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset import samplers
from feedline.compat.mindspore.dataset._base import MappableDataset
from feedline.compat.mindspore.dataset._file_order import finding_files
from feedline.compat.mindspore.dataset._values import names_of, repeated
from feedline.compat.mindspore.dataset.samplers import DistributedSampler, RandomSampler, Sampler, Shuffle, permuted
from feedline.compat.mindspore.mindrecord import config


class MindDataset(MappableDataset):
    """The rows of MindRecord files. One path stands for its whole set, and a list for just those files."""

    def __init__(
        self,
        dataset_files: Files,
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: Any = None,
    ) -> None:
        chosen = samplers.select_sampler(num_samples, sampler, shuffle, num_shards, shard_id)
        names = names_of(columns_list)
        if (padded_sample is None) != (num_padded is None) or (padded_sample is not None and not names):
            raise RuntimeError("padded_sample and num_padded must be given together, and with columns_list")
        if padded_sample is not None and (lacking := [name for name in names or () if name not in padded_sample]):
            raise ValueError(f"padded_sample must have every column of columns_list, and lacks {lacking}")
        with finding_files():
            self._source = MindRecordSource(dataset_files, key=config._key)
        super().__init__(fl.Dataset(n.Read(self._source)), names or list(self._source.schema), chosen)
        self.dataset_files, self.columns_list = dataset_files, names
        self.padded_sample, self.num_padded = padded_sample or {}, whole("num_padded", num_padded or 0)

    def _build(self) -> fl.Dataset:
        names = self.get_col_names()
        classes = [each.class_column for each in _chain(self.sampler) if isinstance(each, samplers.PKSampler)]
        wanted = list(dict.fromkeys(names + classes))
        rows = fl.Dataset(n.Read(self._source.project(wanted))).select(wanted)
        if self.num_padded:
            rows = self._padded(rows, wanted)
        rows = self._sampled(rows, self.sampler, self._seed(shared=self.sampler.is_sharded())).select(names)
        for name in names:
            if self._source.schema[name].type == "bytes":
                rows = rows.transform(name, _OneAxis())
        return rows

    def _padded(self, rows: fl.Dataset, names: Sequence[str]) -> fl.Dataset:
        shards = getattr(self.sampler, "num_shards", 1)
        if (len(rows) + self.num_padded) % shards:
            raise PipelineError(f"{len(rows)} rows and num_padded={self.num_padded} do not divide into {shards} shards")
        schema = self._source.schema
        padding = {name: repeated(self.padded_sample[name], schema[name], self.num_padded) for name in names}
        return fl.concat([rows, fl.from_arrays(padding)])

    def _sampled(self, rows: fl.Dataset, sampler: Sampler, seed: int) -> fl.Dataset:
        """Some samplers mean more here than they do for other sources."""
        sampler = copy.copy(sampler) if isinstance(sampler, RandomSampler | DistributedSampler) else sampler
        if not isinstance(sampler, RandomSampler | DistributedSampler) or sampler.child_sampler:
            return sampler._sample(rows, seed)
        count = sampler.num_samples
        if isinstance(sampler, RandomSampler) and sampler.replacement:
            return pick(rows, lambda total, epoch: below(np.arange(count or total), derive_seed(seed, epoch), total))
        if sampler.shuffle in (Shuffle.FILES, Shuffle.INFILE):
            rows, sampler.shuffle = pick(rows, partial(self._by_file, sampler.shuffle, seed)), False
            if isinstance(sampler, RandomSampler):
                return take_rows(rows, count) if count else rows
        if isinstance(sampler, DistributedSampler) and os.environ.get(_BY_BLOCK, "").lower() == "true":
            rows = rows.shuffle(seed=seed) if sampler.shuffle else rows
            return pick(rows, partial(_block_of_rows, sampler.shard_id, sampler.num_shards, count))
        return sampler._sample(rows, seed)

    def _by_file(self, mode: Shuffle, seed: int, total: int, epoch: int) -> Array:
        ends = np.cumsum([header.rows for header in self._source.headers])
        files = np.split(np.arange(total), ends if self.num_padded else ends[:-1])
        if mode is Shuffle.FILES:
            return np.concatenate(permuted(files, seed, epoch))
        return np.concatenate([permuted(rows, seed, epoch, file) for file, rows in enumerate(files)])


_BY_BLOCK = "MS_DEV_MINDRECORD_SHARD_BY_BLOCK"


def _block_of_rows(shard: int, shards: int, limit: int | None, total: int, epoch: int) -> Array:
    size = -(-total // shards)
    return (np.arange(min(size, limit or size)) + shard * size) % total


def _chain(sampler: Sampler | None) -> Iterator[Sampler]:
    while sampler is not None:
        yield sampler
        sampler = sampler.child_sampler


@dataclass(frozen=True)
class _OneAxis(Step):
    """MindSpore gives a bytes field the shape (1,)."""

    def _apply(self, column: Column, keys: Array) -> Column:
        assert isinstance(column, np.ndarray)
        return column.reshape(-1, 1)

    def _field(self, given: fl.Field) -> fl.Field:
        return fl.Field("bytes[1]")
