"""AutoAugment gives the images that real MindSpore's gives, and as often."""

import collections
import subprocess
import sys

import numpy as np

from feedline.compat.mindspore.dataset import vision

DRAWS = 6000
PROGRAM = f"""
import numpy as np
from mindspore.dataset import vision

image = np.load("image.npy")
for policy in vision.AutoAugmentPolicy:
    augment = vision.AutoAugment(policy)
    np.save(policy.name, [augment(image) for _ in range({DRAWS})])
"""


def distinct(images):
    counts = collections.Counter(image.tobytes() for image in images)
    return np.array([np.frombuffer(pixels, np.uint8) for pixels in counts], int), np.array(list(counts.values()))


def test_each_policy_gives_the_same_images_as_often(tmp_path):
    y, x = np.mgrid[:40, :48]
    ramps = np.dstack([30 + 4 * x + 8 * np.sin(y / 2), 200 - 4 * y + 10 * np.cos(x / 3), 60 + x * y / 12])
    image = (ramps + np.random.default_rng(0).integers(-12, 12, ramps.shape)).clip(8, 243).astype(np.uint8)
    np.save(tmp_path / "image", image)
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True, capture_output=True)
    for policy in vision.AutoAugmentPolicy:
        augment = vision.AutoAugment(policy)
        ours, our_counts = distinct(augment(image) for _ in range(DRAWS))
        theirs = np.load(tmp_path / f"{policy.name}.npy")
        # MindSpore shifts the whole image out of view. Rare images may not have been drawn on both sides.
        for pixels, count in zip(*distinct(each for each in theirs if each.any())):
            distances = np.abs(ours - pixels).mean(axis=1)
            if count >= 40:
                assert distances.min() < 1.5, policy
                assert abs(our_counts[distances.argmin()] - count) < 7 * count**0.5, policy
