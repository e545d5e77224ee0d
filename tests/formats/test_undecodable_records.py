"""Under on_corrupt="skip", a record whose damage only decoding shows has no position either."""

import gzip

import numpy as np
import pytest

import feedline as fl
from tests.support import mindrecord_files
from tests.support.tfrecord_frames import framed

pytestmark = pytest.mark.filterwarnings("ignore:skipped")
GOOD = [number for number in range(20) if number != 4]


def tfrecord(path, pack=bytes):
    fl.range(20).write_tfrecord(path)
    records = [row["record"] for row in fl.read_tfrecord(path, payload="raw")]
    path.write_bytes(pack(framed([*records[:4], b"\xff\xff\xff", *records[5:]])))
    return lambda: fl.read_tfrecord(path, {"id": "int64"}, on_corrupt="skip")


def mindrecord(path):
    rows = [{"id": number, "s": f"row{number:03}"} for number in range(20)]
    mindrecord_files.write(path, {"id": {"type": "int32"}, "s": {"type": "string"}}, rows)
    content = bytearray(path.read_bytes())
    content[content.index(b"row004") - 1] = 0xC1
    path.write_bytes(content)
    return lambda: fl.read_mindrecord(path, on_corrupt="skip")


def ids(dataset):
    return [np.asarray(row["id"]).tolist() for row in dataset]


@pytest.mark.parametrize("write", [tfrecord, mindrecord, lambda path: tfrecord(path, gzip.compress)])
def test_positions_count_only_the_rows_that_are_given(tmp_path, write):
    read = write(tmp_path / "rows")
    for rows in read(), read():  # The second finds what the first left in the cache folder.
        assert (len(rows), ids(rows)) == (19, GOOD)
        assert (ids(rows.take(10).select("id")), ids(rows.skip(10))) == (GOOD[:10], GOOD[10:])
        assert [len(ids(rows.shard(rank, 2).batch(3))) for rank in range(2)] == [4, 4]
        assert sorted(ids(fl.concat([rows.select("id"), fl.range(2)]).shuffle(seed=0))) == [0, 0, 1, *GOOD[1:]]
        shuffled = iter(rows.shuffle(seed=0))
        assert sorted(ids(shuffled)) == GOOD
        assert [error.record for error in shuffled.losses] == [4]
