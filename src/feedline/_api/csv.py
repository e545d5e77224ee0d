"""CSV files."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import Any

from feedline._api.dataset import Dataset
from feedline._columns.schema import UserSchema, column_names, optional_schema, refuse_nested
from feedline._io.paths import Files
from feedline._io.text_encoding import check_encoding
from feedline._plan.nodes import Read
from feedline.errors import SchemaError


def read_csv(
    files: Files,
    schema: UserSchema | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int = 0,
    decimal: str = ".",
    quoting: bool | None = None,
    escape: str | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """The rows of CSV files, plain or gzip, in order, parsed on all cores.

    Columns are matched by name. Without a schema, the first 8 MiB decide their types. The delimiter is found among
    comma, semicolon, tab and `|` unless given. Each file has a header, below any title or comments, unless `names` is
    given or `header` is False; with `header=True`, `names` replaces it. A first row that looks like values is refused
    unless `header` is given, and so are quotes that would join several rows, unless `quoting` is. A row that does not
    fit raises SchemaError, naming its line, after the good rows before it, and `skip_errors()` loses that row alone.
    """
    from feedline._formats.csv.header import Options
    from feedline._formats.csv.source import CsvSource

    fields = optional_schema(schema)
    refuse_nested(fields or {}, "CSV")
    for name, field in (fields or {}).items():
        if field.shape:
            raise SchemaError(f"column {name!r}: a CSV cell holds one value, not {field}", "read 'str' and split it")
    if delimiter is not None and (delimiter not in list(map(chr, range(1, 128))) or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one ASCII character, such as ';' or '\\t'; got {delimiter!r:.60}")
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r:.60}")
    if isinstance(skip_rows, bool) or not hasattr(skip_rows, "__index__") or skip_rows < 0:
        raise ValueError(f"skip_rows must be a number of lines, 0 or more; got {skip_rows!r:.60}")
    if not isinstance(header, bool | None):
        raise ValueError(f"header must be True or False (for lines above it, pass skip_rows=); got {header!r:.60}")
    if not isinstance(quoting, bool | None):
        raise ValueError(f"quoting must be True or False; got {quoting!r:.60}")
    if escape not in (None, "\\", '"'):
        raise ValueError(f"escape must be a backslash or a double quote; got {escape!r:.60}")
    if names is not None and (isinstance(names, str | set) or len(column_names(names)) < len(names)):
        raise ValueError(f"names must be a list with a different name for each column; got {names!r:.60}")
    sure = {"sure_of_header": header is True, "sure_of_quotes": quoting is True}
    header = names is None if header is None else header
    given = tuple(names) if names is not None else tuple(fields) if fields and not header else None
    encoding = codecs.lookup(check_encoding(encoding)).name.removesuffix("-sig")
    options = Options(
        delimiter, header, given, int(skip_rows), quoting is not False, decimal, encoding, escape=escape, **sure
    )
    return Dataset(Read(CsvSource(files, fields, None if columns is None else column_names(columns), options)))


def read_csv_typed_by_all_rows(files: Files, columns: Sequence[str] | None, **arguments: Any) -> Dataset:
    """`read_csv` with no schema, for converters. It reads the files through to choose the types."""
    plan: Any = read_csv(files, None, columns, **arguments)._plan
    plan.source.schema = plan.source.infer_schema(all_rows=True)
    return Dataset(Read(plan.source))
