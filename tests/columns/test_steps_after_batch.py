"""Built-in steps after `batch`, against NumPy and against the same steps before it."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl

GREY = np.random.default_rng(0).integers(0, 256, (10, 12, 9), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (10, 12, 9, 3), np.uint8)
MIRROR = fl.image.RandomFlip(1)
BATCHINGS = {
    "batch": lambda ds: ds.batch(4),
    "batch of one": lambda ds: ds.batch(1),
    "bucket": lambda ds: ds.bucket("image", [100], 4),
    "map": lambda ds: ds.batch(4).map(dict),
    "function": lambda ds: ds.batch(4).transform("image", np.copy),
    "rename": lambda ds: ds.rename(image="x").batch(4).rename(x="image").cache(),
    "zip": lambda ds: fl.zip([fl.from_arrays({"step": np.arange(3)}), ds.batch(4)]),
    "concat": lambda ds: fl.concat([ds.take(5).batch(2), ds.skip(5).batch(4)]),
    "twice": lambda ds: ds.batch(2).batch(5),
    "twice, with a map": lambda ds: ds.batch(2).map(dict).batch(5),
    "twice, undone once": lambda ds: ds.batch(2).batch(5).unbatch(),
}
STEPS = [
    (fl.image.Resize((5, 7)),),
    (fl.image.RandomFlip(1, vertical=True),),
    (fl.image.Pad(2), fl.image.CenterCrop(11), fl.image.Normalize(3, 2), fl.image.ChannelsFirst(), fl.image.Rescale()),
    (fl.image.Rescale(),),
    (fl.image.ColorJitter(contrast=(0.5, 0.5)),),
    (fl.image.Encode("png"), fl.image.Decode(None), MIRROR),
]


def images(ds):
    return [row["image"] for row in ds]


def same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("steps", STEPS, ids=lambda steps: type(steps[0]).__name__)
def test_the_result_is_that_of_the_steps_before_batch(pixels, batching, steps):
    ds, batched = fl.from_arrays({"image": pixels}), BATCHINGS[batching]
    same(images(batched(ds).transform("image", *steps)), images(batched(ds.transform("image", *steps))))


@pytest.mark.parametrize("vertical", [False, True])
def test_each_image_has_its_own_draw_and_keeps_its_place(vertical):
    pixels = np.tile(GREY, (8, 1, 1))
    ds = fl.from_arrays({"image": pixels}).batch(40).transform("image", fl.image.RandomFlip(vertical=vertical), seed=1)
    found = np.concatenate(images(ds.epoch(0)))
    kept, flipped = ((found == each).all((1, 2)) for each in (pixels, np.flip(pixels, 1 if vertical else 2)))
    assert (kept ^ flipped).all()
    assert 10 < kept[:40].sum() < 30
    assert (kept[:40] != kept[40:]).any()
    assert (found != np.concatenate(images(ds.epoch(1)))).any()


def test_draws_are_the_same_fused_apart_and_resumed():
    ds = fl.from_arrays({"image": COLOUR}).batch(4)
    crop, flip = fl.image.RandomCrop(6), fl.image.RandomFlip()
    fused = ds.transform("image", crop, flip).epoch(0)
    expected = images(fused)
    same(images(ds.transform("image", crop).transform("image", flip)), expected)
    first, second = iter(fused), iter(fused)
    next(first)
    second.load_state_dict(first.state_dict())
    same(images(second), expected[1:])


def test_the_schema_has_the_batch_axis():
    ds = fl.from_arrays({"image": GREY}).batch(4, drop_remainder=True)
    assert str(ds.transform("image", fl.image.Resize((5, 7)), fl.image.Rescale()).schema["image"]) == "float32[4,5,7]"


def test_encoded_images_of_many_sizes():
    ds = fl.from_arrays({"image": [png(COLOUR[at, at:]) for at in range(4)]})
    steps = fl.image.Decode(), fl.image.ColorJitter(), fl.image.Resize((4, 4))
    same(images(ds.batch(2).transform("image", *steps)), images(ds.transform("image", *steps).batch(2)))
    with pytest.raises(fl.SchemaError, match="before batch"):
        list(ds.batch(2).transform("image", fl.image.Decode()))


def test_a_bad_image_is_named_by_its_place_in_the_batch():
    ds = fl.from_arrays({"image": [png(GREY[0])] * 5 + [b"junk"]}).batch(3).transform("image", fl.image.Decode())
    with pytest.raises(fl.FeedlineError, match="record 3: row 2 of the batch"):
        list(ds)


def test_rows_that_are_single_images_again():
    ds = fl.from_arrays({"image": COLOUR}).batch(5)
    for rows in ds.unbatch(), ds.flat_map(lambda batch: [{"image": each} for each in batch["image"]]):
        same(images(rows.transform("image", MIRROR)), COLOUR[:, :, ::-1])
    mosaics = ds.transform("image", np.concatenate)
    same(images(mosaics.transform("image", MIRROR)), COLOUR.reshape(2, 60, 9, 3)[:, :, ::-1])


def test_a_shape_that_may_be_a_batch_or_an_image_is_refused():
    narrow = fl.from_arrays({"image": GREY[..., :3]}).batch(5)
    same(images(narrow.transform("image", MIRROR)), GREY[..., 2::-1].reshape(2, 5, 12, 3))
    echoed = fl.from_arrays({"image": GREY}).batch(5).flat_map(lambda batch: [batch, batch])
    for ds in narrow.map(dict), echoed:
        with pytest.raises(fl.SchemaError, match="before batch"):
            list(ds.transform("image", MIRROR))


def test_flat_images_can_be_rescaled():
    ds = fl.from_arrays({"image": GREY.reshape(10, -1)}).batch(10)
    same(images(ds.transform("image", fl.image.Rescale(2))), [GREY.reshape(10, -1) * np.float32(2)])
    with pytest.raises(fl.SchemaError, match="H x W"):
        list(ds.transform("image", fl.image.RandomFlip(1, vertical=True)))


def test_a_step_after_channels_first_is_refused():
    with pytest.raises(ValueError, match="before ChannelsFirst"):
        fl.from_arrays({"image": GREY}).batch(2).transform("image", fl.image.ChannelsFirst(), MIRROR)


def test_texts():
    vocabulary, ds = fl.text.Vocabulary("ab"), fl.from_arrays({"text": ["ab", "b", "?aba"]}).batch(2)
    found = [batch["text"].tolist() for batch in ds.transform("text", vocabulary.encoder(3))]
    assert found == [[[2, 3, 0], [3, 0, 0]], [[1, 2, 3]]]
    with pytest.raises(fl.SchemaError, match="before batch"):
        list(ds.transform("text", vocabulary.encoder()))


@pytest.mark.parametrize(("name", "axis"), [("VerticalFlip", 1), ("HorizontalFlip", 2)])
def test_a_flip_in_the_mindspore_layer_keeps_the_order_of_a_grey_batch(name, axis):
    from feedline.compat.mindspore import dataset

    images = np.arange(4 * 6 * 8, dtype=np.uint8).reshape(4, 6, 8)
    batches = dataset.NumpySlicesDataset({"image": images}, shuffle=False).batch(4)
    ((flipped,),) = batches.map(getattr(dataset.vision, name)(), "image").create_tuple_iterator(output_numpy=True)
    assert (flipped == np.flip(images, axis)).all()
