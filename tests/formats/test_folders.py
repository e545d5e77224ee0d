"""Folders with a subfolder for each class."""

import json
import os
import pickle

import numpy as np
import pytest

import feedline as fl


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def pairs(dataset):
    return [(row["text"], row["label"]) for row in dataset]


def test_classes_and_rows_are_sorted_and_nested_folders_count(tmp_path):
    fill(tmp_path, {"财经/1.txt": "股票", "b/2.txt": "two", "b/1/deep/x": "deep", "b/3.TXT": "", "a[1]/z.md": "z"})
    dataset = fl.read_text_folder(tmp_path)
    assert dataset.classes == ("a[1]", "b", "财经")
    assert pairs(dataset) == [("z", 0), ("deep", 1), ("two", 1), ("", 1), ("股票", 2)]
    assert len(dataset) == 5
    assert dataset.schema == {"text": "str", "label": "int64"}
    batch = next(iter(dataset.batch(5)))
    assert (batch["text"].dtype, batch["label"].dtype) == (object, np.int64)


def test_stray_files_are_neither_rows_nor_classes(tmp_path):
    litter = ["README", ".git/HEAD", "__MACOSX/a/._1.txt", "a/.DS_Store", "a/Thumbs.db", "a/.ipynb_checkpoints/1.txt"]
    fill(tmp_path, {"a/1.txt": "one", **dict.fromkeys(litter, b"\xff")})
    os.mkfifo(tmp_path / "a" / "pipe")
    dataset = fl.read_text_folder(tmp_path)
    assert (dataset.classes, pairs(dataset)) == (("a",), [("one", 0)])


def test_an_empty_class_keeps_its_label(tmp_path):
    (tmp_path / "a").mkdir()
    assert pairs(fl.read_text_folder(fill(tmp_path, {"b/1": "one"}))) == [("one", 1)]


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    fill(tmp_path, {"data/a/1": "one", "elsewhere/2": "two"})
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/itself").symlink_to(tmp_path / "data/a")
    (tmp_path / "data/a/up").symlink_to(tmp_path / "data")
    assert pairs(fl.read_text_folder(tmp_path / "data")) == [("one", 0), ("two", 1)]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("saved_as", "encoding"), [("utf-8", "utf-8"), ("utf-8-sig", "utf-8"), ("utf-16", "utf-16"), ("gbk", "GBK")]
)
def test_text_is_the_same_however_it_was_saved(tmp_path, newline, saved_as, encoding):
    fill(tmp_path, {"a/1.txt": f"新闻{newline}{newline}news{newline}".encode(saved_as)})
    assert pairs(fl.read_text_folder(tmp_path, encoding=encoding)) == [("新闻\n\nnews\n", 0)]


def test_another_encoding_is_named_after_the_good_rows(tmp_path):
    rows = iter(fl.read_text_folder(fill(tmp_path, {"a/1": "good", "a/2.txt": "体育新闻".encode("gbk"), "a/3": "x"})))
    assert next(rows)["text"] == "good"
    with pytest.raises(fl.FeedlineError, match=r"a/2\.txt: .*encoding="):
        next(rows)


def test_files_are_read_only_when_wanted(tmp_path):
    dataset = fl.read_text_folder(fill(tmp_path, {"a/1": b"\xff", "a/2": "before", "b/3": "three"}))
    fill(tmp_path, {"a/2": "after"})
    assert len(dataset) == 3
    assert dataset[2]["text"] == "three"
    assert pairs(dataset.skip(1)) == [("after", 0), ("three", 1)]


def test_a_missing_file_is_an_error_and_not_a_lost_row(tmp_path):
    fill(tmp_path, {"a/1": "one"})
    (tmp_path / "a/2").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match="a/2"):
        list(fl.read_text_folder(tmp_path))


def test_shuffled_rows_keep_their_labels(tmp_path):
    dataset = fl.read_text_folder(fill(tmp_path, {f"{n % 3}/{n:02}": str(n) for n in range(60)}))
    shuffled = pairs(dataset.shuffle(seed=0))
    assert shuffled != pairs(dataset)
    assert sorted(shuffled) == sorted((str(n), n % 3) for n in range(60))


def test_it_survives_pickling_and_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, {"data/a/1": "one"}))
    dataset = pickle.loads(pickle.dumps(fl.read_text_folder("data")))
    monkeypatch.chdir(tmp_path / "data")
    assert pairs(dataset) == [("one", 0)]


def test_a_saved_state_resumes_until_the_folder_changes(tmp_path):
    rows = iter(fl.read_text_folder(fill(tmp_path, {"a/1": "one", "a/2": "two"})))
    next(rows)
    state = json.loads(json.dumps(rows.state_dict()))
    rows = iter(fl.read_text_folder(tmp_path))
    rows.load_state_dict(state)
    assert pairs(rows) == [("two", 0)]
    with pytest.raises(fl.FeedlineError, match=tmp_path.name):
        iter(fl.read_text_folder(fill(tmp_path, {"a/0": "new"}))).load_state_dict(state)


def test_mistakes_are_refused_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        fl.read_text_folder(tmp_path / "nowhere")
    with pytest.raises(fl.FeedlineError, match="subfolder for each class"):
        fl.read_text_folder(fill(tmp_path, {"flat.txt": "x"}))
    for encoding in "utf-9", "base64", None:
        with pytest.raises(ValueError, match="encoding must name"):
            fl.read_text_folder(tmp_path, encoding=encoding)
