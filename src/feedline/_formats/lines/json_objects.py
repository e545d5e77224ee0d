"""JSON objects, one to a line, as rows."""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._columns.block import Block, split_if_sparse
from feedline._columns.builder import as_value, column_of
from feedline._columns.column import ABSENT, Array, Column, Ragged, copy_value, object_column, offsets_of
from feedline._columns.schema import CHANGE_TYPE, Field, Schema, select_fields
from feedline._columns.text import Stored, Text
from feedline._formats.lines.json_members import Member, read_members, to_arrow
from feedline._formats.lines.source import LineDecoder, Lines
from feedline._io.limits import DEEPEST_JSON
from feedline.errors import FeedlineError, InvalidValueError, SchemaError

BASE64_KEY = "base64"
_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64}
# Parts of NumPy take only 32, and a column and a batch each add one.
_MOST_AXES = 30
_DECODER = json.JSONDecoder()
# Arrow keeps the sign of -0 in a float column.
_SIGNED_ZERO_DECODER = json.JSONDecoder(parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))
_ONE_A_LINE = "JSON Lines has one whole object on each line, which `jq -c` writes"


def too_deep_error() -> InvalidValueError:
    cause = f"it is nested too deeply, as the limit is {DEEPEST_JSON} levels"
    return InvalidValueError(cause, "flatten its lists and objects")


def _parse(text: str, decoder: json.JSONDecoder = _DECODER) -> dict[str, Any]:
    """The object on a line, or a ValueError that says what is there instead."""
    if text.lstrip().startswith("["):
        hint = "If the file is one array, `jq -c '.[]'` makes JSON Lines of it"
        raise InvalidValueError("it starts a JSON array, not an object", hint)
    try:
        value = decoder.decode(text)
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()):
            cause = "its object does not end: the line is cut short, or is pretty-printed"
        else:
            problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            cause = f"it is not JSON ({problem}: {text[error.pos : error.pos + 30]!r})"
        raise InvalidValueError(cause, _ONE_A_LINE) from None
    except RecursionError:
        raise too_deep_error() from None
    if not isinstance(value, dict):
        raise InvalidValueError(f"it holds {text.strip()!r:.60}, not an object", _ONE_A_LINE)
    if is_too_deep(text, value):
        raise too_deep_error()
    return value


def is_too_deep(text: str, value: Any) -> bool:
    """Whether a value, of which `text` is the JSON, is nested so deeply that Python could fail to copy or print it."""
    if len(text) < 2 * DEEPEST_JSON or text.count("[") + text.count("{") <= DEEPEST_JSON:
        return False
    level = [value]
    for _ in range(DEEPEST_JSON):
        items = itertools.chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for item in items if _is_container(item)]):
            return False
    return True


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _at(found: dict[str, Any], name: str) -> Any:
    """The value of a key or else, for a name such as `meta.score`, of a key within an object."""
    if name in found or "." not in name:
        return found.get(name)
    inner = (
        _at(value, name[len(key) + 1 :])
        for key, value in found.items()
        if isinstance(value, dict) and name.startswith(f"{key}.")
    )
    return next((value for value in inner if value is not None), None)


class StoredJsonDecoder(LineDecoder):
    """Without a schema. Each value has a type of its own, whatever the other rows hold."""

    def __init__(self, columns: tuple[str, ...] | None, paths: Iterable[str] | None = None) -> None:
        """`paths` are the names that may lead into an object, as `meta.score` does. By default all columns may."""
        self.columns = columns
        self._paths = {name for name in (columns or () if paths is None else paths) if "." in name}

    def project(self, columns: tuple[str, ...]) -> LineDecoder:
        # A name that only a later step gives is a plain key, as it would be without this projection.
        return StoredJsonDecoder(columns, self._paths)

    def decode(self, lines: Lines) -> list[Block]:
        rows = len(lines.starts)
        if self._paths or (members := read_members(lines.stripped(), self.columns or ())) is None:
            return self._decode_each(lines)
        entries = sum(len(member.rows) for member in members.values())
        if not self.columns and (parts := split_if_sparse(rows, len(members), entries)):
            # Each key would cost more in the core's arrays than it does as an object.
            return [block for part in parts for block in self._decode_each(lines.take(part))]
        return lines.blocks({name: _member_column(members[name], rows) for name in self.columns or sorted(members)}, {})

    def _decode_each(self, lines: Lines) -> list[Block]:
        texts, errors = lines.texts()
        objects = []
        for row, text in enumerate(texts):
            try:
                objects.append(_parse(text))
            except ValueError as error:
                objects.append({})
                errors.setdefault(row, FeedlineError.at(lines.where(row), error))
        paths = (name for name in self._paths if any(_at(found, name) is not None for found in objects))
        # Sorted, since the order of first appearance would depend on where the block starts.
        names = self.columns or sorted(set(paths).union(*objects))
        if not self.columns and (parts := split_if_sparse(len(objects), len(names), sum(map(len, objects)))):
            return [block for part in parts for block in self._decode_each(lines.take(part))]
        values = {
            name: list(map(_at if name in self._paths else dict.get, objects, itertools.repeat(name))) for name in names
        }
        return lines.blocks({name: _stored_column(values[name]) for name in names}, errors)


def _member_column(member: Member, rows: int) -> Stored:
    if member.column is None:
        return _stored_column(member.parsed(rows))
    lists = member.column.spans if isinstance(member.column, Text) else member.column
    empty = member.rows[lists.lengths == 0] if isinstance(lists, Ragged) else member.rows[:0]
    if len(member.rows) == rows and not len(empty):
        return member.column
    column = np.full(rows, ABSENT)
    column[member.rows] = object_column(member.column)
    # An empty list has a type of its own.
    column[empty] = object_column(np.empty((len(empty), 0)))
    return column


def _stored_column(values: list[Any]) -> Column:
    if (column := _of_one_type(values)) is not None:
        return column
    kinds = set(map(type, values))
    if type(None) in kinds:
        # No array can hold these, and collecting them one by one is slow where most are missing.
        return object_column(ABSENT if each is None else copy_value(as_value(_stored_value(each))) for each in values)
    # An empty list has a type of its own.
    if kinds == {list} and all(values) and (items := _of_one_type(list(itertools.chain(*values)))) is not None:
        return Ragged(items, offsets_of(list(map(len, values))))
    return column_of(list(map(_stored_value, values)))


def _of_one_type(values: list[Any]) -> Array | None:
    kinds = set(map(type, values))
    if kinds == {str}:
        return object_column(values)
    if len(kinds) == 1 and (dtype := _NUMBERS.get(kinds.pop())):
        with contextlib.suppress(OverflowError):
            return np.array(values, dtype)
    return None


def _stored_value(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kinds = set(map(type, value))
    if len(kinds) <= 1 or kinds == {int, float}:
        with contextlib.suppress(ValueError, RecursionError):
            converted = as_value(value)
            arrays = converted if isinstance(converted, list) else [converted]
            if all(array.ndim <= _MOST_AXES for array in arrays):
                return converted
    return object_column(value)


class TypedJsonDecoder(LineDecoder):
    """With a schema. The core parses whole blocks, or else Arrow. Where both refuse, Python goes line by line."""

    def __init__(self, schema: Schema, columns: tuple[str, ...] | None) -> None:
        self._fields = self.schema = select_fields(schema, columns or schema)
        self.columns = columns

    def project(self, columns: tuple[str, ...]) -> LineDecoder:
        return TypedJsonDecoder(self._fields, columns)

    def decode(self, lines: Lines) -> list[Block]:
        if (table := self._parse_in_core(lines)) is None:
            table = self._parse_together(_joined(lines), len(lines.starts))
        if table is not None:
            return self._fit(table, lines, 0)
        texts, errors = lines.texts()
        parsed = [errors.get(row) or self._parse_alone(text, lines, row) for row, text in enumerate(texts)]
        blocks: list[Block] = []
        start = 0
        for depths, group in itertools.groupby(parsed, self._depths):
            rows: list[Any] = list(group)
            blocks += (
                map(Block.error_row, rows) if depths is None else self._fit(self._table(rows, depths), lines, start)
            )
            start += len(rows)
        return blocks

    def _parse_in_core(self, lines: Lines) -> Any:
        import pyarrow as pa

        members, rows = read_members(lines.stripped(), self._fields, self._fields), len(lines.starts)
        # It finds `meta.score` only as one key.
        if members is None or any("." in name and len(member.rows) < rows for name, member in members.items()):
            return None
        return pa.table({name: to_arrow(member, rows) for name, member in members.items()})

    def _parse_together(self, data: Array | None, rows: int) -> Any:
        """A table with a row for each line, or None."""
        import pyarrow as pa
        from pyarrow import json as arrow_json

        if data is None:
            return None
        types = [(name, _arrow_type(field, len(field.shape), "large_string")) for name, field in self._fields.items()]
        reading = arrow_json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 2**31 - 1))
        parsing = arrow_json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="ignore")
        try:
            table = arrow_json.read_json(pa.BufferReader(pa.py_buffer(data)), reading, parsing)
            table.validate(full=True)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        # Arrow finds `meta.score` only as one key.
        if any("." in name and table[name].null_count for name in self._fields):
            return None
        return table if table.num_rows == rows else None

    def _parse_alone(self, text: str, lines: Lines, row: int) -> list[Any] | Exception:
        try:
            found = _parse(text, _SIGNED_ZERO_DECODER if "-0" in text else _DECODER)
        except ValueError as error:
            # What Arrow alone takes (a very long integer, say) must not become an error beside a bad line.
            if (table := self._parse_together(_encoded([text]), 1)) is None:
                return FeedlineError.at(lines.where(row), error)
            found = table.to_pylist()[0]
        values = []
        for name, field in self._fields.items():
            try:
                values.append(_widened(value := _at(found, name), field, _depth(value, field)))
            except (ValueError, OverflowError, RecursionError) as error:
                return SchemaError.at(f"{lines.where(row)}: column {name!r}", error)
        return values

    def _depths(self, values: list[Any] | Exception) -> list[int] | None:
        return None if isinstance(values, Exception) else list(map(_depth, values, self._fields.values()))

    def _table(self, rows: list[list[Any]], depths: list[int]) -> Any:
        import pyarrow as pa

        types = [_arrow_type(field, depth, "large_binary") for field, depth in zip(self._fields.values(), depths)]
        return pa.table(list(map(pa.array, zip(*rows), types)), list(self._fields))

    def _fit(self, table: Any, lines: Lines, start: int) -> list[Block]:
        from feedline._columns.arrow import coerce_table

        row_ids = lines.row_ids[start : start + table.num_rows]
        return coerce_table(table, self._fields, row_ids, where=lambda row: lines.where(start + row))


def _joined(lines: Lines) -> Array | None:
    """The lines as UTF-8, if each starts with { and ends with }.

    Arrow takes no notice of lines. But no object can span "}\\n{", so then counting rows proves one to a line.
    """
    if (text := lines.stripped()) is None:
        return _encoded(lines.texts()[0])
    data, (starts, sizes) = text.data, text.flat.T
    if not sizes.all() or (data[starts] != ord("{")).any() or (data[starts + sizes - 1] != ord("}")).any():
        return None
    # The last line of a file may have no ending, and a shuffle puts others after it.
    if (starts + sizes == lines.stops)[:-1].any():
        return _encoded(lines.texts()[0])
    return text.with_spans(np.stack([starts, lines.stops - starts], axis=1)).end_to_end().values


def _encoded(texts: list[str]) -> Array | None:
    if not all(text[:1] + text[-1:] == "{}" for text in texts):
        return None
    return np.frombuffer("\n".join(texts).encode(errors="backslashreplace"), np.uint8)


def _arrow_type(field: Field, depth: int, bytes_as: str) -> Any:
    """The widest type of the field's kind, from which casts are then checked, inside `depth` lists."""
    import pyarrow as pa

    if field.nested:
        from feedline._columns.arrow_types import arrow_type

        return arrow_type(field, lambda leaf: _arrow_type(leaf, 0, bytes_as), pa.list_)
    widest = {"bytes": bytes_as, "str": "large_string", "bool": "bool", "uint64": "uint64"}
    kind = pa.type_for_alias(widest.get(field.type, "float64" if field.dtype.kind == "f" else "int64"))
    for _ in range(depth):
        kind = pa.list_(kind)
    return kind


def _depth(value: Any, field: Field) -> int:
    """How deep a value's lists go. Where it does not show, the field's shape decides."""
    if field.nested:
        return len(field.shape)
    depth = 0
    while isinstance(value, list) and value:
        value, depth = value[0], depth + 1
    return max(depth + isinstance(value, list), len(field.shape)) if value in (None, []) else depth


def _widened(value: Any, field: Field, depth: int) -> Any:
    """The value as Arrow takes it for `_arrow_type`, or a ValueError."""
    if value is None:
        return None
    if depth:
        if isinstance(value, list) and depth <= max(len(field.shape), 1):
            return [_widened(item, field, depth - 1) for item in value]
    elif field.members is not None:
        if isinstance(value, dict):
            return {name: _widened(value.get(name), each, len(each.shape)) for name, each in field.members.items()}
    elif field.pair is not None:
        # A map is written as a list of pairs, since its keys may repeat or be numbers.
        pairs = [list(pair) for pair in value.items()] if isinstance(value, dict) else value
        if isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 and p[0] is not None for p in pairs):
            return [tuple(_widened(half, to, len(to.shape)) for half, to in zip(pair, field.pair)) for pair in pairs]
    elif field.nested:
        if field.type != "null":
            return _widened(value, field.scalar, 0)
    elif isinstance(value, str) and field.dtype.hasobject:
        return value.encode()
    elif isinstance(value, dict) and field.type == "bytes" and isinstance(value.get(BASE64_KEY), str):
        return base64.b64decode(value[BASE64_KEY], validate=True)
    elif isinstance(value, int | float) and not field.dtype.hasobject:
        if field.dtype.kind == "f":
            return float(value)
        least, most = {"bool": (0, 1), "uint64": (0, 2**64 - 1)}.get(field.type, (-(2**63), 2**63 - 1))
        # A larger float may have been rounded as it was parsed.
        if least <= value <= most and (isinstance(value, int) or (value.is_integer() and abs(value) < 2**53)):
            return bool(value) if field.type == "bool" else int(value)
    hint = "name its keys, as in 'meta.score' or '{score: float32}'" if isinstance(value, dict) else CHANGE_TYPE
    raise InvalidValueError(f"expected {field}, found {json.dumps(value):.60}", hint)
