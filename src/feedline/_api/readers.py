"""The functions that make datasets of files. Every format but TFRecord loads when it is first read."""

from __future__ import annotations

import codecs
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from feedline._api.dataset import Dataset
from feedline._arguments import choice, whole
from feedline._columns.schema import (
    Field,
    UserSchema,
    column_names,
    optional_schema,
    parse_schema,
    refuse_nested,
    user_schema,
)
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._io.paths import Files, PathLike, describe_files
from feedline._io.text_encoding import check_encoding
from feedline._plan.nodes import Read
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import ScanSource, Source
from feedline.errors import FeedlineError, MissingColumnWarning, SchemaError

_SPLITS = ("train", "test")
_SAMPLED_RECORDS = 1000


def read_tfrecord(
    files: Files,
    schema: UserSchema | PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    payload: str = "auto",
    compression: str | None = "auto",
    on_corrupt: str = "raise",
) -> Dataset:
    """The records of TFRecord files, in order, decoded on all cores with every checksum verified.

    `files` is a path, a folder, a glob or a list of those. `schema` is a dict such as `{"ids": "int64[800]"}` or
    the path of a MindSpore JSON schema; without one, each feature is a 1-D array as stored. `payload` is "example",
    "sequence_example", "auto" for whichever a record is, or "raw". Damage raises CorruptRecordError after the good rows
    before it, or with `on_corrupt="skip"` is passed over and counted. `compression` is "gzip", "zlib", "zstd", "bzip2",
    "xz", "lz4", None, or "auto", which knows each file's by its first bytes.
    """
    columns = None if columns is None else column_names(columns)
    source = TFRecordSource(files, schema, columns, payload, compression, on_corrupt)
    if columns is not None and source.schema is None:
        _warn_of_missing(source, columns, lambda records: source.infer_schema(records).names)
    dataset = Dataset(Read(source))
    return dataset if source.row_limit is None else dataset.take(source.row_limit)


def read_mindrecord(
    files: Files,
    columns: str | Sequence[str] | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    key: str | bytes | None = None,
    on_corrupt: str = "raise",
) -> Dataset:
    """The rows of MindRecord files, shard after shard, decoded on all cores. The `.db` files are not needed.

    One shard's path opens its whole set, even after renaming; a list opens exactly those files.
    `where={"label": [3, 4]}` keeps the rows whose scalars have one of the given values, and the result still seeks.
    `key` opens AES-GCM files. Damage raises CorruptRecordError after the good rows before it, or with
    `on_corrupt="skip"` is passed over and counted. The format has no checksum, so a changed value goes unnoticed.
    """
    from feedline._formats.mindrecord.source import MindRecordSource

    return Dataset(Read(MindRecordSource(files, columns, where, key, on_corrupt)))


def infer_schema(files: Files) -> dict[str, str | Field]:
    """Scan every record of TFRecord files, and return a schema under which they all read without loss."""
    return user_schema(TFRecordSource(files).infer_schema().schema())


def read_parquet(files: Files, schema: UserSchema | None = None, columns: str | Sequence[str] | None = None) -> Dataset:
    """The rows of Parquet files, in order, with several row groups decoded at once and page checksums verified.

    Without a schema, columns keep their types, and a null is a key that the row lacks. With one, only its columns
    are read, a null takes the field's default, and a cast that would change a value raises SchemaError. Folders such
    as `year=2024` give their files' rows a column.
    """
    from feedline._formats.parquet.source import ParquetSource

    names = None if columns is None else column_names(columns)
    return Dataset(Read(ParquetSource(files, optional_schema(schema), names)))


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
    """The rows of CSV files, plain or compressed, in order, parsed on all cores.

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


def read_text(files: Files, *, encoding: str = "utf-8", keep_blank: bool | None = None) -> Dataset:
    """The lines of text files, plain or compressed, as the str column `text`.

    LF and CRLF end a line, and a lone CR does in a file of CRs; the ending and a byte order mark are left out. So are
    lines with nothing but spaces and tabs, unless `keep_blank`; `zip` refuses a file with such lines among the others
    unless it is True or False. A line that is not in `encoding` raises when its row is due.
    """
    from feedline._formats.lines.source import LineSource, TextDecoder

    keep, gaps = bool(keep_blank), keep_blank is None
    source = LineSource("read_text", files, TextDecoder(), check_encoding(encoding), keep_blank=keep, reports_gaps=gaps)
    return Dataset(Read(source))


def read_jsonl(
    files: Files,
    schema: UserSchema | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    encoding: str = "utf-8",
) -> Dataset:
    """The objects of JSON Lines files, plain or compressed: a row for each line that is not blank.

    With a `schema` such as `{"ids": "int32[?]"}`, every cast is checked. Without one, each value is as stored, a nested
    object is a dict, and a null or missing key is absent from its row. A bad line raises when its row is due, naming
    the file and the line; `skip_errors()` goes on after it.
    """
    from feedline._formats.lines.json_objects import StoredJsonDecoder, TypedJsonDecoder
    from feedline._formats.lines.source import LineSource

    names = None if columns is None else column_names(columns)
    if schema is not None and not (schema := parse_schema(schema)):
        raise ValueError("the schema is empty; leave it out to read every key")
    decoder = StoredJsonDecoder(names) if schema is None else TypedJsonDecoder(schema, names)
    source = LineSource("read_jsonl", files, decoder, check_encoding(encoding), reports_gaps=True)
    if names and schema is None:
        whole_rows = LineSource("read_jsonl", source.paths, StoredJsonDecoder(None, names), encoding)
        _warn_of_missing(source, names, partial(_scanned_keys, whole_rows))
    return Dataset(Read(source))


def read_fixed_length(
    files: Files, record_bytes: int, *, header_bytes: int = 0, footer_bytes: int = 0, compression: str | None = "auto"
) -> Dataset:
    """The records of files in which each takes `record_bytes`, as the bytes column `record`.

    Each file's header and footer are passed over. `compression` is as for `read_tfrecord`, but "auto" does not know
    zlib, whose first bytes may be data. A partial last record raises CorruptRecordError after the whole ones.
    """
    from feedline._formats.fixed_length.source import FixedLengthSource

    margins = whole("header_bytes", header_bytes), whole("footer_bytes", footer_bytes)
    return Dataset(Read(FixedLengthSource(files, whole("record_bytes", record_bytes, 1), *margins, compression)))


def read_text_folder(
    folder: str | os.PathLike[str], *, encoding: str = "utf-8", classes: Sequence[str] | None = None
) -> Dataset:
    """A row for each file under the subfolders of `folder`: its `text` (str) and its `label` (int64).

    Each subfolder is a class. `ds.classes` holds their names in sorted order, or `classes` if that is given, and a
    label is a position in it. Rows come in the order of their paths, nested folders included. Dot files and litter such
    as Thumbs.db are passed over. Without `classes`, a file like the rows that lies directly in `folder` is an error.
    A file is read only when its row is wanted.

    A byte order mark is dropped, and every line ending reads as LF. A file that is not text in `encoding` raises a
    FeedlineError that names it, when its row is due.
    """
    from feedline._formats.folders.source import TextFolders

    return Dataset(Read(TextFolders(folder, encoding).labelled_by(classes)))


def read_image_folder(folder: str | os.PathLike[str], *, classes: Sequence[str] | None = None) -> Dataset:
    """A row for each image under the subfolders of `folder`: its `image` (the file's bytes) and its `label` (int64).

    Each subfolder is a class. `ds.classes` holds their names in sorted order, or `classes` if that is given, and a
    label is a position in it. Rows come in the order of their paths, nested folders included. An image is known by its
    suffix, or failing that by its first bytes; other files and dot files are passed over. Without `classes`, an image
    that lies directly in `folder` is an error. `fl.image.Decode` makes pixels of a row.
    """
    from feedline._formats.folders.source import ImageFolders

    return Dataset(Read(ImageFolders(folder).labelled_by(classes)))


def read_mnist(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """MNIST, or a set in its format such as Fashion-MNIST: `image` (uint8[28,28]) and `label` (int64).

    `path` is the folder of the idx files, of which `split` chooses "train" or "test"; or it is an images file, which
    is read with the labels file beside it. The dataset seeks, so compressed images are held in memory once read.
    """
    from feedline._formats.mnist.source import MnistSource

    return Dataset(Read(MnistSource(path, choice("split", split, _SPLITS))))


def read_cifar(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """The binary version of CIFAR-10 or CIFAR-100: `image` (uint8[32,32,3]) and `label` (int64).

    `path` is the folder of the .bin files, of which `split` chooses "train" or "test"; or it is one such file.
    CIFAR-100 also has `coarse_label`. `ds.classes` names the labels, if the file of names lies beside the data.
    """
    from feedline._formats.cifar.source import CifarSource

    return Dataset(Read(CifarSource(path, choice("split", split, _SPLITS))))


def _warn_of_missing(source: Source, columns: Collection[str], keys_in_first: Callable[[int], Collection[str]]) -> None:
    """Warn of each column that none of the first records has. Usually the very first one has them all."""
    try:
        if set(columns) <= set(keys_in_first(1)):
            return
        keys = keys_in_first(_SAMPLED_RECORDS)
    except FeedlineError:
        return  # It is raised when its row is due.
    import difflib

    for name in (name for name in columns if keys and name not in keys):
        near = difflib.get_close_matches(name, keys, 1)
        hint = f"did you mean {near[0]!r}? If" if near else f"they have {sorted(keys)!r:.200}. If"
        cause = f"{describe_files(source.paths)}: none of the first records has the column {name!r}"
        warning = MissingColumnWarning(cause, f"{hint} it is only rare, give it a default in a schema")
        warnings.warn(warning, stacklevel=3)


def _scanned_keys(source: ScanSource, records: int) -> set[str]:
    """The columns of the first records, and of those that are read along with them."""
    keys: set[str] = set()
    for chunk in (chunk for part in range(source.count_parts()) for chunk in source.scan(part, None, BlockSizer(1))):
        for block in chunk.load():
            keys.update(block.columns)
            records -= len(block)
        if records <= 0:
            break
    return keys
