"""The flags that commands hand on to the library, each as the argument of that name."""

import csv
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from feedline._internal import WRITABLE


def _flag(
    name: str, kind: Any, metavar: str | None, help: str, *spellings: str, default: Any = None, min: int | None = None
) -> Any:
    option = Option(*spellings or [f"--{name.replace('_', '-')}"], metavar=metavar, help=help, min=min)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


READING = [
    _flag("format", str, "FORMAT", "The files' format, where their content misleads.", "--from"),
    _flag("key", str, None, "The key of encrypted MindRecord files."),
    _flag("encoding", str, None, "The encoding in which to read text.", default="utf-8"),
    _flag("split", str, "NAME", "Of a TFDS, MNIST or CIFAR folder: test, say. TFDS also takes train[:10%]."),
    _flag("classes", str, "A,B,...", "Of a folder of classes: their names, in the order of their labels."),
    _flag("delimiter", str, None, "What parts the cells of a CSV file, if it is not found."),
    _flag("decimal", str, None, "The decimal mark in a CSV file.", default="."),
    _flag("skip_rows", int, "N", "The lines above a CSV file's header.", default=0, min=0),
    _flag("header", bool, None, "Whether the CSV file has a header.", "--header/--no-header"),
    _flag("quoting", bool, None, "Whether quotes in a CSV file enclose cells, or are text.", "--quoting/--no-quoting"),
    _flag("escape", str, None, "What escapes a quote in a CSV cell: a backslash, or a quote."),
]
SEED = _flag("seed", int, "N", "Makes --shuffle repeatable.")
RAY = _flag("ray", str, "ADDRESS", "Run on this Ray cluster: HOST:PORT, or auto.")
CONVERTING = [
    _flag("to", str, "FORMAT", f"One of {', '.join(WRITABLE)}. By default, DST's suffix tells."),
    _flag("shards", int, "N", "How many files to write.", default=1, min=1),
    _flag("compression", str, "CODEC", "A DST that ends in .gz implies gzip, and in .zst, zstd."),
    _flag("schema", str, "JSON", "The columns to read and their types; or a file."),
    _flag("columns", list[str], "A,B", "Keep only these columns."),
    _flag("rename", list[str], "OLD=NEW", "Rename a column. May be repeated."),
    _flag("mend_names", bool, None, "Put _ for what MindRecord forbids in names.", default=False),
    _flag("fill_missing", bool, None, "Give missing values 0, empty text or an empty array.", default=False),
    _flag("shuffle", bool, None, "Write the rows in a uniformly random order.", default=False),
    SEED,
    _flag("payload", str, "KIND", "What TFRecord records hold: example, sequence_example or raw."),
    _flag("page_size", int, "BYTES", "The size of MindRecord pages, for large rows."),
    _flag("overwrite", bool, None, "Replace DST and its shards.", default=False),
]
REPAIRING = [
    _flag("format", str, "FORMAT", "tfrecord or mindrecord, where the content misleads.", "--from"),
    _flag("overwrite", bool, None, "Replace the target.", default=False),
]
INDEXING = [
    _flag("folder", str, "FOLDER", "Write only DALI's files, and here.", "--output", "-o"),
    _flag("dali", bool, None, "Whether to write DALI's files. By default, unless on Ray.", "--dali/--no-dali"),
    _flag("overwrite", bool, None, "Replace the indexes.", default=False),
]
DRAWING = [
    _flag("limit", int, "N", "How many rows to show.", "--rows", "-n", default=16, min=1),
    _flag("image", str, "COLUMN", "The images, if they are not found."),
    _flag("label", str, "COLUMN", "What to write under each image."),
    _flag("shape", str, "H,W[,C]", "The shape of images that are stored flat."),
    _flag("size", int, "PIXELS", "The side of each tile.", default=224, min=32),
    _flag("font", str, "FILE", "A font for labels in other scripts than Latin."),
    _flag("shuffle", bool, None, "Show random rows, rather than the first.", default=False),
    SEED,
    _flag("overwrite", bool, None, "Replace the output.", default=False),
]


def _renames(pairs: list[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        old, equals, new = pair.rpartition("=")
        if not equals or not new or renames.setdefault(old, new) != new:
            raise ValueError(f"--rename takes OLD=NEW, once for a column; got {pair!r}")
    return renames


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*( *[,x] *[1-9]\d*){1,2}", text):
        raise ValueError(f"--shape takes two or three sizes, as in 28,28 or 32,32,3; got {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse(name: str, value: Any) -> Any:
    """A flag's value, as the library takes it."""
    parsers: dict[str, Callable[[Any], Any]] = {
        "classes": lambda text: next(csv.reader([text], skipinitialspace=True)),
        "columns": lambda lists: [name for names in lists for name in names.split(",")] or None,
        "delimiter": lambda text: "\t" if text == r"\t" else text,
        "rename": _renames,
        "shape": _shape,
    }
    return parsers[name](value) if name in parsers and value is not None else value
