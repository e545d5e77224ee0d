"""Which files a folder, a pattern or a list gives: all the data, once, or an error that names the cause."""

import json
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

import feedline as fl
from feedline.compat import tensorflow as tf
from feedline.compat.mindspore import dataset as ds
from tests.formats.test_folders import fill, pairs
from tests.support.command import outcome
from tests.support.image_files import cifar, colour_images, picture

FORMATS = ["tfrecord", "mindrecord", "parquet", "csv", "jsonl"]
every_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(params=["path", "url"])
def place(request, tmp_path):
    """Gives the name by which a local folder is read: its own, or the URL of a copy."""
    system = fsspec.filesystem("memory")

    def copied(folder):
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            system.pipe(f"/{tmp_path.name}/{file}", file.read_bytes())
        return f"memory://{tmp_path.name}/{folder}"

    yield str if request.param == "path" else copied
    if system.exists(f"/{tmp_path.name}"):
        system.rm(f"/{tmp_path.name}", recursive=True)


def write(format, path, *rows, **options):
    if format in ("csv", "jsonl"):
        shards = options.get("shards", 1)
        names = [f"{path}{f'-{n:05}-of-{shards:05}' * (shards > 1)}.{format}" for n in range(shards)]
        header, line = ("id\n", "%d\n") if format == "csv" else ("", '{"id": %d}\n')
        for name, part in zip(names, np.array_split(np.arange(*rows), shards)):
            fill(Path(), {name: header + "".join(line % number for number in part)})
        return list(map(os.path.abspath, names))
    return getattr(fl.range(*rows), f"write_{format}")(f"{path}.{format}", **options)


def ids(format, files):
    return [np.asarray(row["id"]).item() for row in getattr(fl, f"read_{format}")(files)]


def lines(files):
    return [row["text"] for row in fl.read_text(files)]


def named_by_content(*names):
    fill(Path("d"), {name: name + "\n" for name in names})


@every_format
def test_a_set_that_lacks_a_shard_is_refused(format, place):
    paths = write(format, "d/train", 8, shards=4)
    os.remove(paths[2])
    missing, folder = os.path.basename(paths[2]), place("d")
    for files in folder, f"{folder}/train*", f"{folder}/**", [folder]:
        with pytest.raises(fl.FeedlineError, match=f"{missing}: this shard is missing"):
            ids(format, files)
    assert ids(format, [f"{folder}/{os.path.basename(paths[n])}" for n in (3, 0, 1)]) == [6, 7, 0, 1, 2, 3]
    assert ids(format, f"{folder}/" + ("*[01]" if format == "mindrecord" else "*-0000[01]-*")) == [0, 1, 2, 3]


@every_format
def test_the_commands_fail_a_set_that_lacks_a_shard(format):
    paths = write(format, "d/train", 8, shards=4)
    assert outcome("verify", "d")[0] == 0
    os.remove(paths[3])
    status, output, _ = outcome("verify", "d", "--json")
    assert (status, json.loads(output)["rows"]) == (1, 6)
    assert [fault["path"] for fault in json.loads(output)["faults"]] == [paths[3]]
    assert paths[3] in outcome("convert", "d/*", "out.csv")[2]
    if format in ("tfrecord", "mindrecord"):
        assert f"Lost: {paths[3]}" in outcome("repair", "d", "mended/")[1]


@every_format
@pytest.mark.parametrize("older", [1, 2])
def test_two_generations_of_a_set_are_refused(format, older):
    write(format, "d/train", 12, shards=12)
    for path in write(format, "older/train", 12, shards=older):
        shutil.copy(path, "d")
        if format == "mindrecord":
            shutil.copy(path + ".db", "d")
    for files in "d", "d/train*":
        with pytest.raises(fl.FeedlineError, match="two writes of one set"):
            ids(format, files)
    status, output, _ = outcome("verify", "d")
    assert status == 1 and "two writes of one set" in output


def test_a_renamed_mindrecord_set_is_known_by_its_headers():
    for number, path in enumerate(write("mindrecord", "d/train", 6, shards=3)):
        os.rename(path, f"d/new{number}")
    assert ids("mindrecord", "d") == list(range(6))
    os.remove("d/new1")
    with pytest.raises(fl.FeedlineError, match="new1: this shard is missing"):
        ids("mindrecord", "d/new*")


@pytest.mark.parametrize(
    "names",
    [
        ["a-00001-of-00003.txt", "a-00002-of-00003.txt", "a-00003-of-00003.txt"],
        ["a-00000-of-00003-0a1b2c3d.txt", "a-00001-of-00003-99ff00aa.txt", "a-00002-of-00003-12345678.txt"],
        ["a.txt_0_of_3", "a.txt_1_of_3", "a.txt_2_of_3"],
        ["disk0/a-0-of-3", "disk1/a-1-of-3", "disk1/a-2-of-3"],
    ],
)
def test_other_ways_to_number_shards(names):
    named_by_content(*names)
    assert lines("d") == names
    os.remove(f"d/{names[1]}")
    with pytest.raises(fl.FeedlineError, match="missing"):
        lines("d")


def test_a_gap_among_the_batches_of_cifar_is_refused():
    fill(Path("d"), {f"data_batch_{number}.bin": cifar(colour_images(1), [0]) for number in (1, 2, 4)})
    with pytest.raises(fl.FeedlineError, match=r"lacks data_batch_3\.bin"):
        fl.read_cifar("d")
    assert len(fl.read_cifar("d/data_batch_4.bin")) == 1


def test_the_layers_refuse_a_set_that_lacks_a_shard():
    os.remove(fl.range(8).write_tfrecord("d/train", shards=4)[1])
    os.remove(write("mindrecord", "m/train", 8, shards=4)[1])
    with pytest.raises(tf.errors.OpError, match="train-00001-of-00004"):
        tf.data.Dataset.list_files("d/train-*")
    assert len(list(tf.data.Dataset.list_files("d/train-0000[23]*"))) == 2
    for make, files in (ds.TFRecordDataset, "d/train-*"), (ds.MindDataset, "m/*"):
        with pytest.raises(RuntimeError, match="this shard is missing"):
            make(files)


@every_format
def test_subfolders_and_underscores_are_data_but_litter_is_not(format, place):
    for number, name in enumerate(["2024/01/part", "_extra/part", "_metadata_more", "_part", "part"]):
        write(format, f"d/{name}", number, number + 1)
    for name in ".cache/part", "2024/.ipynb_checkpoints/part", "_temporary/0/part", "__MACOSX/part":
        write(format, f"d/{name}", 99, 100)
    fill(Path("d"), dict.fromkeys(["_SUCCESS", "2024/_metadata", "_committed_123", "2024_$folder$"], b"\xff"))
    folder = place("d")
    for files in folder, f"{folder}/", f"{folder}/*", f"{folder}/**", f"{folder}/**/*.{format}":
        assert ids(format, files) == [0, 1, 2, 3, 4]
    assert ids(format, f"{folder}/.cache") == ids(format, f"{folder}/.c*/*") == [99]
    assert json.loads(outcome("verify", folder, "--json")[1])["rows"] == 5


def test_partitions_give_all_their_files(place):
    for number, name in enumerate(["split=test/year=2020", "split=train/year=2020", "split=train/year=2021"]):
        write("parquet", f"d/{name}/part-0", number, number + 1)
    assert ids("parquet", place("d")) == [0, 1, 2]
    assert ids("parquet", place("d") + "/split=tr*") == [1, 2]


@pytest.mark.parametrize(
    "names", [["test/a", "train/a"], ["a", "val2017/a"], ["x/Train/a", "x/dev/a"], ["1.0.0/a", "2.0.0/a"]]
)
def test_splits_and_versions_are_not_joined_unasked(names, place):
    named_by_content(*names)
    for files in (folder := place("d")), f"{folder}/*":
        with pytest.raises(fl.FeedlineError, match=r"one split or version.*\*\*"):
            lines(files)
    assert lines(f"{folder}/**") == names


def test_a_linked_folder_is_read_once():
    named_by_content("z/a")
    os.symlink("z", "d/latest")
    os.symlink("..", "d/z/up")
    assert lines("d") == ["z/a"]


def test_a_delta_table_is_refused():
    write("parquet", "d/part", 3)
    fill(Path("d"), {"_delta_log/0.json": "{}"})
    with pytest.raises(fl.FeedlineError, match="Delta Lake"):
        ids("parquet", "d")
    assert ids("parquet", "d/**/*.parquet") == [0, 1, 2]


@every_format
def test_files_that_describe_the_data_are_passed_over(format, place):
    write(format, "d/rows", 3)
    about = ["README.md", "LICENSE", "DATASHEET.md", "dataset_info.json", "metadata.json", "label.labels.txt"]
    about += ["pets_label_map.pbtxt", "class_names.txt", "config.yaml", "SHA256SUMS", "preview.png"]
    fill(Path("d"), dict.fromkeys(about, 'Not "rows\n'))
    assert ids(format, folder := place("d")) == ids(format, f"{folder}/*") == [0, 1, 2]
    assert json.loads(outcome("verify", folder, "--json")[1])["rows"] == 3
    fill(Path("d"), {"images/1.jpg": picture("red")})
    assert ids(format, place("d")) == [0, 1, 2]


def test_text_that_may_be_data_is_kept():
    named_by_content("README.md", "a_notes.txt", "guide.md", "index.csv", "labels.txt")
    assert lines("d") == ["a_notes.txt", "guide.md", "index.csv", "labels.txt"]
    assert lines("d/*.md") == ["README.md", "guide.md"]


def test_braces_stand_for_a_list(place):
    named_by_content("a-08", "a-09", "a-10", "b-08", "c{1,2}")
    folder = place("d")
    assert lines(folder + "/a-{08..10}") == ["a-08", "a-09", "a-10"]
    assert lines(folder + "/{b,a}-0*") == ["b-08", "a-08", "a-09"]
    assert lines(folder + "/c{1,2}") == ["c{1,2}"]
    with pytest.raises(FileNotFoundError, match="a-11 does not exist"):
        lines(folder + "/a-{08..11}")
    with pytest.raises(fl.FeedlineError, match="narrow its ranges"):
        lines(folder + "/a-{0..99999999999}")


def test_every_image_is_a_row_whatever_its_type_or_name():
    images = {"a/1.ppm": picture("red", format="PPM"), "a/2.avif": b"?", "a/_3.png": picture("red")}
    images |= {"a/download": picture("blue", format="JPEG")}
    fill(Path("d"), images | {"a/1.txt": "P1 2 is a caption", "a/notes": "BMW cars"})
    assert [row["image"] for row in fl.read_image_folder("d")] == list(images.values())


@pytest.mark.parametrize(("read", "suffix"), [(fl.read_image_folder, "png"), (fl.read_text_folder, "txt")])
def test_classes_can_be_given(read, suffix):
    fill(Path("d"), {f"{name}/1.{suffix}": name for name in ("0", "270", "90")})
    os.mkdir("d/empty")
    rows = read("d", classes=["90", "180", "0", "270"])
    assert (rows.classes, [row["label"] for row in rows]) == (("90", "180", "0", "270"), [2, 3, 0])
    assert outcome("convert", "d", "out.parquet", "--classes", "90,180,0,270")[0] == 0
    assert next((row["label"], row["class_name"]) for row in fl.read_parquet("out.parquet")) == (2, "0")
    with pytest.raises(fl.FeedlineError, match="class '270', which is not among"):
        read("d", classes=["0", "90"])
    for wrong in "0", {"0", "90", "270"}, {"0": 1}, [0, 90, 270], 3, ["0", "0", "90", "270"]:
        with pytest.raises((TypeError, ValueError), match="classes"):
            read("d", classes=wrong)
    assert "--classes: classes are only for folders" in outcome("head", "out.parquet", "--classes", "a")[2]


@pytest.mark.parametrize(("read", "suffix"), [(fl.read_image_folder, "png"), (fl.read_text_folder, "txt")])
def test_a_row_outside_every_class_is_refused(read, suffix):
    fill(Path("d"), {f"a/1.{suffix}": "1", "README.txt": "", "cover.png": "", "classes.txt": "", "files.csv": ""})
    assert len(read("d")) == 1
    fill(Path("d"), {f"2.{suffix}": "2"})
    with pytest.raises(fl.FeedlineError, match=f"2.{suffix} is in no subfolder"):
        read("d")
    assert len(read("d", classes=["a"])) == 1


def test_splits_are_not_taken_for_classes():
    fill(Path("d"), {"train/a/1": "one", "test/a/2": "two"})
    with pytest.raises(fl.FeedlineError, match="look like splits"):
        fl.read_text_folder("d")
    assert "--classes" in outcome("head", "d")[2]
    assert pairs(fl.read_text_folder("d", classes=["train", "test"])) == [("two", 1), ("one", 0)]


@pytest.mark.parametrize("name", ["LICENSE-MIT", "LICENSE-APACHE", "README_zh-CN.md", "pipeline.config", "setup.cfg"])
def test_more_descriptions_do_not_stop_a_folder(tmp_path, name):
    (tmp_path / "rows.jsonl").write_text('{"x": 1}\n')
    (tmp_path / name).write_text("Some words\n")
    assert list(fl.read_jsonl(tmp_path)) == [{"x": 1}]


def test_the_imdb_reviews_read_with_their_lists_of_urls(tmp_path):
    for label in "neg", "pos":
        (tmp_path / label).mkdir()
        (tmp_path / label / "0_1.txt").write_text("A film")
        (tmp_path / f"urls_{label}.txt").write_text("Where it is from")
    assert [row["label"] for row in fl.read_text_folder(tmp_path)] == [0, 1]
