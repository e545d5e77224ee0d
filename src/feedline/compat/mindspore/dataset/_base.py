"""The Dataset: a recipe for a native one, with MindSpore's methods."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.block import Row
from feedline._columns.keyed import derive
from feedline._columns.schema import no_such_column
from feedline._plan import nodes as n
from feedline._plan.arguments import function, split_sizes, whole
from feedline._plan.schemas import check_distinct, renamed
from feedline.compat._bridge import over_rows
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError, running, unsupported
from feedline.compat.mindspore.dataset import _batching
from feedline.compat.mindspore.dataset._iterators import DictIterator, TupleIterator
from feedline.compat.mindspore.dataset._operation import flattened, mapped
from feedline.compat.mindspore.dataset._values import names_of, to_numpy

Names = str | Sequence[str]
_ESTIMATED_ROWS = 1000
_changes = itertools.count(1)


class Dataset:
    """The native pipeline is made when it is first wanted, and again if a seed or a sampler has changed since."""

    _latest_change = 0

    def __init__(self, children: Sequence[Dataset] = (), columns: Sequence[str] | None = None) -> None:
        self.children = list(children)
        self._columns = None if columns is None else list(columns)
        self._drawn_seed = _seeds.drawn()
        self._depth: int = 1 + max((child._depth for child in children), default=0)
        self._built: tuple[object, fl.Dataset] | None = None
        self._size: int | None = None
        self._epochs = 0

    def _build(self) -> fl.Dataset:
        raise NotImplementedError

    def _find_columns(self) -> list[str]:
        return list(next(iter(self.to_feedline().epoch(0)), {}))

    def _seed(self, *, shared: bool = False) -> int:
        """With `shared`, every process gets the same one, even if none was set."""
        unset = _seeds.DEFAULT_SEED if shared else self._drawn_seed
        return derive(unset if _seeds.chosen is None else _seeds.chosen, self._depth)

    def _changed(self) -> None:
        Dataset._latest_change = next(_changes)

    def to_feedline(self) -> fl.Dataset:
        """The native dataset that this one runs as. MindSpore has no such method."""
        version = _seeds.chosen, Dataset._latest_change
        if self._built is None or self._built[0] != version:
            with running():
                self._built, self._size = (version, self._build()), None
        return self._built[1]

    # Iterating

    def _next_epoch(self) -> fl.Dataset:
        self._epochs += 1
        return self.to_feedline().epoch(self._epochs - 1)

    def create_tuple_iterator(
        self, columns: Names | None = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> TupleIterator:
        names = self._existing(names_of(columns)) if columns is not None else self.get_col_names()
        return TupleIterator(self._next_epoch, names, num_epochs, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DictIterator:
        return DictIterator(self._next_epoch, self.get_col_names(), num_epochs, output_numpy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator(num_epochs=1)

    # Asking

    def get_col_names(self) -> list[str]:
        if self._columns is None:
            with running():
                self._columns = self._find_columns()
        return list(self._columns)

    def _existing(self, names: Sequence[str] | None) -> list[str]:
        """The given columns, checked, or else the first."""
        known = self.get_col_names()
        for name in names or ():
            if name not in known:
                raise PipelineError(no_such_column(name, known))
        return known[:1] if names is None else list(names)

    def get_dataset_size(self) -> int:
        rows = self.to_feedline()
        if self._size is None:
            with running():
                self._size = self._count(rows)
        return self._size

    def _count(self, rows: fl.Dataset) -> int:
        try:
            return len(rows)
        except fl.CorruptRecordError:
            raise
        except TypeError:
            return sum(1 for _ in rows.epoch(0))

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True

    def _first_rows(self, count: int) -> list[list[Any]]:
        with running():
            rows = self.to_feedline().epoch(0).take(count)
            return [[to_numpy(row[name]) for name in self.get_col_names()] for row in rows]

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        columns = builtins.zip(*self._first_rows(_ESTIMATED_ROWS if estimate else 1))
        return [
            [sizes[0] if len(set(sizes)) == 1 else None for sizes in builtins.zip(*map(np.shape, values))]
            for values in columns
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        return [np.asarray(value).dtype for row in self._first_rows(1) for value in row]

    def get_batch_size(self) -> int:
        return self.children[0].get_batch_size() if self.children else 1

    def get_repeat_count(self) -> int:
        return self.children[0].get_repeat_count() if self.children else 1

    def num_classes(self) -> int | None:
        return self.children[0].num_classes() if self.children else None

    def get_class_indexing(self) -> dict[str, Any]:
        return self.children[0].get_class_indexing() if self.children else {}

    # Operations

    def _then(
        self,
        stage: Callable[[fl.Dataset, _Stage], fl.Dataset],
        columns: Callable[[], list[str]] | None = None,
        **facts: int,
    ) -> _Stage:
        return _Stage([self], lambda made: stage(self.to_feedline(), made), columns or self.get_col_names, **facts)

    def map(
        self,
        operations: Any,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        **options: Any,
    ) -> Dataset:
        _refuse_options("map", options, ("python_multiprocessing", "max_rowsize", "cache", "offload"))
        flat = flattened(operations if isinstance(operations, list | tuple) else [operations])
        if not flat:
            raise ValueError("map needs at least one operation")
        given, named = names_of(input_columns), names_of(output_columns)
        parallel = _parallel(num_parallel_workers, options.get("python_multiprocessing", False))

        def stage(rows: fl.Dataset, made: _Stage) -> fl.Dataset:
            inputs = self._existing(given)
            return mapped(rows, flat, inputs, named or inputs, made._seed(), **parallel)

        return self._then(stage, lambda: self._replaced(self._existing(given), named))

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
            return iter(inner.to_feedline().select(inner.get_col_names()))

        function("flat_map", func)
        return _Stage([self], lambda _: self.to_feedline().flat_map(self._on_columns(inner_rows, None)), None)

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        if not isinstance(result := function("apply", apply_func)(self), Dataset):
            raise TypeError(f"apply's function must return a Dataset; got {result!r:.60}")
        return result

    def project(self, columns: Names) -> Dataset:
        names = names_of(columns) or []
        return self._then(lambda rows, _: rows.select(self._existing(names)), lambda: self._existing(names))

    def rename(self, input_columns: Names, output_columns: Names) -> Dataset:
        old, new = names_of(input_columns) or [], names_of(output_columns) or []
        if len(old) != len(new):
            raise ValueError(f"rename needs a new name for each old one; got {old} and {new}")
        names = dict(builtins.zip(old, new))
        return self._then(lambda rows, _: rows.rename(names), lambda: renamed(self.get_col_names(), names))

    def shuffle(self, buffer_size: int) -> Dataset:
        size = whole("buffer_size", buffer_size, 2)
        return self._then(lambda rows, made: rows.shuffle(seed=made._seed(), buffer=size))

    def skip(self, count: int) -> Dataset:
        whole("count", count)
        return self._then(lambda rows, _: rows.skip(count))

    def take(self, count: int = -1) -> Dataset:
        _count_or_all(count)
        return self._then(lambda rows, _: rows if count == -1 else rows.take(count))

    def repeat(self, count: int | None = None) -> Dataset:
        times = -1 if count is None else _count_or_all(count)
        return self._then(lambda rows, _: rows.repeat(None if times == -1 else times), repeat_count=times)

    def batch(
        self,
        batch_size: int | Callable[[_batching.BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        **options: Any,
    ) -> Dataset:
        _refuse_options("batch", options, ("python_multiprocessing", "max_rowsize"))
        size = -1 if callable(batch_size) else whole("batch_size", batch_size, 1)
        given, named = names_of(input_columns), names_of(output_columns)
        if per_batch_map is None and size > 0:
            return self._then(lambda rows, _: rows.batch(size, drop_remainder=drop_remainder), batch_size=size)

        def inputs() -> list[str]:
            return self.get_col_names() if given is None else self._existing(given)

        def stage(rows: fl.Dataset, _: _Stage) -> fl.Dataset:
            names = inputs()
            return over_rows(
                rows, _batching.with_functions(batch_size, drop_remainder, per_batch_map, names, named or names)
            )

        return self._then(stage, lambda: self._replaced(inputs(), named), batch_size=size)

    def padded_batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: _batching.PadInfo | None = None,
    ) -> Dataset:
        size, info = whole("batch_size", batch_size, 1), pad_info or {}

        def stage(rows: fl.Dataset, _: _Stage) -> fl.Dataset:
            self._existing(list(info))
            batches = fl.Dataset(n.Batch(rows._plan, size, drop_remainder, _batching.padding_of(pad_info)))
            return batches.map(partial(_batching.fit_shapes, pad_info=info)) if info else batches

        return self._then(stage, batch_size=size)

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
            options = pad_info or {}, pad_to_bucket_boundary, drop_remainder
            return over_rows(rows, _batching.buckets(length, edges, sizes, *options))

        return self._then(stage)

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return _Concat([self, *_several("concat", datasets)])

    __add__ = concat

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return zip((self, *_several("zip", datasets)))

    def split(self, sizes: Sequence[int] | Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        checked, total = split_sizes(sizes), self.get_dataset_size()
        counts = [round(size * total) if isinstance(size, float) else size for size in checked]
        if isinstance(checked[0], float):
            spare = total - sum(counts)
            counts[0 if spare > 0 else next((i for i, count in enumerate(counts) if count + spare > 0), 0)] += spare
        if sum(counts) != total or 0 in counts:
            raise PipelineError(f"split sizes {list(sizes)} do not divide {total} rows into parts that each have some")
        # Fixed now, so that a later set_seed cannot move rows from one part to another.
        parts = self.to_feedline().split(counts, self._seed(shared=True) if randomize else None)
        return tuple(self._then(lambda *_, part=part: part) for part in parts)

    def save(self, file_name: str, num_files: int = 1, file_type: str = "mindrecord") -> None:
        from feedline.compat.mindspore.dataset._mind_dataset import save

        save(self, file_name, num_files, file_type)

    def build_vocab(self, *arguments: Any, **options: Any) -> Any:
        """`text.Vocab.from_dataset` of this dataset."""
        from feedline.compat.mindspore.dataset.text import Vocab

        return Vocab.from_dataset(self, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else unsupported(f"Dataset.{name}")


class _Stage(Dataset):
    def __init__(
        self,
        children: Sequence[Dataset],
        build: Callable[[_Stage], fl.Dataset],
        columns: Callable[[], list[str]] | None,
        batch_size: int | None = None,
        repeat_count: int | None = None,
    ) -> None:
        super().__init__(children)
        self._recipe, self._names, self._batch_size, self._repeat_count = build, columns, batch_size, repeat_count

    def _build(self) -> fl.Dataset:
        return self._recipe(self)

    def _find_columns(self) -> list[str]:
        return super()._find_columns() if self._names is None else self._names()

    def get_batch_size(self) -> int:
        return self._batch_size or super().get_batch_size()

    def get_repeat_count(self) -> int:
        return self._repeat_count or super().get_repeat_count()


class _Concat(Dataset):
    _sampler: Any = None

    def _find_columns(self) -> list[str]:
        first, *others = (child.get_col_names() for child in self.children)
        for other in others:
            if other != first:
                raise PipelineError(f"cannot concat datasets with the columns {first} and {other}")
        return first

    def _build(self) -> fl.Dataset:
        rows = fl.concat([child.to_feedline() for child in self.children])
        return rows if self._sampler is None else self._sampler._sample(rows, self._seed(shared=True))

    def use_sampler(self, sampler: Any) -> None:
        self._sampler = sampler
        self._changed()


def zip(datasets: Sequence[Dataset]) -> Dataset:
    def columns() -> list[str]:
        check_distinct(names := [name for child in children for name in child.get_col_names()])
        return names

    children = _several("zip", datasets)
    return _Stage(children, lambda _: fl.zip([child.to_feedline() for child in children]), columns)


def _several(caller: str, datasets: Any) -> list[Dataset]:
    found = list(datasets) if isinstance(datasets, list | tuple) else [datasets]
    if not found or not all(isinstance(each, Dataset) for each in found):
        raise TypeError(f"{caller} takes datasets; got {datasets!r:.60}")
    return found


def _count_or_all(count: int) -> int:
    if whole("count", count, -1) == 0:
        raise ValueError("count must be positive, or -1 for no limit; got 0")
    return count


def _parallel(workers: int | None, processes: bool) -> dict[str, Any]:
    return (
        {}
        if workers is None or whole("num_parallel_workers", workers, 1) == 1
        else {"workers": workers, "processes": processes}
    )


def _refuse_options(method: str, options: dict[str, Any], harmless: Sequence[str]) -> None:
    for name, value in options.items():
        if name not in harmless and value is not None:
            raise unsupported(f"{method}'s argument {name}")
