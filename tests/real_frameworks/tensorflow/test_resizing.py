"""Every filter and grid against real TensorFlow."""

import itertools
import json
import subprocess
import sys

import numpy as np

from feedline.image._geometry import Resample
from feedline.image._lazy_images import Sampling

RESIZER = """
import json, sys
import tensorflow as tf

def resize(pixels, size, method, grid, antialias):
    pixels = tf.constant(pixels, tf.uint8)
    if grid == "half_pixel":
        return tf.image.resize(pixels, size, method, antialias=antialias)
    return tf.compat.v1.image.resize(pixels, size, method.removeprefix("sharp_"), align_corners=grid == "corners")

print(json.dumps([resize(*case).numpy().tolist() for case in json.load(sys.stdin)]))
"""
SIZES = [((13, 17), (5, 40)), ((37, 22), (11, 7)), ((1, 1), (3, 3)), ((9, 8), (1, 1))]
SAMPLINGS = [
    *itertools.product(
        ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5"], ["half_pixel"], [False, True]
    ),
    *itertools.product(["nearest", "bilinear", "sharp_bicubic", "area"], ["origin", "corners"], [False]),
]


def test_resizing_agrees_with_tensorflow():
    rng = np.random.default_rng(0)
    cases = [(rng.integers(0, 256, (*old, 3)).tolist(), new, *each) for old, new in SIZES for each in SAMPLINGS]
    done = subprocess.run(
        [sys.executable, "-c", RESIZER], input=json.dumps(cases), capture_output=True, text=True, check=True
    )
    for (pixels, size, method, grid, antialias), expected in zip(cases, json.loads(done.stdout), strict=True):
        found = Resample(size, Sampling(method, grid, antialias, to_float=True))(np.uint8(pixels))
        # TensorFlow's plain bicubic is less exact than its other filters.
        tolerance = 0.3 if "bicubic" in method and not antialias else 2e-3
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
