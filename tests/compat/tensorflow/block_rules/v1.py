"""The 1.x functions that have block rules of their own."""

import feedline.compat.tensorflow.compat.v1 as tf


def line(rng):
    return bytes(rng.choice(list(b"ab, "), rng.integers(8)).tolist())


CASES = [(lambda text: tf.string_split([text], ", ").values, line)]
