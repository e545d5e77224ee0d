"""The MindSpore layer's vision transforms: fusion, the older modules, and deliberate differences."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.dataset import transforms, vision
from feedline.compat.mindspore.dataset.vision import c_transforms, py_transforms

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)


def mapped(operations, items):
    return ds.GeneratorDataset(items, ["x"], shuffle=False).map(operations, "x")


def results(dataset):
    return np.stack([x for (x,) in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)])


def test_a_training_list_is_one_step():
    operations = [vision.RandomCropDecodeResize(16), vision.RandomHorizontalFlip()]
    operations += [vision.Normalize([1.0] * 3, [2.0] * 3), vision.HWC2CHW()]
    dataset = mapped(operations, [vision.encode_jpeg(PIXELS)] * 6).batch(3)
    assert " + ".join(map(repr, operations)) in dataset.to_feedline().explain()
    assert results(dataset).shape == (2, 3, 3, 16, 16)


def test_a_fused_list_gives_the_pixels_of_its_parts():
    operations = [vision.Decode(), vision.Resize(24), vision.AdjustContrast(1.3), vision.CenterCrop((30, 20))]
    operations += [
        vision.VerticalFlip(),
        vision.GaussianBlur(3),
        vision.ToTensor(),
        vision.Normalize([0.5], [2], False),
    ]
    expected = data = vision.encode_png(PIXELS)
    for operation in operations:
        expected = pickle.loads(pickle.dumps(operation))(expected)
    np.testing.assert_array_equal(results(mapped(operations, [data] * 3).batch(3))[0], [expected] * 3)


def test_the_older_modules_keep_their_defaults():
    data, mean, std = vision.encode_png(PIXELS), [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
    older = [py_transforms.Decode(), py_transforms.ToTensor(), py_transforms.Normalize(mean, std)]
    expected = ((PIXELS / 255 - mean) / std).transpose(2, 0, 1)
    np.testing.assert_allclose(results(mapped(older, [data]))[0], expected, atol=1e-6)
    np.testing.assert_array_equal(c_transforms.Decode(True)(data), PIXELS)
    assert py_transforms.ToType(output_type=np.float16)(PIXELS).dtype == np.float16


def test_normalize_pad_adds_a_real_channel():
    padded = vision.NormalizePad([0] * 3, [1] * 3)(PIXELS)
    np.testing.assert_array_equal(padded, np.dstack([PIXELS, np.zeros((40, 56))]))


def test_erasing_leaves_its_input_alone():
    planes = np.ones((3, 20, 20), np.float32)
    erased = vision.RandomErasing(1.0, (0.25, 0.25), (1, 1), inplace=True)(planes)
    assert (erased == 0).sum() == 3 * 10 * 10
    assert planes.all()


def test_what_is_missing_is_named():
    with pytest.raises(NotImplementedError, match="DecodeVideo"):
        vision.DecodeVideo()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, "S"])
def test_encoded_images_come_in_any_type(dtype):
    data = vision.encode_png(PIXELS).tobytes()
    given = np.array([data]) if dtype == "S" else np.frombuffer(data, dtype)
    whole = vision.RandomCropDecodeResize((40, 56), (1, 1), (1.4, 1.4))
    for decode in vision.Decode(), vision.Decode(to_pil=True), whole:
        np.testing.assert_array_equal(decode(given), PIXELS)
        np.testing.assert_array_equal(results(mapped(decode, [given] * 3)), [PIXELS] * 3)


def test_a_subpolicy_applies_each_transform_by_its_own_probability():
    policy = [[(vision.Invert(), 0.5), (vision.VerticalFlip(), 0.5)], [(vision.HorizontalFlip(), 1.0)]]
    image = PIXELS[:2, :2]
    given = results(mapped(vision.RandomSelectSubpolicy(policy), [image] * 800))
    shares = [(image, 1), (255 - image, 1), (image[::-1], 1), (255 - image[::-1], 1), (image[:, ::-1], 4)]
    for expected, eighths in shares:
        assert abs((given == expected).all((1, 2, 3)).sum() - 100 * eighths) < 80
    for bad in [], [[]], [[(vision.Invert(), 2)]]:
        with pytest.raises(ValueError, match=r"policy|prob"):
            vision.RandomSelectSubpolicy(bad)


def test_the_implementation_decides_between_pillow_and_arrays():
    by_pillow = np.asarray(Image.fromarray(PIXELS).resize((14, 10), Image.BILINEAR))
    as_array, data = vision.Resize((10, 14))(PIXELS), vision.encode_png(PIXELS)

    class Open(transforms.PyTensorOperation):
        def __init__(self):
            self.implementation = ds.Implementation.PY

        def _execute_py(self, data):
            return Image.open(io.BytesIO(data))

    decode, resize = vision.Decode(), vision.Resize((10, 14))
    decode.implementation = ds.Implementation.PY
    for first in decode, Open():
        np.testing.assert_array_equal(results(mapped([first, resize], [data]))[0], by_pillow)
    resize.implementation = ds.Implementation.C
    np.testing.assert_array_equal(results(mapped([decode, resize], [data]))[0], as_array)


PIL_LISTS = {
    "bilinear": [vision.Resize(24), vision.CenterCrop((21, 29))],
    "bicubic": [vision.Resize((50, 23), vision.Inter.BICUBIC), vision.CenterCrop((53, 20))],
    "nearest": [vision.RandomResizedCrop(17, (1, 1), (1.4, 1.4), vision.Inter.NEAREST)],
    "colours": [vision.RandomGrayscale(1.0), vision.RandomRotation((30, 30)), vision.Grayscale(), vision.Equalize()],
    "list": [transforms.RandomApply([vision.Resize(9), vision.RandomVerticalFlip(1.0)], 1.0), vision.Pad(2)],
    "function": [vision.Resize(24), lambda image: image.rotate(180)],
}


@pytest.mark.parametrize("name", PIL_LISTS)
@pytest.mark.parametrize("channels", [0, slice(1), slice(3), [0, 1, 2, 0]], ids=["grey", "one", "RGB", "RGBA"])
def test_a_pil_list_gives_what_pillow_gives(name, channels):
    images = [np.ascontiguousarray(each[..., channels]) for each in (PIXELS, PIXELS[1:, 3:])]
    operations = [vision.ToPIL(), *PIL_LISTS[name]]
    given = mapped(operations, images).create_tuple_iterator(output_numpy=True)
    for (result,), image in zip(given, images, strict=True):
        expected = np.asarray(transforms.Compose(operations)(image))
        np.testing.assert_array_equal(result, expected)


def test_a_pil_list_is_one_step():
    operations = [vision.Decode(True), vision.RandomResizedCrop(16), vision.RandomColorAdjust(0.4), vision.ToTensor()]
    dataset = mapped([*operations, vision.Normalize([0.5], [0.2], False)], [vision.encode_jpeg(PIXELS)] * 6)
    assert dataset.to_feedline().explain().count(" + ") == 4
