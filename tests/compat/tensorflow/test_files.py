"""Where the TensorFlow layer's files and 1.x style differ from TensorFlow on purpose."""

import csv
import gzip
import io
import os
import subprocess
import sys

import pytest

import feedline as fl
import feedline.compat.tensorflow as tf
import feedline.compat.tensorflow.compat.v1 as v1

ROWS = [b"alder", b"birch", b"cedar"]  # Each takes 21 bytes.


def write(path, kind=None):
    with tf.io.TFRecordWriter(path, kind) as writer:
        for row in ROWS:
            writer.write(row)
    return path.read_bytes()


def items(dataset):
    return list(dataset.as_numpy_iterator())


def test_a_file_cut_inside_a_header_is_data_loss(tmp_path):
    (tmp_path / "cut").write_bytes(write(tmp_path / "whole")[:47])
    records = tf.data.TFRecordDataset(tmp_path / "cut").as_numpy_iterator()
    assert [next(records), next(records)] == ROWS[:2]
    with pytest.raises(tf.errors.DataLossError, match=r"cut short.*ignore_errors"):
        next(records)


def test_a_wrong_compression_type_names_that_argument(tmp_path):
    write(tmp_path / "t", "GZIP")
    with pytest.raises(tf.errors.DataLossError, match="set compression_type to match"):
        items(tf.data.TFRecordDataset(tmp_path / "t"))


def test_a_second_zlib_stream_is_read(tmp_path):
    (tmp_path / "two").write_bytes(write(tmp_path / "one", "ZLIB") * 2)
    assert items(tf.data.TFRecordDataset(tmp_path / "two", "ZLIB")) == ROWS * 2


@pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")
@pytest.mark.parametrize("offset", [21, 30, 35, 40])
def test_ignore_errors_keeps_the_rest_of_a_file(tmp_path, offset):
    data = bytearray(write(tmp_path / "t"))
    data[offset] ^= 1
    (tmp_path / "t").write_bytes(data)
    assert items(tf.data.TFRecordDataset(tmp_path / "t").ignore_errors()) == ROWS[::2]


@pytest.mark.parametrize("kind", ["", "GZIP", "ZLIB"])
def test_an_open_writers_records_are_all_read(tmp_path, kind):
    with tf.io.TFRecordWriter(tmp_path / "t", kind) as writer:
        for count, row in enumerate(ROWS, 1):
            writer.write(row)
            assert items(tf.data.TFRecordDataset(tmp_path / "t", kind)) == ROWS[:count]


@pytest.mark.parametrize("kind", ["", "GZIP"])
@pytest.mark.parametrize("old", [None, b"", b"old"])
@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("failure", [KeyError, KeyboardInterrupt])
def test_a_failed_block_leaves_what_was_there(tmp_path, kind, old, flush, failure):
    if old is not None:
        (tmp_path / "t").write_bytes(old)
    with pytest.raises(failure), tf.io.TFRecordWriter(tmp_path / "t", kind) as writer:
        writer.write(bytes(1 << 20))
        if flush:
            writer.flush()
            assert len(list(fl.read_tfrecord(tmp_path / "t", payload="raw"))) == 1
        raise failure
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([] if old is None else [old])


def test_a_block_that_ends_in_silence_says_that_nothing_was_written(tmp_path):
    with pytest.warns(fl.FeedlineWarning, match="not written"), pytest.raises(SystemExit):  # noqa: SIM117
        with tf.io.TFRecordWriter(tmp_path / "t"):
            sys.exit()


def test_a_writer_follows_links_keeps_permissions_and_takes_a_pipe(tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    source, sink = os.pipe()
    for path in tmp_path / "link", f"/dev/fd/{sink}":
        with tf.io.TFRecordWriter(path) as writer:
            writer.write(b"new")
    os.close(sink)
    with open(source, "rb") as pipe:
        assert pipe.read() == (tmp_path / "real").read_bytes()
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "real").stat().st_mode & 0o777) == (True, 0o640)


def test_writers_that_are_left_open(tmp_path):
    unused, used = tf.io.TFRecordWriter(tmp_path / "t"), tf.io.TFRecordWriter(tmp_path / "t")
    used.write(b"kept")
    assert items(tf.data.TFRecordDataset(tf.io.gfile.glob(f"{tmp_path}/t*"))) == [b"kept"]
    used.close()
    unused.close()
    assert (items(tf.data.TFRecordDataset(tmp_path / "t")), os.listdir(tmp_path)) == ([b"kept"], ["t"])


def test_a_writer_is_closed_at_exit_and_not_by_a_forked_child(tmp_path):
    program = (
        "import os, sys, feedline.compat.tensorflow as tf\n"
        "writer = tf.io.TFRecordWriter(sys.argv[1], 'GZIP')\n"
        "writer.write(b'once')\n"
        "if os.fork(): os.wait()"
    )
    subprocess.run([sys.executable, "-c", program, os.fspath(tmp_path / "t")], check=True)
    assert items(tf.data.TFRecordDataset(tmp_path / "t", "GZIP")) == [b"once"]


@pytest.mark.parametrize(
    "content, options, kind, cause",
    [
        (b"a,b\n1,2\n\n", {}, ValueError, "a.csv: row 3 is blank"),
        (b"a,b\n1,2\n\n", {"column_defaults": [0, 0]}, tf.errors.InvalidArgumentError, "a.csv: .*the line is blank"),
        (b"a;b\n1,5;2\n", {}, ValueError, "a.csv: .*row 2 .*field_delim"),
        (b"a,b\n1,caf\xe9\n", {}, UnicodeDecodeError, "a.csv. Save the file as UTF-8"),
    ],
)
def test_a_refused_csv_file_is_named_with_the_cause(tmp_path, content, options, kind, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(kind, match=cause):
        list(tf.data.experimental.make_csv_dataset(path, 1, num_epochs=1, **options))


def test_a_csv_byte_order_mark_is_not_data(tmp_path):
    (tmp_path / "a.csv").write_text("id\n4\n", "utf-8-sig")
    batches = tf.data.experimental.make_csv_dataset(tmp_path / "a.csv", 1, num_epochs=1)
    assert [{name: column.tolist() for name, column in batch.items()} for batch in items(batches)] == [{"id": [4]}]


@pytest.mark.parametrize("block_rows", [1, 3, None])
@pytest.mark.parametrize("kind", ["", "GZIP"])
def test_csv_rows_that_are_blank_are_kept_and_resumed_at(tmp_path, tune, block_rows, kind):
    text = '"a\nb"\n\n \r\n"x\n\n"\n\r\r1\n' + "\n" * 70_000 + "2\n\t\n\n"
    expected = [(row or [""])[0].encode() or b"-" for row in csv.reader(io.StringIO(text, newline=""))][1:]
    (path := tmp_path / "a.csv").write_bytes((gzip.compress if kind else bytes)(text.encode("utf-8-sig")))
    dataset = tf.data.experimental.CsvDataset(path, ["-"], kind, header=True)
    assert [cell for (cells,) in items(dataset.batch(9999)) for cell in cells] == expected
    tune(block_rows=block_rows)
    rows = iter(dataset.take(9).to_feedline())
    for done in range(8):
        rest = iter(dataset.take(9).to_feedline())
        rest.load_state_dict(rows.state_dict())
        assert [row["0"] for row in rest] == expected[done:9]
        next(rows)


@pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")
def test_a_quote_that_is_never_closed_costs_one_csv_row(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b'a,1\n"b,2\nc,3\n')
    assert items(tf.data.experimental.CsvDataset(path, ["", 0]).ignore_errors()) == [(b"a", 1), (b"c", 3)]


def test_a_cache_file_of_csv_rows_is_made_again_for_another_header(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"1\n2\n")
    for header, expected in (False, [(1,), (2,)]), (True, [(2,)]):
        dataset = tf.data.experimental.CsvDataset(path, [0], header=header).cache(tmp_path / "cache")
        assert items(dataset) == expected


def test_json_lines_given_as_records_name_the_dataset_for_them(tmp_path):
    (tmp_path / "a").write_bytes(b'{"id": 1, "text": "some words"}\n')
    with pytest.raises(tf.errors.DataLossError, match="use TextLineDataset"):
        items(tf.data.TFRecordDataset(tmp_path / "a"))


def test_contrib_and_the_old_arguments_are_only_in_v1():
    doubled = v1.contrib.data.Dataset.range(3).map(lambda n: n * 2, num_threads=2, output_buffer_size=4)
    assert [int(n) for n in v1.contrib.eager.Iterator(doubled)] == [0, 2, 4]
    assert not hasattr(tf, "contrib")
    assert not hasattr(tf.data.Dataset.range(3), "make_one_shot_iterator")
    with pytest.raises(TypeError, match="num_threads"):
        tf.data.Dataset.range(3).map(abs, num_threads=2)


def test_sizes_have_a_value_in_a_graph_and_constants_cannot_be_fed():
    with v1.Session() as session:
        assert v1.placeholder(v1.int32, [4]).shape[0].value == 4
        one = v1.constant(1)
        with pytest.raises(NotImplementedError, match="placeholder"):
            session.run(one + 1, {one: 5})


def test_an_element_taken_eagerly_is_not_repeated_by_a_session():
    element = v1.data.Dataset.range(3).make_one_shot_iterator().get_next()
    with v1.Session() as session, pytest.raises(RuntimeError, match="disable_eager_execution"):
        session.run(element)
    v1.reset_default_graph()
