"""Real sources as the layer's."""

from __future__ import annotations

import copy
import mmap
import os
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import mindspore.dataset as real
import numpy as np

import feedline as fl
from feedline.compat._bridge import take_rows
from feedline.compat._errors import Unsupported
from feedline.compat.mindspore import dataset as layer
from feedline.compat.mindspore._real import orders
from feedline.compat.mindspore._real.conversion import converted
from feedline.compat.mindspore._real.mapping import decoded
from feedline.compat.mindspore._real.translated import Translated, in_order, staged
from feedline.compat.mindspore.dataset._file_order import FileListDataset, FileOrder

_ONE_VALUE = int, float, str, bytes, dict, np.ndarray, np.generic
_NOT_SHUFFLED, _FILES, _GLOBAL = 0, 1, 2
_LARGEST_BUFFER, _BUFFERED_FILES = 10_000, 4
_MOST_SHUFFLED_AT_ONCE = 100_000_000
_ROWS_CHECKED_AT_ONCE = 4096
_sound_csv_files: set[tuple[str, float, str]] = set()


def _sampler(sampler: Any, *, mindrecord: bool = False) -> layer.Sampler:
    plain = sampler.get_child() is None
    if plain and type(sampler) is real.SequentialSampler and not sampler.start_index:
        return layer.SequentialSampler(None, sampler.num_samples)
    if plain and type(sampler) is real.RandomSampler and not (orders.seeded() or sampler.num_samples):
        return layer.RandomSampler(sampler.replacement)
    # As in MindSpore, what happens to a sampler later does not reach an iterator that exists.
    try:
        sampler = copy.deepcopy(sampler)
    except TypeError:
        sampler = copy.copy(sampler)
    return orders.Sampler(sampler, mindrecord=mindrecord)


def _sampled(dataset: layer.MappableDataset, sampler: Any, *, user_code: bool = False) -> Translated:
    dataset.use_sampler(chosen := _sampler(sampler))
    if getattr(chosen, "is_users", False):
        return Translated(staged(dataset, in_order), stateful=True, user_code=True)
    return Translated(dataset, user_code, user_code)


def _row(item: Any) -> Any:
    return item if isinstance(item, _ONE_VALUE) or hasattr(item, "asnumpy") else tuple(item)


class _Indexed:
    """MindSpore asks with a NumPy integer, and takes any iterable for a row."""

    def __init__(self, source: Any, length: int) -> None:
        self._source, self._length, self.__name__ = source, length, type(source).__name__

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        return _row(self._source[np.int64(index)])


def _stacks(column: Any) -> bool:
    """Whether one array gives the same rows."""
    if isinstance(column, np.ndarray):
        return not column.dtype.hasobject
    kinds = {(type(each), getattr(each, "dtype", None), getattr(each, "shape", None)) for each in column}
    return len(kinds) == 1 and isinstance(column[0], np.ndarray | np.number | int | float)


def generator(node: Any) -> Translated:
    source, names, types = node.source, node.column_names, [str(each) for each in node.column_types] or None
    options = {"column_types": types, "schema": converted(node.schema)}
    if isinstance(node, real.NumpySlicesDataset) and all(map(_stacks, source.data)):
        return _sampled(layer.NumpySlicesDataset(source.data, names), node.sampler)
    if not hasattr(source, "__getitem__"):

        def rows() -> Iterator[Any]:
            return map(_row, source if hasattr(source, "__iter__") else source())

        dataset: layer.Dataset = layer.GeneratorDataset(rows, names, num_samples=node.num_samples, **options)
        return Translated(dataset, stateful=True, user_code=True)
    indexed = _Indexed(source, node.source_len)
    user_code = type(source) not in (list, tuple, np.ndarray) and not isinstance(node, real.NumpySlicesDataset)
    if user_code:
        options.update(num_parallel_workers=node.num_parallel_workers)
        options.update(python_multiprocessing=node.python_multiprocessing)
    if not node.has_batch_sampler:
        return _sampled(layer.GeneratorDataset(indexed, names, **options), node.sampler, user_code=user_code)
    collate = node.collate_fn and (lambda *columns: node.collate_fn(*columns, None))
    batches = copy.deepcopy(node.sampler)
    dataset = layer.GeneratorDataset(indexed, names, batch_sampler=batches, collate_fn=collate, **options)
    return Translated(dataset, stateful=True, user_code=True, batched=True)


def mindrecord(node: Any) -> Translated:
    sampler, files, names = node.sampler, node.dataset_files, node.columns_list or None
    mode = getattr(sampler, "shuffle", False)
    if sampler.get_child() is not None and (type(sampler) is not real.SequentialSampler or sampler.is_shuffled()):
        raise Unsupported("feedline lacks the order of a MindDataset's chained samplers")
    by_block = os.environ.get("MS_DEV_MINDRECORD_SHARD_BY_BLOCK", "").lower() == "true"
    in_parts = mode in (real.Shuffle.FILES, real.Shuffle.INFILE, real.Shuffle.PARTIAL)
    if node.num_padded or by_block or in_parts or getattr(sampler, "replacement", False):
        if orders.seeded() and mode != real.Shuffle.FALSE:
            raise Unsupported("feedline lacks the seeded order of a MindDataset with these arguments")
        padding = {"padded_sample": node.padded_sample, "num_padded": node.num_padded} if node.num_padded else {}
        return Translated(layer.MindDataset(files, names, sampler=converted(sampler), **padding))
    dataset = layer.MindDataset(files, names, sampler=_sampler(sampler, mindrecord=True))
    if orders.seeded() and len(dataset._rows) > _MOST_SHUFFLED_AT_ONCE:
        raise Unsupported("feedline lacks the seeded order of so many rows")
    return Translated(dataset)


def published(node: Any) -> Translated:
    name = next(kind.__name__ for kind in type(node).__mro__ if "parse" in vars(kind))
    return _sampled(getattr(layer, name)(node.dataset_dir, node.usage), node.sampler)


def image_folder(node: Any) -> Translated:
    if node.decrypt is not None:
        raise Unsupported("feedline lacks decrypt")
    options: dict[str, Any] = {"extensions": node.extensions or None, "shuffle": False}
    dataset, original = (module.ImageFolderDataset(node.dataset_dir, **options) for module in (layer, real))
    if (len(dataset), dataset.num_classes()) != (len(original), original.num_classes()):
        raise Unsupported("the folder has hidden or nested files, which MindSpore and feedline count differently")
    if node.class_indexing:
        dataset = layer.ImageFolderDataset(node.dataset_dir, class_indexing=node.class_indexing, **options)
    files = _sampled(dataset, node.sampler)
    return files._replace(dataset=decoded(files.dataset, "image")) if node.decode else files


def tfrecord(node: Any) -> Translated:
    schema = node.schema if isinstance(node.schema, str) else converted(node.schema)
    options = {"shard_equal_rows": node.shard_equal_rows, "compression_type": node.compression_type}
    return _files(node, layer.TFRecordDataset, schema=schema, columns_list=node.columns_list or None, **options)


def text(node: Any) -> Translated:
    _refuse_marks(node.dataset_files, b"\r")
    return _files(node, layer.TextFileDataset)


def csv(node: Any) -> Translated:
    _refuse_marks(node.dataset_files, rb"\r(?!\n)")
    options: dict[str, Any] = {"column_defaults": node.column_defaults, "column_names": node.column_names or None}
    options["field_delim"] = node.field_delim
    # MindSpore takes cells that feedline refuses, such as 3.5 for an int, and a shuffled pass cannot be handed over.
    for path in node.dataset_files:
        if (checked := (path, os.path.getmtime(path), repr(options))) not in _sound_csv_files:
            rows = layer.CSVDataset(path, shuffle=False, **options).to_feedline()
            deque(rows.batch(_ROWS_CHECKED_AT_ONCE), maxlen=0)
            _sound_csv_files.add(checked)
    return _files(node, layer.CSVDataset, **options)


def _refuse_marks(paths: list[str], pattern: bytes) -> None:
    for path in filter(os.path.getsize, paths):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content[:3] == b"\xef\xbb\xbf" or (content.find(b"\r") >= 0 and re.search(pattern, content)):
                raise Unsupported(f"MindSpore keeps the byte order mark or the carriage returns of {path}")


def _files(node: Any, kind: type[FileListDataset], **options: Any) -> Translated:
    mode, shards, limit = node.shuffle_flag, node.num_shards, node.num_samples
    if mode not in (_NOT_SHUFFLED, _FILES, _GLOBAL):
        raise Unsupported("feedline lacks this Shuffle for these files")
    # Where the original's order cannot be repeated, any uniform one does.
    own_order = mode == _NOT_SHUFFLED or (mode == _GLOBAL and shards == 1 and not (limit or orders.seeded()))
    workers = node.num_parallel_workers or real.config.get_num_parallel_workers()
    options.update(num_shards=shards, shard_id=node.shard_id, num_samples=limit, num_parallel_workers=workers)
    dataset = kind(node.dataset_files, shuffle=own_order and mode == _GLOBAL, **options)
    if len(dataset.dataset_files) != len(node.dataset_files):
        raise Unsupported("feedline would not read the same list of files")
    if own_order:
        return Translated(dataset)
    paths, cut = dataset.dataset_files, dataset._equal_rows and shards > 1
    order, dealt = orders.of_files(shards), slice(None) if cut else slice(node.shard_id, None, shards)
    rows: fl.Dataset = FileOrder(dataset, paths, cut).by_epoch(lambda epoch: order(len(paths), epoch)[dealt].tolist())
    rows = take_rows(rows, limit) if limit else rows
    rows = in_order(rows) if shards > 1 and not cut else rows
    if mode == _GLOBAL:
        share = -(-len(dataset._read(paths)) // shards)
        size = min(share // len(paths) * _BUFFERED_FILES, _LARGEST_BUFFER) or _LARGEST_BUFFER
        rows = orders.buffer_shuffled(rows, size, orders.seed(), reshuffles=True, by_position=True)
    return Translated(dataset._then(lambda *_: rows), stateful=mode == _GLOBAL and orders.seeded())
