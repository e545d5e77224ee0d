"""`tf.data.Dataset`. Most of its methods are functions in the modules beside this one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec

from feedline.compat.tensorflow._data import batching, cache, combining, mapping, reduce, selecting, sources, windows
from feedline.compat.tensorflow._data.base import DatasetNode, DatasetSpec, Name
from feedline.compat.tensorflow._data.iterators import NumpyIterator
from feedline.compat.tensorflow._data.options import Options, merged
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.failures import Unsupported

_P = ParamSpec("_P")


def public(function: Callable[_P, DatasetNode]) -> Callable[_P, Dataset]:
    """The same function, but the node that it gives has all these methods."""

    @functools.wraps(function)
    def method(*arguments: _P.args, **options: _P.kwargs) -> Dataset:
        dataset = object.__new__(Dataset)
        vars(dataset).update(vars(function(*arguments, **options)))
        return dataset

    return method


class Dataset(DatasetNode):
    """Elements always come in the deterministic order, so `deterministic` has nothing to loosen."""

    # Keras knows a dataset by this name.
    __module__ = "feedline.compat.tensorflow.data"

    from_tensor_slices = staticmethod(public(sources.from_tensor_slices))
    from_tensors = staticmethod(public(sources.from_tensors))
    from_generator = staticmethod(public(sources.from_generator))
    range = staticmethod(public(sources.numbers))
    counter = staticmethod(public(sources.counter))
    random = staticmethod(public(sources.random))
    list_files = staticmethod(public(sources.list_files))
    zip = staticmethod(public(combining.zipped))
    sample_from_datasets = staticmethod(public(combining.sample_from_datasets))
    choose_from_datasets = staticmethod(public(combining.choose_from_datasets))

    map = public(mapping.mapped)
    filter = public(selecting.filtered)
    take_while = public(selecting.take_while)
    unique = public(selecting.unique)
    ignore_errors = public(selecting.ignore_errors)
    shuffle = public(selecting.shuffle)
    take = public(selecting.take)
    skip = public(selecting.skip)
    repeat = public(selecting.repeat)
    shard = public(selecting.shard)
    prefetch = public(selecting.prefetch)
    batch = public(batching.batch)
    padded_batch = public(batching.padded_batch)
    ragged_batch = public(batching.ragged_batch)
    sparse_batch = public(batching.sparse_batch)
    bucket_by_sequence_length = public(batching.bucket_by_sequence_length)
    unbatch = public(batching.unbatch)
    rebatch = public(batching.rebatch)
    window = public(windows.window)
    group_by_window = public(windows.group_by_window)
    enumerate = public(combining.enumerated)
    concatenate = public(combining.concatenate)
    flat_map = public(combining.flat_map)
    interleave = public(combining.interleave)
    rejection_resample = public(combining.rejection_resample)
    snapshot = public(cache.snapshot)
    scan = public(reduce.scan)
    save = cache.save
    cache = public(cache.cache)
    cardinality = reduce.cardinality
    get_single_element = reduce.get_single_element
    reduce = reduce.reduce

    @staticmethod
    def load(
        path: Any, element_spec: Any = None, compression: Any = None, reader_func: Any = None, wait: bool = False
    ) -> Dataset:
        """`reader_func` gets a dataset that holds the one shard."""
        if wait:
            raise Unsupported("the argument wait of Dataset.load is not supported")
        loaded = public(cache.load)(path, element_spec)
        return loaded if reader_func is None else Dataset.from_tensors(loaded).apply(reader_func)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"transformation_func must return a dataset; got {result!r:.60}")
        return result

    def with_options(self, options: Options, name: Name = None) -> Dataset:
        dataset = public(self._then)("Options", lambda rows: rows, lineage=self._lineage)
        dataset._options.append(merged([options]))
        return dataset

    def options(self) -> Options:
        return merged(self._options)

    @property
    def _batch_size(self) -> int:
        """`keras.utils.split_dataset` asks for it, and then splits the rows of the batches."""
        if self._name not in ("Batch", "PaddedBatch"):
            raise AttributeError("_batch_size")
        return int(self._arguments[0])

    def fingerprint(self) -> NoReturn:
        raise Unsupported("Dataset.fingerprint is not supported, as it digests TensorFlow's own graph")

    def as_numpy_iterator(self) -> NumpyIterator:
        if any(isinstance(spec, DatasetSpec) for spec in nest.flatten(self.element_spec)):
            raise TypeError("as_numpy_iterator cannot give datasets; iterate over the dataset itself")
        return NumpyIterator(self._now())


DatasetSpec.value_type = Dataset
