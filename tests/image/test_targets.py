"""Masks and boxes follow their image. The answers come from what is painted into the images."""

import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import ext
from feedline.errors import FeedlineError, PlanError, SchemaError
from feedline.image import (
    CenterCrop,
    ChannelsFirst,
    ColorJitter,
    Decode,
    Encode,
    Normalize,
    Pad,
    RandomCrop,
    RandomFlip,
    RandomResizedCrop,
    Resize,
)

ALL = {"masks": ["mask"], "boxes": "boxes", "box_labels": ["label"]}
OBJECT_KEYS = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]


def scenes(count=24, size=None, seed=0):
    """Rows with up to four boxes, one to a quarter. Each is painted with its label in the mask and the image."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        height, width = size or random.integers(40, 64, 2)
        mask, boxes = np.zeros((height, width), np.uint8), []
        for quarter in range(number % 5):
            left, top = quarter % 2 * (width // 2), quarter // 2 * (height // 2)
            x0, y0, x1, y1 = np.array([left, top, left + 13, top + 13]) + random.integers(0, 7, 4)
            mask[y0:y1, x0:x1] = quarter + 1
            boxes.append([x0, y0, x1, y1])
        labels = np.arange(1, len(boxes) + 1)
        image = np.dstack([mask * 50, random.integers(1, 256, (height, width, 2), np.uint8)])
        boxes = np.array(boxes, np.float32).reshape(-1, 4)
        rows.append({"id": number, "image": image, "mask": mask, "boxes": boxes, "label": labels})
    return rows


def dataset(rows, **changes):
    return fl.from_source([row | {name: change(row) for name, change in changes.items()} for row in rows])


def encoded(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def hull(painted):
    ys, xs = np.nonzero(painted)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def assert_boxes_fit(row, painted, tolerance):
    """Every painted object has its box. A box with nothing painted can only be a sliver between two pixels' centres."""
    assert set(np.unique(painted)) - {0} <= set(row["label"])
    for box, label in zip(row["boxes"], row["label"], strict=True):
        if (painted == label).any():
            np.testing.assert_allclose(box, hull(painted == label), atol=tolerance)
        else:
            assert 0 < min(box[2:] - box[:2]) <= 2 * tolerance


def assert_same(rows, expected):
    for row, other in zip(rows, expected, strict=True):
        assert row.keys() == other.keys()
        for name in row:
            np.testing.assert_array_equal(row[name], other[name], strict=True)


CHAINS = {
    "resize": ([Resize((31, 90), "nearest")], 0.51),
    "shorter side": ([Resize(25, "nearest")], 0.51),
    "centre": ([CenterCrop((21, 30))], 0),
    "padded crop": ([RandomCrop(28, (3, 9, 12, 1))], 0),
    "flips": ([RandomFlip(), RandomFlip(vertical=True)], 0),
    "crop, then pad": ([RandomCrop(20), RandomFlip(), Pad((1, 20, 30, 4))], 0),
    "resized crop": ([RandomResizedCrop((33, 47), method="nearest"), RandomFlip()], 0.51),
    "long": ([RandomFlip(), Pad(5), Resize(100, "nearest"), RandomCrop(70), Resize(41, "nearest"), Pad(2)], 0.85),
}


@pytest.mark.parametrize("size", [None, (48, 40)])
@pytest.mark.parametrize("chain", CHAINS)
def test_targets_are_found_where_they_were_painted(chain, size):
    (steps, tolerance), ds = CHAINS[chain], dataset(scenes(size=size))
    rows = list(ds.transform("image", *steps, seed=3, **ALL))
    for row, alone in zip(rows, ds.transform("image", *steps, seed=3), strict=True):
        np.testing.assert_array_equal(row["image"], alone["image"])
        np.testing.assert_array_equal(row["mask"], row["image"][..., 0] // 50, strict=True)
        assert_boxes_fit(row, row["mask"], tolerance)
        assert row["boxes"].dtype == np.float32 and row["boxes"].shape[1:] == (4,)
    if "crop" in chain:
        assert sum(len(row["label"]) for row in rows) < sum(len(row["label"]) for row in ds)


@pytest.mark.parametrize(
    "policy",
    [fl.image.RandAugment(1, 20), fl.image.RandAugment(3), fl.image.TrivialAugment(), fl.image.AutoAugment("svhn")],
)
def test_policies_move_targets(policy):
    # Black and white stay apart under nearly all changes of tone, though they may swap places.
    ds = dataset(scenes(100), image=lambda row: np.uint8(row["mask"] > 0) * np.uint8(255))
    ds = ds.map(lambda row: row | {"stack": row["mask"] == row["label"][:, None, None]})
    targets = ALL | {"masks": ["mask", "stack"], "mask_fill": {"mask": 9}}
    steps, warped = (RandomFlip(), policy, Pad(1)), 0
    for row, alone in zip(ds.transform("image", *steps, **targets), ds.transform("image", *steps)):
        image, mask = row["image"], row["mask"]
        np.testing.assert_array_equal(image, alone["image"])
        np.testing.assert_array_equal(row["stack"], mask == row["label"][:, None, None])
        shown, is_object = image[mask != 9].astype(int), mask[mask != 9] > 0
        if np.ptp(shown) > 50:
            assert len(set(is_object == (2 * shown > shown.min() + shown.max()))) == 1
        assert set(np.unique(mask)) - {0, 9} <= set(row["label"])
        warped += (mask[1:-1, 1:-1] == 9).any()
        for box, painted in zip(row["boxes"], row["stack"]):
            if painted.any():
                assert (box[:2] - 1.5 <= hull(painted)[:2]).all() and (hull(painted)[2:] <= box[2:] + 1.5).all()
            inside = (box[:2] > 1).all() and (box[2:] < np.subtract(mask.shape[::-1], 1)).all()
            if inside and getattr(policy, "num_ops", None) == 1:
                np.testing.assert_allclose(box, hull(painted), atol=1)
    assert warped > 20


def test_later_steps_and_epochs_draw_as_they_do_without_targets():
    ds = dataset(scenes(8), image=lambda row: encoded(row["image"], "JPEG"))
    steps = Decode(), RandomResizedCrop(24), ColorJitter(0.4), RandomFlip(), Normalize(9, 3), ChannelsFirst()
    with_targets, without = (
        ds.transform("image", *steps, **targets).random_map(lambda row, rng: row | {"id": rng.random()})
        for targets in (ALL, {})
    )
    for _ in range(2):
        assert_same(with_targets.select("image", "id"), without.select("image", "id"))


def test_a_generator_s_rows_draw_alike_for_image_and_mask():
    ds = fl.from_source(lambda: iter(scenes(9))).transform("image", RandomCrop(20), RandomFlip(), **ALL)
    for row in ds:
        np.testing.assert_array_equal(row["mask"], row["image"][..., 0] // 50)


def test_steps_on_values_leave_targets_alone():
    ds = dataset(scenes(6), boxes=lambda row: row["boxes"].astype(np.int64) + 30)
    steps = ColorJitter(0.5), fl.image.GaussianBlur(3), Encode("png"), Decode()
    moved = ds.transform("image", *steps, Normalize(1, 2), ChannelsFirst(), fl.image.RandomErasing(1), **ALL)
    assert_same(moved.select("mask", "boxes", "label"), ds.select("mask", "boxes", "label"))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_a_mask_is_mirrored_with_its_image(mode):
    ds = dataset(scenes(5), mask=lambda row: row["image"][..., 1])
    for row in ds.transform("image", CenterCrop((1, 9)), Pad((3, 1, 25, 30), mode=mode), masks="mask", mask_fill=7):
        np.testing.assert_array_equal(row["mask"], row["image"][..., 1])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("min_side", [None, 20])
def test_orientation_and_reduced_decoding(format, min_side):
    def file(row):
        (exif := Image.Exif())[0x0112] = row["id"] % 8 + 1
        options = {"JPEG": {"quality": 100}, "WEBP": {"lossless": True}}.get(format, {})
        return encoded(row["mask"] * 50, format, exif=exif, **options)

    decode = Decode("L", orient=True, min_side=min_side)
    rows = list(dataset(scenes(16), image=file).transform("image", decode, **ALL))
    reduced = min_side and format == "JPEG"
    assert all(max(row["mask"].shape) <= 32 for row in rows) == bool(reduced)
    for row in rows:
        gray = row["image"][..., 0].astype(int)
        assert_boxes_fit(row, row["mask"], 0.5 if reduced else 0)
        if not reduced:
            np.testing.assert_array_equal(row["mask"], np.rint(gray / 50))
        for (x0, y0, x1, y1), label in zip(row["boxes"], row["label"]):
            inside = gray[int(np.ceil(y0)) : int(y1), int(np.ceil(x0)) : int(x1)]
            assert abs(inside - 50 * label).max() < 8


def test_targets_drawn_on_the_upright_image_follow_a_decode_of_its_own():
    def on_its_side(row):
        (exif := Image.Exif())[0x0112] = 6
        return encoded(np.rot90(row["image"]), exif=exif)

    upright, step = dataset(scenes(6)), RandomResizedCrop(20)
    decoded = dataset(scenes(6), image=on_its_side).transform("image", Decode(orient=True))
    moved = decoded.transform("image", CenterCrop(30), RandomFlip(1), **ALL)
    assert_same(moved, upright.transform("image", CenterCrop(30), RandomFlip(1), **ALL))
    assert f"{Decode(orient=True)!r} + {step!r}" in decoded.transform("image", step, **ALL).explain()


@pytest.mark.parametrize("size", [20, 60])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float32"])
def test_masks_keep_their_type_and_axes(dtype, size):
    top = 1 if dtype == "bool" else 0.1 if dtype == "float32" else np.iinfo(dtype).max
    ds = dataset(
        scenes(10, (44, 52)),
        plain=lambda row: np.where(row["mask"] > 0, np.array(top, dtype), np.array(0, dtype)),
        planes=lambda row: np.dstack([row["mask"] == 1, row["mask"] == 2]).astype(dtype),
        stack=lambda row: (row["mask"] == row["label"][:, None, None]).astype(dtype),
        deep=lambda row: (row["mask"] == row["label"][:, None, None]).astype(dtype)[..., None],
        last=lambda row: (row["mask"][..., None] == row["label"]).astype(dtype),
    )
    moved = ds.transform(
        "image",
        RandomCrop(size, 15),
        RandomFlip(),
        masks=["plain", "planes", "stack", "deep", "last"],
        mask_fill={"planes": 1},
        boxes="boxes",
        box_labels=["label", "last"],
    )
    for row in moved:
        ids, padded = row["image"][..., 0] // 50, row["image"][..., 1] == 0
        stack = (ids == row["label"][:, None, None]).astype(dtype)
        expected = {
            "plain": np.where(ids > 0, np.array(top, dtype), np.array(0, dtype)),
            "planes": np.dstack([(ids == 1) | padded, (ids == 2) | padded]).astype(dtype),
            "stack": stack,
            "deep": stack[..., None],
            "last": stack.transpose(1, 2, 0),
        }
        assert_same([{name: row[name] for name in expected}], [expected])


@pytest.mark.parametrize("size", [20, 60])
def test_mask_fill(size):
    for row in dataset(scenes(6, (40, 44))).transform("image", RandomCrop(size, 20), masks="mask", mask_fill=255):
        padded = row["image"][..., 1] == 0
        np.testing.assert_array_equal(row["mask"], np.where(padded, 255, row["image"][..., 0] // 50))


def with_palette(ids, colors, **options):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 3 * colors).tolist())
    return encoded(image, **options)


@pytest.mark.parametrize(
    ("encode", "expected"),
    [
        (encoded, lambda ids: ids),
        (lambda ids: encoded(ids, transparency=2), lambda ids: ids),
        (lambda ids: with_palette(ids, 256, transparency=0), lambda ids: ids),
        (lambda ids: with_palette(ids, 5), lambda ids: ids),
        (lambda ids: with_palette(ids % 4, 4), lambda ids: ids % 4),
        (lambda ids: with_palette(ids, 256, format="TIFF"), lambda ids: ids),
        (lambda ids: encoded(ids > 0), lambda ids: (ids > 0).astype(np.uint8)),
        (lambda ids: encoded(ids * np.uint16(1001)), lambda ids: ids * np.uint16(1001)),
        (lambda ids: encoded(np.dstack([ids, ids * 2, ids])), lambda ids: np.dstack([ids, ids * 2, ids])),
    ],
)
def test_encoded_masks_keep_their_ids(encode, expected):
    ds = dataset(scenes(5), mask=lambda row: encode(row["mask"]), image=lambda row: encoded(row["image"]))
    for row in ds.transform("image", Decode(), RandomResizedCrop(30, method="nearest"), masks="mask"):
        np.testing.assert_array_equal(row["mask"], expected(row["image"][..., 0] // 50), strict=True)


def as_format(name, boxes, height, width):
    x0, y0, x1, y1 = (boxes / ([width, height] * 2 if name in ("tfds", "yolo") or "normalized" in name else 1)).T
    order = {"coco": "xywh", "tfds": "yxyx", "yolo": "cxcywh"}.get(name, name.removeprefix("normalized_"))
    parts = {
        "xyxy": (x0, y0, x1, y1),
        "yxyx": (y0, x0, y1, x1),
        "xywh": (x0, y0, x1 - x0, y1 - y0),
        "cxcywh": ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0),
    }
    return np.stack(parts[order], axis=1).astype(np.float32)


def in_format(name):
    return lambda row: as_format(name, row["boxes"], *row["mask"].shape)


@pytest.mark.parametrize("name", ["coco", "tfds", "yolo", "yxyx", "cxcywh", "normalized_xyxy", "normalized_xywh"])
def test_boxes_come_back_in_their_format(name):
    ds = dataset(scenes(40), boxes=in_format(name))
    for row in ds.transform("image", RandomCrop((20, 30), 2), RandomFlip(), box_format=name, **ALL):
        assert row["label"].tolist() == sorted(set(np.unique(row["mask"])) - {0})
        found = np.array([hull(row["mask"] == label) for label in row["label"]]).reshape(-1, 4)
        np.testing.assert_allclose(row["boxes"], as_format(name, found, 20, 30), atol=1e-4)


def write_detection_records(path, rows, leave_out_empty=False):
    records = []
    for row in rows:
        objects = dict(zip(OBJECT_KEYS, in_format("normalized_xyxy")(row).T)) | {
            "image/object/class/label": row["label"],
            "image/object/class/text": np.array([b"class %d" % label for label in row["label"]], object),
            "image/object/mask": np.array([encoded(np.uint8(row["mask"] == each)) for each in row["label"]], object),
        }
        whole = {"id": row["id"], "image/encoded": encoded(row["image"]), "semantic": encoded(row["mask"])}
        records.append(whole | ({} if leave_out_empty and not len(row["label"]) else objects))
    with fl.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)


OBJECT_SCHEMA = {
    "id": "int64",
    "image/encoded": "bytes",
    "semantic": "bytes",
    **dict.fromkeys(OBJECT_KEYS, fl.Field("float32[?]", [])),
    "image/object/class/label": fl.Field("int64[?]", []),
    "image/object/class/text": fl.Field("bytes[?]", []),
    "image/object/mask": fl.Field("bytes[?]", []),
}


@pytest.mark.parametrize("block_rows", [1, 0])
@pytest.mark.parametrize("leave_out_empty", [False, True])
@pytest.mark.parametrize("schema", [OBJECT_SCHEMA, None])
def test_records_of_the_object_detection_api(tmp_path, tune, schema, leave_out_empty, block_rows):
    tune(**{"block_rows": 1} if block_rows else {})
    write_detection_records(tmp_path / "d.tfrecord", scenes(12), leave_out_empty)
    ds = fl.read_tfrecord(tmp_path / "d.tfrecord", schema).transform(
        "image/encoded",
        Decode(),
        RandomCrop((20, 30)),
        RandomFlip(),
        masks=["semantic", "image/object/mask"],
        box_format="tf_object_detection",
        box_labels=["image/object/class/label", "image/object/class/text"],
    )
    rows = list(ds)
    for row in rows:
        ids, labels = row["image/encoded"][..., 0] // 50, row.get("image/object/class/label", np.zeros(0))
        np.testing.assert_array_equal(row["semantic"], ids, strict=True)
        np.testing.assert_array_equal(row["image/object/mask"], np.uint8(ids == labels[:, None, None]), strict=True)
        assert list(row.get("image/object/class/text", [])) == [b"class %d" % label for label in labels]
        boxes = np.stack([row[key] for key in OBJECT_KEYS], axis=1) * [30, 20, 30, 20]
        assert_boxes_fit({"boxes": boxes, "label": labels}, ids, 1e-4)
    (batch,) = ds.epoch(0).batch(12, pad=True)
    most = max(len(row[OBJECT_KEYS[0]]) for row in rows)
    assert batch["image/object/mask"].shape == (12, most, 20, 30) and batch[OBJECT_KEYS[0]].shape == (12, most)


def test_json_annotations_with_empty_lists_and_nested_labels(tmp_path):
    rows = scenes(10)
    lines = [
        {
            "id": row["id"],
            "boxes": in_format("coco")(row).astype(int).tolist(),
            "label": row["label"].tolist(),
            "name": [f"é{label}" for label in row["label"]],
            "more": [{"n": label} for label in row["label"].tolist()],
            "outline": [[1] * label for label in row["label"]],
        }
        for row in rows
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ds = fl.read_jsonl(tmp_path / "a.jsonl").map(lambda row: row | {"image": rows[row["id"]]["image"]})
    ds = ds.transform(
        "image", RandomCrop(20), boxes="boxes", box_format="coco", box_labels=["label", "name", "more", "outline"]
    )
    for row in ds:
        labels = sorted(set(np.unique(row["image"][..., 0] // 50).tolist()) - {0})
        assert list(row["label"]) == [each["n"] for each in row["more"]] == list(map(len, row["outline"])) == labels
        assert list(row["name"]) == [f"é{label}" for label in labels] and row["boxes"].shape == (len(labels), 4)


def test_flat_boxes_and_four_columns():
    rows, steps = scenes(10), (RandomCrop(24), RandomFlip())
    columns = {name: lambda row, at=at: row["boxes"][:, at] for at, name in enumerate("ltrb")}
    ds = dataset(rows, flat=lambda row: row["boxes"].ravel(), **columns)
    results = (ds.transform("image", *steps, boxes=boxes) for boxes in ("boxes", "flat", list("ltrb")))
    for usual, flat, four in zip(*results):
        np.testing.assert_array_equal(flat["flat"], usual["boxes"], strict=True)
        np.testing.assert_array_equal(np.stack([four[name] for name in "ltrb"], 1), usual["boxes"], strict=True)


def test_batches_are_padded_or_ragged():
    ds = dataset(scenes(10)).transform("image", RandomResizedCrop(16), **ALL).epoch(0)
    rows, (padded,) = list(ds), ds.batch(10, pad={"boxes": 0, "label": -1})
    (ragged,) = ds.batch(10, ragged=["boxes", "label"])
    assert padded["mask"].shape == (10, 16, 16)
    for at, row in enumerate(rows):
        np.testing.assert_array_equal(padded["boxes"][at][padded["label"][at] >= 0], row["boxes"])
        np.testing.assert_array_equal(ragged["boxes"][at], row["boxes"])


def test_schema_explain_and_select(tmp_path):
    schema = {"image": "bytes", "mask": "uint8[40,44]", "boxes": "float32[2,4]", "label": "int64[2]", "id": "int64"}
    with fl.TFRecordWriter(tmp_path / "d.tfrecord") as writer:
        for row in scenes(15, (40, 44))[2::5]:
            writer.write(row | {"image": encoded(row["image"], "JPEG"), "mask": row["mask"].astype(np.int64)})
    steps = Decode(), RandomResizedCrop((8, 9)), RandomFlip(), ChannelsFirst()
    ds = fl.read_tfrecord(tmp_path / "d.tfrecord", schema).transform("image", *steps, **ALL).epoch(0)
    changed = {"image": "uint8[3,8,9]", "mask": "uint8[8,9]", "boxes": "float32[?,4]", "label": "int64[?]"}
    assert ds.schema == schema | changed
    assert "move_targets('image', masks=['mask'], boxes=['boxes']" in ds.explain()
    assert " + ".join(map(repr, steps)) in ds.explain()
    # The column `id` does not fit this schema, so these rows come only if it is not read.
    unread = fl.read_tfrecord(tmp_path / "d.tfrecord", schema | {"id": "bytes"}).transform("image", *steps, **ALL)
    assert [len(row) for row in unread.select("label")] == [1] * 3
    assert_same(ds.select("label", "mask"), [{"label": row["label"], "mask": row["mask"]} for row in ds])
    with pytest.raises(SchemaError, match="no column 'bbox'"):
        list(ds.transform("mask", RandomFlip(), boxes="bbox"))


def test_the_number_of_boxes_is_open_even_if_the_first_rows_agree():
    ds = dataset(scenes(7)[1::5], mask=lambda row: encoded(row["mask"])).transform("image", Resize((8, 9)), **ALL)
    types = {"mask": "uint8[8,9]", "b": "float32[?,4]", "label": "int64[?]"}
    assert ds.rename(boxes="b").select(types).schema == types


def test_rows_are_the_same_however_they_are_reached(tmp_path, tune):
    source = dataset(scenes(18))

    def build(ds=source):
        return ds.transform("image", RandomResizedCrop(12), RandomFlip(), seed=1, **ALL)

    expected = list(build().epoch(0))
    assert_same([build().epoch(0)[at] for at in (17, 4)], [expected[17], expected[4]])
    assert_same(sorted(build().shuffle(seed=2), key=lambda row: row["id"]), expected)
    assert_same(pickle.loads(pickle.dumps(build())), expected)
    for changes in {"block_rows": 1}, {"block_rows": 5, "optimize": False}:
        tune(**changes)
        assert_same(build(), expected)


def test_resuming_on_another_number_of_ranks():
    source = dataset(scenes(30))

    def rank_of(rank, world, **targets):
        ds = source.shuffle(seed=0).shard(rank, world, even="exact")
        return iter(ds.transform("image", RandomResizedCrop(12), RandomFlip(), **ALL | targets))

    expected, before = sorted(rank_of(0, 1), key=lambda row: row["id"]), [rank_of(rank, 2) for rank in range(2)]
    rows = [next(each) for each in before for _ in range(4)]
    state = json.loads(json.dumps(before[0].state_dict()))
    for rank in range(3):
        (resumed := rank_of(rank, 3)).load_state_dict(state)
        rows += resumed
    assert_same(sorted(rows, key=lambda row: row["id"]), expected)
    with pytest.raises(PlanError, match="another pipeline"):
        rank_of(0, 2, mask_fill=9).load_state_dict(state)


def test_a_cache_file_knows_the_targets(tmp_path):
    source = dataset(scenes(6))
    for fill in 1, 1, 2:
        ds = source.transform("image", Pad(2), CenterCrop(44), mask_fill=fill, **ALL)
        assert_same(ds.cache(tmp_path / "rows.cache"), ds)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": np.zeros((5, 6), np.uint8)}, r"mask 'mask' has the shape \(5, 6\), but its image is 40 x 44"),
        ({"mask": np.zeros((2, 40, 44), np.uint8)}, "stack of 2 masks, but the row has 3 boxes"),
        ({"mask": np.zeros((40, 44), np.int8)}, "mask_fill=255 does not fit"),
        ({"mask": encoded(np.eye(44, dtype=np.uint8)[:40])[:-20]}, "mask 'mask' cannot be decoded"),
        ({"mask": "mask.png"}, "must be numbers, or an encoded image"),
        ({"label": np.arange(2)}, "'label' must have an entry for each box, but it has 2 for 3"),
        ({"label": 7}, "'label' must have an entry for each box, but it is a single"),
        ({"boxes": np.ones((3, 5))}, r"N x 4 numbers; got float64 of the shape \(3, 5\)"),
        ({"boxes": np.full((3, 4), np.nan)}, "not four finite numbers"),
        ({"image": b"\xff\xd8"}, "still encoded"),
    ],
)
def test_a_bad_row_is_named_and_can_be_skipped(change, message):
    rows = scenes(6, (40, 44))
    expected = list(dataset(rows).transform("image", Pad(1), mask_fill=255, **ALL))
    rows[3] |= change
    ds = dataset(rows).transform("image", Pad(1), mask_fill=255, **ALL)
    with pytest.raises(FeedlineError, match=rf"\b3\b.*{message}"):
        list(ds)
    with pytest.warns(fl.FeedlineWarning):
        assert_same(ds.skip_errors(), expected[:3] + expected[4:])


@pytest.mark.parametrize(
    ("stored", "named", "remedy"),
    [
        ("tfds", "xyxy", 'box_format="tfds"'),
        ("yolo", "coco", '"yolo"'),
        ("xyxy", "tfds", 'box_format="xyxy"'),
        ("coco", "xyxy", 'box_format="xywh"'),
        ("yolo", "normalized_xyxy", "width or height is negative"),
        ("xyxy", "coco", 'box_format="xyxy"'),
        ("normalized_xyxy", "normalized_xywh", 'box_format="normalized_xyxy"'),
    ],
)
def test_boxes_in_another_format_are_refused(stored, named, remedy):
    ds = dataset(scenes(10), boxes=in_format(stored)).transform("image", RandomFlip(), boxes="boxes", box_format=named)
    with pytest.raises(SchemaError, match=f"(?s)does not fit box_format='{named}'.*{remedy}"):
        list(ds)


def test_boxes_beyond_the_image_are_clipped_or_dropped():
    boxes = np.array([[-5, 2, 4, 30], [0, 0, 1, 1], [10, 0, 12, 5], [3, 3, 3, 8]])
    ds = fl.from_source([{"image": np.zeros((20, 10), np.uint8), "boxes": boxes, "label": list("abcd")}])
    (row,) = ds.transform("image", RandomFlip(1), boxes="boxes", box_labels="label")
    assert row["boxes"].tolist() == [[6, 2, 10, 20], [9, 0, 10, 1]] and list(row["label"]) == ["a", "b"]


def test_the_scrap_that_a_crop_leaves_is_not_taken_for_a_normalized_box():
    ds = fl.from_source([{"image": np.zeros((20, 20), np.uint8), "boxes": [[1, 1, 5.5, 5.25]]}])
    (row,) = ds.transform("image", CenterCrop(10), boxes="boxes").transform("image", Resize(20), boxes="boxes")
    assert row["boxes"].tolist() == [[0, 0, 1, 0.5]]


class Noise(ext.RandomStep):
    def apply(self, values, random):
        return values


@pytest.mark.parametrize("step", [np.rot90, Noise()])
def test_a_step_of_unknown_geometry_is_refused(step):
    with pytest.raises(PlanError, match=r"(?s)(rot90|Noise) does not say how it moves pixels.*transform of its own"):
        dataset(scenes(1)).transform("image", RandomFlip(), step, masks="mask")


def test_what_is_refused_as_the_pipeline_is_built():
    ds = dataset(scenes(2, (40, 40)))
    for arguments, error, message in [
        ({"box_labels": "label"}, ValueError, "name those too"),
        ({"box_format": "coco"}, ValueError, "name their column too"),
        ({"boxes": "boxes", "box_format": "corners"}, ValueError, "box_format must be"),
        ({"boxes": ["a", "b"]}, ValueError, "or four columns"),
        ({"boxes": OBJECT_KEYS, "box_format": "tfds"}, ValueError, "in the order ymin, xmin, ymax, xmax"),
        ({"masks": "image"}, ValueError, "'image' is named twice"),
        ({"masks": "mask", "mask_fill": {"other": 1}}, ValueError, "mask_fill is for the columns in masks"),
        ({"masks": "mask", "mask_fill": "255"}, TypeError, "mask_fill must be a number"),
    ]:
        with pytest.raises(error, match=message):
            ds.transform("image", RandomFlip(), **arguments)
    with pytest.raises(PlanError, match="before batch"):
        ds.batch(2, pad=True).transform("image", RandomFlip(), **ALL)
    with pytest.raises(PlanError, match="MixUp mixes the images"):
        ds.batch(2, pad=True).transform("image", fl.image.MixUp(num_classes=3), masks="mask")
    with pytest.raises(PlanError, match="first step"):
        ds.transform("image", Encode(), Decode(min_side=8), **ALL)
    with pytest.raises(ValueError, match="before ChannelsFirst"):
        ds.transform("image", ChannelsFirst()).transform("image", Normalize(0, 1), **ALL)
