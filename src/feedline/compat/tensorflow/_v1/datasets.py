"""The 1.x datasets: the 2.x ones, with iterators for graphs and the old arguments."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from feedline.compat.tensorflow._data import dataset, files
from feedline.compat.tensorflow._data.base import has_seed
from feedline.compat.tensorflow._sharing import begin_use
from feedline.compat.tensorflow._v1 import iterators

# Before the 2.x methods are copied below.
begin_use()


def adopting(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but a dataset that it returns is a 1.x one."""

    @functools.wraps(function, updated=())
    def adopted(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        if isinstance(result, dataset.Dataset) and not isinstance(result, Dataset):
            result = copy.copy(result)
            result.__class__ = Dataset
        return result

    return adopted


class Dataset(dataset.Dataset, iterators.Described):
    make_one_shot_iterator = iterators.make_one_shot_iterator
    make_initializable_iterator = iterators.make_initializable_iterator

    @adopting
    def map(
        self, *arguments: Any, num_threads: int | None = None, output_buffer_size: int | None = None, **options: Any
    ) -> Any:
        if num_threads is not None:
            options["num_parallel_calls"] = num_threads
        mapped = super().map(*arguments, **options)
        return mapped.prefetch(output_buffer_size) if output_buffer_size else mapped

    @adopting
    def shuffle(self, buffer_size: Any, seed: Any = None, *arguments: Any, **options: Any) -> Any:
        shuffled = super().shuffle(buffer_size, seed, *arguments, **options)
        if has_seed(seed) and len(shuffled._counters) > len(self._counters):
            shuffled._counters[-1] = iterators.SeededCounter()
        return shuffled

    map_with_legacy_function = map
    filter_with_legacy_function = adopting(dataset.Dataset.filter)


for _name, _method in inspect.getmembers(dataset.Dataset, inspect.isroutine):
    if not _name.startswith("_") and _name not in vars(Dataset):
        _unbound = inspect.isfunction(inspect.getattr_static(dataset.Dataset, _name))
        setattr(Dataset, _name, adopting(_method) if _unbound else staticmethod(adopting(_method)))


class TFRecordDataset(Dataset, files.TFRecordDataset):
    pass


class TextLineDataset(Dataset, files.TextLineDataset):
    pass


class FixedLengthRecordDataset(Dataset, files.FixedLengthRecordDataset):
    pass


def batch_and_drop_remainder(batch_size: Any) -> Callable[[Any], Any]:
    return lambda rows: rows.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> Any:
    return lambda rows: rows.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)
