"""More about file datasets, writers and tf.io.gfile."""

import functools
import gzip
import zlib
from pathlib import Path

import tensorflow as tf

Dataset, experimental, gfile = tf.data.Dataset, tf.data.experimental, tf.io.gfile


def file(name, data):
    Path(name).write_bytes(data)
    return name


def items(dataset):
    seen = []
    try:
        for item in dataset.as_numpy_iterator():
            seen.append(item)
    except tf.errors.OpError as error:
        seen.append(type(error).__name__)
    return seen


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def case_a_missing_file_fails_after_the_files_before_it():
    names = [file("a", b"one\ntwo\n"), "absent", file("b", b"three\n")]
    lines = tf.data.TextLineDataset(names)
    return items(lines), items(tf.data.TextLineDataset("*")), items(tf.data.TextLineDataset(".")), lines.cardinality()


def case_a_file_may_be_made_after_its_dataset():
    lines = tf.data.TextLineDataset("late")
    before = items(lines)
    file("late", b"here")
    return before, items(lines)


def case_no_file_names_give_no_rows():
    return items(tf.data.TFRecordDataset([])), items(tf.data.TextLineDataset(tf.constant([], tf.string)).batch(2))


def case_every_carriage_return_is_dropped():
    return items(tf.data.TextLineDataset(file("z", zlib.compress(b"a\rb\r\n\r\nc\r")), "ZLIB"))


def case_parallel_reads_of_lines_and_of_a_matrix_of_names():
    names = [file(stem, f"{stem}\n".encode() * count) for stem, count in zip("abcd", (1, 4, 0, 2))]
    return [items(tf.data.TextLineDataset([names[:2], names[2:]], num_parallel_reads=n)) for n in (None, 1, 2, 3, 9)]


def case_the_wrong_compression_is_an_error():
    with tf.io.TFRecordWriter("g", "GZIP") as writer:
        writer.write(b"x" * 40)
    return items(tf.data.TFRecordDataset("g")), items(tf.data.TextLineDataset("g", "BZIP2"))


def case_a_writer_that_is_dropped_closes_its_file():
    def write(kind):
        writer = tf.io.TFRecordWriter("t", kind)
        for number in range(3000):
            writer.write(b"%d" % number * 50)
            if number % 1000 == 7:
                writer.flush()

    return [(write(kind), len(items(tf.data.TFRecordDataset("t", kind)))) for kind in ("", "GZIP", "ZLIB")]


def case_misuse_of_a_writer():
    writer = tf.io.TFRecordWriter("t")
    wrong_type = outcome(writer.write, 4)
    writer.close()
    writer.close()
    return wrong_type, outcome(writer.write, b"x"), outcome(writer.flush), outcome(tf.io.TFRecordOptions, "gzip")


def case_a_dataset_of_strings_is_written_whole():
    experimental.TFRecordWriter("t", "GZIP").write(Dataset.from_tensor_slices(["a", "", "c"]))
    return items(tf.data.TFRecordDataset("t", "GZIP")), outcome(
        experimental.TFRecordWriter("u").write, Dataset.range(2)
    )


def case_csv_rows_that_are_empty_or_end_with_cr():
    return (
        items(experimental.CsvDataset(file("a", b"1,2\n,\n3,4\r5,6\r"), [[7], [8]])),
        items(experimental.CsvDataset(file("b", b"1\n\n2\n"), [[7]])),
        items(experimental.CsvDataset(file("c", b"1,2\n\n3,4\n"), [[7], [8]])),
        items(experimental.CsvDataset(file("d", b'"x\r\n""y""\n",1\n"open,2\n'), ["", 0])),
    )


def case_csv_excluded_columns_and_bad_rows():
    name = file("a", gzip.compress(b'a,b,c\n1,x,2\n3,y\n5,z"z,6\n7,w,8\n'))
    return items(experimental.CsvDataset(name, [0, 0], "GZIP", header=True, exclude_cols=[1]).take(1)), items(
        experimental.CsvDataset(name, [0, "", 0], "GZIP", header=True).ignore_errors()
    )


def case_make_csv_dataset_infers_wide_types_and_selects():
    file("p1.csv", b"a,b,c,d,e\n1,5000000000,1e60,,x\n")
    file("p2.csv", b"a,b,c,d,e\n2.5,NA,2,,7\n")
    make = functools.partial(experimental.make_csv_dataset, batch_size=2, na_value="NA", shuffle=False)
    chosen = make("p1.csv", select_columns=["e", 0], column_defaults=[tf.float32, "-"]).take(1)
    return [dict(batch) for batch in make(["p1.csv", "p2.csv"], num_epochs=1)], [list(each.items()) for each in chosen]


def case_gfile_failures():
    gfile.makedirs("full/inner")
    return [
        outcome(gfile.listdir, "absent"),
        outcome(gfile.remove, "absent"),
        outcome(gfile.rmtree, "absent"),
        outcome(gfile.stat, "absent"),
        outcome(gfile.mkdir, "absent/inner"),
        outcome(gfile.mkdir, "full"),
        outcome(gfile.GFile("absent").read),
        outcome(gfile.GFile("absent").write, "x"),
        outcome(gfile.GFile("absent", "w").read),
        outcome(gfile.GFile, "absent", "x"),
        outcome(tf.io.read_file, "absent"),
        outcome(tf.io.read_file, "full"),
    ]


def case_gfile_lines_positions_and_patterns():
    tf.io.write_file("d/.hidden.txt", "a\r\nb")
    tf.io.write_file("top.txt", "")
    with gfile.GFile("d/.hidden.txt") as text:
        read = text.readlines(), text.tell(), text.seek(1), text.read()
    return read, gfile.glob("d/*.txt"), gfile.glob("*.txt"), gfile.glob("top.txt"), tf.io.matching_files(["d/*", "t*"])
