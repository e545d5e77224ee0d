"""The datasets of CSV files: rows of text from the files' lines, which `tf.io.decode_csv` then parses."""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline._internal import looks_like_values
from feedline.compat.tensorflow import io
from feedline.compat.tensorflow._data.base import AUTOTUNE
from feedline.compat.tensorflow._data.csv_rows import row_texts
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._data.files import FileDataset
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import op_errors
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.errors import printable


class CsvDataset(Dataset):
    _literal = False

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        defaults = [convert([], each) if isinstance(each, dtypes.DType) else each for each in record_defaults]
        excluded = sorted(map(int, () if exclude_cols is None else exclude_cols))
        if excluded and select_cols is not None:
            raise ValueError("give select_cols or exclude_cols, not both")
        for column in excluded:
            defaults.insert(column, "")

        def parse_row(text: Any) -> tuple[Any, ...]:
            cells = io.decode_csv(text, defaults, field_delim, use_quote_delim, na_value, select_cols)
            return tuple(cell for column, cell in enumerate(cells) if column not in excluded)

        read = functools.partial(
            row_texts, delimiter=field_delim, quoting=bool(use_quote_delim), header=bool(header), literal=self._literal
        )
        rows = FileDataset("CSV", read, filenames, compression_type).map(parse_row)
        super().__init__("CSV", rows.element_spec, lambda native: native, [rows])


def _fits(text: str, dtype: dtypes.DType) -> bool:
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        return bool(dtype.min <= int(text) <= dtype.max if dtype.is_integer else dtype.numpy.type(text) < np.inf)
    return False


def _inferred_default(texts: list[str]) -> Any:
    for dtype in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64):
        if texts and all(_fits(text, dtype) for text in texts):
            return convert([0], dtype)
    return [""]


def _checked(rows: Iterator[list[str]], path: str, width: int, *, header: bool) -> Iterator[list[str]]:
    """The rows after the header."""
    for number, row in itertools.islice(enumerate(rows, 1), int(header), None):
        if len(row) == width:
            yield row
        elif any(map(str.strip, row)):
            raise ValueError(
                f"{path}: there are {width} columns, but row {number} has {len(row)}: {row!r:.80}. "
                "Check field_delim, and remove any lines above the header"
            )
        elif row:
            raise ValueError(f"{printable(path)}: row {number} is blank; remove it")


def _chosen(select_columns: Sequence[Any] | None, names: list[str]) -> list[int]:
    if select_columns is None:
        return list(range(len(names)))
    places = [names.index(each) if each in names else each for each in select_columns]
    if unknown := [place for place in places if place not in range(len(names))]:
        raise ValueError(f"select_columns has {unknown[0]!r}, but the columns are {names}")
    if len(set(places)) < len(places):
        raise ValueError(f"select_columns has a column twice: {select_columns}")
    return sorted(places)


@op_errors()
def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Any:
    """Batches of named columns, or pairs of those and the label. Names and types are inferred unless given."""
    if not (paths := io.gfile.glob(file_pattern)):
        raise ValueError(f"no files match {file_pattern!r}")

    def cells_of(path: str) -> Iterator[list[str]]:
        texts = row_texts([path], compression_type or "", delimiter=field_delim, quoting=use_quote_delim, header=False)
        lines = (row["0"].decode(encoding) for row in texts)
        try:
            yield from csv.reader(lines, delimiter=field_delim, quotechar='"' if use_quote_delim else None)
        except UnicodeDecodeError as error:
            error.reason += f", in {path}. Save the file as UTF-8"
            raise

    names = list(column_names or (next(cells_of(paths[0]), []) if header else []))
    if names and not column_names and looks_like_values(names, list(itertools.islice(cells_of(paths[0]), 1, 24))):
        raise ValueError(
            f"{paths[0]}: the first row, {names!r:.80}, looks like values, not like names. "
            "Pass column_names, and header=False if the file has no header"
        )
    if not names or len(set(names)) < len(names):
        raise ValueError(f"each column needs a name of its own, from a header or column_names; got {names}")
    for path in () if column_names else paths[1:]:
        if (others := next(cells_of(path), None)) != names:
            raise ValueError(f"{printable(path)} has the columns {others}, but {printable(paths[0])} has {names}")
    chosen = _chosen(select_columns, names)
    if column_defaults is None:
        rows = (row for path in paths for row in _checked(cells_of(path), path, len(names), header=header))
        sample = list(itertools.islice(rows, num_rows_for_inference))
        texts = ([row[place] for row in sample if row[place] not in ("", na_value)] for place in chosen)
        column_defaults = list(map(_inferred_default, texts))
    elif len(column_defaults) != len(chosen):
        raise ValueError(f"column_defaults has {len(column_defaults)} items for {len(chosen)} columns")
    names = [names[place] for place in chosen]
    if label_name is not None and label_name not in names:
        raise ValueError(f"label_name must be one of {names}; got {label_name!r}")

    def read(path: Any) -> Any:
        selected = None if select_columns is None else chosen
        rows: Any = CsvDataset(
            path, column_defaults, compression_type, None, header, field_delim, use_quote_delim, na_value, selected
        )
        return rows.ignore_errors() if ignore_errors else rows

    def name_columns(*columns: Any) -> Any:
        features = OrderedDict(zip(names, columns))
        return features if label_name is None else (features, features.pop(label_name))

    files: Any = Dataset.from_tensor_slices(paths)
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    dataset = files.interleave(read, 1 if num_parallel_reads in (None, AUTOTUNE) else num_parallel_reads)
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    return dataset.repeat(num_epochs).batch(batch_size, drop_remainder=num_epochs is None).map(name_columns)
