"""GaussianBlur, RandomErasing and ColorJitter's options, and what all the augmentations promise together."""

import itertools
import pickle

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import feedline as fl
from feedline import image
from feedline.errors import SchemaError


def photos(count, *shape):
    return np.random.default_rng(0).integers(1, 256, (count, *shape), np.uint8)


def augmented(images, *steps):
    return np.stack([row["image"] for row in fl.from_arrays({"image": images}).transform("image", *steps, seed=0)])


def blurred(pixels, width, height, sigma):
    values = pixels.astype(np.float64)
    for axis, size in enumerate((height, width)):
        weights = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * sigma**2))
        padded = np.pad(
            values, [(size // 2,) * 2 if each == axis else (0, 0) for each in range(values.ndim)], "reflect"
        )
        values = np.apply_along_axis(np.convolve, axis, padded, weights / weights.sum(), "valid")
    return values


@pytest.mark.parametrize("channels", [(), (1,), (3,)])
@pytest.mark.parametrize(("sides", "sigma"), [((3, 3), 0.8), ((23, 23), 0.6), ((9, 3), 2.0), ((1, 41), 9.0)])
def test_blur_is_a_convolution(channels, sides, sigma):
    (pixels,), blur = photos(1, 18, 25, *channels), image.GaussianBlur(sides, sigma)
    expected = blurred(pixels, *sides, sigma)
    np.testing.assert_allclose(blur(pixels), expected, atol=0.501)
    np.testing.assert_allclose(blur(pixels.astype(np.float32)), expected, atol=1e-3)


def test_blur_draws_a_sigma_for_each_image():
    dots = np.zeros((400, 9, 9), np.float32)
    dots[:, 4, 4] = 1
    results = augmented(dots, image.GaussianBlur(5, (0.5, 2), p=0.75))
    spared = (results == dots).all(axis=(1, 2))
    sigmas = np.sqrt(-0.5 / np.log(results[~spared, 4, 5] / results[~spared, 4, 4]))
    assert spared.mean() == pytest.approx(0.25, abs=0.07)
    np.testing.assert_allclose(np.quantile(sigmas, [0, 0.5, 1]), [0.5, 1.25, 2], atol=0.13)


def test_erasing_draws_rectangles_in_its_ranges():
    images = photos(600, 60, 80, 3)
    results = augmented(images, image.RandomErasing(0.7, (0.05, 0.2), (0.5, 3)))
    holes = (results == 0).all(axis=3)
    assert np.array_equal(results, images * ~holes[..., np.newaxis])
    assert holes.any(axis=0).mean() > 0.99
    holes = holes[holes.any(axis=(1, 2))]
    heights, widths = holes.any(axis=2).sum(axis=1), holes.any(axis=1).sum(axis=1)
    assert len(holes) / 600 == pytest.approx(0.7, abs=0.06)
    assert np.array_equal(holes.sum(axis=(1, 2)), heights * widths)
    np.testing.assert_allclose(np.quantile(heights * widths / 4800, [0, 0.5, 1]), [0.05, 0.125, 0.2], atol=0.012)
    np.testing.assert_allclose(np.quantile(heights / widths, [0, 0.5, 1]), [0.5, 1.5**0.5, 3], rtol=0.1)


def test_erasing_is_the_same_in_either_layout_and_leaves_its_input():
    images, erase, scale = photos(20, 16, 20, 3), image.RandomErasing(1, value=(7, 8, 9)), image.Normalize(300, 2)
    last = augmented(images, scale, erase)
    assert np.array_equal(augmented(images, scale, image.ChannelsFirst(), erase), last.transpose(0, 3, 1, 2))
    assert np.array_equal(augmented(images, scale, erase, image.ChannelsFirst()), last.transpose(0, 3, 1, 2))
    assert ((last == (7, 8, 9)).all(axis=3).any(axis=(1, 2))).all()
    for pixels in images[0], images[0].transpose(2, 0, 1):
        assert not np.array_equal(erase(pixels), pixels)
    assert np.array_equal(images, photos(20, 16, 20, 3))
    assert (image.RandomErasing(1)(images[0, ..., 0]) == 0).any()
    bands = image.RandomErasing(1, channels_first=True)(photos(1, 13, 16, 20)[0]) == 0
    assert bands.any()
    assert (bands == bands[0]).all()


def test_erasing_with_noise():
    erase = image.RandomErasing(1, value="random")
    noise = augmented(np.full((50, 3, 40, 40), 99, np.float32), erase)
    noise = noise[noise != 99]
    np.testing.assert_allclose([noise.mean(), noise.std(), (abs(noise) < 1).mean()], [0, 1, 0.683], atol=0.02)
    assert len(np.unique(augmented(np.zeros((50, 40, 40), np.uint8), erase))) == 256


def test_jitter_in_a_random_order_and_by_chance():
    (pixels,) = photos(1, 12, 14, 3)
    enhancers = (ImageEnhance.Brightness, 1.7), (ImageEnhance.Contrast, 0.6), (ImageEnhance.Color, 1.5)
    expected = {pixels.tobytes()}
    for order in itertools.permutations(enhancers):
        result = Image.fromarray(pixels)
        for enhancer, factor in order:
            result = enhancer(result).enhance(factor)
        expected.add(result.tobytes())
    ranges, images = [(factor, factor) for _, factor in enhancers], np.repeat([pixels], 200, axis=0)
    assert {
        each.tobytes() for each in augmented(images, image.ColorJitter(*ranges, random_order=True, p=0.8))
    } == expected
    spared = (augmented(images, image.ColorJitter(*ranges, None, p=0.8)) == pixels).all(axis=(1, 2, 3))
    assert spared.mean() == pytest.approx(0.2, abs=0.08)


@pytest.mark.parametrize(
    ("step", "pixels", "message"),
    [
        (image.GaussianBlur(3), photos(3, 16, 16), "before ChannelsFirst"),
        (image.GaussianBlur(3), np.zeros((8, 8)), "uint8 or float32"),
        (image.RandomErasing(0), photos(8, 16, 16), "channels_first=True"),
        (image.RandomErasing(0, value=0.5), photos(8, 16, 3), "whole numbers"),
        (image.RandomErasing(0, value=(1, 2)), photos(8, 16, 3), "2 channels"),
        (image.RandomErasing(), b"\xff\xd8", "Decode"),
    ],
)
def test_steps_say_what_they_need(step, pixels, message):
    with pytest.raises(SchemaError, match=message):
        step(pixels)


STEPS = (
    image.RandomCrop(14),
    image.RandAugment(),
    image.TrivialAugment(),
    image.AutoAugment(),
    image.ColorJitter(0.3, 0.3, 0.3, 0.1, random_order=True),
    image.GaussianBlur(5),
    image.Normalize(100, 50),
    image.ChannelsFirst(),
    image.RandomErasing(value="random"),
)


def test_fused_steps_give_the_results_of_steps_apart():
    fused = apart = fl.from_arrays({"image": photos(40, 16, 18, 3)})
    for step in STEPS:
        fused, apart = fused.transform("image", step, seed=1), apart.transform("image", step, seed=1).prefetch()
    assert fused.explain().count("transform(") == 1
    for ours, theirs in zip(fused.batch(8), apart.batch(8), strict=True):
        assert np.array_equal(ours["image"], theirs["image"])


@pytest.mark.parametrize("after_batch", [False, True])
def test_augmented_batches_resume_exactly(after_batch):
    def pipeline():
        rows, steps = fl.from_arrays({"image": photos(22, 16, 18, 3), "label": np.arange(22)}).shuffle(seed=0), STEPS
        steps = pickle.loads(pickle.dumps(steps))
        batches = rows.batch(4).transform("image", *steps) if after_batch else rows.transform("image", *steps).batch(4)
        return batches.transform("image", image.MixUpOrCutMix(num_classes=22))

    def flat(batches):
        return [(batch["image"].tobytes(), batch["label"].tobytes()) for batch in batches]

    dataset = pipeline()
    iterator, states, batches = iter(dataset), [], []
    for batch in iterator:
        batches += flat([batch])
        states.append(iterator.state_dict())
    for done, state in enumerate(states[:-1], 1):
        resumed = iter(pipeline())
        resumed.load_state_dict(state)
        assert flat(resumed) == batches[done:]
    assert not set(flat(dataset)) & set(batches)
