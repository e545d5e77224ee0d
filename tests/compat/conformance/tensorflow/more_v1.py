"""More graph-mode programs."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()


def run(fetches, feed_dict=None):
    with tf.Session() as sess:
        return sess.run(fetches, feed_dict)


def case_a_tensor_in_the_middle_can_be_fed():
    x = tf.placeholder(tf.int32, [])
    middle = x + 1
    return run(middle * 2, {middle: 10}), run([tf.no_op(), tf.group(middle)], {x: 1})


def case_file_names_are_fed_and_files_are_written_when_run():
    names = tf.placeholder(tf.string, [None])
    iterator = tf.data.TextLineDataset(names).batch(9).make_initializable_iterator()
    writes = [tf.write_file("a", "1\n2"), tf.write_file("b", "3")]
    early = Path("a").exists()
    with tf.Session() as sess:
        sess.run(writes)
        iterator.initializer.run({names: ["b", "a"]})
        return early, iterator.get_next().eval()


def case_each_get_next_takes_its_own_element():
    iterator = tf.data.Dataset.range(9).make_one_shot_iterator()
    return sorted(run([iterator.get_next(), iterator.get_next()]))


def case_a_fetched_array_is_the_callers_own():
    pair = tf.constant([1, 2])
    element = tf.data.Dataset.from_tensors(pair).repeat().make_one_shot_iterator().get_next()
    with tf.Session() as sess:
        for array in sess.run([pair, element]):
            array += 5
        return sess.run([pair, element])


def case_a_seeded_shuffle_is_the_same_in_each_session():
    element = tf.data.Dataset.range(50).shuffle(50, seed=3).batch(50).make_one_shot_iterator().get_next()
    unseeded = tf.data.Dataset.range(50).shuffle(50).batch(50).make_one_shot_iterator().get_next()
    return bool((run(element) == run(element)).all()), bool((run(unseeded) == run(unseeded)).all())


def case_a_seeded_shuffle_is_the_same_after_each_initialization():
    iterator = tf.data.Dataset.range(50).shuffle(50, 3).repeat(2).batch(50).make_initializable_iterator()
    element, passes = iterator.get_next(), []
    with tf.Session() as sess:
        for _ in range(2):
            sess.run(iterator.initializer)
            passes += [sess.run(element).tolist(), sess.run(element).tolist()]
    return [each == passes[0] for each in passes]


def case_from_structure_takes_nests_and_tuples_as_shapes():
    iterator = tf.data.Iterator.from_structure(({"a": tf.int32}, tf.string), ({"a": (None, 2)}, ()))
    start = iterator.make_initializer(tf.data.Dataset.from_tensors(({"a": [[1, 2]]}, "x")))
    with tf.Session() as sess:
        sess.run(start)
        return sess.run(iterator.get_next()), iterator.output_shapes[0]["a"].as_list()


def refuses_an_initializer_of_another_type():
    tf.data.Iterator.from_structure(tf.int32).make_initializer(tf.data.Dataset.range(2))


def refuses_a_one_shot_iterator_over_a_placeholder():
    tf.data.Dataset.range(tf.placeholder(tf.int64, [])).make_one_shot_iterator()


def refuses_a_closed_session():
    sess = tf.Session()
    sess.close()
    sess.run(tf.constant(1))


def case_old_argument_names():
    grid = tf.placeholder_with_default([[1, 5], [7, 2]], [2, 2])
    return run(
        [
            tf.reduce_sum(grid, reduction_indices=1, keep_dims=True),
            tf.argmax(grid, dimension=1),
            tf.squeeze(tf.expand_dims(grid, dim=0), squeeze_dims=[0]),
            tf.where([True, False], grid, -grid),
            tf.div(-grid, 2),
            tf.log(tf.to_float(grid)),
            tf.zeros_like(grid),
            tf.shape(grid, "name", tf.int64),
            tf.gather(grid, [1], axis=1),
            tf.pad(grid, [[0, 1], [0, 0]], "CONSTANT", "name", 9),
            tf.cond(grid[0, 0] > 0, lambda: grid, lambda: -grid),
            tf.sparse_to_dense([1, 3], [5], 1.0, 0.0),
            tf.string_to_number(tf.substr(tf.string_join(["1", "25"]), 1, 2), tf.int32),
            tf.reduce_join([["a", "b"]], 1, separator="-"),
        ]
    )


def case_old_string_splits_are_sparse():
    lines = tf.placeholder(tf.string, [None])
    splits = [
        tf.string_split(lines),
        tf.string_split(lines, ", "),
        tf.string_split(lines, delimiter=",", skip_empty=False),
        tf.string_split(lines, ""),
        tf.strings.split(lines, ",,"),
    ]
    ragged = tf.strings.split(lines, result_type="RaggedTensor")
    values, rows = run([splits, ragged], {lines: ["a b,,c", "", ", d"]})
    return [tuple(value) for value in values], rows.to_list()


def case_old_resizes():
    ramp = tf.constant(np.arange(12, dtype=np.uint8).reshape(1, 3, 4, 1) * 9)
    return run(
        [
            tf.image.resize_images(ramp, [3, 4]),
            tf.image.resize_bilinear(ramp, [2, 5], half_pixel_centers=True),
            tf.image.resize_nearest_neighbor(ramp, [5, 2], align_corners=True),
            tf.image.resize_images(ramp, [2, 3], tf.image.ResizeMethod.AREA),
            tf.image.resize_image_with_crop_or_pad(ramp, 2, 6),
        ]
    )


def case_old_gfile():
    tf.gfile.MakeDirs("d")
    with tf.gfile.FastGFile("d/a", "wb") as out:
        out.write(b"x")
    tf.gfile.Rename("d/a", "d/b")
    return tf.gfile.Exists("d/a"), tf.gfile.Glob("d/*"), tf.gfile.Open("d/b").read()
