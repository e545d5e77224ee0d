"""Many images at once give what NumPy gives for each, in whatever form their column comes."""

import sys

import numpy as np
import pytest

import feedline as fl
from feedline import _core, image
from tests.image.test_steps import MEAN, STD, assert_same, by_pillow, encoded, noise, results


@pytest.fixture(params=[False, True], ids=["vector", "portable"])
def each_path(request):
    _core.force_portable(request.param)
    yield
    _core.force_portable(False)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_among_crops_and_flips_is_numpys(mode, each_path):
    rng = np.random.default_rng(0)
    for case in range(60):
        channels, dtype = [(), (1,), (2,), (3,), (4,), (5,)][case % 6], ["uint8", "float32"][case // 6 % 2]
        images = [noise(*rng.integers(2, 70, 2), *channels, seed=row).astype(dtype) for row in range(3)]
        margin, vertical = int(rng.integers(1, 40)), bool(case % 5 % 2)
        side, fill = 2 * margin + 1, {"constant_values": 9} if mode == "constant" else {}
        steps = image.RandomFlip(1, vertical=vertical), image.Pad(margin, fill=9, mode=mode), image.CenterCrop(side)
        expected = []
        for pixels in images:
            wide = np.pad(
                np.flip(pixels, 1 - vertical), [(margin, margin)] * 2 + [(0, 0)] * len(channels), mode, **fill
            )
            top, left = ((length - side) // 2 for length in wide.shape[:2])
            part = np.atleast_3d(wide[top : top + side, left : left + side][:, ::-1])
            expected.append(((part.astype(np.float32) - 3) / np.float32(7)).transpose(2, 0, 1))
        assert_same(
            results(images, *steps, image.RandomFlip(1), image.Normalize(3, 7), image.ChannelsFirst()), expected
        )


def test_a_column_may_mix_types_channels_and_layouts_in_memory():
    unaligned = np.frombuffer(b"\0" + noise(6, 7, 3).astype(np.float32).tobytes(), np.float32, offset=1)
    images = [noise(6, 7, 3), noise(6, 7, 3)[::-1, ::-1], noise(9, 8), noise(9, 8, 1), unaligned.reshape(6, 7, 3)] * 2
    assert_same(results(images, image.RandomFlip(1)), [pixels[:, ::-1] for pixels in images])
    images[3] = np.zeros((4, 4), np.int32)
    with pytest.raises(fl.SchemaError, match=r"record 3.*uint8 or float32"):
        results(images, image.RandomFlip(1))


@pytest.mark.parametrize("batched", [False, True])
def test_draws_and_pixels_do_not_depend_on_the_block(batched, tune):
    def rows():
        ds = fl.from_arrays({"image": noise(48, 12, 14, 3)})
        steps = image.RandomCrop(12, 2), image.RandomResizedCrop(9), image.ColorJitter(0.4, 0.4, 0.4, 0.1)
        ds = (ds.batch(4) if batched else ds).transform("image", *steps, image.RandomFlip(), seed=1)
        return [row["image"] for row in ds]

    together = rows()
    tune(block_rows=1, optimize=False)
    assert_same(rows(), together)


def test_results_that_change_shape_midway_are_all_right(tune):
    tune(block_rows=2)
    images = [noise(8 if row < 40 else 9, 8, 3, seed=row) for row in range(64)]
    ds = fl.from_source([{"image": pixels} for pixels in images]).transform("image", image.RandomFlip(1)).batch(8)
    assert_same([pixels for batch in ds for pixels in batch["image"]], [pixels[:, ::-1] for pixels in images])


@pytest.mark.parametrize("schema", [None, {"image": "bytes"}])
def test_stored_files_of_many_kinds_decode_together_and_a_bad_one_fails_alone(tmp_path, schema, each_path):
    options = [{}, {"progressive": True}, {"format": "PNG"}, {"format": "BMP"}]
    files = [encoded(noise(20 + row, 27, *[3] * (row % 3 > 0), seed=row), **options[row % 4]) for row in range(24)]
    fl.from_source([{"image": data} for data in [*files[:9], files[0][:-50], *files[9:]]]).write_tfrecord(
        tmp_path / "a"
    )
    steps = image.CenterCrop(16), image.Normalize(MEAN, STD)
    ds = fl.read_tfrecord(tmp_path / "a", schema).transform("image", image.Decode(), *steps).skip_errors()
    with pytest.warns(fl.FeedlineWarning, match="record 9"):
        assert_same([row["image"] for row in ds], results(list(map(by_pillow, files)), *steps))


@pytest.mark.parametrize("form", ["stacked", "uneven", "JPEG"])
def test_python_calls_do_not_grow_with_the_images(form):
    def calls(count):
        images = [noise(16 + row % 5 * (form != "stacked"), 16, 3) for row in range(count)]
        column, step = np.stack(images) if form == "stacked" else np.fromiter(images, object), image.RandomCrop(16, 2)
        if form == "JPEG":
            column, step = np.array([encoded(pixels, form) for pixels in images], object), image.Decode()._fuse(step)
        step, events = step._fuse(image.RandomResizedCrop(8)), []
        sys.setprofile(lambda frame, *_: events.append(frame.f_globals.get("__name__", "")))
        try:
            step._apply(column, np.zeros((3, count), np.uint64))
        finally:
            sys.setprofile(None)
        # The garbage collector may run what earlier tests left.
        return sum(module.startswith("feedline.image") for module in events)

    if form == "JPEG" and not _core.use_vector_paths():
        pytest.skip("libjpeg decodes one image at a time")
    assert 0 < calls(40) == calls(10)
