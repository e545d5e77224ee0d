"""The top of a CSV file: its delimiter, its column names, and where its rows begin."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from feedline._columns.schema import no_such_column
from feedline._formats.csv.cells import NUMBER, split_row
from feedline._formats.csv.scanner import KEEP_INVALID, Place, scan_rows
from feedline._formats.limits import MOST_CSV_COLUMNS
from feedline._formats.lines.scanner import scan_lines
from feedline._formats.text_encoding import encoding_error
from feedline.errors import CorruptRecordError, SchemaError

# Where several fit, the earlier is the less likely to be part of the values.
_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 24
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


@dataclass(frozen=True)
class Layout:
    encoding: str
    """With its byte order settled."""
    separator: str
    """The delimiter, and then a space if one follows each delimiter at the top of the file."""
    names: tuple[str, ...]
    """One for each cell of a row; "" where the header has none."""
    start: Place


class _Row(NamedTuple):
    cells: list[str]
    place: Place
    end: Place


def read_layout(path: str, options: Options, expected: Collection[str]) -> Layout | None:
    """None for a file with nothing in it. The `expected` names help to tell the header from a title."""
    encoding, start, hinted = _preamble(path, options)
    candidates = options.delimiter or hinted or _DELIMITERS
    first_rows = partial(_first_rows, path, encoding, options.quoting, start)
    separators = {delimiter: _separator(delimiter, options, first_rows) for delimiter in candidates}
    samples = {delimiter: list(first_rows(separator)) for delimiter, separator in separators.items()}
    delimiter = max(samples, key=lambda delimiter: _fitness(samples[delimiter], options, expected))
    if not options.delimiter and not hinted:
        if _is_one_column_of_decimals(samples[","], options):
            delimiter, samples = ";", {";": samples[";"]}
        elif all(len(row.cells) < 2 for row in samples[delimiter][:1]):
            delimiter = ","
    separator = separators[delimiter]
    if not (rows := samples[delimiter]):
        return None
    first = rows[0]
    where = f"{path}: line {first.place.line + 1}"
    if len(first.cells) > MOST_CSV_COLUMNS:
        raise SchemaError(
            f"{where}: the row has more cells than the limit of {MOST_CSV_COLUMNS:,}. Check delimiter= and the line "
            "endings, or keep such rows as arrays in TFRecord or Parquet"
        )
    if not options.header:
        return Layout(encoding, separator, options.names or _numbered([""] * len(first.cells)), start)
    if any("\udc80" <= character <= "\udcff" for cell in first.cells for character in cell):
        raise encoding_error(where, options.encoding, "the header does not decode")
    if not first.cells:
        raise SchemaError(f"{where}: the quotes in the header do not pair up; if they are text, pass quoting=False")
    if not options.names:
        _check_is_header(where, first, list(samples.values()), expected)
    elif len(options.names) != len(first.cells):
        raise SchemaError(f"{where}: the header has {len(first.cells)} cells, but {len(options.names)} names are given")
    names = options.names or tuple(cell.strip() for cell in first.cells)
    return Layout(encoding, separator, names, first.end)


def _is_one_column_of_decimals(rows: list[_Row], options: Options) -> bool:
    """Whether rows that were cut at commas have been cut only at the decimal marks that the user named."""
    names = rows[0].cells if options.header and rows else options.names or ()
    cut = [".".join(row.cells).strip() for row in rows if len(row.cells) > 1]
    return options.decimal == "," and len(names) < 2 and bool(cut) and all(re.fullmatch(NUMBER, text) for text in cut)


def _separator(delimiter: str, options: Options, first_rows: Callable[[str], Iterator[_Row]]) -> str:
    padded = delimiter + " "
    # One row of values can have the spaces by chance, so where there is no header all the first rows must.
    rows = islice(first_rows(padded), 1 if options.header else None)
    return padded if not options.keep_padding and all(map(_is_padded, rows)) else delimiter


def _is_padded(row: _Row) -> bool:
    # Editors trim the space after a delimiter that ends the line.
    cells = row.cells[:-1] if row.cells[-1:] == [""] else row.cells
    return len(cells) > 1 and cells[0][:1] != " " and all(cell[:1] == " " for cell in cells[1:])


def own_names(layout: Layout) -> tuple[str, ...]:
    """The name of every column, with `column_N` where the header has none."""
    return _numbered(layout.names)


def _numbered(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name or f"column_{number}" for number, name in enumerate(names))


def _preamble(path: str, options: Options) -> tuple[str, Place, str | None]:
    """The settled encoding, the place after what is passed over, and the delimiter that a `sep=` line names."""
    encoding, offset, line, hinted = "utf-8", 0, 0, None
    for run in scan_lines(path, "auto", options.encoding):
        encoding = run.encoding or encoding
        if not line and run.offset:
            offset = len("\ufeff".encode())
        for start, stop in zip(run.bounds[:-1], run.bounds[1:]):
            raw = run.data[start:stop]
            text = raw.decode(encoding, KEEP_INVALID)
            if not hinted and (hint := _EXCEL_HINT.fullmatch(text)):
                hinted = hint[1]
            elif line >= options.skip_rows:
                return encoding, Place(0, offset, line), hinted
            offset += len(raw if encoding == "utf-8" else text.encode("utf-8", "surrogatepass"))
            line += 1
    return encoding, Place(0, offset, line), hinted


def _first_rows(path: str, encoding: str, quoting: bool, start: Place, separator: str) -> Iterator[_Row]:
    run = None
    try:
        for run in islice(scan_rows(path, encoding, separator, quoting, start, lambda _: 1), _SAMPLE_ROWS):
            cells = split_row(run.data[run.starts[0] :], separator, quoting)
            _, offset, line = run.place
            place, end = (Place(0, offset + int(at), line + int(down)) for at, down in zip(run.starts, run.lines))
            yield _Row(cells, place, end)
    except CorruptRecordError:
        # Damage after the first row is raised when its own row is due.
        if run is None:
            raise


def _fitness(rows: list[_Row], options: Options, expected: Collection[str]) -> tuple[int, bool, bool, int]:
    """How well a delimiter explains the first rows."""
    widths = [len(row.cells) for row in rows] or [0]
    named = widths[0] == len(options.names) if options.names else _matches(rows[0], expected) if rows else 0
    agreeing = widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)
    return named, agreeing, widths[0] > 1, widths.count(widths[0]) * (widths[0] > 1)


def _matches(row: _Row, expected: Collection[str]) -> int:
    return len(set(map(_folded, row.cells)) & set(map(_folded, expected)))


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _filled(row: _Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _wider_header(first: _Row, rows: list[_Row]) -> _Row | None:
    """The start of a table that most of the rows belong to, if the first row looks like its title."""
    wider = [row for row in rows[1:] if _filled(row) > max(_filled(first), 1)]
    widths = [len(row.cells) for row in wider]
    table = [row for row in wider if len(row.cells) == max(widths, key=widths.count)]
    if not table or 2 * len(table) < len(rows) or not first.cells[0].strip():
        return None
    worded = not any(re.fullmatch(NUMBER, cell.strip()) for cell in table[0].cells)
    return table[0] if _filled(first) == 1 or (worded and len(table[0].cells) != len(first.cells)) else None


def _check_is_header(where: str, first: _Row, samples: list[list[_Row]], expected: Collection[str]) -> None:
    if _matches(first, expected):
        return
    later = [row for rows in samples for row in rows[1:] if _matches(row, expected)]
    if not expected:
        later = [row for rows in samples if (row := _wider_header(first, rows))]
    if later:
        header = max(later, key=lambda row: (_matches(row, expected), len(row.cells)))
        raise SchemaError(
            f"{where}: {first.cells[0]!r:.60} looks like a title, and line {header.place.line + 1} like the header. "
            f"If so, pass skip_rows={header.place.line}; if not, pass the names of the columns as a schema"
        )
    # pandas numbers the columns that have no names.
    numbered = first.cells == list(map(str, range(len(first.cells)))) and len(first.cells) > 2
    if all(re.fullmatch(NUMBER, cell.strip()) for cell in first.cells) and not numbered:
        raise SchemaError(
            f"{where} holds numbers, not names. Pass header=False, or the names of the columns as a schema"
        )


def locate(path: str, layout: Layout, wanted: Collection[str], optional: Container[str] = ()) -> dict[str, int]:
    """The cell that holds each wanted column. Letter case and spaces count only where names differ in nothing else."""
    names, found, taken = _numbered(layout.names), {}, set(wanted)
    exact: dict[str, list[int]] = defaultdict(list)
    alike: dict[str, list[int]] = defaultdict(list)
    for cell, own in enumerate(names):
        (exact[own] if own in taken else alike[_folded(own)]).append(cell)
    for name in wanted:
        cells = exact[name] or alike[_folded(name)]
        if len(cells) > 1:
            raise SchemaError(
                f"{path}: the header names {name!r} twice; pass header=True and names=[...] to rename them"
            )
        if cells:
            found[name] = cells[0]
        elif name not in optional:
            raise SchemaError(
                f"{path}: {no_such_column(name, names)}. If those are not its names, pass header=False, "
                "skip_rows= or delimiter="
            )
    return found
