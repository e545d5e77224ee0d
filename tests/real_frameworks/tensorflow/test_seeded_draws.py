"""Seeded random operations in a map: TensorFlow's values on feedline, or a fallback that gives them."""

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from .comparing import reported, same, shifted  # noqa: E402

Dataset = tf.data.Dataset
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 20, 24, 3)).astype(np.uint8)


@pytest.fixture(autouse=True)
def _no_seed_afterwards():
    yield
    tf.random.set_seed(None)


def draw(*_):
    return tf.random.uniform([], 0, 10**6, tf.int64)


def drawn(count=5):
    return Dataset.range(count).map(draw)


def twice(make):
    def program():
        tf.random.set_seed(3)
        dataset = make()
        return [list(dataset), list(dataset)]

    return program


def cropped(image):
    begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), [[[0.2, 0.2, 0.6, 0.6]]], seed=4)
    flipped = tf.image.random_flip_up_down(tf.image.random_flip_left_right(image))
    return tf.image.random_crop(flipped, [4, 5, 3]), tf.slice(image, begin, size)


def through_functions():
    inner = tf.function(draw)
    return Dataset.range(4).map(lambda n: (inner(), inner())).map(lambda *row: (*row, inner())).repeat(2)


def used_twice():
    rows = drawn()
    return rows.concatenate(rows)


def captured():
    rows = drawn()
    return Dataset.range(2).flat_map(lambda _: rows)


EXACT = {
    "images": lambda: Dataset.from_tensor_slices(PIXELS).shuffle(7).map(cropped).repeat(2),
    "floats": lambda: Dataset.range(3).map(lambda n: [tf.random.uniform([2, 3], dtype=t) for t in ("half", "double")]),
    "repeats": lambda: drawn().batch(2, drop_remainder=True).prefetch(2).repeat(2).repeat().take(9),
    "selections": lambda: drawn(20).skip(2).shard(2, 1).filter(lambda n: n % 3 > 0).map(draw, 1).repeat(2),
    "cache": lambda: drawn().cache().map(lambda n: n + draw()).repeat(2),
    "two maps": lambda: Dataset.zip(drawn().repeat(2), drawn(3).concatenate(drawn(2)).repeat()),
    "after errors": lambda: Dataset.range(6).map(lambda n: 6 // (n % 3)).ignore_errors().map(draw).repeat(2),
    "functions": through_functions,
}
LEFT_TO_TENSORFLOW = {
    "branch": lambda: Dataset.range(6).map(lambda n: tf.cond(n % 2 == 0, draw, lambda: n)),
    "size": lambda: Dataset.range(4).map(lambda n: tf.random.uniform([n])),
    "take": lambda: drawn().take(2).repeat(2),
    "zip": lambda: Dataset.zip(drawn(), Dataset.range(2)).repeat(2),
    "repeats": lambda: drawn().shuffle(3).batch(2).repeat(2).repeat(2),
    "twice": used_twice,
    "captured": captured,
    "inner": lambda: Dataset.range(2).flat_map(lambda _: drawn()),
    "errors": lambda: Dataset.range(6).map(lambda n: tf.random.uniform([], 0, 60 // (n % 3), tf.int64)).ignore_errors(),
    "tail": lambda: shifted(drawn().batch(2)).repeat(2),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_map_in_order_draws_tensorflows_values(name):
    assert all(line.endswith(": feedline") for line in same(twice(EXACT[name])))


def test_colours_and_noise_are_tensorflows():
    def jitter(image):
        image = tf.image.random_contrast(tf.image.random_brightness(image / 255, 0.1), 0.8, 1.2)
        return tf.reshape(tf.image.random_hue(image, 0.1) + tf.random.normal(tf.shape(image), 9), [-1])

    same(lambda: tf.nest.flatten(twice(lambda: Dataset.from_tensor_slices(PIXELS).map(jitter))()), close=True)


@pytest.mark.parametrize("name", LEFT_TO_TENSORFLOW)
def test_where_the_calls_cannot_be_counted_tensorflow_makes_them(name):
    assert all("): TensorFlow, because" in line for line in same(twice(LEFT_TO_TENSORFLOW[name]), strict=False))


def test_draws_go_on_through_a_repeat_that_a_function_adds():
    def program():
        tf.random.set_seed(3)
        return tf.function(lambda rows: rows.repeat(2).batch(10).get_single_element())(drawn())

    same(program, strict=False)


@pytest.mark.parametrize("steps", [2, 5, 8])
def test_a_restored_iterator_goes_on_with_the_same_draws(tmp_path, steps):
    def program():
        tf.random.set_seed(3)
        rows = iter(drawn().shuffle(3).repeat(4).shuffle(4))
        checkpoint = tf.train.Checkpoint(rows=rows)
        for _ in range(steps):
            next(rows)
        path = checkpoint.write(str(tmp_path / "state"))
        rest = list(map(int, rows))
        checkpoint.read(path)
        return rest, list(map(int, rows))

    (wanted, found), _ = reported(program)
    assert found == wanted and len(set(found)) == 20 - steps


def test_the_report_tells_of_other_draws_in_a_parallel_map():
    _, [line] = reported(twice(lambda: Dataset.range(5).map(draw, 2).batch(2)))
    assert line.endswith("feedline; a parallel map draws other seeded random numbers than on TensorFlow")
