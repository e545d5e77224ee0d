"""The image steps against Pillow and NumPy, and fused against one by one."""

import io
import itertools
import pickle

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import feedline as fl
from feedline import _core, image
from feedline.image._geometry import Resample
from feedline.image._lazy_images import Sampling

SIZES = [(1, 1), (1, 9), (7, 1), (13, 17), (37, 22), (64, 101)]
MEAN, STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


@pytest.fixture
def portable():
    yield _core.force_portable
    _core.force_portable(False)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encoded(pixels, format="JPEG", **options):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, format, **options)
    return out.getvalue()


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def dataset(values, *steps, seed=0):
    return fl.from_source([{"image": value} for value in values]).transform("image", *steps, seed=seed)


def results(values, *steps):
    return [row["image"] for row in dataset(values, *steps)]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_float_resizing_is_within_a_thousandth_of_a_level_of_pillow(method):
    for source, (height, width) in itertools.product(SIZES, SIZES):
        pixels = noise(*source).astype(np.float32)
        expected = Image.fromarray(pixels).resize((width, height), Image.Resampling[method.upper()])
        np.testing.assert_allclose(image.Resize((height, width), method)(pixels), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_uint8_resizing_is_within_one_level_of_pillow(method):
    for source, (height, width) in itertools.product(SIZES, SIZES):
        # Pillow clips between its two passes, so the values leave room for bicubic's overshoot.
        pixels = noise(*source, 3) // 2 + 64
        expected = Image.fromarray(pixels).resize((width, height), Image.Resampling[method.upper()])
        found = image.Resize((height, width), method)(pixels)
        assert found.dtype == np.uint8
        assert np.abs(found.astype(int) - expected).max() <= 1


def test_uint8_is_the_float_result_rounded_and_clipped():
    pixels, resize = noise(20, 31, 3), image.Resize((47, 50), "bicubic")
    exact = resize(pixels.astype(np.float32))
    assert exact.min() < 0 < 255 < exact.max()
    # Floats are summed in another order, so a tie may go either way.
    assert resize(pixels).dtype == np.uint8 and np.abs(resize(pixels) - exact.clip(0, 255)).max() < 0.5001


def test_nearest_takes_the_pixel_under_each_centre():
    pixels = noise(13, 17, 2)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in [(13, 5), (17, 40)])
    assert_same([image.Resize((5, 40), "nearest")(pixels)], [pixels[rows][:, columns]])


def test_plain_bilinear_matches_recorded_tensorflow_results():
    pixels = (np.arange(35, dtype=np.float32) ** 2 % 23).reshape(5, 7)
    recorded = [
        [[13.0]],
        [[6.6667, 5.6667], [14.25, 12.5], [7.25, 8.5833]],
        [
            [2.25, 9.9167, 12.0833, 9.6111, 8.25, 8.4444, 6.5556, 6.4167, 9.25],
            [3.5, 3.8333, 2.5556, 1.75, 5.25, 5.8333, 7.5278, 10.3333, 13.5],
        ],
        [
            [0.6667, 9.0, 5.6667],
            [7.7143, 8.4286, 6.2381],
            [13.8571, 9.4286, 8.6667],
            [16.0, 13.0, 13.6667],
            [6.0, 4.4286, 12.0],
            [5.1429, 8.2857, 9.619],
            [9.3333, 18.0, 7.3333],
        ],
    ]
    for expected in recorded:
        found = image.Resize(np.shape(expected), antialias=False)(pixels)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling("bilinear"), [0.5, 2.5]),
        (Sampling("bilinear", "origin"), [0, 2]),
        (Sampling("bilinear", "corners"), [0, 3]),
        (Sampling("area"), [0.5, 2.5]),
        (Sampling("sharp_bicubic"), [0.40625, 2.59375]),
    ],
)
def test_other_grids_and_filters_without_rounding(sampling, expected):
    found = Resample((1, 2), sampling._replace(to_float=True))(np.arange(4, dtype=np.uint8)[np.newaxis])
    assert_same([found], [np.float32([expected])])


def test_one_number_is_the_shorter_side():
    assert [image.Resize(10)(noise(*size, 3)).shape for size in [(20, 45), (45, 20)]] == [(10, 22, 3), (22, 10, 3)]


@pytest.mark.parametrize("shape", [(9, 12), (9, 12, 1), (9, 12, 3), (9, 12, 6)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_steps_match_numpy(shape, dtype):
    pixels = noise(*shape).astype(dtype)[::-1, ::-1]
    floats, margins = pixels.astype(np.float32), [(1, 2), (3, 20), (0, 0)][: len(shape)]
    cases = [
        (image.CenterCrop((4, 5)), pixels[2:6, 3:8]),
        (image.RandomFlip(1), pixels[:, ::-1]),
        (image.RandomFlip(1, vertical=True), pixels[::-1]),
        (image.RandomFlip(0), pixels),
        (image.Pad((1, 2, 3, 20), fill=7), np.pad(pixels, margins, constant_values=7)),
        *((image.Pad((1, 2, 3, 20), mode=m), np.pad(pixels, margins, m)) for m in ["edge", "reflect", "symmetric"]),
        (image.Rescale(0.3, -1), floats * np.float32(0.3) - 1),
        (image.Normalize(3.3, 0.7), (floats - np.float32(3.3)) / np.float32(0.7)),
        (image.ChannelsFirst(), np.atleast_3d(pixels).transpose(2, 0, 1)),
    ]
    for step, expected in cases:
        assert_same([step(pixels), pickle.loads(pickle.dumps(step))(pixels)], [expected] * 2)
        ds = fl.from_arrays({"image": np.stack([pixels] * 5)}).transform("image", step)
        assert_same([row["image"] for row in ds], [expected] * 5)
        assert ds.schema["image"] == f"{expected.dtype}[{','.join(map(str, expected.shape))}]"


def test_constants_for_each_channel():
    pixels = noise(5, 6, 3)
    assert_same([image.Normalize(MEAN, STD)(pixels)], [(pixels - np.float32(MEAN)) / np.float32(STD)])
    assert image.Pad(1, fill=(1, 2, 3))(pixels)[-1, 2].tolist() == [1, 2, 3]


def test_a_value_that_is_not_a_number_spoils_only_its_neighbours():
    pixels = np.ones((8, 8, 3), np.float32)
    pixels[0, 0, 1] = np.nan
    assert np.argwhere(np.isnan(image.Resize(4)(pixels))).tolist() == [[0, 0, 1]]


def test_random_crops_reach_every_place_evenly():
    pixels = np.arange(1, 7, dtype=np.uint8).reshape(2, 3)
    counts = np.bincount(np.ravel(results([pixels] * 1800, image.RandomCrop(1, (0, 1, 0, 0)))))
    assert np.abs(counts - [600, *[200] * 6]).max() < 60


def test_random_resized_crops_keep_to_scale_and_ratio():
    places = np.dstack(np.mgrid[:200, :240]).astype(np.uint8)
    crops = np.array(results([places] * 200, image.RandomResizedCrop(240, (0.2, 0.4), (0.5, 2), "nearest")), int)
    height, width = (crops[:, -1, -1] - crops[:, 0, 0] + 1).T
    for values, low, high in [(height * width / (200 * 240), 0.2, 0.4), (width / height, 0.5, 2)]:
        assert (values.min(), values.max()) == pytest.approx((low, high), rel=0.07)
    thin = noise(3, 200)
    assert_same([image.RandomResizedCrop((3, 4), (0.9, 1))(thin)], [thin[:, 98:102]])


def test_randomness_follows_the_seed_and_the_epoch():
    def flips(seed, epoch):
        ds = dataset([np.uint8([[0, 1]])] * 400, image.RandomFlip(0.25), seed=seed)
        return [int(row["image"][0, 0]) for row in ds.epoch(epoch)]

    assert flips(1, 0) == flips(1, 0) != flips(1, 1) != flips(2, 1)
    assert 70 < sum(flips(1, 0)) < 130


def photos():
    options = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"progressive": True}, {"format": "PNG"}]
    return [encoded(noise(40 + 7 * i, 99 - 5 * i, 3, seed=i), **options[i % 5]) for i in range(10)]


STEPS = [
    image.Resize(33),
    image.Resize((41, 29), "bicubic", antialias=False),
    image.Resize((30, 35), "nearest"),
    Resample((28, 31), Sampling("lanczos3", antialias=True, to_float=True)),
    image.RandomResizedCrop(27),
    image.RandomCrop(24, 2, mode="reflect"),
    image.RandomCrop(24),
    image.CenterCrop(24),
    image.RandomFlip(),
    image.RandomFlip(vertical=True),
    image.Pad(3),
    image.Rescale(),
    image.Normalize(0.4, 0.3),
]


@pytest.mark.parametrize("seed", range(60))
def test_fusion_threads_blocks_and_vector_paths_change_nothing(seed, tune, portable):
    rng = np.random.default_rng(seed)
    decode = image.Decode(["RGB", "RGB", "L", "RGBA", None][seed % 5], min_side=[None, None, 24][seed % 3])
    steps = [decode, *rng.choice(STEPS, rng.integers(1, 6)), *[image.ChannelsFirst()] * (seed % 2)]
    fused = results(photos(), *steps)
    tune(optimize=False, threads=1, block_rows=3)
    assert_same(results(photos(), *steps), fused)
    portable(True)
    assert_same(results(photos(), *steps), fused)


def test_the_training_pipeline_is_one_stage_with_a_known_type(tune):
    steps = image.Decode(), image.RandomResizedCrop(16), image.RandomFlip(), image.Normalize(MEAN, STD)
    ds = dataset(photos(), *steps)
    assert " + ".join(map(repr, steps)) in ds.explain()
    assert ds.schema["image"] == "float32[16,16,3]"
    batches = [batch["image"] for batch in ds.batch(4)]
    tune(optimize=False)
    assert_same(np.concatenate(batches), results(photos(), *steps))


def test_any_part_of_a_jpeg_has_exactly_pillows_pixels():
    rng = np.random.default_rng(0)
    for case in range(300):
        size = rng.integers(1, 70, 2)
        options = {"quality": int(rng.integers(1, 101)), "subsampling": case % 3, "optimize": case % 2}
        data = encoded(noise(*size, 3, seed=case), **options)
        crop = image.RandomCrop(rng.integers(1, size + 1))
        assert_same(results([data] * 3, image.Decode(), crop), results([by_pillow(data)] * 3, crop))


def test_damaged_jpegs_end_the_same_way_on_every_cpu(portable):
    def outcome(data):
        try:
            return image.Decode(max_pixels=10**5)(data).tobytes()
        except fl.FeedlineError as error:
            return str(error)

    rng = np.random.default_rng(0)
    for case in range(600):
        data = bytearray(encoded(noise(20, 27, 3), subsampling=case % 3, optimize=case % 2))
        data[rng.integers(len(data))] = rng.integers(256)
        portable(False)
        quick = outcome(bytes(data))
        portable(True)
        assert outcome(bytes(data)) == quick


def test_a_cut_image_is_an_error_even_where_the_crop_misses_the_cut():
    whole = encoded(noise(200, 64, 3))
    ds = dataset([whole, whole[:-200], b"", whole], image.Decode(), image.CenterCrop(8))
    with pytest.raises(fl.FeedlineError, match="cut short"):
        list(ds)
    with pytest.warns(fl.FeedlineWarning):
        assert len(list(ds.skip_errors())) == 2


def test_damage_below_the_crop_spoils_no_pixel_and_decode_alone_finds_it(portable):
    whole = encoded(noise(200, 64, 3))
    mended = whole[:-200] + whole[-2:]
    for plain_code in False, True:
        portable(plain_code)
        steps = image.Decode(), image.CenterCrop(8)
        assert_same(results([mended], *steps), results([whole], *steps))
        with pytest.raises(fl.FeedlineError, match="cut short or damaged"):
            results([mended], image.Decode())


@pytest.mark.parametrize("after", [(), (image.CenterCrop(8),)])
def test_records_decode_without_a_schema(tmp_path, after):
    photo, path = encoded(noise(20, 27, 3)), tmp_path / "photos.tfrecord"
    fl.from_source([{"image": [photo] * count} for count in (1, 1, 2)]).write_tfrecord(path)
    rows = iter(fl.read_tfrecord(path).transform("image", image.Decode(), *after))
    assert_same([next(rows)["image"], next(rows)["image"]], results([by_pillow(photo)] * 2, *after or [image.Pad(0)]))
    with pytest.raises(fl.SchemaError, match=r"record 2.*one encoded image in each row; got a list of 2"):
        next(rows)


def test_orientation_is_applied_before_cropping():
    exif = Image.Exif()
    exif[0x0112] = 6
    data, crop = encoded(noise(30, 50, 3), exif=exif), image.CenterCrop(11)
    assert_same(results([data], image.Decode(), crop), [crop(by_pillow(data))])
    assert_same(results([data], image.Decode(orient=True), crop), [crop(np.rot90(by_pillow(data), -1))])


def test_min_side_picks_the_smallest_scale_that_is_large_enough():
    data = encoded(noise(100, 161, 3))
    shapes = [image.Decode(min_side=side)(data).shape[:2] for side in (12, 25, 26, 51)]
    assert shapes == [(13, 21), (25, 41), (50, 81), (100, 161)]


@pytest.mark.parametrize(
    ("step", "value", "message"),
    [
        (image.Resize(4), b"\xff\xd8", "Decode"),
        (image.Resize(4), np.zeros((4, 4)), "uint8 or float32"),
        (image.Resize(4), noise(0, 4), "at least one pixel"),
        (image.Resize(256), noise(1, 60000), "would grow"),
        (image.CenterCrop(5), noise(4, 9), "Resize or Pad"),
        (image.RandomCrop(5), noise(9, 4), "Resize or Pad"),
        (image.Normalize(MEAN, STD), noise(3, 4, 4), "3 channels"),
        (image.Pad(1, fill=0.5), noise(4, 4), "whole numbers"),
        (image.Decode(), noise(4, 4), "must be bytes"),
    ],
)
def test_an_unfit_value_is_explained(step, value, message):
    with pytest.raises(fl.SchemaError, match=message):
        results([value], step)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: image.Resize(0), "size"),
        (lambda: image.Resize(2.5), "size"),
        (lambda: image.Resize(4, "cubic"), "method"),
        (lambda: image.CenterCrop((1, 2, 3)), "size"),
        (lambda: image.RandomResizedCrop(4, scale=(1, 0.5)), "scale"),
        (lambda: image.RandomFlip(2), "probability"),
        (lambda: image.Pad((1, 2, 3)), "padding"),
        (lambda: image.Normalize(0, 0), "std"),
        (lambda: image.Normalize((1, 2), STD), "channels"),
        (lambda: image.Rescale(float("nan")), "scale"),
        (lambda: image.Decode("BGR"), "mode"),
        (lambda: image.Decode(orient="no"), "orient"),
    ],
)
def test_arguments_are_checked(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_repr_builds_the_same_step():
    for step in [*STEPS[:3], *STEPS[4:], image.Decode("L", min_side=3), image.ChannelsFirst()]:
        assert repr(eval(repr(step), dict(vars(image)))) == repr(step)
    assert repr(image.Resize(4, "bicubic")) == "Resize(size=4, method='bicubic', antialias=True)"


def test_any_part_of_a_jpeg_has_exactly_libjpegs_greys():
    rng = np.random.default_rng(0)
    for case in range(120):
        size, (stored, mode) = rng.integers(1, 70, 2), [((), "L"), ((), "RGB"), ((3,), "L")][case % 3]
        data = encoded(noise(*size, *stored, seed=case), quality=int(rng.integers(1, 101)), subsampling=case // 3 % 3)
        crop = image.RandomCrop(rng.integers(1, size + 1))
        expected = simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode, fastdct=False)
        assert_same(results([data] * 3, image.Decode(mode), crop), results([expected] * 3, crop))
