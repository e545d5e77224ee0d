"""Whole blocks of JSON Lines, which the core parses, against Python's parser."""

import json
import random

import numpy as np
import pytest

import feedline as fl
from tests.support.line_files import outcomes
from tests.support.tfrecord_frames import saved

MAKERS = {
    "int64": lambda rng: rng.choice(
        [0, -(2**63), 2**63 - 1, rng.randrange(-(10**18), 10**18) // 10 ** rng.randrange(19)]
    ),
    "float64": lambda rng: rng.choice([-0.0, 5e-324, 1e308, -np.inf, rng.random() * 10.0 ** rng.randrange(-30, 30)]),
    "bool": lambda rng: rng.random() < 0.5,
    "str": lambda rng: "".join(rng.choices('aaaaaaaaaa "\\/\n\t\0\x7fé类😀', k=rng.randrange(50))),
}


def written(folder, lines):
    return saved(folder / "a.jsonl", "\n".join(lines).encode())


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("kind", MAKERS)
def test_values_and_lists_of_each_type(tmp_path, kind, gaps):
    rng, make = random.Random(0), MAKERS[kind]
    objects = [
        {"one": make(rng), "é": [make(rng) for _ in range(rng.randrange(not gaps, 6))], "meta": {"a": [{}, number]}}
        for number in range(200)
    ]
    for found in objects[::7] if gaps else ():
        found["one"] = None
        del found["é"]
    styles = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"separators": (" ,\t", " : "), "sort_keys": True}]
    path = written(tmp_path, [json.dumps(found, **rng.choice(styles)) for found in objects])

    def shown(value):
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    for row, found in zip(fl.read_jsonl(path), objects, strict=True):
        expected = sorted((name, value) for name, value in found.items() if value is not None)
        assert repr([(name, shown(value)) for name, value in row.items()]) == repr(expected)
        if "é" in row:
            assert row["é"].dtype == ("float64" if not found["é"] else "object" if kind == "str" else kind)
    default = make(rng)
    schema = {"one": fl.Field(kind, default=default), "é": fl.Field(f"{kind}[?]", default=[])}
    for row, found in zip(fl.read_jsonl(path, schema), objects, strict=True):
        expected = [default if found["one"] is None else found["one"], found.get("é", [])]
        assert repr(list(map(shown, row.values()))) == repr(expected)


DOUBTFUL = [
    *["01", "-", "1.", ".5", "1e", "+1", "-NaN", "nul", "tru", "1 2", "[1,]", "[,1]", "[1 2]", "{1: 2}", '{"a"}'],
    *['"\t"', '"\\x"', '"\\u12"', '"\\u-123"', '"open', "1,", "1}", "9223372036854775808", "1e999", '"\\ud800"'],
    *['1, "x": 2', *("[" * depth + "1" + "]" * depth for depth in (40, 64, 100)), "2.5", "[1]", "true"],
]


@pytest.mark.parametrize("options", [{}, {"columns": "n"}, {"schema": {"x": "int64"}}])
def test_a_line_reads_the_same_whether_or_not_a_bad_one_is_beside_it(tmp_path, options):
    for value in DOUBTFUL:
        lines = ['{"n": 1, "x": 1}', f'{{"n": 2, "x": {value}}}']
        alone = outcomes(fl.read_jsonl(written(tmp_path, lines), **options))
        assert alone == outcomes(fl.read_jsonl(written(tmp_path, [*lines, "bad"]), **options))[:2], value


def test_empty_and_missing_lists_are_padded_like_short_ones(tmp_path):
    lines = ['{"ids": [], "tags": ["a"]}', '{"ids": [1, 2], "tags": []}', "{}", '{"ids": [3], "tags": ["b", "c"]}']
    (batch,) = fl.read_jsonl(written(tmp_path, lines)).batch(4, pad=9)
    assert (batch["ids"].dtype, batch["ids"].tolist()) == ("int64", [[9, 9], [1, 2], [9, 9], [3, 9]])
    assert batch["tags"].tolist() == [["a", ""], ["", ""], ["", ""], ["b", "c"]]


@pytest.mark.parametrize("lines", [500, 5000])
def test_lines_that_share_no_keys(tmp_path, lines):
    objects = [{f"key {number}": number} for number in range(lines)]
    assert list(fl.read_jsonl(written(tmp_path, map(json.dumps, objects)))) == objects
