"""The top of a CSV file: its delimiter, its column names, and where its rows begin."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from feedline._columns.schema import no_such_column
from feedline._core import csv
from feedline._formats.csv.cells import PLAIN_QUOTES, split_row
from feedline._formats.csv.header_detection import (
    NUMBER,
    Row,
    Top,
    below_comments,
    cells_below,
    find_top,
    folded,
    looks_like_values,
    matches,
)
from feedline._formats.csv.scanner import KEEP_INVALID, Dialect, Place, empty_rows, scan_rows
from feedline._io.limits import MOST_CSV_COLUMNS
from feedline._io.line_scanner import scan_lines
from feedline._io.text_encoding import encoding_error, ends_lines_with_cr, first_text
from feedline.errors import CorruptRecordError, Hint, SchemaError

# Where several fit, the earlier is the less likely to be part of the values.
_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 24
_MOST_COMMENTS = 1000
_EXCEL_HINT = re.compile(r'"?sep=([\t -~])"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """The arguments of `read_csv` that say how a file is laid out."""

    delimiter: str | None
    header: bool
    names: tuple[str, ...] | None
    skip_rows: int
    quoting: bool
    decimal: str
    encoding: str
    keep_padding: bool = field(default=False, repr=False)
    """Whether a space after each delimiter is text, as in MindSpore. Left out of the `repr`, which states depend on."""
    escape: str | None = field(default=None, repr=False)
    sure_of_header: bool = field(default=False, repr=False)
    """Whether the user has said that there is a header, which is then taken however it looks."""
    sure_of_quotes: bool = field(default=False, repr=False)
    """Whether the user has said that quotes enclose cells, whatever those hold."""
    keep_empty: bool = field(default=False, repr=False)
    """Whether a row is kept though its cells are all empty or spaces, as in MindSpore."""


@dataclass(frozen=True)
class CsvLayout:
    encoding: str
    """With its byte order settled."""
    dialect: Dialect
    names: tuple[str, ...]
    """One for each cell of a row; "" where the header has none."""
    start: Place
    kept: re.Pattern[bytes] | None = None
    """The lines that look blank, but are rows."""


@dataclass(frozen=True)
class _Sample:
    """The first rows as one delimiter cuts them."""

    dialect: Dialect
    rows: list[Row]
    top: Top

    @property
    def table(self) -> list[Row]:
        return self.rows[self.top.row :]


def read_layout(path: str, options: Options, expected: Collection[str]) -> CsvLayout | None:
    """None for a file with nothing in it. The `expected` names help to tell the header from a title."""
    head = first_text(path, "auto", options.encoding)
    # Excel for the Mac ends rows with CR, and the lines within a cell with LF.
    returns = ends_lines_with_cr(re.sub(r'"[^"]*"', '""', head) if options.quoting and "\r" in head else head)
    encoding, start, hinted = _preamble(path, options, returns)
    samples = {}
    for delimiter in options.delimiter or hinted or _DELIMITERS:
        dialect = Dialect(delimiter, options.quoting, options.escape == "\\", returns, not options.sure_of_quotes)
        if not options.escape and _has_backslash_escapes(head, dialect):
            dialect = dialect._replace(backslash=True)
        samples[delimiter] = _sample(path, encoding, start, dialect, options, expected)
    sample = max(samples.values(), key=lambda sample: _fitness(sample, options, expected))
    if not options.delimiter and not hinted:
        if _is_one_column_of_decimals(samples[","].rows, options):
            sample = samples[";"]
        elif all(len(row.cells) < 2 for row in sample.table[:1]):
            sample = samples[","]

    def layout(names: tuple[str, ...], start: Place) -> CsvLayout:
        kept = empty_rows(sample.dialect, len(names)) if options.keep_empty else None
        return CsvLayout(encoding, sample.dialect, names, start, kept)

    if not sample.rows:
        return layout(options.names, start) if options.keep_empty and options.names and not options.header else None
    number = sample.top.row if sample.top.certain else 0
    first = sample.rows[number]
    where = f"{path}: line {first.place.line + 1}"
    if len(first.cells) > MOST_CSV_COLUMNS:
        raise SchemaError(
            f"{where}: the row has more cells than the limit of {MOST_CSV_COLUMNS:,}",
            Hint("Check delimiter=", "csv_delimiter"),
            "Check the line endings, or keep such rows as arrays in TFRecord or Parquet",
        )
    if not options.header:
        names = options.names or tuple(f"column_{cell}" for cell in range(len(first.cells)))
        return layout(names, first.place if number else start)
    if any("\udc80" <= character <= "\udcff" for cell in first.cells for character in cell):
        raise encoding_error(where, options.encoding, "the header does not decode")
    if not first.cells:
        raise SchemaError(f"{where}: the quotes in the header do not pair up", PLAIN_QUOTES)
    if b'"' not in first.text and any("\r" in cell.strip() for cell in first.cells):
        raise SchemaError(f"{where}: some lines end with CR and others with LF", "save the file with one line ending")
    if not options.sure_of_header and not matches(first, expected):
        _check_is_header(where, sample, number)
    if options.names and len(options.names) != len(first.cells):
        raise SchemaError(f"{where}: the header has {len(first.cells)} cells, but {len(options.names)} names are given")
    names = options.names or tuple(cell.strip() for cell in first.cells)
    return layout(names, first.end)


def _has_backslash_escapes(head: str, dialect: Dialect) -> bool:
    """Whether some quotes pair up only if a backslash escapes them, as Spark writes them."""
    if not dialect.quoting or '\\"' not in head:
        return False
    data = np.frombuffer(head.encode(errors="replace") + b"\n", np.uint8)

    def misfits(backslash: bool) -> int:
        tried = dialect._replace(backslash=backslash)
        starts, _ = csv.find_rows(data, tried, True, len(data))
        widths = csv.read_columns(data, starts[:-1], np.diff(starts), tried, 0, [], "", (".", False, []))[0]
        return len(widths) - int(np.bincount(widths[widths > 0], minlength=1).max())

    return misfits(True) < misfits(False)


def _sample(
    path: str, encoding: str, start: Place, dialect: Dialect, options: Options, expected: Collection[str]
) -> _Sample:
    rows = list(_first_rows(path, encoding, start, dialect))
    find = partial(find_top, expected=expected) if options.header else below_comments
    top = find(rows) if rows else Top(0)
    # Spaces after a delimiter can move a quoted cell's bounds, so the rows are cut again where there are any.
    padded = dialect._replace(separator=dialect.separator + " ")
    if not options.keep_padding and any(padded.separator.encode() in row.text for row in rows):
        spaced = list(_first_rows(path, encoding, start, padded))
        spaced_top = find(spaced)
        # One row of values can have the spaces by chance, so where there is no header all the first rows must.
        if all(map(_is_padded, spaced[spaced_top.row :][: 1 if options.header else None])):
            return _Sample(padded, spaced, spaced_top)
    return _Sample(dialect, rows, top)


def _is_one_column_of_decimals(rows: list[Row], options: Options) -> bool:
    """Whether rows that were cut at commas have been cut only at the decimal marks that the user named."""
    names = rows[0].cells if options.header and rows else options.names or ()
    cut = [".".join(row.cells).strip() for row in rows if len(row.cells) > 1]
    return options.decimal == "," and len(names) < 2 and bool(cut) and all(re.fullmatch(NUMBER, text) for text in cut)


def _is_padded(row: Row) -> bool:
    # Editors trim the space after a delimiter that ends the line.
    cells = row.cells[:-1] if row.cells[-1:] == [""] else row.cells
    return len(cells) > 1 and cells[0][:1] != " " and all(cell[:1] == " " for cell in cells[1:])


def own_names(layout: CsvLayout) -> tuple[str, ...]:
    """The name of every column, with `column_N` where the header has none."""
    return tuple(name or f"column_{number}" for number, name in enumerate(layout.names))


def _preamble(path: str, options: Options, returns: bool) -> tuple[str, Place, str | None]:
    """The settled encoding, the place after what is passed over, and the delimiter that a `sep=` line names."""
    encoding, offset, line, hinted = "utf-8", 0, 0, None
    for span in scan_lines(path, "auto", options.encoding, returns=returns):
        encoding = span.encoding or encoding
        if not line and span.offset:
            offset = len("\ufeff".encode())
        for start, stop in zip(span.bounds[:-1], span.bounds[1:]):
            raw = span.data[start:stop]
            text = raw.decode(encoding, KEEP_INVALID)
            if not hinted and (hint := _EXCEL_HINT.fullmatch(text)):
                hinted = hint[1]
            elif line >= options.skip_rows:
                return encoding, Place(0, offset, line), hinted
            offset += len(raw if encoding == "utf-8" else text.encode("utf-8", "surrogatepass"))
            line += 1
    return encoding, Place(0, offset, line), hinted


def _first_rows(path: str, encoding: str, start: Place, dialect: Dialect) -> Iterator[Row]:
    """Any comments at the top, and some rows more."""
    span, taken = None, 0
    try:
        for span in islice(scan_rows(path, encoding, dialect, start, lambda _: 1), _MOST_COMMENTS + _SAMPLE_ROWS):
            text = span.data[span.starts[0] :]
            _, offset, line = span.place
            place, end = (Place(0, offset + int(at), line + int(down)) for at, down in zip(span.starts, span.lines))
            yield (row := Row(split_row(text, dialect), text.tobytes(), place, end))
            if (taken := taken + bool(taken or not row.is_comment)) == _SAMPLE_ROWS:
                return
    except CorruptRecordError:
        # Damage after the first row is raised when its own row is due.
        if span is None:
            raise


def _fitness(sample: _Sample, options: Options, expected: Collection[str]) -> tuple[int, ...]:
    """How well a delimiter explains the first rows."""
    rows = sample.table
    widths = [len(row.cells) for row in rows] or [0]
    named = widths[0] == len(options.names) if options.names else matches(rows[0], expected) if rows else 0
    agreeing = widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)
    fitting = (widths.count(widths[0]) + sample.top.row * sample.top.certain) * (widths[0] > 1)
    return named, agreeing, widths[0] > 1, fitting, -sample.top.row


def _check_is_header(where: str, sample: _Sample, number: int) -> None:
    first = sample.rows[number]
    if looks_like_values(first.cells, cells_below(sample.rows, number)):
        is_header = Hint("if that is its header, pass header=True", "csv_is_header")
        no_header = _no_header(first.place.line * bool(number))
        raise SchemaError(f"{where} looks like a row of values, not like names", no_header, is_header)
    if not sample.top.certain:
        line, top = sample.table[0].place.line, f"{where}: {first.cells[0]!r:.60}"
        first_is_header = Hint("if the first is the header, pass header=True", "csv_first_is_header")
        if looks_like_values(sample.table[0].cells, cells_below(sample.rows, sample.top.row)):
            cause = f"{top} could be a row, the header or a title, as line {line + 1} holds values"
            raise SchemaError(cause, _no_header(0), first_is_header, _no_header(line))
        title = Hint(f"If so, pass skip_rows={line}", "csv_title", lines=line)
        raise SchemaError(f"{top} looks like a title, and line {line + 1} like the header", title, first_is_header)


def _no_header(title_lines: int) -> Hint:
    if title_lines:
        text = f"If the file has a title and no header, pass skip_rows={title_lines} and header=False"
        return Hint(text, "csv_title_only", lines=title_lines)
    return Hint("If the file has no header, pass header=False", "csv_no_header")


def locate(path: str, layout: CsvLayout, wanted: Collection[str], optional: Container[str] = ()) -> dict[str, int]:
    """The cell that holds each wanted column. Letter case and spaces count only where names differ in nothing else."""
    names, found, taken = own_names(layout), {}, set(wanted)
    exact: dict[str, list[int]] = defaultdict(list)
    alike: dict[str, list[int]] = defaultdict(list)
    for cell, own in enumerate(names):
        (exact[own] if own in taken else alike[folded(own)]).append(cell)
    for name in wanted:
        cells = exact[name] or alike[folded(name)]
        if len(cells) > 1:
            rename = "pass header=True and names=[...] to rename them, or header=False if the file has no header"
            raise SchemaError(f"{path}: the header names {name!r} twice", Hint(rename, "csv_repeated_name"))
        if cells:
            found[name] = cells[0]
        elif name not in optional:
            raise SchemaError(
                f"{path}: {no_such_column(name, names)}",
                Hint("If those are not its names, pass header=False, skip_rows= or delimiter=", "csv_other_names"),
            )
    return found
