"""Datasets of text files, JSON Lines files and files of fixed-length records."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from feedline._api.column_check import scanned_keys, warn_of_missing
from feedline._api.dataset import Dataset
from feedline._arguments import whole
from feedline._columns.schema import UserSchema, column_names, parse_schema
from feedline._formats.fixed_length.source import FixedLengthSource
from feedline._formats.lines.decoding import TextDecoder
from feedline._formats.lines.json_objects import StoredJsonDecoder, TypedJsonDecoder
from feedline._formats.lines.source import LineSource
from feedline._io.paths import Files
from feedline._io.text_encoding import check_encoding
from feedline._plan.nodes import Read


def read_text(files: Files, *, encoding: str = "utf-8", keep_blank: bool | None = None) -> Dataset:
    """The lines of text files, plain or gzip, as the str column `text`.

    LF and CRLF end a line, and a lone CR does in a file of CRs; the ending and a byte order mark are left out. So are
    lines with nothing but spaces and tabs, unless `keep_blank`; `zip` refuses a file with such lines among the others
    unless it is True or False. A line that is not in `encoding` raises when its row is due.
    """
    source = LineSource(
        "read_text",
        files,
        TextDecoder(),
        check_encoding(encoding),
        keep_blank=bool(keep_blank),
        reports_gaps=keep_blank is None,
    )
    return Dataset(Read(source))


def read_jsonl(
    files: Files,
    schema: UserSchema | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    encoding: str = "utf-8",
) -> Dataset:
    """The objects of JSON Lines files, plain or gzip: a row for each line that is not blank.

    With a `schema` such as `{"ids": "int32[?]"}`, lines are parsed on all cores and every cast is checked. Without one,
    each value is as stored, a nested object is a dict, and a null or missing key is absent from its row. A bad line
    raises when its row is due, naming the file and the line; `skip_errors()` goes on after it.
    """
    names = None if columns is None else column_names(columns)
    if schema is not None and not (schema := parse_schema(schema)):
        raise ValueError("the schema is empty; leave it out to read every key")
    decoder = StoredJsonDecoder(names) if schema is None else TypedJsonDecoder(schema, names)
    source = LineSource("read_jsonl", files, decoder, check_encoding(encoding), reports_gaps=True)
    if names and schema is None:
        whole_rows = LineSource("read_jsonl", source.paths, StoredJsonDecoder(None, names), encoding)
        warn_of_missing(source, names, partial(scanned_keys, whole_rows))
    return Dataset(Read(source))


def read_fixed_length(
    files: Files, record_bytes: int, *, header_bytes: int = 0, footer_bytes: int = 0, compression: str | None = "auto"
) -> Dataset:
    """The records of files in which each takes `record_bytes`, as the bytes column `record`.

    Each file's header and footer are passed over. `compression` is "gzip", "zlib", None, or "auto", which knows gzip
    by its first bytes. A partial last record raises CorruptRecordError after the whole ones.
    """
    sizes = (
        whole("record_bytes", record_bytes, 1),
        whole("header_bytes", header_bytes),
        whole("footer_bytes", footer_bytes),
    )
    return Dataset(Read(FixedLengthSource(files, *sizes, compression)))
