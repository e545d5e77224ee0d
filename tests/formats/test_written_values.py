"""Writing keeps values or refuses them, and reading takes no header for values."""

import io
import warnings

import numpy as np
import pytest

import feedline as fl
from tests.support.command import outcome
from tests.support.example_messages import example, feature_lists, floats, ints, load, save, texts


@pytest.mark.parametrize("gap", [0, 5000])
@pytest.mark.parametrize(
    ("one", "other"),
    [(1, 0.5), (0.5, 1), (True, 0.5), ([1, 2], [0.5, 1]), (1, "a"), (np.int64([]), [0.5]), ([[1], []], [[0.5], []])],
)
def test_a_column_never_has_two_kinds(tmp_path, one, other, gap):
    rows = [{"x": one}] * 3 + [{"n": 0}] * gap + [{"x": other}] * 3
    with pytest.raises(fl.SchemaError, match=r"record \d+: column 'x' .*one kind"):
        fl.from_source(rows).write_tfrecord(tmp_path / "out", shards=2)
    assert not list(tmp_path.glob("out*"))


def test_the_remedy_for_two_kinds(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n{"x": 0.5}\n')
    (path,) = fl.read_jsonl(tmp_path / "a.jsonl", {"x": "float32"}).write_tfrecord(tmp_path / "out")
    assert load(path) == [example(x=floats(1)), example(x=floats(0.5))]


def test_a_refused_row_settles_no_kind(tmp_path):
    with fl.TFRecordWriter(tmp_path / "out") as writer:
        writer.write({"x": 1})
        with pytest.raises(fl.SchemaError, match=r"record 1: column 'x' .*float32 values here and int64"):
            writer.write({"a": 0.5, "x": 0.5})
        writer.write({"a": 1, "x": 2})
    assert load(tmp_path / "out") == [example(x=ints(1)), example(a=ints(1), x=ints(2))]


def test_mindrecord_has_floats_or_refuses(tmp_path):
    paths = fl.from_source([{"x": 1}, {"x": 0.5}]).write_mindrecord(tmp_path / "a")
    assert [(row["x"], row["x"].dtype) for row in fl.read_mindrecord(paths)] == [(1, "f8"), (0.5, "f8")]
    with pytest.raises(fl.SchemaError, match=r"record 2000: column 'x'.*0\.5"):
        fl.from_source([{"x": 1}] * 2000 + [{"x": 0.5}]).write_mindrecord(tmp_path / "b")


def row_by_row(writer, rows):
    with writer:
        for row in rows:
            writer.write(row)


SCHEMA = {"x": "float32[?]"}
WRITERS = {
    "write_tfrecord": lambda path, rows: fl.from_source(rows).write_tfrecord(path),
    "TFRecordWriter": lambda path, rows: row_by_row(fl.TFRecordWriter(path), rows),
    "write_mindrecord": lambda path, rows: fl.from_source(rows).write_mindrecord(path, schema=SCHEMA),
    "MindRecordWriter": lambda path, rows: row_by_row(fl.MindRecordWriter(path, SCHEMA), rows),
}


def read_back(name, path):
    rows = fl.read_tfrecord(path) if "tfrecord" in name.lower() else fl.read_mindrecord(path)
    return [row["x"].tolist() for row in rows]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("form", [list, np.array, lambda values: np.array(values, ">f8")])
def test_floats_move_by_less_than_a_half(tmp_path, name, form):
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    close = [0.1, 2**23 - 0.25, 2**23 + 0.25, 1.7e9, 2.0**100, -np.inf]
    WRITERS[name](tmp_path / "a", [{"x": form(close)}] * 2)
    assert read_back(name, tmp_path / "a") == [np.float32(close).tolist()] * 2
    for far in 2**23 + 0.5, -(2.0**24) - 1, 1_700_000_001.0, 1e30:
        with pytest.raises(fl.SchemaError, match=r"record 1: column 'x' .*float32 would turn"):
            WRITERS[name](tmp_path / "b", [{"x": form([0.1])}, {"x": form([np.nan, far])}])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("dtype", [">i2", ">u4", ">i8", ">u8", ">f2", ">f4", ">f8"])
def test_big_endian_arrays_keep_their_values(tmp_path, name, dtype):
    WRITERS[name](tmp_path / "a", [{"x": np.array([1, 258], dtype)}] * 2)
    assert read_back(name, tmp_path / "a") == [[1, 258]] * 2


# From TensorFlow 2.21: serialize_tensor, and for the last two make_tensor_proto.
TENSORS = [
    b'\x08\x01\x12\x00"\x04\x00\x00\xc0?',
    b"\x08\x01\x12\x02\x12\x00",
    b"\x08\x03\x12\x06\x12\x02\x08\x02\x12\x00",
    b'\x08\x04\x12\x04\x12\x02\x08\x03"\x03\x00\x01\x02',
    b'\x08\n\x12\x04\x12\x02\x08\x02"\x02\x01\x00',
    b"\x08\x07\x12\x04\x12\x02\x08\x02B\x02abB\x01c",
    b'\x08\x13\x12\x08\x12\x02\x08\x02\x12\x02\x08\x01"\x04\x00<\x00<',
    b"\x08\x01\x12\x04\x12\x02\x08\x01*\x04\x00\x00\xc0?",
    b"\x08\n\x12\x04\x12\x02\x08\x02Z\x02\x01\x00",
]


@pytest.mark.parametrize("tensor", TENSORS)
def test_a_serialized_tensor_is_not_read_as_numbers(tmp_path, tensor):
    path = save(tmp_path, [example(x=texts(bytes(len(tensor)))), example(x=texts(tensor))])
    for field in "uint8[?]", f"uint8[{len(tensor)}]", f"int8[1,{len(tensor)}]":
        with pytest.raises(fl.SchemaError, match=r"record 1: feature 'x'.*serialized tensor.*parse_tensor"):
            list(fl.read_tfrecord(path, {"x": field}))
    assert fl.read_tfrecord(path, {"x": "bytes"})[1]["x"] == tensor
    for payload in example(x=texts(tensor, tensor)), example() + feature_lists(x=[texts(tensor)]):
        with pytest.raises(fl.SchemaError, match="serialized tensor"):
            list(fl.read_tfrecord(save(tmp_path, [payload]), {"x": "float32[?]"}, payload="sequence_example"))


def test_numbers_that_only_start_like_a_tensor_are_read(tmp_path):
    contents = [TENSORS[3] + b"\0", TENSORS[3][:-1], b"\x08\x01\x12\x00\x00\x00", b"\x08\x01\x12", b""]
    rows = fl.read_tfrecord(save(tmp_path, [example(x=texts(each)) for each in contents]), {"x": "uint8[?]"})
    assert [row["x"].tobytes() for row in rows] == contents


def test_the_header_of_np_save_is_not_read_as_numbers(tmp_path):
    np.save(file := io.BytesIO(), np.float32([1, 2]))
    path = save(tmp_path, [example(x=texts(file.getvalue()))])
    with pytest.raises(fl.SchemaError, match=r"\.npy file.*np\.load"):
        list(fl.read_tfrecord(path, {"x": "float32[?]"}))
    assert fl.read_tfrecord(path, {"x": "uint8[?]"})[0]["x"].tobytes() == file.getvalue()


@pytest.mark.parametrize("count", [1, 20])
def test_mindspore_rounds_what_its_schema_calls_float32(tmp_path, count):
    from feedline.compat.mindspore.mindrecord import FileWriter

    writer = FileWriter(str(tmp_path / "a"))
    writer.add_schema({"x": {"type": "float32", "shape": [-1]}})
    writer.write_raw_data([{"x": np.array([1_700_000_001.0])}] * count)
    writer.commit()
    assert read_back("mindrecord", tmp_path / "a") == [[1.7e9]] * count


def test_convert_rounds_coarsely_only_when_asked(tmp_path):
    (source,) = fl.from_arrays({"x": np.array([1_700_000_001.0])}).write_parquet(tmp_path / "a.parquet")
    status, _, said = outcome("convert", source, target := tmp_path / "a.tfrecord")
    assert status == 1
    assert '"float32" in --schema' in said
    assert outcome("convert", source, target, "--schema", '{"x": "float32"}')[0] == 0
    assert load(target) == [example(x=floats(1.7e9))]
