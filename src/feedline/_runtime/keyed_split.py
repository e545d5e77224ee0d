"""Reading the column that decides the parts of `split(by=)` and `split(stratify=)`."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import uuid
from collections import defaultdict
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import ABSENT, Array, Ragged, object_column
from feedline._columns.counter_rng import derive_seed
from feedline._columns.schema import no_such_column
from feedline._columns.text import Stored, Text, plain
from feedline._expr.kernels import hash_buckets
from feedline._io.files import file_versions
from feedline._plan import keyed_parts, properties
from feedline._plan import nodes as n
from feedline._plan.fingerprint import fingerprints
from feedline._plan.passes import lowered, one_column, optimized
from feedline._runtime.compiler import open_stream
from feedline._runtime.operators.splitting import short_checksums
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline.errors import FeedlineError, SchemaError

_BUCKETS = (1 << 63) - 1
_NO_VALUE = -1


def rows_of_part(node: n.KeyedSplit) -> Array:
    """The rising positions of a part's rows in its input. All the parts share one pass over the column."""
    kept = node.kept
    data = [file_versions(each.paths) if each.paths else each.fingerprints() for each in properties.sources(node)]
    if kept.parts is None or kept.parts[0] != data:
        kept.parts = data, _parts(node)
    return kept.parts[1][node.part]


def _parts(node: n.KeyedSplit) -> list[Array]:
    keys = _read_keys(node)
    bounds = [dataclasses.replace(node, part=part).bounds(len(keys)) for part in range(len(node.sizes))]
    wanted = [part for part, size in enumerate(node.sizes) if size]
    shares = [node.sizes[part] / sum(node.sizes) for part in wanted]
    targets = [bounds[part][1] - bounds[part][0] for part in wanted]
    deal = keyed_parts.by_class if node.by is None else keyed_parts.by_group
    parts = (
        np.array(wanted)[deal(keys, shares, targets, derive_seed("split", node.seed or 0), node.column)]
        if len(keys)
        else keys
    )
    return [np.flatnonzero(parts == part).astype(np.min_scalar_type(len(keys))) for part in range(len(node.sizes))]


def _read_keys(node: n.KeyedSplit) -> Array:
    """Those of epoch 0. It also notes the rows' checksums, which spares a split that cannot seek its own count."""
    keys, checksums, names = [np.zeros(0, np.int64)], [np.zeros(0, np.uint8)], dict[str, Any]()
    plan = optimized(one_column(lowered(node).children[0], node.column))
    with short_run(SkippedRows(), 0, LOOKAHEAD) as context:
        for block in open_stream(plan, dataclasses.replace(context, report=lambda error: None), None):
            if not len(block):
                continue
            if block.error is not None:
                # Putting it in any part could part it from its group, if another process can read it.
                raise FeedlineError(
                    f"split needs the {node.column!r} of every row, but one cannot be read: {block.error}",
                    "Put skip_errors() before split() to leave such rows out",
                ) from block.error
            names |= dict.fromkeys(block.stored)
            keys.append(_block_keys(block, node.column))
            checksums.append(short_checksums(block))
    if len(keys) > 1 and node.column not in names:
        raise SchemaError(f"split cannot make its parts, as {no_such_column(node.column, names)}")
    if not properties.seekable(node):
        node.kept.checksums = fingerprints(node), np.concatenate(checksums)
    return np.concatenate(keys)


def _block_keys(block: Block, name: str) -> Array:
    if name not in block.stored:
        return np.full(len(block), _NO_VALUE)
    try:
        return _keys(block.stored[name])
    except ValueError:
        for row in block.split_rows():
            try:
                _keys(row.stored[name])
            except ValueError as error:
                raise SchemaError(
                    f"{row.where(0)}: split needs one number or text in column {name!r}, but found {error}",
                    "Make such a column with with_columns or map",
                ) from None
        raise


def _keys(column: Stored) -> Array:
    """An int64 for each row. Equal values have one key whatever their type, as files may differ in that."""
    if isinstance(column, Text) and isinstance(column.spans, np.ndarray) and column.spans.ndim == 2:
        return hash_buckets(column, buckets=_BUCKETS)
    values = plain(column)
    if isinstance(values, Ragged) or values.ndim > 1:
        sizes = values.lengths * values.values[:1].size if isinstance(values, Ragged) else np.array([values[0].size])
        if (sizes != 1).any():
            raise ValueError(f"an array of {sizes[sizes != 1][0]} values")
        values = (values.flat if isinstance(values, Ragged) else values).ravel()
    if values.dtype.hasobject:
        return hash_buckets(text, buckets=_BUCKETS) if (text := Text.from_objects(values)) else _object_keys(values)
    if values.dtype.kind != "f":
        return hash_buckets(values.astype(np.int64), buckets=_BUCKETS)
    floats = values.astype(np.float64)
    whole = (np.floor(floats) == floats) & (abs(floats) < 2.0**63)
    numbers = np.where(whole, np.where(whole, floats, 0).astype(np.int64), floats.view(np.int64))
    return np.where(np.isnan(floats), _NO_VALUE, hash_buckets(numbers, buckets=_BUCKETS))


def _object_keys(values: Array) -> Array:
    """Of values of several types, among which some may be missing."""
    by_type: defaultdict[type, dict[int, Any]] = defaultdict(dict)
    for row, value in enumerate(values):
        if isinstance(value, np.ndarray):
            if value.size > 1:
                raise ValueError(f"an array of {value.size} values")
            value = value.flat[0] if value.size else None
        if isinstance(value, datetime.date | datetime.time | decimal.Decimal | uuid.UUID | int):
            value = str(value)
        if isinstance(value, str):
            value = value.encode(errors="surrogatepass")
        if isinstance(value, bytes | float | np.generic):
            by_type[type(value)][row] = value
        elif value is not None and value is not ABSENT and type(value).__name__ != "NAType":
            raise ValueError(f"a {type(value).__name__}")
    keys = np.full(len(values), _NO_VALUE)
    for kind, found in by_type.items():
        keys[list(found)] = _keys(object_column(found.values()) if kind is bytes else np.array(list(found.values())))
    return keys
