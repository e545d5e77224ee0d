"""Writing JSON Lines files."""

from __future__ import annotations

import base64
import json
import re
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._formats.compression import parse_codec
from feedline._formats.files import PathLike
from feedline._formats.lines.json_objects import BASE64_KEY
from feedline._formats.staging import shard_family, shard_paths, target_path
from feedline._formats.stream_sink import StreamSink
from feedline.errors import SchemaError

_SUFFIX = re.compile(r"(\.\w+)?(\.gz)?$")


class JsonlSink(StreamSink):
    """Shards of `rows.jsonl.gz` are `rows-00000-of-00008.jsonl.gz` and so on. `compression` is "gzip" or None."""

    def __init__(
        self, path: PathLike, *, shards: int = 1, compression: str | None = None, overwrite: bool = False
    ) -> None:
        if (codec := parse_codec(compression, auto=False)) == "zlib":
            raise ValueError("the compression of JSON Lines must be 'gzip' or None; got 'zlib'")
        path = target_path(path)
        stem = _SUFFIX.sub("", path)
        suffix = path[len(stem) :]
        paths = [shard + suffix for shard in shard_paths(stem, shards)]
        super().__init__(paths, shard_family(stem) + re.escape(suffix), codec, overwrite)

    def encode(self, block: Block) -> memoryview:
        encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)
        lines = []
        for number, row in enumerate(block.rows()):
            try:
                lines.append(encoder.encode(row) + "\n")
            except (TypeError, ValueError):
                for name, value in row.items():
                    try:
                        encoder.encode(value)
                    except (TypeError, ValueError) as error:
                        raise SchemaError(f"{block.where(number)}: column {name!r}: {error}") from None
                raise
        # A lone surrogate becomes its JSON escape.
        return memoryview("".join(lines).encode(errors="backslashreplace"))


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return {BASE64_KEY: base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufO":
        return value.tolist()
    raise TypeError(f"{value!r:.60} cannot be stored as JSON; convert it to numbers, bytes or str")
