"""`tf.data.experimental`."""

from feedline.compat.tensorflow._data.base import AUTOTUNE as AUTOTUNE
from feedline.compat.tensorflow._data.base import INFINITE as _INFINITE
from feedline.compat.tensorflow._data.base import UNKNOWN as _UNKNOWN
from feedline.compat.tensorflow._data.csv_files import CsvDataset as CsvDataset
from feedline.compat.tensorflow._data.csv_files import make_csv_dataset as make_csv_dataset
from feedline.compat.tensorflow._data.dataset import Dataset as _Dataset
from feedline.compat.tensorflow._data.experimental import Reducer as Reducer
from feedline.compat.tensorflow._data.experimental import assert_cardinality as assert_cardinality
from feedline.compat.tensorflow._data.experimental import at as at
from feedline.compat.tensorflow._data.experimental import cardinality as cardinality
from feedline.compat.tensorflow._data.experimental import choose_from_datasets as choose_from_datasets
from feedline.compat.tensorflow._data.experimental import for_apply as _for_apply
from feedline.compat.tensorflow._data.experimental import from_list as from_list
from feedline.compat.tensorflow._data.experimental import get_next_as_optional as get_next_as_optional
from feedline.compat.tensorflow._data.experimental import get_single_element as get_single_element
from feedline.compat.tensorflow._data.experimental import get_structure as get_structure
from feedline.compat.tensorflow._data.experimental import group_by_reducer as group_by_reducer
from feedline.compat.tensorflow._data.experimental import make_batched_features_dataset as make_batched_features_dataset
from feedline.compat.tensorflow._data.experimental import map_and_batch as map_and_batch
from feedline.compat.tensorflow._data.experimental import pad_to_cardinality as pad_to_cardinality
from feedline.compat.tensorflow._data.experimental import parallel_interleave as parallel_interleave
from feedline.compat.tensorflow._data.experimental import parse_example_dataset as parse_example_dataset
from feedline.compat.tensorflow._data.experimental import prefetch_to_device as prefetch_to_device
from feedline.compat.tensorflow._data.experimental import save as save
from feedline.compat.tensorflow._data.experimental import shuffle_and_repeat as shuffle_and_repeat
from feedline.compat.tensorflow._data.files import DatasetWriter as _DatasetWriter
from feedline.compat.tensorflow._data.iterators import Optional as Optional
from feedline.compat.tensorflow._data.options import AutoShardPolicy as AutoShardPolicy
from feedline.compat.tensorflow._data.options import AutotuneAlgorithm as AutotuneAlgorithm
from feedline.compat.tensorflow._data.options import AutotuneOptions as AutotuneOptions
from feedline.compat.tensorflow._data.options import DistributeOptions as DistributeOptions
from feedline.compat.tensorflow._data.options import ExternalStatePolicy as ExternalStatePolicy
from feedline.compat.tensorflow._data.options import OptimizationOptions as OptimizationOptions
from feedline.compat.tensorflow._data.options import ServiceOptions as ServiceOptions
from feedline.compat.tensorflow._data.options import ThreadingOptions as ThreadingOptions
from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from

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

INFINITE_CARDINALITY = _INFINITE
TFRecordWriter = _DatasetWriter
UNKNOWN_CARDINALITY = _UNKNOWN
__getattr__ = _missing_from("tf.data.experimental")
