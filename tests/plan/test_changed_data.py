"""A state is refused over data that has changed, and accepted over the same data anywhere."""

import collections
import dataclasses
import datetime
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest

import feedline as fl
from feedline.compat.mindspore import dataset as ms
from tests.support.paths import ROOT

NUMBERS = np.arange(100_000, 140_000)


def swapped(values, first, second):
    values = values.copy()
    values[first], values[second] = values[second], values[first]
    return values


def state_after(dataset, steps):
    with iter(dataset) as rows:
        assert len(list(itertools.islice(rows, steps))) == steps
        return json.loads(json.dumps(rows.state_dict()))


def resumed(dataset, state):
    with iter(dataset) as rows:
        rows.load_state_dict(state)
        return list(rows)


def ids(rows):
    return [int(number) for row in rows for number in np.ravel(row["id"])]


def through(method, **options):
    return lambda path, numbers: getattr(fl.from_arrays({"id": numbers}), method)(path, overwrite=True, **options)


def as_lines(template, header=""):
    return lambda path, numbers: path.write_text(header + "".join(template % number for number in numbers))


def write_parquet(path, numbers):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"id": numbers}), path, compression="none", use_dictionary=False)


FORMATS = {
    "tfrecord": (through("write_tfrecord"), fl.read_tfrecord),
    "mindrecord": (through("write_mindrecord"), fl.read_mindrecord),
    "parquet": (write_parquet, fl.read_parquet),
    "csv": (as_lines("%d\n", "id\n"), fl.read_csv),
    "jsonl": (as_lines('{"id": %d}\n'), fl.read_jsonl),
    "text": (as_lines("%d\n"), fl.read_text),
    "fixed_length": (as_lines("%d\n"), lambda path: fl.read_fixed_length(path, 7)),
}


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_resumes_as_a_copy_but_not_with_two_rows_swapped(format, tmp_path):
    write, read = FORMATS[format]
    (tmp_path / "here").mkdir()
    write(path := tmp_path / "here" / "rows", NUMBERS)
    state, before = state_after(read(path).batch(1000), 10), path.stat()
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert len(resumed(read(tmp_path / "there" / "rows").batch(1000), state)) == 30

    write(path, swapped(NUMBERS, 9_999, 10_000))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    with pytest.raises(fl.FeedlineError, match="rows has changed"):
        resumed(read(path).batch(1000), state)


def test_a_file_too_large_to_read_is_sampled_throughout(tmp_path):
    with open(path := tmp_path / "rows", "wb") as file:
        file.truncate(3 << 29)
    state = state_after(fl.read_fixed_length(path, 1024), 1)
    assert state == state_after(fl.read_fixed_length(path, 1024), 1)
    with open(path, "r+b") as file:
        file.seek(300_000_000)
        file.write(b"x" * 200_000)
    with pytest.raises(fl.FeedlineError, match="rows has changed"):
        iter(fl.read_fixed_length(path, 1024)).load_state_dict(state)


def test_an_object_resumes_as_a_copy_but_not_reordered(tmp_path):
    store, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    changed = NUMBERS.copy()
    changed[10_000:14_000] = changed[10_000:14_000][::-1]
    for name, numbers in {"first": NUMBERS, "copy": NUMBERS, "changed": changed}.items():
        store.pipe(f"{folder}/{name}", numbers.tobytes())
    try:
        state = state_after(fl.read_fixed_length(f"{folder}/first", 8).batch(1000), 12)
        assert len(resumed(fl.read_fixed_length(f"{folder}/copy", 8).batch(1000), state)) == 28
        with pytest.raises(fl.FeedlineError, match="changed has changed"):
            resumed(fl.read_fixed_length(f"{folder}/changed", 8).batch(1000), state)
    finally:
        store.rm(folder, recursive=True)


@pytest.mark.parametrize("read", [fl.read_image_folder, fl.read_text_folder])
def test_a_folder_resumes_as_a_copy_but_not_with_two_files_swapped(read, tmp_path):
    (cats := tmp_path / "here" / "cat").mkdir(parents=True)
    for number in range(10):
        (cats / f"{number}.bmp").write_text(str(number))
    (cats / "broken.bmp").symlink_to("nowhere")
    state = state_after(read(cats.parent).skip_errors(), 5)
    shutil.copytree(cats.parent, tmp_path / "there", symlinks=True)
    with pytest.warns(fl.FeedlineWarning):
        assert len(resumed(read(tmp_path / "there").skip_errors(), state)) == 5
    (cats / "2.bmp").write_text("7")
    (cats / "7.bmp").write_text("2")
    with pytest.raises(fl.FeedlineError, match="here has changed"):
        resumed(read(cats.parent).skip_errors(), state)


def test_mindspore_sources_are_checked_too(tmp_path):
    (cats := tmp_path / "cat").mkdir()
    (cats / "a.bmp").write_text("a")
    items = list(range(10))

    def datasets():
        return ms.ImageFolderDataset(str(tmp_path), shuffle=False), ms.GeneratorDataset(items, "id", shuffle=False)

    states = [state_after(each.to_feedline(), 1) for each in datasets()]
    (cats / "a.bmp").write_text("b")
    items.reverse()
    for dataset, state in zip(datasets(), states):
        with pytest.raises(fl.FeedlineError, match="has changed"):
            resumed(dataset.to_feedline(), state)


@dataclasses.dataclass
class Sample:
    number: int


VALUES = {
    "int": lambda n: n,
    "huge int": lambda n: n << 80,
    "float": float,
    "float32": np.float32,
    "complex": np.complex128,
    "str": str,
    "bytes": lambda n: b"%d" % n,
    "array": lambda n: np.full((2, 3), n).T,
    "ragged": lambda n: np.full(n % 3 + 1, n),
    "dates": lambda n: np.full(2, n, "datetime64[s]"),
    "list": lambda n: [n, n],
    "words": lambda n: ["a", str(n)],
    "steps": lambda n: [np.arange(2), np.array([n])],
    "dict": lambda n: {"inner": [{"n": n}], "other": object()},
    "set": lambda n: {"a", "b", str(n)},
    "path": lambda n: Path(str(n)),
    "date": lambda n: datetime.date.fromordinal(n + 1),
    "dataclass": Sample,
    "mixed": lambda n: [n, float(n), str(n), None][n % 4],
}
CONTAINERS = {
    "from_arrays": lambda values: fl.from_arrays({"x": values}),
    "list": lambda values: fl.from_source([{"x": value} for value in values]),
    "deque": lambda values: fl.from_source(collections.deque({"x": value} for value in values)),
    "object array": lambda values: fl.from_source(np.array([{"x": value} for value in values])),
    "generator": lambda values: fl.from_source(lambda: ({"x": value} for value in values)),
}


def contained(container, kind, order=range(100)):
    return CONTAINERS[container](list(map(VALUES[kind], order)))


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("container", CONTAINERS)
def test_rows_in_memory_resume_unless_two_are_swapped(container, kind):
    state = state_after(contained(container, kind), 50)
    assert len(resumed(contained(container, kind), state)) == 50
    with pytest.raises(fl.FeedlineError, match=r"has changed|another order"):
        resumed(contained(container, kind, swapped(list(range(100)), 49, 53)), state)


def all_states():
    return [state_after(contained(container, kind), 50) for container in CONTAINERS for kind in VALUES]


def test_states_are_the_same_in_another_process():
    code = "import json, tests.plan.test_changed_data as t; print(json.dumps(t.all_states()))"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert json.loads(printed) == all_states()


def test_an_array_counts_by_its_values_and_not_by_its_layout():
    table = np.arange(600).reshape(100, 6)
    state = state_after(fl.from_arrays({"x": table}), 50)
    assert len(resumed(fl.from_arrays({"x": np.asfortranarray(table)}), state)) == 50


def test_ids_are_read_whole_beside_an_array_too_large_for_that():
    images = np.broadcast_to(np.zeros(40_000, np.uint8), (len(NUMBERS), 40_000))
    state = state_after(fl.from_arrays({"id": NUMBERS, "image": images}), 1)
    with pytest.raises(fl.FeedlineError, match="'id' has changed"):
        iter(fl.from_arrays({"id": swapped(NUMBERS, 17_001, 17_002), "image": images})).load_state_dict(state)


def test_saving_a_state_does_not_call_getitem():
    calls = []

    class Augmented(list):
        def __getitem__(self, index):
            calls.append(index)
            return {"id": index}

    dataset = fl.from_source(Augmented(range(5)))
    assert ids(resumed(dataset, state_after(dataset, 2))) == [2, 3, 4]
    assert calls == [0, 1, 2, 3, 4]


def generated(row, order=range(40)):
    return fl.from_source(lambda: itertools.starmap(row, enumerate(order)))


@pytest.mark.parametrize("steps", range(1, 14))
def test_a_generator_whose_columns_come_and_go_resumes_at_any_row(steps):
    def row(_, number):
        return {"id": number} | ({"late": number, "text": "x"} if number % 7 > 3 else {})

    dataset = generated(row).map(lambda row: {"id": row["id"]}).batch(3)
    assert ids(resumed(dataset, state_after(dataset, steps))) == list(range(3 * steps, 40))


@pytest.mark.parametrize("steps", [1, 2, 20])
def test_a_generator_may_augment_rows_that_an_id_identifies(steps):
    random = np.random.default_rng(0)

    def row(_, number):
        return {"id": number, "image": random.random(3), "weight": random.random()}

    state = state_after(generated(row), steps)
    assert ids(resumed(generated(row), state)) == list(range(steps, 40))
    with pytest.raises(fl.FeedlineError, match=r"another order.*'id'.*seed"):
        resumed(generated(row, range(40)[::-1]), state)


@pytest.mark.parametrize(
    "row",
    [
        lambda place, number: {"step": place, "x": number},
        lambda place, number: {"step": place, "x": str(number)},
        lambda place, number: {"label": place % 10, "x": np.full(3, number)},
        lambda place, number: {"origin": "web", "x": np.full(3, number)},
    ],
)
def test_a_counter_or_a_label_does_not_vouch_for_reordered_rows(row):
    with pytest.raises(fl.FeedlineError, match="differ in 'x'"):
        resumed(generated(row, range(40)[::-1]), state_after(generated(row), 20))


def test_skip_errors_does_not_hide_the_refusal():
    def row(_, number):
        return {"id": number}

    with pytest.raises(fl.FeedlineError, match="another order"):
        resumed(generated(row, range(40)[::-1]).skip_errors(), state_after(generated(row).skip_errors(), 20))


def test_a_row_that_failed_only_the_first_time_does_not_prevent_resuming():
    failures = [OSError("a hiccup")]

    def row(_, number):
        if number == 5 and failures:
            raise failures.pop()
        return {"id": number}

    with pytest.warns(fl.FeedlineWarning):
        state = state_after(generated(row).skip_errors().batch(4), 3)
    assert ids(resumed(generated(row).skip_errors().batch(4), state)) == list(range(13, 40))


def test_a_generator_names_its_rows_in_errors_before_and_after_a_cache_file(tmp_path):
    def rows():
        yield from ({"id": number} for number in range(1000))

    cached = fl.from_source(rows).cache(tmp_path / "cache")
    for dataset in (fl.from_source(rows), cached, cached):
        with pytest.raises(ZeroDivisionError) as raised:
            list(dataset.map(lambda row: {"x": 1 // (int(row["id"]) - 999)}))
        assert "from_source(rows): record 999" in str([raised.value, getattr(raised.value, "__notes__", "")])
        assert len(list(cached)) == 1000
    assert (tmp_path / "cache").read_bytes().count(b"from_source(rows)") == 1


@pytest.mark.parametrize(
    "hold",
    [lambda ds: ds.shuffle(seed=0), lambda ds: ds.shuffle(seed=0, buffer=90), lambda ds: ds.cache().shuffle(seed=0)],
)
@pytest.mark.parametrize("epoch", [0, 1])
def test_a_reordered_generator_is_refused_though_a_later_stage_holds_its_rows(hold, epoch):
    def pipeline(order):
        return hold(fl.from_source(lambda: ({"id": number} for number in order))).batch(10)

    ds = pipeline(range(100))
    for _ in range(epoch):
        list(ds)
    first = iter(ds)
    next(first)
    state = first.state_dict()
    same, other = iter(pipeline(range(100))), iter(pipeline([1, 0, *range(2, 100)]))
    same.load_state_dict(state)
    other.load_state_dict(state)
    assert [batch["id"].tolist() for batch in same] == [batch["id"].tolist() for batch in first]
    with pytest.raises(fl.FeedlineError, match="from_source"):
        next(other)
