"""Where strings and lookup tables differ from TensorFlow's on purpose."""

import pickle

import pytest

import feedline.compat.tensorflow as tf


def table_of(path, data):
    path.write_bytes(data)
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1), -1)


def test_a_byte_order_mark_and_blank_last_lines_are_dropped(tmp_path):
    table = table_of(tmp_path / "words.txt", "oat\r\nrye\r\n\r\n".encode("utf-8-sig"))
    assert pickle.loads(pickle.dumps(table)).lookup(["oat", "rye"]).numpy().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [("oat\nrye".encode("utf-16"), "UTF-16"), (b"oat\rrye\r", "carriage returns"), (b"oat\n\nrye", "line 2 is empty")],
)
def test_an_unusable_vocabulary_names_the_file_and_the_cause(tmp_path, data, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"words\.txt: .*{cause}"):
        table_of(tmp_path / "words.txt", data)


@pytest.mark.parametrize("rewrite", [r"\1", r"\n"])
@pytest.mark.parametrize("everywhere", [True, False])
def test_an_invalid_rewrite_is_an_error(rewrite, everywhere):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.strings.regex_replace("oat", "a", rewrite, everywhere)


def test_joining_down_a_ragged_axis_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="reduce_join"):
        tf.strings.reduce_join(tf.strings.split(["a b", "c"]), axis=0)


@pytest.mark.parametrize(
    "parse", [tf.strings.to_number, lambda texts, dtype: tf.io.decode_csv(texts, [tf.constant([], dtype)])[0]]
)
def test_numbers_are_parsed_as_by_tensorflow_2_21(parse):
    assert parse(["0x10", "-0x1p2", "\v5", " +.5 ", "1e3"], tf.float32).numpy().tolist() == [16, -4, 5, 0.5, 1000]
    assert parse(["\v5", " +5 ", "007", "-0"], tf.int32).numpy().tolist() == [5, 5, 7, 0]
    refused = [(text, dtype) for text in ("++5", "+-5", "+ 5", "5_0") for dtype in (tf.float32, tf.int32)]
    for text, dtype in [*refused, ("0x10", tf.int32), ("2147483648", tf.int32)]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            parse(["1", text], dtype)


@pytest.mark.parametrize("keys", [[1.5, 2.0], [True, False]])
def test_a_table_refuses_keys_for_which_tensorflow_has_no_kernel(keys):
    with pytest.raises(TypeError, match="strings or integers"):
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, [1, 2]), -1)
