"""The datasets that read files."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, BytesDecoder, Lines, LineSource, object_column, reads_files
from feedline._internal import nodes as n
from feedline.compat.tensorflow._data.base import AUTOTUNE, UNKNOWN, Bound, DatasetNode, number
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._data.reduce import consumed
from feedline.compat.tensorflow._data.sources import STRING
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.operation import acted
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor
from feedline.compat.tensorflow._ops.files import as_path, file_names
from feedline.compat.tensorflow._ops.record_files import ready_to_read
from feedline.ext import Block


class FileDataset(Dataset):
    """`read` gets some paths, the compression, and the arrays of `arguments`."""

    def __init__(
        self,
        name: str,
        read: Callable[..., fl.Dataset],
        filenames: Any,
        compression_type: Any,
        num_parallel_reads: Any = None,
        arguments: Sequence[Tensor] = (),
    ) -> None:
        compression = convert("" if compression_type is None else compression_type, dtypes.string)

        def make(names: Array, codec: Array, *arrays: Array) -> fl.Dataset:
            if codec.item() not in (b"", b"GZIP", b"ZLIB"):
                raise ValueError(f"compression_type must be '', 'GZIP' or 'ZLIB'; got {codec.item().decode()!r}")
            return _in_turn(names.reshape(-1).tolist(), lambda paths: read(paths, codec.item().decode(), *arrays))

        def of(names: Tensor) -> Dataset:
            return Dataset(name, STRING, make, arguments=[names, compression, *arguments], cardinality=UNKNOWN)

        if isinstance(filenames, DatasetNode):
            _require_strings(filenames, "of file names")
        else:
            filenames = file_names(filenames)
        known = list(map(os.fsdecode, filenames.array.flat)) if isinstance(filenames, EagerTensor) else None
        reads_files(make, f"{name}Dataset", known and [path.removeprefix("file://") for path in known])
        if isinstance(filenames, Tensor) and (num_parallel_reads is None or filenames.shape.num_elements() == 1):
            rows = of(filenames)
        else:
            names: Any = filenames if isinstance(filenames, DatasetNode) else _one_by_one(filenames)
            at_once = 1 if num_parallel_reads is None else num_parallel_reads
            rows = names.interleave(of, None if at_once == AUTOTUNE else at_once)
        super().__init__(name, STRING, lambda native: native, [rows])


def _one_by_one(names: Tensor) -> Dataset:
    return Dataset("Names", STRING, lambda array: fl.from_arrays({"0": array.reshape(-1)}), arguments=[names])


def _in_turn(names: list[bytes], read: Callable[[list[str]], fl.Dataset]) -> fl.Dataset:
    """A file that is not there yet is looked for again when its rows are due."""

    def when_due(name: bytes, epoch: int) -> n.Node:
        return read([ready_to_read(name)])._plan

    nothing, parts = fl.range(0).rename(id="0"), []
    for present, group in itertools.groupby(names, os.path.isfile):
        if present:
            parts.append(read(list(map(ready_to_read, group))))
        else:
            parts += [fl.Dataset(n.Deferred(nothing._plan, functools.partial(when_due, name))) for name in group]
    return fl.concat(parts) if len(parts) > 1 else parts[0] if parts else nothing


class _RecordDataset(FileDataset):
    """A format that has no arguments of its own."""

    _kind: str
    _read: Callable[[list[str], str], fl.Dataset]

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(self._kind, self._read, filenames, compression_type, num_parallel_reads)


class TFRecordDataset(_RecordDataset):
    _kind = "TFRecord"

    @staticmethod
    def _read(paths: list[str], compression: str) -> fl.Dataset:
        return fl.read_tfrecord(paths, payload="raw", compression=compression).rename(record="0")


class _WithoutReturns(BytesDecoder):
    """TensorFlow drops every CR, wherever it stands."""

    def decode(self, lines: Lines) -> list[Block]:
        return lines.blocks({"text": object_column([line.translate(None, b"\r\n") for line in lines.raw()])}, {})


class TextLineDataset(_RecordDataset):
    _kind = "TextLine"

    @staticmethod
    def _read(paths: list[str], compression: str) -> fl.Dataset:
        source = LineSource("read_text", paths, _WithoutReturns(), None, keep_blank=True, compression=compression)
        return fl.Dataset(n.Read(source)).rename(text="0")


class FixedLengthRecordDataset(FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        def read(paths: list[str], compression: str, size: Array, header: Array, footer: Array) -> fl.Dataset:
            return fl.read_fixed_length(
                paths, int(size), header_bytes=int(header), footer_bytes=int(footer), compression=compression
            ).rename(record="0")

        sizes = [number(0 if size is None else size) for size in (record_bytes, header_bytes, footer_bytes)]
        super().__init__("FixedLengthRecord", read, filenames, compression_type, num_parallel_reads, sizes)


class DatasetWriter:
    """`tf.data.experimental.TFRecordWriter`. The file appears once it is complete."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._arguments = file_names(filename), convert("" if compression_type is None else compression_type)

    def write(self, dataset: DatasetNode) -> Any:
        _require_strings(dataset, "to be written")
        return acted(consumed(dataset, TensorSpec([], dtypes.bool_), _write_records, *self._arguments))


def _write_records(dataset: Bound, name: Array, codec: Array) -> list[Array]:
    with fl.TFRecordWriter(as_path(name.item()), compression=codec.item().decode(), overwrite=True) as writer:
        for row in dataset.next_pass():
            writer.write(row["0"])
    return [np.asarray(True)]


def _require_strings(dataset: Any, role: str) -> None:
    spec = getattr(dataset, "element_spec", dataset)
    if not (isinstance(spec, TensorSpec) and STRING.is_compatible_with(spec)):
        raise TypeError(f"a dataset {role} must hold scalar strings; got {spec!r:.100}")
