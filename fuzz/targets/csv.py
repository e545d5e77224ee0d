"""A byte of options, a byte that says where the text is cut in two, then CSV."""

from pathlib import Path

import numpy as np
from common import check_seeking, fenced, on_both_paths, outcome, saved

import feedline as fl
from feedline._core import csv
from feedline._formats.csv.scanner import Dialect
from feedline._formats.csv.sink import CsvSink
from feedline._runtime.writing import write

API_EVERY = 256
DELIMITERS = ",;\t "
NO_QUOTING, SCHEMA, NO_HEADER, SEEKING, OTHER_ENCODING, DECIMAL_COMMA = (4 << bit for bit in range(6))


def seeds():
    texts = np.array(["plain", 'a "quote", and a comma', "two\r\nlines", "", "类别"], object)
    rows = fl.from_arrays({"n": np.arange(-2, 3), "x": np.linspace(0, 1, 5), "text": texts, "flag": np.arange(5) > 2})
    write(rows._plan, 0, lambda: CsvSink("seed.csv", overwrite=True))
    for options in range(0, 256, 21):
        yield bytes([options, options]) + Path("seed.csv").read_bytes().replace(b",", DELIMITERS[options % 4].encode())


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
    joined, _ = csv.join_rows(array, starts[:-1], starts[1:] - starts[:-1], dialect, 1 + cut % 4)
    assert starts[-1] == len(text) and len(joined) <= len(text) + 2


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
