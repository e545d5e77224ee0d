"""Which random transforms draw alike: all that do in MindSpore 2.10, but for those of unlike kinds."""

import random

import numpy as np
import pytest
from PIL import Image

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.dataset import transforms, vision

ROWS = 24
PIXELS = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)


@pytest.fixture(autouse=True)
def no_seed(monkeypatch):
    monkeypatch.setattr(_seeds, "chosen", None)


def source(*columns):
    return ds.NumpySlicesDataset({name: np.stack([PIXELS] * ROWS) for name in columns}, shuffle=False)


def corners(rows, column):
    if isinstance(rows, ds.Dataset):
        rows = rows.create_dict_iterator(num_epochs=1, output_numpy=True)
    return [int(row[column].flat[0]) for row in rows]


def assert_aligned(dataset):
    rows = list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))
    assert corners(rows, "image") == corners(rows, "mask")
    assert len(set(corners(rows, "image"))) > 1


def crop():
    return vision.RandomCrop(2)


def unchanged(*values):
    return values


ARRAY_LISTS = {
    "flip and crop": lambda: [vision.RandomHorizontalFlip(), crop()],
    "rotation": lambda: [vision.RandomRotation(90), vision.CenterCrop(4)],
    "apply": lambda: [transforms.RandomApply([crop(), vision.Resize(8)])],
    "choice": lambda: [transforms.RandomChoice([crop(), vision.CenterCrop(2)])],
    "subpolicy": lambda: [vision.RandomSelectSubpolicy([[(crop(), 1.0)], [(vision.VerticalFlip(), 0.5), (crop(), 1)]])],
    "after PIL": lambda: [vision.ToPIL(), vision.ToNumpy(), crop()],
}


@pytest.mark.parametrize("steps", ARRAY_LISTS.values(), ids=ARRAY_LISTS)
def test_seeded_array_transforms_keep_an_image_with_its_mask(steps):
    ds.config.set_seed(1)
    extra = [vision.RandomInvert(0.0), unchanged]
    assert_aligned(source("image", "mask").map([*extra, *steps()], "image").map(steps(), "mask"))
    assert_aligned(ds.zip((source("image").map(extra).map(steps()), source("mask").map(steps()))))
    assert corners(source("image").map(steps()), "image") == corners(source("mask").map(steps()), "mask")


def test_shuffled_inputs_of_a_zip_stay_paired_however_many_maps_each_has():
    ds.config.set_seed(1)
    images, masks = source("image").map(crop()), source("mask").map(unchanged).map(crop())
    assert_aligned(ds.zip((images.shuffle(5), masks.shuffle(5).map(np.copy))))


def test_files_of_other_kinds_stay_aligned(tmp_path):
    for name, kind in ("image", "png"), ("mask", "bmp"):
        (folder := tmp_path / name / "all").mkdir(parents=True)
        for number in range(ROWS):
            Image.fromarray(PIXELS).save(folder / f"{name}{number}.{kind}")
    ds.config.set_seed(1)
    nearest = {"interpolation": vision.Inter.NEAREST}
    images = ds.ImageFolderDataset(str(tmp_path / "image")).map(vision.RandomCropDecodeResize(4, **nearest))
    masks = ds.ImageFolderDataset(str(tmp_path / "mask"), decode=True).map(vision.RandomResizedCrop(4, **nearest))
    assert_aligned(ds.zip((images.project("image"), masks.project("image").rename("image", "mask"))))


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("first", [[], [unchanged]])
def test_a_map_of_two_columns_draws_once_for_both(seed, first):
    if seed:
        ds.config.set_seed(seed)
    steps = [*first, vision.RandomHorizontalFlip(), crop(), vision.RandomVerticalFlip()]
    both = source("image", "mask").map(steps, ["image", "mask"])
    assert_aligned(both)
    assert (corners(both, "image") == corners(source("image").map(steps), "image")) == bool(seed)


def test_without_a_seed_nothing_draws_alike():
    one = source("image").map(crop())
    rows = list(ds.zip((one, one.rename("image", "mask"))).create_dict_iterator(output_numpy=True))
    assert corners(rows, "image") != corners(rows, "mask")


PIL_LISTS = {
    "built in": lambda: [vision.ToPIL(), crop()],
    "list": lambda: [vision.ToPIL(), transforms.RandomApply([crop(), vision.Resize(8)], 0.8)],
    "row by row": lambda: [unchanged, vision.ToPIL(), crop()],
}


@pytest.mark.parametrize("steps", PIL_LISTS.values(), ids=PIL_LISTS)
def test_seeded_pil_transforms_draw_apart_but_repeat_with_the_seed(steps):
    def passes():
        ds.config.set_seed(1)
        one, other = source("image").map(steps()), source("mask").map(steps())
        zipped = list(ds.zip((one, other)).create_dict_iterator(num_epochs=1, output_numpy=True))
        return [corners(zipped, "image"), corners(zipped, "mask"), corners(one, "image"), corners(one, "image")]

    assert len(set(map(tuple, first := passes()))) == 4
    assert passes() == first


@pytest.mark.parametrize("steps", PIL_LISTS.values(), ids=PIL_LISTS)
def test_two_pil_views_resume(steps):
    def views():
        ds.config.set_seed(1)
        return iter(ds.zip((source("image").map(steps()), source("mask").map(steps()))).to_feedline())

    rows, resumed = views(), views()
    next(rows)
    resumed.load_state_dict(rows.state_dict())
    rest = list(rows)
    assert corners(resumed, "mask") == corners(rest, "mask") != corners(rest, "image")


def test_pil_transforms_in_seeded_processes_draw_alike():
    ds.config.set_seed(1)
    rows = source("image", "mask")
    for column in "image", "mask":
        rows = rows.map([vision.ToPIL(), crop()], column, num_parallel_workers=2, python_multiprocessing=True)
    assert_aligned(rows)


def test_eager_calls():
    assert len({crop()(PIXELS).flat[0] for _ in range(ROWS)}) > 1
    ds.config.set_seed(1)
    transform, picture = crop(), Image.fromarray(PIXELS)
    assert len({each(PIXELS).flat[0] for each in [transform, crop(), transforms.Compose([crop()])] * 4}) == 1
    assert len({transform(picture).tobytes() for _ in range(ROWS)}) > 1

    def with_one_seed(*images):
        seed, results = random.random(), []
        for image in images:
            random.seed(seed)
            results.append(transform(Image.fromarray(image)))
        return tuple(results)

    assert_aligned(source("image", "mask").map(with_one_seed, ["image", "mask"]))


def test_calls_in_a_function_agree_within_a_row_and_differ_between_rows():
    ds.config.set_seed(1)
    transform = crop()
    assert_aligned(source("image", "mask").map(lambda *pair: tuple(map(transform, pair)), ["image", "mask"]))
    assert_aligned(source("image", "mask").map(lambda x: crop()(x), "image").map(lambda x: crop()(x), "mask"))

    class Pairs(list):
        def __getitem__(self, index):
            return transform(PIXELS), transform(PIXELS)

    assert_aligned(ds.GeneratorDataset(Pairs(range(ROWS)), ["image", "mask"]))
    assert_aligned(ds.GeneratorDataset(lambda: (Pairs()[n] for n in range(ROWS)), ["image", "mask"]))


def test_unlike_transforms_and_the_parts_of_a_list_draw_apart():
    ds.config.set_seed(1)
    flips = [vision.RandomHorizontalFlip(), vision.RandomVerticalFlip()]
    assert len(set(corners(source("image").map(flips), "image"))) == 4
    nested = transforms.RandomApply([vision.HorizontalFlip(), transforms.RandomApply([vision.VerticalFlip()])])
    assert len(set(corners(source("image").map(nested), "image"))) == 3


def first_rows(count):
    return source("image").take(count)


SAME_POSITIONS = {
    "skip": lambda: (source("image") + first_rows(3)).skip(3),
    "concat": lambda: first_rows(5) + first_rows(ROWS - 5),
    "filter": lambda: (first_rows(1).map(np.zeros_like) + source("image")).filter(np.any),
    "sampler": lambda: ds.NumpySlicesDataset({"image": PIXELS[None]}, sampler=[0] * ROWS),
    "shuffled": lambda: ds.NumpySlicesDataset({"image": np.stack([PIXELS] * ROWS)}),
    "generator": lambda: ds.GeneratorDataset(lambda: iter([PIXELS] * (ROWS + 1)), "image").skip(1),
}


@pytest.mark.parametrize("images", SAME_POSITIONS.values(), ids=SAME_POSITIONS)
def test_seeded_draws_follow_the_position_at_the_map(images):
    ds.config.set_seed(1)
    assert_aligned(pairs := ds.zip((images().map(crop()), source("mask").map(crop()))))
    rows, resumed = iter(native := pairs.to_feedline().epoch(0)), iter(native)
    for _ in range(7):
        next(rows)
    resumed.load_state_dict(rows.state_dict())
    assert corners(resumed, "image") == corners(pairs, "mask")[7:]


@pytest.mark.parametrize("finish", [lambda rows: rows, lambda rows: rows.skip(1)], ids=["streamed", "by position"])
def test_a_repeat_between_two_maps_keeps_them_aligned_and_draws_anew(finish):
    ds.config.set_seed(1)
    rows = source("image", "mask").map(crop(), "image").repeat(2).map(crop(), "mask")
    assert_aligned(finish(rows))
    assert corners(rows, "image")[:ROWS] != corners(rows, "image")[ROWS:]


def test_the_parts_of_a_shuffled_dataset_draw_anew_and_stay_aligned():
    ds.config.set_seed(1)
    rows = source("image", "mask").shuffle(ROWS).map(crop(), "image").map(crop(), "mask")
    for part in rows.take(10), rows.skip(10):
        assert_aligned(part)
        epochs = part.create_dict_iterator(num_epochs=2, output_numpy=True)
        assert sorted(corners(epochs, "image")) != sorted(corners(epochs, "image"))
