"""Writing JSON Lines files."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._formats.lines.json_objects import BASE64_KEY, TOO_DEEP, is_too_deep
from feedline._io.compression import parse_codec
from feedline._io.limits import LONGEST_LINE, amount
from feedline._io.paths import PathLike
from feedline._protocols.sink import StreamSink
from feedline.errors import SchemaError

_SUFFIX = r"(\.(jsonl|ndjson|json))?\.gz|\.(jsonl|ndjson|json)"


class JsonlSink(StreamSink):
    """Shards of `rows.jsonl.gz` are `rows-00000-of-00008.jsonl.gz` and so on. `compression` is "gzip" or None."""

    def __init__(
        self, path: PathLike, *, shards: int = 1, compression: str | None = None, overwrite: bool = False
    ) -> None:
        if (codec := parse_codec(compression, auto=False)) == "zlib":
            raise ValueError("the compression of JSON Lines must be 'gzip' or None; got 'zlib'")
        super().__init__(path, shards, overwrite, codec, suffix=_SUFFIX)

    def encode(self, block: Block) -> memoryview:
        encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)
        lines = []
        for number, row in enumerate(block.rows()):
            try:
                lines.append(encoder.encode(row) + "\n")
            except RecursionError:
                raise SchemaError(f"{block.where(number)}: {TOO_DEEP}") from None
            except (TypeError, ValueError):
                for name, value in row.items():
                    try:
                        encoder.encode(value)
                    except (TypeError, ValueError) as error:
                        raise SchemaError.at(f"{block.where(number)}: column {name!r}", error) from None
                raise
            if is_too_deep(lines[-1], row):
                raise SchemaError(f"{block.where(number)}: {TOO_DEEP}")
        return encode_lines(lines, block.where)


def encode_lines(lines: list[str], where: Callable[[int], str]) -> memoryview:
    """As UTF-8, in which a lone surrogate becomes its JSON escape. Refuses a line that no reader would take."""
    data = "".join(lines).encode(errors="backslashreplace")
    for number, line in enumerate(lines if len(data) > LONGEST_LINE else ()):
        if len(line.encode(errors="backslashreplace")) > LONGEST_LINE:
            raise SchemaError(
                f"{where(number)}: its line would be longer than the limit of {amount(LONGEST_LINE)}; "
                "write TFRecord or Parquet"
            )
    return memoryview(data)


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return {BASE64_KEY: base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufO":
        return value.tolist()
    raise TypeError(f"{value!r:.60} cannot be stored as JSON; convert it to numbers, bytes or str")
