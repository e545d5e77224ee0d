"""Reading from a FUSE mount, where a file's inode number changes though the file does not."""

import contextlib
import importlib.util
import os
import subprocess
import time

import numpy as np
import pytest

import feedline as fl
from tests.support import fuse_mirror

ROWS = 6000
pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("fuse") and os.access("/dev/fuse", os.W_OK) and os.geteuid() == 0),
    reason="needs fusepy, libfuse2 and root",
)


@contextlib.contextmanager
def mounted(home):
    (home / "log").write_text("")
    try:
        with fuse_mirror.mounted(home / "store", home / "mount", log=home / "log") as mount:
            yield mount
    except fuse_mirror.CannotMountError:
        pytest.skip("nothing can be mounted here")


def write(home, format="tfrecord", first=0):
    rows = fl.from_arrays({"id": np.arange(first, first + ROWS), "x": np.zeros((ROWS, 200), np.float32)})
    small = {"header_size": 1 << 16, "page_size": 1 << 17} if format == "mindrecord" else {}
    return getattr(rows, f"write_{format}")(home / "store/part", shards=6, overwrite=True, **small)


@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "parquet"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_pass_outlives_new_numbers_but_not_new_files(format, shuffled, tmp_path, tune):
    tune(threads=1, block_rows=50)
    last = tmp_path / "mount" / os.path.basename(write(tmp_path, format)[-1])
    with mounted(tmp_path) as mount:
        dataset = getattr(fl, f"read_{format}")(mount)
        dataset = dataset.shuffle(seed=0) if shuffled else dataset
        rows, number = iter(dataset), last.stat().st_ino
        first = next(rows)
        while last.stat().st_ino == number:
            # The kernel forgets idle inodes, and tells the daemon a little later.
            subprocess.run(["mount", "-i", "-o", "remount", mount], check=True)
            time.sleep(0.05)
        rows.state_dict()
        assert sorted(row["id"].item() for row in (first, *rows)) == list(range(ROWS))
        if not shuffled or format != "parquet":  # That shuffle has read everything by its first row.
            next(rows := iter(dataset))
            write(tmp_path, format, first=ROWS)
            with pytest.raises(fl.FeedlineError, match="changed while"):
                list(rows)


def test_an_index_serves_the_next_mount(tmp_path):
    total = sum(map(os.path.getsize, write(tmp_path)))
    with mounted(tmp_path) as mount:
        assert len(fl.read_tfrecord(mount)) == ROWS
    (tmp_path / "store/.other").touch()
    with mounted(tmp_path) as mount:
        (mount / ".other").stat()  # It takes the first number.
        assert len(fl.read_tfrecord(mount)) == ROWS
    assert sum(map(int, (tmp_path / "log").read_text().split())) < total / 2
