"""`tf.data.experimental`."""

from feedline.compat.tensorflow._data.base import AUTOTUNE
from feedline.compat.tensorflow._data.base import INFINITE as INFINITE_CARDINALITY
from feedline.compat.tensorflow._data.base import UNKNOWN as UNKNOWN_CARDINALITY
from feedline.compat.tensorflow._data.csv_files import CsvDataset, make_csv_dataset
from feedline.compat.tensorflow._data.dataset import Dataset as _Dataset
from feedline.compat.tensorflow._data.experimental import (
    Reducer,
    assert_cardinality,
    at,
    cardinality,
    choose_from_datasets,
    from_list,
    get_next_as_optional,
    get_single_element,
    get_structure,
    group_by_reducer,
    make_batched_features_dataset,
    map_and_batch,
    pad_to_cardinality,
    parallel_interleave,
    parse_example_dataset,
    prefetch_to_device,
    save,
    shuffle_and_repeat,
)
from feedline.compat.tensorflow._data.experimental import for_apply as _for_apply
from feedline.compat.tensorflow._data.files import DatasetWriter as TFRecordWriter
from feedline.compat.tensorflow._data.iterators import Optional
from feedline.compat.tensorflow._data.options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ServiceOptions,
    ThreadingOptions,
)
from feedline.compat.tensorflow._graph.failures import missing_from

Counter = _Dataset.counter
RandomDataset = _Dataset.random
load = _Dataset.load
sample_from_datasets = _Dataset.sample_from_datasets
bucket_by_sequence_length = _for_apply(_Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(_Dataset.ragged_batch)
dense_to_sparse_batch = _for_apply(_Dataset.sparse_batch)
enumerate_dataset = _for_apply(_Dataset.enumerate)
group_by_window = _for_apply(_Dataset.group_by_window)
ignore_errors = _for_apply(_Dataset.ignore_errors)
rejection_resample = _for_apply(_Dataset.rejection_resample)
scan = _for_apply(_Dataset.scan)
snapshot = _for_apply(_Dataset.snapshot)
take_while = _for_apply(_Dataset.take_while)
unbatch = _for_apply(_Dataset.unbatch)
unique = _for_apply(_Dataset.unique)

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "AutotuneAlgorithm",
    "AutotuneOptions",
    "Counter",
    "CsvDataset",
    "DistributeOptions",
    "ExternalStatePolicy",
    "OptimizationOptions",
    "Optional",
    "RandomDataset",
    "Reducer",
    "ServiceOptions",
    "TFRecordWriter",
    "ThreadingOptions",
    "assert_cardinality",
    "at",
    "bucket_by_sequence_length",
    "cardinality",
    "choose_from_datasets",
    "dense_to_ragged_batch",
    "dense_to_sparse_batch",
    "enumerate_dataset",
    "from_list",
    "get_next_as_optional",
    "get_single_element",
    "get_structure",
    "group_by_reducer",
    "group_by_window",
    "ignore_errors",
    "load",
    "make_batched_features_dataset",
    "make_csv_dataset",
    "map_and_batch",
    "pad_to_cardinality",
    "parallel_interleave",
    "parse_example_dataset",
    "prefetch_to_device",
    "rejection_resample",
    "sample_from_datasets",
    "save",
    "scan",
    "shuffle_and_repeat",
    "snapshot",
    "take_while",
    "unbatch",
    "unique",
]
__getattr__ = missing_from("tf.data.experimental")
