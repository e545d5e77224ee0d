"""RandAugment, TrivialAugment and AutoAugment, against the same changes made by Pillow."""

import collections
import itertools

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import feedline as fl
from feedline import image
from feedline.errors import SchemaError

HEIGHT, WIDTH = 41, 53
ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "color": ImageEnhance.Color,
    "contrast": ImageEnhance.Contrast,
    "sharpness": ImageEnhance.Sharpness,
}
POLICIES = image.RandAugment(), image.TrivialAugment(interpolation="bilinear"), image.AutoAugment("cifar10", fill=128)


def photo(*channels):
    return (np.random.default_rng(0).random((HEIGHT, WIDTH, *channels)) ** 2 * 200 + 20).astype(np.uint8)


def augmented(images, *steps, seed=0):
    return [row["image"] for row in fl.from_arrays({"image": images}).transform("image", *steps, seed=seed)]


def copies(pixels, count):
    return np.repeat(pixels[np.newaxis], count, axis=0)


def menu(
    pixels, strength, fill, *, shear=0.3, shifts=(WIDTH * 150 / 331, HEIGHT * 150 / 331), turn=30, gain=0.9, bits=4
):
    """Each change's name and result, with the magnitudes that torchvision documents."""
    given = Image.fromarray(pixels)

    def affine(*matrix):
        return given.transform(given.size, Image.Transform.AFFINE, matrix, fillcolor=fill)

    yield from {
        "identity": given,
        "stretch": ImageOps.autocontrast(given),
        "equalize": ImageOps.equalize(given),
    }.items()
    yield "posterize", ImageOps.posterize(given, 8 - round(bits * strength))
    yield "solarize", ImageOps.solarize(given, 255 * (1 - strength))
    for signed in strength, -strength:
        yield "shear_x", affine(1, shear * signed, 0, 0, 1, 0)
        yield "shear_y", affine(1, 0, 0, shear * signed, 1, 0)
        yield "shift_x", affine(1, 0, int(shifts[0] * signed), 0, 1, 0)
        yield "shift_y", affine(1, 0, 0, 0, 1, int(shifts[1] * signed))
        yield "rotate", given.rotate(turn * signed, fillcolor=fill)
        yield from ((name, enhancer(given).enhance(1 + gain * signed)) for name, enhancer in ENHANCERS.items())


def names_of(results, candidates):
    """The change that made each result. Where a warp lands between two pixels, either will do."""
    names, expected = zip(*((name, np.asarray(each, np.int16)) for name, each in candidates))
    expected, found = np.stack(expected), {}
    for key, result in {each.tobytes(): each for each in results}.items():
        distances = np.abs(expected - result).reshape(len(names), -1)
        best = distances.mean(axis=1).argmin()
        name = found[key] = names[best]
        if name in ("shear_x", "shear_y", "rotate"):
            assert (distances[best] > 0).mean() < 0.03, name
        else:
            assert distances[best].max() <= (2 if name == "sharpness" else 0), name
    return collections.Counter(found[each.tobytes()] for each in results)


@pytest.mark.parametrize(("channels", "fill"), [((3,), (9, 99, 199)), ((), 77)])
@pytest.mark.parametrize("magnitude", [9, 27])
def test_randaugment_draws_evenly_from_pillows_changes(channels, fill, magnitude):
    pixels = photo(*channels)
    results = augmented(copies(pixels, 1400), image.RandAugment(1, magnitude, fill=fill))
    counts = names_of(results, menu(pixels, magnitude / 30, fill))
    if not channels:  # Grey has no saturation to change.
        counts["identity"] = counts["color"] = counts["identity"] / 2
    assert len(counts) == 14
    assert all(65 < count < 135 for count in counts.values())


def test_trivialaugment_draws_from_the_wide_ranges():
    pixels, wide = photo(3), {"shear": 0.99, "shifts": (32, 32), "turn": 135, "gain": 0.99, "bits": 6}
    results = augmented(copies(pixels, 600), image.TrivialAugment(4))
    candidates = itertools.chain.from_iterable(menu(pixels, step / 3, 0, **wide) for step in range(4))
    assert len(names_of(results, candidates)) == 14
    assert len({each.tobytes() for each in results}) > 55


def test_autoaugment_applies_the_published_pairs():
    pixels = photo(3)
    given, counts = Image.fromarray(pixels), collections.Counter()
    counts.update(each.tobytes() for each in augmented(copies(pixels, 2000), image.AutoAugment("imagenet")))
    # Two of the 25 pairs invert with a probability of 0.6, and then always equalize.
    assert counts[ImageOps.equalize(ImageOps.invert(given)).tobytes()] / 2000 == pytest.approx(2 / 25 * 0.6, abs=0.015)
    # Two solarize at level 5 with 0.6, and then stretch with 0.6.
    solarized = ImageOps.autocontrast(ImageOps.solarize(given, 255 * 4 / 9))
    assert counts[solarized.tobytes()] / 2000 == pytest.approx(2 / 25 * 0.36, abs=0.012)


def test_two_changes_are_made_in_turn():
    pixels = photo(3)
    once = {each.tobytes(): each for each in augmented(copies(pixels, 300), image.RandAugment(1))}
    twice = {each.tobytes() for each in augmented(np.repeat(list(once.values()), 300, axis=0), image.RandAugment(1))}
    results = {each.tobytes() for each in augmented(copies(pixels, 100), image.RandAugment(2))}
    assert len(results) > 70
    assert results <= twice
    assert np.array_equal(image.RandAugment(0)(pixels), pixels)


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_images_of_any_size_batches_and_single_images(policy):
    rng = np.random.default_rng(1)
    images = [rng.integers(0, 256, shape, np.uint8) for shape in [(1, 1, 3), (9, 30), (12, 7, 1), (20, 21, 3)] * 20]
    rows = fl.from_source([{"image": each} for each in images]).transform("image", policy)
    assert [row["image"].shape for row in rows] == [each.shape for each in images]
    batch = fl.from_arrays({"image": copies(photo(), 32)}).batch(32).transform("image", policy)[0]["image"]
    assert batch.shape == (32, HEIGHT, WIDTH)
    assert len({each.tobytes() for each in batch}) > 8
    assert len({policy(photo(3)).tobytes() for _ in range(40)}) > 5


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_a_policy_says_what_it_needs(policy):
    name = type(policy).__name__
    for wrong in photo(3).astype(np.float32), photo(3).astype(np.int64), photo(3).transpose(2, 0, 1):
        with pytest.raises(SchemaError, match=f"{name} takes uint8 pixels of height x width"):
            policy(wrong)
    with pytest.raises(SchemaError, match=f"{name} takes uint8 pixels.*float32"):
        augmented(copies(photo(3), 2), image.Rescale(), policy)
    with pytest.raises(SchemaError, match="grey or RGB"):
        policy(photo(4))
    with pytest.raises(SchemaError, match="Decode"):
        policy(b"\xff\xd8")
    with pytest.raises(ValueError, match="before ChannelsFirst"):
        augmented(copies(photo(3), 2), image.ChannelsFirst(), policy)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: image.RandAugment(magnitude=31), "magnitude"),
        (lambda: image.RandAugment(fill=0.5), "fill"),
        (lambda: image.TrivialAugment(interpolation="area"), "interpolation"),
        (lambda: image.AutoAugment("mnist"), "cifar10"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
