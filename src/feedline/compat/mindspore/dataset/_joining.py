"""The rules of `concat`, `zip` and `split`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Column, Step, migration, split_sizes, static_schema
from feedline._internal import nodes as n
from feedline.compat._bridge import shard_rows
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset._values import to_numpy
from feedline.compat.mindspore.dataset.samplers import DistributedSampler, RandomSampler, Sampler


def zipped(inputs: Sequence[fl.Dataset]) -> fl.Dataset:
    """MindSpore starts every `shuffle` from the seed, so the inputs stay paired however many stages each has."""
    seeds: dict[int, Any] = {}

    def paired(node: n.Node, later: int = 0) -> n.Node:
        # It stops at a split, whose other part must find the same order.
        if isinstance(node, n.BufferShuffle):
            return replace(node, input=paired(node.input, later + 1), seed=seeds.setdefault(later, node.seed))
        passes_on = isinstance(node, n.OneToOne | n.Numbered | n.Batch | n.Repeat)
        return node.with_children([paired(node.children[0], later)]) if passes_on else node

    plain = fl.zip(inputs, strict=False)
    if _seeds.chosen is None:
        return plain
    made = fl.zip([fl.Dataset(paired(each._plan)) for each in inputs], strict=False)
    migration.note_released_form(made._plan, plain._plan)
    return made


@dataclass(frozen=True, eq=False)
class _SameKind(Step):
    """Fails if this input's first value differs in type or rank from that of an input before it."""

    place: int
    kinds: dict[int, str]

    def _apply(self, column: Column, keys: Array) -> Column:
        if self.place not in self.kinds and len(column):
            value = np.asarray(to_numpy(next(iter(column))))
            name = {"S": "bytes", "U": "str"}.get(value.dtype.kind, value.dtype.name)
            self.kinds[self.place] = f"{name} with {value.ndim} axes"
        if (first := self.kinds.get(min(self.kinds, default=0))) != self.kinds.get(self.place, first):
            raise PipelineError(f"cannot concat {first} and {self.kinds[self.place]}; cast or reshape one with map")
        return column


def joined(inputs: Sequence[fl.Dataset], names: Sequence[str], sampler: Sampler, seed: int) -> fl.Dataset:
    schemas = [static_schema(each._plan) or {} for each in inputs]
    for name in names:
        if any(name not in schema or schema[name] != schemas[0][name] for schema in schemas):
            kinds: dict[int, str] = {}
            inputs = [each.transform(name, _SameKind(place, kinds)) for place, each in enumerate(inputs)]
    rows = fl.concat(inputs)
    if isinstance(sampler, DistributedSampler):
        # Programs even these shards out themselves, by joining a PaddedDataset.
        return shard_rows(rows, sampler.shard_id, sampler.num_shards, "exact")
    return sampler._sample(rows, seed)


def check_sampler(sampler: Any, batched: bool) -> None:
    if not isinstance(sampler, DistributedSampler | RandomSampler):
        raise TypeError(f"joined datasets take a DistributedSampler or a RandomSampler; got {sampler!r:.60}")
    if sampler.num_samples is not None or (sampler.is_sharded() and sampler.is_shuffled()):
        raise ValueError("the sampler of joined datasets cannot have num_samples, nor both shard and shuffle")
    if batched and sampler.is_sharded():
        raise TypeError("joined datasets must be given their DistributedSampler before they are batched")


def split_counts(sizes: Sequence[int] | Sequence[float], total: int) -> list[int]:
    """Fractions are rounded one by one, and the first part that can makes up the difference."""
    checked = split_sizes(sizes)
    counts = [round(size * total) if isinstance(size, float) else size for size in checked]
    if isinstance(checked[0], float):
        spare = total - sum(counts)
        counts[next((place for place, count in enumerate(counts) if count + spare > 0), 0)] += spare
    if sum(counts) != total or min(counts) < 1:
        raise PipelineError(f"split sizes {list(sizes)} do not divide {total} rows into parts that each have some")
    return counts
