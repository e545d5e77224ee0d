"""`read_tfds` on folders that the real tensorflow-datasets writes."""

import io
import json
import shutil

import numpy as np
import pytest

import feedline as fl
from tests.support import tfds_folders
from tests.support.image_files import picture

tf = pytest.importorskip("tensorflow")
tfds = pytest.importorskip("tensorflow_datasets")
F = tfds.features


@pytest.fixture(autouse=True, scope="module")
def no_public_bucket():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        yield


def prepared(folder, features, splits, shards=1, file_format="tfrecord"):
    class Own(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=F.FeaturesDict(features), disable_shuffling=True)

        def _split_generators(self, manager):
            return {name: self._generate_examples(rows) for name, rows in splits.items()}

        def _generate_examples(self, rows):
            yield from enumerate(rows)

    builder = Own(data_dir=folder, file_format=file_format)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=config)
    return builder


def listed(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [listed(item) for item in value] if isinstance(value, list) else value


def grid(n, dtype, *shape):
    return (np.arange(np.prod(shape, dtype=int)).reshape(shape) + n).astype(dtype)


def tensor(shape, dtype, encoding="none", **more):
    return F.Tensor(shape=shape, dtype=dtype, encoding=encoding, **more)


def nested(n, make):
    return [[make(n + i + j) for j in range((n + i) % 3)] for i in range(n % 4)]


# Each has a feature, its type here, and its value in row n.
CASES = {
    "flag": (np.bool_, "bool", lambda n: n % 2 == 0),
    "small": (F.Scalar(np.int8), "int8", lambda n: n - 3),
    "huge": (F.Scalar(np.uint64), "uint64", lambda n: 2**64 - 1 - n),
    "huge_list": (tensor((None,), np.uint64), "uint64[?]", lambda n: [2**63 + n] * (n % 3)),
    "half": (F.Scalar(np.float16), "float16", lambda n: n / 4),
    "double": (tensor((2,), np.float64), "float64[2]", lambda n: [n / 8, -n]),
    "raw": (np.str_, "bytes", lambda n: b"\xff" * n),
    "text": (F.Text(), "str", lambda n: "é" * n),
    "words": (F.Sequence(F.Text()), "str[?]", lambda n: ["w"] * (n % 3)),
    "pair": (F.Sequence(np.int32, length=2), "int32[2]", lambda n: [n, -n]),
    "matrix": (tensor((2, 3), np.float32), "float32[2,3]", lambda n: grid(n, "f4", 2, 3)),
    "rows": (tensor((None, 2), np.int32), "int32[?,2]", lambda n: grid(n, "i4", n % 3, 2)),
    "wide": (tensor((2, None), np.int32), "int32[2,?]", lambda n: grid(n, "i4", 2, n % 3)),
    "packed": (tensor((2, 3), np.float64, "bytes"), "float64[2,3]", lambda n: grid(n, "f8", 2, 3) / 7),
    "packed_flags": (tensor((3,), np.bool_, "bytes"), "bool[3]", lambda n: grid(n, "i4", 3) % 2 == 0),
    "packed_one": (tensor((), np.uint64, "zlib"), "uint64", lambda n: 2**63 + n),
    "zipped": (tensor((None, 2), np.int16, "zlib"), "int16[?,2]", lambda n: grid(n, "i2", n % 3, 2)),
    "zipped_wide": (tensor((2, None), np.uint8, "zlib"), "uint8[2,?]", lambda n: grid(n, "u1", 2, n % 3)),
    "free": (tensor((None, None, 2), np.int32, "zlib"), "int32[?,?,2]", lambda n: grid(n, "i4", n % 2, n % 3, 2)),
    "frees": (
        F.Sequence(tensor((None, None), np.uint8, "bytes")),
        "uint8[?,?,?]",
        lambda n: [grid(n, "u1", i + 1, 2 - i) for i in range(n % 3)],
    ),
    "packed_steps": (
        F.Sequence(tensor((2,), np.float32, "zlib")),
        "float32[?,2]",
        lambda n: grid(n, "f4", n % 3, 2),
    ),
    "ragged_steps": (
        F.Sequence(tensor((None,), np.int64, "bytes")),
        "int64[?,?]",
        lambda n: [grid(n, "i8", i) for i in range(n % 4)],
    ),
    "lists": (F.Sequence(F.Sequence(np.int32)), "int32[?,?]", lambda n: nested(n, int)),
    "sentences": (F.Sequence(F.Sequence(F.Text())), "str[?,?]", lambda n: nested(n, str)),
    "points": (
        F.Sequence(F.Sequence(tensor((2,), np.float32))),
        "float32[?,?,2]",
        lambda n: nested(n, lambda k: [k, 0.5]),
    ),
    "deep": (
        F.Sequence(F.Sequence(F.Sequence(np.int64))),
        "int64[?,?,?]",
        lambda n: nested(n, lambda k: list(range(k % 3))),
    ),
    "pairs": (F.Sequence(F.Sequence(np.int64, length=2)), "int64[?,2]", lambda n: [[n, 1]] * (n % 3)),
    "sound": (F.Audio(sample_rate=8000), "int64[?]", lambda n: grid(n, "i8", n)),
    "class/fine": (F.ClassLabel(names=["a", "b", "c"]), "int64", lambda n: n % 3),
}
ROWS = 9


def others(n):
    """Features whose columns have other names or values than they are given with: those, and then the columns."""
    png, box, count = picture((n, 0, 0)), (0.0, 0.25, 0.5, n / 16 + 0.5), n % 3
    given = {
        "image": io.BytesIO(png),
        "clip": io.BytesIO(b"RIFF" + bytes([n + 1])),
        "video": [io.BytesIO(png) for _ in range(2)],
        "label": n % 2,
        "maybe": n if n % 2 else None,
        "note": "x" if n % 2 else None,
        "meta": {"source": {"year": n}},
        "objects": [{"bbox": F.BBox(*box), "label": i, "tags": ["t"] * i} for i in range(count)],
        "steps": [{"reward": 0.5 * i} for i in range(count)],
        "both": {"en": "yes", "de": f"ja {n}"},
        "many": {"en": "no", "fr": ["non", "pas"]},
    }
    columns = {
        "image": png,
        "clip": b"RIFF" + bytes([n + 1]),
        "video": [png, png],
        "label": n % 2,
        "maybe": n if n % 2 else -(2**31),
        "note": "x" if n % 2 else "",
        "meta/source/year": n,
        "objects/bbox": [list(box)] * count,
        "objects/label": list(range(count)),
        "objects/tags": [["t"] * i for i in range(count)],
        "steps/reward": [0.5 * i for i in range(count)],
        "both/en": "yes",
        "both/de": f"ja {n}",
        "many/language": ["en", "fr", "fr"],
        "many/translation": ["no", "non", "pas"],
    }
    return given, columns


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    features = {name: case[0] for name, case in CASES.items()} | {
        "image": F.Image(),
        "clip": F.Audio(file_format="ogg", dtype=np.float32, lazy_decode=True),
        "video": F.Video(shape=(None, 30, 40, 3)),
        "label": F.ClassLabel(names=["no", "sí"]),
        "maybe": F.Scalar(np.int32, optional=True),
        "note": F.Text(optional=True),
        "meta": {"source": {"year": np.int64}},
        "objects": F.Sequence(
            {"bbox": F.BBoxFeature(), "label": F.ClassLabel(names=["car", "bus"]), "tags": F.Sequence(F.Text())}
        ),
        "steps": F.Dataset({"reward": np.float32}),
        "both": F.Translation(languages=["en", "de"]),
        "many": F.TranslationVariableLanguages(languages=["en", "fr"]),
    }
    rows = [{name: case[2](n) for name, case in CASES.items()} | others(n)[0] for n in range(ROWS)]
    return prepared(tmp_path_factory.mktemp("everything"), features, {"train": rows}, shards=2)


def assert_everything(ds):
    expected = [{name: listed(case[2](n)) for name, case in CASES.items()} | others(n)[1] for n in range(ROWS)]
    for rows in ds, [ds[n] for n in range(ROWS)]:
        assert [{name: listed(value) for name, value in row.items()} for row in rows] == expected


def test_every_feature_gives_what_was_written(everything):
    ds = fl.read_tfds(everything.data_dir)
    assert_everything(ds)
    assert {name: ds.schema[name] for name in CASES} == {name: case[1] for name, case in CASES.items()}
    for name, value in ds[5].items():
        if name in CASES and isinstance(value, np.ndarray | np.generic):
            assert value.dtype == fl.Field(CASES[name][1]).dtype, name
    numbers = ds.select("huge_list", "lists", "points", "zipped", "free", "ragged_steps")
    assert len(list(numbers.shuffle(seed=0).batch(4, pad=0))) == 3


def test_class_names_of_each_column(everything):
    ds = fl.read_tfds(everything.data_dir)
    assert ds.classes == ("no", "sí")
    assert ds.select("class/fine").classes == ("a", "b", "c")
    assert fl.read_tfds(everything.data_dir, columns="objects").classes == ("car", "bus")


def test_the_earlier_form_with_a_type_and_a_message(everything, tmp_path):
    folder = shutil.copytree(everything.data_dir, tmp_path / "copy")
    description = everything.info.features.to_json()
    assert "proto_cls" in description
    (folder / "features.json").write_text(json.dumps(description))
    assert_everything(fl.read_tfds(folder))


def test_missing_values_are_filled_as_the_real_package_fills_them(tmp_path):
    features = {"a": F.Scalar(np.float32, optional=True), "b": tensor((2,), np.int64, optional=True)}
    features |= {"c": F.Text(optional=True), "d": F.Scalar(np.bool_, optional=True)}
    builder = prepared(tmp_path, features, {"train": [dict.fromkeys(features)]})
    (real,) = tfds.as_numpy(builder.as_dataset("train"))
    (ours,) = fl.read_tfds(builder.data_dir, schema={"c": "bytes"})
    np.testing.assert_equal(ours, real)


def test_splits_choose_the_same_rows(tmp_path):
    sizes = {"train": range(50), "test": range(100, 115), "extra-1": range(200, 207)}
    builder = prepared(tmp_path, {"id": np.int64}, {k: [{"id": n} for n in ids] for k, ids in sizes.items()}, shards=4)
    real = tfds.builder_from_directory(builder.data_dir)
    stored = {
        path: [int(row["id"][0]) for row in fl.read_tfrecord(path)]
        for path in (each.filename for each in real.info.splits["all"].file_instructions)
    }
    splits = ["all", "test + train", "train[:10%]+train[-5%:]", "extra-1[2:]", "train[10:20%]", "train[1_0:2_0]"]
    splits += ["train[:2shard]", "train[-1shard]", "train[1shard]", "train[1shard:-1shard]", "train[:0shard]"]
    splits += ["train[-3:]", "train[:-3]", "train[:0]", "train[13:13]", "train[33.3%:66.7%]", "train[-100%:100%]"]
    splits += [f"{name}[{start}%:{start + 7}%]" for name in sizes for start in range(0, 94, 5)]
    for split in splits:
        parts = real.info.splits[split].file_instructions
        expected = [
            n for part in parts for n in stored[part.filename][part.skip :][: part.take if part.take >= 0 else None]
        ]
        ds = fl.read_tfds(builder.data_dir, split)
        assert ([row["id"] for row in ds], len(ds)) == (expected, len(expected)), split
    config = tfds.ReadConfig(interleave_cycle_length=1)
    rows = tfds.as_numpy(real.as_dataset("train[15%:-7%]+test[:1shard]", read_config=config))
    assert list(fl.read_tfds(builder.data_dir, "train[15%:-7%]+test[:1shard]")) == list(rows)


def test_other_file_formats_are_refused_by_name(tmp_path):
    builder = prepared(tmp_path, {"id": np.int64}, {"train": [{"id": 1}]}, file_format="array_record")
    with pytest.raises(fl.FeedlineError, match="is stored as 'array_record'"):
        fl.read_tfds(builder.data_dir)
    (file,) = builder.data_path.glob("*.array_record*")
    with pytest.raises(fl.FeedlineError, match="looks like an ArrayRecord"):
        fl.inspect(file)


def test_the_real_package_reads_what_our_tests_write(tmp_path):
    builder = tfds.builder_from_directory(tfds_folders.write_pets(tmp_path / "pets/1.0.0"))
    assert builder.info.features["label"].names == list(tfds_folders.CLASSES)
    rows = tfds.as_numpy(builder.as_dataset("test", decoders={"image": tfds.decode.SkipDecoding()}))
    for number, row in zip(range(40, 50), rows, strict=True):
        row |= {"objects/bbox": row.pop("objects")["bbox"], "name": row["name"].decode()}
        np.testing.assert_equal(row, tfds_folders.pet(number))
