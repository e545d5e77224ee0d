"""Pieces of tutorials: time-series windows, audio, loops that collect, and seeded augmentation."""

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def case_a_sparse_element_becomes_a_dense_array():
    dataset = Dataset.from_tensors({"x": tf.SparseTensor([[0, 0], [1, 2]], [1, 2], [3, 4])})
    return listed(dataset), listed(dataset.batch(1))


def case_windows_of_every_kind_of_column():
    columns = np.arange(7.0), np.arange(14).reshape(7, 2), [b"a\0", *"bcdefg"], [["a", "b"]] * 7, np.arange(7) > 2
    return [
        listed(Dataset.from_tensor_slices(column).window(4, 2).flat_map(lambda w, n=n, drop=drop: w.batch(n, drop)))
        for column in columns
        for n, drop in [(4, False), (4, True), (3, False), (3, True), (2, False)]
    ]


def case_windows_of_features_and_labels():
    windows = Dataset.from_tensor_slices(({"b": np.arange(5), "a": list("vwxyz")}, np.arange(5.0))).window(3, 2)
    return listed(windows.flat_map(lambda x, y: Dataset.zip(({k: v.batch(3) for k, v in x.items()}, y.batch(1)))))


def case_windows_of_uneven_rows():
    windows = Dataset.range(5).map(tf.range).window(2)
    return listed(windows.flat_map(lambda w: w)), listed(windows.flat_map(lambda w: w.padded_batch(2)))


def case_slices_of_each_element():
    rows = Dataset.range(5).map(lambda n: (tf.range(n), tf.strings.as_string(tf.range(n))))
    mixed = rows.interleave(lambda *row: Dataset.from_tensor_slices(row), cycle_length=2, block_length=2)
    draws = listed(mixed.map(lambda *_: tf.random.uniform([], dtype=tf.float64)))
    return listed(mixed.batch(3)), len(set(draws))


def refuses_slices_of_different_lengths():
    rows = Dataset.range(1, 3).map(lambda n: (tf.range(n), tf.range(n + 1)))
    return listed(rows.flat_map(lambda *row: Dataset.from_tensor_slices(row)))


def case_a_loop_fills_a_tensor_array():
    def squares(count):
        found = tf.TensorArray(tf.int64, size=0, dynamic_size=True)
        for number in tf.range(count):
            found = found.write(tf.cast(number, tf.int32), number * number)
        return found.stack()

    def with_a_gap(number):
        found = tf.TensorArray(tf.int64, size=3).write(0, [number]).write(2, [number + 1])
        return found.stack(), found.size()

    return listed(Dataset.range(1, 4).map(squares)), listed(Dataset.range(2).map(with_a_gap))


def case_histograms():
    pixels = Dataset.from_tensors(np.arange(300, dtype=np.int32) * 7 % 256)
    counts = pixels.map(lambda each: tf.histogram_fixed_width(each, [0, 255], nbins=256))
    return listed(counts), tf.histogram_fixed_width([-1.0, 0.0, 1.5, 2.0, 5.0, 15.0], [0.0, 5.0], 5)


def case_wav_files():
    encoded = tf.audio.encode_wav(np.linspace(-1.1, 1.1, 12, dtype=np.float32).reshape(6, 2), 16000)
    clips = Dataset.from_tensors(encoded).map(lambda each: tf.audio.decode_wav(each, 1, 8).audio)
    others = [tuple(tf.audio.decode_wav(encoded, *sizes)) for sizes in [(-1, -1), (3, 2)]]
    return encoded, listed(clips), clips.element_spec.shape.as_list(), others


def refuses_a_wav_file_that_is_cut_short():
    return tf.audio.decode_wav(tf.audio.encode_wav(tf.zeros([9, 1]), 8000).numpy()[:-2])


def case_operations_with_one_seed_draw_alike_beside_a_loop():
    def draws(count):
        total = 0.0
        for _ in tf.range(count):
            total = tf.random.uniform([], seed=2) - total
        return tf.random.uniform([], seed=1), tf.random.uniform([], seed=1), total

    rows = listed(Dataset.range(1, 5).map(draws))
    return [(bool(a == b), bool(total)) for a, b, total in rows], len({a for a, _, _ in rows})


def case_the_lines_that_quieten_a_program():
    tf.get_logger().setLevel("ERROR")
    tf.autograph.set_verbosity(0)
    return tf.version.VERSION[:2]


def case_print_in_a_graph_is_an_operation():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        number = tf.compat.v1.placeholder(tf.int32, [])
        printing = tf.print(number)
        return printing is None, session.run(printing, {number: 1})


def refuses_an_element_that_fails_an_assertion_by_its_old_name():
    def checked(number):
        with tf.control_dependencies([tf.compat.v1.assert_positive(number)]):
            return tf.identity(number)

    return listed(Dataset.range(2).map(checked))
