"""A file that changes while it is read gives the rows of one version, or an error that says so."""

import gzip
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import feedline as fl

ROWS = 300
OLD, NEW = list(range(1000, 1000 + ROWS)), list(range(2000, 2000 + ROWS))


def padding(number):
    """It does not compress to nothing, so that no reader takes a whole file in its first read."""
    return np.random.default_rng(number).bytes(500).hex()


def written(method, **options):
    def write(path, numbers):
        rows = fl.from_arrays({"id": np.array(numbers), "padding": list(map(padding, numbers))})
        getattr(rows, method)(path, **options)

    return write


def lines(line, head="", pack=bytes):
    return lambda path, numbers: path.write_bytes(pack((head + "".join(f"{line(n)}\n" for n in numbers)).encode()))


def text(number):
    return f"{number},{padding(number)}"


class Format(NamedTuple):
    write: Callable
    read: Callable


FORMATS = {
    "tfrecord": Format(written("write_tfrecord"), fl.read_tfrecord),
    "gzip": Format(written("write_tfrecord", compression="gzip"), fl.read_tfrecord),
    "mindrecord": Format(written("write_mindrecord", header_size=1 << 14, page_size=1 << 15), fl.read_mindrecord),
    "parquet": Format(written("write_parquet"), fl.read_parquet),
    "text": Format(lines(text), fl.read_text),
    "gzip text": Format(lines(text, pack=lambda data: gzip.compress(data, 1)), fl.read_text),
    "csv": Format(lines(text, "id,padding\n"), fl.read_csv),
    "jsonl": Format(lines(lambda n: json.dumps({"id": n, "padding": padding(n)})), fl.read_jsonl),
    "fixed length": Format(lines(text), lambda files: fl.read_fixed_length(files, 1006)),
}


def number_of(row):
    return np.asarray(row["id"]).item() if "id" in row else int(next(iter(row.values()))[:4])


def numbers_of(rows):
    return list(map(number_of, rows))


def cut(path, new):
    os.truncate(path, path.stat().st_size // 2)


def grow(path, new):
    with path.open("ab") as file:
        file.write(new)


def rewrite(path, new):
    with path.open("r+b") as file:
        file.write(new)
        file.truncate()


def replace(path, new):
    path.with_name("new").write_bytes(new)
    path.with_name("new").replace(path)


def delete(path, new):
    path.unlink()


class Versions(NamedTuple):
    read: Callable
    old: bytes
    new: bytes

    def saved(self, path):
        path.write_bytes(self.old)
        os.utime(path, (1e9, 1e9))  # A change within one tick of the clock would leave the time as it was.
        return path


@pytest.fixture(scope="module", params=FORMATS)
def versions(request, tmp_path_factory):
    format, paths = FORMATS[request.param], [tmp_path_factory.mktemp("version") / "a" for _ in range(2)]
    format.write(paths[0], OLD)
    format.write(paths[1], NEW)
    return Versions(format.read, *map(Path.read_bytes, paths))


@pytest.fixture(autouse=True)
def small_blocks(tune):
    tune(block_rows=20)


def until_stopped(rows):
    """The rest of a pass that is tried again after each error, and whether it got to its end."""
    found = []
    for _ in range(3):
        try:
            found.extend(map(number_of, rows))
            return found, True
        except fl.FeedlineError as error:
            assert re.search("(changed|moved) while it was being read|does not exist", str(error))
    return found, False


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_change_in_the_middle_of_a_pass(versions, shuffled, tmp_path):
    for change in cut, grow, rewrite, replace, delete:
        dataset = versions.read(path := versions.saved(tmp_path / "a"))
        dataset = (dataset.shuffle(seed=0).epoch(0) if shuffled else dataset).skip_errors()
        expected, rows = numbers_of(dataset), iter(dataset)
        assert sorted(expected) == OLD
        assert number_of(next(rows)) == expected[0]
        change(path, versions.new)
        rest, ended = until_stopped(rows)
        assert rest == expected[1 : None if ended else len(rest) + 1], change


def test_files_replaced_before_the_pass_reaches_the_last(versions, tmp_path):
    paths = [versions.saved(tmp_path / name) for name in "abcdef"]
    rows = iter(dataset := versions.read(paths))
    next(rows)
    for path in paths:
        replace(path, versions.new)
    assert numbers_of(dataset.take(3)) == NEW[:3]
    rest, ended = until_stopped(rows)
    assert not ended
    assert rest == (OLD * 6)[1 : len(rest) + 1]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("descriptors", [0, 64])
def test_a_deleted_file_is_an_error_that_is_never_skipped(versions, shuffled, descriptors, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline._io.local._MOST_DESCRIPTORS", descriptors)
    paths = [versions.saved(tmp_path / name) for name in "abcdef"]
    dataset = versions.read(paths)
    rows = iter((dataset.shuffle(seed=0) if shuffled else dataset).skip_errors())
    next(rows)
    paths[-1].unlink()
    rest, ended = until_stopped(rows)
    assert not ended or (shuffled and len(rest) == 6 * ROWS - 1)  # A shuffle may hold every row already.
    assert not rows.losses


@pytest.mark.parametrize("change", [delete, rewrite, replace])
def test_a_file_of_a_class_folder(change, tmp_path):
    (tmp_path / "a").mkdir()
    for number in OLD:
        (path := tmp_path / f"a/{number}.txt").write_text("old")
    next(rows := iter(fl.read_text_folder(tmp_path).skip_errors()))
    time.sleep(0.02)  # A tick of the file system's clock.
    change(path, b"new")
    with pytest.raises(fl.FeedlineError, match=f"{path} .* while it was being read"):
        list(rows)


def test_a_change_between_passes_is_taken_up(versions, tmp_path):
    for change in rewrite, replace:
        dataset = versions.read(path := versions.saved(tmp_path / "a"))
        shuffled = dataset.shuffle(seed=0)
        for numbers in OLD, NEW:
            assert numbers_of(dataset) == sorted(numbers_of(shuffled)) == numbers
            assert (len(dataset), number_of(dataset[ROWS - 7])) == (ROWS, numbers[-7])
            change(path, versions.new)


def test_a_row_past_a_cut_is_an_error(versions, tmp_path):
    dataset = versions.read(path := versions.saved(tmp_path / "a"))
    assert number_of(dataset[ROWS - 1]) == OLD[-1]
    cut(path, None)
    with pytest.raises((IndexError, fl.FeedlineError)):
        dataset[ROWS - 1]


def test_a_new_link_or_mode_is_no_change_to_a_pass_in_order(tmp_path):
    for name in "ab":
        FORMATS["tfrecord"].write(tmp_path / name, OLD)
    rows = iter(fl.read_tfrecord(tmp_path))
    next(rows)
    os.link(tmp_path / "b", tmp_path / "backup")
    (tmp_path / "a").chmod(0o444)
    assert numbers_of(rows) == OLD[1:] + OLD


def test_a_state_never_ties_a_place_in_one_version_to_another(versions, tmp_path):
    dataset = versions.read(path := versions.saved(tmp_path / "a"))
    early, late, resumed = iter(dataset), iter(dataset), iter(dataset)
    next(early), next(late)
    resumed.load_state_dict(early.state_dict())
    replace(path, versions.new)
    for refused in late.state_dict, resumed.__next__, lambda: iter(dataset).load_state_dict(early.state_dict()):
        with pytest.raises(fl.FeedlineError, match="changed"):
            refused()


@pytest.mark.parametrize("in_file", [False, True])
def test_cached_rows_outlive_their_source(in_file, tmp_path):
    FORMATS["tfrecord"].write(tmp_path / "a", OLD)
    dataset = fl.read_tfrecord(tmp_path / "a").cache(tmp_path / "kept" if in_file else None)
    assert numbers_of(dataset) == OLD
    (tmp_path / "a").unlink()
    assert numbers_of(dataset) == sorted(numbers_of(dataset.shuffle(seed=0))) == OLD


def test_a_mindrecord_set_that_gains_shards_is_not_read_in_part(tmp_path):
    def write(shards):
        return fl.range(12).write_mindrecord(tmp_path / "a", shards=shards, overwrite=True)

    datasets = fl.read_mindrecord(write(2)[0]), fl.read_mindrecord(tmp_path)
    write(3)
    for dataset in datasets:
        for rows in dataset, dataset.shuffle(seed=0):
            with pytest.raises(fl.FeedlineError, match="now one of 3 shards"):
                next(iter(rows))


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_repetition_gives_one_version(shuffled, tmp_path):
    for name, numbers in ("a", OLD), ("b", NEW):
        FORMATS["tfrecord"].write(tmp_path / name, numbers)
    dataset = fl.read_tfrecord(tmp_path / "a")
    rows = iter((dataset.shuffle(seed=0) if shuffled else dataset).repeat(2))
    assert sorted(number_of(next(rows)) for _ in OLD) == OLD
    (tmp_path / "b").replace(tmp_path / "a")
    assert sorted(numbers_of(rows)) == NEW
