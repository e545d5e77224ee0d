"""Datasets are joined only where their rows and labels belong together."""

import pytest

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")


def numbers(name, count, seekable=True):
    ds = fl.range(count).rename(id=name)
    return ds if seekable else ds.filter(lambda row: True)


def pairs(ds):
    return [(int(row["a"]), int(row["b"])) for row in ds]


@pytest.mark.parametrize("seekable", [True, False])
@pytest.mark.parametrize("lengths", [(10, 7), (7, 10)])
def test_a_zip_of_different_lengths_names_the_argument_to_pass(seekable, lengths):
    inputs = [numbers(name, count, seekable) for name, count in zip("ab", lengths)]
    for ds in (fl.zip(inputs), fl.zip(inputs).shuffle(seed=0)):
        with pytest.raises(fl.FeedlineError, match=r"range\(7\).*ends before range\(10\).*strict=False"):
            pairs(ds)
    assert pairs(fl.zip(inputs, strict=False)) == [(number, number) for number in range(7)]


def test_a_zip_of_lengths_that_are_known_is_refused_before_its_first_row():
    with pytest.raises(fl.FeedlineError, match="7 and 10"):
        next(iter(fl.zip(numbers("a", 10), numbers("b", 7))))


def test_an_endless_input_of_a_zip_has_no_length_to_differ():
    assert pairs(fl.zip(numbers("a", 3), numbers("b", 2).repeat())) == [(0, 0), (1, 1), (2, 0)]


def test_a_row_that_is_skipped_in_one_input_cannot_shift_the_pairs():
    def failing(name, bad):
        return numbers(name, 6).map(lambda row: {name: int(row[name]) // int(row[name] != bad)})

    with pytest.raises(fl.FeedlineError, match=r"record 2.*record 1.*skip_errors\(\) after zip"):
        pairs(fl.zip(failing("a", 1).skip_errors(), failing("b", 4).skip_errors()))
    assert pairs(fl.zip(failing("a", 1), failing("b", 4)).skip_errors()) == [(n, n) for n in (0, 2, 3, 5)]
    assert len(pairs(fl.zip(failing("a", 1).skip_errors(), failing("b", 1).skip_errors()))) == 5


@pytest.mark.parametrize("join", [fl.concat, fl.interleave, fl.mix])
def test_labels_that_mean_different_classes_are_not_joined(join, tmp_path):
    for path in ["a/cat", "a/dog", "a/eel", "b/cat", "b/eel", "c/cat", "c/dog"]:
        (tmp_path / path).mkdir(parents=True)
        (tmp_path / path / "1.txt").write_text(path[2:])
    a, b, c = (fl.read_text_folder(tmp_path / name) for name in "abc")
    for inputs in ([a, b], [a.map(dict).rename(label="y"), b.shuffle().rename(label="y")]):
        with pytest.raises(fl.FeedlineError, match=r"1 two meanings, 'dog' and 'eel'.*classes=\['cat', 'dog', 'eel'\]"):
            join(inputs)
    assert len(list(join([a.select("text"), b.select("text")]))) == 5
    assert join([c, a]).classes == ("cat", "dog", "eel")
    renumbered = join([a, b.transform("label", lambda label: 2 * label)])
    assert {(row["text"], row["label"]) for row in renumbered} == {("cat", 0), ("dog", 1), ("eel", 2)}


def test_blank_lines_cannot_shift_the_pairs(tmp_path):
    (tmp_path / "en").write_text("1\n2\n\n4\n")
    (tmp_path / "de").write_text('{"de": 1}\n\n{"de": 3}\n{"de": 4}\n')
    with pytest.raises(fl.FeedlineError, match=r"en: line 3 is blank.*keep_blank=True"):
        list(fl.zip(fl.read_text(tmp_path / "en"), fl.range(3)))
    with pytest.raises(fl.FeedlineError, match=r"de: line 2 is blank.*strict=False"):
        list(fl.zip(fl.read_jsonl(tmp_path / "de"), fl.range(3)))
    assert [row["text"] for row in fl.zip(fl.read_text(tmp_path / "en", keep_blank=True), fl.range(4))][2:] == ["", "4"]
