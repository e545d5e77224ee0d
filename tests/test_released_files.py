"""What any release stored still opens, its states still resume, and its seeds give the same rows.

Each release's files are unpacked afresh, so they have other paths and times than when their states were saved.
"""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest
from released import RELEASES
from released.pipelines import PIPELINES, TORCH, UNSEEDED, brief, draws
from released.stored import FILES, ROWS, plain, typed_rows

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

RECORDED = {release: json.loads((release / "pipelines.json").read_bytes()) for release in RELEASES}


def kinds_of_file(release):
    with zipfile.ZipFile(release / "files.zip") as archive:
        return sorted({name.split("/")[0] for name in archive.namelist()} - {"inputs"})


def cases(names_in):
    return [pytest.param(each, name, id=f"{each.name}-{name}") for each in RELEASES for name in names_in(each)]


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folders = {release: tmp_path_factory.mktemp("移 moved") for release in RELEASES}
    for release, folder in folders.items():
        shutil.unpack_archive(release / "files.zip", folder)
    return folders


@pytest.fixture
def files(release, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked[release])
    return unpacked[release]


def test_the_first_release_is_here():
    assert "0.1.0" in [release.name for release in RELEASES]


@pytest.mark.parametrize(("release", "name"), cases(kinds_of_file))
def test_a_stored_file_gives_its_rows(files, name):
    def stamps():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (files / name).rglob("*")}

    before = stamps()
    assert plain(list(FILES[name].read(files / name / "data"))) == FILES[name].rows
    assert stamps() == before, "it was written again, and not read"


@each_release
@pytest.mark.parametrize("read", [lambda: fl.read_mindrecord("mindrecord"), lambda: fl.read_parquet("parquet")])
def test_stored_types_come_back(files, read):
    row = read()[3]
    assert [str(row[name].dtype) for name in ("id", "ids", "grid")] == ["int64", "int32", "float32"]


@each_release
def test_a_mindrecord_can_be_appended_to(files, tmp_path):
    path = shutil.copytree(files / "mindrecord_by_row", tmp_path / "copy") / "data"
    typed_rows().write_mindrecord(path, append=True)
    assert plain(list(fl.read_mindrecord(path))) == ROWS * 2
    with closing(sqlite3.connect(f"{path}.db")) as index:
        assert sorted(row[0] for row in index.execute("SELECT id_0 FROM INDEXES")) == sorted([*range(12)] * 2)


def resumed(name, state):
    if name not in TORCH:
        rows = iter(dataset := PIPELINES[name]())
        rows.load_state_dict(state)
        return dataset, rows
    (dataset := PIPELINES[name]()).load_state_dict(state)
    return dataset, iter(dataset)


@pytest.mark.parametrize(("release", "name"), cases(RECORDED.get))
def test_a_pipeline_gives_the_same_rows_and_resumes(release, files, name):
    if name in TORCH:
        pytest.importorskip("torch")
    passes = RECORDED[release][name]["passes"]
    for epoch, (delivered, state) in enumerate(RECORDED[release][name]["states"]):
        dataset, rows = resumed(name, state)
        assert brief(rows) == passes[epoch][delivered:]
        assert [brief(dataset) for _ in passes[epoch + 1 :]] == passes[epoch + 1 :]
    if name not in UNSEEDED:
        dataset = PIPELINES[name]()
        assert [brief(dataset) for _ in passes] == passes


@each_release
def test_a_state_resumes_another_number_of_ranks(release):
    order = RECORDED[release]["shuffle"]["passes"][0]
    delivered, state = RECORDED[release]["shard"]["states"][0]
    rows = iter(fl.range(24).shuffle(seed=0).shard(1, 2))
    rows.load_state_dict(state)
    assert brief(rows) == order[4 * delivered :][1::2]


@each_release
def test_the_compat_layers_draw_the_same(release, files):
    then, now = json.loads((release / "draws.json").read_bytes()), draws()
    assert {name: now[name] for name in then} == then
