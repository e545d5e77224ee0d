"""Type strings such as "float32[28,28]", and schemas made of them."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.builder import as_value
from feedline._columns.cast import cast_exactly
from feedline._columns.column import Array, FeatureList, has_absent, object_column
from feedline._columns.nested import MapValue, TypeInference, struct_string
from feedline._columns.ragged import Ragged
from feedline.errors import Hint, SchemaError

Shape: TypeAlias = tuple[int | None, ...]

TEXT_TYPES = ("bytes", "str")
NUMBER_TYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64",
)  # fmt: skip
# NumPy 1 has no more axes.
_MOST_AXES, _TOO_MANY_VALUES = 32, 1 << 40
_TYPE_STRING = re.compile(
    r"\s*(\w+\??|\{.*\}|map<.*>)\s*(?:\[\s*((?:\d+|\?)(?:\s*,\s*(?:\d+|\?))*)?\s*\])?\s*", re.DOTALL
)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_MEMBER = re.compile(rf"\s*(\w+|{_QUOTED})\s*:(.*)", re.DOTALL)


class Field:
    """A column's type, with the value to use where a row lacks the column.

    Args:
        type_string: An element type and an optional shape, such as `"int64"`, `"float32[28,28]"`, `"int32[?]"` or
            `"bytes"`. `?` is an axis that varies by row. Elements can also be structs, as in `"{role: str, content:
            str}[?]"`, maps, as in `"map<str, int64>"`, or nullable, as in `"int32?[?]"`.
        default: The value for a row that lacks the column. For an array, a single number fills the array.
    """

    def __init__(self, type_string: str, default: Any = None) -> None:
        found = _TYPE_STRING.fullmatch(type_string) if isinstance(type_string, str) else None
        self.members: dict[str, Field] | None = None
        """Those of a struct."""
        self.pair: tuple[Field, Field] | None = None
        """The key and the value of a map."""
        if not found or not (element := self._parse_element(found[1])) or (element[-1] == "?" and not found[2]):
            raise SchemaError(
                f"{type_string!r} is not a type",
                f"Write one of {', '.join(NUMBER_TYPES + TEXT_TYPES)}, "
                'with an optional shape, as in "float32[28,28]" or "int64[?]"; or a nested type, as in '
                '"{role: str, content: str}[?]", "map<str, int64>" or "int32?[?]"',
            )
        self.type: str = element
        self.nested = element not in NUMBER_TYPES + TEXT_TYPES
        axes = found[2].split(",") if found[2] else []
        self.shape: Shape = tuple(None if axis.strip() == "?" else int(axis) for axis in axes)
        if len(self.shape) > _MOST_AXES or math.prod(axis or 1 for axis in self.shape) >= _TOO_MANY_VALUES:
            raise SchemaError(
                f"{type_string!r:.80} is too large: a type has at most {_MOST_AXES} axes, and under 2**40 values",
                "Write the shape of one row",
            )
        self.default: Any = None if default is None else self._fit_default(default)

    def _parse_element(self, text: str) -> str | None:
        """The element type in its one spelling, or None."""
        if text.startswith("{"):
            parts = list(map(_MEMBER.fullmatch, _split(text[1:-1])))
            try:
                self.members = {json.loads(m[1]) if m[1][0] == '"' else m[1]: Field(m[2]) for m in parts if m}
            except ValueError:
                return None
            return struct_string(self.members) if len(self.members) == len(parts) else None
        if text.startswith("map<"):
            if len(pair := _split(text[4:-1])) != 2:
                return None
            self.pair = Field(pair[0]), Field(pair[1])
            return "map<{}, {}>".format(*self.pair)
        return text.lower() if text == "null" or text.lower().removesuffix("?") in NUMBER_TYPES + TEXT_TYPES else None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of an array of this column: object for bytes, str and nested elements."""
        return np.dtype(object if self.nested or self.type in TEXT_TYPES else self.type)

    @functools.cached_property
    def scalar(self) -> Field:
        """One element that is not null."""
        return Field(self.type.removesuffix("?"))

    def _fit_default(self, default: Any) -> Any:
        if self.nested:
            if not isinstance(default, list | dict | np.ndarray) or len(default) or self.shape[:1] not in ((), (None,)):
                raise SchemaError(f"the default of {self} can only be empty, [] or {{}}; got {default!r:.60}")
            if self.shape:
                return FeatureList() if self.shape[1:] else np.empty(0, self.scalar.dtype)
            return MapValue() if self.pair else dict.fromkeys(self.members or ())
        try:
            if self.type in TEXT_TYPES:
                array = np.array(default, object)
                array = object_column(map(self._fit_text, array.flat)).reshape(array.shape)
            else:
                array = cast_exactly(np.asarray(default), self.dtype, round_floats=True)
            if array.ndim == 0:
                array = np.broadcast_to(array, [1 if axis is None else axis for axis in self.shape]).copy()
            elif array.size == 0 and None in self.shape:
                array = array.reshape([axis or 0 for axis in self.shape])
            elif array.ndim != len(self.shape) or any(a not in (None, b) for a, b in zip(self.shape, array.shape)):
                array = array.reshape([-1 if axis is None else axis for axis in self.shape])
        except ValueError as error:
            raise SchemaError.at(f"the default {default!r:.60} does not fit {self}", error) from None
        return array[()]

    def _fit_text(self, item: Any) -> bytes | str:
        if isinstance(item, str):
            return item.encode() if self.type == "bytes" else item
        if isinstance(item, bytes):
            return item.decode() if self.type == "str" else item
        raise ValueError(f"{item!r} is neither bytes nor str")

    def __str__(self) -> str:
        return type_string(self.type, self.shape)

    def __repr__(self) -> str:
        if self.default is None:
            return f"Field({str(self)!r})"
        if self.nested:
            return f"Field({str(self)!r}, default={'[]' if self.shape else '{}'})"
        values = np.asarray(self.default, self.dtype)
        uniform = values.size and None not in self.shape and len({repr(item) for item in values.flat}) == 1
        shown = values.ravel()[:1].tolist()[0] if uniform else values.tolist()
        text = f"float('{shown}')" if isinstance(shown, float) and not math.isfinite(shown) else repr(shown)
        return f"Field({str(self)!r}, default={text})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Field) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(rf"{_QUOTED}|.", text, re.DOTALL):
        depth += (token in "{[<") - (token in "}]>")
        if depth > _MOST_AXES:
            raise SchemaError(
                f"a type may be nested {_MOST_AXES} levels deep", Hint("flatten the values with map", "flatten")
            )
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts if text.strip() else []


Schema: TypeAlias = dict[str, Field]
UserSchema: TypeAlias = Mapping[str, str | Field]


def type_string(element: str, shape: Sequence[int | None]) -> str:
    return element + (f"[{','.join('?' if axis is None else str(axis) for axis in shape)}]" if shape else "")


def parse_schema(schema: UserSchema) -> Schema:
    if not isinstance(schema, Mapping):
        raise TypeError(f"a schema is a dict such as {{'label': 'int64'}}; got {schema!r:.60}")
    fields = {}
    for name, spec in schema.items():
        if not isinstance(name, str):
            raise SchemaError(f"a column's name must be a str; got {name!r}")
        try:
            fields[name] = spec if isinstance(spec, Field) else Field(spec)
        except SchemaError as error:
            raise SchemaError.at(f"column {name!r}", error) from None
    return fields


CHANGE_TYPE = Hint("change its type in the schema", "change_type")
LEAVE_OUT = Hint("leave the column out with select", "leave_out")
FILL_NULLS = Hint("A frame takes no schema, so fill its nulls first, as with fillna or fill_null", "fill_nulls")


def give_default(field: Field | str, default: str = "...") -> Hint:
    text = f"Give it a default in the schema, as in fl.Field({str(field)!r}, default={default})"
    return Hint(text, "give_default", type=str(field), default=default)


def refuse_nested(schema: Schema, holder: str) -> Schema:
    for name, field in schema.items():
        if field.nested:
            raise SchemaError(
                f"column {name!r} is {field}, and {holder} has no nested values",
                "pick it apart with map, leave it out, or use Parquet or JSON Lines",
            )
    return schema


def user_schema(schema: Schema) -> dict[str, str | Field]:
    """The form that users write: type strings, and a Field only where there is a default."""
    return {name: str(field) if field.default is None else field for name, field in schema.items()}


def column_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Check an argument that names one column or several."""
    found = (names,) if isinstance(names, str) else tuple(names)
    if not found or not all(isinstance(name, str) for name in found):
        raise ValueError(f"name one or more columns, as str; got {found!r:.80}")
    return tuple(dict.fromkeys(found))


def no_such_column(name: str, known: Iterable[str]) -> str:
    listed = ", ".join(map(repr, known))
    return f"there is no column {name!r}" + (f"; the columns are {listed}" if listed else "")


def require_columns(columns: Mapping[str, Any], names: Iterable[str]) -> None:
    """Raise unless every row of a block has these."""
    for name in names:
        if name not in columns or has_absent(columns[name]):
            present = [name for name, column in columns.items() if not has_absent(column)]
            default = "If only some rows lack it, give it a default in the schema"
            raise SchemaError(no_such_column(name, present), default, FILL_NULLS if name in columns else "")


def select_fields(schema: Schema, names: Iterable[str]) -> Schema:
    try:
        return {name: schema[name] for name in names}
    except KeyError as error:
        raise SchemaError(no_such_column(error.args[0], schema)) from None


def element_type(array: Array) -> str | None:
    """The type of an array's elements as a schema spells it, or None if no type string does."""
    if not array.dtype.hasobject:
        return array.dtype.name if array.dtype.name in NUMBER_TYPES else None
    kinds = {type(item).__name__ for item in array.flat} or {"bytes"}
    return kinds.pop() if len(kinds) == 1 and kinds <= set(TEXT_TYPES) else None


def field_of(name: str, values: Iterable[Any]) -> Field:
    """The narrowest field that describes all the values of a column."""
    values = list(map(as_value, values))
    arrays = [each for value in values for each in _arrays_in(value, ())]
    # An empty array often has a type only by accident.
    types = {element_type(array) for array, _ in arrays if array.size}
    types = types or {element_type(array) for array, _ in arrays} or {"bytes"}
    shapes = {shape for _, shape in arrays} or {(0, 0)}
    known = sorted(kind for kind in types if kind)
    if None in types:
        values = [FeatureList(value) if isinstance(value, Ragged) else value for value in values]
        try:
            field = Field(TypeInference().add(values).type_string())
        except ValueError as error:
            raise SchemaError.at(f"column {name!r} has no one type", error) from None
        if field.shape or field.nested:
            return field
    if None in types or (len(known) > 1 and set(known) & set(TEXT_TYPES)) or len(set(map(len, shapes))) > 1:
        raise SchemaError(
            f"column {name!r} has no one type: its values must all be numbers, bytes or str, with one number of axes"
        )
    element = known[0] if len(known) == 1 else np.result_type(*known).name
    return Field(type_string(element, [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)]))


def _arrays_in(value: Any, outer: tuple[int, ...]) -> Iterator[tuple[Array, Shape]]:
    """The arrays of a value, each with the shape that it gives the whole."""
    if isinstance(value, FeatureList):
        for step in value:
            yield from _arrays_in(step, (*outer, len(value)))
    elif isinstance(value, Ragged):
        yield value.values, (*outer, len(value), None, *value.values.shape[1:])
    else:
        array = np.asarray(value) if isinstance(value, np.ndarray | np.generic) else object_column([value]).reshape(())
        yield array, (*outer, *array.shape)


def optional_schema(schema: UserSchema | None) -> Schema | None:
    fields = None if schema is None else parse_schema(schema)
    if fields == {}:
        raise SchemaError("the schema names no columns", "leave it out to read them all")
    return fields
