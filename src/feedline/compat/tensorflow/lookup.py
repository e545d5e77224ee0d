"""`tf.lookup`: tables that never change. Each is filled when it is made, so 1.x initializers have nothing to do."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any

import numpy as np

from feedline._internal import Array, KeyIndex, hash_buckets
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.failures import Unsupported, as_op_error, missing_from
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor
from feedline.compat.tensorflow._ops.files import as_bytes, as_path
from feedline.compat.tensorflow._ops.list_ops import apply_list_op, array_op
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.sparse import SparseTensor
from feedline.compat.tensorflow._ops.string_conversion import parse_numbers

__all__ = [
    "KeyValueTensorInitializer",
    "StaticHashTable",
    "StaticVocabularyTable",
    "TextFileIndex",
    "TextFileInitializer",
]
__getattr__ = missing_from("tf.lookup")


def _constant(value: Any, dtype: Any) -> EagerTensor:
    tensor = convert(value, dtype)
    if not isinstance(tensor, EagerTensor):
        raise Unsupported("a table's keys, values and default must be constants; make it outside the mapped function")
    return tensor


def _entries(keys: list[Any], values: list[Any], source: str) -> dict[Any, Any]:
    entries: dict[Any, Any] = {}
    for key, value in zip(keys, values):
        if (earlier := entries.setdefault(key, value)) is not value and earlier != value:
            raise errors.FailedPreconditionError(f"{source}: the key {key!r} has two values, {earlier!r} and {value!r}")
    return entries


class KeyValueTensorInitializer:
    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        self._keys, self._values = _constant(keys, key_dtype), _constant(values, value_dtype)
        self.key_dtype, self.value_dtype = self._keys.dtype, self._values.dtype

    def _read(self) -> dict[Any, Any]:
        keys, values = self._keys.array, self._values.array
        if keys.ndim != 1 or keys.shape != values.shape:
            raise errors.InvalidArgumentError(
                f"keys and values must be vectors of one length; got the shapes {keys.shape} and {values.shape}"
            )
        return _entries(keys.tolist(), values.tolist(), "KeyValueTensorInitializer")


class TextFileIndex:
    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer:
    """Keys and values are each a line, its number from 0, or one of its fields."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)
        self._columns = (key_index, self.key_dtype), (value_index, self.value_dtype)
        self._path, self._size, self._offset = as_path(filename), vocab_size, value_index_offset
        self._delimiter = as_bytes(delimiter)
        for index, dtype in self._columns:
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"an index is a field's number from 0, or one of TextFileIndex; got {index}")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"line numbers are tf.int64, not {dtype!r}")
        if not self._path or (vocab_size is not None and vocab_size < 1):
            raise ValueError(f"expected a file name and a vocab_size of at least 1; got {filename!r} and {vocab_size}")

    def _read(self) -> dict[Any, Any]:
        try:
            lines = self._lines()
            keys, values = (self._column(lines, *column) for column in self._columns)
        except ValueError as error:
            raise errors.InvalidArgumentError(f"{self._path}: {error}") from None
        except OSError as error:
            raise as_op_error(error) from error
        return _entries(keys, values, self._path)

    def _lines(self) -> list[bytes]:
        text = Path(self._path).read_bytes().removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if not text:
            raise errors.OutOfRangeError(f"{self._path} is empty")
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError("the file is UTF-16; save it as UTF-8")
        if b"\n" not in text and b"\r" in text:
            raise ValueError("its lines end in carriage returns alone; save it with line feeds")
        lines = [line.removesuffix(b"\r") for line in text.split(b"\n")[: self._size]]
        if b"" in lines:
            raise ValueError(f"line {lines.index(b'') + 1} is empty; remove it")
        if len(lines) < (self._size or 0):
            raise ValueError(f"vocab_size is {self._size}, but there are {len(lines)} lines")
        return lines

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> list[Any]:
        if index == TextFileIndex.LINE_NUMBER:
            return list(range(self._offset, self._offset + len(lines)))
        if index != TextFileIndex.WHOLE_LINE:
            rows = [line.split(self._delimiter) for line in lines]
            for number, row in enumerate(rows, 1):
                if len(row) <= index:
                    raise ValueError(f"line {number} has no field {index}; is {self._delimiter!r} the right delimiter?")
            lines = [row[index] for row in rows]
        return lines if dtype is dtypes.string else parse_numbers(lines, dtype=dtype).tolist()


_Initializer = KeyValueTensorInitializer | TextFileInitializer


class _Table:
    initializer = ()

    def __init__(self, entries: dict[Any, Any], key_dtype: DType, value_dtype: DType, default: Any, name: str) -> None:
        if key_dtype is not dtypes.string and not key_dtype.is_integer:
            raise TypeError(f"a table's keys must be strings or integers; got {key_dtype!r}")
        self.key_dtype, self.value_dtype, self.name = key_dtype, value_dtype, name
        self._index = KeyIndex(np.fromiter(entries, np.int64 if key_dtype.is_integer else object, len(entries)))
        # The place of a key that it lacks is -1.
        self._values = np.fromiter([*entries.values(), default], value_dtype.numpy)

    def _find(self, keys: Array) -> Array:
        return self._values[self._index.find(keys).ravel()].reshape(keys.shape)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key in a dense, ragged or sparse tensor."""
        if isinstance(keys, SparseTensor):
            return SparseTensor(keys.indices, self.lookup(keys.values), keys.dense_shape)
        keys = keys if isinstance(keys, RaggedTensor) else convert(keys, hint=self.key_dtype)
        if keys.dtype is not self.key_dtype:
            raise TypeError(f"the table's keys are {self.key_dtype!r}, but these are {keys.dtype!r}")
        return apply_list_op(_table_lookup, keys, table=self)

    __getitem__ = lookup

    def size(self, name: str | None = None) -> Tensor:
        return convert(len(self._index.keys), dtypes.int64)


@array_op(lambda table: table.value_dtype)
def _table_lookup(keys: Array, *, table: _Table) -> Array:
    return table._find(keys)


class StaticHashTable(_Table):
    """Keys that it lacks give `default_value`."""

    def __init__(
        self,
        initializer: _Initializer,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self.default_value = _constant(default_value, initializer.value_dtype)
        self.default_value.shape.assert_has_rank(0)
        types, default = (initializer.key_dtype, initializer.value_dtype), self.default_value.array.item()
        super().__init__(initializer._read(), *types, default, name or "hash_table")

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The keys and their values, in the order that they were given."""
        keys = EagerTensor(self._index.keys.astype(self.key_dtype.numpy))
        return keys, self.lookup(keys)


class StaticVocabularyTable(_Table):
    """Keys that it lacks are hashed into `num_oov_buckets` further ids, the same ones as in TensorFlow."""

    def __init__(
        self,
        initializer: _Initializer | None,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError(f"num_oov_buckets must be at least 1; got {num_oov_buckets}")
        stored = initializer.key_dtype if initializer else as_dtype(lookup_key_dtype or dtypes.string)
        key_dtype = as_dtype(lookup_key_dtype or stored)
        if initializer and (stored not in (dtypes.int64, dtypes.string) or initializer.value_dtype is not dtypes.int64):
            raise TypeError("a vocabulary's keys must be tf.string or tf.int64, and its values tf.int64")
        if not (key_dtype.is_integer if stored.is_integer else key_dtype is dtypes.string):
            raise TypeError(f"keys of {key_dtype!r} cannot be looked up in this vocabulary")
        self._buckets = int(num_oov_buckets)
        super().__init__(initializer._read() if initializer else {}, key_dtype, dtypes.int64, -1, name or "hash_table")

    def _find(self, keys: Array) -> Array:
        ids = super()._find(keys)
        unknown = ids == -1
        ids[unknown] = hash_buckets(keys[unknown], buckets=self._buckets) + len(self._index.keys)
        return ids

    def size(self, name: str | None = None) -> Tensor:
        return convert(len(self._index.keys) + self._buckets, dtypes.int64)
