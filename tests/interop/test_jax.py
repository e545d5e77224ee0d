"""`to_jax`, and JAX in two processes."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from tests.support import doc_samples, isolation

if importlib.util.find_spec("jax") is None:
    pytest.skip("jax is not installed", allow_module_level=True)


def test_wide_numbers_are_narrowed_and_others_left():
    arrays = {
        "i": np.array([-(2**31), 2**31 - 1]),
        "u": np.array([0, 2**32 - 1], np.uint64),
        "f": np.array([0.1, np.inf]),
    }
    ds = fl.from_arrays({**arrays, "small": np.ones(2, np.uint8), "text": ["a", "b"]})
    (batch,) = ds.batch(2).to_jax()
    assert [each.dtype.name for each in batch.values()] == ["int32", "uint32", "float32", "uint8", "object"]
    assert [batch[name].tolist() for name in "iu"] == [arrays[name].tolist() for name in "iu"]
    assert next(iter(ds.to_jax()))["f"] == np.float32(0.1)


def test_rows_that_differ_in_shape_or_keys_are_narrowed():
    rows = [
        {"ids": np.arange(2), "x": 1},
        {"ids": np.arange(3), "x": [np.arange(2), np.arange(1)]},
        {"ids": np.arange(0)},
    ]
    first, second, third = fl.from_source(lambda: iter(rows)).to_jax()
    assert {each.dtype.name for each in (first["x"], *second["x"], second["ids"], third["ids"])} == {"int32"}
    assert (
        next(iter(fl.from_source(lambda: iter(rows)).select("ids").batch(3, pad=-1).to_jax()))["ids"].dtype == np.int32
    )


@pytest.mark.parametrize(
    "tail", [lambda ds: ds, lambda ds: ds.batch(4).prefetch(), lambda ds: ds.shard(0, 2).batch(4).repeat()]
)
@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, 1e39])
def test_a_value_that_does_not_fit_is_named(tmp_path, tail, value):
    files = fl.from_arrays({"user": np.array([1] * 6 + [value, 1])}).write_parquet(tmp_path / "clicks.parquet")
    with pytest.raises(fl.SchemaError, match=r"clicks.parquet.* 6\b.*column 'user': the value .* does not fit \w+32"):
        list(tail(fl.read_parquet(files)).to_jax())


@pytest.mark.parametrize("tail", [lambda ds: ds, lambda ds: ds.map(dict)])
def test_a_jitted_function_takes_and_returns_a_ragged(tail):
    import jax

    @jax.jit
    def sums(batch):
        history = batch["h"]
        rows = jax.numpy.repeat(np.arange(len(history)), history.lengths, total_repeat_length=len(history.values))
        assert "3 rows" in repr(history)
        return jax.ops.segment_sum(history.values, rows, len(history)), fl.Ragged(2 * history.values, history.offsets)

    (batch,) = tail(fl.from_arrays({"h": [np.arange(3), np.arange(0), np.arange(2)]}).batch(3, ragged="h")).to_jax()
    assert batch["h"].values.dtype == np.int32
    totals, doubled = sums(batch)
    assert totals.tolist() == [3, 0, 1] and doubled.tolist() == [[0, 2, 4], [], [0, 2]]
    assert doubled[[2]].tolist() == doubled[2:].tolist() == [[0, 2]]
    with pytest.raises(fl.SchemaError, match="column 'h': the value 2147483648 does not fit"):
        list(tail(fl.from_arrays({"h": [[1, 2], [2**31]]}).batch(2, ragged="h")).to_jax())


def test_nothing_is_narrowed_with_x64():
    import jax

    with jax.enable_x64(True):
        assert next(iter(fl.from_arrays({"x": np.array([2**40])}).to_jax()))["x"] == 2**40


def in_two_processes(code):
    environment = os.environ | {"COORDINATOR": "127.0.0.1:29520", "JAX_PLATFORMS": "cpu"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", code], env=environment | {"PROCESS": each}, stdout=subprocess.PIPE, text=True
        )
        for each in "01"
    ]
    try:
        printed = [process.communicate(timeout=100)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return ["".join(line for line in each.splitlines(True) if not line.startswith("[Gloo]")) for each in printed]


UNEVEN = """
from jax.experimental.multihost_utils import process_allgather
import numpy as np

ds = fl.range(17).shuffle(seed=0).shard(jax.process_index(), jax.process_count())
seen = sum(process_allgather(np.bincount(batch["id"], minlength=17)).sum(0) for batch in ds.batch(2).to_jax())
assert seen.tolist() == [1] * 17
try:
    list(ds.filter(lambda row: True).batch(2).to_jax())
except fl.FeedlineError as error:
    print('even="exact"' in str(error))
"""


@doc_samples.each_sample("jax")
def test_two_processes_see_each_row_once_in_equal_steps(sample):
    assert in_two_processes(sample.code + UNEVEN) == [sample.output + "True\n"] * 2


isolation.isolate(globals())
