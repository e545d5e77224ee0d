"""`tf.data.Dataset`: TensorFlow's signatures. The work is in the modules beside this one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import feedline as fl
from feedline.compat.tensorflow._data import batching, cache, combining, mapping, reduce, selecting, sources, windows
from feedline.compat.tensorflow._data.base import UNKNOWN, DatasetNode, DatasetSpec
from feedline.compat.tensorflow._data.iterators import NumpyIterator
from feedline.compat.tensorflow._data.options import Options, merged
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.failures import Unsupported

Function = Callable[..., Any]
Name = str | None


def public(node: DatasetNode) -> Dataset:
    dataset = object.__new__(Dataset)
    vars(dataset).update(vars(node))
    return dataset


def _refuse(call: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise Unsupported(f"the argument {name} of Dataset.{call} is not supported")


class Dataset(DatasetNode):
    """Elements always come in the deterministic order, so `deterministic` has nothing to loosen."""

    # Sources

    @staticmethod
    def from_tensor_slices(tensors: Any, name: Name = None) -> Dataset:
        return public(sources.from_tensor_slices(tensors))

    @staticmethod
    def from_tensors(tensors: Any, name: Name = None) -> Dataset:
        return public(sources.from_tensors(tensors))

    @staticmethod
    def from_generator(
        generator: Function,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: Name = None,
    ) -> Dataset:
        return public(sources.from_generator(generator, output_types, output_shapes, args, output_signature))

    @staticmethod
    def range(*bounds: Any, output_type: Any = dtypes.int64, name: Name = None) -> Dataset:
        return public(sources.numbers(bounds, output_type))

    @staticmethod
    def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None) -> Dataset:
        return public(sources.counter(start, step, dtype))

    @staticmethod
    def random(seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None) -> Dataset:
        return public(sources.random(seed, rerandomize_each_iteration))

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: Name = None) -> Dataset:
        names = public(sources.file_list(file_pattern))
        return names.shuffle(UNKNOWN, seed) if shuffle is None or shuffle else names

    # Element by element

    def map(
        self,
        map_func: Function,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: Name = None,
    ) -> Dataset:
        return public(mapping.mapped(self, map_func, num_parallel_calls))

    def filter(self, predicate: Function, name: Name = None) -> Dataset:
        return public(selecting.filtered(self, predicate))

    def take_while(self, predicate: Function, name: Name = None) -> Dataset:
        return public(selecting.take_while(self, predicate))

    def unique(self, name: Name = None) -> Dataset:
        return public(selecting.unique(self))

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> Dataset:
        return public(self._then("IgnoreErrors", fl.Dataset.skip_errors, counted=False))

    def enumerate(self, start: Any = 0, name: Name = None) -> Dataset:
        return Dataset.zip(Dataset.counter(start), self)

    def scan(self, initial_state: Any, scan_func: Function, name: Name = None) -> Dataset:
        return public(reduce.scan(self, initial_state, scan_func))

    def rejection_resample(
        self, class_func: Function, target_dist: Any, initial_dist: Any = None, seed: Any = None, name: Name = None
    ) -> Dataset:
        return public(combining.rejection_resample(self, class_func, target_dist, initial_dist, seed))

    # Order

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: Name = None
    ) -> Dataset:
        return public(selecting.shuffle(self, buffer_size, seed, reshuffle_each_iteration in (True, None)))

    def take(self, count: Any, name: Name = None) -> Dataset:
        return public(selecting.take(self, count))

    def skip(self, count: Any, name: Name = None) -> Dataset:
        return public(selecting.skip(self, count))

    def repeat(self, count: Any = None, name: Name = None) -> Dataset:
        return public(selecting.repeat(self, count))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> Dataset:
        return public(selecting.shard(self, num_shards, index))

    def prefetch(self, buffer_size: Any, name: Name = None) -> Dataset:
        return public(selecting.prefetch(self, buffer_size))

    # Batches and windows

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> Dataset:
        return public(batching.batch(self, batch_size, drop_remainder))

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> Dataset:
        return public(batching.padded_batch(self, batch_size, padded_shapes, padding_values, drop_remainder))

    def ragged_batch(
        self, batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = dtypes.int64, name: Name = None
    ) -> Dataset:
        return public(batching.ragged_batch(self, batch_size, drop_remainder, row_splits_dtype))

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: Name = None) -> Dataset:
        return public(batching.sparse_batch(self, batch_size, row_shape))

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: Name = None,
    ) -> Dataset:
        buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
        padding = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
        return public(batching.bucket_by_length(self, *buckets, *padding, drop_remainder))

    def unbatch(self, name: Name = None) -> Dataset:
        return public(batching.unbatch(self))

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> Dataset:
        return public(batching.rebatch(self, batch_size, drop_remainder))

    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False, name: Name = None
    ) -> Dataset:
        return public(windows.window(self, size, shift, stride, drop_remainder))

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: Any = None,
        window_size_func: Function | None = None,
        name: Name = None,
    ) -> Dataset:
        return public(windows.group_by_window(self, key_func, reduce_func, window_size, window_size_func))

    # Several datasets

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: Name = None) -> Dataset:
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes its datasets either by position or as `datasets`")
        return public(combining.zipped(args[0] if len(args) == 1 else args or datasets))

    def concatenate(self, dataset: Dataset, name: Name = None) -> Dataset:
        return public(combining.concatenate(self, dataset))

    def flat_map(self, map_func: Function, name: Name = None) -> Dataset:
        return public(combining.interleave("FlatMap", self, map_func))

    def interleave(
        self,
        map_func: Function,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> Dataset:
        kind = "Interleave" if num_parallel_calls is None else "ParallelInterleave"
        return public(combining.interleave(kind, self, map_func, cycle_length, block_length))

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        return public(combining.sample(datasets, weights, seed, stop_on_empty_dataset, rerandomize_each_iteration))

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        return public(combining.choose(datasets, choice_dataset, stop_on_empty_dataset))

    # Keeping

    def cache(self, filename: Any = "", name: Name = None, *, key: str | int | None = None) -> Dataset:
        """`key` is that of feedline's own `cache`. TensorFlow has no such argument."""
        return public(cache.cache(self, filename, key))

    def snapshot(
        self, path: Any, compression: Any = "AUTO", reader_func: Any = None, shard_func: Any = None, name: Name = None
    ) -> Dataset:
        _refuse("snapshot", reader_func=reader_func, shard_func=shard_func)
        return public(cache.snapshot(self, path))

    def save(self, path: Any, compression: Any = None, shard_func: Any = None, checkpoint_args: Any = None) -> None:
        _refuse("save", shard_func=shard_func, checkpoint_args=checkpoint_args)
        cache.save(self, path)

    @staticmethod
    def load(
        path: Any, element_spec: Any = None, compression: Any = None, reader_func: Any = None, wait: bool = False
    ) -> Dataset:
        """`reader_func` gets a dataset that holds the one shard."""
        _refuse("load", wait=wait or None)
        loaded = public(cache.load(path, element_spec))
        return loaded if reader_func is None else Dataset.from_tensors(loaded).apply(reader_func)

    # The whole dataset

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"transformation_func must return a dataset; got {result!r:.60}")
        return result

    def with_options(self, options: Options, name: Name = None) -> Dataset:
        dataset = public(self._then("Options", lambda rows: rows, lineage=self._lineage))
        dataset._options.append(merged([options]))
        return dataset

    def options(self) -> Options:
        return merged(self._options)

    def reduce(self, initial_state: Any, reduce_func: Function, name: Name = None) -> Any:
        return reduce.reduce(self, initial_state, reduce_func)

    def get_single_element(self, name: Name = None) -> Any:
        return reduce.single_element(self)

    def cardinality(self) -> Any:
        return reduce.cardinality(self)

    def fingerprint(self) -> NoReturn:
        raise Unsupported("Dataset.fingerprint is not supported, as it digests TensorFlow's own graph")

    def as_numpy_iterator(self) -> NumpyIterator:
        if any(isinstance(spec, DatasetSpec) for spec in nest.flatten(self.element_spec)):
            raise TypeError("as_numpy_iterator cannot give datasets; iterate over the dataset itself")
        return NumpyIterator(self.element_spec, self._now().next_pass)


DatasetSpec.value_type = Dataset
