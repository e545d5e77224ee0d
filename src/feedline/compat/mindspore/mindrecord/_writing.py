"""FileWriter."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from feedline._internal import (
    MOST_SHARDS,
    Block,
    Column,
    Encoder,
    Header,
    MindRecordSink,
    PathLike,
    Ragged,
    RowWriter,
    Schema,
    Spec,
    cast_exactly,
    existing_set,
    file_id,
    make_row_ids,
    object_column,
    read_header,
    size_options,
    stored_schema,
)
from feedline.compat.mindspore._failures import PipelineError, running
from feedline.compat.mindspore.mindrecord import config
from feedline.compat.mindspore.mindrecord.common.exceptions import (
    MRMDefineIndexError,
    MRMInvalidSchemaError,
    ParamTypeError,
    ParamValueError,
)
from feedline.errors import FeedlineWarning, SchemaError, printable

# So many rows of one call are encoded at once. Fewer are better left to wait for those of later calls.
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 1024


def unrounded(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    """A float32 scalar is stored with all the digits that it was given, and FileReader gives them back."""
    return {name: Spec("float64") if spec == Spec("float32") else spec for name, spec in specs.items()}


class _Routing(MindRecordSink):
    """Rows are encoded together, whichever calls brought them, and only then parted."""

    def __init__(self, path: str, **options: Any) -> None:
        super().__init__(path, **options)
        self.destinations: list[int] = []
        """The shard of each row that is on its way here."""

    def _use(self, schema: Schema, *, guessed: bool) -> Encoder:
        specs = unrounded(self._files.header.specs)
        encoder = super()._use({name: spec.to_field() for name, spec in specs.items()}, guessed=guessed)
        encoder.cast = partial(cast_exactly, round_floats=True)  # MindSpore rounds whatever the schema calls float32.
        return encoder

    def append(self, shard: int, encoded: Any) -> None:
        shards = np.array(self.destinations[: len(encoded.raw)])
        del self.destinations[: len(shards)]
        if shards.min() == shards.max():
            return super().append(int(shards[0]), encoded)
        saved = encoded.saved
        for shard in np.unique(shards).tolist():
            rows = np.flatnonzero(shards == shard)
            super().append(shard, encoded._replace(raw=encoded.raw[rows], blob=encoded.blob[rows], saved=saved))
            saved = 0
        return None


class _Output(RowWriter):
    _sink: _Routing
    _never_closed = "commit() was never called", ""

    def add(self, row: dict[str, Any], shard: int) -> None:
        """Raises SchemaError, and changes nothing, if the row cannot be stored."""
        self._check_open()
        self._sink.destinations.append(shard)
        try:
            self._write(row)
        except SchemaError:
            self._sink.destinations.pop()
            raise

    def add_all(self, rows: list[dict[str, Any]], names: Iterable[str], shards: list[int]) -> bool:
        """Much quicker than `add`, for rows that are alike and all fit. Otherwise it adds none, and says so."""
        self._check_open()
        try:
            columns = {name: _column([row[name] for row in rows]) for name in names}
            encoded = self._sink.encode(Block(columns, make_row_ids(file_id(self._path), 0, np.arange(len(rows)))))
        except (KeyError, OverflowError, TypeError, SchemaError):
            return False
        self._sink.destinations += shards
        self._append(encoded)
        self._records += len(rows) - 1
        return True


def _column(values: list[Any]) -> Column:
    kinds = set(map(type, values))
    if kinds == {np.ndarray} and len({value.dtype for value in values}) == 1:
        sizes = np.array([value.size for value in values])
        return Ragged.from_lengths(np.concatenate(values, axis=None), sizes)
    if kinds <= {str, bytes}:
        return object_column(values)
    if len(kinds) == 1 and issubclass(kind := kinds.pop(), int | float | np.number):
        return np.array(values, kind)
    raise TypeError("the values are not alike")


class FileWriter:
    """Writes a MindRecord dataset. Its files appear on `commit`; until then, whatever was there stays."""

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        if not isinstance(file_name, str | os.PathLike) or not os.path.basename(file_name):
            raise ParamValueError(f"file_name must be the path of a file; got {file_name!r:.60}")
        if not isinstance(shard_num, int | np.integer) or not 1 <= shard_num <= MOST_SHARDS:
            raise ParamValueError(f"shard_num must be a whole number from 1 to {MOST_SHARDS}; got {shard_num!r:.60}")
        if not isinstance(overwrite, bool):
            raise ParamValueError(f"overwrite must be a bool; got {overwrite!r:.60}")
        self._path, self._shards = os.path.abspath(os.fsdecode(file_name)), int(shard_num)
        self._options: dict[str, Any] = {"overwrite": overwrite}
        self._specs: dict[str, Spec] = {}
        self._output: _Output | None = None
        self._parallel = False
        self._turn = 0

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> FileWriter:
        """A writer that adds rows to the dataset that this file belongs to."""
        writer = cls(file_name)
        config._refuse_encrypting()
        with running():
            if not (paths := existing_set(writer._path)):
                raise PipelineError(f"cannot append to {writer._path}, which does not exist")
            writer.init_append(paths[0], read_header(paths[0]))
        return writer

    def init_append(self, file_name: str, header: Header) -> None:
        self._path, self._shards, self._specs = file_name, len(header.shard_addresses), header.specs
        self._options = {"append": True}

    def add_schema(self, content: Mapping[str, Mapping[str, Any]], desc: str | None = None) -> None:
        if self._specs:
            raise PipelineError("a MindRecord dataset has one schema, and this writer has it already")
        try:
            specs = {name: Spec.parse(name, spec) for name, spec in content.items()}
            schema = {name: spec.to_field() for name, spec in specs.items()}
            stored_schema(schema)
        except SchemaError as error:
            raise MRMInvalidSchemaError(str(error)) from None
        except (AttributeError, KeyError, TypeError):
            example = {"ids": {"type": "int32", "shape": [-1]}}
            raise MRMInvalidSchemaError(f"a schema is a dict such as {example}; got {content!r:.80}") from None
        self._specs = specs
        self._set(schema=schema, description=desc or "")

    def add_index(self, index_fields: list[str]) -> None:
        if not (isinstance(index_fields, list) and index_fields and all(isinstance(n, str) for n in index_fields)):
            raise ParamTypeError(f"index_fields must be a list of field names; got {index_fields!r:.60}")
        for name in index_fields:
            if name not in self._specs:
                raise PipelineError(f"cannot index {name!r}: the schema's fields are {list(self._specs)}")
            if self._specs[name].is_blob:
                raise MRMDefineIndexError(f"cannot index {name!r}: an index holds only single numbers and strings")
        self._set(index=list(dict.fromkeys([*self._options.get("index", ()), *index_fields])))

    def set_header_size(self, header_size: int) -> None:
        with running():
            self._set(**size_options(header_size=header_size))

    def set_page_size(self, page_size: int) -> None:
        with running():
            self._set(**size_options(page_size=page_size))

    def _set(self, **options: Any) -> None:
        if self._output and any(self._options.get(name) != value for name, value in options.items()):
            raise PipelineError(f"{' and '.join(options)} must be set before the first write_raw_data")
        self._options |= options

    def write_raw_data(self, raw_data: list[dict[str, Any]], parallel_writer: bool = False) -> None:
        """Rows that do not fit the schema are left out, and counted in a warning. Other keys are ignored."""
        if not isinstance(raw_data, list) or not all(isinstance(row, dict) for row in raw_data):
            raise ParamTypeError(f"raw_data must be a list of dicts; got {raw_data!r:.60}")
        if not isinstance(parallel_writer, bool):
            raise TypeError(f"parallel_writer must be a bool; got {parallel_writer!r:.60}")
        with running():
            output = self._open(parallel_writer and "append" not in self._options)
            refused, first = 0, ""
            for number, problem in self._add_all(output, raw_data, self._destinations(len(raw_data))):
                refused, first = refused + 1, first or f". The first is raw_data[{number}]: {problem}"
            if self._parallel:
                output._flush()  # Each file's header counts the bytes that packing its own rows saved.
        if refused == len(raw_data):
            raise PipelineError(f"write_raw_data was given no row that fits the schema{first}")
        if refused:
            message = f"write_raw_data left out {refused} of {len(raw_data)} rows, which do not fit the schema{first}"
            # With no registry, a warning that reads like an earlier one is still shown.
            warnings.warn_explicit(message, FeedlineWarning, printable(self._path), output._records)

    def _open(self, parallel: bool) -> _Output:
        config._refuse_encrypting()
        if not self._specs:
            raise PipelineError("this writer has no schema", "call add_schema before writing")
        if self._output and parallel != self._parallel:
            raise PipelineError("parallel_writer must be the same in every write_raw_data")
        if not self._output:
            sink = _Routing(self._path, shards=self._shards, placement="apart" if parallel else "free", **self._options)
            self._output, self._parallel = _Output(sink), parallel
        return self._output

    def _destinations(self, count: int) -> list[int]:
        """Equal consecutive runs. The shards take turns at the remainder, or in parallel at whole batches."""
        if self._parallel or self._shards == 1:
            self._turn += 1
            return [(self._turn - 1) % self._shards] * count
        size, spare = divmod(count, self._shards)
        larger = sorted((self._turn + shard) % self._shards for shard in range(spare))
        self._turn += spare
        return sorted([*range(self._shards)] * size + larger) if size else larger

    def _add_all(self, output: _Output, rows: list[dict[str, Any]], shards: list[int]) -> Iterator[tuple[int, str]]:
        """Yields the index of each row that is left out, and why."""
        for start in range(0, len(rows), _MOST_AT_ONCE):
            stop = min(start + _MOST_AT_ONCE, len(rows))
            if stop - start < _FEWEST_AT_ONCE or not output.add_all(rows[start:stop], self._specs, shards[start:stop]):
                for number in range(start, stop):
                    if problem := self._add(output, rows[number], shards[number]):
                        yield number, problem

    def _add(self, output: _Output, given: dict[str, Any], shard: int) -> str | None:
        """Why the row was left out, if it was."""
        try:
            row = {name: given[name] for name in self._specs}
        except KeyError as error:
            return f"it has no {error}"
        for name, value in row.items():
            if value is None:
                return f"its {name!r} is None"
            if isinstance(value, np.ndarray) and value.ndim > 1:
                row[name] = value.reshape(-1)  # MindSpore asks only that the number of values fits.
        try:
            output.add(row, shard)
        except SchemaError as error:
            if any(hint.code in ("page_size", "split_row") for hint in error.hints):
                raise PipelineError(error.cause, "call set_page_size before writing") from None
            return str(error)
        return None

    def commit(self) -> None:
        """Finish the files and their indexes, and give them their names."""
        with running():
            self._open(self._parallel).close()

    def check_all_worker_status(self) -> None:
        """There are no worker processes that could have failed."""

    def check_worker_status(self, index: int) -> None:
        """There are no worker processes that could have failed."""
