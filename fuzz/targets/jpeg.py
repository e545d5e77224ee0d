"""A region's top, left, height and width, then a JPEG. What the core does not decline must be libjpeg's pixels."""

import io
import itertools

import numpy as np
import simplejpeg
from common import decoded_part, on_each_path, outcome
from PIL import Image

import feedline as fl
from feedline.image._jpeg import _tidy

API_EVERY = 16
MOST_PIXELS = 1 << 18


def seeds():
    rng = np.random.default_rng(0)
    for subsampling, (height, width), quality in itertools.product(range(3), [(9, 7), (40, 35)], [20, 95]):
        picture = Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8)).resize((width, height))
        picture.save(file := io.BytesIO(), "JPEG", subsampling=subsampling, quality=quality, optimize=quality > 50)
        yield bytes([0, 0, height, width]) + file.getvalue()
        picture.convert("L").save(grey := io.BytesIO(), "JPEG", subsampling=subsampling, quality=quality)
        yield bytes([1, 2, height - 1, width - 3]) + grey.getvalue()
        yield bytes([height // 2, width // 2, height // 4, width // 4]) + file.getvalue()


def check_core(data):
    (top, left, height, width), jpeg = data[:4].ljust(4, b"\1"), data[4:]
    for (colorspace, channels), fast in itertools.product([("RGB", 3), ("GRAY", 1)], [False, True]):
        out = decoded_part(jpeg, (top, left, height, width), channels, MOST_PIXELS, fast)
        if out is not None:
            # simplejpeg raises at harmless oddities in the header, even when it is not strict.
            expected = simplejpeg.decode_jpeg(_tidy(jpeg), colorspace, fastdct=fast, fastupsample=False, strict=False)
            assert np.array_equal(out, expected[top : top + height, left : left + width])


def check_api(data):
    """The portable path has no decoder of its own, and asks libjpeg."""
    (_, _, height, width), jpeg = data[:4].ljust(4, b"\1"), b"\xff\xd8\xff" + data[7:]
    steps = fl.image.Decode(max_pixels=MOST_PIXELS), fl.image.CenterCrop((height % 48 + 1, width % 48 + 1))
    dataset = fl.from_source([{"image": jpeg}]).transform("image", *steps)
    (rows, error), (portable_rows, portable_error) = on_each_path(lambda: outcome(lambda: dataset))
    # libjpeg decodes further past the crop, and so may find damage that the core never reaches.
    if error or "cut short or damaged" not in str(portable_error):
        assert (rows, error) == (portable_rows, portable_error)
