"""MixUp and CutMix, against NumPy."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import image
from feedline.errors import PlanError, SchemaError

CLASSES = 6
EYE = np.eye(CLASSES)


def dataset(count, *shape, dtype=np.float32):
    """Neighbours differ in their labels, and in every pixel."""
    rows = np.arange(count)
    pixels = np.random.default_rng(0).integers(0, 40, (count, *shape)) + (rows % CLASSES * 40).reshape(
        -1, *[1] * len(shape)
    )
    return fl.from_arrays({"image": pixels.astype(dtype), "label": rows % CLASSES, "row": rows})


def pairs(batches, step):
    """Each batch before and after, and the share that the labels say its images have kept."""
    for before, after in zip(batches, batches.transform("image", step, seed=0), strict=True):
        assert np.array_equal(before["row"], after["row"])
        assert (after["image"].dtype, after["label"].dtype) == (before["image"].dtype, np.float32)
        kept, own = after["label"][0, before["label"][0]], EYE[before["label"]]
        np.testing.assert_allclose(after["label"], kept * own + (1 - kept) * np.roll(own, 1, axis=0), atol=1e-6)
        yield before["image"], after["image"], float(kept)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64, np.int16])
@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3), (3, 8, 9)])
def test_mixup_blends_images_as_it_does_labels(dtype, shape):
    for before, after, kept in pairs(dataset(23, *shape, dtype=dtype).batch(5), image.MixUp(num_classes=CLASSES)):
        expected = kept * before + (1 - kept) * np.roll(before, 1, axis=0)
        np.testing.assert_allclose(after, expected, atol=1e-4 if after.dtype.kind == "f" else 0.501)


@pytest.mark.parametrize("alpha", [0.2, 1, 4])
def test_mixup_draws_from_a_beta_distribution(alpha):
    step = image.MixUp(alpha=alpha, num_classes=CLASSES)
    shares = [
        batch["label"][0].max(where=EYE[2 * at % CLASSES] > 0, initial=0)
        for at, batch in enumerate(dataset(1200, 1, 1).batch(2).transform("image", step, seed=0))
    ]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.05)
    assert np.var(shares) == pytest.approx(1 / (8 * alpha + 4), rel=0.15)


@pytest.mark.parametrize(
    ("shape", "planar", "stated"),
    [((12, 17), False, None), ((12, 17, 3), False, None), ((3, 12, 17), True, None), ((9, 12, 17), True, True)],
)
def test_cutmix_weighs_labels_by_the_true_area(shape, planar, stated):
    shares, step = set(), image.CutMix(num_classes=CLASSES, channels_first=stated)
    for before, after, kept in pairs(dataset(120, *shape, dtype=np.uint8).batch(4), step):
        pasted = before != after
        assert np.array_equal(after, np.where(pasted, np.roll(before, 1, axis=0), before))
        planes = (pasted if planar else np.moveaxis(pasted.reshape(4, 12, 17, -1), 3, 1)).reshape(-1, 12, 17)
        assert (planes == np.outer(planes[0].any(axis=1), planes[0].any(axis=0))).all()
        assert kept == pytest.approx(1 - pasted.mean(), abs=1e-6)
        shares.add(kept)
    assert len(shares) > 15


def test_one_of_the_two_is_chosen_for_each_batch():
    step = image.MixUpOrCutMix(num_classes=CLASSES, cutmix_share=0.25, p=0.8)
    same = np.array([(before == after).mean() for before, after, _ in pairs(dataset(600, 30, 30).batch(2), step)])
    np.testing.assert_allclose([(same == 1).mean(), (same == 0).mean()], [0.2, 0.6], atol=0.08)


def test_labels_of_each_form_are_smoothed():
    images, ids = np.zeros((4, 5, 5, 3), np.uint8), np.array([0, 2, 5, 2])
    for labels in ids, ids[:, np.newaxis], EYE[ids], ids.astype(np.float32), ids.tolist():
        _, soft = image.CutMix(num_classes=CLASSES, label_smoothing=0.3, p=0)(images, labels)
        np.testing.assert_allclose(soft, EYE[ids] * 0.7 + 0.05, atol=1e-6)
    np.testing.assert_allclose(image.MixUp(label_smoothing=0.1)(images, EYE[ids])[1].sum(axis=1), 1, atol=1e-6)


def test_a_source_with_class_names_needs_no_count(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name / "1.png")
    rows = fl.read_image_folder(tmp_path).transform("image", image.Decode(), image.Resize((6, 6))).rename(label="y")
    mixed = rows.batch(2, drop_remainder=True).transform("image", image.MixUp(labels="y"))
    assert mixed.schema["y"] == "float32[2,3]"
    assert mixed[0]["y"].shape == (2, 3)


def test_mistakes_are_named():
    rows = dataset(8, 8, 8, 3)
    with pytest.raises(PlanError, match="after batch"):
        rows.transform("image", image.MixUp(num_classes=CLASSES))
    with pytest.raises(SchemaError, match="after batch"):
        rows.map(dict).transform("image", image.MixUp(num_classes=CLASSES))[0]
    with pytest.raises(PlanError, match="num_classes"):
        rows.batch(4).transform("image", image.MixUp())
    with pytest.raises(SchemaError, match="num_classes"):
        rows.map(dict).batch(4).transform("image", image.MixUp())[0]
    with pytest.raises(SchemaError, match="'target'"):
        rows.batch(4).transform("image", image.MixUp(num_classes=CLASSES, labels="target"))
    with pytest.raises(SchemaError, match=r"record 4.*holds 5.*from 0 to 4"):
        list(rows.batch(4).transform("image", image.CutMix(num_classes=5)))
    with pytest.raises(TypeError, match="transform"):
        rows.batch(4).map(image.MixUp())
    with pytest.raises(ValueError, match="alpha"):
        image.MixUp(alpha=0)
