"""ColorJitter and Encode, against Pillow and colorsys."""

import colorsys
import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import feedline as fl
from feedline.image import _color

ENHANCERS = {"brightness": ImageEnhance.Brightness, "contrast": ImageEnhance.Contrast, "saturation": ImageEnhance.Color}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("name", ENHANCERS)
@pytest.mark.parametrize("shape", [(33, 17, 3), (1, 1, 3), (9, 5), (9, 5, 2), (9, 5, 4)])
def test_factors_agree_with_pillow(name, shape):
    image = noise(*shape)
    for factor in 0, 0.37, 1, 1.4, 3:
        expected = np.array(ENHANCERS[name](Image.fromarray(image)).enhance(factor))
        found = fl.image.ColorJitter(**{name: (factor, factor)})(image)
        # One level allows for builds of Pillow that fuse the multiplication and the addition.
        assert found.dtype == np.uint8 and found.shape == shape
        assert np.abs(found.astype(int) - expected).max() <= 1
    assert (image == noise(*shape)).all()


@pytest.mark.parametrize("turns", [-0.5, -0.2, -0.01, 0.01, 1 / 3, 0.5])
def test_hue_agrees_with_colorsys(turns):
    image = noise(20, 20, 3)
    image[0, :3] = [[0, 0, 0], [9, 9, 9], [255, 255, 0]]
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3).tolist()]
    expected = np.reshape([colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in hsv], image.shape)
    assert np.abs(fl.image.ColorJitter(hue=(turns, turns))(image) - expected).max() < 0.501
    np.testing.assert_allclose(_color.adjust_hue(image / 255, turns), expected / 255, atol=1e-9)


def test_floats_are_not_clipped():
    image = noise(4, 4, 3).astype(np.float32)
    np.testing.assert_allclose(_color.adjust_brightness(image, 3), image * 3)
    np.testing.assert_allclose(_color.adjust_saturation(image, 0)[..., 1], image @ [0.299, 0.587, 0.114], atol=0.01)


def test_rows_draw_from_the_whole_range_and_resume():
    greys = fl.from_arrays({"image": np.full((300, 1, 1, 3), 100, np.uint8)})
    step = pickle.loads(pickle.dumps(fl.image.ColorJitter(brightness=0.5)))
    dataset = greys.transform("image", step)
    rows = iter(dataset)
    first = next(rows)["image"]
    state = rows.state_dict()
    levels = [int(row["image"][0, 0, 0]) for row in rows]
    assert first.shape == (1, 1, 3) and 50 <= min(levels) < 56 and 144 < max(levels) < 150
    again = iter(dataset)
    again.load_state_dict(state)
    assert [int(row["image"][0, 0, 0]) for row in again] == levels


@pytest.mark.parametrize(
    "arguments",
    [{"brightness": -1}, {"contrast": (2, 1)}, {"hue": 0.6}, {"saturation": "ab"}, {"contrast": float("nan")}],
)
def test_jitter_checks_its_arguments(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        fl.image.ColorJitter(**arguments)


@pytest.mark.parametrize("step", ["ColorJitter", "Encode"])
def test_other_values_than_pixels_are_refused(step):
    for value, remedy in (b"abc", "Decode"), (np.zeros((2, 2, 3)), "Normalize"), (noise(3, 8, 8), "ChannelsFirst"):
        with pytest.raises(fl.SchemaError, match=remedy):
            getattr(fl.image, step)()(value)


@pytest.mark.parametrize("format", ["png", "WebP"])
@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 5), (7, 5, 1), (7, 5, 2), (70, 50, 4)])
def test_lossless_encoding(format, shape):
    image = noise(*shape)[::-1]
    opened = Image.open(io.BytesIO(fl.image.Encode(format)(image)))
    expected = Image.fromarray(image[..., 0] if shape[2:] == (1,) else image)
    assert opened.format == format.upper()
    assert opened.convert("RGBA").tobytes() == expected.convert("RGBA").tobytes()


@pytest.mark.parametrize("format", ["jpeg", "webp"])
@pytest.mark.parametrize("shape", [(32, 48, 3), (17, 9), (1, 1, 3)])
def test_lossy_encoding_is_as_faithful_as_pillow(format, shape):
    image = noise(*shape)[:, ::-1]
    for quality in 30, 90:
        Image.fromarray(image).save(expected := io.BytesIO(), format, quality=quality)
        found = io.BytesIO(fl.image.Encode(format, quality)(image))
        original = np.array(Image.fromarray(image).convert("RGB"), int)
        ours, pillows = (np.abs(original - Image.open(file).convert("RGB")).mean() for file in (found, expected))
        assert ours == pytest.approx(pillows, abs=1)


def test_encode_refuses_what_it_cannot_store():
    for arguments in ("gif",), ("jpeg", 0), ("jpeg", 101), ("png", 50):
        with pytest.raises(ValueError, match=r"format|quality"):
            fl.image.Encode(*arguments)
    with pytest.raises(fl.SchemaError, match="alpha"):
        fl.image.Encode()(noise(2, 2, 4))
    with pytest.raises(fl.SchemaError, match="16383"):
        fl.image.Encode("webp")(noise(1, 20000))
