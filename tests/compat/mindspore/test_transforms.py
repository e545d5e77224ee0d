"""Where the MindSpore layer's general and text transforms promise more than MindSpore's do."""

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore.dataset import text, transforms
from feedline.compat.mindspore.dataset.transforms import c_transforms, py_transforms


def values(dataset):
    return [row[0].tolist() for row in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)]


@pytest.mark.parametrize("change", [transforms.Fill(-1), np.negative])
def test_randomness_follows_seed_epoch_and_row(change, monkeypatch):
    monkeypatch.setattr(_seeds, "chosen", 3)

    def flipped(**options):
        numbers = ds.NumpySlicesDataset(np.arange(1, 401), shuffle=False)
        return numbers.map(transforms.RandomApply([change], 0.25), **options)

    dataset = flipped()
    first = values(dataset)
    assert 60 < sum(value < 0 for value in first) < 140
    epochs = dataset.create_tuple_iterator(num_epochs=2, output_numpy=True)
    assert [row[0].item() for row in epochs] == first
    assert [row[0].item() for row in epochs] != first
    assert values(flipped(num_parallel_workers=3)) == first
    assert values(flipped(num_parallel_workers=2, python_multiprocessing=True)) == first
    assert values(flipped().skip(100)) == first[100:]


def test_older_names():
    assert c_transforms.TypeCast is transforms.transforms.TypeCast
    assert py_transforms.OneHotOp(2)(np.array([[1], [0]])).tolist() == [[[0.0, 1.0]], [[1.0, 0.0]]]


def test_what_mindspore_refuses_needlessly():
    assert transforms.PadEnd([None, 2])(np.array([[1], [2]])).tolist() == [[1, 0], [2, 0]]
    assert transforms.Slice(slice(None, None, -1))(np.arange(3)).tolist() == [2, 1, 0]
    assert transforms.Unique()(np.array([3, 1, 3]))[0].tolist() == [3, 1]
    assert text.to_str(np.array(["a"])).tolist() == ["a"]


def test_smoothing_marks_the_first_of_several_labels_too():
    assert transforms.OneHot(2, 0.5)(np.array([0, 1])).tolist() == [[0.75, 0.25], [0.25, 0.75]]


def test_replacing_keeps_the_strings_of_an_array_apart():
    assert text.RegexReplace("a", "b")(np.array(["a", "ca"])).tolist() == ["b", "cb"]


def test_ragged_rows_are_cast_and_padded_together(tmp_path):
    (tmp_path / "lines.txt").write_text("1 2 3\n4\n5 6\n")
    steps = [text.WhitespaceTokenizer(), text.ToNumber(np.int8), transforms.TypeCast(float), transforms.PadEnd([2], -1)]
    lines = ds.TextFileDataset(tmp_path / "lines.txt", shuffle=False)
    assert values(lines.map(steps)) == [[1.0, 2.0], [4.0, -1.0], [5.0, 6.0]]


def test_a_negative_label_is_an_error():
    with pytest.raises(RuntimeError, match="from 0 to 2; got -1"):
        transforms.OneHot(3)(-1)


def test_a_vocabulary_saved_on_windows(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_bytes(b"\xef\xbb\xbfrye\r\noat\r\n")
    assert text.Vocab.from_file(path).vocab() == {"rye": 0, "oat": 1}
    path.write_text("rye", "utf-16")
    with pytest.raises(RuntimeError, match="save it as UTF-8"):
        text.Vocab.from_file(path)


def test_lower_case_repeats_no_text_before_a_marker():
    assert text.BasicTokenizer(lower_case=True)("A [CLS] [unused1]").tolist() == ["a", "[CLS]", "[unused1]"]


def test_an_unknown_word_has_one_pair_of_offsets():
    tokenizer = text.WordpieceTokenizer(text.Vocab.from_list(["ab"]), max_bytes_per_token=3, with_offsets=True)
    assert [part.tolist() for part in tokenizer(np.array(["abz", "abab"]))] == [["[UNK]"] * 2, [0, 0], [3, 4]]


def test_unsupported_tokenizers_are_named():
    with pytest.raises(NotImplementedError, match="JiebaTokenizer"):
        text.JiebaTokenizer("hmm", "mp")


def test_build_vocab_returns_the_vocabulary():
    words = ds.NumpySlicesDataset({"word": np.array(["b", "a", "b"])})
    assert words.build_vocab(["word"], None, None, ["x"], True).vocab() == {"x": 0, "b": 1, "a": 2}
