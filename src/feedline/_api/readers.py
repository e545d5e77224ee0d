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
    """Read TFRecord files in order. Records are decoded on all cores, and every checksum is verified.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        schema: The type of each column, such as `{"ids": "int64[800]"}`, or the path of a MindSpore JSON schema.
            Without one, each feature is a 1-D array as stored.
        columns: The columns to decode. The default is all of them.
        payload: What a record holds: "example", "sequence_example", or "auto" for whichever it is. "raw" gives each
            record undecoded, as the bytes column `record`.
        compression: "gzip", "zlib", "zstd", "bzip2", "xz", "lz4" or None. "auto" recognises each file's codec by its
            first bytes.
        on_corrupt: With "raise", damage raises `CorruptRecordError` after the good rows before it. With "skip", it is
            passed over and listed in the iterator's `losses`.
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
    """Read MindRecord files, shard after shard. Rows are decoded on all cores, and the `.db` files are not needed.

    The format has no checksum, so a changed value goes unnoticed.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. One shard's path opens its whole set, even after
            renaming. A list opens exactly those files.
        columns: The columns to decode. The default is all of them.
        where: Keep only the rows whose scalar columns have one of the given values, as in `{"label": [3, 4]}`. The
            result can still seek.
        key: The key of files that are encrypted with AES-GCM.
        on_corrupt: With "raise", damage raises `CorruptRecordError` after the good rows before it. With "skip", it is
            passed over and listed in the iterator's `losses`.
    """
    from feedline._formats.mindrecord.source import MindRecordSource

    return Dataset(Read(MindRecordSource(files, columns, where, key, on_corrupt)))


def infer_schema(files: Files) -> dict[str, str | Field]:
    """Scan every record of TFRecord files, and return a schema under which they all read without loss.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
    """
    return user_schema(TFRecordSource(files).infer_schema().schema())


def read_parquet(files: Files, schema: UserSchema | None = None, columns: str | Sequence[str] | None = None) -> Dataset:
    """Read Parquet files in order. Several row groups are decoded at once, and page checksums are verified.

    A partition folder such as `year=2024` adds a column to the rows of its files.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        schema: The columns to read, with their types. A null then takes the field's default, and a cast that would
            change a value raises `SchemaError`. Without a schema, columns keep their types, and a null is a key that
            the row lacks.
        columns: The columns to read. The default is all of them.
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
    """Read plain or compressed CSV files in order. They are parsed on all cores, and columns are matched by name.

    A row that does not fit raises `SchemaError` with its line number, after the good rows before it. `skip_errors()`
    loses that row alone.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        schema: The columns to read, with their types. Without one, the first 8 MiB decide the types.
        columns: The columns to read, among those of the schema or the file. The default is all of them.
        delimiter: The character between cells. By default it is found among comma, semicolon, tab and `|`.
        header: Whether each file has a header, below any title or comments. By default one is expected unless `names`
            is given, and a first row that looks like values is refused.
        names: A name for each cell of a row. With `header=True`, they replace the header's names.
        skip_rows: The number of lines above the header to pass over, in each file.
        decimal: The decimal mark, "." or ",".
        quoting: False means that quotes are plain text, and True trusts every quote. By default quotes enclose cells,
            but those that would join several rows are refused.
        escape: The character that escapes a quote within quotes: a backslash, as Spark writes, or a double quote. By
            default it is found from the start of each file.
        encoding: The name of any Python text encoding.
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
    """Read the lines of plain or compressed text files, as the str column `text`.

    LF and CRLF end a line, and so does a lone CR in a file of CRs. Line endings and a byte order mark are left out.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        encoding: The files' text encoding. A line that is not in it raises when its row is due.
        keep_blank: Whether lines with nothing but spaces and tabs are rows. By default they are left out, and `zip`
            refuses a file that has such lines among the others. Pass True or False to allow that.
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
    """Read plain or compressed JSON Lines files. Each line that is not blank is a row.

    A bad line raises when its row is due, naming the file and the line. `skip_errors()` goes on after it.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        schema: The columns to read, with their types, such as `{"ids": "int32[?]"}`. Every cast is checked. Without a
            schema, each value is as stored, a nested object is a dict, and a null or missing key is absent from its
            row.
        columns: The keys to read. The default is all of them.
        encoding: The files' text encoding.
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
    """Read files whose records all have the same size, as the bytes column `record`.

    A partial last record raises `CorruptRecordError` after the whole ones.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those. Folders and globs are read in sorted order.
        record_bytes: The size of one record.
        header_bytes: The bytes to pass over at the start of each file.
        footer_bytes: The bytes to pass over at the end of each file.
        compression: The codec, as for `read_tfrecord`. Here "auto" does not recognise zlib, whose first bytes may be
            data.
    """
    from feedline._formats.fixed_length.source import FixedLengthSource

    margins = whole("header_bytes", header_bytes), whole("footer_bytes", footer_bytes)
    return Dataset(Read(FixedLengthSource(files, whole("record_bytes", record_bytes, 1), *margins, compression)))


def read_webdataset(files: Files, columns: str | Sequence[str] | None = None, *, on_corrupt: str = "raise") -> Dataset:
    """The samples of WebDataset tar shards, plain or compressed, in order.

    Consecutive files whose names agree up to the first dot of the base name are one row. That part of the name is the
    str column `__key__`. The rest, in lower case, names a bytes column, so `cat.jpg` and `cat.seg.png` give `jpg` and
    `seg.png`. A row has only the columns that its sample has files for. The shards are indexed when `len`, `ds[i]`,
    `shuffle` or `shard` first needs it.

    Args:
        files: A path, a folder, a glob, a URL, a brace range such as `"train-{000..127}.tar"`, or a list of those.
        columns: The columns to give, such as `["jpg", "cls"]`. List `"__key__"` too if you want it. By default, all.
        on_corrupt: What to do at damage, such as a shard that is cut short. `"raise"` raises CorruptRecordError after
            the good rows before it. `"skip"` passes over the damage and counts it.
    """
    from feedline._formats.webdataset.source import WebDatasetSource

    names = None if columns is None else column_names(columns)
    source = WebDatasetSource(files, names, on_corrupt)
    if names:
        _warn_of_missing(source, names, partial(_scanned_keys, source.unprojected()), "you can ignore this")
    return Dataset(Read(source))


def read_files(pattern: Files, *, relative_to: PathLike | None = None) -> Dataset:
    """A row for each file, with its `path` (str) and its whole content as `bytes`.

    The files are listed once, by this call. Each is read only when its row is wanted, and many are read at once. The
    dataset has a length and can seek, so it shuffles fully. Hidden files and litter such as Thumbs.db are passed over
    unless you name them. Compressed files are given as they are stored.

    Args:
        pattern: A glob such as `"clips/**/*.wav"`, a folder, a path, a URL, a brace range, or a list of those. The
            matches of a glob or a folder are sorted by path, and a list keeps its order.
        relative_to: A folder that holds all the files. If it is given, `path` is relative to it, and so stays the same
            when the data moves. By default `path` is the absolute path or the URL.
    """
    from feedline._formats.folders.loose_files import LooseFiles

    return Dataset(Read(LooseFiles(pattern, relative_to)))


def read_text_folder(
    folder: str | os.PathLike[str], *, encoding: str = "utf-8", classes: Sequence[str] | None = None
) -> Dataset:
    """Read a folder that has a subfolder for each class. Each file is a row, with `text` (str) and `label` (int64).

    Rows come in the order of their paths, nested folders included. A file is read only when its row is wanted. Dot
    files and litter such as Thumbs.db are passed over. A byte order mark is dropped, and every line ending reads as LF.

    Args:
        folder: The folder that holds the classes' subfolders.
        encoding: The files' text encoding. A file that is not in it raises a `FeedlineError` that names the file, when
            its row is due.
        classes: The names of the classes. A label is a position in this list, which the dataset keeps as `ds.classes`.
            By default it has the subfolders in sorted order, and a file like the rows that lies directly in `folder` is
            an error.
    """
    from feedline._formats.folders.source import TextFolders

    return Dataset(Read(TextFolders(folder, encoding).labelled_by(classes)))


def read_image_folder(folder: str | os.PathLike[str], *, classes: Sequence[str] | None = None) -> Dataset:
    """Read a folder that has a subfolder for each class. Each image is a row, with `image` and `label` (int64).

    `image` holds the file's bytes, which `fl.image.Decode` turns into pixels. Rows come in the order of their paths,
    nested folders included. An image is recognised by its suffix, or failing that by its first bytes. Other files and
    dot files are passed over.

    Args:
        folder: The folder that holds the classes' subfolders.
        classes: The names of the classes. A label is a position in this list, which the dataset keeps as `ds.classes`.
            By default it has the subfolders in sorted order, and an image that lies directly in `folder` is an error.
    """
    from feedline._formats.folders.source import ImageFolders

    return Dataset(Read(ImageFolders(folder).labelled_by(classes)))


def read_mnist(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """Read MNIST, or a set in its format such as Fashion-MNIST, as `image` (`uint8[28,28]`) and `label` (int64).

    The dataset can seek, so compressed images are held in memory once they are read.

    Args:
        path: The folder of the idx files. Or an images file, which is read with the labels file beside it.
        split: Which files of the folder to read: "train" or "test".
    """
    from feedline._formats.mnist.source import MnistSource

    return Dataset(Read(MnistSource(path, choice("split", split, _SPLITS))))


def read_cifar(path: str | os.PathLike[str], split: str = "train") -> Dataset:
    """Read the binary version of CIFAR-10 or CIFAR-100, as `image` (`uint8[32,32,3]`) and `label` (int64).

    CIFAR-100 also has `coarse_label`. `ds.classes` names the labels, if the file of names lies beside the data.

    Args:
        path: The folder of the `.bin` files, or one such file.
        split: Which files of the folder to read: "train" or "test".
    """
    from feedline._formats.cifar.source import CifarSource

    return Dataset(Read(CifarSource(path, choice("split", split, _SPLITS))))


def _warn_of_missing(
    source: Source,
    columns: Collection[str],
    keys_in_first: Callable[[int], Collection[str]],
    if_rare: str = "give it a default in a schema",
) -> None:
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
        warning = MissingColumnWarning(cause, f"{hint} it is only rare, {if_rare}")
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
