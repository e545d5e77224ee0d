"""Writing where locks are mandatory, missing, or unknown to other machines."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedline as fl
from tests.support.fault_injection import KILLED, in_child
from tests.support.paths import ROOT

SMALL = {"header_size": 1 << 14, "page_size": 1 << 15}
CANNOT_MOUNT = 77
ON_A_MOUNT = f"""
import errno, fcntl, os, sys
from tests.support import fuse_mirror

folder, mount, locks, program = sys.argv[1:]

def flock(file, operation, real=fcntl.flock):  # fusepy has no hook for it.
    if locks == "missing":
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    # A mandatory lock bars other descriptors from the file's data, which is harmless only if it has none.
    assert os.fstat(file if isinstance(file, int) else file.fileno()).st_size == 0
    real(file, operation)

fcntl.flock = flock
try:
    with fuse_mirror.mounted(folder, mount, locks=locks != "missing"):
        exec(program, dict(MOUNT=mount))
except fuse_mirror.CannotMountError:
    sys.exit({CANNOT_MOUNT})
"""
EVERY_WRITE = """
import os, tempfile, typer
import feedline as fl
from feedline._cli import app
from feedline.compat import tensorflow as tf

os.environ["FEEDLINE_CACHE"], tempfile.tempdir = MOUNT + "/cache", MOUNT
out, small = MOUNT + "/out 100%?", {"header_size": 1 << 14, "page_size": 1 << 15}
ids = lambda rows: [row["id"].item() for row in rows]
for format, options in ("tfrecord", {}), ("parquet", {}), ("mindrecord", small):
    for count, shards in (9, 3), (5, 2):
        paths = getattr(fl.range(count), f"write_{format}")(f"{out}/{format}", shards=shards, overwrite=True, **options)
        assert ids(getattr(fl, f"read_{format}")(paths)) == list(range(count))
assert ids(fl.read_mindrecord(fl.range(2).write_mindrecord(out + "/mindrecord", append=True))) == [0, 1, 2, 3, 4, 0, 1]
assert not typer.main.get_command(app).main(["verify", *paths], standalone_mode=False)
assert ids(fl.range(4).cache(out + "/cached")) == [0, 1, 2, 3]
with tf.io.TFRecordWriter(out + "/raw") as writer:
    writer.write(b"one")
    writer.flush()
    writer.write(b"two")
assert [row["record"] for row in fl.read_tfrecord(out + "/raw", payload="raw")] == [b"one", b"two"]
assert not [name for name in os.listdir(out) if name.startswith(".feedline")]
"""


@pytest.mark.parametrize("locks", ["mandatory", "missing"])
def test_the_output_the_cache_and_the_temporary_folder_on_a_mount(tmp_path, locks):
    unshare = ["unshare", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    probe = [*unshare, sys.executable, "-c", "import fuse"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this needs fusepy, libfuse2 and a mount namespace")
    for folder in (folders := [tmp_path / "store", tmp_path / "mount"]):
        folder.mkdir()
    command = [*unshare, sys.executable, "-c", ON_A_MOUNT, *folders, locks, EVERY_WRITE]
    status = subprocess.run(command, cwd=ROOT).returncode
    if status == CANNOT_MOUNT:
        pytest.skip("FUSE cannot be mounted here")
    assert status == 0


def refuse(*arguments):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))


@pytest.fixture(params=[refuse, lambda *arguments: None], ids=["missing", "for one machine"])
def useless_locks(request, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", request.param)


def ids(rows):
    return [row["id"].item() for row in rows]


@pytest.mark.parametrize("append", [False, True])
def test_a_writer_waits_for_one_that_is_renaming(tmp_path, monkeypatch, useless_locks, append):
    fl.range(3).write_mindrecord(tmp_path / "a", shards=3, **SMALL)
    options = {"append": True} if append else {"overwrite": True, "shards": 2, **SMALL}
    renaming, replace = threading.Event(), os.replace

    def slow(source, destination):
        replace(source, destination)
        if not renaming.is_set():
            renaming.set()
            time.sleep(0.5)

    monkeypatch.setattr(os, "replace", slow)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fl.range(4).write_mindrecord, tmp_path / "a", **options)
        assert renaming.wait(60)
        try:
            fl.range(5).write_mindrecord(tmp_path / "a", **options)
            expected = [*range(3), *range(4), *range(5)] if append else [*range(5)]
        except fl.FeedlineError as error:
            assert append and "changed" in str(error)
            expected = [*range(3), *range(4)]
        first.result()
    assert ids(fl.read_mindrecord(tmp_path)) == expected
    assert not list(tmp_path.glob(".*"))


def test_the_lock_of_a_writer_killed_on_another_machine_lapses(tmp_path, useless_locks):
    def killed_elsewhere():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "uname", lambda: os.uname_result(["another"] * 5))
            patch.setattr(os, "replace", lambda *arguments: os.kill(os.getpid(), -KILLED))
            patch.setenv("FEEDLINE_CACHE", os.path.join(os.devnull, "none"))
            fl.range(4).write_tfrecord(tmp_path / "a", shards=2)

    assert in_child(killed_elsewhere) == KILLED
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 61,) * 2)
    assert ids(fl.read_tfrecord(fl.range(5).write_tfrecord(tmp_path / "a", shards=3))) == [*range(5)]


def test_a_data_loader_counts_epochs_where_the_temporary_folder_has_no_locks(monkeypatch):
    data = pytest.importorskip("torch.utils.data")
    monkeypatch.setattr(fcntl, "lockf", refuse)
    rows = fl.range(40).shuffle(seed=0).batch(4).to_torch()
    loader = data.DataLoader(rows, batch_size=None, num_workers=2, multiprocessing_context="fork")
    first, second = ([number for batch in loader for number in batch["id"].tolist()] for _ in range(2))
    assert sorted(first) == sorted(second) == [*range(40)] and first != second
