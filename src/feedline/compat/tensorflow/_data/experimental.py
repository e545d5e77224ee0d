"""`tf.data.experimental`: mostly older spellings of the methods, for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.compat.tensorflow._data import cache, elements, reduce, selecting, sources
from feedline.compat.tensorflow._data.base import Function
from feedline.compat.tensorflow._data.dataset import Dataset, public
from feedline.compat.tensorflow._data.files import TFRecordDataset
from feedline.compat.tensorflow._graph import dtypes, nest

Transformation = Callable[[Dataset], Dataset]


def for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    """The function form of a method: it takes the same arguments, and the dataset later."""
    return lambda *arguments, **options: lambda dataset: method(dataset, *arguments, **options)


at, cardinality, get_single_element, save = reduce.at, reduce.cardinality, reduce.get_single_element, cache.save


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    return lambda dataset: public(selecting.assert_cardinality)(dataset, expected_cardinality)


def choose_from_datasets(datasets: Any, choice_dataset: Dataset, stop_on_empty_dataset: bool = False) -> Dataset:
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def from_list(elements: list[Any], name: str | None = None) -> Dataset:
    return public(sources.from_list)(elements)


def get_next_as_optional(iterator: Any) -> Any:
    return iterator.get_next_as_optional()


def get_structure(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.element_spec


def map_and_batch(
    map_func: Function,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("give num_parallel_batches or num_parallel_calls, not both")
    return lambda dataset: dataset.map(map_func, num_parallel_calls).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Function,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def parse_example_dataset(features: Any, num_parallel_calls: Any = 1, deterministic: Any = None) -> Transformation:
    from feedline.compat.tensorflow.io import parse_example

    return lambda dataset: dataset.map(lambda records: parse_example(records, features))


def prefetch_to_device(device: str, buffer_size: Any = None) -> Transformation:
    """Elements are in the host's memory, whatever the device."""
    return lambda dataset: dataset.prefetch(buffer_size)


def pad_to_cardinality(cardinality: int, mask_key: str = "valid") -> Transformation:
    def pad(dataset: Dataset) -> Dataset:
        specs = dataset.element_spec
        if not isinstance(specs, Mapping) or not all(spec.shape.is_fully_defined() for spec in nest.flatten(specs)):
            raise ValueError(f"pad_to_cardinality takes dicts of tensors with fixed shapes; got {specs}")
        if (missing := int(cardinality) - len(dataset)) < 0:
            raise ValueError(f"the dataset has {len(dataset)} elements, which is more than {cardinality}")
        blank = nest.map_leaves(
            lambda spec: np.full(spec.shape.as_list(), b"" if spec.dtype is dtypes.string else 0, spec.dtype.numpy),
            specs,
        )
        padding = Dataset.from_tensors({**blank, mask_key: False}).repeat(missing)
        return dataset.map(lambda element: {**element, mask_key: True}).concatenate(padding)

    return pad


@dataclass(frozen=True)
class Reducer:
    init_func: Function
    reduce_func: Function
    finalize_func: Function


def group_by_reducer(key_func: Function, reducer: Reducer) -> Transformation:
    def reduced(key: Any, group: Dataset) -> Dataset:
        state = group.reduce(reducer.init_func(key), reducer.reduce_func)
        return Dataset.from_tensors(reducer.finalize_func(*elements.arguments(state)))

    return lambda dataset: dataset.group_by_window(key_func, reduced, 2**62)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Any = None,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: Any = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    if label_key and label_key not in features:
        raise ValueError(f"label_key {label_key!r} is not one of the features {list(features)}")
    records = Dataset.list_files(file_pattern, shuffle, shuffle_seed).interleave(
        lambda name: (reader or TFRecordDataset)(name, *(reader_args or ())), reader_num_threads or 1
    )
    records = (records.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else records).repeat(num_epochs)
    batches = records.batch(batch_size, drop_final_batch or num_epochs is None).apply(parse_example_dataset(features))
    if label_key:
        batches = batches.map(lambda row: ({key: row[key] for key in row if key != label_key}, row[label_key]))
    return batches.prefetch(prefetch_buffer_size)
