"""The core's tone, filter, resize and warp kernels, at awkward sizes, against Pillow and plain NumPy."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline.compat.mindspore.dataset as ds
from feedline import _core
from feedline.compat.mindspore.dataset import vision

SHAPES = [(1, 1, 3), (1, 40), (37, 1, 3), (2, 2), (5, 7, 3), (33, 17), (48, 65, 3), (130, 97, 3)]


@pytest.fixture(params=[False, True], ids=["vector", "portable"])
def images(request):
    _core.force_portable(request.param)
    rng = np.random.default_rng(0)
    yield [rng.integers(20, 240, shape, np.uint8) for shape in SHAPES]
    _core.force_portable(False)


@pytest.mark.parametrize("method", ["BILINEAR", "BICUBIC"])
@pytest.mark.parametrize("size", [(1, 1), (3, 50), (33, 17), (16, 65), (150, 201)])
def test_resizing_a_pil_image_gives_exactly_pillows_pixels(images, method, size):
    rows = ds.GeneratorDataset(images, ["x"], shuffle=False)
    rows = rows.map([vision.ToPIL(), vision.Resize(size, vision.Inter[method])])
    for (result,), image in zip(rows.create_tuple_iterator(output_numpy=True), images, strict=True):
        np.testing.assert_array_equal(result, Image.fromarray(image).resize(size[::-1], Image.Resampling[method]))


@pytest.mark.parametrize(("cutoff", "ignore"), [(0, None), (10, None), (2.5, [20, 100]), (49, 239)])
def test_stretched_contrast_is_pillows(images, cutoff, ignore):
    for image in images:
        expected = ImageOps.autocontrast(Image.fromarray(image), cutoff, ignore)
        np.testing.assert_array_equal(vision.AutoContrast(cutoff, ignore)(image), expected)


@pytest.mark.parametrize(
    "transform",
    [
        vision.AdjustSharpness(0.3),
        vision.AdjustSharpness(1.9),
        vision.GaussianBlur((3, 9), (0.8, 2.0)),
        vision.GaussianBlur(23),
        vision.Solarize((60, 150)),
    ],
    ids=repr,
)
def test_bytes_and_floats_get_what_doubles_get(images, transform):
    for image in images:
        expected = transform(image.astype(np.float64))
        np.testing.assert_allclose(transform(image), expected.clip(0, 255), atol=0.501)
        np.testing.assert_allclose(transform(image.astype(np.float32)), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("method", [vision.Inter.NEAREST, vision.Inter.BILINEAR, vision.Inter.BICUBIC])
def test_quarter_turns_and_whole_shifts_only_move_pixels(images, dtype, method):
    for image in (each.astype(dtype) for each in images):
        np.testing.assert_array_equal(vision.Rotate(90, method, expand=True)(image), np.rot90(image))
        height, width = image.shape[:2]
        padded = np.pad(image, [(height, height), (width, width), (0, 0)][: image.ndim], constant_values=9)
        for across, down in (width // 3, -(height // 2)), (-width, 0), (0, height), (-(width // 2), 0):
            moved = vision.Affine(0, (across / width, down / height), 1, 0, method, 9)(image)
            np.testing.assert_array_equal(moved, padded[height - down :, width - across :][:height, :width])
