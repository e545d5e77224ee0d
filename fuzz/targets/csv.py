"""A byte of options, a byte that says where the text is cut in two, then CSV."""

import csv as python_csv
import io
import re
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import check_seeking, fenced, on_both_paths, outcome, saved

import feedline as fl
from feedline._core import csv
from feedline._formats.csv.cells import _parse_values
from feedline._formats.csv.header_detection import MISSING
from feedline._formats.csv.scanner import Dialect
from feedline._formats.csv.sink import CsvSink
from feedline._runtime.writing import write

API_EVERY = 256
DELIMITERS = ",;\t "
TYPES = ("bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "float64")
NO_QUOTING, SCHEMA, NO_HEADER, SEEKING, OTHER_ENCODING, DECIMAL_COMMA = (4 << bit for bit in range(6))


def seeds():
    texts = np.array(["plain", 'a "quote", and a comma', "two\r\nlines", "", "类别"], object)
    rows = fl.from_arrays({"n": np.arange(-2, 3), "x": np.linspace(0, 1, 5), "text": texts, "flag": np.arange(5) > 2})
    write(rows._plan, 0, lambda: CsvSink("seed.csv", overwrite=True))
    for options in range(0, 256, 21):
        yield bytes([options, options]) + Path("seed.csv").read_bytes().replace(b",", DELIMITERS[options % 4].encode())
    for cell in "-128", "007.0", "9223372036854775807", "16777217", " 1.5e-22", '"0.30000000000000004"', "NA", "-Inf":
        yield from (bytes([0, cut]) + f"{cell}\n".encode() for cut in (0, 4))


def check_core(data):
    (options, cut), text = data[:2].ljust(2), data[2:]
    switches = (bool(options & 8 << bit) for bit in range(3))
    dialect, array = Dialect(DELIMITERS[options % 4], not options & NO_QUOTING, *switches), fenced(text)
    starts, lines = csv.find_rows(array, dialect, True, len(text) + 1)
    # The rows are the same wherever a read happens to end.
    early, early_lines = csv.find_rows(fenced(text[: len(text) * cut // 255]), dialect, False, 1 + cut % 16)
    late, late_lines = csv.find_rows(array[early[-1] :], dialect, True, len(text) + 1)
    assert starts.tolist() == early[:-1].tolist() + (late + early[-1]).tolist()
    assert lines.tolist() == early_lines[:-1].tolist() + (late_lines + early_lines[-1]).tolist()
    assert starts[-1] == len(text)
    width, decimal, plain = 1 + cut % 4, ".,"[bool(options & DECIMAL_COMMA)], bool(cut & 4)
    read = partial(csv.read_columns, array, starts[:-1], starts[1:] - starts[:-1], dialect, width)
    widths, columns = read(list(range(width)), "S" * width, (decimal, plain, MISSING))
    cells = [[data[start:end].tobytes() for start, end in pairwise(bounds)] for data, bounds in columns]
    rows = [text[start:end] for (start, end), found in zip(pairwise(starts), widths) if found == width]
    for row, found in zip(rows, zip(*cells)):
        # Python's reader has other rules for a CR and a NUL, and for a backslash.
        if not dialect.backslash and not re.search(b"[\r\0]", row):
            quoting = python_csv.QUOTE_MINIMAL if dialect.quoting else python_csv.QUOTE_NONE
            lines = io.StringIO(row.decode("latin-1"), newline="")
            expected = next(python_csv.reader(lines, delimiter=dialect.separator, quoting=quoting))
            assert [cell.decode("latin-1") for cell in found] == expected
    types = TYPES if not plain else ("int64", "float64", "bool")
    _, columns = read([0] * len(types), "".join(np.dtype(name).char for name in types), (decimal, plain, MISSING))
    # What the core takes, the full rules take too, and as the same value.
    for name, column in zip(types, columns):
        if column and rows:
            expected = _parse_values(pa.array(cells[0]).cast(pa.string()), fl.Field(name), decimal, plain=plain)
            assert repr(pa.array(column[0], mask=column[1]).to_pylist()) == repr(expected.to_pylist())


def check_api(data):
    options, path = sum(data[:1]), saved(data[2:])

    def read():
        return fl.read_csv(
            path,
            {"n": "int8", "x": fl.Field("float32", default=0), "text": "str", "flag": "bool"}
            if options & SCHEMA
            else None,
            delimiter=DELIMITERS[options % 4] if options % 4 else None,
            header=not options & NO_HEADER,
            decimal="," if options & DECIMAL_COMMA else ".",
            quoting=not options & NO_QUOTING,
            encoding="gbk" if options & OTHER_ENCODING else "utf-8",
        ).skip_errors()

    rows, error = on_both_paths(lambda: outcome(read))
    if options & SEEKING and not error:
        check_seeking(read, rows)
