"""What people write first, with habits from other libraries, either works or says what to change."""

import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.errors import FeedlineWarning, SchemaError
from feedline.image import CenterCrop, Decode, Encode, MixUp, Normalize, RandomFlip, Rescale

IMAGE = np.zeros((20, 60, 3), np.uint8)
SIDES = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
LABEL, TEXT = "image/object/class/label", "image/object/class/text"
# A central crop of 20 keeps only the second.
THIRDS = np.float32([[0, 0, 0.2, 1], [0.4, 0, 0.6, 1], [0.8, 0, 1, 1]])


@pytest.mark.parametrize("group", ["objects", "faces"])
def test_the_columns_of_a_tfds_sequence_follow_its_boxes(group):
    rows = [
        {
            "image": IMAGE,
            "captions": ["a", "b", "c"],
            f"{group}/bbox": THIRDS[:count, [1, 0, 3, 2]],
            f"{group}/label": np.arange(count),
            f"{group}/name": ["a", "b", "c"][:count],
            f"{group}/points": np.arange(2 * count),
            f"{group}/count": count,
        }
        for count in (3, 0, 1, 2)
    ]
    ds = fl.from_source(rows).transform("image", CenterCrop(20), boxes=f"{group}/bbox", box_format="tfds")
    assert [list(row[f"{group}/label"]) for row in ds] == [[1], [], [], [1]]
    assert [list(row[f"{group}/name"]) for row in ds] == [["b"], [], [], ["b"]]
    unchanged = [(len(row[f"{group}/points"]), row[f"{group}/count"], len(row["captions"])) for row in ds]
    assert unchanged == [(6, 3, 3), (0, 0, 3), (2, 1, 3), (4, 2, 3)]


def test_what_describes_the_image_does_not_follow_its_box():
    row = {"image/pixels": IMAGE, "image/bbox": THIRDS[:1, [1, 0, 3, 2]], "image/label": [7]}
    (row,) = fl.from_source([row]).transform("image/pixels", CenterCrop(20), boxes="image/bbox", box_format="tfds")
    assert (len(row["image/bbox"]), row["image/label"]) == (0, [7])


def records(path, counts):
    """A record with no boxes has none of their keys."""
    with fl.TFRecordWriter(path) as writer:
        for count in counts:
            objects = dict(zip(SIDES, THIRDS.T)) | {LABEL: [1, 2, 3], TEXT: [b"a", b"b", b"c"]}
            writer.write({"image/encoded": Encode()(IMAGE)} | (objects if count else {}))
    return fl.read_tfrecord(path)


def cropped(ds, **more):
    return ds.transform("image/encoded", Decode(), CenterCrop(20), box_format="tf_object_detection", **more)


def test_the_columns_of_detection_records_follow_their_boxes(tmp_path):
    ds = cropped(records(tmp_path / "a", [3, 3]))
    assert [(list(row[LABEL]), list(row[TEXT])) for row in ds] == [([2], [b"b"])] * 2
    assert (ds.schema[LABEL], ds.schema[TEXT]) == ("int64[?]", "bytes[?]")


@pytest.mark.parametrize("block_rows", [1, 8])
def test_labels_that_a_record_leaves_out_come_out_empty(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    ds = cropped(records(tmp_path / "a", [0, 0, 3, 0]), box_labels=[LABEL, TEXT]).select(*SIDES, LABEL, TEXT)
    assert [list(row[TEXT]) for row in ds] == [[], [], [b"b"], []]
    labels = [batch[LABEL] for batch in ds.batch(2, pad=dict.fromkeys(SIDES, 0) | {LABEL: -1, TEXT: b""})]
    assert [(each.tolist(), each.dtype) for each in labels] == [([[], []], np.int64), ([[2], [-1]], np.int64)]


def test_statistics_for_pixels_from_0_to_1_warn_on_uint8():
    def run(image, *steps):
        ds = fl.from_source([{"image": image}] * 3).transform("image", *steps)
        return ds.schema, list(ds)

    with pytest.warns(FeedlineWarning, match="Rescale"):
        run(Encode()(IMAGE), Decode(), Normalize(0.45, 0.22))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(Encode()(IMAGE), Decode(), Rescale(), Normalize(0.45, 0.22))
        run(IMAGE.astype(np.float32), Normalize(0.45, 0.22))
        run(IMAGE, Normalize(0, 1))


def test_a_flip_takes_p():
    assert repr(RandomFlip(p=0.2)) == repr(RandomFlip(0.2)) == "RandomFlip(probability=0.2, vertical=False)"
    with pytest.raises(TypeError, match="not both"):
        RandomFlip(0.2, p=0.3)


def test_slips_name_their_remedy():
    ds = fl.from_source([{"image": IMAGE}, {"image": IMAGE[:, :30]}])
    with pytest.raises(SchemaError, match="give images one size"):
        list(ds.batch(2))
    with pytest.raises(SchemaError, match=r"'area'.*add it to the dict"):
        list(fl.from_source([{"label": [1] * n, "area": [1] * n} for n in (1, 2)]).batch(2, pad={"label": -1}))
    with pytest.raises(TypeError, match=r"transform\(column, \*steps\)"):
        ds.transform("image", [Decode(), RandomFlip()])
    with pytest.raises(TypeError, match=r"transform\(column, MixUp\(\.\.\.\)\)"):
        ds.map(MixUp(num_classes=3))
