"""TensorFlow Datasets folders. tests/real_frameworks holds each kind of feature and slice to the real package."""

import json
import shutil
import zlib

import fsspec
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import ext
from tests.support import tfds_folders as make
from tests.support.command import outcome, output, refusal, report
from tests.support.image_files import picture
from tests.support.tfrecord_frames import flipped


@pytest.fixture
def pets(tmp_path):
    return make.write_pets(tmp_path / "pets/1.0.0")


def ids(rows):
    return [int(row["id"]) for row in rows]


def shard(folder, number):
    return folder / f"pets-train.tfrecord-{number:05}-of-00003"


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def test_rows_types_and_classes(pets):
    ds = fl.read_tfds(pets)
    np.testing.assert_equal(list(ds), [make.pet(number) for number in range(40)])
    types = {"id": "int64", "image": "bytes", "label": "int64", "name": "str", "objects/bbox": "float32[?,4]"}
    assert (ds.schema, ds.classes) == (types, make.CLASSES)
    assert next(iter(ds.transform("image", fl.image.Decode()).batch(4, pad=0)))["image"].shape == (4, 30, 40, 3)
    assert list(fl.read_tfds(pets, columns=["objects", "id"])[0]) == ["objects/bbox", "id"]
    assert fl.read_tfds(pets, schema={"name": "bytes"})[1]["name"] == b"pet 1"
    with pytest.raises(fl.SchemaError, match="no column 'object'"):
        fl.read_tfds(pets, columns="object")
    with pytest.raises(fl.SchemaError, match="'id' is int64, not int8"):
        fl.read_tfds(pets, schema={"id": "int8"})


SLICES = {
    "test": range(40, 50),
    "train[:10%]": range(4),
    "train[12:30]": range(12, 30),
    "train[-5%:]": range(38, 40),
    "train[:2shard]": range(27),
    "train[-1shard]": range(27, 40),
    "test[25%:35%]": range(42, 44),
    "train[5:5]": [],
    "test + train[:1]": [*range(40, 50), 0],
    "all": range(50),
}


@pytest.mark.parametrize("split", SLICES)
def test_slices_in_order_by_position_and_on_ranks(pets, tune, split):
    tune(block_rows=4)
    ds, expected = fl.read_tfds(pets, split, "id"), list(SLICES[split])
    assert (len(ds), ids(ds), ids(ds[row] for row in range(len(ds)))) == (len(expected), expected, expected)
    assert sorted(n for rank in range(3) for n in ids(ds.shuffle(seed=1).shard(rank, 3))) == sorted(expected)


def test_a_slice_keeps_the_contract_of_a_source(pets):
    rows = [{"id": number} for number in range(9, 31)]
    # The check changes each file that it finds, and this source does not read the other split's.
    for unread in pets.glob("*-test.*"):
        unread.unlink()
    ext.check_source(lambda path: fl.read_tfds(path, "train[9:31]", "id"), pets, rows=rows)


def test_a_state_is_refused_by_another_slice(pets):
    next(rows := iter(fl.read_tfds(pets, "train[1:9]")))
    with pytest.raises(fl.PlanError):
        iter(fl.read_tfds(pets, "train[2:9]")).load_state_dict(rows.state_dict())


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("valid", "no split 'valid'; the splits are 'train', 'test'"),
        ("train[:41]", "has 40 rows"),
        ("train[:101%]", "from -100 to 100"),
        ("all[:5]", "takes no slice"),
        *((each, "is not a split") for each in ["", "train[3]", "train[::2]", "train[1%:2shard]", "train[1.5:]"]),
    ],
)
def test_wrong_splits(pets, split, cause):
    with pytest.raises(fl.InvalidValueError, match=cause):
        fl.read_tfds(pets, split)


def test_len_reads_no_record_and_a_slice_needs_only_its_files(pets):
    shard(pets, 1).write_bytes(b"junk")
    assert len(fl.read_tfds(pets)) == 40
    shard(pets, 2).unlink()
    assert ids(fl.read_tfds(pets, "train[:14]")) == list(range(14))
    with pytest.raises(fl.NoFilesError, match="00002-of-00003 does not exist"):
        fl.read_tfds(pets)


@pytest.mark.parametrize(("stated", "found"), [(12, "(more than 12|13)"), (15, "13")])
def test_a_count_that_disagrees_with_a_file(pets, tune, stated, found):
    tune(block_rows=4)
    edit(pets / "dataset_info.json", lambda info: info["splits"][0].update(shardLengths=[14, stated, 13]))
    for ds in fl.read_tfds(pets), fl.read_tfds(pets).shuffle(seed=0):
        with pytest.raises(fl.CorruptRecordError, match=f"00001-of-00003.* has {found} records, but .* says {stated}"):
            list(ds)
    (fault,) = fl.verify(pets).faults
    assert fault.path == str(shard(pets, 1))


def test_damage_outside_a_slice_does_not_matter(pets):
    shard(pets, 0).write_bytes(flipped(shard(pets, 0).read_bytes(), 8 * 40))
    assert ids(fl.read_tfds(pets, "train[1:5]")) == [1, 2, 3, 4]
    with pytest.raises(fl.CorruptRecordError, match="record 0 at offset 0"):
        list(fl.read_tfds(pets, "train[:5]"))


def test_a_bad_tensor_costs_its_own_row(tmp_path):
    values = [zlib.compress(np.full(2, number, np.int16).tobytes()) for number in range(6)]
    values[1], values[4] = b"junk", zlib.compress(b"abc")
    features = {"x": make.tensor("int16", (2,), "zlib")}
    ds = fl.read_tfds(make.write_folder(tmp_path, features, {"train": [[{"x": value} for value in values]]}))
    with pytest.raises(fl.SchemaError, match=r"record 4: feature 'x' is not int16\[2\]: it has 3 bytes"):
        ds[4]
    with pytest.warns(fl.FeedlineWarning):
        assert [row["x"][0] for row in ds.skip_errors()] == [0, 2, 3, 5]


def test_bfloat16_and_defaults(tmp_path):
    features = {"x": make.tensor("bfloat16", (2,), "bytes"), "y": make.tensor("int32", optional=True)}
    folder = make.write_folder(tmp_path, features, {"train": [[{"x": b"\x80\x3f\x20\xc0"}]]})
    np.testing.assert_equal(fl.read_tfds(folder)[0], {"x": [1, -2.5], "y": -(2**31)})
    assert fl.read_tfds(folder, schema={"y": fl.Field("int32", default=7)})[0]["y"] == 7


def test_the_oldest_form_of_features_json(pets):
    def old(name, content):
        return {"type": f"tensorflow_datasets.core.features.x.{name}", "content": content}

    box = old("FeaturesDict", {"bbox": old("BBoxFeature", {"shape": [4], "dtype": "float32"})})
    features = {
        "id": old("Tensor", {"shape": [], "dtype": "int64"}),
        "image": old("Image", {"shape": [None, None, 3], "dtype": "uint8", "encoding_format": "png"}),
        "label": old("ClassLabel", {"num_classes": 3}),
        "name": old("Text", {}),
        "objects": old("Sequence", {"feature": box, "length": None}),
    }
    (pets / "features.json").write_text(json.dumps(old("FeaturesDict", features)))
    np.testing.assert_equal(list(fl.read_tfds(pets, "test")), [make.pet(number) for number in range(40, 50)])

    (pets / "features.json").write_text(json.dumps(old("FeaturesDict", features | {"own": old("Mesh", {})})))
    with pytest.raises(fl.SchemaError, match="'own' cannot be read, as it is of the class Mesh"):
        fl.read_tfds(pets)
    assert fl.read_tfds(pets, columns="label").classes == make.CLASSES


def test_folders_above_the_version(tmp_path):
    for version, rows in {"1.9.0": 2, "1.10.0": 3, "2.0.0.incomplete1": 4}.items():
        make.write_pets(tmp_path / "small" / version, [rows], [1])
    assert len(fl.read_tfds(tmp_path / "small")) == len(fl.read_tfds(tmp_path)) == fl.verify(tmp_path).rows - 1 == 3
    make.write_pets(tmp_path / "large/1.0.0", [5], [1])
    with pytest.raises(fl.FeedlineError, match="several datasets or configs: large, small"):
        fl.read_tfds(tmp_path)
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config/metadata.json").write_text('{"default_config_name": "large"}')
    assert len(fl.read_tfds(tmp_path)) == 5
    for path, cause in {"none": "does not exist", ".config": "has no", ".config/metadata.json": "is a file"}.items():
        with pytest.raises(fl.FeedlineError, match=cause):
            fl.read_tfds(tmp_path / path)


def test_a_url(pets, tmp_path):
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/pets"
    store.put(str(pets), f"{url}/1.0.0", recursive=True)
    try:
        ds = fl.read_tfds(url, "train[10:35]")
        assert (sorted(ids(ds.shuffle(seed=0))), ds.classes) == (list(range(10, 35)), make.CLASSES)
        assert ids(fl.read(url, split="test")) == ids(fl.read(f"{url}/1.0.0", split="test")) == list(range(40, 50))
    finally:
        store.rm(url, recursive=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("features.json", None, "features.json does not exist"),
        ("features.json", b'{"pythonClassName": 3}', "features.json is not as TensorFlow Datasets writes it"),
        ("dataset_info.json", b"{", "dataset_info.json: this is not JSON"),
        ("dataset_info.json", b"version https://git-lfs.github.com", "a Git LFS pointer"),
        ("dataset_info.json", b'{"fileFormat": "riegeli"}', "stored as 'riegeli'"),
        ("dataset_info.json", b'{"splits": {"train": {}}}', "a Hugging Face dataset"),
        ("dataset_info.json", b'{"name": "pets", "splits": [{"name": "train"}]}', "no shardLengths"),
        ("label.labels.txt", b"cat\ndog\n", "has 2 names, but features.json gives 'label' 3 classes"),
        ("label.labels.txt", "é\nb\nc".encode("cp1252"), "not UTF-8"),
    ],
)
def test_wrong_descriptions(pets, name, content, cause):
    (pets / name).unlink() if content is None else (pets / name).write_bytes(content)
    with pytest.raises(fl.FeedlineError, match=cause):
        fl.read_tfds(pets)


def test_descriptions_saved_on_windows(pets):
    for path in *pets.glob("*.json"), pets / "label.labels.txt":
        path.write_bytes(path.read_text().replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    assert fl.read_tfds(pets).classes == make.CLASSES


def test_a_template_for_the_names_of_files(pets):
    (pets / "test").mkdir()
    shutil.move(pets / "pets-test.tfrecord-00000-of-00001", pets / "test/00000.tfrecord")
    template = "{SPLIT}/{SHARD_INDEX}.{FILEFORMAT}"
    edit(pets / "dataset_info.json", lambda info: info["splits"][1].update(filepathTemplate=template))
    assert (ids(fl.read_tfds(pets, "test")), fl.verify(pets).rows) == (list(range(40, 50)), 50)
    edit(pets / "dataset_info.json", lambda info: info["splits"][1].update(filepathTemplate="../x"))
    with pytest.raises(fl.FeedlineError, match="does not name a file in the folder"):
        fl.read_tfds(pets)


def test_the_commands(pets, tmp_path):
    found = report("inspect", pets.parent, "--split", "test")
    assert (found["format"], found["rows"], found["schema"]["name"]) == ("TensorFlow Datasets", 10, "str")
    assert found["call"] == "fl.read_tfds(folder, split='test')"
    status, printed, complaints = outcome("head", pets, "-n", 2)
    assert (status, "'dog'" in printed, "pass --split test" in complaints) == (0, True, True)
    assert report("stats", pets, "--split", "train[:50%]")["columns"]["id"]["numbers"]["max"] == 19
    sheet = report("show", pets, "--split", "all", "-n", 2, "-o", tmp_path / "sheet.png")
    assert (sheet["image"], sheet["labels"]) == ("image", ["0 cat", "1 dog"])
    output("convert", pets, tmp_path / "pets.parquet", "--split", "test[:3]", "--columns", "id,class_name")
    assert [row["class_name"] for row in fl.read_parquet(tmp_path / "pets.parquet")] == ["dog", "bird", "cat"]
    assert [each["rows"] for each in report("index", pets, "--no-dali")["files"]] == [14, 13, 13, 10]
    assert (report("verify", pets)["rows"], report("verify", pets, "--split", "test")["rows"]) == (50, 10)
    assert report("repair", pets, f"{tmp_path}/mended/")["rows"] == 50
    assert "the splits are 'train', 'test'" in outcome("head", pets, "--split", "valid")[2]
    shard(pets, 1).unlink()
    assert "does not exist" in refusal("head", pets, "--split", "train")
    checked = report("verify", pets, status=1)
    assert (checked["rows"], [fault["path"] for fault in checked["faults"]]) == (37, [str(shard(pets, 1))])


def test_show_draws_boxes_that_start_with_y(tmp_path):
    objects = make.sequence(make.features_dict({"bbox": make.tensor("float32", (4,))}))
    row = {"image": picture("black", (100, 100)), "objects/bbox": [0.1, 0.2, 0.3, 0.9]}
    folder = make.write_folder(tmp_path / "a", {"image": make.image(), "objects": objects}, {"train": [[row]]})
    output("show", folder, "--size", 100, "-o", tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    ys, xs = np.nonzero(np.ptp(pixels, axis=2) > 60)
    assert (np.ptp(xs), np.ptp(ys)) == (pytest.approx(70, abs=3), pytest.approx(20, abs=3))
