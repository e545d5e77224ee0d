"""The operations that make a dataset of tensors or of files."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import ScanInput
from feedline.compat import tensorflow as layer
from feedline.compat._bridge import map_blocks
from feedline.compat.tensorflow._data.base import INFINITE
from feedline.compat.tensorflow._data.csv_files import CsvDataset
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._ops import philox
from feedline.compat.tensorflow._real.translation import traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, fixed, known
from feedline.compat.tensorflow._real.translation.traits import Trait
from feedline.ext import Block


def _list(tensors: list[Any], *, output_types: list[Any]) -> Any:
    return layer.data.experimental.from_list(list(zip(*[iter(tensors)] * len(output_types))))


def _random(seed: Any, seed2: Any, *_: Any, rerandomize_each_iteration: bool = False) -> Any:
    key, counter = fixed(seed, "a seed") % 2**64, fixed(seed2, "a seed") % 2**64
    changes = rerandomize_each_iteration or traits.context().in_function
    if changes and not (key or counter):
        return Dataset.random(rerandomize_each_iteration=True)
    if not (key or counter):
        key = scope.next_key()  # Even with no seed, TensorFlow's passes are alike.
    if changes:
        raise Untranslatable("it has seeded random numbers that change with each pass, or that a function makes")

    def words(block: Block, _: ScanInput) -> Block:
        groups, places = np.divmod(np.asarray(block.columns["id"]), 4)
        states = np.full((len(block), 3), np.array([0, counter, key], np.uint64))
        states[:, 0] = groups
        drawn = philox.bits(states, 4, np.dtype(np.uint32))[np.arange(len(block)), places]
        return block.with_columns({"0": drawn.astype(np.int64)})

    make = functools.partial(map_blocks, fl.range(2**63 - 1), "random", words)
    return Dataset("Random", layer.TensorSpec([], dtypes.int64), make, cardinality=INFINITE)


class _LiteralCsv(CsvDataset):
    _literal = True


def _csv(
    names: Any,
    compression: Any,
    buffer_size: Any,
    header: Any,
    delimiter: Any,
    quoting: Any,
    na_value: Any,
    selected: Any,
    defaults: list[Any],
    excluded: Any,
) -> Any:
    settings = [fixed(each, "a CSV setting") for each in (header, delimiter, quoting, na_value, selected, excluded)]
    header, delimiter, quoting, na_value, selected, excluded = settings
    traits.note(Trait.FAILS | Trait.RECORDS if quoting else Trait.FAILS)
    form = header, delimiter.decode(), quoting, na_value, selected or None, excluded
    return _LiteralCsv(names, defaults, _codec(compression), None, *form)


def _codec(compression: Any) -> Any:
    if known(compression) not in (None, b"", b"GZIP", b"ZLIB"):
        raise Untranslatable(f"feedline does not have the compression_type {known(compression).decode()!r}")
    return compression


def _tfrecords(names: Any, compression: Any, buffer_size: Any) -> Any:
    traits.note(Trait.FAILS | Trait.RECORDS)
    return layer.data.TFRecordDataset(names, _codec(compression))


def _fixed_length(names: Any, header: Any, size: Any, footer: Any, buffer_size: Any, compression: Any) -> Any:
    traits.note(Trait.FAILS | Trait.RECORDS)
    return layer.data.FixedLengthRecordDataset(names, size, header, footer, None, _codec(compression))


def _opening(entry: Callable[..., Any]) -> Callable[..., Any]:
    def read(*inputs: Any) -> Any:
        traits.note(Trait.OPENS_FILES)
        return entry(*inputs)

    return read


FILE_DATASETS: Table = {
    "TFRecordDataset": _tfrecords,
    "TextLineDataset": lambda names, compression, buffer_size: layer.data.TextLineDataset(names, _codec(compression)),
    "FixedLengthRecordDatasetV2": _fixed_length,
    "CSVDatasetV2": _csv,
}
DATASETS: Table = {
    **{name: _opening(entry) for name, entry in FILE_DATASETS.items()},
    "TensorSliceDataset": lambda components: Dataset.from_tensor_slices(tuple(components)),
    "TensorDataset": lambda components: Dataset.from_tensors(tuple(components)),
    "ListDataset": _list,
    "RangeDataset": lambda *bounds, output_types: Dataset.range(*bounds, output_type=output_types[0]),
    **dict.fromkeys(("RandomDataset", "RandomDatasetV2"), _random),
}
