"""Writers take arrays in memory as they lie, with no copy."""

import numpy as np
import pytest

import feedline as fl

ARRAYS = {
    "strided": np.arange(48).reshape(6, 8)[::-1, ::2],
    "column-major": np.asfortranarray(np.arange(24, dtype=np.float32).reshape(6, 4)),
    "big-endian": np.arange(24, dtype=">i8").reshape(6, 4),
    "broadcast": np.broadcast_to(np.arange(4), (6, 4)),
    "unaligned": np.frombuffer(b"\0" + np.arange(24).tobytes(), np.int64, offset=1).reshape(6, 4),
    "single values": np.arange(12)[::2],
}


@pytest.mark.parametrize("layout", ARRAYS)
@pytest.mark.parametrize("form", ["tfrecord", "mindrecord", "parquet"])
def test_arrays_are_written_from_any_layout(tmp_path, form, layout):
    paths = getattr(fl.from_arrays({"x": ARRAYS[layout]}), f"write_{form}")(tmp_path / "out")
    found = [np.ravel(row["x"]).tolist() for row in getattr(fl, f"read_{form}")(paths)]
    assert found == ARRAYS[layout].reshape(6, -1).tolist()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_packed_integers_of_every_width_and_place(tmp_path, dtype):
    limits = np.iinfo(dtype)
    edges = [sign * 2**bits + step for bits in (0, 7, 15, 31, 63) for sign in (1, -1) for step in (-1, 0)]
    edges = np.array([edge for edge in edges if limits.min <= edge <= limits.max], dtype)
    rows = [np.random.default_rng(length).choice(edges[: 4 + length % 17], length) for length in range(120)]
    paths = fl.from_arrays({"x": rows}).write_mindrecord(tmp_path / "out")
    assert [row["x"].tolist() for row in fl.read_mindrecord(paths)] == [row.tolist() for row in rows]
