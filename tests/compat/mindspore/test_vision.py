"""The MindSpore layer's vision transforms: fusion, the older modules, and deliberate differences."""

import pickle

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.dataset import vision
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
