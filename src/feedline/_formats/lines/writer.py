"""Writing JSON Lines files."""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._formats.lines.json_objects import BASE64_KEY, is_too_deep, too_deep_error
from feedline._io.paths import PathLike, target_path
from feedline._io.text_encoding import encode_lines
from feedline._protocols.sink import StreamSink
from feedline._protocols.target import Target, choose_codec
from feedline.errors import InvalidValueError, SchemaError

_SUFFIX = r"\.(jsonl|ndjson|json)"


class JsonlSink(StreamSink):
    """Shards of `rows.jsonl.gz` are `rows-00000-of-00008.jsonl.gz` and so on."""

    def __init__(
        self, path: PathLike, *, shards: int = 1, compression: str | None = None, overwrite: bool = False
    ) -> None:
        codec = choose_codec("JSON Lines", target_path(path), compression, Target.codecs)
        super().__init__(path, shards, overwrite, None if codec == "none" else codec, suffix=_SUFFIX)

    def encode(self, block: Block) -> memoryview:
        encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)
        lines = []
        for number, row in enumerate(block.rows()):
            try:
                lines.append(encoder.encode(row) + "\n")
            except RecursionError:
                raise SchemaError.at(block.where(number), too_deep_error()) from None
            except (TypeError, ValueError):
                for name, value in row.items():
                    try:
                        encoder.encode(value)
                    except (TypeError, ValueError) as error:
                        raise SchemaError.at(f"{block.where(number)}: column {name!r}", error) from None
                raise
            if is_too_deep(lines[-1], row):
                raise SchemaError.at(block.where(number), too_deep_error())
        return encode_lines(lines, block.where)


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return {BASE64_KEY: base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufO":
        return value.tolist()
    raise InvalidValueError(f"{value!r:.60} cannot be stored as JSON", "convert it to numbers, bytes or str")
