"""When a cache file is made again."""

import json
import os
import subprocess
import sys
import types
from functools import cached_property, partial

import numpy as np
import pytest
from numpy import fromfile

import feedline as fl
import feedline.compat.tensorflow as tf


def ids(ds):
    return [int(row["id"]) for row in ds]


def add(row, amount):
    return {"id": row["id"] + amount}


def through_a_helper(amount):
    def helper(row):
        return add(row, amount)

    return fl.range(5).map(lambda row: helper(row))


@pytest.mark.parametrize(
    "make",
    [
        lambda k: fl.range(5).transform("id", lambda value: value + k),
        lambda k: fl.range(5).map(partial(add, amount=k)),
        lambda k: fl.range(5).map(lambda row, *, amount=k: add(row, amount)),
        lambda k: fl.range(5).map(lambda row, amounts=(k, 0): add(row, amounts[0])),
        through_a_helper,
        lambda k: fl.from_source(lambda: ({"id": number + k} for number in range(5))),
        lambda k: fl.from_source([{"id": k}, {"id": 0}]),
        lambda k: fl.from_source([{"id": [[1, 23], [12, 3]][k - 1]}]).unbatch(),
        lambda k: fl.from_arrays({"id": np.where(np.arange(100) == 1, k, 0)}),
    ],
)
def test_a_changed_value_makes_the_file_again_and_the_same_value_does_not(tmp_path, make):
    path = tmp_path / "kept"
    for amount in (1, 2):
        assert ids(make(amount).cache(path)) == ids(make(amount))
    before = path.stat()
    assert ids(make(2).cache(path)) == ids(make(2))
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_an_edit_in_the_middle_of_a_large_file_is_seen(tmp_path):
    numbers = np.ones(50_000, np.int64)
    for time in (1, 2):
        numbers[12_345] = time
        (path,) = fl.from_arrays({"id": numbers}).write_tfrecord(tmp_path / "rows", overwrite=True)
        os.utime(path, (time, time))
        assert fl.read_tfrecord(path, {"id": "int64"}).cache(tmp_path / "kept")[12_345]["id"] == time


def test_a_deleted_file_is_made_again(tmp_path):
    ds = fl.range(5).cache(tmp_path / "kept")
    ids(ds)
    (tmp_path / "kept").unlink()
    assert ids(ds) == list(range(5))
    assert (tmp_path / "kept").exists()


@pytest.mark.parametrize("in_file", [False, True])
def test_errors_before_a_cache_are_skipped_around_a_shuffle(tmp_path, in_file):
    def failing(row):
        return {"id": row["id"], "inverse": 1 / (int(row["id"]) % 4)}

    def orders(ds):
        mixed, parts = ds.shuffle(seed=0), [ds.shard(rank, 3, even="exact") for rank in range(3)]
        with pytest.warns(fl.FeedlineWarning, match="ZeroDivisionError"):
            skipping = [
                ds.skip_errors().shuffle(seed=0),
                *(each.skip_errors() for each in [mixed.repeat(2), *parts]),
            ]
            return [[int(row["id"]) for row in each] for each in skipping]

    (folder := tmp_path / "kept").mkdir()
    rows = fl.range(20).map(failing)
    cached = rows.cache(folder / "rows" if in_file else None)
    found = orders(cached)
    assert found == orders(rows)
    assert sorted(found[0]) == [number for number in range(20) if number % 4]
    # What was skipped for one reader is not lost in silence for another.
    assert not list(folder.iterdir())
    with pytest.raises(ZeroDivisionError):
        list(cached.shuffle(seed=0))


PROGRAMS = {
    "a global": "K = {k}\nds = fl.range(3).map(lambda row: dict(id=row['id'] * K))",
    "a called function": "def f(x): return x * {k}\nds = fl.range(3).map(lambda row: dict(id=f(row['id'])))",
    "a decorated function": """
@functools.lru_cache
def f(x): return x * {k}
ds = fl.range(3).map(lambda row: dict(id=f(row['id'])))""",
    "a tokenizer": """
@dataclasses.dataclass
class Tokenizer:
    words: dict
    stop: frozenset = frozenset('abc')
    def encode(self, x): return self.words['one'] * x
tokenizer = Tokenizer(dict(one={k}))
ds = fl.range(3).map(lambda row: dict(id=tokenizer.encode(row['id'])))""",
    "a base class": """
class Base:
    @property
    def factor(self): return {k}
class Scale(Base):
    def __call__(self, row): return dict(id=row['id'] * self.factor)
ds = fl.range(3).map(Scale())""",
    "an array": "table = np.arange(3) * {k}\nds = fl.range(3).transform('id', table.__getitem__)",
    "a pattern": "p = re.compile('.' * {k})\nds = fl.range(3).map(lambda row: dict(id=p.match('abcd').end()))",
    "a module": "import helpers\nds = fl.range(3).map(lambda row: dict(id=helpers.scale(row['id'])))",
    "a source object": """
class Rows:
    def __len__(self): return 3
    def __getitem__(self, i): return dict(id=i * {k})
ds = fl.from_source(Rows())""",
    "a file in a class folder": "ds = fl.read_text_folder('texts').select('text').rename(text='id')",
    "a traced function": "K = {k}\nds = tf.data.Dataset.range(3).map(lambda x: dict(id=x * K))",
    "a TensorFlow source": "ds = tf.data.Dataset.from_tensor_slices(dict(id=[1, {k}]))",
    "a Python predicate": "ds = tf.data.Dataset.range(5).filter(lambda x: x < {k}).map(lambda x: dict(id=x))",
}
RUN = """
import dataclasses, functools, json, os, re, sys, numpy as np, feedline as fl, feedline.compat.tensorflow as tf
found = {}
for name, program in json.loads(sys.argv[1]).items():
    exec(program, scope := dict(globals()))
    rows = [[int(row["id"]) for row in ds] for ds in (scope["ds"].cache(name), scope["ds"])]
    found[name] = [*rows, os.stat(name).st_mtime_ns]
print(json.dumps(found))
"""


def test_a_file_is_reused_by_a_later_run_unless_something_that_the_code_reaches_has_changed(tmp_path):
    def run(k):
        programs = json.dumps({name: program.format(k=k) for name, program in PROGRAMS.items()})
        command = [sys.executable, "-B", "-W", "error", "-c", RUN, programs]
        return json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)

    (tmp_path / "texts" / "a").mkdir(parents=True)
    for k in (2, 3):
        (tmp_path / "texts" / "a" / "1.txt").write_text(str(k))
        (tmp_path / "helpers.py").write_text(f"FACTOR = {k}\ndef scale(x): return x * FACTOR")
        found = run(k)
        assert {name: rows[0] for name, rows in found.items()} == {name: rows[1] for name, rows in found.items()}
    assert run(3) == found


def test_code_that_reads_from_outside_needs_a_key_to_reuse_a_file(tmp_path):
    def make(**options):
        def scaled(row):
            return {"id": row["id"] * int((tmp_path / "factor").read_text())}

        return fl.range(3).map(scaled).cache(tmp_path / "kept", **options)

    for factor in (2, 3):
        (tmp_path / "factor").write_text(str(factor))
        with pytest.warns(fl.FeedlineWarning, match=r"read_text.*key="):
            assert ids(make()) == [0, factor, 2 * factor]
    assert ids(make(key="v1")) == [0, 3, 6]
    (tmp_path / "factor").write_text("4")
    assert ids(make(key="v1")) == [0, 3, 6]
    assert ids(make(key="v2")) == [0, 4, 8]


def test_a_function_that_keeps_a_count_runs_once_for_all_epochs(tmp_path):
    calls = []
    ds = fl.range(3).map(lambda row: calls.append(row) or row).cache(tmp_path / "kept")
    assert ids(ds) == ids(ds) == [0, 1, 2] and len(calls) == 3


def put(path, number):
    path.write_text(str(number))
    os.utime(path, (number, number))
    return str(path)


def loadtxt(path):
    return np.loadtxt(path)


def opened_beside_a_mode_letter(path):
    with open(path) as file:
        return {"a": int(next(file))}["a"]


def module_as_a_value(path):
    settings = types.ModuleType("settings")
    settings.number = int(loadtxt(path))
    return fl.range(1).map(lambda row: {"id": vars(settings)["number"]})


def numbered(lines):
    return lines.map(lambda line: {"id": tf.strings.to_number(line)})


@pytest.mark.parametrize(
    "make",
    [
        lambda path: numbered(tf.data.Dataset.from_tensors(path).map(tf.io.read_file)),
        lambda path: numbered(tf.data.Dataset.from_tensors(path).interleave(tf.data.TextLineDataset)),
        lambda path: fl.range(1).map(lambda row: {"id": loadtxt(path)}),
        lambda path: fl.range(1).map(lambda row: {"id": opened_beside_a_mode_letter(path)}),
        lambda path: fl.range(1).map(lambda row: {"id": fromfile(path, sep=" ")[0]}),
        module_as_a_value,
    ],
)
def test_what_the_code_reads_as_it_runs_is_never_served_stale(tmp_path, make):
    for number in (1, 2):
        with pytest.warns(fl.FeedlineWarning, match="key="):
            assert ids(make(put(tmp_path / "number", number)).cache(str(tmp_path / "kept"))) == [number]


def with_a_metaclass(number, path):
    class Kind(metaclass=type("Meta", (type,), {"number": number})):
        pass

    return fl.range(1).map(lambda row: {"id": Kind.number})


def with_state_kept_out_of_pickles(number, path):
    class Holder:
        def __getstate__(self):
            return {}

        @cached_property
        def unused(self):
            return 0

    holder = Holder()
    holder.number = number
    return fl.range(1).map(lambda row: {"id": holder.number})


def holding(make, read):
    def dataset(number, path):
        held = make(number, path)
        return fl.range(1).map(lambda row: {"id": read(held)})

    return dataset


def through_a_py_function(number, path):
    return tf.data.Dataset.range(1).map(lambda x: {"id": tf.py_function(lambda y: y + number, [x], tf.int64)})


@pytest.mark.parametrize(
    "make",
    [
        with_a_metaclass,
        with_state_kept_out_of_pickles,
        holding(lambda k, path: np.ma.array([1, 1], mask=[k == 1, 0]), lambda held: held.sum()),
        holding(lambda k, path: 10**5000 + k, lambda held: held % 10),
        holding(lambda k, path: pytest.importorskip("torch").tensor(k).bfloat16(), int),
        holding(lambda k, path: fl.read_text(path), lambda held: int(next(iter(held))["text"])),
        lambda k, path: numbered(tf.data.TextLineDataset([path, path], num_parallel_reads=2).take(1)),
        through_a_py_function,
        holding(lambda k, path: types.SimpleNamespace(spread=k), lambda held: held.spread),
    ],
)
def test_what_the_code_holds_decides_whether_a_file_is_reused(tmp_path, make):
    path = tmp_path / "kept"
    for number in (1, 2):
        assert ids(make(number, put(tmp_path / "number", number)).cache(str(path))) == [number]
    before = path.stat()
    assert ids(make(2, str(tmp_path / "number")).cache(str(path))) == [2]
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
