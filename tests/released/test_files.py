"""What any release stored still opens, and its states give the rows that were left in their epochs.

Each release's files are unpacked afresh, so they have other paths and times than when their states were saved.
"""

import os
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

import feedline as fl
from tests.released import RELEASES, read_entries, resuming
from tests.released.pipelines import PIPELINES, SOURCES, TORCH, brief
from tests.released.stored import FILES, ROWS, plain, typed_rows

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning", "ignore:.*set_vital")

RECORDED = {release: read_entries(release / "pipelines.json") for release in RELEASES}
STATES = {release: read_entries(release / "states.json.gz") for release in RELEASES}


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


@pytest.mark.parametrize(("release", "name"), cases(lambda release: sorted(RECORDED[release].keys() & SOURCES)))
def test_a_source_gives_the_same_rows(release, files, name):
    assert brief(SOURCES[name]()) == RECORDED[release][name]["passes"][0]


@pytest.mark.parametrize(("release", "name"), cases(RECORDED.get))
def test_a_pipeline_resumes(release, files, name):
    if name in TORCH:
        pytest.importorskip("torch")
    entry = RECORDED[release][name]
    for whole, (delivered, state) in zip(entry["passes"], entry["states"]):
        rows = PIPELINES[name]() if name in TORCH else iter(PIPELINES[name]())
        rows.load_state_dict(state)
        assert brief(rows) == whole[delivered:]


@each_release
def test_a_state_resumes_another_number_of_ranks(release):
    order = RECORDED[release]["shuffle"]["passes"][0]
    delivered, state = RECORDED[release]["shard"]["states"][0]
    rows = iter(fl.range(24).shuffle(seed=0).shard(1, 2))
    rows.load_state_dict(state)
    assert brief(rows) == order[4 * delivered :][1::2]


@pytest.fixture(scope="module")
def layer_process():
    with resuming.own_process() as process:
        yield process


@pytest.fixture
def run(name, files, layer_process):
    """Calls a function where the named program can run."""
    if resuming.kind(name) == "layer":
        layer_process.submit(os.chdir, files).result()
        return lambda *call: layer_process.submit(*call).result()
    if needed := {"torch": "torch", "loader": "torchdata.stateful_dataloader"}.get(resuming.kind(name)):
        pytest.importorskip(needed)
    return lambda function, *arguments: function(*arguments)


def states_where(wanted):
    found = cases(lambda release: [name for name, entry in STATES[release].items() if wanted(name, entry)])
    return pytest.mark.parametrize(("release", "name"), found)


@pytest.mark.parametrize(("release", "name"), cases(STATES.get))
def test_a_state_gives_the_rows_that_were_left(release, name, run):
    for moment, (state, left) in resuming.states_within_the_epoch(name, STATES[release][name]).items():
        assert run(resuming.rest, name, state) == left, moment


@pytest.mark.parametrize(("release", "name"), cases(STATES.get))
def test_a_resumed_epoch_can_be_saved_and_resumed_again(release, name, run):
    state, left = resuming.states(STATES[release][name])["middle"]
    for steps in range(min(2, len(left))):
        assert run(resuming.rest_with_a_stop, name, state, steps) == left, f"saved again after {steps} steps"


@states_where(lambda name, entry: entry.get("moved"))
def test_a_state_gives_other_ranks_their_rows(release, name, run):
    state, _ = resuming.states(entry := STATES[release][name])["middle"]
    for place, left in entry["moved"].items():
        assert run(resuming.rest, resuming.moved_to(name, place), state) == left.split(), place


@states_where(lambda name, entry: resuming.kind(name) == "loader" and name.endswith("@ 0/1"))
def test_a_loader_that_had_ended_gives_a_whole_epoch(release, name, run):
    def ids(state):
        with resuming.built(name) as loader:
            return sorted(n for batch in resuming.start(name, loader, state)[0] for n in batch["id"].tolist())

    assert run(ids, resuming.states(STATES[release][name])["ended"][0]) == run(ids, None)


@states_where(lambda name, entry: resuming.kind(name) == "split")
def test_a_resumed_part_keeps_its_rows_in_the_next_epoch(release, files, name):
    """Or a run would go on to train on the rows that it validates with."""
    state, _ = resuming.states(entry := STATES[release][name])["middle"]
    with resuming.built(name) as part:
        list(resuming.start(name, part, state)[0])
        assert sorted(brief(part)) == sorted(entry["rows"].split())
