import gzip
import itertools
import json
import os

import fsspec
import pytest

import feedline as fl
from tests.support import command
from tests.support.image_files import fill

# Other readers would leave out or refuse most of these.
FILES = {
    "README.md": b"about",
    "a-00001-of-00003.json": b"{}",
    "b.txt": b"",
    "b.txt.gz": gzip.compress(b"b"),
    "test/[1].wav": b"\xff\0",
    "train/deep/é.wav": b"RIFF",
}
LITTER = {".DS_Store": b"x", "Thumbs.db": b"x", ".git/config": b"x", "train/._a.wav": b"x"}


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    if request.param == "local":
        return str(fill(tmp_path / "data", FILES | LITTER))
    for name, content in (FILES | LITTER).items():
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", content)
    return f"memory://{tmp_path.name}"


def rows(root, names):
    return [{"path": f"{root}/{name}", "bytes": (FILES | LITTER)[name]} for name in names]


def test_folders_patterns_and_lists(root):
    waves = ["test/[1].wav", "train/deep/é.wav"]
    for pattern in root, f"{root}/*", f"{root}/**":
        assert list(fl.read_files(pattern)) == rows(root, FILES)
    assert list(fl.read_files(f"{root}/**/*.wav")) == rows(root, waves)
    assert list(fl.read_files(f"{root}/{{train,test}}")) == rows(root, waves[::-1])
    names = [waves[0], "b.txt", ".DS_Store", "b.txt"]
    assert list(fl.read_files([f"{root}/{name}" for name in names])) == rows(root, names)
    assert [row["path"] for row in fl.read_files(f"{root}/t*", relative_to=root)] == waves


def test_it_seeks_shuffles_and_resumes(root):
    dataset = fl.read_files(root)
    assert len(dataset) == len(FILES) and dataset[-1] == rows(root, FILES)[-1]
    first, second = (iter(dataset.shuffle(seed=0).epoch(0)) for _ in range(2))
    seen = list(itertools.islice(first, 2))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert sorted([*seen, *second], key=lambda row: row["path"]) == rows(root, FILES)


def test_what_is_not_there_is_named(root):
    with pytest.raises(FileNotFoundError, match=r"no files match .*\*\.flac"):
        fl.read_files(f"{root}/*.flac")
    with pytest.raises(FileNotFoundError, match=r"c\.txt does not exist"):
        fl.read_files([f"{root}/b.txt", f"{root}/c.txt"])
    with pytest.raises(ValueError, match=r"README\.md is not in .*train/"):
        fl.read_files(root, relative_to=f"{root}/train")


def test_a_state_fits_a_copy_but_not_other_files(tmp_path):
    first, copy, other = (
        fl.read_files(fill(tmp_path / n, FILES | {"b.txt": n[:1].encode()})) for n in ("a", "aa", "b")
    )
    next(started := iter(first))
    (resumed := iter(copy)).load_state_dict(started.state_dict())
    assert [row["bytes"] for row in resumed] == [row["bytes"] for row in iter(first)][1:]
    with pytest.raises(fl.PlanError):
        iter(other).load_state_dict(started.state_dict())


def test_a_file_that_is_too_large_costs_its_row_and_paths_need_no_reading(tmp_path):
    os.truncate(fill(tmp_path, {"a": b"a", "b": b"", "c": b"c"}) / "b", (1 << 30) + 1)
    dataset = fl.read_files(tmp_path, relative_to=tmp_path)
    with pytest.raises(fl.FeedlineError, match="/b has 1073741825 bytes"):
        list(dataset)
    assert dataset[2] == {"path": "c", "bytes": b"c"}
    assert [row["path"] for row in dataset.select("path")] == ["a", "b", "c"]


def test_the_command(root, tmp_path):
    assert list(fl.read(root, format="files")) == rows(root, FILES)
    found = command.report("inspect", root, "--from", "files")
    assert (found["rows"], list(found["features"])) == (len(FILES), ["path", "bytes"])
    assert "'about'" in command.output("head", root, "--from", "files")
    assert command.report("stats", root, "--from", "files")["rows"] == len(FILES)
    assert command.report("verify", root, "--from", "files")["rows"] == len(FILES)
    command.output("convert", root, tmp_path / "rows.parquet", "--from", "files")
    assert list(fl.read_parquet(tmp_path / "rows.parquet")) == rows(root, FILES)
    assert "needs no index" in command.refusal("index", root, "--from", "files")
