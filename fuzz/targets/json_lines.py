"""Lines of JSON. Python's own parser says what they hold."""

import json

import numpy as np
from common import spans

from feedline._columns.schema import Field
from feedline._columns.text import Text
from feedline._formats.lines.json_members import read_members

DECLARED = [Field(kind + shape) for kind in ("int64", "float64", "bool", "str") for shape in ("", "[?]")]


def seeds():
    yield b'{"a": 1, "b": [1, -0, 9223372036854775807], "c": null}\n{"b":[],"a":-9223372036854775808 }'
    yield b'{"a": [0.5, -1e-7, NaN, -Infinity], "b": true}\n{"a": [2], "b": [false], "c": {"d": [{}, [null]]}}'
    yield rb'{"a": "longer than one vector \n\"\\\/\u00e9\u7c7b\ud83d\ude00", "\u0062": ["", "\ud800"]}'


def as_python(value):
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def check_core(data):
    lines = [line for line in data.split(b"\n") if line.decode(errors="ignore").encode() == line]
    buffer, starts, sizes = spans(lines)
    text = Text(buffer, np.stack([starts, sizes], axis=1), is_str=True)
    for field in (None, *DECLARED):
        if (members := read_members(text, ["a"] if field else [], field and {"a": field})) is None:
            continue
        objects = [json.loads(line.decode()) for line in lines]
        assert set(members) == ({"a"} if field else set().union(*objects))
        for name, member in members.items():
            assert repr(member.parsed(len(lines))) == repr([each.get(name) for each in objects])
            if member.column is not None:
                whole = float if field and field.type == "float64" else int
                expected = [json.loads(source, parse_int=whole) for source in member.sources]
                assert repr(list(map(as_python, member.column))) == repr(expected)
