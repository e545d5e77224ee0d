"""TFRecord, text and CSV files."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import feedline as fl
from feedline._internal import Files, LineSource, TextDecoder, TFRecordSource, check_distinct, migration, select_fields
from feedline._internal import nodes as n
from feedline.compat._bridge import take_rows
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset._converted import converted
from feedline.compat.mindspore.dataset._file_order import FileListDataset
from feedline.compat.mindspore.dataset._schema import Schema
from feedline.compat.mindspore.dataset._values import as_numbers, names_of
from feedline.compat.mindspore.dataset.samplers import Shuffle

if TYPE_CHECKING:
    from feedline._internal import Options

_CSV_TYPES = {int: "int32", float: "float32", str: "str"}


class TFRecordDataset(FileListDataset):
    """The Examples in TFRecord files. Without a schema, the first one names the columns, and each is a vector."""

    _holds_records = True

    def __init__(
        self,
        dataset_files: Files,
        schema: Schema | str | os.PathLike[str] | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: Any = None,
        compression_type: str | None = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id)
        if compression_type not in (None, "", "GZIP", "ZLIB"):
            raise ValueError(f"compression_type must be '', 'GZIP' or 'ZLIB'; got {compression_type!r:.60}")
        self._equal_rows, self.columns_list = bool(shard_equal_rows), names_of(columns_list) or None
        self._fields = None
        if schema is not None:
            self._fields, num_rows = (schema if isinstance(schema, Schema) else Schema(schema))._parse()
            self.num_samples = self.num_samples or num_rows or 0

    def _find_columns(self) -> list[str]:
        if self._fields is not None:
            return list(select_fields(self._fields, self.columns_list or self._fields))
        return self.columns_list or list(next(iter(take_rows(fl.read_tfrecord(self.dataset_files), 1)), {}))

    def _read(self, paths: Sequence[str]) -> fl.Dataset:
        names = self.get_col_names()
        source = TFRecordSource(paths, self._fields, names or None)
        return fl.Dataset(n.Read(source)) if self._fields else converted(source, dict.fromkeys(names, as_numbers))


class TextFileDataset(FileListDataset):
    """Each line of UTF-8 files that is not empty, as the column `text`."""

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id)
        self._columns = ["text"]

    def _read(self, paths: Sequence[str]) -> fl.Dataset:
        return fl.Dataset(n.Read(LineSource("read_text", paths, TextDecoder(), "utf-8", keep_spaces=True)))


class CSVDataset(FileListDataset):
    """The rows of CSV files. A column is text, unless its entry in `column_defaults` is an int or a float."""

    _keep_empty = True

    def __init__(
        self,
        dataset_files: Files,
        field_delim: str | None = ",",
        column_defaults: Sequence[int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id)
        self.field_delim = "," if field_delim is None else field_delim
        if len(self.field_delim) != 1 or not self.field_delim.isascii() or self.field_delim in '"\r\n\0':
            raise ValueError(
                f"field_delim must be one ASCII character, not a quote or line end; got {field_delim!r:.60}"
            )
        if not all(type(default) in _CSV_TYPES for default in column_defaults or ()):
            raise TypeError(f"each of column_defaults must be an int, a float or a str; got {column_defaults!r:.60}")
        self._types = [_CSV_TYPES[type(default)] for default in column_defaults or ()]
        self.column_names = self._columns = names_of(column_names) or None

    def _build(self) -> fl.Dataset:
        rows, released = super()._build(), copy.copy(self)
        # 0.1.0 passed over rows of only delimiters. The copy must not keep the plan alive.
        released._keep_empty, released._built, released._exported = False, {}, None
        migration.note_released_form(rows._plan, functools.cache(lambda: FileListDataset._build(released)._plan))
        return rows

    def _options(self) -> Options:
        from feedline._internal import Options

        delimiter, names = self.field_delim, tuple(self.column_names or ()) or None
        # No argument here could vouch for quotes, so they are doubted only where they take in tabs.
        sure = delimiter != "\t"
        options = Options(delimiter, not names, names, 0, True, ".", "utf-8", keep_padding=True, sure_of_quotes=sure)
        return dataclasses.replace(options, keep_empty=self._keep_empty)

    def _find_columns(self) -> list[str]:
        from feedline._internal import own_names, read_layout

        options = self._options()
        for path in self.dataset_files:
            if layout := read_layout(path, dataclasses.replace(options, sure_of_header=True), ()):
                names = list(own_names(layout))
                # MindSpore's programs may number their columns. Any other row that looks like values is refused.
                if not all(map(str.isdecimal, names)):
                    read_layout(path, options, ())
                check_distinct(names)
                return names
        raise PipelineError(f"{self.dataset_files[0]} is empty, so it has no header to name the columns")

    def _read(self, paths: Sequence[str]) -> fl.Dataset:
        from feedline._internal import CsvSource

        names = self.get_col_names()
        if len(self._types) > len(names):
            raise PipelineError(
                f"column_defaults has {len(self._types)} entries, but the columns are {names}; check field_delim"
            )
        schema = {name: fl.Field(kind) for name, kind in itertools.zip_longest(names, self._types, fillvalue="str")}
        return fl.Dataset(n.Read(CsvSource(paths, schema, None, self._options())))
