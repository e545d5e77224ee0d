"""Each augment policy gives the images that real MindSpore's gives."""

import collections

import mindspore.dataset as real
import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore import _seeds

POLICIES = {
    "AutoAugment for ImageNet": lambda module: module.AutoAugment(),
    "AutoAugment for CIFAR-10": lambda module: module.AutoAugment(module.AutoAugmentPolicy.CIFAR10),
    "AutoAugment for SVHN": lambda module: module.AutoAugment(module.AutoAugmentPolicy.SVHN),
    "RandAugment": lambda module: module.RandAugment(1),
    "strongest RandAugment": lambda module: module.RandAugment(1, 9, 10, module.Inter.BILINEAR),
    "TrivialAugmentWide": lambda module: module.TrivialAugmentWide(3),
}


@pytest.fixture(autouse=True)
def seeds_restored(monkeypatch):
    monkeypatch.setattr(_seeds, "chosen", None)
    seed = real.config.get_seed()
    yield
    real.config.set_seed(seed)


def distinct(images):
    counts = collections.Counter(image.tobytes() for image in images)
    return np.array([np.frombuffer(pixels, np.uint8) for pixels in counts], int), np.array(list(counts.values()))


@pytest.mark.parametrize("name", POLICIES)
def test_each_policy_gives_the_same_images(name):
    y, x = np.mgrid[:40, :48]
    ramps = np.dstack([30 + 4 * x + 8 * np.sin(y / 2), 200 - 4 * y + 10 * np.cos(x / 3), 60 + x * y / 12])
    image = (ramps + np.random.default_rng(0).integers(-12, 12, ramps.shape)).clip(8, 243).astype(np.uint8)

    def drawn(module):
        module.config.set_seed(1)
        images = module.GeneratorDataset([(image,)] * 3000, ["image"], shuffle=False)
        rows = images.map(POLICIES[name](module.vision), num_parallel_workers=1)
        return [each for (each,) in rows.create_tuple_iterator(num_epochs=1, output_numpy=True)]

    ours, our_counts = distinct(drawn(ds))
    # MindSpore shifts the whole image out of view. Rare images may not have been drawn on both sides.
    for pixels, count in zip(*distinct(each for each in drawn(real) if each.any())):
        distances = np.abs(ours - pixels).mean(axis=1)
        if count >= 30:
            assert distances.min() < 1.5
        # The other policies draw their first change, their first strength and one sign twice as often as the rest.
        if count >= 30 and name.startswith("AutoAugment"):
            assert abs(our_counts[distances.argmin()] - count) < 7 * count**0.5
