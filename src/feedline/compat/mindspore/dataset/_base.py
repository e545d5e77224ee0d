"""The Dataset, and the stages that its operations make."""

from __future__ import annotations

import bisect
import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, Row, check_distinct, flag, function, renamed, whole, write
from feedline._internal import nodes as n
from feedline.compat._bridge import skip_rows, take_rows
from feedline.compat._splitting import Lineage
from feedline.compat.mindspore._failures import PipelineError, running, unsupported
from feedline.compat.mindspore.dataset import _batching, _joining, _map_options
from feedline.compat.mindspore.dataset._map_stages import mapped
from feedline.compat.mindspore.dataset._node import DatasetNode, Names
from feedline.compat.mindspore.dataset._operation import flattened
from feedline.compat.mindspore.dataset._session import Session
from feedline.compat.mindspore.dataset._values import names_of, to_numpy
from feedline.compat.mindspore.dataset._workers import Workers
from feedline.compat.mindspore.dataset.samplers import Sampler, SequentialSampler, as_sampler
from feedline.compat.mindspore.mindrecord import config as mindrecord_config

Columns = Callable[[], list[str]]


class Dataset(DatasetNode):
    """MindSpore's operations. Each gives a new dataset, and reads nothing."""

    def _then(
        self,
        stage: Callable[[fl.Dataset, _Stage], fl.Dataset],
        columns: Columns | None = None,
        kind: type[_Stage] | None = None,
        lineage: Lineage | None = None,
    ) -> _Stage:
        names = columns or self.get_col_names
        return (kind or _Stage)([self], lambda made: stage(self._native(), made), names, lineage)

    def map(
        self,
        operations: Any,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        *,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
        cache: Any = None,
        callbacks: Any = None,
        offload: bool | None = None,
        column_order: Names | None = None,
    ) -> Dataset:
        flat = flattened(operations if isinstance(operations, list | tuple) else [operations])
        if not flat:
            raise ValueError("map needs at least one operation")
        given, named = names_of(input_columns), names_of(output_columns)
        workers = Workers(num_parallel_workers, python_multiprocessing)
        listeners = _map_options.listeners(callbacks)

        def stage(rows: fl.Dataset, made: _Stage) -> fl.Dataset:
            inputs = self._existing(given)
            apply = partial(
                mapped, operations=flat, inputs=inputs, outputs=named or inputs, seed=made._seed(), workers=workers
            )
            return _map_options.calling_back(rows, partial(_map_options.with_error_mode, apply), listeners, made)

        made = self._then(stage, lambda: self._replaced(self._existing(given), named), MapDataset, self._lineage)
        return made._ordered(column_order)

    def _ordered(self, column_order: Names | None) -> Dataset:
        return self if column_order is None else self.project(column_order)

    def _replaced(self, inputs: Sequence[str], outputs: Sequence[str] | None) -> list[str]:
        """Outputs take the places of as many inputs, and otherwise come first."""
        known, outputs = self.get_col_names(), outputs or inputs
        if len(inputs) == len(outputs):
            return renamed(known, dict(builtins.zip(inputs, outputs)))
        check_distinct(names := [*outputs, *(name for name in known if name not in inputs)])
        return names

    def _on_columns(self, call: Callable[..., Any], names: Sequence[str] | None) -> Callable[[Row], Any]:
        names = self.get_col_names() if names is None else self._existing(names)
        return lambda row: call(*(to_numpy(row[name]) for name in names))

    def filter(
        self, predicate: Callable[..., Any], input_columns: Names | None = None, num_parallel_workers: int | None = None
    ) -> Dataset:
        predicate, names = function("filter", predicate), names_of(input_columns)
        return self._then(lambda rows, _: rows.filter(self._on_columns(predicate, names)))

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        def inner_rows(*values: Any) -> Iterator[Row]:
            if not isinstance(inner := func(*values), Dataset):
                raise TypeError(f"flat_map's function must return a Dataset; got {inner!r:.60}")
            return iter(inner._native().select(inner.get_col_names()).epoch(0))

        function("flat_map", func)
        return _Stage([self], lambda _: self._native().flat_map(self._on_columns(inner_rows, None)), None)

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        if not isinstance(result := function("apply", apply_func)(self), Dataset):
            raise TypeError(f"apply's function must return a Dataset; got {result!r:.60}")
        return result

    def project(self, columns: Names) -> Dataset:
        if not (names := names_of(columns)):
            raise ValueError("project needs at least one column")
        checked = partial(self._existing, names)
        return self._then(lambda rows, _: rows.select(checked()), checked, lineage=self._lineage)

    def rename(self, input_columns: Names, output_columns: Names) -> Dataset:
        old, new = names_of(input_columns) or [], names_of(output_columns) or []
        if len(old) != len(new):
            raise ValueError(f"rename needs a new name for each old one; got {old} and {new}")
        names = dict(builtins.zip(old, new))
        return self._then(
            lambda rows, _: rows.rename(names), lambda: renamed(self.get_col_names(), names), lineage=self._lineage
        )

    def shuffle(self, buffer_size: int) -> Dataset:
        size = whole("buffer_size", buffer_size, 2)
        made = self._then(lambda rows, made: rows.shuffle(seed=made._seed(), buffer=size))
        made._lineage, made._shuffles = self._lineage.shuffled(), True
        return made

    def skip(self, count: int) -> Dataset:
        return self._cut(whole("count", count), takes=False)

    def take(self, count: int = -1) -> Dataset:
        if _count_or_all(count) == -1:
            return self._then(lambda rows, _: rows, lineage=self._lineage)
        return self._cut(int(count), takes=True)

    def _cut(self, count: int, *, takes: bool) -> Dataset:
        lineage, cut = self._lineage.cut(count, takes=takes)

        def build(made: _Stage) -> fl.Dataset:
            if self._reshuffles():
                return cut.rows(self._native)
            return (take_rows if takes else skip_rows)(self._native(), count)

        return _Stage([self], build, self.get_col_names, lineage)

    def repeat(self, count: int | None = None) -> Dataset:
        times = -1 if count is None else _count_or_all(count)
        lineage = None if times == 1 else self._lineage.settled()
        made = self._then(lambda rows, _: rows.repeat(None if times == -1 else times), None, RepeatDataset, lineage)
        made._repeat_count = times
        return made

    def batch(
        self,
        batch_size: _batching.Size,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
        column_order: Names | None = None,
        pad_info: _batching.PadInfo | None = None,
    ) -> Dataset:
        given, named = names_of(input_columns), names_of(output_columns)
        if per_batch_map is None:
            if given is not None:
                raise ValueError("input_columns needs per_batch_map")
            return self.padded_batch(batch_size, drop_remainder, pad_info=pad_info)._ordered(column_order)
        if pad_info is not None:
            raise ValueError("pad_info and per_batch_map cannot be given together")
        size, call = _batching.fixed_size(batch_size, drop_remainder), function("per_batch_map", per_batch_map)
        workers = Workers(num_parallel_workers, python_multiprocessing)

        def inputs() -> list[str]:
            return self.get_col_names() if given is None else self._existing(given)

        def stage(rows: fl.Dataset, made: _Stage) -> fl.Dataset:
            finish = partial(_batching.mapped_batch, call, inputs(), named or inputs())
            return _batching.groups(rows, batch_size, drop_remainder, finish, made, workers)

        made = self._then(stage, lambda: self._replaced(inputs(), named), BatchDataset)
        made._batch_size, made._counted_as = size, self.batch(size, drop_remainder) if size > 0 else None
        return made._ordered(column_order)

    def padded_batch(
        self,
        batch_size: _batching.Size,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: _batching.PadInfo | None = None,
    ) -> Dataset:
        size, info = _batching.fixed_size(batch_size, drop_remainder), pad_info or {}
        padding = _batching.padding_of(pad_info)

        def stage(rows: fl.Dataset, made: _Stage) -> fl.Dataset:
            if size > 0:
                batches = fl.Dataset(n.Batch(rows._plan, size, drop_remainder, padding))
            else:
                batches = _batching.groups(
                    rows, batch_size, drop_remainder, lambda group, _: _batching.stacked(group, padding), made
                )
            if not info:
                return batches
            self._existing(list(info))
            return batches.map(partial(_batching.fit_shapes, pad_info=info))

        made = self._then(stage, None, BatchDataset, self._lineage.batched(size) if size > 0 else None)
        made._batch_size = size
        return made

    def bucket_batch_by_length(
        self,
        column_names: Sequence[str],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: _batching.PadInfo | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        names, edges = names_of(column_names), list(bucket_boundaries)
        if edges != sorted(set(edges)) or len(bucket_batch_sizes) != len(edges) + 1:
            raise ValueError("bucket_boundaries must rise, and bucket_batch_sizes must have one more entry")
        sizes = [whole("a batch size", size, 1) for size in bucket_batch_sizes]

        def stage(rows: fl.Dataset, _: _Stage) -> fl.Dataset:
            length = self._on_columns(element_length_function or len, names)
            batch = partial(_batching.bucket_batch, edges, pad_info or {}, pad_to_bucket_boundary)

            def buckets(block: Block) -> Array:
                return np.array([bisect.bisect_right(edges, length(row)) for row in block.rows()])

            return fl.Dataset(n.GroupBy(rows._plan, batch, buckets, lambda key, _: sizes[key], bool(drop_remainder)))

        return self._then(stage)

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return _Concat([self, *_several("concat", datasets)])

    __add__ = concat

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return zip((self, *_several("zip", datasets)))

    def split(self, sizes: Sequence[int] | Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        if self.is_sharded():
            raise PipelineError("a sharded dataset cannot be split; split first, then call use_sampler on each part")
        counts = _joining.split_counts(sizes, self.get_dataset_size())
        self._share_seeds()
        # Fixed now, so that a later set_seed cannot move rows from one part to another.
        parts = self._native().split(counts, self._seed() if flag("randomize", randomize) else None)
        return tuple(_Part(self, part) for part in parts)

    def save(self, file_name: str, num_files: int = 1, file_type: str = "mindrecord") -> None:
        from feedline._internal import MOST_SHARDS, MindRecordSink

        if file_type != "mindrecord":
            raise ValueError(f"file_type must be 'mindrecord'; got {file_type!r:.60}")
        if whole("num_files", num_files, 1) > MOST_SHARDS:
            raise ValueError(f"num_files must be at most {MOST_SHARDS}; got {num_files}")
        mindrecord_config._refuse_encrypting()
        with running():
            names = {name: name.replace("/", "_") for name in self.get_col_names()}
            session = Session()
            rows = session.bound(self._next_epoch()).select(list(names)).rename(names)
            # The rows decide the schema, not the plan, so that the first axis may vary as in MindSpore's files.
            write(rows._plan, 0, partial(MindRecordSink, file_name, shards=num_files))

    def build_vocab(self, *arguments: Any, **options: Any) -> Any:
        """`text.Vocab.from_dataset` of this dataset."""
        from feedline.compat.mindspore.dataset.text import Vocab

        return Vocab.from_dataset(self, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else unsupported(f"Dataset.{name}")


class _Stage(Dataset):
    _counted_as: Dataset | None = None
    """A dataset of the same size, which can be counted without running user code."""

    def __init__(
        self,
        children: Sequence[Dataset],
        build: Callable[[_Stage], fl.Dataset],
        columns: Columns | None,
        lineage: Lineage | None = None,
    ) -> None:
        super().__init__(children)
        self._make, self._names, self._lineage = build, columns, lineage or self._lineage

    def _build(self) -> fl.Dataset:
        return self._make(self)

    def _find_columns(self) -> list[str]:
        return super()._find_columns() if self._names is None else self._names()

    def _count(self, rows: fl.Dataset) -> int:
        return super()._count(rows) if self._counted_as is None else self._counted_as.get_dataset_size()


class MapDataset(_Stage):
    """What `map` gives."""


class RepeatDataset(_Stage):
    """What `repeat` gives."""


class BatchDataset(_Stage):
    """What `batch` and `padded_batch` give."""

    batch_size = property(_Stage.get_batch_size)


class _Sampled(Dataset):
    sampler: Sampler

    def use_sampler(self, new_sampler: Sampler | Iterable[int]) -> None:
        self.sampler = as_sampler(new_sampler)
        self._changed()

    def _copy_samplers(self, session: Session) -> None:
        self.sampler._copy_for(session)

    def is_shuffled(self) -> bool:
        return self.sampler.is_shuffled() or super().is_shuffled()

    def is_sharded(self) -> bool:
        return self.sampler.is_sharded() or super().is_sharded()


class MappableDataset(_Sampled):
    """The rows of a native dataset that a sampler chooses."""

    def __init__(self, rows: fl.Dataset, columns: Sequence[str] | None, sampler: Sampler, *children: Dataset) -> None:
        super().__init__(children, columns)
        self._rows, self.sampler = rows, sampler

    def _build(self) -> fl.Dataset:
        return self.sampler._sample(self._rows, self._seed(shared=self.sampler.is_sharded()))

    def add_sampler(self, new_sampler: Sampler) -> None:
        new_sampler.add_child(self.sampler)
        self.use_sampler(new_sampler)


class _Part(MappableDataset):
    # A rank that alone reads the validation part must not fall out of step on the training part.
    _own_epochs = True

    def __init__(self, whole: Dataset, rows: fl.Dataset) -> None:
        super().__init__(rows, whole.get_col_names(), SequentialSampler(), whole)
        self._lineage = Lineage().shuffled()


class _Concat(_Sampled):
    sampler = SequentialSampler()

    def _find_columns(self) -> list[str]:
        first, *others = (child.get_col_names() for child in self.children)
        for other in others:
            if other != first:
                raise PipelineError(f"cannot concat datasets with the columns {first} and {other}")
        return first

    def _build(self) -> fl.Dataset:
        inputs = [child._native() for child in self.children]
        return _joining.joined(inputs, self.get_col_names(), self.sampler, self._seed())

    def use_sampler(self, sampler: Any) -> None:
        _joining.check_sampler(sampler, any(child.get_batch_size() != 1 for child in self.children))
        super().use_sampler(sampler)
        if sampler.is_sharded():
            self._share_seeds()


def zip(datasets: Sequence[Dataset]) -> Dataset:
    def columns() -> list[str]:
        check_distinct(names := [name for child in children for name in child.get_col_names()])
        return names

    children = _several("zip", datasets)
    lineage = Lineage.of([child._lineage for child in children]).zipped()
    return _Stage(children, lambda _: _joining.zipped([child._native() for child in children]), columns, lineage)


def _several(caller: str, datasets: Any) -> list[Dataset]:
    found = list(datasets) if isinstance(datasets, list | tuple) else [datasets]
    if not found or not all(isinstance(each, Dataset) for each in found):
        raise TypeError(f"{caller} takes datasets; got {datasets!r:.60}")
    return found


def _count_or_all(count: int) -> int:
    if whole("count", count, -1) == 0:
        raise ValueError("count must be positive, or -1 for no limit; got 0")
    return count
