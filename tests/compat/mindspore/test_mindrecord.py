"""Where the MindSpore layer's MindRecord classes differ from MindSpore's, or cannot be recorded from it."""

import io
import struct
from collections import Counter, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore import mindrecord as mr
from tests.support.mindrecord_files import encrypt


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def writer_of(shards=1, **types):
    writer = mr.FileWriter("set", shards)
    writer.add_schema({name: {"type": kind} for name, kind in types.items()})
    return writer


def records(path):
    return list(mr.FileReader(path).get_next())


def test_rows_left_out_are_counted_and_the_others_keep_their_files():
    writer = writer_of(2, id="int32", gain="float32")
    values = [0, "one", 2, 2**40, 4, None, 6.5, 7]
    with pytest.warns(fl.FeedlineWarning, match=r"left out 5 of 10 rows.*raw_data\[1\].*'id'"):
        writer.write_raw_data([{"id": n, "gain": 1} for n in values] + [{"id": 8}, {"id": 9, "gain": 0.5}])
    writer.commit()
    assert [[row["id"] for row in records([name])] for name in ("set0", "set1")] == [[0, 2, 4], [7, 9]]


def test_many_small_writes_lose_nothing_and_may_reuse_their_arrays():
    writer = mr.FileWriter("set", 3)
    writer.add_schema({"ids": {"type": "int32", "shape": [-1]}})
    ids = np.zeros(2, np.int64)
    for n in range(5001):
        ids[:] = n
        writer.write_raw_data([{"ids": ids}])
    writer.commit()
    assert [row["ids"][0] for row in records("set0")] == [n for start in range(3) for n in range(start, 5001, 3)]


def test_a_writer_that_is_never_committed_says_so(tmp_path):
    writer = writer_of(id="int32")
    writer.write_raw_data([{"id": 1}])
    with pytest.warns(fl.FeedlineWarning, match=r"commit\(\) was never called"):
        del writer
    assert not list(tmp_path.iterdir())


def test_pk_sampler_takes_rows_of_each_class_from_renamed_files(tmp_path):
    fl.from_arrays({"id": np.arange(12), "kind": list("abc") * 4}).write_mindrecord("set", shards=2)
    for name in ("set0", "set1"):
        (tmp_path / name).rename(tmp_path / f"new-{name}")
    dataset = ds.MindDataset(tmp_path / "new-set1", ["id"], sampler=ds.PKSampler(3, shuffle=True, class_column="kind"))
    ids = [int(n.asnumpy()) for (n,) in dataset]
    assert len(set(ids)) == 9
    assert Counter(n % 3 for n in ids) == {0: 3, 1: 3, 2: 3}


@pytest.mark.parametrize("mode", list(ds.Shuffle))
def test_padded_shards_cover_every_row_once_in_every_mode(mode):
    fl.from_arrays({"id": np.arange(10)}).write_mindrecord("set", shards=3)
    how = {"shuffle": mode, "num_shards": 3, "padded_sample": {"id": -1}, "num_padded": 2}
    ids = [int(n.asnumpy()) for rank in range(3) for (n,) in ds.MindDataset("set0", ["id"], shard_id=rank, **how)]
    assert sorted(ids) == [-1, -1, *range(10)]


def test_nothing_is_written_unencrypted_while_a_key_is_set():
    mr.set_enc_key("0123456789abcdef")
    try:
        with pytest.raises(NotImplementedError, match="encrypted"):
            writer_of(id="int32").write_raw_data([{"id": 1}])
        with pytest.raises(NotImplementedError, match="encrypted"):
            ds.NumpySlicesDataset([1]).save("set")
    finally:
        mr.set_enc_key(None)


def test_csv_is_converted(tmp_path):
    (tmp_path / "a.csv").write_text("n,x,word,ok\n1,0.1,é,True\n2,2,b,False\n", "utf-8")
    mr.CsvToMR("a.csv", "set", ["x", "word", "ok"], 2).transform()
    assert records("set0") == [{"x": 0.1, "word": "é", "ok": 1}, {"x": 2.0, "word": "b", "ok": 0}]


def test_mnist_is_converted(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(28, 28), dtype=np.uint8)
    Image.fromarray(pixels).save(expected := io.BytesIO(), "JPEG", quality=95)
    for label, split in enumerate(("train", "t10k")):
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 1, 28, 28) + pixels.tobytes())
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 2049, 1, label))
    mr.MnistToMR(".", "digits").transform()
    for label, split in enumerate(("train", "test")):
        (row,) = records(f"digits_{split}.mindrecord")
        assert row["label"] == label
        assert np.array_equal(Image.open(io.BytesIO(row["data"])), Image.open(expected))


def test_tfrecord_is_converted():
    fl.from_source([{"image/data": b"\xff", "name": "a", "ids": [1, 2]}]).write_tfrecord("a.tfrecord")
    feature = namedtuple("FixedLenFeature", "shape dtype default_value", defaults=[None])
    string, int64 = SimpleNamespace(name="string"), SimpleNamespace(name="int64")
    features = {"image/data": feature([], string), "name": feature([], string), "ids": feature([2], int64)}
    mr.TFRecordToMR("a.tfrecord", "set", features | {"n": feature([], int64, 7)}, ["image/data"]).transform()
    (row,) = records("set")
    assert {**row, "ids": row["ids"].tolist()} == {"image_data": b"\xff", "name": "a", "ids": [1, 2], "n": 7}


@pytest.mark.parametrize("odd", [{}, {"id": 2**70}, {"id": 2**40}, {"word": 1}, {"grid": np.arange(3)}, {"grid": "a"}])
def test_long_and_short_writes_keep_their_order_around_a_bad_row(odd, recwarn):
    writer = mr.FileWriter("set")
    writer.add_schema(
        {"id": {"type": "int32"}, "word": {"type": "string"}, "grid": {"type": "int32", "shape": [-1, 2]}}
    )
    rows = [{"id": n, "word": str(n), "grid": np.full((n % 3, 2), n)} for n in range(2500)]
    rows[1500] |= odd
    for start, stop in (0, 3), (3, 2400), (2400, 2401), (2401, 2500):
        writer.write_raw_data(rows[start:stop])
    writer.commit()
    kept = [(n, str(n), [[n, n]] * (n % 3)) for n in range(2500) if n != 1500 or not odd]
    assert [(row["id"], row["word"], row["grid"].tolist()) for row in records("set")] == kept
    assert len(recwarn) == bool(odd)


def test_a_key_opens_encrypted_files(tmp_path):
    fl.from_arrays({"id": [4, 5]}).write_mindrecord("set", header_size=1 << 14, page_size=1 << 15)
    encrypt(tmp_path / "set", b"0123456789abcdef", 1 << 20)
    mr.set_enc_key("0123456789abcdef")
    mr.set_dec_mode("AES-GCM")
    try:
        assert records("set") == [{"id": 4}, {"id": 5}]
        assert [int(n.asnumpy()) for (n,) in ds.MindDataset("set", shuffle=False)] == [4, 5]
    finally:
        mr.set_enc_key(None)
