"""Arrow's readers, the training examples, and missing extras. PyTorch's own tests are in test_torch.py."""

import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
ROWS = [{"n": 1, "s": "甲", "v": [1, 2]}, {"n": 2, "s": "b", "v": []}, {"n": 3, "s": "", "v": [3]}]


@pytest.fixture(params=["known", "sampled", "batched"])
def table(request):
    ds = fl.from_arrays({name: [row[name] for row in ROWS] for name in ROWS[0]})
    return {"known": ds, "sampled": ds.map(dict), "batched": ds.batch(1)}[request.param]


def test_to_arrow_gives_the_rows(table):
    assert table.to_arrow().read_all().to_pylist() == ROWS


def test_pandas_polars_and_duckdb_take_it(table):
    pandas, polars, duckdb = map(pytest.importorskip, ("pandas", "polars", "duckdb"))
    frame = table.to_arrow().read_pandas()
    assert isinstance(frame, pandas.DataFrame) and frame["s"].tolist() == ["甲", "b", ""]
    assert polars.DataFrame(table.to_arrow()).to_dicts() == ROWS
    assert duckdb.from_arrow(table.to_arrow()).aggregate("sum(n), sum(len(v))").fetchall() == [(6, 3)]


@pytest.mark.parametrize("block_rows", [1, None])
def test_to_arrow_takes_batches_of_text_and_arrays_from_user_code(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    rows = [{"s": "甲" * n, "pair": ["a", str(n)], "words": ["b"] * n, "m": [[n, 1]] * n} for n in range(1, 6)]
    schema = {"s": "str", "pair": "str[2]", "words": "str[?]", "m": "int64[?,2]"}
    ds = fl.read_tfrecord(fl.from_source(rows).write_tfrecord(tmp_path / "rows"), schema)
    for each in ds.map(dict), ds.batch(2, ragged=["words", "m"]):
        assert each.to_arrow().read_all().to_pylist() == rows


def test_to_arrow_streams_epochs_and_keeps_shapes_and_gaps():
    ds = fl.range(3000).shuffle(seed=0)
    for epoch in range(2):
        assert ds.to_arrow().read_all()["id"].to_pylist() == [row["id"] for row in ds.epoch(epoch)]
    assert len(fl.range(3).repeat().to_arrow().read_next_batch()) > 0
    assert fl.from_arrays({"m": np.eye(2)[None]}).to_arrow().read_all().to_pylist() == [{"m": [[1, 0], [0, 1]]}]
    gaps = fl.from_source([{"a": 1}, {"b": b"x"}]).to_arrow().read_all()
    assert gaps.to_pylist() == [{"a": 1, "b": None}, {"a": None, "b": b"x"}]
    assert fl.range(0).to_arrow().read_all().column_names == ["id"]


@pytest.mark.parametrize("late", [{"a": "text"}, {"a": 1, "b": 2}])
def test_a_late_change_of_type_is_an_error_not_a_skipped_row(late):
    with pytest.raises(fl.SchemaError, match="record 1024"):
        fl.from_source([{"a": 1}] * 1024 + [late]).to_arrow().read_all()


@pytest.mark.parametrize(("module", "remedy"), [("torch", "install torch"), ("tensorflow", "install tensorflow")])
def test_a_missing_extra_names_its_install_command(monkeypatch, module, remedy):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape(remedy)):
        getattr(fl.range(1), f"to_{module}")()


@pytest.fixture
def digits(tmp_path):
    """MNIST's layout, with a bright line whose place is the label."""
    labels = np.random.default_rng(0).integers(10, size=12_800).astype(np.uint8)
    images = np.zeros((len(labels), 28, 28), np.uint8)
    images[np.arange(len(labels)), 2 * labels] = 255
    (tmp_path / "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, *images.shape) + images.tobytes())
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, len(labels)) + labels.tobytes())
    return tmp_path


def test_the_jax_example_learns(digits, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    output = subprocess.check_output([sys.executable, EXAMPLES / "jax_mnist.py", digits], text=True)
    assert "Epoch 3: accuracy 100.0%" in output
